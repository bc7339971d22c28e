"""A solution Z of the SDP, and how a nearly feasible one becomes feasible."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spca_sdp._typing import Floats, Indices
from spca_sdp.problem import Problem


@dataclass(frozen=True)
class Primal:
    """Z = factor factor' + diag(diagonal) on the features `active`, and zero elsewhere.

    `value` is its objective and `norm` is |Z|_1, where those are known.
    """

    active: Indices
    factor: Floats
    diagonal: Floats
    value: float = -math.inf
    norm: float = math.nan

    @classmethod
    def repaired(
        cls, problem: Problem, active: Indices, factor: Floats, explained: float, variances: Floats
    ) -> Self:
        """From Z = factor factor', given <S, Z> and the diagonal of S.

        Z must lie in the Fantope already. Mixing it with its own diagonal keeps it there.
        """
        if factor.shape[1] == 1:
            norm = float(np.abs(factor).sum() ** 2)
        else:
            norm = float(np.abs(factor @ factor.T).sum())
        kept = 1.0
        if problem.k is not None and norm > problem.l1_limit:
            kept = (problem.l1_limit - problem.rank) / (norm - problem.rank)
        diagonal = (1 - kept) * np.sum(factor**2, axis=1)
        value = kept * explained + diagonal @ variances - (problem.penalty or 0.0) * norm
        norm = kept * norm + (1 - kept) * problem.rank
        return cls(active, math.sqrt(kept) * factor, diagonal, float(value), norm)

    @classmethod
    def on_block(cls, problem: Problem, active: Indices, S: Floats, factor: Floats) -> Self:
        return cls.repaired(
            problem, active, factor, float(np.vdot(factor, S @ factor)), S.diagonal()
        )

    @classmethod
    def projected(
        cls, problem: Problem, active: Indices, S: Floats, values: Floats, vectors: Floats
    ) -> Self:
        """From any matrix, given its descending eigenvalues and its eigenvectors."""
        weights = fantope_weights(values, problem.rank)
        return cls.on_block(problem, active, S, (vectors * np.sqrt(weights))[:, weights > 0])

    def dense(self) -> Floats:
        return self.factor @ self.factor.T + np.diag(self.diagonal)

    def leverage(self) -> Floats:
        """The diagonal of Z."""
        return np.sum(self.factor**2, axis=1) + self.diagonal

    def at(self, places: Indices) -> Self:
        kept = (self.active[places], self.factor[places], self.diagonal[places])
        return replace(self, active=kept[0], factor=kept[1], diagonal=kept[2])

    def leading(self) -> Floats:
        """A leading eigenvector. Among tied ones, that nearest one feature: it mixes no blocks."""
        weights = np.sum(self.factor**2, axis=0)
        tied = self.factor[:, weights >= 0.9 * weights.max()]
        vector = tied @ tied[np.argmax(np.sum(tied**2, axis=1))]
        return vector if vector.any() else np.eye(1, len(vector), int(self.diagonal.argmax()))[0]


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
