"""Turning the caller's tables into checked float64 arrays."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from spca_sdp._checks import require_memory
from spca_sdp._linalg import chunks
from spca_sdp._typing import Floats

Names = tuple[Hashable, ...] | None

# Wide enough for a matrix computed in float32, far below any asymmetry that was meant.
_ASYMMETRY_TOLERANCE = 1e-6
_USE_FROM_DATA = "If its rows are samples, pass Covariance.from_data(X) instead."


def plain_table(table: Any) -> Any:
    """The same values and names, in a form that NumPy and scikit-learn do not misread."""
    if np.ma.isMaskedArray(table):
        return np.ma.filled(table.astype(np.float64), np.nan)
    if isinstance(table, pd.DataFrame):
        # SciPy reads every entry that a sparse column leaves out as 0.
        fills = [dtype.fill_value for dtype in table.dtypes if isinstance(dtype, pd.SparseDtype)]
        if any(pd.isna(fill) or fill != 0 for fill in fills):
            return table.apply(np.asarray)
    elif hasattr(table, "columns") and hasattr(table, "get_columns"):  # polars
        return pd.DataFrame({column.name: column.to_numpy() for column in table.get_columns()})
    return table


def read_table(table: Any, name: str) -> tuple[Any, Names]:
    """A finite, real, two-dimensional array (CSC if sparse) and its column names.

    The array may share memory with `table`, so it must not be written to.
    """
    table = plain_table(table)
    names = tuple(table.columns) if isinstance(table, pd.DataFrame) else None
    values = table if sparse.issparse(table) else _dense_numbers(table, name)
    if values.ndim != 2:
        raise ValueError(f"{name} must be two-dimensional, got shape {values.shape}.")
    if values.shape[1] == 0:
        raise ValueError(f"{name} has no features: its shape is {values.shape}.")
    if sparse.issparse(values):
        _require_real(values.dtype, name)
        values = sparse.csc_array(values, dtype=np.float64, copy=True)
        values.sum_duplicates()
    _require_finite(values, name, names)
    return values, names


def read_symmetric(matrix: Any, name: str, *, hint: str = _USE_FROM_DATA) -> tuple[Floats, Names]:
    """An exactly symmetric copy of a square matrix, and its column names."""
    values, names = read_table(matrix := plain_table(matrix), name)
    size = values.shape[1]
    if values.shape[0] != size:
        raise ValueError(f"{name} must be square, got shape {values.shape}. {hint}")
    if names is not None and tuple(matrix.index) != names and set(matrix.index) == set(names):
        raise ValueError(
            f"The rows and columns of {name} have the same labels in a different order. "
            f"Pass {name}.loc[{name}.columns]."
        )
    if sparse.issparse(values):
        require_memory(16.0 * size**2, f"A dense {size} x {size} matrix", hint)
        values = values.toarray()
    tolerance = _ASYMMETRY_TOLERANCE * max(values.max(), -values.min())
    symmetric = np.empty((size, size))
    for rows in chunks(np.arange(size), size):
        upper, lower = values[rows], values[:, rows].T
        difference = np.abs(upper - lower)
        if difference.max() > tolerance:
            row, j = np.unravel_index(difference.argmax(), difference.shape)
            i = rows[row]
            raise ValueError(
                f"{name} is not symmetric: entry ({i}, {j}) is {values[i, j]:.8g} but entry "
                f"({j}, {i}) is {values[j, i]:.8g}. {hint}"
            )
        symmetric[rows] = upper / 2 + lower / 2
    return symmetric, names


def read_loadings(loadings: Any, n_features: int, names: Names = None) -> Floats:
    """A unit-length copy of one vector of loadings. A Series is aligned by feature name."""
    if isinstance(loadings, pd.Series) and names is not None and tuple(loadings.index) != names:
        if loadings.index.isin(names).all():
            loadings = loadings.reindex(list(names), fill_value=0.0)
        elif not isinstance(loadings.index, pd.RangeIndex):
            unknown = loadings.index[~loadings.index.isin(names)][0]
            raise ValueError(f"loadings names the feature {unknown!r}, which cov does not have.")
    vector = _dense_numbers(loadings, "loadings")
    if vector.shape not in {(n_features,), (1, n_features), (n_features, 1)}:
        raise ValueError(
            f"loadings must be one vector of length n_features={n_features}, "
            f"got shape {vector.shape}."
        )
    vector = vector.ravel()
    if not np.isfinite(vector).all():
        raise ValueError(f"loadings has NaN or infinity at index {np.isfinite(vector).argmin()}.")
    if not vector.any():
        raise ValueError("loadings are all zero, so they have no direction.")
    vector = vector / np.abs(vector).max()
    return vector / np.linalg.norm(vector)


def _dense_numbers(table: Any, name: str) -> Floats:
    if isinstance(table, pd.DataFrame):
        dtypes = table.infer_objects().dtypes
        if wrong := [label for label, dtype in dtypes.items() if dtype.kind not in "biuf"]:
            shown = ", ".join(map(repr, wrong[:5])) + (", ..." if len(wrong) > 5 else "")
            raise ValueError(
                f"{name} has non-numeric columns: {shown}. Drop them, or move them to the index."
            )
        return np.asarray(table.to_numpy(dtype=np.float64, na_value=np.nan))
    try:
        values = np.asarray(plain_table(table))
        if values.dtype == object:
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is non-numeric or not rectangular: {error}") from error
    _require_real(values.dtype, name)
    return values.astype(np.float64, copy=False)


def _require_real(dtype: np.dtype, name: str) -> None:
    if dtype.kind not in "biuf":
        kind = "complex" if dtype.kind == "c" else "non-numeric"
        raise ValueError(f"{name} must hold real numbers, but it is {kind} (dtype {dtype}).")


def _require_finite(values: Any, name: str, names: Names) -> None:
    finite = np.isfinite(values.data if sparse.issparse(values) else values)
    if finite.all():
        return
    first = finite.argmin()
    if sparse.issparse(values):
        row, column = values.indices[first], np.searchsorted(values.indptr, first, "right") - 1
    else:
        row, column = np.unravel_index(first, values.shape)
    kind = "NaN" if np.isnan(values[row, column]) else "infinity"
    label = f" ({names[column]!r})" if names is not None else ""
    raise ValueError(
        f"{name} has {kind} at row {row}, column {column}{label}, counting from 0. "
        f"Drop or fill in the entries that are not finite ({np.count_nonzero(~finite)} in all)."
    )
