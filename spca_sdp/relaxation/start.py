"""The first feasible point and the first working set."""

from dataclasses import dataclass

import numpy as np

from spca_sdp._budget import Budget
from spca_sdp._linalg import largest
from spca_sdp._typing import Floats, Indices
from spca_sdp.covariance.operators import Operator
from spca_sdp.covariance.power import starting_features, truncated_power_steps
from spca_sdp.relaxation.program import Program

_STARTS, _STEPS = 24, 5
_MOST_LOADINGS = 5000  # over all runs; with a large k they end in the same place anyway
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

    def cut(self, count: int) -> "Start":
        """The unit vector on at most `count` of the largest loadings."""
        places = largest(np.abs(self.loadings), min(count, int(np.count_nonzero(self.loadings))))
        loadings = self.loadings[places]
        return Start(self.support[places], loadings / np.linalg.norm(loadings))

    def on(self, features: Indices) -> Floats:
        vector = np.zeros(max(features.max(), self.support.max()) + 1)
        vector[self.support] = self.loadings
        return vector[features]


def working_set_size(nonzeros: int, rank: int = 1) -> int:
    return max(3 * nonzeros, 2 * rank, _SMALLEST_WORKING_SET)


def find_start(operator: Operator, program: Program, clock: Budget) -> Start:
    starts, clock = starting_features(operator, _STARTS), clock.portion(0.5)
    if program.k is not None:
        return _best_run(operator, int(program.k), 0.0, starts, clock)[0]
    penalty, top, k = program.penalty or 0.0, largest(operator.diagonal, 1), 1
    best, best_value = Start(top, np.ones(1)), operator.diagonal[top[0]] - penalty
    while k < operator.size and not clock.expired():
        k = min(3 * k, operator.size)
        start, value = _best_run(operator, k, penalty, starts, clock)
        if value <= best_value:
            break
        best, best_value = start, value
    return best


def _best_run(
    operator: Operator, k: int, penalty: float, starts: Indices, clock: Budget
) -> tuple[Start, float]:
    """Truncated power steps. After the first they keep to the features that some run came near."""
    part, pool = operator, np.arange(operator.size)
    starts = starts[: max(_MOST_LOADINGS // k, 2)]
    if 4 * len(starts) * working_set_size(k) < operator.size:
        starts = starts[:1] if clock.expired() else starts
        columns = np.abs(operator.combine(starts, np.eye(len(starts))).T)
        near = [largest(column, working_set_size(k)) for column in columns]
        if clock.expired():
            starts, near = starts[:1], near[:1]
        pool = np.union1d(np.concatenate(near), starts)
        part, starts = operator.take(pool), np.searchsorted(pool, starts)
    supports, loadings, variances = truncated_power_steps(part, k, starts, _STEPS, clock, part.lift)
    values = variances * part.unit / operator.unit - penalty * np.abs(loadings).sum(axis=1) ** 2
    run = values.argmax()
    return Start(pool[supports[run]], loadings[run]), float(values[run])
