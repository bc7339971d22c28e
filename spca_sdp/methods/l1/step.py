"""One convex-concave step of the l1-penalised program: in CVXPY, and in closed form.

With c the least shift that makes S + c I positive semidefinite, and g = (S + c I) x_old, the step
maximises ``2 g'x - c |x|_2^2 - penalty |x|_1`` over ``|x|_2 <= 1`` and ``|x|_1 <= radius``.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from spca_sdp._budget import Budget
from spca_sdp._checks import check_number, require_memory
from spca_sdp._typing import Floats
from spca_sdp.covariance import CovarianceLike, as_covariance, operator_of
from spca_sdp.covariance.operators import Operator
from spca_sdp.covariance.spectrum import leading_eigenpairs, psd_shift
from spca_sdp.relaxation.engines.scs import run_scs

_BYTES_PER_PAIR = 32  # CVXPY compiles a parameter of length d in memory that grows as d^2
_LONGEST_PARAMETER = 1000  # beyond this, the engine compiles each step with a constant instead


@dataclass(frozen=True, eq=False)
class L1Formulation:
    """One step of the l1-penalised program in CVXPY.

    Attributes
    ----------
    x : cvxpy.Variable
    gradient : cvxpy.Parameter
        ``S x_old / scale``, half the gradient of the variance. `linearise` sets it.
    objective : cvxpy.Maximize
    constraints : list
    problem : cvxpy.Problem
    scale : float
        Multiply the objective's value by this to get the units of S.
    """

    x: Any
    gradient: Any
    objective: Any
    constraints: list[Any]
    problem: Any
    scale: float
    _operator: Operator = field(repr=False)
    _shift: float = field(repr=False)

    def linearise(self, x_old: ArrayLike) -> None:
        """Make `problem` the step from `x_old`. CVXPY does not compile it again."""
        point = np.asarray(x_old, dtype=np.float64)
        if point.shape != self.x.shape or not np.isfinite(point).all():
            raise ValueError(
                f"x_old must be a finite vector of length n_features={self.x.size}, "
                f"got shape {point.shape}."
            )
        self.gradient.value = self._operator @ point + self._shift * point


def formulate_l1(
    cov: CovarianceLike, penalty: float, *, radius: float | None = None
) -> L1Formulation:
    """The convex step that `l1_pca` repeats, as a CVXPY problem with a vector parameter.

    Maximise ``2 (S x_old)'x - penalty |x|_1`` subject to ``|x|_2 <= 1`` and ``|x|_1 <= radius``.
    From a feasible x_old, the step never lowers ``x'Sx - penalty |x|_1``. If S has a negative
    eigenvalue -c, the step uses S + c I and subtracts ``c |x|_2^2``, so that this stays true.

    x_old starts as the leading eigenvector of S, and ``linearise(x_old)`` moves it. Compiling
    takes about ``32 d^2`` bytes, and a model that cannot fit raises MemoryError at once.

    Examples
    --------
    >>> model = formulate_l1([[2.0, 1.0], [1.0, 2.0]], penalty=0.5)
    >>> model.linearise([1.0, 0.0])
    >>> for _ in range(10):
    ...     _ = model.problem.solve(solver="SCS")
    ...     model.linearise(model.x.value)
    >>> model.x.value.round(2)
    array([0.71, 0.71])
    """
    operator = operator_of(as_covariance(cov))
    price = check_number("penalty", penalty) / operator.unit
    limit = check_radius(radius)
    require_memory(
        _BYTES_PER_PAIR * math.pow(operator.size, 2),
        f"A CVXPY model with a parameter for each of {operator.size} features",
        "Call l1_pca instead, or pass cov.subset(indices).",
    )
    gradient, shift = cp.Parameter(operator.size, name="gradient"), concavity(operator)
    x, problem = _step_problem(gradient, price, limit, shift)
    model = L1Formulation(
        x, gradient, problem.objective, problem.constraints, problem, operator.unit, operator, shift
    )
    model.linearise(leading_eigenpairs(operator)[1][:, 0])
    return model


def check_radius(radius: Any) -> float:
    unlimited = radius is None or radius == math.inf
    return math.inf if unlimited else check_number("radius", radius, strict=True)


def concavity(operator: Operator) -> float:
    """The shift c, which is 0 where only rounding makes S indefinite."""
    shift = psd_shift(operator)
    return shift if shift > 1e-12 else 0.0


def _step_problem(gradient: Any, penalty: float, radius: float, shift: float) -> tuple[Any, Any]:
    """The variable and the problem, in the operator's units."""
    x = cp.Variable(gradient.size, name="x")
    gain = 2 * (gradient @ x) - penalty * cp.norm1(x)
    objective = cp.Maximize(gain - shift * cp.sum_squares(x) if shift else gain)
    constraints = [cp.norm2(x) <= 1]
    if math.isfinite(radius):
        constraints.append(cp.norm1(x) <= radius)
    return x, cp.Problem(objective, constraints)


