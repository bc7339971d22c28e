"""Finding the one rectangular block in text. The lines outside it are comments."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import compress, pairwise, takewhile

import numpy as np

from spca_sdp.cli.cells import decimal_mark, either_mark, is_number, is_text
from spca_sdp.cli.columns import annotations, names_rows
from spca_sdp.cli.format import Format
from spca_sdp.cli.table import Axis


class Row:
    def __init__(self, line: int, cells: list[str]) -> None:
        self.line, self.cells, self.marked = line, cells, cells[0].startswith(("#", "!"))
        self.filled, self.numbers = len(cells) - cells.count(""), sum(map(is_number, cells))


def split(text: str, separator: str, first: int = 1) -> Iterator[Row]:
    """The rows that hold anything. A space as the separator means any run of blanks."""
    lines = (x.replace("\t", " ").strip() if separator == " " else x for x in text.split("\n"))
    # Unlike pandas' reader, this one shows short rows and knows each row's line.
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    done = 0
    try:
        for cells in reader:
            if reader.line_num - done > 4:
                raise csv.Error
            if any(cells := [cell.strip() for cell in cells]):
                yield Row(first + done, cells)
            done = reader.line_num
    except csv.Error:
        advice = "Close its quotation mark, or pass --sep."
        raise ValueError(f"line {first + done} has an overlong cell. {advice}") from None


def find_separator(text: str) -> str:
    """The separator that splits most of the later lines, and leaves the most numbers."""
    lines = [line[:2000] for line in text.split("\n") if line.strip()]
    lines = ([line for line in lines if line.lstrip('"')[:1] not in "#!"] or lines)[-60:]
    numbers: dict[str, int] = {}
    for separator in "\t;|, ":
        rows = [row for line in lines for row in split(line, separator)]
        splits = 2 * sum(len(row.cells) > 1 for row in rows) > len(rows)
        # Names hold spaces too, so spaces count only where nothing else gives numbers.
        if splits and (separator != " " or not any(numbers.values())):
            numbers[separator] = sum(row.numbers for row in rows)
    return max(numbers, key=numbers.__getitem__, default=",")


class Block:
    """The table's shape, as the first lines show it."""

    def __init__(self, head: str, form: Format, notes: list[str]) -> None:
        if head.startswith("%%MatrixMarket"):
            raise ValueError("this is a Matrix Market file. Give it the suffix .mtx.")
        self.form, self.notes, self.separator = form, notes, form.sep or find_separator(head)
        if not (rows := list(split(head, self.separator))):
            raise ValueError("the file holds no data.")
        self.raw_width = len(rows[-1].cells)
        used = {i for row in rows for i, cell in enumerate(row.cells) if cell}
        self.used = slice(min(used), max(used) + 1)
        header, start = self._find_start(list(map(self.trimmed, rows)))
        self.first_rows, self.held, self.last = rows[start:], list[Row](), 0
        self.comments = [row.line for row in rows[:start] if row is not header]
        body = [row for row in rows[start:] if len(row.cells) == self.width and row.numbers]
        self.columns = Axis("column", np.arange(1, self.width + 1))
        if header:
            self.columns.names = np.array(self._names(header, body), object)
        else:
            notes.append(f"line {rows[start].line} is read as data, not as names (see --header).")

        # These columns stay text, until all their cells can be judged.
        wanted = self.columns.find([*form.drop, *form.aside, form.row_names], strict=False)
        wanted += [0] * names_rows(self.columns, form) + annotations(self.columns, form)
        columns = list(zip(*(row.cells for row in body), strict=True))
        worded = (sum(map(is_number, cells)) <= sum(map(is_text, cells)) for cells in columns)
        self.text = sorted({*wanted, *compress(range(self.width), worded)})
        cells = [cell for column in columns for cell in column]
        mark, doubt = decimal_mark(cells, self.separator)
        if doubt and not form.decimal:
            column, row = divmod(cells.index(doubt), len(body))
            raise ValueError(
                f"line {body[row].line}, {self.columns.describe(column)}: {doubt!r} could have "
                f"three decimals or a thousands separator. Pass --decimal '{mark}', or save the "
                "file without thousands separators."
            )
        self.decimal = form.decimal or mark

    def trimmed(self, row: Row) -> Row:
        """The row without the empty columns on either side of the table, or codes for gaps."""
        if len(cells := row.cells[self.used]) - cells.count("") == row.filled:
            row.cells = cells
        if codes := list(filter(is_text, self.form.missing_code)):
            row.cells = ["NA" if cell in codes else cell for cell in row.cells]
        return row

    def data(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows of data among these. One that could be a footer is held until more follow."""
        for row in rows:
            fits = len(row.cells) == self.width
            comment = row.marked and (not fits or row.filled == 1)
            self.comments += [row.line] * comment
            self.held += [row] * (not comment)
            if fits and not comment and (row.numbers or 2 * row.filled > self.width + 1):
                yield from map(self._fitting, self.held)
                self.held, self.last = [], row.line

    def finish(self) -> None:
        """Name the comments. A short line of numbers that touches the block is none."""
        for row in self.held[:1]:
            if row.line == self.last + 1 and 2 * row.numbers >= row.filled:
                self._fitting(row)
        if lines := sorted(self.comments + [row.line for row in self.held]):
            runs = np.split(lines, np.flatnonzero(np.diff(lines) > 1) + 1)
            spans = ", ".join(f"{run[0]}" + f" to {run[-1]}" * (len(run) > 1) for run in runs[:9])
            shown = f"line{'s' * (len(lines) > 1)} {spans}{', ...' * (len(runs) > 9)}"
            self.notes.append(f"skipped {shown}, outside the table.")

    def _fitting(self, row: Row) -> Row:
        if len(row.cells) != self.width:
            raise ValueError(
                f"line {row.line} has {len(row.cells)} cell(s), but most rows have {self.width}. "
                f"Correct it, or pass --skip-lines {row.line}."
            )
        return row

    def _find_start(self, rows: list[Row]) -> tuple[Row | None, int]:
        """Set the width. Return the header, if there is one, and the place of the next row."""
        # Marked lines down to a lone marker, as in GEO's files, may look like rows of data.
        marked = enumerate(takewhile(lambda row: row.marked, rows), start=1)
        top, form = max((place for place, row in marked if row.filled == 1), default=0), self.form
        if not (numeric := [row for row in rows[top:] if row.numbers]):
            cause = "no row holds plain numbers" if len(rows) > 1 else "there are no rows of data"
            raise ValueError(f"{cause}. If this is a table, pass its --sep.")
        if form.covariance and all(len(a.cells) < len(b.cells) for a, b in pairwise(numeric[1:])):
            for row in numeric:  # a lower triangle
                row.cells += [""] * (len(numeric[-1].cells) - len(row.cells))
        widths = Counter(len(row.cells) for row in reversed(numeric) for _ in range(row.numbers))
        self.width = width = widths.most_common(1)[0][0]
        numeric = [row for row in numeric if len(row.cells) == width]
        most = max(row.numbers for row in numeric)
        full = rows.index(next(row for row in numeric if 2 * row.numbers > most))
        measured = [i for i in range(width) if any(is_number(row.cells[i]) for row in numeric)]

        # The header is the line above the numbers that names most of their columns.
        named = {row.line: self._count_names(row, measured) for row in rows[top:full]}
        best = max(named.values(), default=0)
        if form.header is not False and 2 * best > len(measured):
            # Of two such lines together, the second holds units or labels.
            lines = [line for line in named if named[line] == best]
            line = max(n for n in lines if n - 1 not in lines or width < 2)
            return rows[place := [row.line for row in rows].index(line)], place + 1
        start = rows.index(numeric[0])
        above = rows[start - 1] if start and not rows[start - 1].marked else None
        if form.header and above and len(above.cells) == width - 1:
            return above, start
        if form.header or (form.header is None and self._starts_with_names(numeric, measured)):
            return rows[start], start + 1
        if above and (above.numbers or above.filled > 1):  # a damaged header or row
            self._fitting(above)
            raise ValueError(
                f"line {above.line} has no numbers, and is not read as the names of the columns. "
                f"Correct it, or pass --skip-lines {above.line}."
            )
        return None, start

    def _count_names(self, row: Row, measured: list[int]) -> int:
        if row.cells[0] == "#" and len(row.cells) == self.width + 1:
            del row.cells[0]  # as NumPy writes a header
        short = self.width - len(row.cells)  # R writes no name above its row names
        fits = short == 0 or (short == 1 and not row.marked and row.filled > min(1, self.width - 2))
        return sum(is_text(row.cells[i - short]) for i in measured if i >= short) if fits else 0

    def _starts_with_names(self, rows: list[Row], measured: list[int]) -> bool:
        """Whether a first row with numbers in it is the header."""
        first = rows[0].cells
        if first == ["", *map(str, range(len(first) - 1))] or (not first[0] and 0 not in measured):
            return True  # as pandas saves a table
        if self.form.covariance:  # it is square without its names
            return len(rows) - 1 == len(first) - (not is_number(first[0]))
        cells = [first[i] for i in measured]
        values = [either_mark(cell) for cell in cells]
        # Years, doses and wavelengths come in order.
        ordered = {(a < b) - (a > b) for a, b in pairwise(values)} in ({1}, {-1})
        gaps = self.form.missing != "raise" and not any(map(is_text, cells)) and first[0]
        telling = len(cells) >= 6 or "".join(cells).isdecimal()
        if (gaps or all(map(is_number, cells))) and not (ordered and telling):
            return False
        shown = f"line {rows[0].line} could be names or data ({', '.join(first[:4])}, ...)"
        raise ValueError(f"{shown}. Pass --header or --no-header.")

    def _names(self, header: Row, body: list[Row]) -> list[str]:
        if not body:
            raise ValueError(f"there are no rows of data below the names on line {header.line}.")
        firsts, short = [row.cells[0] for row in body], len(header.cells) < self.width
        named = firsts == [str(i + 1) for i in range(len(body))] or all(map(is_text, firsts))
        if short and not named and self.form.row_names is None:
            raise ValueError(
                f"the header has {self.width - 1} names, but the rows have {self.width} cells. "
                "If the first column holds row names, pass --row-names 1."
            )
        return [""] * short + [re.sub(r"^#\s*(?=\S)", "", header.cells[0]), *header.cells[1:]]
