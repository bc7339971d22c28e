"""Bounding the sparse part N of M, which lies between features outside the working set."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from spca_sdp._budget import (
    require,
)
from spca_sdp._typing import Floats, Indices
from spca_sdp.certificates.split import SplitProof
from spca_sdp.covariance.entries import LargeEntries
from spca_sdp.covariance.operators import Operator

_STEPS = 30
_DENSE_SIZE = 250  # up to here, a dense product costs less than the overhead of a sparse one


@dataclass(frozen=True)
class Graph:
    """The off-diagonal entries of N, on just the features that have any."""

    features: Indices
    upper: Any

    @classmethod
    def of(cls, size: int, rows: Indices, columns: Indices, values: Floats) -> "Graph":
        touched = np.zeros(size, dtype=bool)
        touched[rows] = touched[columns] = True
        place = np.cumsum(touched, dtype=np.int32) - 1
        count = int(place[-1]) + 1
        if count <= _DENSE_SIZE:
            upper = np.zeros((count, count))
            upper[place[rows], place[columns]] = values
        else:
            upper = sparse.coo_array((values, (place[rows], place[columns])), shape=(count, count))
        return cls(np.flatnonzero(touched), upper)

    def multiplier(self) -> Any:
        upper, lower = self.upper, self.upper.T
        return lambda vector: upper @ vector + lower @ vector


def with_scaling(
    proof: SplitProof, operator: Operator, entries: LargeEntries, cross_norms: Floats
) -> tuple[SplitProof, Floats]:
    """Choose Gershgorin's scaling v, and return it also as each feature's priority.

    Solving ``(level I - |N|) v = cross_norms`` leaves feature j the clearance
    ``cross_norms_j / v_j``: the most to those with heavy cross rows. If |N| has an eigenvalue above
    the level, v grows along its eigenvector instead, and some clearance comes out negative.
    """
    graph = Graph.of(operator.size, *proof.outside_edges(operator.size, entries))
    depths = np.maximum(proof.level + proof.rho - operator.diagonal, 1e-9)
    cross_norms = cross_norms + 1e-2 * cross_norms.max() + 1e-9
    priority = cross_norms / depths
    if len(graph.features) == 0:
        return proof, priority
    multiply, cross_norms, depths = (
        graph.multiplier(),
        cross_norms[graph.features],
        depths[graph.features],
    )
    scaling = priority[graph.features]
    for _ in range(_STEPS):
        require()
        previous, scaling = scaling, (cross_norms + multiply(scaling)) / depths
        if scaling.max() > 1e100 or np.all((scaling - previous) * depths <= 0.1 * cross_norms):
            break
    priority[graph.features] = scaling
    return replace(proof, scaled=graph.features, scaling=previous), priority


def top_of_outside(
    proof: SplitProof, operator: Operator, entries: LargeEntries
) -> tuple[float, Floats]:
    """An estimate, from below, of the top eigenvalue of N with its signs, and the eigenvector."""
    outside = proof.outside(operator.size)
    keep = outside[entries.rows] & outside[entries.columns] & (np.abs(entries.values) > proof.rho)
    values = entries.values[keep] - np.copysign(proof.rho, entries.values[keep])
    graph = Graph.of(operator.size, entries.rows[keep], entries.columns[keep], values)
    diagonal = np.where(outside, operator.diagonal - proof.rho, -np.inf)
    vector = np.zeros(operator.size)
    vector[diagonal.argmax()] = 1.0
    if len(values) == 0:
        return float(diagonal.max()), vector
    multiply, local = graph.multiplier(), diagonal[graph.features]

    # A short Lanczos run with full orthogonalisation: a rough answer, at a known cost.
    basis = np.zeros((min(_STEPS // 2, len(local)), len(local)))
    images, direction = np.zeros_like(basis), np.random.default_rng(0).standard_normal(len(local))
    for step in range(len(basis)):
        require()
        for _ in range(2):
            direction = direction - basis.T @ (basis @ direction)
        if (length := np.linalg.norm(direction)) < 1e-12:
            basis, images = basis[:step], images[:step]
            break
        basis[step] = direction / length
        direction = images[step] = multiply(basis[step]) + local * basis[step]
    ritz_values, ritz_vectors = np.linalg.eigh(basis @ images.T)
    if ritz_values[-1] <= diagonal.max():
        return float(diagonal.max()), vector
    vector[:] = 0.0
    vector[graph.features] = ritz_vectors[:, -1] @ basis
    return float(ritz_values[-1]), vector
