"""A solution Z of the SDP, and how a nearly feasible one becomes feasible."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spca_sdp._linalg import top_eigenpairs
from spca_sdp._typing import Floats, Indices
from spca_sdp.problem import Problem
from spca_sdp.relaxation.feasible import positive_side


@dataclass(frozen=True)
class Primal:
    """Z = factor factor' + diag(diagonal) on the features `active`, and zero elsewhere.

    `value` is its objective and `norm` is |Z|_1, where those are known. With `include`, `unused`
    is what Z leaves of the 2 x 2 limit.
    """

    active: Indices
    factor: Floats
    diagonal: Floats
    value: float = -math.inf
    norm: float = math.nan
    unused: Floats | None = None

    @classmethod
    def repaired(
        cls, problem: Problem, active: Indices, factor: Floats, explained: float, variances: Floats
    ) -> Self:
        """From Z = factor factor', given <S, Z> and the diagonal of S.

        Z must lie in the Fantope already, and have the signs asked for. Mixing it with its own
        diagonal keeps it so.
        """
        if factor.shape[1] == 1:
            norm = float(np.abs(factor).sum() ** 2)
        else:
            norm = float(np.abs(factor @ factor.T).sum())
        kept, unused = 1.0, None
        if problem.constraints.include:
            kept, unused = _share_within_limit(problem, active, factor)
        elif problem.k is not None and norm > problem.l1_limit:
            kept = (problem.l1_limit - problem.rank) / (norm - problem.rank)
        diagonal = (1 - kept) * np.sum(factor**2, axis=1)
        value = kept * explained + diagonal @ variances - (problem.penalty or 0.0) * norm
        norm = kept * norm + (1 - kept) * problem.rank
        return cls(active, math.sqrt(kept) * factor, diagonal, float(value), norm, unused)

    @classmethod
    def on_block(cls, problem: Problem, active: Indices, S: Floats, factor: Floats) -> Self:
        options = (
            cls.repaired(problem, active, F, float(np.vdot(F, S @ F)), S.diagonal())
            for F in (_nonnegative_factors(factor) if problem.constraints.nonnegative else [factor])
        )
        return max(options, key=lambda option: option.value)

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


def _share_within_limit(problem: Problem, active: Indices, factor: Floats) -> tuple[float, Floats]:
    """How much of Z off its diagonal fits in the 2 x 2 limit, and what is then left of that."""
    held = np.isin(active, problem.held)
    kinds = np.array([held, ~held], dtype=float)
    if factor.shape[1] == 1:
        sums = (lengths := kinds @ np.abs(factor)) @ lengths.T
    else:
        sums = kinds @ np.abs(factor @ factor.T) @ kinds.T
    traces = kinds @ np.sum(factor**2, axis=1)
    off = sums - np.diag(traces)
    room = np.maximum(np.array([len(problem.held), problem.spare]) - traces, 0.0) + 1e-12
    kept = 1 / max(float(np.linalg.eigvalsh(off / np.sqrt(np.outer(room, room)))[-1]), 1.0)
    return kept, np.diag(room) - kept * off


def _nonnegative_factors(factor: Floats) -> list[Floats]:
    """Of matrices near Z that have trace 1 and no negative entry."""
    x = positive_side(factor[:, np.argmax(np.sum(factor**2, axis=0))])
    options = [x[:, None] / np.linalg.norm(x)]
    if factor.shape[1] > 1:
        used = np.flatnonzero(factor.any(axis=1))
        Z = factor[used] @ factor[used].T
        deficit = np.maximum(-Z, 0)  # with its row sums on the diagonal, it is semidefinite
        values, vectors = top_eigenpairs(Z + deficit + np.diag(deficit.sum(axis=1)), len(Z))
        values = values[values > 1e-14 * values[0]]
        options.append(np.zeros((len(factor), len(values)), dtype=factor.dtype))
        options[-1][used] = vectors[:, : len(values)] * np.sqrt(values / values.sum())
    return options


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
