"""The CVXPY + SCS engine."""

import math
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from spca_sdp._budget import expired, require, seconds_left
from spca_sdp._linalg import top_eigenpairs
from spca_sdp._typing import Floats
from spca_sdp.models.dual import formulate_dual
from spca_sdp.relaxation.engines.task import Solution, Task
from spca_sdp.relaxation.iterate import Iterate
from spca_sdp.relaxation.primal import Primal

_INTERRUPTED = -5  # SCS takes Ctrl-C for itself, and reports it as this status
_SETUP_SECONDS_PER_ENTRY = 1e-5  # compiling and factorising, which SCS's own limit leaves out


def run_scs(problem: Any, eps: float, max_iterations: int) -> tuple[Any, int]:
    """One SCS run, warm-started from the problem's last: CVXPY's `Solution`, and the iterations.

    The solution is None if SCS stopped with no usable values.
    """
    data, chain, inverse = problem.get_problem_data(cp.SCS)
    options = {"eps": eps, "max_iters": max_iterations, "linear_solver": "qdldl"}
    if math.isfinite(seconds_left()):
        options["time_limit_secs"] = max(seconds_left(), 1e-3)  # 0 would mean no limit
    raw = chain.solve_via_data(problem, data, warm_start=True, solver_opts=options)
    if raw["info"]["status_val"] == _INTERRUPTED:
        raise KeyboardInterrupt
    iterations = max(int(raw["info"]["iter"]), 1)
    if not (np.isfinite(raw["x"]).all() and np.isfinite(raw["y"]).all()):
        return None, iterations
    solution = chain.invert(raw, inverse)
    return (solution if solution.status in cp.settings.SOLUTION_PRESENT else None), iterations


def solve_scs(task: Task, guess: Iterate) -> Solution:
    size, block = len(guess.S), (task.problem, guess.active, guess.S)
    setup = _SETUP_SECONDS_PER_ENTRY * size**2 * min(task.problem.rank, 2)
    require(setup)
    scale = float(np.abs(guess.S).max()) or 1.0
    floors, held = (task.held_floor / scale, task.floor / scale), task.problem.held
    model, U, dominance, pair = formulate_dual(
        guess.S / scale, task.problem, floors, np.isin(guess.active, held)
    )

    primal = Primal.projected(*block, *top_eigenpairs(guess.Z, size))
    dual, iterations, accurate = task.with_dual(guess, guess.U), 0, False
    eps = min(task.accuracy / max(abs(dual.value), scale), 1e-3)
    while not accurate and iterations < task.max_iterations and eps >= 1e-12 and not expired():
        solution, used = run_scs(model, eps, task.max_iterations - iterations)
        iterations, eps = iterations + used, eps / 4
        if solution is not None:
            Z: Floats = np.reshape(solution.dual_vars[dominance.id], (size, size))
            found = Primal.projected(*block, *top_eigenpairs((Z + Z.T) / 2, size))
            primal = max(primal, found, key=task.floored_value)
            weights = None if pair is None else tuple(scale * solution.primal_vars[pair.id])
            repaired = task.with_dual(guess, scale * solution.primal_vars[U.id], weights)
            dual = min(dual, repaired, key=lambda candidate: candidate.value)
        accurate = task.is_met(task.floored_value(primal), dual.value)
    return Solution(primal, replace(dual, Z=primal.dense()), iterations, accurate)
