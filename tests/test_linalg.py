import numpy as np
import pytest
from numpy.testing import assert_allclose

from spca_sdp._linalg import top_eigenpairs


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("size", "count"), [(1, 1), (30, 2), (30, 20), (520, 5), (520, 200), (520, 2000)]
)
def test_every_route_to_the_top_eigenpairs_agrees_with_numpy(size, count, dtype):
    X = np.random.default_rng(0).standard_normal((size, size))
    matrix = ((X + X.T) / np.sqrt(size)).astype(dtype)
    original, tolerance = matrix.copy(), 1000 * np.finfo(dtype).eps
    values, vectors = top_eigenpairs(matrix, count)
    assert len(values) >= min(count, size)
    assert_allclose(values, np.linalg.eigvalsh(matrix)[::-1][: len(values)], atol=tolerance)
    assert_allclose(matrix @ vectors, vectors * values, atol=tolerance)
    assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=tolerance)
    assert np.array_equal(matrix, original)
