"""What is asked, and the one rule for when a bound on one problem also bounds another."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from spca_sdp._checks import check_count, check_k, check_number, check_real_k
from spca_sdp._typing import Floats, Indices
from spca_sdp.constraints import UNCONSTRAINED, Constraints


@dataclass(frozen=True)
class Problem:
    """Maximise the variance of `rank` orthonormal directions that share `k` features.

    With `ks`, direction i may also have at most ``ks[i]`` non-zeros of its own.

    If `relaxed`, it is the SDP instead: Z in the Fantope of that rank, with ``|Z|_1`` either at
    most `l1_limit` or charged at the `penalty`.

    Solvers and proofs see only the `reduced` problem, which excludes nothing.
    """

    n_features: int
    k: float | None
    rank: int = 1
    penalty: float | None = None
    relaxed: bool = False
    ks: tuple[int, ...] | None = None
    constraints: Constraints = UNCONSTRAINED

    @classmethod
    def sparse(cls, n_features: int, k: Any, rank: Any) -> Self:
        """From the caller's arguments."""
        return replace(cls.sdp(n_features, k, None, rank), k=check_k(k, n_features), relaxed=False)

    @classmethod
    def sdp(cls, n_features: int, k: Any, penalty: Any = None, rank: Any = 1) -> Self:
        """From the caller's arguments."""
        if (k is None) == (penalty is None):
            given = "neither" if k is None else "both"
            raise ValueError(f"Give exactly one of k and penalty, got {given}.")
        if (rank := check_count("rank", rank)) > n_features:
            raise ValueError(f"rank must be at most n_features={n_features}, got rank={rank}.")
        if k is None:
            return cls(n_features, None, rank, check_number("penalty", penalty), relaxed=True)
        if check_real_k(k, n_features) < rank:
            raise ValueError(f"A subspace of rank={rank} needs k >= {rank}, got k={k}.")
        return cls(n_features, float(k), rank, relaxed=True)

    @classmethod
    def orthogonal(cls, n_features: int, ks: Iterable[Any]) -> Self:
        """From the caller's arguments."""
        each = tuple(check_k(k, n_features) for k in ks)
        if not 0 < len(each) <= n_features:
            raise ValueError(
                f"n_components must be from 1 to n_features={n_features}, got {len(each)}."
            )
        return cls(n_features, min(sum(each), n_features), len(each), ks=each)

    def under(self, constraints: Constraints) -> Self:
        """With the caller's constraints, or an error that names what they conflict with."""
        problem = replace(self, constraints=constraints)
        if conflict := problem.conflict():
            raise ValueError(conflict)
        if constraints.groups and (self.k or 0) > (count := max(constraints.groups) + 1):
            raise ValueError(
                f"With feature_groups, k counts groups. There are {count}, but k={self.k:g}."
            )
        return problem

    def conflict(self) -> str | None:
        """Why the constraints cannot be met, or mean nothing here."""
        constraints, left = self.constraints, self.n_features - len(self.constraints.exclude)
        for option in constraints.options:
            if option != "exclude" and (self.rank > 1 or self.ks is not None):
                other = f"rank={self.rank}" if self.ks is None else "orthogonal=True"
                return f"{option} cannot be combined with {other}. Only exclude can."
            if option in ("include", "feature_groups") and self.k is None:
                return f"{option} says how k is counted, so it needs k in place of a penalty."
            if option in ("include", "feature_groups") and self.k != self.slots:
                return f"With {option}, k must be a whole number, got k={self.k:g}."
        if left < self.rank:
            return f"exclude leaves {left} features, too few for {self.rank} components."
        if self.k is not None and (taken := len(constraints.forced)) > self.k:
            what = f"features of {taken} groups" if constraints.groups else f"{taken} features"
            return f"include has {what}, more than k={self.k:g}. Each takes one of the k slots."
        return None

    def kept(self) -> Indices:
        """The features that a solution may use."""
        constraints = self.constraints
        features: Indices = np.arange(self.n_features)
        if len(constraints.forced) == self.k:
            features = constraints.members(constraints.forced)
        return features[~np.isin(features, constraints.exclude)]

    def reduced(self) -> Self:
        """The same problem on the `kept` features alone."""
        if not self.constraints:
            return self
        constraints = self.constraints.on(kept := self.kept())
        k, ks = self.k, self.ks and tuple(min(k, len(kept)) for k in self.ks)
        if k is not None and k >= len(constraints.slots_of(np.arange(len(kept)))):
            k, constraints = len(kept), Constraints(constraints.nonnegative)  # there is no choice
        return replace(self, n_features=len(kept), k=k, ks=ks, constraints=constraints)

    def on_groups(self) -> "Problem":
        """The problem whose features are this one's groups."""
        forced = Constraints(include=tuple(self.constraints.forced.tolist()))
        return Problem(int(self.constraints.codes.max()) + 1, self.k, constraints=forced)

    def in_unit(self, unit: float) -> Self:
        """The same problem on S / unit."""
        if self.penalty is not None and self.penalty / unit > 1e30:
            raise ValueError(f"penalty={self.penalty:g} is over 1e30 times the entries of S.")
        return self if self.penalty is None else replace(self, penalty=self.penalty / unit)

    @property
    def slots(self) -> int:
        """How many features a support may hold, or how many groups if there are any."""
        return int(min(self.k or self.n_features, self.n_features))

    @property
    def held(self) -> Indices:
        """The features of the slots that `include` takes."""
        return self.constraints.members(self.constraints.forced)

    @property
    def spare(self) -> float:
        """The most features that a support can have beside those `held`."""
        forced = self.constraints.forced
        if self.constraints.groups is None:
            return (self.k or 0.0) - len(forced)
        sizes = np.sort(np.delete(np.bincount(self.constraints.codes), forced))[::-1]
        return float(sizes[: self.slots - len(forced)].sum())

    @property
    def l1_limit(self) -> float:
        """The limit on |Z|_1, which is also the price of rho in the dual; 0 if penalised."""
        if self.constraints.groups is not None:
            return len(self.held) + self.spare
        shared = 0.0 if self.k is None else self.k * math.sqrt(self.rank)
        return shared if self.ks is None else min(shared, float(sum(self.ks)))

    def covers(self, other: "Problem") -> bool:
        """Whether the other's feasible set lies inside this one's, under the same objective."""
        same = (self.n_features, self.rank, self.penalty)
        return (
            same == (other.n_features, other.rank, other.penalty)
            and (other.k or math.inf) <= (self.k or math.inf)
            and (self.relaxed or not other.relaxed)
            and (self.ks is None or (other.ks is not None and _fit_within(other.ks, self.ks)))
            and _at_least_as_strict(other.constraints, self.constraints, other.relaxed)
        )

    def admits(self, loadings: Floats) -> bool:
        """Whether these rows are orthonormal, keep the constraints, and fit in the slots."""
        constraints, used = self.constraints, np.flatnonzero(loadings.any(axis=0))
        return bool(
            loadings.shape == (self.rank, self.n_features)
            and constraints.count(used) <= self.slots
            and not np.isin(used, constraints.exclude).any()
            and (not constraints.nonnegative or np.all(loadings >= 0))
            and (self.ks is None or np.all(np.count_nonzero(loadings, axis=1) <= self.ks))
            and np.abs(loadings @ loadings.T - np.eye(self.rank)).max() <= 1e-10
        )


def _at_least_as_strict(inner: Constraints, outer: Constraints, relaxed: bool) -> bool:
    """The SDP pools the included features, so including one more need not shrink it."""
    return (
        inner.nonnegative >= outer.nonnegative
        and inner.groups == outer.groups
        and set(inner.exclude) >= set(outer.exclude)
        and (inner.include == outer.include if relaxed else {*inner.include} >= {*outer.include})
    )


def _fit_within(counts: tuple[int, ...], limits: tuple[int, ...]) -> bool:
    """In some order, since the total variance does not depend on that."""
    return all(count <= limit for count, limit in zip(sorted(counts), sorted(limits), strict=True))
