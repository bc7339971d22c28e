"""The first feasible point and the first working set."""

from dataclasses import dataclass

import numpy as np

from spca_sdp._clock import Clock
from spca_sdp._linalg import largest
from spca_sdp._typing import Floats, Indices
from spca_sdp.covariance.operators import Operator
from spca_sdp.covariance.power import starting_features, truncated_power_steps
from spca_sdp.relaxation.program import Program

_STARTS, _STEPS = 24, 5
_SMALLEST_WORKING_SET = 24


@dataclass(frozen=True)
class Start:
    """A good sparse unit vector."""

    support: Indices
    loadings: Floats

    def nearby(self, operator: Operator, count: int) -> Indices:
        """The support, then the features that covary most with the vector: `count` in all."""
        scores = np.abs(operator.combine(self.support, self.loadings))
        scores[self.support] += 2 * scores.max() + 1
        return largest(scores, count)

    def on(self, features: Indices) -> Floats:
        vector = np.zeros(max(features.max(), self.support.max()) + 1)
        vector[self.support] = self.loadings
        return vector[features]


def working_set_size(nonzeros: int, rank: int = 1) -> int:
    return max(3 * nonzeros, 2 * rank, _SMALLEST_WORKING_SET)


def find_start(operator: Operator, program: Program, clock: Clock) -> Start:
    starts = starting_features(operator, _STARTS)
    if program.k is not None:
        supports, loadings, _ = truncated_power_steps(
            operator, int(program.k), starts, _STEPS, clock
        )
        return Start(supports[0], loadings[0])

    top = largest(operator.diagonal, 1)
    best, best_value, k = Start(top, np.ones(1)), operator.diagonal[top[0]] - program.penalty, 1
    while k < operator.size and not clock.expired():
        k = min(3 * k, operator.size)
        supports, loadings, variances = truncated_power_steps(operator, k, starts, _STEPS, clock)
        values = variances - program.penalty * np.abs(loadings).sum(axis=1) ** 2
        if values.max() <= best_value:
            break
        run = values.argmax()
        best, best_value = Start(supports[run], loadings[run]), values[run]
    return best
