"""The dual of the basic SDP, which SCS solves several times faster than the primal."""

from typing import Any

import cvxpy as cp
import numpy as np

from spca_sdp._typing import Floats
from spca_sdp.problem import Problem


def formulate_dual(S: Floats, problem: Problem, floor: float) -> tuple[Any, Any, Any]:
    """The CVXPY problem, its variable U, and the constraint whose multiplier is Z.

    Minimise the sum of the top eigenvalues of S + U, plus the price of rho, over ``|U_ij| <= rho``.
    rho is at least `floor`, and equal to it in the penalised SDP.
    """
    size = len(S)
    t, U = cp.Variable(), cp.Variable((size, size), symmetric=True)
    rho = cp.Constant(floor) if problem.k is None else cp.Variable()
    constraints = [cp.diag(U) == -rho]
    if size > 1:
        above = U[np.triu_indices(size, 1)]
        constraints += [above <= rho, above >= -rho]
    if problem.k is not None:
        constraints.append(rho >= floor)
    ceiling, cost = t * np.eye(size), problem.rank * t + problem.l1_limit * rho
    if problem.rank > 1:
        lift = cp.Variable((size, size), PSD=True)
        ceiling, cost = ceiling + lift, cost + cp.trace(lift)
    dominance = ceiling - S - U >> 0
    return cp.Problem(cp.Minimize(cost), [dominance, *constraints]), U, dominance
