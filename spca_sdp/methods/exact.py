"""The best k-sparse vector, and a grade for anyone else's."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from spca_sdp._budget import Budget
from spca_sdp._checks import check_k, check_number
from spca_sdp._reporting import ConvergenceWarning, warn
from spca_sdp._threads import blas_threads
from spca_sdp._typing import Indices
from spca_sdp.covariance import Covariance, CovarianceLike, as_covariance, operator_of
from spca_sdp.covariance.inputs import read_loadings
from spca_sdp.methods.sdp import round_relaxation
from spca_sdp.relaxation.program import Program
from spca_sdp.relaxation.working_set import WorkingSetSolver
from spca_sdp.results import Component
from spca_sdp.rounding.local_search import local_search, refit
from spca_sdp.search.branch_and_bound import search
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
    with Budget(time_limit, "exact_pca") as clock, blas_threads(serial=True):
        cov = as_covariance(cov)
        return _best_component(cov, check_k(k, cov.n_features), tol, clock)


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
    with Budget(time_limit, "certify") as clock, blas_threads(serial=True):
        cov = as_covariance(cov)
        given = loadings.loadings if isinstance(loadings, Component) else loadings
        vector = read_loadings(given, cov.n_features, cov.feature_names)
        support = np.flatnonzero(vector)
        best = _best_component(cov, len(support), tol, clock, support)
    graded = Component._on_support(cov, support, vector[support], k=len(support))
    return replace(best, loadings=graded.loadings, variance=graded.variance, polished=False)


def _best_component(
    cov: Covariance, k: int, tol: float, clock: Budget, hint: Indices | None = None
) -> Component:
    if (tol := check_number("tol", tol)) >= 1:
        raise ValueError(f"tol is a relative gap, so it must be below 1, got tol={tol:g}.")
    operator = operator_of(cov)
    working_set = WorkingSetSolver(operator, "auto")
    working_set.cache.margin = 0.8  # the weights of the search fall below the basic rho
    bracket, _ = working_set.solve(Program(float(k), None), 1e-3, clock.portion(0.7))
    rng, polishing = np.random.default_rng(0), clock.portion(0.5, grace=0.2)
    best = round_relaxation(working_set, bracket.result(working_set.name), k, rng, polishing)
    if hint is not None:
        rival = local_search(operator, refit(operator, hint, polishing), k, polishing)
        best = max(best, rival, key=lambda fit: fit.variance)

    incumbent = Incumbent(operator, best, k, max(tol, _SMALLEST_TOL))
    tree = search(bracket, working_set.cache, incumbent, clock)
    component = Component._on_support(
        cov,
        incumbent.fit.support,
        incumbent.fit.loadings,
        k=k,
        certificate=tree.certificate(),
        converged=bool(tree.bound <= incumbent.target),
        polished=True,
    )
    if not component.converged:
        if tree.finished:
            cause = "a support is too large or too badly scaled to bound. Raise tol, or lower k"
        elif clock.expired():
            cause = "the time limit ran out. Raise time_limit, or raise tol"
        else:
            cause = "its tree reached the memory limit. Raise tol, or lower k"
        warn(
            f"The search stopped at a gap of {component.gap:.3g}, short of tol={tol:g}: {cause}. "
            "The bound still holds.",
            ConvergenceWarning,
        )
    return component