class ScsStep:
    """The step by SCS, made feasible and with exact zeros. It gives None if SCS has no answer."""

    def __init__(
        self, size: int, penalty: float, radius: float, shift: float, clock: Budget
    ) -> None:
        self._terms, self._radius, self._clock = (penalty, radius, shift), radius, clock
        self._gradient = cp.Parameter(size)
        self._reusable = _step_problem(self._gradient, *self._terms)

    def __call__(self, gradient: Floats) -> Floats | None:
        if len(gradient) <= _LONGEST_PARAMETER:
            self._gradient.value, (variable, problem) = gradient, self._reusable
        else:
            variable, problem = _step_problem(gradient, *self._terms)
        solution = run_scs(problem, 1e-10, 100_000, self._clock)[0]
        if solution is None:
            return None
        x = np.reshape(solution.primal_vars[variable.id], -1)
        x = np.where(np.abs(x) > 1e-7, x, 0.0)
        return x / max(1.0, float(np.linalg.norm(x)), float(np.abs(x).sum()) / self._radius)


def closed_form_step(gradient: Floats, penalty: float, radius: float, shift: float) -> Floats:
    """Soft-threshold g at ``penalty / 2``, or higher if the radius requires, and normalise.

    The radius must be at least 1. The work is done in depths below the largest |g_i|, which keeps
    near ties accurate.
    """
    magnitudes, x = np.abs(gradient), np.zeros(len(gradient))
    peak = float(magnitudes.max())
    if peak <= penalty / 2:
        return x
    live = np.flatnonzero(magnitudes > penalty / 2)
    gaps = 1 - magnitudes[live] / peak
    gaps[gaps < 1e-13] = 0.0
    depth, floor = 1 - penalty / 2 / peak, shift / peak
    values = np.maximum(depth - gaps, 0.0)
    if values.sum() > radius * max(floor, float(np.linalg.norm(values))):
        values = np.maximum(_depth_at_radius(np.sort(gaps), depth, radius, floor) - gaps, 0.0)
    if values.any():
        values[values < 1e-12 * values.max()] = 0.0
        values /= max(floor, float(np.linalg.norm(values)))
    else:
        tied = np.flatnonzero(gaps == 0)
        shares = _sparsest_split(min(radius, math.sqrt(len(tied))))[: len(tied)]
        values[tied[: len(shares)]] = shares
    x[live] = np.copysign(values, gradient[live]) / max(1.0, float(values.sum()) / radius)
    return x


def _depth_at_radius(gaps: Floats, deepest: float, radius: float, floor: float) -> float:
    """The greatest depth at which ``|v|_1 <= radius * max(floor, |v|_2)``, v = (depth - gaps)+."""
    counts, ends = np.arange(1, len(gaps) + 1), np.append(gaps[1:], deepest)
    means = np.cumsum(gaps) / counts
    spreads = np.maximum(np.cumsum(gaps**2) / counts - means**2, 0.0)
    inside_ball = float(np.min(means + radius * floor / counts))
    # With m entries live, |v|_1 = m (depth - mean) and |v|_2^2 = m ((depth - mean)^2 + spread).
    over = (counts - radius**2) * (ends - means) ** 2 > radius**2 * spreads
    if not over.any():
        return deepest
    m = int(over.argmax())
    on_sphere = means[m] + radius * math.sqrt(spreads[m] / (counts[m] - radius**2))
    return max(inside_ball, float(np.clip(on_sphere, gaps[m], ends[m])))


def _sparsest_split(radius: float) -> Floats:
    """A unit vector with this l1 norm and the fewest non-zeros, for when tied entries share it."""
    count = max(math.ceil(radius**2 - 1e-9), 1)
    if count == 1:
        return np.ones(1)
    equal = (radius + math.sqrt(max(count - radius**2, 0.0) / (count - 1))) / count
    return np.append(np.full(count - 1, equal), radius - (count - 1) * equal)
