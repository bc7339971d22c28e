"""The public `relax`."""

import math
from dataclasses import replace

from spca_sdp._budget import Budget
from spca_sdp._checks import check_count, check_number
from spca_sdp._threads import blas_threads
from spca_sdp.covariance import CovarianceLike, as_covariance, operator_of
from spca_sdp.covariance.entry_cache import EntryCache
from spca_sdp.covariance.source import source_of
from spca_sdp.problem import Problem
from spca_sdp.relaxation.basic import BasicSdp
from spca_sdp.results import Relaxation


def relax(
    cov: CovarianceLike,
    k: float | None = None,
    *,
    penalty: float | None = None,
    rank: int = 1,
    solver: str = "auto",
    tol: float = 1e-3,
    time_limit: float | None = None,
    max_iterations: int | None = None,
) -> Relaxation:
    """Solve the SDP of `formulate`, with bounds that are proved on all features.

    Parameters
    ----------
    cov : Covariance, or a square array or DataFrame
    k : float, optional
        The sparsity level, any real number from 1 to d. Give this or `penalty`.
    penalty : float, optional
        The price of ``|Z|_1``, in the units of S.
    rank : int
        The dimension of the subspace sought.
    solver : {"auto", "admm", "scs"}
        The built-in ADMM, or CVXPY with SCS. "auto" is ADMM, the faster at every size measured.
    tol : float
        Stop when the bounds differ by at most ``tol * max(|upper_bound|, largest variance)``.
    time_limit : float, optional
        In seconds.
    max_iterations : int, optional
        A limit on the engine's iterations, over all working sets together.

    Warns
    -----
    ConvergenceWarning
        If it stops short of `tol`. The bounds still hold.

    Examples
    --------
    >>> from spca_sdp import datasets
    >>> relaxation = relax(datasets.pitprops(), k=5)
    >>> round(relaxation.upper_bound, 2), relaxation.converged
    (3.46, True)
    """
    with Budget(time_limit, "relax"), blas_threads(serial=True):
        operator = operator_of(cov := as_covariance(cov))
        problem = Problem.sdp(operator.size, k, penalty, rank)
        tol = check_number("tol", tol, strict=True)
        most = math.inf if max_iterations is None else check_count("max_iterations", max_iterations)
        sdp = BasicSdp(EntryCache(operator), problem, tol, solver, most).run()
    sdp.warn()
    return replace(sdp.result(), _source=source_of(cov))
