"""The leading eigenvector of a soft-thresholded covariance, in bounded memory.

On real data a large share of all entries can survive the threshold. Tiles with few survivors are
stored, and the rest are recomputed from the data for each product.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from spca_sdp._budget import Budget
from spca_sdp._linalg import soft_threshold, top_eigenpair, top_eigenpairs
from spca_sdp._typing import Floats
from spca_sdp.covariance.operators import Operator

_DENSE_SIZE = 600
_TILE = 512
_MAX_STORED = 20_000_000  # entries, at 8 bytes each for dense data
_MAX_STORED_SHARE = 0.05  # a fuller tile is quicker to recompute than to multiply as sparse
_MAX_BASIS, _KEPT_BASIS = 96, 32
_MAX_PASSES, _MAX_SPARSE_PRODUCTS = 40, 1000


@dataclass(frozen=True)
class Eigenpair:
    value: float
    vector: Floats
    residual: float = 0.0
    converged: bool = True


def thresholded_eigenpair(operator: Operator, noise: float, level: float) -> Eigenpair:
    """The top eigenpair of ``S - noise I`` with every entry soft-thresholded at `level`."""
    if operator.size <= _DENSE_SIZE:
        excess = operator.principal(np.arange(operator.size)) - noise * np.eye(operator.size)
        return Eigenpair(*top_eigenpair(soft_threshold(excess, level)))
    with Budget(None, "covariance_thresholding") as clock:
        matrix = _ThresholdedMatrix(operator, noise, level, clock)
        start = np.random.default_rng(0).standard_normal((operator.size, 16))
        if not matrix.recomputed:
            return _block_lanczos(matrix, start[:, :2], 1e-9, _MAX_SPARSE_PRODUCTS)
        # A pass costs about the same for 16 vectors as for one, and products with S cost nothing
        # beside it. With so many survivors, S's own leading directions are a good first guess.
        for _ in range(4):
            start[:, 2:] = np.linalg.qr(operator @ start[:, 2:])[0]
        return _block_lanczos(matrix, start, 1e-5, _MAX_PASSES)


class _ThresholdedMatrix:
    """Holds the strict upper triangle, with the features in order of falling variance."""

    def __init__(self, operator: Operator, noise: float, level: float, clock: Budget) -> None:
        size, self._level, self._clock = operator.size, level, clock
        self._order = np.argsort(-operator.envelope, kind="stable")
        self._read = operator.tiles(self._order, fast=True)[0]
        self._diagonal = soft_threshold(operator.diagonal[self._order] - noise, level)
        self.recomputed: list[tuple[slice, slice]] = []

        envelope, room, strips = operator.envelope[self._order], _MAX_STORED, []
        for top in range(0, size, _TILE):
            rows = slice(top, min(top + _TILE, size))
            nothing = np.zeros(0, dtype=np.int32)
            found = [(np.zeros(0, dtype=np.float32), nothing, nothing)]
            for left in range(top, size, _TILE):
                if envelope[top] * envelope[left] <= level:  # Cauchy-Schwarz
                    break
                columns = slice(left, min(left + _TILE, size))
                tile = self._tile(rows, columns)
                survives = tile != 0
                if np.count_nonzero(survives) > min(room, _MAX_STORED_SHARE * _TILE**2):
                    self.recomputed.append((rows, columns))
                    continue
                hits = np.flatnonzero(survives).astype(np.int32)
                i, j = np.divmod(hits, np.int32(tile.shape[1]))
                found.append((tile.ravel()[hits], i, j + np.int32(left)))
                room -= len(hits)
            values, i, j = (np.concatenate(part) for part in zip(*found, strict=True))
            strips.append(sparse.csr_array((values, (i, j)), shape=(rows.stop - top, size)))
        self._stored = sparse.vstack(strips, format="csr", dtype=np.float64)

    def _tile(self, rows: slice, columns: slice) -> Floats:
        self._clock.expired()
        tile = self._read(rows, columns)
        level = min(self._level, 1e30)  # stays finite in float32
        tile -= np.clip(tile, -level, level)
        return np.triu(tile, 1) if rows == columns else tile

    def __matmul__(self, vectors: Floats) -> Floats:
        self._clock.expired()
        x = vectors[self._order]
        product = self._diagonal[:, None] * x + self._stored @ x + self._stored.T @ x
        for rows, columns in self.recomputed:
            tile = self._tile(rows, columns)
            product[rows] += tile @ x[columns].astype(tile.dtype)
            product[columns] += tile.T @ x[rows].astype(tile.dtype)
        restored = np.empty_like(product)
        restored[self._order] = product
        return restored


def _block_lanczos(matrix: _ThresholdedMatrix, block: Floats, tol: float, limit: int) -> Eigenpair:
    """Restarted block Lanczos, which unlike SciPy's solvers stops once the top pair is found."""
    size, width = block.shape
    basis, images = np.zeros((size, 0)), np.zeros((size, 0))
    for _ in range(limit):
        for _ in range(2):  # residuals near zero are mostly rounding, so once is not enough
            block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
        basis, images = np.hstack([basis, block]), np.hstack([images, matrix @ block])
        projected = basis.T @ images
        values, rotation = top_eigenpairs((projected + projected.T) / 2, len(projected))
        vectors = basis @ rotation[:, :width]
        block = images @ rotation[:, :width] - vectors * values[:width]
        residual = float(np.linalg.norm(block[:, 0]) / max(np.abs(values).max(), 1e-300))
        if residual <= tol:
            break
        if len(projected) + width > _MAX_BASIS:
            basis, images = basis @ rotation[:, :_KEPT_BASIS], images @ rotation[:, :_KEPT_BASIS]
    return Eigenpair(float(values[0]), vectors[:, 0], residual, residual <= tol)
