"""Peak memory, measured on a process that does nothing else. Unix only."""

import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

from common import data_parser, print_table


def in_fresh_process(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def peak_gib() -> float:
    """The most memory that this process has held: Python, the data and the solve together."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**30 if sys.platform == "darwin" else 2**20)


def run_cases(cases: dict[str, Callable[..., list]], description: str | None) -> None:
    """Print the rows of the cases that the command line asks for, each from a new process."""
    parser = data_parser(description)
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    args = parser.parse_args()
    print_table([row for name in args.cases for row in in_fresh_process(cases[name], args.data)])
