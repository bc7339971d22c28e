"""Checking what a result says beside its certificate."""

from typing import Any

import numpy as np

from spca_sdp.certificates import door
from spca_sdp.certificates.certificate import HUGE, Certificate
from spca_sdp.certificates.checker import admitted_problem
from spca_sdp.certificates.door import require
from spca_sdp.covariance.operators import Operator
from spca_sdp.problem import Problem


def require_answer(
    operator: Operator, problem: Problem, loadings: Any, variances: Any, bound: Any
) -> None:
    """The rows are feasible and uncorrelated, with these variances, whose sum is within `bound`.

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
    require(variances.sum() <= door.number(bound, -HUGE, HUGE))


def require_bound(operator: Operator, problem: Problem, bound: Any, certificate: Any) -> None:
    """The certificate holds, and proves `bound` for `problem`."""
    require(type(certificate) is Certificate)
    proved = admitted_problem(certificate._problem, operator.size)
    require(proved.covers(admitted_problem(problem, operator.size)))
    require(door.number(certificate.bound, -HUGE, HUGE) <= door.number(bound, -HUGE, HUGE))
    certificate._require(operator)
