"""The dual of the basic SDP, which SCS solves several times faster than the primal."""

from typing import Any

import cvxpy as cp
import numpy as np

from spca_sdp._typing import Floats, Mask
from spca_sdp.problem import Problem


def formulate_dual(
    S: Floats, problem: Problem, floors: tuple[float, float], held: Mask
) -> tuple[Any, Any, Any, Any]:
    """The CVXPY problem, its U, the constraint whose multiplier is Z, and any pair of weights.

    Minimise the sum of the top eigenvalues of S + U, plus the price of rho, over ``|U_ij| <= rho``.
    With `include`, the `held` features have a weight beta in place of rho, and the limit between
    the two kinds is ``sqrt(beta rho)``. With `nonnegative`, U is limited only from below.
    `floors` are the least beta and rho. In the penalised SDP, rho is equal to its floor.
    """
    size = len(S)
    t, U = cp.Variable(), cp.Variable((size, size), symmetric=True)
    i, j = np.triu_indices(size, 1)
    pair: Any = None
    if problem.constraints.include:
        pair, between = cp.Variable(2), cp.Variable()
        beta, rho = pair[0], pair[1]
        constraints = [cp.diag(U) == -beta * held - rho * ~held, pair >= np.array(floors)]
        constraints.append(cp.SOC(beta + rho, cp.hstack([2 * between, beta - rho])))
        limit = cp.hstack([rho, between, beta])[held[i].astype(int) + held[j]]
        price = len(problem.held) * beta + problem.spare * rho
    else:
        limit = rho = cp.Constant(floors[1]) if problem.k is None else cp.Variable()
        constraints = [cp.diag(U) == -rho] + [rho >= floors[1]] * (problem.k is not None)
        price = problem.l1_limit * rho
    if size > 1:
        constraints.append(U[i, j] >= -limit)
        if not problem.constraints.nonnegative:
            constraints.append(U[i, j] <= limit)
    ceiling, cost = t * np.eye(size), problem.rank * t + price
    if problem.rank > 1:
        lift = cp.Variable((size, size), PSD=True)
        ceiling, cost = ceiling + lift, cost + cp.trace(lift)
    dominance = ceiling - S - U >> 0
    return cp.Problem(cp.Minimize(cost), [dominance, *constraints]), U, dominance, pair
