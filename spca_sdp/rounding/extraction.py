"""Rounding a solution Z of the SDP to a sparse vector."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spca_sdp._budget import Budget
from spca_sdp._checks import check_k
from spca_sdp._linalg import EPS, largest, top_eigenpairs, with_standard_sign
from spca_sdp._typing import Floats, Indices, Seed
from spca_sdp.certificates import Certificate
from spca_sdp.certificates.certificate import diagonal_certificate
from spca_sdp.covariance import Covariance, CovarianceLike, as_covariance, operator_of
from spca_sdp.covariance.inputs import read_symmetric
from spca_sdp.covariance.operators import Operator
from spca_sdp.results import Component, Relaxation
from spca_sdp.rounding import local_search
from spca_sdp.rounding.local_search import Fit

_EIGENVECTORS, _ROWS, _DRAWS = 4, 4, 8
_NEGLIGIBLE_LOADING = 1e-2  # relative to the largest; its share of the variance is below tol


@dataclass(frozen=True)
class Factored:
    """Z = factor factor' + diag(diagonal) on `active`, heaviest feature first.

    That order, unlike the caller's, does not depend on how the features were arranged.
    """

    active: Indices
    factor: Floats
    diagonal: Floats

    @classmethod
    def read(cls, cov: Covariance, Z: Any) -> "Factored":
        """From a `Relaxation` made for `cov`, or from a plain matrix."""
        if isinstance(Z, Relaxation):
            _require_same_data(cov, Z)
            return cls.of(Z)
        if Z is None:
            raise ValueError("Z is None. Solve the problem first, and check its status.")
        matrix = read_symmetric(Z, "Z", hint="Pass a Relaxation, or the value of a model's Z.")[0]
        if len(matrix) != cov.n_features:
            raise ValueError(f"Z has shape {matrix.shape}, but n_features={cov.n_features}.")
        if matrix.diagonal().max() <= 0:
            raise ValueError("Z has no positive diagonal entry, so it points to no feature.")
        active = np.flatnonzero(matrix.diagonal() > 0)
        values, vectors = top_eigenpairs(matrix[np.ix_(active, active)], min(len(active), 50))
        kept = values > 1e-9 * values[0]
        factor = vectors[:, kept] * np.sqrt(values[kept])
        rest = matrix.diagonal()[active] - np.sum(factor**2, axis=1)
        return cls._sorted(active, factor, np.maximum(rest, 0.0))

    @classmethod
    def of(cls, relaxation: Relaxation) -> "Factored":
        return cls._sorted(relaxation.active, relaxation._factor, relaxation._diagonal)

    @classmethod
    def _sorted(cls, active: Indices, factor: Floats, diagonal: Floats) -> "Factored":
        order = np.argsort(-np.sum(factor**2, axis=1) - diagonal, kind="stable")
        columns = [with_standard_sign(column) for column in factor[order].T]
        return cls(active[order], np.column_stack(columns), diagonal[order])

    def leverage(self) -> Floats:
        return np.sum(self.factor**2, axis=1) + self.diagonal

    def is_rank_one(self) -> bool:
        """Whether one direction holds all but 1% of the trace."""
        return bool(np.sum(self.factor**2, axis=0).max() >= 0.99 * self.leverage().sum())

    def leading(self) -> Floats:
        """A leading eigenvector. Among tied ones, that nearest one feature: it mixes no blocks."""
        weights = np.sum(self.factor**2, axis=0)
        tied = self.factor[:, weights >= 0.9 * weights.max()]
        vector = tied @ tied[np.argmax(np.sum(tied**2, axis=1))]
        return vector if vector.any() else np.eye(1, len(vector))[0]

    def directions(self, rng: np.random.Generator) -> Iterator[Floats]:
        """Vectors whose signs and sizes come from Z: eigenvectors, rows and Gaussian draws."""
        yield self.leading()
        yield from self.factor.T[:_EIGENVECTORS]
        for row in range(min(_ROWS, len(self.active))):
            yield self.factor @ self.factor[row]
        if self.factor.shape[1] > 1:
            yield from rng.standard_normal((_DRAWS, self.factor.shape[1])) @ self.factor.T


def extract(
    cov: CovarianceLike, Z: Any, k: int | None = None, *, refit: bool = True, rng: Seed = 0
) -> Component:
    """Round a solution of the SDP to a unit vector with at most `k` non-zeros.

    The candidates are the `k` largest entries of Z's leading eigenvectors, its heaviest rows, its
    diagonal and a few Gaussian draws with covariance Z. The one with the most variance is kept.

    Parameters
    ----------
    cov : Covariance, or a square array or DataFrame
    Z : Relaxation or d x d array
        A `Relaxation` also gives an upper bound, for any `k`. A plain array gives none.
    k : int, optional
        By default the relaxation's own. If it has none, the number of entries of Z's leading
        eigenvector that reach 1% of the largest.
    refit : bool
        Refit each candidate as the leading eigenvector of S on its support. False keeps the
        loadings of Z's leading eigenvector or of a heavy row, and so any sign constraints.
    rng : int or numpy.random.Generator

    Examples
    --------
    >>> from spca_sdp import datasets, relax
    >>> cov = datasets.pitprops()
    >>> extract(cov, relax(cov, k=5)).support
    array([0, 1, 6, 8, 9])
    """
    cov = as_covariance(cov)
    relaxation = Z if isinstance(Z, Relaxation) else None
    if relaxation is not None and relaxation.certificate.rank > 1:
        raise ValueError("This relaxation has a rank above 1. Round it with extract_subspace.")
    operator, solution = operator_of(cov), Factored.read(cov, Z)
    k = chosen_k(solution.leading(), relaxation, k, cov.n_features)
    if refit:
        best = refitted_candidates(operator, solution, k, np.random.default_rng(rng), Budget())[0]
    else:
        best = own_loadings(operator, solution, k)
    return rounded_component(cov, best, k, relaxation, polished=False)


def chosen_k(loadings: Floats, relaxation: Relaxation | None, k: Any, n_features: int) -> int:
    """The caller's k, else the relaxation's, else the number of `loadings` that matter."""
    if k is not None:
        return check_k(k, n_features)
    if relaxation is not None and relaxation.certificate.k is not None:
        return int(relaxation.certificate.k)
    return int(np.count_nonzero(np.abs(loadings) >= _NEGLIGIBLE_LOADING * np.abs(loadings).max()))


def refitted_candidates(
    operator: Operator, solution: Factored, k: int, rng: np.random.Generator, clock: Budget
) -> list[Fit]:
    """Each distinct candidate support, refitted, best first."""
    fits: dict[bytes, Fit] = {}
    for direction in (*solution.directions(rng), solution.leverage()):
        support = np.sort(solution.active[largest(np.abs(direction), k)])
        if support.tobytes() not in fits and not clock.expired():
            fits[support.tobytes()] = local_search.refit(operator, support, clock)
    return sorted(fits.values(), key=lambda fit: -fit.variance)


def rounded_component(
    cov: Covariance, fit: Fit, k: int, relaxation: Relaxation | None, *, polished: bool
) -> Component:
    return Component._on_support(
        cov,
        fit.support,
        fit.loadings,
        k=k,
        certificate=None if relaxation is None else _certificate(operator_of(cov), relaxation, k),
        converged=relaxation is None or relaxation.converged,
        polished=polished,
    )


def own_loadings(operator: Operator, solution: Factored, k: int) -> Fit:
    # Later eigenvectors and random draws have mixed signs even where Z has none.
    rows = _ROWS if solution.factor.shape[1] > 1 else 0
    fits = []
    for direction in (solution.leading(), *(solution.factor[:rows] @ solution.factor.T)):
        places = largest(np.abs(direction), k)
        places = places[np.abs(direction[places]) > 1e-4 * np.abs(direction).max()]
        if len(places):
            support, loadings = solution.active[places], direction[places]
            loadings = loadings / np.linalg.norm(loadings)
            fits.append(Fit(support, loadings, operator.variance(support, loadings)))
    return max(fits, key=lambda fit: fit.variance)


def _certificate(operator: Operator, relaxation: Relaxation, k: int) -> Certificate:
    """The relaxation's dual priced at this k, or the sum of k variances if that is lower."""
    claim = relaxation.certificate
    dual = replace(claim, bound=dual_bound(relaxation, k), k=k, penalty=None, relaxed=False)
    return min(dual, diagonal_certificate(operator, k), key=lambda option: option.bound)


