"""Extending a dual solution on the working set to a proof for all features."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import LinAlgError, cholesky, solve_triangular

from spca_sdp._budget import FLOPS, Budget
from spca_sdp._linalg import EPS, largest, top_eigenpair, top_eigenpairs
from spca_sdp._typing import Floats, Indices
from spca_sdp.certificates.split import SplitProof, no_features
from spca_sdp.covariance.entries import LargeEntries
from spca_sdp.covariance.operators import Operator
from spca_sdp.relaxation.engines.task import Dual
from spca_sdp.relaxation.extension.cross_rows import quietest_rows
from spca_sdp.relaxation.extension.outside import top_of_outside, with_scaling

_MAX_CROSS_ENTRIES = 6_000_000
_MAX_SIGNED = 3000
_METRIC_SHIFT = 0.02


@dataclass(frozen=True)
class Extension:
    """An unchecked proof, and how much each outside feature stands in the way of a better one.

    `loss` is what the outside added to the bound. If it is infinite the proof will not check.
    If the outside has too large an eigenvalue of its own, `spread` is about how many features
    carry it.
    """

    proof: SplitProof
    loss: float
    urgency: Floats
    spread: float = 0.0

    def most_urgent(self, count: int) -> Indices:
        """Up to `count` outside features."""
        outside = np.flatnonzero(self.proof.outside(len(self.urgency)))
        return outside[largest(self.urgency[outside], min(count, len(outside)))]


def extend(
    operator: Operator,
    active: Indices,
    dual: Dual,
    entries: LargeEntries | None,
    clock: Budget,
    *,
    slack: float,
    rank: int = 1,
    ignored: Indices | None = None,
    max_signed: int = _MAX_SIGNED,
) -> Extension:
    """`slack` is given away at once, so that an outside eigenvalue may tie with the block's."""
    ignored = no_features() if ignored is None else ignored
    whole = len(active) + len(ignored) == operator.size
    block = operator.principal(active, clock) + dual.U
    values, vectors = top_eigenpairs(block, rank if whole else len(active))
    level = float(values[rank - 1])
    lift = vectors[:, : rank - 1] * np.sqrt(values[: rank - 1] - level)
    # Enough for Cholesky to succeed on a matrix that is singular at `level`.
    margin = 64 * (len(active) + 64) * EPS * (float(np.linalg.norm(block)) + dual.rho + 1)
    no_rows = np.zeros((0, len(active)), dtype=np.float32)
    proof = SplitProof(
        level + margin, dual.rho, active, dual.weights, block, lift, no_features(), no_rows
    )
    proof = replace(proof, ignored=ignored)
    if whole or entries is None:
        return Extension(proof, 0.0, np.zeros(operator.size))

    entries = entries.above(dual.rho)
    proof = replace(proof, level=proof.level + slack / rank)
    shift = _METRIC_SHIFT * max(abs(level), dual.rho) + margin
    whitening = vectors * np.sqrt(shift / (shift + np.maximum(level - values, 0.0)))
    proof, pull = _with_cross_rows(proof, operator, entries, whitening, clock)
    outside = proof.outside(operator.size)

    proof, urgency = with_scaling(proof, operator, entries, pull, clock)
    room = proof.level - proof.outside_diagonal(operator, entries)
    if room[outside].min() <= margin:
        top, direction = top_of_outside(proof, operator, entries, clock)
        if top >= proof.level - margin:
            urgency = _blend(np.abs(direction), pull)
            return Extension(proof, np.inf, urgency, 1 / float(np.sum(direction**4)))
        # Gershgorin overstates entries of mixed sign, so factorise the worst of them instead.
        signed = proof.scaled[largest(proof.scaling, max_signed)]
        unscaled = replace(proof, signed=signed, scaled=no_features(), scaling=np.zeros(0))
        proof = with_scaling(unscaled, operator, entries, pull, clock)[0]
        room = proof.level - proof.outside_diagonal(operator, entries)
        urgency = _blend(pull, np.abs(direction) * (top > 0.9 * proof.level))
    needed = (
        _needed_level(proof, operator, entries, room, clock)
        if room[outside].min() > margin
        else np.inf
    )
    if np.isfinite(needed):
        proof = replace(
            proof, level=max(proof.level, needed * (1 + 1e-9 * np.sign(needed)) + margin)
        )
    loss = rank * (max(proof.level, needed) - level)
    return Extension(proof, loss, urgency)


def _blend(first: Floats, second: Floats) -> Floats:
    return first / (first.max() or 1.0) + 0.5 * second / (second.max() or 1.0)


def _with_cross_rows(
    proof: SplitProof, operator: Operator, entries: LargeEntries, whitening: Floats, clock: Budget
) -> tuple[SplitProof, Floats]:
    """Improve on soft thresholding in the heaviest rows; also return each row's weight."""
    pull = np.zeros(operator.size)
    for rows, values in proof.thresholded_rows(operator, entries, proof.outside(operator.size)):
        clock.require()
        pull[rows] = np.linalg.norm(values @ whitening, axis=1)
    rows = largest(pull, min(int(np.count_nonzero(pull)), _MAX_CROSS_ENTRIES // len(proof.active)))
    box = np.sqrt(proof.rho * proof.weights)
    cross = quietest_rows(operator.block(rows, proof.active), box, whitening @ whitening.T, clock)
    pull[rows] = np.linalg.norm(cross @ whitening.astype(np.float32), axis=1)
    return replace(proof, cross_rows=rows, cross=cross), pull


def _needed_level(
    proof: SplitProof, operator: Operator, entries: LargeEntries, room: Floats, clock: Budget
) -> float:
    """The top eigenvalue of the block once the outside is eliminated. Any higher level leaves the
    outside more room, so the larger of this and the present level will check."""
    coupling, signed_rows = proof.coupling(operator, entries, room, clock)
    if len(proof.signed):
        clock.require(len(proof.signed) ** 3 / FLOPS)
        try:
            factor = cholesky(proof.signed_block(operator, room), lower=True, check_finite=False)
        except LinAlgError:
            return np.inf
        solved = solve_triangular(factor, signed_rows, lower=True, check_finite=False)
        coupling += solved.T @ solved
    return top_eigenpair(proof.block - proof.lift @ proof.lift.T + coupling)[0]
