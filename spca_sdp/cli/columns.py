"""Which columns of a file are data, which names the rows, and which are left out."""

import unicodedata
from collections.abc import Sequence

from spca_sdp.cli.cells import is_number, is_text, is_word
from spca_sdp.cli.format import Format
from spca_sdp.cli.layout import Row


def assign_columns(
    header: list[str] | None, body: list[Row], form: Format, notes: list[str]
) -> tuple[list[str], list[str], list[int]]:
    """The names of all columns, the names of the rows, and the positions of the data."""
    width = len(body[0].cells)
    names = positions("column", width)
    if header is not None:
        header = _completed(header, body, form)
        names = [normal(name) or fallback for name, fallback in zip(header, names, strict=True)]
    unnamed = [i for i, name in enumerate(header or []) if not name]
    worded = [i for i in range(width) if _holds_words(i, body)]

    label: int | None
    if form.row_names is not None:
        label = _place(form.row_names, names)
    elif (label := _label_column(unnamed, worded, body, form)) is not None:
        notes.append(f"{describe(label, names)} is read as row names.")
    index = positions("row", len(body))
    if label is not None:
        index = [normal(row.cells[label]) or name for row, name in zip(body, index, strict=True)]

    later = index if form.features_in_rows else []  # dropped after transposing
    spacers = [i for i in unnamed if not any(row.cells[i] for row in body)]
    wanted = [i for i in wanted_columns(names, form.drop, later) if i != label and i not in spacers]
    notes += [f"{describe(i, names)} holds text, and is left out." for i in worded if i in wanted]
    wanted = [i for i in wanted if i not in worded]
    if not wanted:
        raise ValueError("no column of numbers is left.")
    for i in wanted:
        _require_numbers(i, names, body)
    if nameless := sorted(set(unnamed) & set(wanted)):
        notes.append(f"column {nameless[0] + 1} has no name, and is used as data.")
    return names, index, wanted


def wanted_columns(names: list[str], dropped: Sequence[str], row_names: list[str]) -> list[int]:
    """The columns that are not dropped. A name among `row_names` is left for the caller."""
    places = {_place(name, names) for name in dropped if normal(name) not in row_names}
    if len(places) == len(names):
        raise ValueError("no column of numbers is left.")
    return [i for i in range(len(names)) if i not in places]


def describe(column: int, names: list[str]) -> str:
    position = f"column {column + 1}"
    return position if names[column] == position else f"{position} ({names[column]!r})"


def positions(kind: str, count: int) -> list[str]:
    return [f"{kind} {number}" for number in range(1, count + 1)]


def normal(name: str) -> str:
    """One spelling for each accent and run of spaces, so that a typed name matches the file's."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def _completed(header: list[str], body: list[Row], form: Format) -> list[str]:
    """R writes no name above its row names, which are text or 1, 2, 3."""
    if len(header) == len(body[0].cells):
        return header
    firsts = [row.cells[0] for row in body]
    counted = firsts == [str(i + 1) for i in range(len(body))]
    if form.row_names is None and not counted and not all(map(is_text, firsts)):
        raise ValueError(
            f"the header has {len(header)} names, but the rows have {len(header) + 1} cells. "
            "If the first column holds row names, pass --row-names 1."
        )
    return ["", *header]


def _label_column(
    unnamed: list[int], worded: list[int], body: list[Row], form: Format
) -> int | None:
    width = len(body[0].cells)
    if width > 1 and (0 in worded or 0 in unnamed):
        return 0
    if worded and (form.covariance or form.features_in_rows):
        return worded[0]
    return 0 if form.covariance and width == len(body) + 1 else None


def _holds_words(column: int, body: list[Row]) -> bool:
    """Whether it is mostly words. Only the first column, of names, may have numbers among them."""
    if column > 0 and any(is_number(row.cells[column]) for row in body):
        return False
    cells = [cell for row in body if is_text(cell := row.cells[column]) or is_number(cell)]
    return 2 * sum(map(is_word, cells)) > len(cells)


def _require_numbers(column: int, names: list[str], body: list[Row]) -> None:
    if any(is_number(row.cells[column]) for row in body):
        return
    given = repr(names[column]) if names.count(names[column]) == 1 else column + 1
    row = next((row for row in body if is_text(row.cells[column])), None)
    if row is None:
        raise ValueError(f"{describe(column, names)} has no values. Pass --drop {given}.")
    raise ValueError(
        f"{describe(column, names)} holds {row.cells[column][:40]!r} (line {row.line}), which is "
        f"not a plain number. Correct it, or pass --row-names {given} or --drop {given}."
    )


def _place(column: str, names: list[str]) -> int:
    """The position of a column given by name, or by number from 1."""
    column = normal(column)
    if names.count(column) > 1:
        raise ValueError(f"several columns are named {column!r}. Give the number of one instead.")
    if column in names:
        return names.index(column)
    if column.isdecimal() and 1 <= int(column) <= len(names):
        return int(column) - 1
    shown = ", ".join(map(repr, names[:5])) + ", ..." * (len(names) > 5)
    raise ValueError(f"there is no column {column!r}. The columns are {shown}.")
