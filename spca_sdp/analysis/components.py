"""Several components, each found on what the earlier ones leave."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spca_sdp._budget import StopReason
from spca_sdp._checks import check_count, check_flag, check_k
from spca_sdp._reporting import warn
from spca_sdp.analysis.decomposition import Decomposition, without  # old pickles look here
from spca_sdp.analysis.path import listed
from spca_sdp.analysis.repeats import Repeats
from spca_sdp.certificates.certificate import diagonal_certificate
from spca_sdp.certificates.majorant import NO_FEATURES
from spca_sdp.covariance import Covariance, CovarianceLike, as_covariance, operator_of
from spca_sdp.covariance.spectrum import leading_eigenpairs
from spca_sdp.methods.registry import Method, resolve, run_method
from spca_sdp.problem import Problem
from spca_sdp.results import Component

_ROUNDING_MARGIN = 16  # deflation magnifies the rounding that was in S from the start


def sparse_components(
    cov: CovarianceLike,
    n_components: int,
    k: int | Sequence[int] | None = None,
    *,
    method: Method = "sdp",
    polish: bool | None = None,
    **options: Any,
) -> Decomposition:
    """Several sparse components, by any method.

    After each one, S is replaced by its Schur complement (`Covariance.deflate`; Mackey 2008).
    That is right for loadings that are not orthogonal, and keeps wide or sparse data as it is.

    If no variance is left, or the method finds none, the remaining components have all-zero
    loadings and variance 0, and one warning says so.

    Parameters
    ----------
    cov : Covariance, or a square array or DataFrame
    n_components : int
    k : int or sequence of int
        The most non-zero loadings: one number for all components, or one for each. Leave it out
        only where the method can do without, as with ``penalty=``.
    method : str or callable
        A name that `compare` knows, or a function of ``(cov, k)`` that returns a `Component` or a
        vector. From the second component on, its `cov` is deflated and has no `data`.
    polish : bool, optional
        Whether local search improves each component before the deflation. By default "sdp" is
        polished, as in `sdp_pca`, and every other method's answer is kept as it is.
    **options
        Passed to the method. A `time_limit` is for all the components together. Any that it
        leaves no time to start have all-zero loadings and ``converged=False``.

    Examples
    --------
    >>> from spca_sdp import datasets
    >>> cov = datasets.pitprops()
    >>> result = sparse_components(cov, 3, k=[5, 2, 2])
    >>> result.ratios.round(3)
    array([0.262, 0.138, 0.097])
    >>> result[1].certificate.verify(result.deflated(cov, 1))
    True
    """
    remaining = cov = as_covariance(cov)
    ks = _sparsities(k, n_components, cov.n_features)
    components: list[Component] = []
    with Repeats(len(ks), "components", options) as shares:
        for sparsity, share in zip(ks, shares, strict=True):
            if components and _used_up(remaining):
                break
            component = run_method(
                method, remaining, sparsity, polish=polishes(method, polish), **share
            )
            component = _unit_length(component, remaining)
            following = without(remaining, component)
            if operator_of(following) is operator_of(remaining):  # it explained nothing
                break
            components.append(component)
            remaining = following
            if (found := len(components)) < len(ks) and shares.overdue():
                shares.cut_short(f"{found} of {len(ks)} components, and the others are all zero")
                components += [
                    _empty(remaining, rest, StopReason.TIME_LIMIT) for rest in ks[found:]
                ]
                break
    if (found := len(components)) < len(ks):
        cause, reason = "No variance is left", StopReason.CONVERGED
        if not _used_up(remaining):
            cause, reason = "The method found no variance", StopReason.STALLED
            if leading_eigenpairs(operator_of(remaining))[0][0] <= 1e-12:
                cause = "S has no positive variance in any direction"
        warn(
            f"{cause} after {found} of {len(ks)} components. "
            "The others have all-zero loadings and variance 0."
        )
        components += [_empty(remaining, sparsity, reason) for sparsity in ks[found:]]
    return Decomposition(tuple(components), float(cov.diagonal().sum()))


def polishes(method: Method, polish: bool | None) -> bool:
    return resolve(method).polishes if polish is None else check_flag("polish", polish)


def _sparsities(k: Any, n_components: int, n_features: int) -> list[Any]:
    count = check_count("n_components", n_components)
    if count > n_features:
        raise ValueError(
            f"n_components must be at most n_features={n_features}, got n_components={count}."
        )
    if k is None:
        return [None] * count
    ks = [check_k(value, n_features) for value in listed("k", k)]
    if np.ndim(k) > 0 and len(ks) != count:
        raise ValueError(
            f"k has {len(ks)} values, but n_components={count}. Give one number, or one for each."
        )
    return ks if len(ks) == count else ks * count


def _unit_length(component: Component, cov: Covariance) -> Component:
    """The l1 program can end inside the unit ball, where x'Sx is no direction's variance."""
    length, support = np.linalg.norm(component.loadings), component.support
    if not 0 < length < 1 - 1e-9:
        return component
    kept = {name: getattr(component, name) for name in ("k", "certificate", "stop_reason")}
    return Component._on_support(cov, support, component.loadings[support] / length, **kept)


def _used_up(cov: Covariance) -> bool:
    """Whether every entry is at the level of its own rounding."""
    operator = operator_of(cov)
    noise = _ROUNDING_MARGIN * operator.rounding
    if np.any(operator.diagonal > noise):
        return False
    if operator.psd:
        return True
    # Without Cauchy-Schwarz, small variances do not make the covariances small.
    roots = np.sqrt(noise)
    return bool(np.all(np.abs(np.triu(operator.gram(), 1)) <= np.outer(roots, roots)))


def _empty(cov: Covariance, k: int | None, reason: StopReason) -> Component:
    """The zero vector, with the bound that the remaining variances prove."""
    k = k or 1
    certificate = diagonal_certificate(operator_of(cov), Problem(cov.n_features, k))
    certificate = replace(certificate, bound=max(certificate.bound, 0.0))  # S may be negative
    return Component._on_support(
        cov, NO_FEATURES, np.zeros(0), k=k, certificate=certificate, stop_reason=reason
    )
