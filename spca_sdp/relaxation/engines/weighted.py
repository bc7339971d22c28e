"""ADMM for the weighted relaxation of `formulate_weighted`, on one working set.

The state stacks Z and P. One half-step projects every [[P_ij, Z_ij], [Z_ij, P_ji]] onto the 2 x 2
semidefinite cone. The other projects Z onto trace-one semidefinite matrices and limits the row sums
of P; the multipliers of those limits are the weights.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from spca_sdp._budget import expired
from spca_sdp._typing import Floats, Mask
from spca_sdp.relaxation.engines.admm import OVER_RELAXATION
from spca_sdp.relaxation.engines.anderson import Anderson
from spca_sdp.relaxation.engines.projection import FantopeProjector
from spca_sdp.relaxation.iterate import Iterate

_CHECK_EVERY, _MAX_ITERATIONS = 10, 400
_SINGLE_PRECISION_SIZE = 150


@dataclass(frozen=True)
class WeightedTask:
    """Bound the vectors on the `included` features and `slots` others, trying to reach `target`.

    No weight may fall below its entry in `floors`, and rho not below `floor`. It is `rough` if
    the bound is still so far from the target that float32 will do.
    """

    included: Mask
    slots: int
    floors: Floats
    floor: float
    target: float
    rough: bool = False

    def with_dual(self, iterate: Iterate, U: Floats, weights: Floats, rho: float) -> Iterate:
        free = np.sort(np.append(weights[~self.included], np.full(self.slots, rho)))
        price = weights[self.included].sum() + free[len(free) - self.slots :].sum()
        return iterate.with_dual(U, weights, rho, float(price))


def solve_weighted(task: WeightedTask, guess: Iterate) -> tuple[Iterate, Floats]:
    """Iterate until it is clear on which side of the target the bound will end.

    Also returns how far each feature is selected, from 0 to 1.
    """
    size = len(guess.S)
    step = max(abs(task.target), float(np.abs(guess.S).max()), 1e-9)
    dtype = np.float32 if task.rough and size >= _SINGLE_PRECISION_SIZE else np.float64
    state: Floats = _initial_state(guess, step).astype(dtype)
    anderson, project = Anderson(state, memory=8), FantopeProjector(1)
    gradient, per_weight = (guess.S / step).astype(dtype), size / step
    best, previous = None, math.inf
    for iteration in range(1, _MAX_ITERATIONS + 1):
        inside = _project_on_cones(state, guess.nonnegative)
        multipliers = inside - state
        reflected = inside + multipliers
        factor = project(reflected[0] + gradient)
        sums = reflected[1].sum(axis=1, dtype=np.float64)
        threshold = max(_slots_threshold(sums[~task.included], task.slots), task.floor * per_weight)
        cuts = np.maximum(sums - 1, np.where(task.included, task.floors * per_weight, threshold))
        reflected[0] = Z = factor @ factor.T
        reflected[1] -= cuts[:, None] / size

        last = iteration == _MAX_ITERATIONS or expired()
        if last or iteration % _CHECK_EVERY == 0:
            rho = max(threshold / per_weight, task.floor)
            dual = task.with_dual(guess, step * multipliers[0], cuts / per_weight, rho)
            if best is None or dual.value < best.value:
                best = dual
            moved, previous = abs(dual.value - previous), dual.value
            if last or moved <= 0.05 * abs(best.value - task.target) + 1e-6 * step:
                break
        state = anderson.advance(state, OVER_RELAXATION * (reflected - inside))

    assert best is not None
    return replace(best, Z=Z.astype(np.float64)), np.clip(sums - cuts, 0, 1)


def _initial_state(guess: Iterate, step: float) -> Floats:
    """At a solution P_ij is |Z_ij| sqrt(b_j / b_i), and row i of P has the multiplier b_i."""
    roots = np.sqrt(guess.weights + 1e-3 * guess.weights.max() + 1e-12)
    P = np.abs(guess.Z) * roots / roots[:, None]
    return np.stack([guess.Z - guess.U / step, P - guess.weights[:, None] / step])


def _project_on_cones(state: Floats, nonnegative: bool) -> Floats:
    Z, P = np.maximum(state[0], 0) if nonnegative else state[0], state[1]
    middle = (P + P.T) / 2
    half = P - middle
    radius = np.sqrt(half * half + Z * Z) + float(np.finfo(Z.dtype).tiny) ** 0.5
    high, low = np.maximum(middle + radius, 0), np.maximum(middle - radius, 0)
    share = (high - low) / (2 * radius)
    return np.stack([share * Z, (high + low) / 2 + share * half])


def _slots_threshold(sums: Floats, slots: int) -> float:
    """The least cut c for which ``sum(min(sums - c, 1))`` is at most `slots`."""
    if len(sums) <= slots:
        return 0.0
    tails = np.cumsum(np.sort(sums))[::-1]
    capped = np.arange(len(sums))
    return float(np.min((capped + tails - slots) / (len(sums) - capped)))
