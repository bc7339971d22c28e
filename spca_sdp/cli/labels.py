"""Spotting numbers that are not measurements: row numbers, identifiers, classes and totals."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from spca_sdp._typing import Floats, Mask

_LABEL = re.compile(
    r"#|no\.?|nr\.?|(.*[ _.-])?id|(row|sample|subject|patient|case|obs)[ _.]?(id|no\.?|number)?"
    r"|row\.?names?|index|idx|unnamed: \d+|label|class|target|group|cluster|batch",
    re.IGNORECASE,
)
_SUMMARY = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)


def check_columns(table: pd.DataFrame, kept: set[str], notes: list[str]) -> None:
    """Stop at a column that is surely a label, and note one that may be."""
    values = table.to_numpy()
    whole = (values % 1 == 0).all(axis=0)
    for place in np.flatnonzero(whole).tolist():
        name, column = table.columns[place], values[:, place]
        if name in kept:
            continue
        remedy = f"Pass --drop {name!r} to leave it out, or --keep {name!r} if it is data."
        if _numbers_the_rows(column, first=place == 0):
            span = f"{column.min():.0f} to {column.max():.0f}"
            raise ValueError(f"{name!r} looks like row numbers ({span}). {remedy}")
        at_edge = place in (0, len(whole) - 1)
        # Among many counts, of words for instance, such a name is only a name.
        if _LABEL.fullmatch(name) and (at_edge or whole.sum() <= 20):
            raise ValueError(f"{name!r} looks like a label or an identifier. {remedy}")
        rising = len(column) >= 6 and np.all(np.diff(column) > 0)
        if rising or (at_edge and _unlike_the_rest(values, place, whole)):
            notes.append(f"{name!r} is used as data, but could be a label. {remedy}")


def ends_in_totals(table: pd.DataFrame) -> bool:
    """Whether the last row is named like a summary, or is the sum of the others."""
    values = table.to_numpy()
    telling = len(values) > 3 and np.count_nonzero(values[-1]) > 1
    totals = telling and np.allclose(values[:-1].sum(axis=0), values[-1], rtol=1e-4, atol=0)
    return bool(totals or _SUMMARY.fullmatch(table.index[-1]))


def distinct(names: list[str], notes: list[str]) -> list[str]:
    """Number the second and later uses of a name, as in "a (2)"."""
    taken, seen, result = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    if changed := [new for old, new in zip(names, result, strict=True) if old != new]:
        notes.append(f"{len(changed)} repeated name(s) got a number, such as {changed[0]!r}.")
    return result


def _numbers_the_rows(column: Floats, *, first: bool) -> bool:
    """Whether it counts up in ones. In the first column, three rows or a shuffled count will do."""
    steps = np.diff(np.sort(column) if first and len(column) >= 8 else column)
    return len(column) >= (3 if first else 6) and bool(np.all(steps == 1))


def _unlike_the_rest(values: Floats, place: int, whole: Mask) -> bool:
    """Whether it has a few classes or all-different codes, where the other columns do not."""
    if len(whole) < 3:
        return False
    levels = len(np.unique(values[:, place]))
    if whole.mean() < 0.5:
        return place == 0 or levels <= 20 or levels == len(values)
    others = np.delete(np.arange(len(whole)), place)[:50]
    usual = np.median([len(np.unique(values[:, other])) for other in others])
    return bool(4 * levels <= usual or (levels == len(values) and levels >= 4 * usual))
