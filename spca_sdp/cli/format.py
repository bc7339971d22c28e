"""The flags that describe a file."""

from collections.abc import Container, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Format:
    """What the flags say about the file. None leaves the matter to the file itself."""

    covariance: bool = False
    features_in_rows: bool = False
    row_names: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    aside: Sequence[str] = ()  # what describes the samples: weights, covariates, colours
    missing: str = "raise"
    missing_code: Sequence[str] = ()
    sheet: str | None = None
    header: bool | None = None
    skip_lines: Container[int] = ()
    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
