"""Parsing delimited text quickly, in pieces, once its first lines have settled the layout."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from spca_sdp.cli.cells import MISSING, complaint, is_text, to_number
from spca_sdp.cli.format import Format
from spca_sdp.cli.layout import Block, Row, split
from spca_sdp.cli.table import Axis, Table, normal

_HEAD_BYTES, _HEAD_LINES = 2**14, 6
# Before 3.1, pandas loses the last digits unless it is asked not to.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT: dict[str, Any] = {"float_precision": "round_trip"} if _OLD_PANDAS else {}


def read_text(file: BinaryIO, form: Format, notes: list[str], path: Path | None = None) -> Table:
    """Read UTF-8. Given the `path` of these very bytes, pandas can read them on several cores."""
    head, unmarked, line = "", 0, 1
    while unmarked < _HEAD_LINES and (piece := _read(file, 0 if head else _HEAD_BYTES)):
        head += (text := _decoded(piece, line, form))
        line += text.count("\n")
        unmarked += len(re.findall(r'(?m)^"?[^#!"\n]', text))
    block = Block(head.removeprefix("\ufeff"), form, notes)
    cells = _Cells(block, head, form, notes)
    cells.add(block.data(block.first_rows))
    if path:
        start, sizes = file.tell(), [_size(piece, block) for piece in _pieces(file, 2**18)]
        if sizes and not cells.add_plain(path, line, *np.sum(sizes, axis=0), skiprows=line - 1):
            file.seek(start)
    # pandas spends a fixed time on each column of each piece.
    for piece in _pieces(file, 2**23 if block.width < 500 else 2**25):
        count, separators = _size(piece, block)
        if not cells.add_plain(io.BytesIO(piece), line, count, separators):
            rows = split(_decoded(piece, line, form), block.separator, line)
            cells.add(block.data(map(block.trimmed, rows)))
        line += count
    block.finish()
    return cells.table()


def _read(file: BinaryIO, size: int) -> bytes:
    """Whole lines. A quoted cell may go on in the next few."""
    parts = [file.read(size), file.readline()]
    quotes = sum(_count(part, b'"') for part in parts if b'"' in part)
    while quotes % 2 and len(parts) < 6:
        parts.append(file.readline())
        quotes += parts[-1].count(b'"')
    if b"\0" in (piece := b"".join(parts)):
        raise UnicodeError
    return piece


def _pieces(file: BinaryIO, size: int) -> Iterator[bytes]:
    while len(piece := _read(file, size)) >= size:
        yield piece
    # The last lines come apart, so that a footer does not slow the others down.
    cut = piece.rfind(b"\n", 0, -_HEAD_BYTES) + 1
    cut *= piece.count(b'"', cut) % 2 == 0
    yield from filter(None, (piece[:cut], piece[cut:]))


def _decoded(piece: bytes, first: int, form: Format) -> str:
    """The text, with its skipped lines left empty."""
    lines = enumerate(io.TextIOWrapper(io.BytesIO(piece), encoding="utf-8"), first)
    return "".join("\n" if number in form.skip_lines else line for number, line in lines)


def _size(piece: bytes, block: Block) -> tuple[int, int]:
    """How many lines the piece has, and how many separators outside quotation marks."""
    lines = _count(piece, b"\n") + (piece[-1:] != b"\n")
    separators = _count(piece, block.separator.encode())
    if separators != lines * (block.raw_width - 1) and b'"' in piece:
        separators = _count(re.sub(rb'"[^"]*"', b"", piece), block.separator.encode())
    return lines, separators


class _Cells:
    """The rows read so far, piece by piece."""

    def __init__(self, block: Block, head: str, form: Format, notes: list[str]) -> None:
        self.block, self.form, self.notes = block, form, notes
        self.values, self.lines = list[Any](), list[Any]()
        self.text: dict[int, list[pd.Series]] = {i: [] for i in block.text}
        # Another spelling of a gap only sends a piece the slow way.
        seen = {cell for row in block.first_rows for cell in row.cells if cell.lower() in MISSING}
        gaps = list(seen | {"", "NA", *filter(is_text, form.missing_code)})
        text = {block.used.start + i for i in block.text}
        self.options = _EXACT | {
            "sep": r"\s+" if block.separator == " " else block.separator,
            "decimal": block.decimal,
            "engine": "c",
            "keep_default_na": False,
            "skipinitialspace": f"{block.separator} " in head,
        }
        # Either keeps a name such as "NA". The first is slow for many columns, the second for rows.
        if block.width < 500:
            by_column = {i: gaps for i in range(block.raw_width) if i not in text}
            self.options |= {"dtype": dict.fromkeys(text, str), "na_values": by_column}
        else:
            # The space keeps text from matching a gap, and is stripped later.
            self.options |= {"converters": dict.fromkeys(text, "{} ".format), "na_values": gaps}

    def add_plain(self, source: Any, first: int, count: int, separators: int, **more: int) -> bool:
        """Let pandas read these lines, unless one of them needs a closer look."""
        block, lines, skipped = self.block, np.arange(first, first + count), self.form.skip_lines
        left, right = block.used.start, block.used.start + block.width
        # pandas would pad a short row with gaps.
        even = block.separator == " " or separators == count * (block.raw_width - 1)
        if count < 10 or not even or block.held or right > block.raw_width:
            return False
        if skipped and any(line in skipped for line in lines.tolist()):
            return False
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                frame = pd.read_csv(source, header=None, compression=None, **self.options, **more)
        except (ValueError, LookupError):
            return False
        if frame.shape != (count, block.raw_width):
            return False
        if block.separator == " " and frame.iloc[:, -1].replace("", None).isna().any():
            return False
        text = [frame[left + i] for i in block.text]
        for i in block.text:
            frame.isetitem(left + i, np.nan)
        if any(dtype.kind not in "iuf" for dtype in set(frame.dtypes)):
            return False
        numbers = frame.to_numpy(np.float64)
        del frame
        gaps = np.isnan(numbers)
        inside = gaps[:, :left].all() and gaps[:, right:].all()
        if not inside or gaps.all(axis=1).any() or np.isinf(numbers, out=gaps).any():
            return False
        self._store(numbers[:, left:right], text, lines)
        block.last = lines[-1]
        return True

    def add(self, rows: Iterable[Row]) -> None:
        block, form, kept, numbers = self.block, self.form, [], []
        for row in rows:
            values = np.array([to_number(cell, block.decimal) for cell in row.cells])
            values[block.text] = np.nan
            wrong, names = np.isinf(values), [normal(row.cells[i]) for i in block.text]
            words = wrong.any() and not np.isfinite(values).any()
            if names and form.features_in_rows and (words or names[0] in form.aside):
                block.columns.about[names[0]] = np.array(row.cells, object)
                if names[0] not in (*form.aside, *form.drop):
                    self.notes.append(
                        f"line {row.line} ({names[0]!r}) holds text, and is left out."
                    )
            elif wrong.any() and set(names).isdisjoint(form.drop):
                column = int(wrong.argmax())
                others = f" In all, {wrong.sum()} cells of the line are not." * int(wrong.sum() > 1)
                raise ValueError(
                    f"line {row.line}, {block.columns.describe(column)}: "
                    f"{complaint(row.cells[column], block.decimal)}{others} "
                    f"To leave the line out, pass --skip-lines {row.line}."
                )
            else:
                kept.append((row.line, *(row.cells[i] for i in block.text)))
                numbers.append(values)
        if kept:
            lines, *text = zip(*kept, strict=True)
            self._store(np.array(numbers), map(pd.Series, text), np.array(lines))

    def _store(self, numbers: Any, text: Iterable[pd.Series], lines: Any) -> None:
        self.values.append(numbers)
        self.lines.append(lines)
        for pieces, piece in zip(self.text.values(), text, strict=True):
            pieces.append(piece.str.strip())

    def table(self) -> Table:
        if not self.lines:
            raise ValueError("no row of numbers is left.")
        stop = len(lines := np.concatenate(self.lines))
        values = np.empty((stop, self.block.width), order="F")
        while self.values:  # each piece is let go as soon as it is copied
            start = stop - len(self.values[-1])
            values[start:stop], stop = self.values.pop(), start
        rows = Axis("row", np.arange(1, len(lines) + 1), lines=lines)
        text = {i: pd.concat(pieces).astype(str).array for i, pieces in self.text.items()}
        return Table(values, rows, self.block.columns, text, self.block.decimal)


def _count(piece: bytes, byte: bytes) -> int:
    """Several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(piece, np.uint8) == byte[0]))
