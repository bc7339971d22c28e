"""The best feasible point and the best checked proof that a solve has seen."""

import math

import numpy as np

from spca_sdp._budget import Budget
from spca_sdp._typing import Floats, Indices
from spca_sdp.certificates import Certificate, Leaf
from spca_sdp.certificates.certificate import Proof, proved_majorant
from spca_sdp.certificates.majorant import Majorant
from spca_sdp.certificates.proofs import DiagonalProof
from spca_sdp.covariance.entries import LargeEntries
from spca_sdp.covariance.operators import Operator
from spca_sdp.relaxation.program import Primal, Program
from spca_sdp.results import Relaxation, relative_gap


class Bracket:
    """Bounds on one SDP. The upper bound changes only through a proof that passed its check."""

    def __init__(self, operator: Operator, program: Program, tol: float) -> None:
        self.operator, self.program, self.tol = operator, program, tol
        self.lower, self.upper = -math.inf, math.inf
        self.offer_proof(DiagonalProof(), None, Budget())

    def offer_primal(self, active: Indices, primal: Primal) -> None:
        if primal.value > self.lower:
            self.lower, self.active, self.primal = primal.value, active, primal

    def offer_vector(self, support: Indices, vector: Floats) -> None:
        """Offer Z = x x' for the unit vector x, which may be far too long for a dense Z."""
        explained = self.operator.variance(support, vector)
        variances = self.operator.diagonal[support]
        self.offer_primal(support, self.program.feasible(vector[:, None], explained, variances))

    def offer_proof(self, proof: Proof, entries: LargeEntries | None, clock: Budget) -> None:
        if (majorant := proved_majorant(proof, self.operator, entries, clock)) is not None:
            self.offer_majorant(proof, majorant)

    def offer_majorant(self, proof: Proof, majorant: Majorant) -> None:
        """Offer a proof that has been checked already, perhaps for another k or penalty."""
        bound = majorant.sdp_bound(self.program.k, self.program.penalty, self.program.rank)
        if bound < self.upper:
            self.upper, self.proof, self.majorant = bound, proof, majorant

    def allowance(self, value: float) -> float:
        """The gap that counts as closed, for an SDP whose value is about `value`."""
        return allowance(self.operator, self.tol, max(abs(value), self.operator.diagonal.max()))

    @property
    def closed(self) -> bool:
        return self.upper - self.lower <= self.allowance(self.upper)

    @property
    def gap(self) -> float:
        return relative_gap(self.lower, self.upper)

    def result(self, solver: str) -> Relaxation:
        unit, program = self.operator.unit, self.program
        penalty = None if program.penalty is None else program.penalty * unit
        certificate = Certificate(
            self.upper * unit,
            program.k,
            self.operator.size,
            (Leaf(self.proof),),
            unit,
            relaxed=True,
            penalty=penalty,
            rank=program.rank,
        )
        used = np.flatnonzero(self.primal.leverage())
        used = used[np.argsort(self.active[used])]
        return Relaxation(
            active=self.active[used],
            lower_bound=self.lower * unit,
            upper_bound=certificate.bound,
            converged=self.closed,
            solver=solver,
            certificate=certificate,
            eigenvalue_bound=self.majorant.eigenvalue_sum(program.rank) * unit,
            rho=float(self.majorant.weights.max()) * unit,
            _factor=self.primal.factor[used],
            _diagonal=self.primal.diagonal[used],
            _fingerprint=self.operator.fingerprint,
        )


def allowance(operator: Operator, tol: float, size: float) -> float:
    """`tol` of `size`; but where `size` is lost in rounding, the rounding itself."""
    noise = 5e-11 * operator.envelope.max() ** 2 + 100 * operator.rounding.max()
    return float(tol * size if size > noise else max(tol * size, noise))
