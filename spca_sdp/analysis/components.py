"""Several components, each found on what the earlier ones leave."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from spca_sdp._budget import StopReason
from spca_sdp._checks import check_count, check_flag, check_k
from spca_sdp._reporting import warn
from spca_sdp._typing import Floats
from spca_sdp.analysis.path import listed
from spca_sdp.analysis.repeats import Repeats
from spca_sdp.analysis.variance import component_labels, variance_table
from spca_sdp.certificates import door
from spca_sdp.certificates.certificate import HUGE, diagonal_certificate, passes
from spca_sdp.certificates.majorant import NO_FEATURES
from spca_sdp.covariance import Covariance, CovarianceLike, as_covariance, operator_of
from spca_sdp.covariance.spectrum import leading_eigenpairs
from spca_sdp.methods.registry import Method, resolve, run_method
from spca_sdp.problem import Problem
from spca_sdp.results import Component

_ROUNDING_MARGIN = 16  # deflation magnifies the rounding that was in S from the start


@dataclass(frozen=True, eq=False, repr=False)
class Decomposition:
    """Sparse components in the order found. Index it or loop over it to get each `Component`.

    Component i was found on ``deflated(cov, i)``, and its variance, bound and certificate are for
    that problem. So the variance is its adjusted variance, and the bound says that, given the
    components before it, no vector with k non-zeros adds more. The bounds do not add up to one on
    the total: other early components would leave another problem.

    Attributes
    ----------
    components : tuple of Component
    total_variance : float
        The trace of S.
    """

    components: tuple[Component, ...]
    total_variance: float

    @property
    def loadings(self) -> Floats:
        """One row for each component."""
        return np.array([component.loadings for component in self])

    @property
    def variances(self) -> Floats:
        """The adjusted variance of each component."""
        return np.array([component.variance for component in self])

    @property
    def ratios(self) -> Floats:
        """Each adjusted variance as a share of `total_variance`."""
        return variance_table(self.variances, self.total_variance)["ratio"].to_numpy(copy=True)

    def deflated(self, cov: CovarianceLike, index: int) -> Covariance:
        """The problem that component `index` is for: `cov`, deflated by the ones before it."""
        remaining = as_covariance(cov)
        for component in self.components[: range(len(self))[index]]:
            remaining = _deflated(remaining, component)
        return remaining

    @property
    def stop_reason(self) -> StopReason:
        """That of the first component that did not converge, or else "converged"."""
        return next((pc.stop_reason for pc in self if not pc.converged), StopReason.CONVERGED)

    def verify(self, cov: CovarianceLike) -> bool:
        """Check the total, and each component as `Component.verify` does, on its own problem."""
        whole = as_covariance(cov)
        return passes(lambda: self._require(whole))

    def _require(self, remaining: Covariance) -> None:
        variances = remaining.diagonal()
        error = door.number(self.total_variance, -HUGE, HUGE) - variances.sum()
        door.require(abs(error) <= 1e-9 * np.abs(variances).sum())
        door.require(type(self.components) in (tuple, list) and len(self) > 0)
        for component in self:
            Component._require(component, operator_of(remaining))
            remaining = _deflated(remaining, component)

    def summary(self) -> pd.DataFrame:
        """One row for each component. `bound_for` names the problem that its bound is for."""
        table = variance_table(self.variances, self.total_variance)
        table.insert(0, "k", [component.k for component in self])
        table.insert(1, "nonzeros", [len(component.support) for component in self])
        for name in ("upper_bound", "gap"):
            table[name] = np.array([getattr(component, name) for component in self], dtype=float)
        problems = ["S", "S after PC1", *(f"S after PC1-PC{i}" for i in range(2, len(self)))]
        table["bound_for"] = problems[: len(self)]
        for name in ("polished", "converged"):
            table[name] = [getattr(component, name) for component in self]
        return table

    def to_frame(self) -> pd.DataFrame:
        """The loadings, with one row for each feature and one column for each component."""
        features = self[0].to_series().index
        return pd.DataFrame(self.loadings.T, index=features, columns=component_labels(len(self)))

    def __len__(self) -> int:
        return len(self.components)

    def __iter__(self) -> Iterator[Component]:
        return iter(self.components)

    def __getitem__(self, index: int) -> Component:
        return self.components[index]

    def __repr__(self) -> str:
        shown = ["k", "variance", "ratio", "upper_bound", "gap", "bound_for"]
        return self.summary()[shown].to_string(float_format="{:.4g}".format, na_rep="-")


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
            following = _deflated(remaining, component)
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


def _deflated(cov: Covariance, component: Component) -> Covariance:
    return cov.deflate(component.loadings) if component.loadings.any() else cov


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
