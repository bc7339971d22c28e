"""Many solves that behave as one call: one time limit, one progress bar, each warning once."""

import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from spca_sdp._clock import Clock
from spca_sdp._reporting import ConvergenceWarning, progress_bar, warn


class Repeats:
    """A `with` block that yields the options for each of `count` solves, which are `things`."""

    def __init__(self, count: int, things: str, options: Mapping[str, Any]) -> None:
        self._count, self._things, self._options = count, things, options
        self._clock = Clock(options.get("time_limit"))
        self._catcher = warnings.catch_warnings(record=True)

    def __enter__(self) -> Iterator[dict[str, Any]]:
        self._bar = progress_bar(self._things, total=self._count, disable=self._count < 2 or None)
        self._caught = self._catcher.__enter__()
        warnings.simplefilter("always")
        return self._shares()

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        self._catcher.__exit__(kind, error, traceback)
        self._bar.close()
        if error is None:
            self._warn_once()

    def _shares(self) -> Iterator[dict[str, Any]]:
        for left in range(self._count, 0, -1):
            options = dict(self._options)
            if math.isfinite(self._clock.remaining):
                options["time_limit"] = self._clock.remaining / left
            yield options
            self._bar.update()

    def _warn_once(self) -> None:
        raised = [(str(warning.message), warning.category) for warning in self._caught]
        stopped = [message for message, kind in raised if issubclass(kind, ConvergenceWarning)]
        if stopped:
            message = stopped[0]
            if self._count > 1:
                reason = message.rpartition("The first: ")[2]  # repeats can be nested
                where = f"In {len(stopped)} of {self._count} {self._things}"
                message = f"{where} a solve stopped early. The first: {reason}"
            warn(message, ConvergenceWarning)
        for message, kind in dict.fromkeys(raised):
            if not issubclass(kind, ConvergenceWarning):
                warn(message, kind)
