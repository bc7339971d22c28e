"""Small dense helpers."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import LinAlgError, get_lapack_funcs, lapack

from spca_sdp._threads import blas_threads
from spca_sdp._typing import Floats, Indices

EPS, EPS32 = float(np.finfo(np.float64).eps), float(np.finfo(np.float32).eps)
_THREADED_SIZE = 500


def top_eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """At least the `count` largest eigenvalues of a symmetric matrix, descending, with vectors."""
    if len(matrix) < _THREADED_SIZE:
        return _top_eigenpairs(matrix, count)
    # Only here: NumPy and SciPy each bring a BLAS, and their idle threads spin against each other.
    with blas_threads(serial=False):
        return _top_eigenpairs(matrix, count)


def _top_eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    size = len(matrix)
    # The subset driver pays only for a small share of the spectrum, and can fail on ties.
    if 6 * count <= size:
        (syevr,) = get_lapack_funcs(("syevr",), (matrix,))
        values, vectors, found, _, info = syevr(matrix.T, range="I", il=size - count + 1, iu=size)
        if info == 0 and found == count:
            return values[:count][::-1], vectors[:, :count][:, ::-1]
    if size >= _THREADED_SIZE and count < size and hasattr(lapack, "sstevd"):  # SciPy 1.16 on
        values, vectors, info = _partial_syevd(matrix, count)
    else:
        (syevd,) = get_lapack_funcs(("syevd",), (matrix,))
        values, vectors, info = syevd(matrix.T, lower=True)
    if info != 0:
        raise LinAlgError(f"LAPACK found no eigenvalues for a {size} x {size} block.")
    return values[::-1], vectors[:, ::-1]


def _partial_syevd(matrix: Floats, count: int) -> tuple[Floats, Floats, int]:
    """What syevd does, but only the wanted vectors are carried back from the tridiagonal form."""
    sytrd, stevd, ormqr = get_lapack_funcs(("sytrd", "stevd", "ormqr"), (matrix,))
    workspace = 128 * len(matrix)
    reflectors, diagonal, beside, tau, _ = sytrd(matrix.T, lower=True, lwork=workspace)
    values, vectors, info = stevd(diagonal, beside)
    vectors = vectors[:, -count:]
    vectors[1:] = ormqr("L", "N", reflectors[1:, :-1], tau, vectors[1:], workspace)[0]
    return values[-count:], vectors, info


def top_eigenpair(matrix: Floats) -> tuple[float, Floats]:
    values, vectors = top_eigenpairs(matrix, 1)
    return float(values[0]), vectors[:, 0]


def top_of_pair(first: float | Floats, link: Floats, second: Floats) -> Floats:
    """The larger eigenvalue of [[first, link], [link, second]]."""
    return (first + second) / 2 + np.sqrt(((first - second) / 2) ** 2 + link**2)


def largest(scores: Floats, count: int) -> Indices:
    """Indices of the `count` largest scores, largest first; ties go to the lower index."""
    if count <= 0:
        return np.zeros(0, dtype=np.intp)
    # The maxima of a few groups give a cut almost as good, and partition is slow on many ties.
    groups = 8 * count
    many = len(scores) > max(8 * groups, 4000)
    sample = scores[: len(scores) // groups * groups].reshape(-1, groups).max(0) if many else scores
    place = max(len(sample) - count, 0)
    candidates = np.flatnonzero(scores >= np.partition(sample, place)[place])
    return candidates[np.argsort(-scores[candidates], kind="stable")[:count]]


def soft_threshold(values: Floats, level: float | Floats) -> Floats:
    return values - np.minimum(np.maximum(values, -level), level)


def chunks(indices: Indices, width: int) -> Iterator[Indices]:
    """Split row indices so that each piece of a `width`-column matrix has a million entries."""
    step = max(2**20 // max(width, 1), 1)
    for start in range(0, len(indices), step):
        yield indices[start : start + step]


def with_standard_sign(vector: Floats) -> Floats:
    """Make positive the first entry that is within a relative 1e-6 of the largest magnitude."""
    magnitudes = np.abs(vector)
    first = np.argmax(magnitudes >= (1 - 1e-6) * magnitudes.max())
    return (-vector if vector[first] < 0 else vector) + 0.0  # adding zero clears -0.0
