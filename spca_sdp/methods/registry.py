"""The one table of method names, and the one way to run a method given by name or by the user."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from spca_sdp._checks import check_k
from spca_sdp._typing import Floats
from spca_sdp.covariance import Covariance, CovarianceLike, as_covariance, operator_of
from spca_sdp.covariance.inputs import read_loadings
from spca_sdp.methods import local_search
from spca_sdp.methods.covariance_thresholding import covariance_thresholding
from spca_sdp.methods.dense import dense_pca
from spca_sdp.methods.diagonal_thresholding import diagonal_thresholding
from spca_sdp.methods.exact import exact_pca
from spca_sdp.methods.l1 import l1_pca
from spca_sdp.methods.sdp import sdp_pca
from spca_sdp.methods.truncated_power import truncated_power
from spca_sdp.results import Component

Method: TypeAlias = str | Callable[..., Any]


def _dense_ignoring_k(cov: CovarianceLike, k: int | None = None) -> Component:
    return dense_pca(cov)


METHODS: dict[str, Callable[..., Component]] = {
    "sdp": sdp_pca,
    "l1": l1_pca,
    "diagonal_thresholding": diagonal_thresholding,
    "covariance_thresholding": covariance_thresholding,
    "truncated_power": truncated_power,
    "dense": _dense_ignoring_k,
    "exact": exact_pca,
}


def resolve(method: Method) -> Callable[..., Any]:
    """The function ``(cov, k)`` that a name or a callable stands for."""
    if callable(method):
        return _dense_ignoring_k if method is dense_pca else method
    if not isinstance(method, str):
        raise TypeError(f"A method must be a name or a callable (cov, k), got {method!r}.")
    if method not in METHODS:
        raise ValueError(f"Unknown method {method!r}. Choose from: {', '.join(METHODS)}.")
    return METHODS[method]


def run_method(
    method: Method, cov: CovarianceLike, k: int | None, *, polish: bool, **options: Any
) -> Component:
    """Call ``method(cov, k, **options)``, with local search if and only if `polish` asks for it.

    A user's callable may return a `Component` or a vector. Either is measured afresh on `cov`. A
    vector with more than `k` non-zeros is not cut: the result's own `k` says how many it has.
    """
    function, cov = resolve(method), as_covariance(cov)
    if k is not None:
        k = check_k(k, cov.n_features)
    if function is sdp_pca:
        return sdp_pca(cov, k, polish=polish, **options)
    component = function(cov, k, **options)
    if function not in METHODS.values():
        component = _measured(component, cov, k)
    return local_search.polish(cov, component) if polish else component


def _measured(answer: Any, cov: Covariance, k: int | None) -> Component:
    if answer is None:
        raise TypeError("The method returned None. It must return a Component or a vector.")
    if isinstance(answer, Component):
        return _rechecked(answer, cov)
    vector = read_loadings(answer, cov.n_features, cov.feature_names)
    support = np.flatnonzero(vector)
    return Component._on_support(cov, support, vector[support], k=max(k or 1, len(support)))


def _rechecked(component: Component, cov: Covariance) -> Component:
    """The component may have been made on other data, so its variance and bound are not trusted."""
    loadings: Floats = np.asarray(component.loadings, dtype=np.float64)
    # The l1 program's solution may lie inside the unit ball, or be zero.
    if loadings.shape != (cov.n_features,) or not np.linalg.norm(loadings) <= 1 + 1e-9:
        loadings = read_loadings(loadings, cov.n_features)
    support, certificate = np.flatnonzero(loadings), component.certificate
    k = check_k(max(component.k, len(support)), cov.n_features)
    if certificate is not None:
        same_data = component._fingerprint == operator_of(cov).fingerprint
        if (certificate.k or 0) < k or not (same_data or certificate.verify(cov)):
            certificate = None
    fresh = Component._on_support(cov, support, loadings[support], k=k, certificate=certificate)
    kept: dict[str, Any] = {"converged": component.converged, "polished": component.polished}
    return replace(component, **(vars(fresh) | kept))
