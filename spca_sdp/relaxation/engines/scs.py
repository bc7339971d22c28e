"""The CVXPY + SCS engine. It poses the dual, which SCS solves several times faster."""

import math
from typing import Any

import cvxpy as cp
import numpy as np

from spca_sdp._budget import Budget, OutOfTimeError
from spca_sdp._linalg import top_eigenpairs
from spca_sdp._typing import Floats
from spca_sdp.relaxation.engines.task import Solution, Task

_INTERRUPTED = -5  # SCS takes Ctrl-C for itself, and reports it as this status
_SETUP_SECONDS_PER_ENTRY = 1e-5  # compiling and factorising, which SCS's own limit leaves out


def run_scs(problem: Any, eps: float, max_iterations: int, clock: Budget) -> tuple[Any, int]:
    """One SCS run, warm-started from the problem's last: CVXPY's `Solution`, and the iterations.

    The solution is None if SCS stopped with no usable values.
    """
    data, chain, inverse = problem.get_problem_data(cp.SCS)
    options = {"eps": eps, "max_iters": max_iterations, "linear_solver": "qdldl"}
    if math.isfinite(clock.remaining):
        options["time_limit_secs"] = max(clock.remaining, 1e-3)  # 0 would mean no limit
    raw = chain.solve_via_data(problem, data, warm_start=True, solver_opts=options)
    if raw["info"]["status_val"] == _INTERRUPTED:
        raise KeyboardInterrupt
    iterations = max(int(raw["info"]["iter"]), 1)
    if not (np.isfinite(raw["x"]).all() and np.isfinite(raw["y"]).all()):
        return None, iterations
    solution = chain.invert(raw, inverse)
    return (solution if solution.status in cp.settings.SOLUTION_PRESENT else None), iterations


def solve_scs(task: Task, clock: Budget) -> Solution:
    size, program = len(task.S), task.program
    setup = _SETUP_SECONDS_PER_ENTRY * size**2 * min(program.rank, 2)
    if setup > clock.remaining + 0.2:
        raise OutOfTimeError
    scale = float(np.abs(task.S).max()) or 1.0
    problem, U, dominance = _dual_problem(task, scale)

    primal, dual = program.project(task.S, *top_eigenpairs(task.Z, size)), task.dual(task.U)
    eps, iterations = min(task.accuracy / max(abs(dual.value), scale), 1e-3), 0
    while dual.value - task.floored_value(primal) > task.accuracy or iterations == 0:
        if iterations >= task.max_iterations or eps < 1e-12 or clock.remaining < setup / 2:
            return Solution(primal, dual, iterations, accurate=False)
        solution, used = run_scs(problem, eps, task.max_iterations - iterations, clock)
        iterations, eps = iterations + used, eps / 4
        if solution is not None:
            Z: Floats = np.reshape(solution.dual_vars[dominance.id], (size, size))
            found = program.project(task.S, *top_eigenpairs((Z + Z.T) / 2, size))
            primal = max(primal, found, key=task.floored_value)
            repaired = task.dual(scale * solution.primal_vars[U.id])
            dual = min(dual, repaired, key=lambda candidate: candidate.value)
        clock.expired()
    return Solution(primal, dual, iterations, accurate=True)


def _dual_problem(task: Task, scale: float) -> tuple[Any, Any, Any]:
    """The problem, its variable U, and the constraint whose multiplier is Z."""
    size, program = len(task.S), task.program
    t, U = cp.Variable(), cp.Variable((size, size), symmetric=True)
    rho = cp.Constant(task.floor / scale) if program.k is None else cp.Variable()
    constraints = [cp.diag(U) == -rho]
    if size > 1:
        above = U[np.triu_indices(size, 1)]
        constraints += [above <= rho, above >= -rho]
    if program.k is not None:
        constraints.append(rho >= task.floor / scale)
    ceiling, cost = t * np.eye(size), program.rank * t + program.l1_limit * rho
    if program.rank > 1:
        lift = cp.Variable((size, size), PSD=True)
        ceiling, cost = ceiling + lift, cost + cp.trace(lift)
    dominance = ceiling - task.S / scale - U >> 0
    return cp.Problem(cp.Minimize(cost), [dominance, *constraints]), U, dominance
