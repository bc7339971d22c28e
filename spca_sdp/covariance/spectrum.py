"""Eigenvectors of an operator. These steer the search; no bound rests on them."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from spca_sdp._budget import FLOPS, Budget, OutOfTimeError
from spca_sdp._linalg import top_eigenpairs
from spca_sdp._typing import Floats, Indices
from spca_sdp.covariance.operators import FactorOperator, Operator

_DENSE_SIZE = 600


def leading_eigenpairs(
    operator: Operator, count: int = 1, support: Indices | None = None, clock: Budget | None = None
) -> tuple[Floats, Floats]:
    """The `count` top eigenvalues of S on `support` (by default, everything), and their vectors.

    If the clock runs out, the result is a rough guess: orthonormal vectors and their variances.
    """
    features = np.arange(operator.size) if support is None else support
    clock = clock or Budget()
    in_time = operator.principal_seconds(features) < clock.remaining + 0.05
    if len(features) <= max(_DENSE_SIZE if in_time else 0, 2 * count):
        values, vectors = top_eigenpairs(operator.principal(features), count)
        return values[:count], vectors[:, :count]
    part = operator if support is None else operator.take(support)
    in_time = part.gram_size**2 * part.size / FLOPS < clock.remaining + 0.05
    if isinstance(part, FactorOperator) and count <= part.gram_size <= _DENSE_SIZE and in_time:
        guess: Floats = part.factor @ top_eigenpairs(part.gram(), count)[1][:, :count]
    else:
        guess = _lanczos(part.__matmul__, part, count, 1e-10, clock)
    vectors = np.linalg.qr(guess)[0]
    return np.sum(vectors * (part @ vectors), axis=0) * part.unit / operator.unit, vectors


def psd_shift(operator: Operator) -> float:
    """About the least c >= 0 that makes S + c I positive semidefinite, as power steps need."""
    if operator.psd:
        return 0.0
    if operator.size <= _DENSE_SIZE:
        return max(float(top_eigenpairs(-operator.gram(), 1)[0][0]), 0.0)
    lowest = _lanczos(lambda x: -(operator @ x), operator, 1, 1e-2, Budget())[:, 0]
    return max(-1.05 * float(lowest @ (operator @ lowest)), 0.0)


def _lanczos(
    multiply: Callable[[Floats], Floats], like: Operator, count: int, tol: float, clock: Budget
) -> Floats:
    def shifted(x: Floats) -> Floats:
        clock.require()
        return multiply(x) + x  # ARPACK cannot converge to, or start from, an eigenvalue of 0

    start = np.random.default_rng(0).standard_normal((like.size, count))
    if not like.envelope.any():
        return start
    matrix = LinearOperator((like.size, like.size), matvec=shifted, dtype=np.float64)
    try:
        return eigsh(matrix, k=count, which="LA", v0=start[:, 0], tol=tol)[1][:, ::-1]
    except OutOfTimeError:
        return multiply(start) + 1e-9 * start
