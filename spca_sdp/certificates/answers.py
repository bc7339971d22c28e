"""Checking what a result says beside its certificate."""

from typing import Any

import numpy as np

from spca_sdp._typing import Floats
from spca_sdp.certificates import door
from spca_sdp.certificates.certificate import HUGE, Certificate
from spca_sdp.certificates.checker import admitted_problem
from spca_sdp.certificates.door import require
from spca_sdp.covariance.inputs import Names
from spca_sdp.covariance.operators import Operator
from spca_sdp.problem import Problem


def require_answer(
    operator: Operator, problem: Problem, loadings: Any, variances: Any, bound: Any
) -> None:
    """The rows are feasible and uncorrelated, with falling variances whose sum is within `bound`.

    One row of zeros passes too: it is what a component is once no variance is left.
    """
    problem = admitted_problem(problem, operator.size)
    rows = door.array(loadings, (problem.rank, operator.size))
    require(problem.admits(rows) or (problem.rank == 1 and not rows.any()))
    require(type(variances) is np.ndarray and variances.dtype == np.float64)
    stated = door.array(variances / operator.unit, (problem.rank,))
    support = np.flatnonzero(rows.any(axis=0))
    measured = rows @ operator.combine(support, rows[:, support].T)
    noise = 8 * (np.abs(rows) @ np.sqrt(operator.rounding)).max() ** 2
    require(np.abs(measured - np.diag(stated)).max() <= 1e-9 * np.abs(stated).max() + noise)
    require(np.all(np.diff(stated) <= 1e-9 * np.abs(stated).max() + noise))
    require(variances.sum() <= door.number(bound, -HUGE, HUGE))


def require_span(
    operator: Operator, problem: Problem, loadings: Any, variance: Any, bound: Any
) -> None:
    """The rows are feasible, with this total variance, which is within `bound`."""
    problem = admitted_problem(problem, operator.size)
    rows = door.array(loadings, (problem.rank, operator.size))
    require(problem.admits(rows))
    require(door.number(variance, -HUGE, HUGE) <= door.number(bound, -HUGE, HUGE))
    support = np.flatnonzero(rows.any(axis=0))
    measured = np.array([operator.variance(support, row[support]) for row in rows])
    noise = 8 * np.sum((np.abs(rows) @ np.sqrt(operator.rounding)) ** 2)
    require(abs(measured.sum() - variance / operator.unit) <= 1e-9 * np.abs(measured).sum() + noise)


def require_names(stated: Names, actual: Names) -> None:
    """No name stands for one feature in the result, and for another in the covariance."""
    if stated is not None and actual is not None:
        known = set(map(str, actual))  # as text, which is how some names are saved
        pairs = zip(map(str, stated), map(str, actual), strict=True)
        require(all(name == other or name not in known for name, other in pairs))


def require_nothing_left(operator: Operator, k: int, bound: float) -> None:
    """The bound is at the level of rounding."""
    noise = 256 * k * operator.rounding.max() + 1e-11 * operator.envelope.max() ** 2
    require(bound / operator.unit <= noise + 1e-200)


def require_stable_deflation(operator: Operator, loadings: Floats, next_bound: float) -> None:
    """Dividing by a tiny x'Sx magnifies its rounding, which could make any later claim pass."""
    support = np.flatnonzero(loadings)
    x = loadings[support]
    product, noise = operator.combine(support, x), (np.abs(x) @ operator.rounding[support] ** 0.5)
    if (variance := x @ product[support]) > 2 * noise**2:  # `deflate` ignores one below twice this
        error = (noise * np.abs(product).max() / variance) ** 2
        scale = min(abs(next_bound) / operator.unit, float(operator.envelope.max() ** 2))
        require(error <= 16 * noise**2 + 1e-9 * scale)


def require_bound(operator: Operator, problem: Problem, bound: Any, certificate: Any) -> None:
    """The certificate holds, and proves `bound` for `problem`."""
    require(type(certificate) is Certificate)
    proved = admitted_problem(certificate._problem, operator.size)
    require(proved.covers(admitted_problem(problem, operator.size)))
    require(door.number(certificate.bound, -HUGE, HUGE) <= door.number(bound, -HUGE, HUGE))
    certificate._require(operator)
