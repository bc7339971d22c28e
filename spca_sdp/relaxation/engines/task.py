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

    A gap that is a tenth of the distance from `rival` up to the lower bound will also do.
    """

    problem: Problem
    floor: float
    accuracy: float
    max_iterations: int
    rival: float = math.inf

    def is_met(self, lower: float, upper: float) -> bool:
        return upper - lower <= max(self.accuracy, 0.1 * (lower - self.rival))

    def with_dual(self, iterate: Iterate, U: Floats) -> Iterate:
        """The iterate with this U, at the least rho that it needs."""
        rho = self.floor
        if self.problem.k is not None:
            rho = max(float(np.abs(np.triu(U + U.T, 1)).max()) / 2, rho)
        price = self.problem.l1_limit * rho
        return iterate.with_dual(U, np.full(len(U), rho), rho, price, self.problem.rank)

    def floored_value(self, primal: Primal) -> float:
        """The objective of the problem whose dual has the floor: unused l1 norm earns `floor`."""
        if self.problem.k is None:
            return primal.value
        return primal.value + self.floor * max(self.problem.l1_limit - primal.norm, 0.0)


@dataclass(frozen=True)
class Solution:
    """The best feasible points found: `primal`, and the dual in `iterate`."""

    primal: Primal
    iterate: Iterate
    iterations: int
    accurate: bool
