"""From a file to a table of named numbers, or to a message that says what is in the way."""

from pathlib import Path

import numpy as np
import pandas as pd

from spca_sdp._checks import require_memory
from spca_sdp.cli.cells import is_text, to_numbers
from spca_sdp.cli.columns import assign_columns, describe, normal, positions, wanted_columns
from spca_sdp.cli.format import Format
from spca_sdp.cli.labels import check_columns, distinct, ends_in_totals
from spca_sdp.cli.layout import find_separator, find_table, split_rows
from spca_sdp.covariance.inputs import read_symmetric, read_table

_MEMORY_PER_BYTE = 16  # each cell is a Python string for a while


def read_file(path: Path, form: Format, notes: list[str]) -> pd.DataFrame:
    """The file's numbers, one column for each feature. Each judgement made is added to `notes`."""
    read = _read_array if path.suffix.lower() == ".npy" else _read_text
    table = read(path, form, notes)
    if form.covariance:
        return _as_matrix(table, form, notes)
    kept = {normal(name) for name in form.keep}
    check_columns(table, kept, notes)
    if form.features_in_rows:
        table = table.T
        table = table.drop(columns=[name for name in map(normal, form.drop) if name in table])
        check_columns(table, kept, notes)
        if (last := table.index[-1]) not in kept and ends_in_totals(table):
            raise ValueError(
                f"column {last!r} looks like totals or means of the others. "
                f"Pass --drop {last!r}, or --keep {last!r} if it is data."
            )
    values = table.to_numpy()
    if len(values) == values.shape[1] > 1 and np.allclose(values, values.T, rtol=1e-3, atol=0):
        notes.append("the table is symmetric but is read as samples. Did you mean --covariance?")
    return table.set_axis(distinct(list(table.columns), notes), axis=1)


def _read_array(path: Path, form: Format, notes: list[str]) -> pd.DataFrame:
    try:
        stored = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise ValueError(f"this is not a .npy file of numbers ({error}).") from None
    require_memory(24.0 * stored.size, "Reading this file", "Save fewer rows or columns.")
    values = read_table(stored, "the array")[0]
    names = positions("column", values.shape[1])
    left_out = [*form.drop, *filter(None, [form.row_names])]
    rows = positions("row", len(values))
    wanted = wanted_columns(names, left_out, rows if form.features_in_rows else [])
    return pd.DataFrame(values[:, wanted], index=rows, columns=[names[i] for i in wanted])


def _read_text(path: Path, form: Format, notes: list[str]) -> pd.DataFrame:
    text = _decoded(path, form.encoding)
    separator = form.sep or find_separator(text, form.skip_lines)
    rows = split_rows(text, separator, form.skip_lines)
    header, body = find_table(rows, form.header, form.covariance, notes)
    names, index, wanted = assign_columns(header, body, form, notes)

    def locate(cell: int) -> str:
        row, column = divmod(cell, len(wanted))
        return f"line {body[row].line}, {describe(wanted[column], names)}"

    cells = [row.cells[i] for row in body for i in wanted]
    values = to_numbers(cells, separator, form.decimal, locate).reshape(len(body), len(wanted))
    table = pd.DataFrame(values, index=index, columns=[names[i] for i in wanted])
    if not form.covariance and index[-1] not in map(normal, form.keep) and ends_in_totals(table):
        line = body[-1].line
        raise ValueError(
            f"line {line} looks like totals or means of the rows above. "
            f"Pass --skip-lines {line}, or --keep {index[-1]!r} if it is data."
        )
    return table


def _decoded(path: Path, encoding: str) -> str:
    require_memory(
        _MEMORY_PER_BYTE * path.stat().st_size, "Reading this file", "Save the numbers as .npy."
    )
    advice = (
        f"this is not {encoding} text. Pass its --encoding, such as cp1252 or utf-16, "
        "or save it as CSV in UTF-8."
    )
    try:
        text = path.read_text(encoding=encoding)
    except UnicodeError:
        raise ValueError(advice) from None
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known text encoding.") from None
    if "\0" in text:
        raise ValueError(advice)
    return text.removeprefix("\ufeff")


def _as_matrix(table: pd.DataFrame, form: Format, notes: list[str]) -> pd.DataFrame:
    """A square table with the same names on both axes."""
    table = table.drop(index=[name for name in map(normal, form.drop) if name in table.index])
    if len(table) != table.shape[1]:
        raise ValueError(
            f"a covariance matrix is square, but this has {len(table)} rows and {table.shape[1]} "
            "columns of numbers. If its rows are samples, leave out --covariance."
        )
    rows, names = list(table.index), list(table.columns)
    if names[-1].startswith("column ") and rows != positions("row", len(rows)):
        names = rows
    elif rows != names and sorted(rows) == sorted(names) and table.index.is_unique:
        table = table.loc[names]
        notes.append("the rows were put in the order of the columns.")
    elif rows != names and any(map(is_text, rows)) and rows != positions("row", len(rows)):
        row, name = next(pair for pair in zip(rows, names, strict=True) if pair[0] != pair[1])
        notes.append(f"row {row!r} is matched with column {name!r}, by position.")
    names, values = distinct(names, notes), table.to_numpy()
    hint = "Correct it or, if the rows are samples, leave out --covariance."
    return pd.DataFrame(read_symmetric(values, "the matrix", hint=hint)[0], names, names)
