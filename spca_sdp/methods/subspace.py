"""A sparse subspace at once, from the Fantope relaxation."""

from dataclasses import replace
from typing import Any

import numpy as np

from spca_sdp._budget import Budget
from spca_sdp._checks import check_k, check_number
from spca_sdp._linalg import largest, with_standard_sign
from spca_sdp._typing import Floats, Indices
from spca_sdp.covariance import Covariance, CovarianceLike, as_covariance, operator_of
from spca_sdp.covariance.operators import Operator
from spca_sdp.covariance.spectrum import leading_eigenpairs
from spca_sdp.methods.relax import relax
from spca_sdp.relaxation.program import Program
from spca_sdp.results import Relaxation, Subspace
from spca_sdp.rounding.extraction import Factored, chosen_k, dual_bound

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
    clock, cov = Budget(time_limit), as_covariance(cov)
    k, tol = check_k(k, cov.n_features), check_number("tol", tol, strict=True)
    relaxation = relax(cov, k, rank=rank, solver=solver, tol=tol, time_limit=0.9 * clock.remaining)
    operator, rank = operator_of(cov), relaxation.certificate.rank
    clock = clock.portion(1.0, grace=0.2)
    support = _rounded_support(operator, Factored.of(relaxation), k, rank, clock)
    if polish:
        support = _exchange(operator, support, rank, clock)
    return _subspace(cov, support, rank, relaxation, clock)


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
    operator, solution = operator_of(cov), Factored.read(cov, Z)
    relaxation = Z if isinstance(Z, Relaxation) else None
    trace = float(solution.leverage().sum())
    if abs(trace - (rank := round(trace))) > 0.1 or rank < 1:
        raise ValueError(f"The trace of Z must be a whole rank, got {trace:.4g}.")
    k = chosen_k(np.sqrt(solution.leverage()), relaxation, k, cov.n_features)
    Program.checked(operator, k, None, rank)
    support = _rounded_support(operator, solution, k, rank, Budget())
    return _subspace(cov, support, rank, relaxation, Budget())


def _total(operator: Operator, support: Indices, rank: int, clock: Budget) -> float:
    return float(leading_eigenpairs(operator, rank, support, clock)[0].sum())


def _rounded_support(
    operator: Operator, solution: Factored, k: int, rank: int, clock: Budget
) -> Indices:
    """The better of the heaviest features of Z and of its leading eigenspace."""
    supports = []
    for weights in (solution.leverage(), np.sum(solution.factor[:, :rank] ** 2, axis=1)):
        support = solution.active[largest(weights, k)]
        spare = np.setdiff1d(np.arange(operator.size), support)
        supports.append(
            np.append(support, spare[largest(operator.diagonal[spare], k - len(support))])
        )
    return max(supports, key=lambda support: _total(operator, support, rank, clock))


def _exchange(operator: Operator, support: Indices, rank: int, clock: Budget) -> Indices:
    """Swap a weak feature for one that covaries with the subspace, for as long as that helps."""
    while len(support) < operator.size and not clock.expired():
        values, vectors = leading_eigenpairs(operator, rank, support, clock)
        shortfall = np.maximum(values - operator.diagonal[:, None], 1e-3 * abs(values[0]) + 1e-12)
        gains: Floats = np.sum(operator.combine(support, vectors) ** 2 / shortfall, axis=1)
        gains += np.maximum(operator.diagonal - values[-1], 0.0)
        gains[support] = -np.inf
        entering = largest(gains, min(_EXCHANGE_POOL, operator.size - len(support)))
        leaving = largest(-(vectors**2) @ np.abs(values), _EXCHANGE_POOL)
        needed = values.sum() + 1e-12 * (abs(values.sum()) + 1)
        for trial in (np.append(np.delete(support, i), j) for j in entering for i in leaving):
            if not clock.expired() and _total(operator, trial, rank, clock) > needed:
                support = trial
                break
        else:
            break
    return support


def _subspace(
    cov: Covariance, support: Indices, rank: int, relaxation: Relaxation | None, clock: Budget
) -> Subspace:
    operator, k = operator_of(cov), len(support)
    values, vectors = leading_eigenpairs(operator, rank, support, clock)
    loadings = np.zeros((rank, cov.n_features))
    loadings[:, support] = vectors.T
    certificate = None
    if relaxation is not None:
        bound = dual_bound(relaxation, k)
        certificate = replace(relaxation.certificate, bound=bound, k=k, penalty=None)
    return Subspace(
        loadings=np.array([with_standard_sign(row) for row in loadings]),
        k=k,
        variances=values * operator.unit,
        upper_bound=None if certificate is None else certificate.bound,
        converged=relaxation is None or relaxation.converged,
        certificate=certificate,
        feature_names=cov.feature_names,
    )
