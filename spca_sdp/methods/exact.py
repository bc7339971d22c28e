"""The best k-sparse vector, and a grade for anyone else's."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from spca_sdp._budget import Budget, ExhaustedError, overtime, report
from spca_sdp._checks import check_k, check_number
from spca_sdp._threads import blas_threads
from spca_sdp._typing import Indices
from spca_sdp.covariance import Covariance, CovarianceLike, as_covariance, operator_of
from spca_sdp.covariance.entries import EntryCache
from spca_sdp.covariance.fit import refit
from spca_sdp.covariance.inputs import read_loadings
from spca_sdp.problem import Problem
from spca_sdp.relaxation.basic import BasicSdp
from spca_sdp.results import Component, relative_gap
from spca_sdp.rounding.extraction import round_relaxation
from spca_sdp.rounding.local_search import local_search
from spca_sdp.search.branch_and_bound import Search
from spca_sdp.search.tree import Incumbent

_SMALLEST_TOL = 1e-9  # the margins for rounding leave about this much


def exact_pca(
    cov: CovarianceLike, k: int, *, tol: float = 1e-3, time_limit: float | None = 60
) -> Component:
    """Maximise x'Sx over unit vectors with at most `k` non-zeros, by branch and bound.

    It stops when ``gap <= tol``, or at the time limit with the best vector and a valid bound.

    Parameters
    ----------
    cov : Covariance, or a square array or DataFrame
    k : int
    tol : float
        The gap to reach, below 1. Anything under 1e-9 is taken as 1e-9.
    time_limit : float or None
        In seconds.

    Warns
    -----
    ConvergenceWarning
        If it stops short of `tol`.

    Examples
    --------
    >>> from spca_sdp import datasets
    >>> best = exact_pca(datasets.pitprops(), k=5)
    >>> round(best.variance, 4), best.gap <= 1e-3
    (3.4062, True)
    """
    with Budget(time_limit, "exact_pca"), blas_threads(serial=True):
        cov = as_covariance(cov)
        return _best_component(cov, check_k(k, cov.n_features), tol)


def certify(
    cov: CovarianceLike, loadings: ArrayLike, *, tol: float = 1e-2, time_limit: float | None = 60
) -> Component:
    """Bound how far a vector from any library is from the best with as many non-zeros.

    The result holds the vector given, scaled to unit length and signed by convention. The search
    stops when the bound is within `tol` of the best vector found, which may be a better one, so
    the result's own `gap` can be larger than `tol`.

    Parameters
    ----------
    cov : Covariance, or a square array or DataFrame
    loadings : array or Series
        One loading for each feature. Every entry that is not exactly zero counts towards k.
    tol, time_limit
        As for `exact_pca`.

    Examples
    --------
    >>> graded = certify([[2.0, 1.0, 0.0], [1.0, 2.0, 0.0], [0.0, 0.0, 1.0]], [1.0, 0.0, 1.0])
    >>> round(graded.variance, 2), round(graded.gap, 1)
    (1.5, 0.5)
    """
    with Budget(time_limit, "certify"), blas_threads(serial=True):
        cov = as_covariance(cov)
        given = loadings.loadings if isinstance(loadings, Component) else loadings
        vector = read_loadings(given, cov.n_features, cov.feature_names)
        support = np.flatnonzero(vector)
        best = _best_component(cov, len(support), tol, support)
    graded = Component._on_support(cov, support, vector[support], k=len(support))
    return replace(best, loadings=graded.loadings, variance=graded.variance, polished=False)


def _best_component(cov: Covariance, k: int, tol: float, hint: Indices | None = None) -> Component:
    if (tol := check_number("tol", tol)) >= 1:
        raise ValueError(f"tol is a relative gap, so it must be below 1, got tol={tol:g}.")
    operator, problem = operator_of(cov), Problem(cov.n_features, k)
    cache = EntryCache(operator)
    cache.margin = 0.8  # the weights of the search fall below the basic rho
    sdp = BasicSdp(cache, replace(problem, relaxed=True), 1e-3).run()
    with overtime():
        best = round_relaxation(sdp, k, np.random.default_rng(0), polish=True)
        if hint is not None:
            rival = local_search(operator, refit(operator, hint), k)
            best = max(best, rival, key=lambda fit: fit.variance)

    incumbent = Incumbent(operator, best, problem, max(tol, _SMALLEST_TOL))
    search = Search(sdp, incumbent)
    with suppress(ExhaustedError):
        for _ in search.steps():
            report(f"gap {relative_gap(incumbent.fit.variance, search.best.bound):.3%}")
    component = Component._on_support(
        cov,
        incumbent.fit.support,
        incumbent.fit.loadings,
        k=k,
        certificate=search.best.certificate(),
        stop_reason=search.stop.reason,
        polished=True,
    )
    search.stop.warn(
        f"The search stopped at a gap of {component.gap:.3g} between the best vector found and "
        f"the bound, short of tol={tol:g}"
    )
    return component
