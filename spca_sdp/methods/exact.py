"""The best k-sparse vector, and a grade for anyone else's."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spca_sdp._budget import CONVERGED, OUT_OF_TIME, WORK, Budget, Stop, overtime
from spca_sdp._checks import check_k, check_number
from spca_sdp._threads import blas_threads
from spca_sdp._typing import Indices
from spca_sdp.certificates import Certificate
from spca_sdp.covariance import Covariance, CovarianceLike, as_covariance, operator_of
from spca_sdp.covariance.entry_cache import EntryCache
from spca_sdp.covariance.fit import refit
from spca_sdp.covariance.inputs import read_loadings
from spca_sdp.methods.sdp import SdpSolve
from spca_sdp.problem import Problem
from spca_sdp.relaxation.sample_space import LARGE_K
from spca_sdp.relaxation.weighted import MAX_WEIGHTED_SIZE
from spca_sdp.results import Component
from spca_sdp.rounding.local_search import local_search
from spca_sdp.rounding.shared_support import restarted
from spca_sdp.search.branch_and_bound import Search
from spca_sdp.search.tree import Incumbent

_STARTS = 50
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
    solve = ExactSolve(cov, k, EntryCache(operator_of(cov)), tol=tol, hint=hint).run()
    solve.warn()
    return solve.component()


class ExactSolve(SdpSolve):
    """The basic SDP, and then branch and bound."""

    _search: Search | None = None

    def __init__(
        self,
        cov: Covariance,
        k: Any,
        cache: EntryCache,
        *,
        tol: float = 1e-3,
        hint: Indices | None = None,
        polish: Any = True,
    ) -> None:
        if (tol := check_number("tol", tol)) >= 1:
            raise ValueError(f"tol is a relative gap, so it must be below 1, got tol={tol:g}.")
        k, operator = check_k(k, cov.n_features), cache.operator
        cache.margin = 0.8  # the weights of the search fall below the basic rho
        # Where the weighted relaxation can go on from the basic one, that need not be solved well.
        rough = 1.5 * k <= MAX_WEIGHTED_SIZE
        super().__init__(cov, k, cache, tol=None if rough else 1e-3)
        self.sdp.max_work, self._sketch, self._tol = WORK if rough else math.inf, False, tol
        if hint is not None:
            with overtime():
                rival = local_search(operator, refit(operator, hint), k)
            self.fit = max(self.fit, rival, key=lambda fit: fit.variance)

    @staticmethod
    def budget(count: int, time_limit: float | None, options: dict[str, Any]) -> Budget:
        return Budget(time_limit, "exact_pca")

    @property
    def upper(self) -> float:
        return self._search.best.bound if self._search and self._tree_leads else super().upper

    @property
    def stop(self) -> Stop:
        if self._sampled and self._sampled.bound <= self._incumbent().target:
            return CONVERGED
        return self._search.stop if self._search else OUT_OF_TIME

    @property
    def _tree_leads(self) -> bool:
        rival = self._sampled.bound if self._sampled else math.inf
        return self._search is not None and self._search.best.bound <= rival

    def finish(self) -> None:
        if self._search is None:
            super().finish()
            self._started_search()

    def warn(self) -> None:
        self.stop.warn(
            f"The search stopped at a gap of {self.gap_of():.3g} between the best vector found and "
            f"the bound, short of tol={self._tol:g}"
        )

    def _certificate(self, problem: Problem) -> Certificate:
        if self._search and self._tree_leads:
            return self._search.best.certificate()
        return super()._certificate(problem)

    def _improve(self) -> Iterator[None]:
        if self.sdp.problem.slots >= LARGE_K:
            self._restart(self.fit.support, _STARTS)
            self._try_sample_space(1e11)
            if self._sampled:
                self._restart(self._sampled.support, _STARTS // 5)
            if self.converged:
                return
            yield
        yield from super()._improve()
        search, self.settled = self._started_search(), True
        try:
            for _ in search.steps():
                self.fit = search.incumbent.fit
                if self.converged:
                    return
                yield
        finally:
            self.fit = search.incumbent.fit

    def _restart(self, support: Indices, starts: int) -> None:
        operator, k = self.sdp.operator, self.sdp.problem.slots
        found = local_search(operator, refit(operator, restarted(operator, support, 1, starts)), k)
        if found.beats(self.fit):
            self.fit, self.sdp.rounded = found, found.variance

    def _incumbent(self) -> Incumbent:
        problem, tol = Problem(self.cov.n_features, self.sdp.problem.slots), self._tol
        return Incumbent(self.sdp.operator, self.fit, problem, max(tol, _SMALLEST_TOL))

    def _started_search(self) -> Search:
        self._search = Search(self.sdp, self._incumbent())
        return self._search
