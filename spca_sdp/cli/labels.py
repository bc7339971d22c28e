"""Spotting numbers that are not measurements, in a row or in a column alike."""

import re
from collections.abc import Container

import numpy as np

from spca_sdp._typing import Floats, Mask
from spca_sdp.cli.cells import DATE
from spca_sdp.cli.table import Table

IDENTIFIER = re.compile(
    r"(?i)#|no\.?|nr\.?|(.*[ _.-])?id(_ref)?|.+(?-i:[a-z]I[Dd])|row\.?names?|index|idx|unnamed: \d+"
    r"|(row|sample|subject|patient|participant|respondent|case|obs|gene|probe|entrez(.?gene)?)"
    r"[ _.]?(id|no\.?|number)?"
)
_LABEL = re.compile(IDENTIFIER.pattern + "|date|label|class|target|group|cluster|batch")
_NO_SAMPLE = re.compile(_LABEL.pattern + "|(gene.?)?length|.*:")
_SUMMARY = re.compile(r"(?i)(grand )?totals?:?|sum|mean|average")


def check_columns(table: Table, kept: Container[str], notes: list[str], *, samples: bool) -> None:
    """Stop at a feature, or at one of the outer samples, that is no data. Note one in doubt."""
    count, axis = table.values.shape[1], table.columns
    near = np.unique(np.r_[: min(count, 200), count - 1]) if samples else np.arange(count)
    values = table.values[: max(20, 50_000 // len(near)), near]
    top = table.values[: max(5, 50_000 // count)]
    whole = ~np.any(values % 1 > 0, axis=0) & (np.isfinite(values).mean(axis=0) > 0.5)
    names = [axis.name(place) for place in near]
    for i, (place, name, column) in enumerate(zip(near, names, values.T, strict=True)):
        last, unnamed = place == count - 1, place == 0 and table.rows.names is None
        edge, sure = place == 0 or last, True
        if name in kept or (samples and i >= 8 and not last):
            continue
        if last and (_SUMMARY.fullmatch(name) or (count > 3 and _sums_the_rest(top))):
            doubt, sure = "totals or means of the others", samples
        elif samples and _is_no_sample(i, values, names, whole, unnamed):
            doubt = "a label or a code, and not a sample"
        elif samples or not whole[i]:
            continue
        elif _counts(column := table.values[:, 0] if place == 0 else column, first=place == 0):
            span = f"{table.values[:, place].min():.0f} to {table.values[:, place].max():.0f}"
            doubt = f"{table.rows.kind} numbers ({span})"
        # Among many counts, of words for instance, such a name is only a name.
        elif _LABEL.fullmatch(name) and (edge or whole.sum() <= 20):
            doubt = "a label or an identifier"
        elif (len(column) >= 6 and all(np.diff(column) > 0)) or (
            edge and _unlike(i, values, whole)
        ):
            doubt, sure = "a label", False
        else:
            continue
        subject, out = repr(name), f"--drop {name!r}"
        if axis.lines is not None and samples:
            subject, out = axis.describe(place), f"--skip-lines {axis.lines[place]}"
        remedy = f"Pass {out} to leave it out, or --keep {name!r} if it is data."
        flag = f"--row-names {name!r}" if axis.kind == "column" else "--header"
        if unnamed and (axis.kind == "column" or axis.lines is not None):
            remedy += f" If it holds names, pass {flag}."
        if sure:
            raise ValueError(f"{subject} looks like {doubt}. {remedy}")
        notes.append(f"{subject} is used as data, but could be {doubt}. {remedy}")


def _is_no_sample(i: int, values: Floats, names: list[str], whole: Mask, unnamed: bool) -> bool:
    """Samples are alike, so one with another kind of name and of values is something else."""
    column, name, others = values[:, i], names[i], names[:i] + names[i + 1 :]
    if len(others) < 2 or name in others:
        return False
    odd = not re.search(r"\d", name) and np.mean([bool(re.search(r"\d", n)) for n in others]) > 0.7
    undated = odd and all(map(DATE.search, others[-3:]))
    if not whole[i] or (levels := len(np.unique(column))) == 1:
        return bool(undated)
    keys = unnamed and levels == len(column) > 3
    unlike = _unlike(i, values, whole) or (len(column) >= 6 and _counts(column, first=i == 0))
    return bool(_NO_SAMPLE.fullmatch(name) or undated or sum([odd, keys, unlike]) >= 2)


def _counts(column: Floats, *, first: bool) -> bool:
    """Whether it counts up in ones. In the first column, three rows or a shuffled count will do."""
    steps = np.diff(np.sort(column) if first and len(column) >= 8 else column)
    return len(column) >= (3 if first else 6) and bool(np.all(steps == 1))


def _sums_the_rest(values: Floats) -> bool:
    sums = np.nansum(values[:, :-1], axis=1)
    return bool(np.count_nonzero(sums) > 1 and np.allclose(sums, values[:, -1], rtol=1e-4, atol=0))


def _unlike(i: int, values: Floats, whole: Mask) -> bool:
    """Whether these whole numbers are a few classes, or codes, where the others are not."""
    if len(whole) < 3:
        return False
    levels, others = len(np.unique(values[:, i])), np.delete(np.arange(len(whole)), i)[:50]
    if whole.mean() < 0.5:
        return i == 0 or levels <= 20 or levels == len(values)
    usual = np.median([len(np.unique(values[:, other])) for other in others])
    sizes = np.median(np.abs(np.nan_to_num(values[:, [i, *others]])), axis=0) + 1
    apart = sizes[0] > 5 * sizes[1:].max() or 5 * sizes[0] < sizes[1:].min()
    return bool(apart or 4 * levels <= usual or levels == len(values) >= 4 * usual)
