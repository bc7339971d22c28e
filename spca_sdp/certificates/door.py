"""The checker's door: a proof is untrusted numbers until it has come through here.

Types must match exactly, because a subclass can bring arithmetic of its own, and a narrow float
would drag ours down to its precision. No number that passes overflows when it is squared.
"""

from typing import Any

import numpy as np

from spca_sdp._typing import Floats, Indices

LARGEST = 1e120
_MOST_ENTRIES = 2**30


class InvalidProofError(Exception):
    """The proof is malformed, or does not hold for this covariance. It may say which."""


def require(condition: Any, otherwise: str = "") -> None:
    """State what must hold, never what must not: every comparison with a NaN is false."""
    if not condition:
        raise InvalidProofError(otherwise)


def number(value: Any, low: float = -LARGEST, high: float = LARGEST) -> float:
    require(type(value) in (int, float, np.int64, np.float64) and low <= value <= high)
    return float(value)


def whole(value: Any, low: int, high: int) -> int:
    require(type(value) in (int, np.int32, np.int64) and low <= value <= high)
    return int(value)


def array(value: Any, shape: tuple[int | None, ...], low: float = -LARGEST) -> Floats:
    """A float64 copy. None in `shape` stands for any length."""
    require(type(value) is np.ndarray and value.dtype.char in "fd" and value.ndim == len(shape))
    require(all(wanted in (None, found) for wanted, found in zip(shape, value.shape, strict=True)))
    require(value.size <= _MOST_ENTRIES)  # a broadcast view can be far larger than memory
    values = value.astype(np.float64)
    require(values.size == 0 or low <= values.min() <= values.max() <= LARGEST)
    return values


def indices(value: Any, size: int) -> Indices:
    """Distinct positions among `size` features."""
    require(type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind == "i")
    require(len(value) <= size)
    ordered = np.sort(value)
    require(len(value) == 0 or 0 <= int(ordered[0]) <= int(ordered[-1]) < size)
    require(np.all(ordered[1:] > ordered[:-1]))
    return value.astype(np.intp)
