"""Which SDP is meant, and how a nearly feasible iterate becomes a feasible one."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from spca_sdp._checks import check_count, check_number, check_real_k
from spca_sdp._typing import Floats
from spca_sdp.covariance.operators import Operator


@dataclass(frozen=True)
class Primal:
    """A feasible Z = factor factor' + diag(diagonal), its objective and |Z|_1."""

    value: float
    norm: float
    factor: Floats
    diagonal: Floats

    def dense(self) -> Floats:
        return self.factor @ self.factor.T + np.diag(self.diagonal)

    def leverage(self) -> Floats:
        """The diagonal of Z."""
        return np.sum(self.factor**2, axis=1) + self.diagonal


@dataclass(frozen=True)
class Program:
    """The SDP with the limit `k` or the `penalty` (in the operator's units), and this `rank`."""

    k: float | None
    penalty: float | None
    rank: int = 1

    @classmethod
    def checked(cls, operator: Operator, k: Any, penalty: Any, rank: Any = 1) -> Self:
        """From the caller's arguments, in the caller's units."""
        if (k is None) == (penalty is None):
            given = "neither" if k is None else "both"
            raise ValueError(f"Give exactly one of k and penalty, got {given}.")
        rank = check_count("rank", rank)
        if rank > operator.size:
            raise ValueError(f"rank must be at most n_features={operator.size}, got rank={rank}.")
        if k is None:
            if (relative := check_number("penalty", penalty) / operator.unit) > 1e30:
                raise ValueError(f"penalty={penalty:g} is over 1e30 times the entries of S.")
            return cls(None, relative, rank)
        if check_real_k(k, operator.size) < rank:
            raise ValueError(f"A subspace of rank={rank} needs k >= {rank}, got k={k}.")
        return cls(float(k), None, rank)

    @property
    def l1_limit(self) -> float:
        """The limit on |Z|_1, which is also the price of rho in the dual; 0 if penalised."""
        return 0.0 if self.k is None else self.k * math.sqrt(self.rank)

    def feasible(self, factor: Floats, explained: float, variances: Floats) -> Primal:
        """Repair Z = factor factor', given <S, Z> and the diagonal of S.

        Z must lie in the Fantope already. Mixing it with its own diagonal keeps it there.
        """
        if factor.shape[1] == 1:
            norm = float(np.abs(factor).sum() ** 2)
        else:
            norm = float(np.abs(factor @ factor.T).sum())
        kept = 1.0
        if self.k is not None and norm > self.l1_limit:
            kept = (self.l1_limit - self.rank) / (norm - self.rank)
        diagonal = (1 - kept) * np.sum(factor**2, axis=1)
        value = kept * explained + diagonal @ variances - (self.penalty or 0.0) * norm
        norm = kept * norm + (1 - kept) * self.rank
        return Primal(float(value), norm, math.sqrt(kept) * factor, diagonal)

    def feasible_on(self, S: Floats, factor: Floats) -> Primal:
        return self.feasible(factor, float(np.sum(factor * (S @ factor))), S.diagonal())

    def project(self, S: Floats, values: Floats, vectors: Floats) -> Primal:
        """The feasible point for a matrix with these descending eigenvalues and eigenvectors."""
        weights = fantope_weights(values.astype(np.float64), self.rank)
        basis = vectors[:, weights > 0]
        if basis.dtype != np.float64:
            basis = np.linalg.qr(basis.astype(np.float64))[0]
        return self.feasible_on(S, basis * np.sqrt(weights[weights > 0]))


def fantope_weights(values: Floats, rank: int) -> Floats:
    """Project descending eigenvalues onto {0 <= e <= 1, sum e = rank}."""
    values = values - values[rank - 1]  # a common offset would only cost precision
    if rank == 1:
        thresholds = (np.cumsum(values) - 1) / np.arange(1, len(values) + 1)
        return np.maximum(values - thresholds.max(), 0)
    # The sum is piecewise linear in the threshold, with a knot wherever an entry meets 0 or 1.
    knots = np.sort(np.concatenate([values, values - 1]))[::-1]
    ascending, totals = -values, np.concatenate([[0.0], np.cumsum(values)])
    positive, full = np.searchsorted(ascending, -knots), np.searchsorted(ascending, -knots - 1)
    sums = full + totals[positive] - totals[full] - (positive - full) * knots
    return np.clip(values - np.interp(rank, np.maximum.accumulate(sums), knots), 0, 1)
