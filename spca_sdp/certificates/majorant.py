"""The one inequality that most proofs establish, and the bounds that follow from it."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from spca_sdp._linalg import EPS
from spca_sdp._typing import Floats, Indices
from spca_sdp.problem import Problem

NO_FEATURES: Indices = np.zeros(0, dtype=np.intp)


class Established(Protocol):
    """What a proof has been found to show."""

    def bound(self, problem: Problem, included: Indices, excluded: Indices) -> float:
        """For the supports with all of `included` and none of `excluded`. It may be infinite."""


@dataclass(frozen=True)
class Majorant:
    """A proved split S = M - U, with ``|U_ij| <= sqrt(weights_i weights_j)`` and
    ``M <= level I + P`` for a positive semidefinite P of trace at most `lift_trace`.

    A feature that the proof leaves out has infinite weight, so no finite bound can count on it.
    """

    level: float
    weights: Floats
    lift_trace: float = 0.0

    def eigenvalue_sum(self, rank: int = 1) -> float:
        """A bound on the sum of the `rank` largest eigenvalues of M."""
        return sum_rounded_up(rank * self.level, self.lift_trace)

    def bound(
        self, problem: Problem, included: Indices = NO_FEATURES, excluded: Indices = NO_FEATURES
    ) -> float:
        if problem.relaxed:
            rho, norm = float(self.weights.max()), problem.l1_limit
            if problem.penalty is not None:
                # The entries of any feasible Z sum, in magnitude, to between rank and d sqrt(rank).
                rho -= problem.penalty
                norm = len(self.weights) * math.sqrt(problem.rank) if rho > 0 else problem.rank
            return sum_rounded_up(self.eigenvalue_sum(problem.rank), rho * norm)
        free = np.delete(self.weights, np.concatenate([included, excluded]))
        count = min(problem.slots - len(included), len(free))
        heaviest = np.partition(free, -count)[-count:] if count > 0 else free[:0]
        price = math.fsum(self.weights[included]) + math.fsum(heaviest)
        return sum_rounded_up(self.eigenvalue_sum(problem.rank), price * math.sqrt(problem.rank))


def sum_rounded_up(first: float, second: float) -> float:
    return first + second + 4 * EPS * (abs(first) + abs(second))
