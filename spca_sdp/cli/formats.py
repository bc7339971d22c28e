"""One reader for each kind of file, chosen by its suffix."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import mmread

from spca_sdp._memory import require_memory
from spca_sdp.cli.cells import is_number
from spca_sdp.cli.format import Format
from spca_sdp.cli.table import Table
from spca_sdp.cli.text import read_text

_EXTRAS = {"openpyxl": "excel", "pyarrow": "parquet", "h5py": "h5ad"}
_MATRIX = re.compile(r"(matrix)?\.mtx(\.\w+)?$", re.IGNORECASE)


def read_table(path: Path, form: Format, notes: list[str]) -> Table:
    path = files_read(path)[0]
    suffixes = [suffix for suffix in map(str.lower, path.suffixes) if suffix not in _OPENERS]
    reader = _READERS.get("".join(suffixes[-1:]), _delimited)
    if form.sheet is not None and reader is not _excel:
        raise ValueError("--sheet is for .xlsx files.")
    if form.skip_lines and reader not in (_excel, _delimited):
        raise ValueError("this format has no lines to skip. Use --drop.")
    require_memory(path.stat().st_size, "Reading this file", "Save fewer rows or columns.")
    return reader(path, form, notes)


def require(module: str) -> Any:
    """An optional library."""
    try:
        return import_module(module)
    except ImportError:
        command = f"pip install {module}"
        extra = f"spca-sdp[{_EXTRAS[module]}]"
        raise ValueError(
            f"this format needs {module}: run `{command}`, or install {extra}."
        ) from None


def files_read(path: Path) -> list[Path]:
    """The file itself, or the matrix of a folder, and then any 10x lists of names beside it."""
    if path.is_dir():
        found = [entry for entry in path.iterdir() if _MATRIX.search(entry.name)]
        if len(found) != 1:
            raise ValueError(f"{path} holds {len(found)} .mtx files. Name the file to read.")
        path = found[0]
    stems = ["features", "genes", "barcodes"] if _MATRIX.search(path.name) else []
    names = [_MATRIX.sub(f"{stem}.tsv{end}", path.name) for stem in stems for end in ("", ".gz")]
    return [path, *filter(Path.is_file, map(path.with_name, names))]


@contextmanager
def _opening(kind: str) -> Iterator[None]:
    """Each library has errors of its own for a damaged file."""
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except Exception as error:
        raise ValueError(f"this is not {kind}, or it is damaged ({error}).") from None


def _unzip(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search("/$|^__MACOSX/", name)]
        if len(names) != 1:
            raise ValueError(f"this archive holds {len(names)} files. Unpack the one to read.")
        return archive.open(names[0])


def _bytes(path: Path) -> Any:
    opener: Any = _OPENERS.get(path.suffix.lower())
    return opener(path) if opener else path.open("rb")


def _delimited(path: Path, form: Format, notes: list[str]) -> Table:
    try:
        "".encode(form.encoding)
    except LookupError:
        raise ValueError(f"--encoding {form.encoding} is not a known text encoding.") from None
    try:
        with _bytes(path) as file:
            if codecs.lookup(form.encoding).name == "utf-8":
                plain = path.is_file() and path.suffix.lower() not in _OPENERS
                return read_text(file, form, notes, path if plain else None)
            return read_text(io.BytesIO(file.read().decode(form.encoding).encode()), form, notes)
    except UnicodeError:
        raise ValueError(
            f"this is not {form.encoding} text. Pass its --encoding, such as cp1252 or utf-16, or "
            f"save it as CSV in UTF-8. Other formats go by their suffix: {', '.join(_READERS)}."
        ) from None
    except (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"it cannot be read ({getattr(error, 'strerror', None) or error})."
        ) from None


def _excel(path: Path, form: Format, notes: list[str]) -> Table:
    """A sheet is laid out as freely as text is, so it goes by the same rules."""
    require("openpyxl")
    with _opening("an .xlsx file"):
        sheets = pd.read_excel(
            path, None, header=None, dtype=str, na_filter=False, engine="openpyxl"
        )
    shown = ", ".join(map(repr, sheets))
    if form.sheet is not None and form.sheet not in sheets:
        raise ValueError(f"there is no sheet {form.sheet!r}. The sheets are {shown}.")
    numbers = {name: sum(map(is_number, map(str, s.to_numpy().flat))) for name, s in sheets.items()}
    name = form.sheet or max(numbers, key=numbers.__getitem__)
    if form.sheet is None and len(sheets) > 1:
        notes.append(
            f"read the sheet {name!r}, which has the most numbers of {shown} (see --sheet)."
        )
    text = (
        sheets[name]
        .replace(r"[\r\n]+", " ", regex=True)
        .to_csv(sep="\t", header=False, index=False, lineterminator="\n")
    )
    return read_text(io.BytesIO(text.encode()), replace(form, sep="\t"), notes)


def _parquet(path: Path, form: Format, notes: list[str]) -> Table:
    require("pyarrow")
    with _opening("a .parquet file"):
        frame = pd.read_parquet(path)
    values, text = np.full(frame.shape, np.nan, order="F"), {}
    for i, (_, column) in enumerate(frame.items()):
        if column.dtype.kind in "iuf":
            values[:, i] = column.to_numpy(np.float64, na_value=np.nan)
        else:
            text[i] = _as_text(column)
    rows = None if isinstance(frame.index, pd.RangeIndex) else list(map(str, frame.index))
    return replace(Table.of(values, rows, list(map(str, frame.columns))), text=text)


def _npy(path: Path, form: Format, notes: list[str]) -> Table:
    with _opening("a .npy file of numbers"):
        stored = np.lib.format.open_memmap(path, mode="r")
    require_memory(16.0 * stored.size, "Reading this file", "Save fewer rows or columns.")
    return Table.of(_numbers(stored))


def _npz(path: Path, form: Format, notes: list[str]) -> Table:
    with _opening("a sparse matrix from scipy.sparse.save_npz"), path.open("rb") as file:
        stored = sparse.load_npz(file)
    return Table.of(_numbers(stored))


def _matrix_market(path: Path, form: Format, notes: list[str]) -> Table:
    with _opening("a Matrix Market file"), _bytes(path) as file:
        stored = mmread(file)
    values, names = _numbers(stored), {}
    for beside in files_read(path)[1:]:
        notes.append(f"names are taken from {beside.name}.")
        with _opening(f"a 10x folder with a readable {beside.name}"):
            listed = pd.read_csv(beside, sep="\t", header=None, dtype=str, na_filter=False)
        # A gene has an identifier, and then a symbol.
        names["barcodes.tsv" in beside.name] = listed.iloc[:, :2].iloc[:, -1].tolist()
    genes, cells = names.get(False), names.get(True)
    if genes is None and cells is None:
        return Table.of(values)
    for rows, columns in (genes, cells), (cells, genes):
        if all(
            n is None or len(n) == size
            for n, size in zip((rows, columns), values.shape, strict=True)
        ):
            table = Table.of(values, rows, columns)
            # The names say which way round it is, whatever the flag says.
            return table if (rows is genes) == form.features_in_rows else table.T
    raise ValueError(f"its shape, {values.shape}, does not fit the lists of names beside it.")


def _h5ad(path: Path, form: Format, notes: list[str]) -> Table:
    h5py = require("h5py")

    def read(node: Any) -> Any:
        if isinstance(node, h5py.Dataset):
            return node.asstr()[()] if h5py.check_string_dtype(node.dtype) else node[()]
        if "codes" in node:
            return pd.Categorical.from_codes(read(node["codes"]), read(node["categories"]))
        if "mask" in node:
            return np.where(read(node["mask"]), None, read(node["values"]))
        kind = {"csr_matrix": sparse.csr_array, "csc_matrix": sparse.csc_array}
        parts = tuple(read(node[part]) for part in ("data", "indices", "indptr"))
        return kind[node.attrs["encoding-type"]](parts, shape=tuple(node.attrs["shape"]))

    with _opening("an .h5ad file with a matrix X, from anndata 0.8 on"), h5py.File(path) as file:
        names = [_as_text(read(file[key][file[key].attrs["_index"]])) for key in ("obs", "var")]
        table = Table.of(_numbers(read(file["X"])), *names)
        asked = [name for name in form.aside if name in file["obs"]]
        table.rows.about = {name: _as_text(read(file["obs"][name])) for name in asked}
    return table


def _as_text(column: Any) -> Any:
    return np.array(["" if pd.isna(cell) else str(cell).strip() for cell in column], object)


def _numbers(stored: Any) -> Any:
    if stored.ndim != 2 or stored.dtype.kind not in "biuf":
        raise ValueError(
            f"it must hold a two-dimensional array of real numbers, but holds {stored.dtype} "
            f"of shape {stored.shape}."
        )
    if not sparse.issparse(stored):
        return np.array(stored, np.float64)
    if hasattr(stored, "check_format"):
        stored.check_format()  # an index out of range would crash the interpreter
    return sparse.csc_array(stored, dtype=np.float64)


_OPENERS = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _unzip}
_READERS = {
    ".xlsx": _excel,
    ".parquet": _parquet,
    ".npy": _npy,
    ".npz": _npz,
    ".mtx": _matrix_market,
    ".h5ad": _h5ad,
}
