"""What one cell of a text table holds, and turning many of them into numbers."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from spca_sdp._typing import Floats

_NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--", "."}
# 1,234 or 1.234: three decimals, or a thousand and more.
_AMBIGUOUS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,'\u2019\xa0\u202f]\d{3})+(\.\d+)?")


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def is_text(cell: str) -> bool:
    """Whether the cell is neither a number nor a missing value."""
    return not is_number(cell) and cell.lower() not in _MISSING


def is_word(cell: str) -> bool:
    """Whether the cell is text that is surely no measurement, as "12 kg" or "$5" could be."""
    return cell[:1].isalpha() and is_text(cell) and cell.lower() not in ("inf", "infinity")


def to_numbers(
    cells: Sequence[str], separator: str, decimal: str | None, locate: Callable[[int], str]
) -> Floats:
    """Every cell as a finite number, or an error about the first that is not, at `locate(i)`."""
    decimal = decimal or _decimal_mark(cells, separator, locate)
    # Swapping the marks makes the wrong one fail, instead of being read as something else.
    swap = str.maketrans(",.\u2212", ".,-") if decimal == "," else str.maketrans("\u2212", "-")
    plain = decimal == "." and all(map(str.isascii, cells))
    standard = cells if plain else [cell.translate(swap) for cell in cells]
    values = pd.to_numeric(np.array(standard, dtype=object), errors="coerce").astype(np.float64)
    for place in np.flatnonzero(np.isnan(values)).tolist():
        cell = standard[place]
        if _GROUPED.fullmatch(cell) and not _AMBIGUOUS.fullmatch(cell):
            values[place] = float(re.sub(r"[^-\d.]", "", cell))
    wrong = np.flatnonzero(~np.isfinite(values))
    if len(wrong):
        others = f" In all, {len(wrong)} cells are not numbers." if len(wrong) > 1 else ""
        first = int(wrong[0])
        raise ValueError(f"{locate(first)}: {_complaint(cells[first], decimal)}{others}")
    return values


def _decimal_mark(cells: Sequence[str], separator: str, locate: Callable[[int], str]) -> str:
    """The mark that comes last in most cells."""
    marked = {
        mark: [cell for cell in cells if mark in cell and cell.rfind(mark) > cell.rfind(other)]
        for mark, other in [(".", ","), (",", ".")]
    }
    mark = "," if len(marked[","]) > len(marked["."]) else "."
    # A point is in doubt only among semicolons, which go with decimal commas.
    doubtful = marked[mark] and (mark == "," or separator == ";")
    if doubtful and all(map(_AMBIGUOUS.fullmatch, marked[mark])):
        cell = marked[mark][0]
        raise ValueError(
            f"{locate(cells.index(cell))}: {cell!r} could have three decimals or a thousands "
            f"separator. Pass --decimal '{mark}', or save the file without thousands separators."
        )
    return mark


def _complaint(cell: str, decimal: str) -> str:
    if cell.lower() in _MISSING:
        shown = f" ({cell!r})" if cell else ""
        return f"a value is missing{shown}. Fill it in, or use --skip-lines or --drop."
    if _AMBIGUOUS.fullmatch(cell):
        return f"{cell!r} has a thousands separator or the wrong decimal mark. Write it without."
    if is_number(cell) and ("," if decimal == "." else ".") in cell:
        return f"{cell!r} does not use the decimal mark '{decimal}' (see --decimal)."
    return f"{cell[:40]!r} is not a finite number. Correct it, or use --skip-lines or --drop."
