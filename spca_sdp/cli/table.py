"""What a file of any format is read into."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from spca_sdp._typing import Indices


@dataclass
class Axis:
    """The rows or the columns of a file, or those of them that are left."""

    kind: str  # "row" or "column"
    numbers: Indices  # counted from 1
    names: Any = None  # an array of text, which may hold blanks
    lines: Indices | None = None
    about: dict[str, Any] = field(default_factory=dict)  # labels, one for each entry

    def name(self, place: int) -> str:
        given = "" if self.names is None else normal(self.names[place])
        return given or f"{self.kind} {self.numbers[place]}"

    def all_names(self) -> list[str]:
        return [self.name(place) for place in range(len(self.numbers))]

    def describe(self, place: int) -> str:
        """As a message gives it: line 5, or column 2 ('age')."""
        if self.lines is not None:
            return f"line {self.lines[place]}"
        position, name = f"{self.kind} {self.numbers[place]}", self.name(place)
        return position if name == position else f"{position} ({name!r})"

    def find(self, given: Iterable[str | None], *, strict: bool = True) -> list[int]:
        """The positions of entries given by name, or by number from 1."""
        wanted, kind = [normal(name) for name in given if name is not None], self.kind
        names, places = self.all_names() if wanted else [], []
        for name in wanted:
            found = [i for i, other in enumerate(names) if other == name]
            if not found and name.isdecimal():
                found = np.flatnonzero(self.numbers == int(name)).tolist()
            if strict and len(found) > 1:
                raise ValueError(f"several {kind}s are named {name!r}. Give the number of one.")
            if strict and not found:
                shown = ", ".join(map(repr, names[:5])) + ", ..." * (len(names) > 5)
                raise ValueError(f"there is no {kind} {name!r}. The {kind}s are {shown}.")
            places += found
        return places

    def take(self, places: Any) -> Self:
        names, lines = (None if a is None else a[places] for a in (self.names, self.lines))
        about = {name: labels[places] for name, labels in self.about.items()}
        return replace(self, numbers=self.numbers[places], names=names, lines=lines, about=about)


@dataclass
class Table:
    """Numbers, dense or sparse. A column that is still `text` has NaN among the `values`."""

    values: Any
    rows: Axis
    columns: Axis
    text: dict[int, Any] = field(default_factory=dict)
    decimal: str = "."

    @classmethod
    def of(cls, values: Any, rows: Any = None, columns: Any = None) -> Self:
        first, second = [
            Axis(kind, np.arange(1, size + 1), None if names is None else np.array(names, object))
            for kind, size, names in zip(
                ("row", "column"), values.shape, (rows, columns), strict=True
            )
        ]
        return cls(values, first, second)

    @property
    def T(self) -> "Table":
        return Table(self.values.T, self.columns, self.rows)

    def without(self, columns: Sequence[int]) -> "Table":
        if not columns:
            return Table(self.values, self.rows, self.columns)
        kept: Any = np.delete(np.arange(self.values.shape[1]), columns)
        if len(kept) == 0:
            raise ValueError(f"no {self.columns.kind} of numbers is left.")
        if kept[-1] - kept[0] < len(kept):
            kept = slice(kept[0], kept[-1] + 1)  # which copies nothing
        return Table(self.values[:, kept], self.rows, self.columns.take(kept))

    def cells(self, column: int) -> Any:
        """One column as text."""
        if column in self.text:
            return self.text[column]
        values = sparse.coo_array(self.values[:, [column]]).toarray()[:, 0]
        return np.array([str(value).removesuffix(".0") for value in values], object)


def normal(name: str) -> str:
    """One spelling for each accent and run of spaces, so that a typed name matches the file's."""
    return " ".join(unicodedata.normalize("NFC", name).split())