def dual_bound(relaxation: Relaxation, k: int) -> float:
    """The bound that the relaxation's U gives for k features, whatever it was solved for."""
    price = k * math.sqrt(relaxation.certificate.rank) * relaxation.rho
    return (
        relaxation.eigenvalue_bound + price + 8 * EPS * (abs(relaxation.eigenvalue_bound) + price)
    )


def _require_same_data(cov: Covariance, relaxation: Relaxation) -> None:
    operator, claim = operator_of(cov), relaxation.certificate
    if relaxation._fingerprint == operator.fingerprint:
        return
    # The same S can be held in other bits: as a matrix instead of data, or on another machine.
    if claim.n_features == cov.n_features:
        active, factor = relaxation.active, relaxation._factor
        value = operator.variance(active, factor)
        value = (value + float(relaxation._diagonal @ operator.diagonal[active])) * operator.unit
        if claim.penalty:
            value -= claim.penalty * np.abs(relaxation.Z_active).sum()
        # The dual bound is linear in k, so if it holds at both ends it holds for every k.
        ends = [
            replace(claim, k=k, penalty=None, bound=dual_bound(relaxation, k))
            for k in (1, cov.n_features)
        ]
        close = abs(value - relaxation.lower_bound) <= 1e-9 * (abs(value) + operator.unit)
        if close and all(end.verify(cov) for end in ends):
            return
    raise ValueError("This relaxation was made for other data. Call relax on this covariance.")
