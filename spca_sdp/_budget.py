"""The time budget of one call, which also keeps its progress line alive."""

import copy
import math
import time
from typing import Any, Self

from spca_sdp._checks import check_number
from spca_sdp._reporting import progress_bar

FLOPS = 3e10  # a cautious rate, used only to skip a step that cannot be cut short and would overrun


class OutOfTimeError(Exception):
    """Abandons a step that has no partial result. It never reaches the user."""


class Budget:
    """Counts down `time_limit` seconds. Inside a `with` block it shows progress on long work."""

    def __init__(self, time_limit: float | None = None, description: str = "") -> None:
        unlimited = time_limit is None or time_limit == math.inf
        seconds = math.inf if unlimited else check_number("time_limit", time_limit)
        self._end = time.perf_counter() + seconds
        self._description = description
        self._bar: Any = None

    def __enter__(self) -> Self:
        self._bar = progress_bar(
            self._description, bar_format="{desc}: {elapsed}{postfix}", miniters=0
        )
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.close()

    @property
    def remaining(self) -> float:
        return max(self._end - time.perf_counter(), 0.0)

    def expired(self) -> bool:
        if self._bar is not None:
            self._bar.update(0)
        return time.perf_counter() >= self._end

    def require(self, seconds: float = 0.0) -> None:
        """Raise `OutOfTimeError` unless more than `seconds` are left."""
        if self.expired() or self.remaining < seconds:
            raise OutOfTimeError

    def portion(self, fraction: float, grace: float = 0.0) -> Self:
        """A clock that ends after `fraction` of the time left, plus `grace` seconds."""
        part = copy.copy(self)
        now = time.perf_counter()
        part._end = min(now + fraction * (self._end - now), self._end) + grace
        return part

    def report(self, status: str) -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(status, refresh=False)
