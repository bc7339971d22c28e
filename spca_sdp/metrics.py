"""How close an estimate is to the true direction.

Each function takes a `Component` or a vector for either argument, and ignores the overall sign.
A loading of exactly zero is never part of a support.
"""

from typing import Any

import numpy as np
import pandas as pd

from spca_sdp._typing import Floats
from spca_sdp.covariance.inputs import read_loadings
from spca_sdp.results import Component

__all__ = [
    "error",
    "exact_support",
    "overlap",
    "signed_support",
    "support_precision",
    "support_recall",
    "top_support",
]


def error(estimate: Any, truth: Any) -> float:
    """The l2 distance up to sign, ``min(|x - u|, |x + u|)``. Neither vector is rescaled.

    Examples
    --------
    >>> error([0.0, -1.0], [0.0, 1.0])
    0.0
    """
    x, u = _pair(estimate, truth)
    return float(min(np.linalg.norm(x - u), np.linalg.norm(x + u)))


def overlap(estimate: Any, truth: Any) -> float:
    """The absolute cosine of the angle between the two, or 0 if the estimate is zero.

    Examples
    --------
    >>> round(overlap([3.0, 4.0], [-1.0, 0.0]), 6)
    0.6
    """
    x, u = _pair(estimate, truth)
    if not x.any():
        return 0.0
    return min(float(abs(read_loadings(x, len(x)) @ read_loadings(u, len(u)))), 1.0)


def support_precision(estimate: Any, truth: Any) -> float:
    """The share of the estimate's non-zeros that are true, or 0 if it has none.

    Examples
    --------
    >>> support_precision([0.6, 0.8, 0.0], [1.0, 0.0, 0.0])
    0.5
    """
    x, u = _pair(estimate, truth)
    return float(np.mean(u[x != 0] != 0)) if x.any() else 0.0


def support_recall(estimate: Any, truth: Any) -> float:
    """The share of the true non-zeros that the estimate has.

    Examples
    --------
    >>> support_recall([1.0, 0.0, 0.0], [0.6, 0.8, 0.0])
    0.5
    """
    x, u = _pair(estimate, truth)
    return float(np.mean(x[u != 0] != 0))


def exact_support(estimate: Any, truth: Any) -> bool:
    """Whether the two have the same non-zeros.

    Examples
    --------
    >>> exact_support([0.6, -0.8, 0.0], [0.8, 0.6, 0.0])
    True
    """
    x, u = _pair(estimate, truth)
    return np.array_equal(x != 0, u != 0)


def signed_support(estimate: Any, truth: Any) -> bool:
    """Whether the two have the same non-zeros with the same signs, up to one overall sign.

    Examples
    --------
    >>> signed_support([0.6, -0.8, 0.0], [0.8, 0.6, 0.0])
    False
    """
    x, u = (np.sign(vector) for vector in _pair(estimate, truth))
    return np.array_equal(x, u) or np.array_equal(x, -u)


def top_support(estimate: Any, truth: Any) -> bool:
    """Whether every true feature has a larger loading, in magnitude, than every other feature.

    This is exact recovery after keeping the s largest loadings, for methods that keep more.

    Examples
    --------
    >>> top_support([0.7, -0.7, 0.1], [0.6, 0.8, 0.0])
    True
    """
    x, u = _pair(estimate, truth)
    return bool(np.abs(x[u != 0]).min() > np.abs(x[u == 0]).max(initial=0.0))


def _pair(estimate: Any, truth: Any) -> tuple[Floats, Floats]:
    """Both as vectors of one length. A Series is aligned with a named estimate."""
    if isinstance(estimate, Component) and estimate.feature_names is not None:
        estimate = estimate.to_series()
    named = isinstance(estimate, pd.Series) and isinstance(truth, pd.Series)
    if named and not truth.index.equals(estimate.index) and truth.index.isin(estimate.index).all():
        truth = truth.reindex(estimate.index, fill_value=0.0)
    x, u = _vector(estimate, "estimate"), _vector(truth, "truth")
    if len(x) != len(u):
        raise ValueError(f"estimate has {len(x)} entries, but truth has {len(u)}.")
    if not u.any():
        raise ValueError("truth is all zero, so it has no direction.")
    return x, u


def _vector(value: Any, name: str) -> Floats:
    vector = np.asarray(value.loadings if isinstance(value, Component) else value, dtype=np.float64)
    if vector.ndim == 0 or vector.size != max(vector.shape):
        raise ValueError(f"{name} must be one vector, got shape {vector.shape}.")
    if not np.isfinite(vector).all():
        raise ValueError(f"{name} has NaN or infinity.")
    return vector.ravel()
