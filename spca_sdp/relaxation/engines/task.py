"""What an engine is asked for, on one working set, and what it gives back."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from spca_sdp._budget import Budget
from spca_sdp._linalg import top_eigenpairs
from spca_sdp._typing import Floats
from spca_sdp.relaxation.program import Primal, Program


@dataclass(frozen=True)
class Dual:
    """A symmetric U with ``|U_ij| <= sqrt(weights_i weights_j)``, and the bound it gives on the
    working set. Features outside that set get the weight `rho`."""

    value: float
    U: Floats
    weights: Floats
    rho: float


@dataclass(frozen=True)
class Task:
    """Solve `program` on the block `S`, with rho at least `floor`, to a gap of `accuracy`.

    `Z`, `U` and `step` are a guess, which an engine may ignore.
    """

    S: Floats
    program: Program
    floor: float
    accuracy: float
    max_iterations: int
    Z: Floats
    U: Floats
    step: float | None = None

    def dual(self, U: Floats) -> Dual:
        """Repair any U into a feasible one, and evaluate it."""
        U = (U + U.T).astype(np.float64) / 2
        np.fill_diagonal(U, 0.0)
        rho = self.floor if self.program.k is None else max(float(np.abs(U).max()), self.floor)
        np.clip(U, -rho, rho, out=U)
        np.fill_diagonal(U, -rho)
        rank = self.program.rank
        value = float(top_eigenpairs(self.S + U, rank)[0][:rank].sum())
        value += self.program.l1_limit * rho
        return Dual(value, U, np.full(len(U), rho), rho)

    def floored_value(self, primal: Primal) -> float:
        """The objective of the problem whose dual has the floor: unused l1 norm earns `floor`."""
        if self.program.k is None:
            return primal.value
        return primal.value + self.floor * max(self.program.l1_limit - primal.norm, 0.0)


@dataclass(frozen=True)
class Solution:
    primal: Primal
    dual: Dual
    iterations: int
    accurate: bool
    step: float | None = None


class Engine(Protocol):
    def __call__(self, task: Task, clock: Budget) -> Solution:
        """Return the best feasible points found; raise `OutOfTimeError` if there are none."""
