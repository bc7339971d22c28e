"""Projection onto the Fantope {0 <= Z <= I, trace Z = rank}, for a slowly changing matrix."""

import numpy as np

from spca_sdp._linalg import top_eigenpairs
from spca_sdp._typing import Floats
from spca_sdp.relaxation.primal import fantope_weights


class FantopeProjector:
    """Computes only about as many eigenpairs as the previous projection kept."""

    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._kept = self._kept_before = rank

    def __call__(self, matrix: Floats) -> Floats:
        """A factor F of the projection F F'."""
        # A large matrix is dear to reduce twice, so there the spare vectors follow the trend.
        growth = max(self._kept - self._kept_before, 0)
        spare = 2 + self._kept // 4 if len(matrix) <= 300 else len(matrix) // 40 + 3 * growth
        count, self._kept_before = self._kept + spare, self._kept
        while True:
            values, vectors = top_eigenpairs(matrix, count)
            weights = fantope_weights(values.astype(np.float64), self._rank)
            self._kept = int(np.count_nonzero(weights))
            if self._kept < len(values) or len(values) == len(matrix):
                break
            count *= 4
        return vectors[:, : self._kept] * np.sqrt(weights[: self._kept]).astype(matrix.dtype)
