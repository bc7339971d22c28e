"""Subspaces, orthogonal components and large k: the gaps proved with default options."""

import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from common import data_parser, print_table, read_covariance, timed

from spca_sdp import ConvergenceWarning, Decomposition, exact_pca, sdp_subspace, sparse_components

GENES = {
    "alon_colon": "log",
    "lymphoma_4026": "none",
    "golub_7129": "none",
    "singh_12600": "none",
    "nakayama_22283": "log",
}
SMALL = {"pitprops": 5, "wine_corr": 5, "communities_corr": 10, "arrhythmia_corr": 10}

Case = tuple[str, str, int, int, Callable[..., Any]]


def cases(part: str, time_limit: float) -> Iterator[Case]:
    """Each is the data, its preparation, k, the rank, and a function of (cov, k)."""

    def orthogonal(rank: int) -> Callable[..., Any]:
        return lambda cov, k: sparse_components(cov, rank, k, orthogonal=True)

    if part == "small":
        for name, k in SMALL.items():
            yield from ((name, "none", k, rank, orthogonal(rank)) for rank in (2, 3))
        return
    for name, prep in GENES.items():
        if part == "subspace":
            for k, rank in ((30, 3), (100, 5)):
                yield name, prep, k, rank, partial(sdp_subspace, rank=rank)
        elif part == "large-k":
            for k in (100, 200):
                yield name, prep, k, 1, partial(exact_pca, time_limit=time_limit)
        else:
            scaled = f"{prep}+scale".removeprefix("none+") if part == "scaled" else prep
            for k, rank in ((10, 3), (20, 5)):
                yield name, scaled, k, rank, orthogonal(rank)


def measure(folder: Path, case: Case) -> dict[str, Any]:
    name, prep, k, rank, solve = case
    cov, start = read_covariance(folder, name, prep), time.process_time()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        result, seconds = timed(solve, cov, k)
    cpu_seconds, prefix = time.process_time() - start, "span_" * isinstance(result, Decomposition)
    certificate = getattr(result, f"{prefix}certificate")
    return {
        "data": name,
        "prep": prep,
        "k": k,
        "rank": rank,
        "variance": f"{getattr(result, f'{prefix}variance'):.5g}",
        "gap, %": 100 * getattr(result, f"{prefix}gap"),
        "proof": type(certificate.leaves[0].proof).__name__.removesuffix("Proof"),
        "stop": result.stop_reason,
        "s": seconds,
        "CPU s": cpu_seconds,
        "verifies": result.verify(cov),
    }


def main() -> None:
    parts = ["subspace", "small", "scaled", "unscaled", "large-k"]
    parser = data_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--time-limit", type=float, default=60, help="of each exact_pca")
    args = parser.parse_args()
    for part in args.only:
        rows = [measure(args.data, case) for case in cases(part, args.time_limit)]
        gaps = [row["gap, %"] for row in rows]
        print(f"{part}: median gap {statistics.median(gaps):.2f}%, worst {max(gaps):.2f}%\n")
        print_table(rows)


if __name__ == "__main__":
    main()
