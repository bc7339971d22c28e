"""What one cell of a text table holds."""

import math
import re
from collections.abc import Sequence

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--", "."}
DATE = re.compile(r"\d[-/.]\w+[-/.]\d|\b(19|20)\d\d[-/ QMW]+\d|[A-Za-z]{3}\W+(19|20)\d\d\b")
_PLAIN = r"[-+\u2212]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?"
_GROUPED = r"[-+\u2212]?[1-9]\d{0,2}([%s'\u2019 \xa0\u202f]\d{3})+([%s]\d+)?"
_NUMBER = re.compile(f"{_PLAIN}|{_GROUPED % ('.,', '.,')}")
_THOUSANDS = re.compile(_GROUPED % (",", "."))
# 1,234 or 1.234: three decimals, or a thousand and more.
_AMBIGUOUS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")
_QUANTITY = re.compile(r"\W{0,3}\d[\d.,]*(\s.*|[^\d_]*)|\d\d?/\d\d?|[-+]?inf(inity)?", re.I)
# Swapping the marks makes the wrong one fail, instead of being read as something else.
_TO_POINT = {".": str.maketrans("\u2212", "-"), ",": str.maketrans(",.\u2212", ".,-")}


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def is_text(cell: str) -> bool:
    """Whether the cell is neither a number nor a missing value."""
    return not is_number(cell) and cell.lower() not in MISSING


def is_word(cell: str) -> bool:
    """Whether the cell is text that is surely no measurement, as "12 kg" or "$5" could be."""
    return is_text(cell) and (not _QUANTITY.fullmatch(cell) or bool(DATE.search(cell)))


def to_number(cell: str, decimal: str) -> float:
    """The cell's value: NaN if it is missing, and infinity if it cannot be read."""
    if not is_number(cell):
        return math.nan if cell.lower() in MISSING else math.inf
    plain = cell if decimal == "." and cell.isascii() else cell.translate(_TO_POINT[decimal])
    try:
        return float(plain)
    except ValueError:
        grouped = _THOUSANDS.fullmatch(plain) and not _AMBIGUOUS.fullmatch(plain)
        return float(re.sub(r"[^-\d.]", "", plain)) if grouped else math.inf


def either_mark(cell: str) -> float:
    """`to_number` where the file's decimal mark is not known, or need not be the one typed."""
    return to_number(cell.replace(",", "."), ".")


def decimal_mark(cells: Sequence[str], separator: str) -> tuple[str, str | None]:
    """The mark that comes last in most cells, and a cell that leaves it in doubt, if all do."""
    marked = {
        mark: [cell for cell in cells if cell.rfind(mark) > cell.rfind(other) and is_number(cell)]
        for mark, other in [(".", ","), (",", ".")]
    }
    # Semicolons go with decimal commas, and only among them is a point in doubt.
    mark = max(",." if separator == ";" else ".,", key=lambda mark: len(marked[mark]))
    doubtful = (mark == "," or separator == ";") and all(map(_AMBIGUOUS.fullmatch, marked[mark]))
    return mark, next(iter(marked[mark]), None) if doubtful else None


def complaint(cell: str, decimal: str) -> str:
    if _AMBIGUOUS.fullmatch(cell):
        return f"{cell!r} has a thousands separator or the wrong decimal mark (see --decimal)."
    if is_number(cell) and ("," if decimal == "." else ".") in cell:
        return f"{cell!r} does not use the decimal mark '{decimal}' (see --decimal)."
    return f"{cell[:40]!r} is not a finite number. Correct it, or use --missing-code or --drop."
