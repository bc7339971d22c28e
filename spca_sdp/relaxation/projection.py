"""Projection onto the Fantope {0 <= Z <= I, trace Z = rank}, for a slowly changing matrix."""

import numpy as np

from spca_sdp._linalg import top_eigenpairs
from spca_sdp._typing import Floats
from spca_sdp.relaxation.program import fantope_weights


class FantopeProjector:
    """Computes only about as many eigenpairs as the previous projection kept."""

    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._kept = rank

    def __call__(self, matrix: Floats) -> Floats:
        """A factor F of the projection F F'."""
        count = self._kept + 2 + self._kept // 4
        while True:
            values, vectors = top_eigenpairs(matrix, count)
            weights = fantope_weights(values.astype(np.float64), self._rank)
            self._kept = int(np.count_nonzero(weights))
            if self._kept < len(values) or len(values) == len(matrix):
                break
            count *= 4
        return vectors[:, : self._kept] * np.sqrt(weights[: self._kept]).astype(matrix.dtype)
