"""Centring and scaling data into an operator, without cancellation or overflow."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from spca_sdp._linalg import EPS
from spca_sdp._typing import Floats, Mask
from spca_sdp.covariance.operators import (
    UNDERFLOW,
    FactorOperator,
    MatrixOperator,
    Operator,
    SparseOperator,
    product_rounding,
    row_squares,
)

# Tall sparse data is reduced to a matrix only while that matrix stays small (32 MB).
_MAX_REDUCED_SPARSE_FEATURES = 2000


@dataclass(frozen=True)
class Standardised:
    """S is the covariance of ``(X - mean) / spread``."""

    operator: Operator
    mean: Floats
    spread: Floats


def standardise(X: Any, *, center: bool, scale: bool, ddof: int) -> Standardised:
    n_samples, n_features = X.shape
    is_sparse = sparse.issparse(X)
    high, low = X.max(axis=0), X.min(axis=0)
    if is_sparse:
        high, low = high.toarray().ravel(), low.toarray().ravel()
    peak = np.maximum(high, -low)
    # Scaling would blow a column that varies only in its last bits up to full size.
    constant = center & (high / 2 - low / 2 <= (2 * EPS * peak if scale else 0.0))
    magnitude = np.ldexp(1.0, np.frexp(peak)[1] - 1)

    prepare: Any = _prepare_sparse if is_sparse else _prepare_dense
    factor, mean, squares, offset = prepare(X, magnitude, constant, center)
    deviation = np.sqrt(np.maximum(squares - offset, 0.0) / (n_samples - ddof))
    varies = deviation > 0
    multiplier, spread, root_unit = np.zeros(n_features), np.ones(n_features), 1.0
    if scale:
        multiplier[varies] = 1 / deviation[varies]
        spread[varies] = (deviation * magnitude)[varies]
    elif varies.any():
        root_unit = float(magnitude[varies].max())
        multiplier[varies] = magnitude[varies] / root_unit
    multiplier /= np.sqrt(n_samples - ddof)
    unit, rounding = root_unit * root_unit, product_rounding(squares * multiplier**2, n_samples)
    rounding += UNDERFLOW * varies

    operator: Operator
    if is_sparse:
        factor.data *= np.repeat(multiplier, np.diff(factor.indptr))
        removed = np.full((n_samples, int(center)), n_samples**-0.5)
        operator = SparseOperator(factor, removed, unit, rounding)
        if n_features <= min(n_samples, _MAX_REDUCED_SPARSE_FEATURES):
            matrix = operator.principal(np.arange(n_features))
            operator = MatrixOperator(matrix, operator.unit, operator.rounding, psd=True)
    else:
        factor *= multiplier[:, None]
        if n_features <= n_samples:
            operator = MatrixOperator(factor @ factor.T, unit, rounding, psd=True)
        else:
            operator = FactorOperator(factor, unit, rounding)
    return Standardised(operator, mean * magnitude, spread)


def _prepare_dense(
    X: Floats, magnitude: Floats, constant: Mask, center: bool
) -> tuple[Floats, Floats, Floats, float]:
    """Features as centred rows; their means; their sums of squares; no centring still owed."""
    factor = np.divide(X.T, magnitude[:, None], order="C")
    mean = np.zeros(len(factor))
    for _ in range(2 if center else 0):  # the second round removes the first one's rounding
        shift = factor.mean(axis=1)
        factor -= shift[:, None]
        mean += shift
    factor[constant] = 0.0
    return factor, mean, np.einsum("ij,ij->i", factor, factor), 0.0


def _prepare_sparse(
    X: Any, magnitude: Floats, constant: Mask, center: bool
) -> tuple[Any, Floats, Floats, Floats]:
    """As `_prepare_dense`, but last comes the part of each sum of squares due to the mean."""
    n_samples, n_features = X.shape
    factor = sparse.csr_array(X.T)
    counts = np.diff(factor.indptr)
    factor.data = factor.data / np.repeat(magnitude, counts)
    mean = factor.sum(axis=1) / n_samples if center else np.zeros(n_features)
    # Implicit centring cancels badly only in columns over half full, which are cheap to fill in.
    full = np.flatnonzero(center & (2 * counts > n_samples))
    if len(full):
        rest = np.setdiff1d(np.arange(n_features), full)
        filled = factor[full].toarray() - mean[full, None]
        filled[constant[full]] = 0.0
        stacked = sparse.vstack([factor[rest], sparse.csr_array(filled)], format="csr")
        factor = stacked[np.argsort(np.concatenate([rest, full]))]
    offset = factor.sum(axis=1) ** 2 / n_samples if center else np.zeros(n_features)
    return factor, mean, row_squares(factor), offset
