"""Finding the table in delimited text: its separator, titles, header and rows."""

import csv
import io
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

from spca_sdp.cli.cells import is_number, is_text

_SAMPLE_ROWS = 60


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def numbers(self) -> int:
        return sum(map(is_number, self.cells))


def find_separator(text: str, skipped: Container[int]) -> str:
    """The separator that splits most rows and leaves the most numbers. A space means any run."""
    numbered = enumerate(io.StringIO(text), start=1)
    kept = (line for number, line in numbered if line.strip() and number not in skipped)
    sample = "".join(islice(kept, _SAMPLE_ROWS))
    numbers: dict[str, int] = {}
    for separator in "\t;|, ":
        rows = list(_rows(sample, separator, (), strict=False))
        splits = 2 * sum(len(row.cells) > 1 for row in rows) > len(rows)
        # Names hold spaces too, so spaces count only where nothing else splits the rows.
        if splits and (separator != " " or not numbers):
            numbers[separator] = sum(row.numbers for row in rows[-10:])
    return max(numbers, key=numbers.__getitem__, default=",")


def split_rows(text: str, separator: str, skipped: Container[int]) -> list[Row]:
    """The rows that hold anything, without the empty columns on either side of them."""
    rows = list(_rows(text, separator, skipped, strict=True))
    if not rows:
        raise ValueError("the file holds no data.")
    left = min(next(i for i, cell in enumerate(row.cells) if cell) for row in rows)
    right = max(
        len(row.cells) - next(i for i, c in enumerate(reversed(row.cells)) if c) for row in rows
    )
    return [Row(row.line, row.cells[left:right]) for row in rows]


def find_table(
    rows: list[Row], header: bool | None, square: bool, notes: list[str]
) -> tuple[list[str] | None, list[Row]]:
    """The header, if there is one, and the rows of data. The header may lack its first cell."""
    later = rows[len(rows) // 2 :]
    if len(rows) > 1 and not any(row.numbers for row in rows):
        raise ValueError("no row holds plain numbers. If this is a table, pass its --sep.")
    width = Counter(len(row.cells) for row in later).most_common(1)[0][0]
    start = _count_titles(rows, width, min(row.filled for row in later))
    titles, (first, *body) = rows[:start], rows[start:]
    if header is None:
        _require_width(first, width, short_allowed=2 * first.numbers < len(first.cells))
        header = len(first.cells) < width or _is_header(first, body, square)
        if not header:
            notes.append(f"line {first.line} is read as data, not as names (see --header).")
    _require_width(first, width, short_allowed=header)
    names, body = (first.cells, body) if header else (None, [first, *body])
    # With no header below it, a "title" of several cells is a damaged header or row.
    for title in titles if not header else []:
        if title.filled > 1 or title.numbers:
            raise ValueError(
                f"line {title.line} has {title.filled} values, but most rows have {width}. "
                f"Correct it, or pass --skip-lines {title.line}."
            )
    if titles:
        lines = f"lines {titles[0].line} to {titles[-1].line}" if start > 1 else None
        notes.append(f"skipped {lines or f'line {titles[0].line}'} as a title.")
    for row in body:
        _require_width(row, width)
    if not body:
        raise ValueError(f"there are no rows of data below the names on line {first.line}.")
    return names, body


def _rows(text: str, separator: str, skipped: Container[int], *, strict: bool) -> Iterator[Row]:
    def prepared(number: int, line: str) -> str:
        if number in skipped:
            return "\n"
        return line.replace("\t", " ").strip() + "\n" if separator == " " else line

    lines = (prepared(*numbered) for numbered in enumerate(io.StringIO(text), start=1))
    # Unlike pandas' reader, this one shows short rows and knows each row's line.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            row = Row(line, [cell.strip() for cell in cells])
            spans_rows = any(cell.count("\n") > 3 for cell in cells if reader.line_num > line)
            if strict and spans_rows:
                raise csv.Error
            line = reader.line_num + 1
            if row.filled:
                yield row
    except csv.Error:
        if strict:
            raise ValueError(
                f"line {line} has an overlong cell. Close its quotation mark, or pass --sep."
            ) from None


def _count_titles(rows: list[Row], width: int, filled: int) -> int:
    """How many rows come before the first that is wide enough to be the header or data."""
    for count, (row, below) in enumerate(pairwise(rows)):
        fits = len(row.cells) in (width - 1, width) and row.filled >= filled - 1
        above_names = not below.numbers and (row.filled < below.filled or width == 1)
        lone = row.filled == 1 and width > 2 and not row.numbers
        if fits and not above_names and not lone:
            return count
        if len(row.cells) > width and below.numbers > row.numbers + 1 and count == 0:
            return count  # a header that is too wide, which the caller reports
    return len(rows) - 1


def _is_header(first: Row, body: list[Row], square: bool) -> bool:
    """Judge the first row by its cells above the columns of numbers."""
    sample = body[:_SAMPLE_ROWS]
    cells = [
        cell
        for i, cell in enumerate(first.cells)
        if any(is_number(row.cells[i]) for row in sample if i < len(row.cells))
    ]
    if not first.numbers or 2 * sum(map(is_text, cells)) > len(cells):
        return True
    if square:
        # One of the first row and the first column must go if the other does, or if it is extra.
        labelled = not is_number(first.cells[0])
        return len(body) == len(first.cells) - labelled
    if first.cells == ["", *map(str, range(len(first.cells) - 1))]:
        return True  # as pandas saves an unnamed table
    if all(map(is_number, cells)) and not _could_be_names(cells):
        return False
    raise ValueError(
        f"line {first.line} could be names or data ({', '.join(first.cells[:4])}, ...). "
        "Pass --header or --no-header."
    )


def _could_be_names(cells: list[str]) -> bool:
    """Years, doses and wavelengths come in order."""
    try:
        values = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return False
    steps = [second - first for first, second in pairwise(values)]
    ordered = bool(steps) and (min(steps) > 0 or max(steps) < 0)
    return ordered and (len(values) >= 6 or all(cell.isdecimal() for cell in cells))


def _require_width(row: Row, width: int, *, short_allowed: bool = False) -> None:
    if len(row.cells) not in (width, width - short_allowed):
        raise ValueError(
            f"line {row.line} has {len(row.cells)} cell(s), but most rows have {width}. "
            f"Correct it, or pass --skip-lines {row.line}."
        )
