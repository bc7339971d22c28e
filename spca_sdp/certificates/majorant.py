"""The one inequality that every proof establishes, and the bounds that follow from it."""

import math
from dataclasses import dataclass

import numpy as np

from spca_sdp._linalg import EPS
from spca_sdp._typing import Floats, Indices


@dataclass(frozen=True)
class Majorant:
    """A proved split S = M - U, with ``|U_ij| <= sqrt(weights_i weights_j)`` and
    ``M <= level I + P`` for a positive semidefinite P of trace at most `lift`.

    A feature that the proof leaves out has infinite weight, so no finite bound can count on it.
    """

    level: float
    weights: Floats
    lift: float = 0.0

    def eigenvalue_sum(self, rank: int = 1) -> float:
        """A bound on the sum of the `rank` largest eigenvalues of M."""
        return _sum_rounded_up(rank * self.level, self.lift)

    def sparse_bound(self, k: int, included: Indices, excluded: Indices) -> float:
        """Bound x'Sx for unit x on at most k features: all of `included`, none of `excluded`."""
        free = np.delete(self.weights, np.concatenate([included, excluded]))
        count = min(k - len(included), len(free))
        heaviest = np.partition(free, -count)[-count:] if count > 0 else free[:0]
        total = math.fsum(self.weights[included]) + math.fsum(heaviest)
        return _sum_rounded_up(self.eigenvalue_sum(), total)

    def sdp_bound(self, k: float | None, penalty: float | None, rank: int) -> float:
        """Bound the constrained SDP (given k) or the penalised one (given a penalty)."""
        rho = float(self.weights.max())
        if k is not None:
            return _sum_rounded_up(self.eigenvalue_sum(rank), k * math.sqrt(rank) * rho)
        # The entries of any feasible Z sum, in magnitude, to between rank and d sqrt(rank).
        surplus = rho - (penalty or 0.0)
        norm = len(self.weights) * math.sqrt(rank) if surplus > 0 else rank
        return _sum_rounded_up(self.eigenvalue_sum(rank), surplus * norm)


def _sum_rounded_up(first: float, second: float) -> float:
    return first + second + 4 * EPS * (abs(first) + abs(second))
