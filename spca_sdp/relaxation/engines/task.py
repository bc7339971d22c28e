"""What an engine is asked for, on one working set, and what it gives back."""

import math
from dataclasses import dataclass

import numpy as np

from spca_sdp._typing import Floats
from spca_sdp.problem import Problem
from spca_sdp.relaxation.iterate import Iterate
from spca_sdp.relaxation.primal import Primal


@dataclass(frozen=True)
class Task:
    """Solve `problem` with rho at least `floor`, to a gap of `accuracy`.

    The features that `include` holds share a weight of their own, of at least `held_floor`.
    A gap that is a tenth of the distance from `rival` up to the lower bound will also do.
    """

    problem: Problem
    floor: float
    accuracy: float
    max_iterations: int
    rival: float = math.inf
    held_floor: float = 0.0

    def is_met(self, lower: float, upper: float) -> bool:
        return upper - lower <= max(self.accuracy, 0.1 * (lower - self.rival))

    def with_dual(
        self, iterate: Iterate, U: Floats, weights: tuple[float, float] | None = None
    ) -> Iterate:
        """The iterate with this U, at the least rho that it needs or else at these `weights`, which
        are those of the held features and of the others."""
        if weights is not None:
            held = self.problem.held
            beta, rho = max(weights[0], self.held_floor), max(weights[1], self.floor)
            each = np.where(np.isin(iterate.active, held), beta, rho)
            return iterate.with_dual(U, each, rho, len(held) * beta + self.problem.spare * rho)
        rho = self.floor
        if self.problem.k is not None:
            lowering = -np.triu(U + U.T, 1) / 2
            rho = max(float((lowering if iterate.nonnegative else np.abs(lowering)).max()), rho)
        price = self.problem.l1_limit * rho
        return iterate.with_dual(U, np.full(len(U), rho), rho, price, self.problem.rank)

    def floored_value(self, primal: Primal) -> float:
        """The objective of the problem whose dual has the floor: unused l1 norm earns `floor`."""
        if self.problem.k is None:
            return primal.value
        if primal.unused is not None:
            return primal.value + _least_earning(primal.unused, self.held_floor, self.floor)
        return primal.value + self.floor * max(self.problem.l1_limit - primal.norm, 0.0)


def _least_earning(unused: Floats, *floors: float) -> float:
    """The least of ``v' unused v`` over the v whose squares reach the floors. It is on an edge."""
    roots, link, edges = np.sqrt(floors), -unused[0, 1], []
    for free in (0, 1):
        v = roots.copy()
        v[free] = max(v[free], link * v[1 - free] / max(unused[free, free], 1e-12))
        edges.append(float(v @ unused @ v))
    return max(min(edges), 0.0)


@dataclass(frozen=True)
class Solution:
    """The best feasible points found: `primal`, and the dual in `iterate`."""

    primal: Primal
    iterate: Iterate
    iterations: int
    accurate: bool
