"""What is asked, and the one rule for when a bound on one problem also bounds another."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from spca_sdp._checks import check_count, check_k, check_number, check_real_k
from spca_sdp._typing import Floats


@dataclass(frozen=True)
class Problem:
    """Maximise the variance of `rank` orthonormal directions that share `k` features.

    With `ks`, direction i may also have at most ``ks[i]`` non-zeros of its own.

    If `relaxed`, it is the SDP instead: Z in the Fantope of that rank, with ``|Z|_1`` either at
    most `l1_limit` or charged at the `penalty`.
    """

    n_features: int
    k: float | None
    rank: int = 1
    penalty: float | None = None
    relaxed: bool = False
    ks: tuple[int, ...] | None = None

    @classmethod
    def sparse(cls, n_features: int, k: Any, rank: Any = 1) -> Self:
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

    def in_unit(self, unit: float) -> Self:
        """The same problem on S / unit."""
        if self.penalty is not None and self.penalty / unit > 1e30:
            raise ValueError(f"penalty={self.penalty:g} is over 1e30 times the entries of S.")
        return self if self.penalty is None else replace(self, penalty=self.penalty / unit)

    @property
    def slots(self) -> int:
        """How many features a support may hold."""
        return int(min(self.k or self.n_features, self.n_features))

    @property
    def l1_limit(self) -> float:
        """The limit on |Z|_1, which is also the price of rho in the dual; 0 if penalised."""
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
        )

    def admits(self, loadings: Floats) -> bool:
        """Whether these rows are orthonormal, and use no more features than they may."""
        return bool(
            loadings.shape == (self.rank, self.n_features)
            and np.count_nonzero(loadings.any(axis=0)) <= self.slots
            and (self.ks is None or np.all(np.count_nonzero(loadings, axis=1) <= self.ks))
            and np.abs(loadings @ loadings.T - np.eye(self.rank)).max() <= 1e-10
        )


def _fit_within(counts: tuple[int, ...], limits: tuple[int, ...]) -> bool:
    """In some order, since the total variance does not depend on that."""
    return all(count <= limit for count, limit in zip(sorted(counts), sorted(limits), strict=True))
