"""Bounds that need no working set, for problems on which one does not close the gap."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from spca_sdp._budget import FLOPS, Budget, OutOfTimeError
from spca_sdp._typing import Indices
from spca_sdp.certificates.proofs import MAX_DENSE_SIZE, SpectralProof
from spca_sdp.certificates.split import SplitProof, no_features
from spca_sdp.covariance.entries import LargeEntries
from spca_sdp.covariance.operators import Operator
from spca_sdp.covariance.spectrum import leading_eigenpairs
from spca_sdp.relaxation.bracket import Bracket
from spca_sdp.relaxation.extension.outside import Graph
from spca_sdp.relaxation.rank_one import climb


def spectral_proof(top: float, features: Indices | None = None) -> SpectralProof:
    """The proof for an estimate `top` of the largest eigenvalue."""
    return SpectralProof(top + 1e-11 * (abs(top) + 1), features)


def try_dense_pca(bracket: Bracket, clock: Budget) -> None:
    """Offer the top eigenvalue as a bound, and its eigenvector, shrunk, as a feasible point."""
    operator, size = bracket.operator, bracket.operator.gram_size
    provable = size <= MAX_DENSE_SIZE
    with suppress(OutOfTimeError):
        # The estimate and its check each form the Gram matrix.
        clock.require(2 * size**2 * operator.size / FLOPS if provable else 0.0)
        values, vectors = leading_eigenpairs(operator, clock=clock)
        if provable:
            bracket.offer_proof(spectral_proof(float(values[0])), None, clock)
        if bracket.program.rank == 1:
            dense, lift = vectors[:, 0], operator.lift
            shrunk = climb(lambda x: operator @ x + lift * x, dense, bracket.program, clock)
            for vector in (dense, shrunk):
                bracket.offer_vector(np.flatnonzero(vector), vector[vector != 0])


def try_thresholding(bracket: Bracket, entries: LargeEntries, clock: Budget) -> None:
    """Offer M = S soft-thresholded everywhere, at the best of a falling series of levels."""
    program, empty = bracket.program, np.zeros((0, 0))
    top = float(np.abs(entries.values).max(initial=entries.level))
    best, best_value = None, bracket.upper
    levels = np.linspace(top, entries.level, 16) if program.k else np.array([program.penalty])
    with suppress(OutOfTimeError):
        previous = np.inf
        for rho in levels[levels >= entries.level].tolist():
            nothing = no_features()
            bare = SplitProof(0.0, rho, nothing, np.zeros(0), empty, empty, nothing, empty)
            proof = _with_perron_level(bare, bracket.operator, entries, clock.portion(0.8))
            value = program.rank * proof.level + program.l1_limit * rho
            if value < best_value:
                best, best_value = proof, value
            if value > previous:  # the bound is convex in rho
                break
            previous = value
    if best is not None:
        with suppress(OutOfTimeError):
            bracket.offer_proof(best, entries, clock)


def _with_perron_level(
    proof: SplitProof, operator: Operator, entries: LargeEntries, clock: Budget
) -> SplitProof:
    graph = Graph.of(operator.size, *proof.outside_edges(operator.size, entries))
    if len(graph.features):
        multiply, local = graph.multiplier(), operator.diagonal[graph.features]
        local, scaling = local - local.min(), np.ones(len(local))
        for _ in range(20):
            clock.require()
            image = multiply(scaling) + local * scaling
            scaling = scaling / 4 + image / image.max() + 1e-9
        proof = replace(proof, scaled=graph.features, scaling=scaling)
    level = float(proof.outside_diagonal(operator, entries).max())
    return replace(proof, level=level + 1e-9 * (abs(level) + 1))
