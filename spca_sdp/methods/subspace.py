"""A sparse subspace at once, from the Fantope relaxation."""

from dataclasses import replace
from typing import Any

import numpy as np

from spca_sdp._budget import Budget, StopReason, expired, overtime
from spca_sdp._checks import check_flag, check_number
from spca_sdp._linalg import largest, with_standard_sign
from spca_sdp._threads import blas_threads
from spca_sdp._typing import Floats, Indices
from spca_sdp.covariance import Covariance, CovarianceLike, as_covariance, operator_of
from spca_sdp.covariance.entry_cache import EntryCache
from spca_sdp.covariance.operators import Operator
from spca_sdp.covariance.source import source_of
from spca_sdp.covariance.spectrum import leading_eigenpairs
from spca_sdp.problem import Problem
from spca_sdp.relaxation.basic import BasicSdp
from spca_sdp.relaxation.primal import Primal
from spca_sdp.results import Relaxation, Subspace
from spca_sdp.rounding.extraction import chosen_k, heaviest_first, priced, read_solution

_EXCHANGE_POOL = 5


def sdp_subspace(
    cov: CovarianceLike,
    k: int,
    *,
    rank: int,
    polish: bool = True,
    solver: str = "auto",
    tol: float = 1e-3,
    time_limit: float | None = None,
) -> Subspace:
    """`rank` orthonormal directions on `k` shared features, with a bound on the best such set.

    Parameters
    ----------
    cov : Covariance, or a square array or DataFrame
    k : int
        The most features that the directions may use between them; at least `rank`.
    rank : int
    polish : bool
        Improve the rounded support by exchanging features.
    solver, tol, time_limit
        As for `relax`.

    Examples
    --------
    >>> from spca_sdp import datasets
    >>> plane = sdp_subspace(datasets.pitprops(), k=6, rank=2)
    >>> plane.loadings.shape, len(plane.support)
    ((2, 13), 6)
    """
    with Budget(time_limit, "sdp_subspace"), blas_threads(serial=True):
        cov, polish = as_covariance(cov), check_flag("polish", polish)
        operator, problem = operator_of(cov), Problem.sparse(cov.n_features, k, rank)
        tol = check_number("tol", tol, strict=True)
        sdp = BasicSdp(EntryCache(operator), replace(problem, relaxed=True), tol, solver).run()
        with overtime():
            support = _rounded_support(operator, heaviest_first(sdp.primal), problem)
            support = _exchange(operator, support, problem.rank) if polish else support
            subspace = _subspace(cov, support, problem, sdp.result())
    sdp.warn()
    return subspace


def extract_subspace(cov: CovarianceLike, Z: Any, k: int | None = None) -> Subspace:
    """Round a solution of the Fantope SDP to orthonormal loadings on `k` shared features.

    Parameters
    ----------
    cov : Covariance, or a square array or DataFrame
    Z : Relaxation or d x d array
        Its trace is the rank. A `Relaxation` also gives an upper bound.
    k : int, optional
        By default the relaxation's own. If it has none, the number of features whose root
        diagonal entry in Z reaches 1% of the largest.

    Examples
    --------
    >>> from spca_sdp import datasets, relax
    >>> cov = datasets.pitprops()
    >>> extract_subspace(cov, relax(cov, k=6, rank=2)).loadings.shape
    (2, 13)
    """
    cov = as_covariance(cov)
    operator, solution = operator_of(cov), read_solution(cov, Z)
    relaxation = Z if isinstance(Z, Relaxation) else None
    trace = float(solution.leverage().sum())
    if abs(trace - (rank := round(trace))) > 0.1 or rank < 1:
        raise ValueError(f"The trace of Z must be a whole rank, got {trace:.4g}.")
    solved = relaxation.certificate._problem if relaxation else Problem(cov.n_features, None)
    k = chosen_k(np.sqrt(solution.leverage()), solved, k)
    problem = Problem.sparse(cov.n_features, k, rank)
    return _subspace(cov, _rounded_support(operator, solution, problem), problem, relaxation)


def _total(operator: Operator, support: Indices, rank: int) -> float:
    return float(leading_eigenpairs(operator, rank, support)[0].sum())


def _rounded_support(operator: Operator, solution: Primal, problem: Problem) -> Indices:
    """The better of the heaviest features of Z and of its leading eigenspace."""
    supports, k, rank = [], problem.slots, problem.rank
    for weights in (solution.leverage(), np.sum(solution.factor[:, :rank] ** 2, axis=1)):
        support = solution.active[largest(weights, k)]
        spare = np.setdiff1d(np.arange(operator.size), support)
        supports.append(
            np.append(support, spare[largest(operator.diagonal[spare], k - len(support))])
        )
    return max(supports, key=lambda support: _total(operator, support, rank))


def _exchange(operator: Operator, support: Indices, rank: int) -> Indices:
    """Swap a weak feature for one that covaries with the subspace, for as long as that helps."""
    while len(support) < operator.size and not expired():
        values, vectors = leading_eigenpairs(operator, rank, support)
        shortfall = np.maximum(values - operator.diagonal[:, None], 1e-3 * abs(values[0]) + 1e-12)
        gains: Floats = np.sum(operator.combine(support, vectors) ** 2 / shortfall, axis=1)
        gains += np.maximum(operator.diagonal - values[-1], 0.0)
        gains[support] = -np.inf
        entering = largest(gains, min(_EXCHANGE_POOL, operator.size - len(support)))
        leaving = largest(-(vectors**2) @ np.abs(values), _EXCHANGE_POOL)
        needed = values.sum() + 1e-12 * (abs(values.sum()) + 1)
        for trial in (np.append(np.delete(support, i), j) for j in entering for i in leaving):
            if not expired() and _total(operator, trial, rank) > needed:
                support = trial
                break
        else:
            break
    return support


def _subspace(
    cov: Covariance, support: Indices, problem: Problem, relaxation: Relaxation | None
) -> Subspace:
    operator = operator_of(cov)
    values, vectors = leading_eigenpairs(operator, problem.rank, support)
    loadings = np.zeros((problem.rank, cov.n_features))
    loadings[:, support] = vectors.T
    certificate = priced(relaxation, replace(problem, relaxed=True)) if relaxation else None
    return Subspace(
        loadings=np.array([with_standard_sign(row) for row in loadings]),
        k=problem.slots,
        variances=values * operator.unit,
        upper_bound=None if certificate is None else certificate.bound,
        certificate=certificate,
        feature_names=cov.feature_names,
        _source=source_of(cov),
        **Subspace._ending(relaxation.stop_reason if relaxation else StopReason.CONVERGED),
    )
