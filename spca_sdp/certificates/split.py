"""The proof that extends a solution on a working set to all features."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from spca_sdp._budget import Budget
from spca_sdp._linalg import EPS, chunks, soft_threshold
from spca_sdp._typing import Floats, Indices, Mask
from spca_sdp.certificates.majorant import Majorant
from spca_sdp.certificates.proofs import (
    MAX_DENSE_SIZE,
    psd_slack,
    require,
    require_indices,
    require_numbers,
)
from spca_sdp.covariance.entries import LargeEntries
from spca_sdp.covariance.operators import Operator


def no_features() -> Indices:
    return np.zeros(0, dtype=np.intp)


@dataclass(frozen=True, eq=False)
class SplitProof:
    """A matrix M close to S, with ``M <= level I + lift lift'``.

    Features in `active` have `weights`, those in `ignored` are left out, and the others, the
    outside, have weight `rho`. M is `block` on the active features, and `cross` between them and
    the outside features `cross_rows`. Everywhere else it follows from the data: it is S
    soft-thresholded at ``sqrt(weight_i weight_j)``, with ``S_jj - rho`` on the diagonal.

    The outside part is bounded by a diagonal matrix: Gershgorin's, after scaling the features
    `scaled` by `scaling`. Only entries between two features of `signed` are kept as they are.
    """

    level: float
    rho: float
    active: Indices
    weights: Floats
    block: Floats
    lift: Floats
    cross_rows: Indices
    cross: Floats
    scaled: Indices = field(default_factory=no_features)
    scaling: Floats = field(default_factory=lambda: np.zeros(0))
    signed: Indices = field(default_factory=no_features)
    ignored: Indices = field(default_factory=no_features)

    def outside(self, size: int) -> Mask:
        mask = np.ones(size, dtype=bool)
        mask[self.active] = mask[self.ignored] = False
        return mask

    def check(self, operator: Operator, entries: LargeEntries | None, clock: Budget) -> Majorant:
        """`entries` must come from `operator`. They are not needed if no feature is outside."""
        self._require_well_formed(operator.size)
        outside = self.outside(operator.size)
        if entries is None or not outside.any():
            require(not outside.any())
            entries = LargeEntries(self.rho, no_features(), no_features(), np.zeros(0))
        entries = entries.above(self.rho)
        room = self.level - self.outside_diagonal(operator, entries)
        require(np.all(room[outside] > 0))
        coupling, signed_rows = self.coupling(operator, entries, room, clock)
        corner = self.level * np.eye(len(self.active)) + self.lift @ self.lift.T
        matrix = corner - self.block - coupling
        if len(self.signed):
            signed_block = self.signed_block(operator, room)
            matrix = np.block([[matrix, -signed_rows.T], [-signed_rows, signed_block]])
        lift = float(np.sum(self.lift**2))
        # Each quantity above is a sum of at most d terms, none of them larger than these.
        magnitude = abs(self.level) + self.rho + float(np.abs(operator.diagonal).max())
        magnitude += lift + float(np.trace(coupling) + np.linalg.norm(self.block))
        slack = psd_slack(matrix) + 4 * (operator.size + 8) * EPS * magnitude

        weights = np.where(outside, self.rho, np.inf)
        weights[self.active] = self.weights
        # sqrt(a b) + sqrt(c d) <= sqrt((a + c) (b + d)), so errors in entries add to the weights.
        thresholding = 4 * EPS * operator.envelope**2
        weights += self._overshoot(operator, clock) + operator.rounding + thresholding
        return Majorant(self.level + slack, weights * (1 + 16 * EPS), lift + slack * (lift > 0))

    def outside_edges(self, size: int, entries: LargeEntries) -> tuple[Indices, Indices, Floats]:
        """The pairs left to Gershgorin, and bounds on the magnitudes of M there."""
        require(entries.level <= self.rho)
        entries = entries.above(self.rho)
        rows, columns = entries.rows, entries.columns
        outside, signed = self.outside(size), np.zeros(size, dtype=bool)
        signed[self.signed] = True
        keep = outside[rows] & outside[columns] & ~(signed[rows] & signed[columns])
        return rows[keep], columns[keep], np.abs(entries.values[keep]) - self.rho

    def outside_diagonal(self, operator: Operator, entries: LargeEntries) -> Floats:
        """The vector g: diag(g) dominates the outside diagonal together with `outside_edges`."""
        size = operator.size
        diagonal = operator.diagonal - self.rho
        rows, columns, magnitudes = self.outside_edges(size, entries)
        scaling = np.ones(size)
        scaling[self.scaled] = self.scaling
        ratios = scaling[columns] / scaling[rows]
        diagonal += np.bincount(rows, magnitudes * ratios, size)
        diagonal += np.bincount(columns, magnitudes / ratios, size)
        return diagonal

    def thresholded_rows(
        self, operator: Operator, entries: LargeEntries, wanted: Mask
    ) -> Iterator[tuple[Indices, Floats]]:
        """S soft-thresholded between `wanted` and active features, leaving out rows of zeros."""
        box = np.sqrt(self.rho) * np.sqrt(self.weights)
        listed = self.weights >= self.rho
        touched = entries.partners(self.active[listed], operator.size)
        # A box below rho may be below the level of `entries` too, so read those columns in full.
        for part in chunks(np.flatnonzero(~listed), operator.size):
            columns = operator.combine(self.active[part], np.eye(len(part)))
            touched |= (np.abs(columns) > box[part]).any(axis=1)
        for rows in chunks(np.flatnonzero(wanted & touched), len(box)):
            yield rows, soft_threshold(operator.block(rows, self.active), box)

    def coupling(
        self, operator: Operator, entries: LargeEntries, room: Floats, clock: Budget
    ) -> tuple[Floats, Floats]:
        """The Schur term B' diag(1 / room) B of the cross rows B, and the `signed` rows apart."""
        width = len(self.active)
        coupling, signed_rows = np.zeros((width, width)), np.zeros((len(self.signed), width))
        place = np.full(operator.size, -1)
        place[self.signed] = np.arange(len(self.signed))
        unlisted = self.outside(operator.size)
        unlisted[self.cross_rows] = False

        def add(rows: Indices, values: Floats) -> None:
            clock.require()
            apart = place[rows] >= 0
            signed_rows[place[rows[apart]]] = values[apart]
            scaled = values[~apart] / np.sqrt(room[rows[~apart], None])
            coupling[:] += scaled.T @ scaled

        for part in chunks(np.arange(len(self.cross_rows)), width):
            add(self.cross_rows[part], self.cross[part].astype(np.float64))
        for rows, values in self.thresholded_rows(operator, entries, unlisted):
            add(rows, values)
        return coupling, signed_rows

    def signed_block(self, operator: Operator, room: Floats) -> Floats:
        """``level I - M`` on the `signed` features, less their ties to the rest of the outside."""
        block = soft_threshold(operator.principal(self.signed), self.rho)
        block *= -1
        np.fill_diagonal(block, room[self.signed])
        return block

    def _overshoot(self, operator: Operator, clock: Budget) -> float:
        """By how much the listed entries of M lie further from S than their weights allow."""
        roots = np.sqrt(self.weights)
        distance = np.abs(self.block - operator.principal(self.active, clock))
        overshoot = np.max(distance - np.outer(roots, roots), initial=0.0)
        for part in chunks(np.arange(len(self.cross_rows)), len(roots)):
            clock.require()
            distance = np.abs(self.cross[part] - operator.block(self.cross_rows[part], self.active))
            overshoot = np.max(distance - np.sqrt(self.rho) * roots, initial=overshoot)
        return float(overshoot)

    def _require_well_formed(self, size: int) -> None:
        require_numbers(self.level, self.rho)
        for indices in (self.active, self.ignored, self.cross_rows, self.scaled, self.signed):
            require_indices(indices, size)
        width, outside = len(self.active), self.outside(size)
        require(not np.isin(self.active, self.ignored).any())
        require(outside[self.cross_rows].all() and outside[self.signed].all())
        require(len(self.signed) <= MAX_DENSE_SIZE)
        require(self.weights.shape == (width,) and self.block.shape == (width, width))
        require(self.lift.ndim == 2 and len(self.lift) == width)
        require(self.cross.shape == (len(self.cross_rows), width))
        require(self.scaling.shape == self.scaled.shape)
        require(all(part.dtype == np.float64 for part in (self.weights, self.block, self.lift)))
        for part in (self.level, self.rho, self.weights, self.block, self.cross, self.scaling):
            require(np.isrealobj(part) and np.isfinite(part).all())
        require(self.rho >= 0 and np.all(self.weights >= 0) and np.all(self.scaling > 0))
        require(np.array_equal(self.block, self.block.T))
