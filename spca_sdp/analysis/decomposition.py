"""The result that holds several components."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from spca_sdp._budget import StopReason
from spca_sdp._typing import Floats
from spca_sdp.analysis.variance import component_labels, variance_table
from spca_sdp.certificates import door
from spca_sdp.certificates.answers import require_names, require_stable_deflation
from spca_sdp.certificates.certificate import HUGE, passes
from spca_sdp.covariance import Covariance, CovarianceLike, as_covariance, operator_of
from spca_sdp.results import Component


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
            remaining = without(remaining, component)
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
        names, previous = remaining.feature_names, None
        for component in self:
            require_names(component.feature_names, names)
            if previous is not None and previous.loadings.any():
                bound = door.number(component.upper_bound, -HUGE, HUGE)
                require_stable_deflation(operator_of(remaining), previous.loadings, bound)
                remaining = without(remaining, previous)
            Component._require(previous := component, operator_of(remaining))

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


def without(cov: Covariance, component: Component) -> Covariance:
    return cov.deflate(component.loadings) if component.loadings.any() else cov
