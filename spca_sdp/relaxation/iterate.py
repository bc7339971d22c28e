"""A guess at the solution on a working set, and the ways to come by one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from spca_sdp._budget import Budget
from spca_sdp._linalg import largest, top_eigenpairs
from spca_sdp._typing import Floats, Indices
from spca_sdp.covariance.operators import Operator
from spca_sdp.relaxation.program import Program
from spca_sdp.relaxation.rank_one import climb, multiplier_at
from spca_sdp.relaxation.start import Start


@dataclass(frozen=True)
class Iterate:
    """Z and U on the features `active`, the level `rho` of U, and the engine's last step size."""

    active: Indices
    Z: Floats
    U: Floats
    rho: float
    step: float | None = None

    @classmethod
    def around(
        cls, operator: Operator, program: Program, start: Start, count: int, clock: Budget
    ) -> Self:
        """On the `count` features nearest to a good sparse vector."""
        active = start.nearby(operator, count)
        S, x = operator.principal(active, clock), start.on(active)
        if program.rank == 1:
            x = climb(lambda v: S @ v + operator.lift * v, x, program, Budget(), steps=3)
            # This guess is usually close, and a large step keeps ADMM from straying from it.
            step = 4 * max(abs(float(x @ S @ x)), float(np.abs(S).max()))
            return cls(active, np.outer(x, x), *multiplier_at(S, x, program), step)
        chosen = max(len(start.support), program.rank)
        vectors = top_eigenpairs(S[:chosen, :chosen], program.rank)[1][:, : program.rank]
        factor = np.pad(vectors, ((0, len(active) - chosen), (0, 0)))
        # A guess at rho: just large enough to keep the next feature out.
        rho = program.penalty or np.abs(S @ x)[chosen:].max(initial=0.0) / np.abs(x).sum()
        return cls(active, factor @ factor.T, -np.clip(S, -rho, rho), rho)

    def grown(self, operator: Operator, added: Indices, clock: Budget) -> "Iterate":
        old, active = len(self.active), np.concatenate([self.active, added])
        U = -np.clip(operator.principal(active, clock), -self.rho, self.rho)
        U[:old, :old] = self.U
        return Iterate(active, np.pad(self.Z, (0, len(added))), U, self.rho, self.step)

    def trimmed(self, operator: Operator, least: int, clock: Budget) -> "Iterate":
        """Without the features that matter to no nearly leading eigenvector of S + U."""
        if len(self.active) <= least:
            return self
        block = operator.principal(self.active, clock) + self.U
        values, vectors = top_eigenpairs(block, len(self.active))
        scale = max(abs(values[0]), self.rho, 1e-9)
        leading = vectors[:, values >= values[0] - 0.1 * scale]
        weight = np.sum(leading**2, axis=1)
        count = max(least, int(np.count_nonzero(weight > 0.1 * weight.mean())))
        keep = largest(weight, count)
        kept = np.ix_(keep, keep)
        return Iterate(self.active[keep], self.Z[kept], self.U[kept], self.rho, self.step)
