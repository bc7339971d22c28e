"""The public `relax`."""

from spca_sdp._budget import Budget
from spca_sdp._checks import check_count, check_number
from spca_sdp._reporting import ConvergenceWarning, warn
from spca_sdp._threads import blas_threads
from spca_sdp.covariance import CovarianceLike, as_covariance, operator_of
from spca_sdp.relaxation.bracket import Bracket
from spca_sdp.relaxation.program import Program
from spca_sdp.relaxation.working_set import Stop, WorkingSetSolver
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
    with Budget(time_limit, "relax") as clock, blas_threads(serial=True):
        operator = operator_of(as_covariance(cov))
        program = Program.checked(operator, k, penalty, rank)
        tol = check_number("tol", tol, strict=True)
        if max_iterations is not None:
            max_iterations = check_count("max_iterations", max_iterations)
        working_set = WorkingSetSolver(operator, solver)
        bracket, stop = working_set.solve(program, tol, clock, max_iterations)
    if stop is not None:
        warn_stopped(bracket, stop)
    return bracket.result(working_set.name)


def warn_stopped(bracket: Bracket, stop: Stop, subject: str = "The SDP") -> None:
    warn(
        f"{subject} stopped at a gap of {bracket.gap:.3g}, short of tol={bracket.tol:g}: "
        f"{stop.value}. The bounds still hold.",
        ConvergenceWarning,
    )
