"""ADMM for the weighted relaxation of `formulate_weighted`, on one working set.

The state stacks Z and P. One half-step projects every [[P_ij, Z_ij], [Z_ij, P_ji]] onto the 2 x 2
semidefinite cone. The other projects Z onto trace-one semidefinite matrices and limits the row sums
of P; the multipliers of those limits are the weights.
"""

import math
from dataclasses import dataclass

import numpy as np

from spca_sdp._budget import Budget
from spca_sdp._linalg import top_eigenpair
from spca_sdp._typing import Floats, Indices, Mask
from spca_sdp.relaxation.engines.admm import OVER_RELAXATION
from spca_sdp.relaxation.engines.anderson import Anderson
from spca_sdp.relaxation.engines.projection import FantopeProjector
from spca_sdp.relaxation.engines.task import Dual

_CHECK_EVERY, _MAX_ITERATIONS = 10, 400


@dataclass(frozen=True)
class WeightedIterate:
    """A guess at the solution on `active`: Z, how far each feature is selected, and the dual."""

    active: Indices
    Z: Floats
    selection: Floats
    U: Floats
    weights: Floats
    rho: float

    def restricted(self, keep: Mask) -> "WeightedIterate":
        block = np.ix_(keep, keep)
        return WeightedIterate(
            self.active[keep],
            self.Z[block],
            self.selection[keep],
            self.U[block],
            self.weights[keep],
            self.rho,
        )

    def grown(self, active: Indices, S: Floats) -> "WeightedIterate":
        """On `active`, which starts with the present features and has the block `S`."""
        old, added = len(self.active), len(active) - len(self.active)
        weights = np.pad(self.weights, (0, added), constant_values=self.rho)
        U = -_clip_to_weights(S, weights)
        U[:old, :old] = self.U
        selection = np.pad(self.selection, (0, added))
        return WeightedIterate(active, np.pad(self.Z, (0, added)), selection, U, weights, self.rho)


@dataclass(frozen=True)
class WeightedTask:
    """Bound the vectors on the `included` features and `slots` others, trying to reach `target`.

    No weight may fall below its entry in `floors`, and rho not below `floor`.
    """

    S: Floats
    included: Mask
    slots: int
    floors: Floats
    floor: float
    target: float

    def dual(self, U: Floats, weights: Floats, rho: float) -> Dual:
        """Repair U so that it is feasible for these weights, and evaluate it."""
        U = _clip_to_weights((U + U.T) / 2, weights)
        np.fill_diagonal(U, -weights)
        free = np.sort(np.append(weights[~self.included], np.full(self.slots, rho)))
        price = weights[self.included].sum() + free[len(free) - self.slots :].sum()
        return Dual(top_eigenpair(self.S + U)[0] + float(price), U, weights, rho)


def solve_weighted(
    task: WeightedTask, guess: WeightedIterate, clock: Budget
) -> tuple[Dual, WeightedIterate]:
    """Iterate until it is clear on which side of the target the bound will end."""
    size = len(task.S)
    step = max(abs(task.target), float(np.abs(task.S).max()), 1e-9)
    state = _initial_state(guess, step)
    anderson, project = Anderson(state, memory=8), FantopeProjector(1)
    gradient, per_weight = task.S / step, size / step
    best, previous = None, math.inf
    for iteration in range(1, _MAX_ITERATIONS + 1):
        inside = _project_on_cones(state)
        multipliers = inside - state
        reflected = inside + multipliers
        factor = project(reflected[0] + gradient)
        sums = reflected[1].sum(axis=1)
        threshold = max(
            _budget_threshold(sums[~task.included], task.slots), task.floor * per_weight
        )
        cuts = np.maximum(sums - 1, np.where(task.included, task.floors * per_weight, threshold))
        reflected[0] = Z = factor @ factor.T
        reflected[1] -= cuts[:, None] / size

        last = iteration == _MAX_ITERATIONS or clock.expired()
        if last or iteration % _CHECK_EVERY == 0:
            rho = max(threshold / per_weight, task.floor)
            dual = task.dual(step * multipliers[0], cuts / per_weight, rho)
            if best is None or dual.value < best.value:
                best = dual
            moved, previous = abs(dual.value - previous), dual.value
            if last or moved <= 0.05 * abs(best.value - task.target) + 1e-6 * step:
                break
        state = anderson.advance(state, OVER_RELAXATION * (reflected - inside))

    assert best is not None
    selection = np.clip(sums - cuts, 0, 1)
    return best, WeightedIterate(guess.active, Z, selection, best.U, best.weights, best.rho)


def _initial_state(guess: WeightedIterate, step: float) -> Floats:
    """At a solution P_ij is |Z_ij| sqrt(b_j / b_i), and row i of P has the multiplier b_i."""
    roots = np.sqrt(guess.weights + 1e-3 * guess.weights.max() + 1e-12)
    P = np.abs(guess.Z) * roots / roots[:, None]
    return np.stack([guess.Z - guess.U / step, P - guess.weights[:, None] / step])


def _project_on_cones(state: Floats) -> Floats:
    Z, P = state
    middle = (P + P.T) / 2
    half = P - middle
    radius = np.sqrt(half * half + Z * Z) + 1e-150
    high, low = np.maximum(middle + radius, 0), np.maximum(middle - radius, 0)
    share = (high - low) / (2 * radius)
    return np.stack([share * Z, (high + low) / 2 + share * half])


def _budget_threshold(sums: Floats, slots: int) -> float:
    """The least cut c for which ``sum(min(sums - c, 1))`` is at most `slots`."""
    if len(sums) <= slots:
        return 0.0
    tails = np.cumsum(np.sort(sums))[::-1]
    capped = np.arange(len(sums))
    return float(np.min((capped + tails - slots) / (len(sums) - capped)))


def _clip_to_weights(matrix: Floats, weights: Floats) -> Floats:
    limits = np.sqrt(np.outer(weights, weights))
    return np.clip(matrix, -limits, limits)
