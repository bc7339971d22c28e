"""What solves a relaxation on one working set: ADMM, or CVXPY with SCS."""

from collections.abc import Callable

from spca_sdp.relaxation.engines.admm import solve_admm
from spca_sdp.relaxation.engines.scs import solve_scs
from spca_sdp.relaxation.engines.task import Solution, Task
from spca_sdp.relaxation.iterate import Iterate

__all__ = ["ENGINES", "Task", "engine_name"]

# Each engine with the most features that it is given, and the most iterations in one round.
ENGINES: dict[str, tuple[Callable[[Task, Iterate], Solution], int, int]] = {
    "admm": (solve_admm, 2500, 5000),
    "scs": (solve_scs, 500, 100_000),
}


def engine_name(solver: str) -> str:
    if solver not in ("auto", *ENGINES):
        raise ValueError(f"solver must be 'auto', 'admm' or 'scs', got {solver!r}.")
    return "admm" if solver == "auto" else solver
