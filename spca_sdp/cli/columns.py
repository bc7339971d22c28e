"""Which columns of a file are data, which names the rows, and which are left out."""

import re
from itertools import islice

import numpy as np

from spca_sdp.cli.cells import complaint, is_number, is_text, is_word, to_number
from spca_sdp.cli.format import Format
from spca_sdp.cli.labels import IDENTIFIER
from spca_sdp.cli.table import Axis, Table

_ANNOTATION = re.compile(r"chr(om(osome)?)?|start|end|strand|(gene.?)?length", re.IGNORECASE)


def assign_columns(table: Table, form: Format, notes: list[str]) -> Table:
    """The table with its rows named, and with only its columns of numbers."""
    columns, rows, width = table.columns, table.rows, table.values.shape[1]
    tops = {i: list(islice(filter(_is_given, cells), 1000)) for i, cells in table.text.items()}
    worded = [i for i, top in tops.items() if _holds_words(top, first=i == 0)]

    label = columns.find([form.row_names])
    if not label and width > 1 and rows.names is None:
        square = form.covariance and not worded and width == len(rows.numbers) + 1
        if 0 in worded or square or (0 in tops and names_rows(columns, form)):
            label = [0]
        elif form.covariance or form.features_in_rows:
            label = worded[:1]
        notes += [f"{columns.describe(i)} is read as row names." for i in label]
    rows.names = table.cells(label[0]) if label else rows.names

    gone, gone_rows = set(label), []
    for name in set(form.drop) - set(columns.about):  # a feature if it can be, and else a sample
        is_column = not form.features_in_rows and columns.find([name], strict=False)
        row_names = rows.all_names() if form.covariance or not is_column else []
        gone_rows += (found := [i for i, other in enumerate(row_names) if other == name])
        gone.update(columns.find([name]) if is_column or not found else [])
    for name in () if form.features_in_rows else set(form.aside) - set(rows.about):
        gone.add(place := columns.find([name])[0])
        rows.about[name] = table.cells(place)
    annotating = annotations(columns, form)
    for i in sorted({*tops, *annotating} - gone):
        top, unnamed = tops.get(i, []), columns.names is not None and not columns.names[i]
        if i in worded or i in annotating:
            what = "holds text" if i in worded else "describes the features (see --keep)"
            notes.append(f"{columns.describe(i)} {what}, and is left out.")
        elif top or not (unnamed or form.features_in_rows):
            _convert(table, i, top)
            continue
        elif not unnamed:
            notes.append(f"{columns.describe(i)} has no values, and is left out.")
        gone.add(i)
    table = table.without(sorted(gone))
    if table.columns.names is not None and "" in (names := list(table.columns.names)):
        notes.append(f"{table.columns.describe(names.index(''))} has no name, and is used as data.")
    return table.T.without(gone_rows).T


def names_rows(columns: Axis, form: Format) -> bool:
    """Whether the first column's own name says that it holds the names of the rows."""
    if columns.names is None or len(columns.names) < 2 or columns.name(0) in form.keep:
        return False
    name = columns.names[0]
    return not name or (form.features_in_rows and IDENTIFIER.fullmatch(name) is not None)


def annotations(columns: Axis, form: Format) -> list[int]:
    """Where a gene lies and how long it is. One such name alone could be a sample's."""
    names = columns.names[:12] if form.features_in_rows and columns.names is not None else []
    found = [i for i, name in enumerate(names) if _ANNOTATION.fullmatch(name)]
    return [i for i in found if len(found) > 2 and names[i] not in form.keep]


def _is_given(cell: str) -> bool:
    return is_number(cell) or is_text(cell)


def _holds_words(cells: list[str], *, first: bool) -> bool:
    """Whether it is mostly words. Only the first column, of names, may have numbers among them."""
    return 2 * sum(map(is_word, cells)) > len(cells) and (first or not any(map(is_number, cells)))


def _convert(table: Table, place: int, top: list[str]) -> None:
    columns, cells = table.columns, table.text[place]
    name = columns.name(place)
    given = repr(name) if columns.all_names().count(name) == 1 else place + 1
    if not top:
        raise ValueError(f"{columns.describe(place)} has no values. Pass --drop {given}.")
    table.values[:, place] = values = [to_number(cell, table.decimal) for cell in cells]
    for row in np.flatnonzero(np.isinf(values))[:1]:
        where, cell = f"{table.rows.describe(row)}, {columns.describe(place)}", cells[row]
        if any(map(is_number, top)):
            raise ValueError(f"{where}: {complaint(cell, table.decimal)}")
        raise ValueError(
            f"{where}: {cell[:40]!r} is not a plain number. "
            f"Correct it, or pass --row-names {given} or --drop {given}."
        )
