"""The pass over X'X, which lists the large off-diagonal entries of S in bounded memory."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from spca_sdp._budget import Budget
from spca_sdp._threads import blas_threads
from spca_sdp._typing import Floats, Indices, Mask
from spca_sdp.covariance.operators import Operator

MAX_ENTRIES = 5_000_000
_TILE_ROWS, _TILE_COLUMNS = 512, 1024  # a float32 tile of this size stays in cache

_Found = tuple[Indices, Indices, Floats]


@dataclass(frozen=True)
class LargeEntries:
    """Each unordered pair of features whose covariance may exceed `level` in magnitude.

    `values` are rounded away from zero, so they never understate a float64 entry.
    """

    level: float
    rows: Indices
    columns: Indices
    values: Floats

    def above(self, level: float) -> "LargeEntries":
        if level <= self.level:
            return self
        keep = np.flatnonzero(np.abs(self.values) > level)
        return LargeEntries(level, self.rows[keep], self.columns[keep], self.values[keep])

    def partners(self, features: Indices, size: int) -> Mask:
        """Which of all `size` features share an entry with one of `features`."""
        given, found = np.zeros(size, dtype=bool), np.zeros(size, dtype=bool)
        given[features] = True
        found[self.columns[given[self.rows]]] = found[self.rows[given[self.columns]]] = True
        return found


def large_entries(
    operator: Operator, level: float, clock: Budget, *, fast: bool = True, limit: int = MAX_ENTRIES
) -> LargeEntries:
    """List the entries above `level`, raising the level if there are more than `limit`.

    With `fast`, dense data is multiplied in float32, and the worst-case error is added to every
    magnitude. Raises `OutOfTimeError` when the clock runs out.
    """
    clock.require()
    scan = _Scan(operator, level, fast, limit)
    with blas_threads(serial=True) as threads:
        if threads == 1 or operator.size <= _TILE_COLUMNS:
            for tile in scan.tiles():
                clock.require()
                scan.add(scan.read(*tile))
        else:
            with ThreadPoolExecutor(threads) as pool:
                pending: deque[Future[_Found]] = deque()
                for tile in scan.tiles():
                    clock.require()
                    pending.append(pool.submit(scan.read, *tile))
                    if len(pending) > threads:
                        scan.add(pending.popleft().result())
                for future in pending:
                    scan.add(future.result())
    rows, columns, values = scan.merge()
    return LargeEntries(scan.level, scan.order[rows], scan.order[columns], values)


class EntryCache:
    """The result of the pass over X'X, redone only when a lower level is needed."""

    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self.entries: LargeEntries | None = None
        self.margin = 0.9  # a pass goes this far below the level, so that later calls can reuse it
        self.floor = 0.0  # the lowest level that fits in memory, once that is known

    def down_to(self, level: float, clock: Budget) -> LargeEntries:
        if self.entries is None or (level < self.entries.level and self.floor == 0):
            self.entries = large_entries(self._operator, self.margin * level, clock)
            if self.entries.level > self.margin * level:
                self.floor = self.entries.level
        return self.entries


class _Scan:
    """One pass over the upper triangle, with the features in order of falling variance."""

    def __init__(self, operator: Operator, level: float, fast: bool, limit: int) -> None:
        self.order = np.argsort(-operator.envelope, kind="stable").astype(np.int32)
        self.envelope = operator.envelope[self.order]
        self.reader, self.error = operator.tiles(self.order, fast=fast)
        self.level, self.limit = level, limit
        self.found: list[_Found] = [(self.order[:0], self.order[:0], np.zeros(0))]
        self.count = 0

    def tiles(self) -> Iterator[tuple[slice, slice]]:
        """The tiles in which Cauchy-Schwarz does not already rule out a large entry."""
        size, start = len(self.envelope), 0
        while start < size and self.envelope[start] ** 2 > self.level:
            reach = int(np.count_nonzero(self.envelope[start] * self.envelope > self.level))
            # In large sparse data the first features are dense, and a full tile of them is slow.
            height = _TILE_ROWS if size <= 16 * _TILE_COLUMNS else min(16 + start, _TILE_ROWS)
            stop = min(start + height, reach)
            for first in range(start, reach, _TILE_COLUMNS):
                rivals = self.envelope[start:stop] * self.envelope[first] > self.level
                rows = slice(start, start + np.count_nonzero(rivals))
                yield rows, slice(first, min(first + _TILE_COLUMNS, reach))
            start = stop

    def read(self, rows: slice, columns: slice) -> _Found:
        tile, level = self.reader(rows, columns), self.level
        # The absolute term covers float32 underflow; the factor, rounding of the threshold.
        underflow = 1e-30 if self.error else 0.0
        worst = self.error * self.envelope[rows.start] * self.envelope[columns.start] + underflow
        hits = np.flatnonzero(np.abs(tile) >= float(level * (1 - 1e-6) - worst))
        i, j = np.divmod(hits.astype(np.int32), np.int32(tile.shape[1]))
        i, j = i + np.int32(rows.start), j + np.int32(columns.start)
        values = tile.ravel()[hits].astype(np.float64)
        values += np.copysign(self.error * self.envelope[i] * self.envelope[j] + underflow, values)
        keep = (i < j) & (np.abs(values) > level)
        return i[keep], j[keep], values[keep]

    def add(self, found: _Found) -> None:
        self.found.append(found)
        self.count += len(found[2])
        if self.count > 1.5 * self.limit:
            self.merge()

    def merge(self) -> _Found:
        """Join what was found, and keep the `limit` largest entries."""
        rows, columns, values = (np.concatenate(part) for part in zip(*self.found, strict=True))
        self.found.clear()
        magnitudes = np.abs(values)
        if (surplus := len(values) - self.limit) > 0:
            self.level = max(self.level, float(np.partition(magnitudes, surplus - 1)[surplus - 1]))
        keep = magnitudes > self.level
        self.found.append((rows[keep], columns[keep], values[keep]))
        self.count = int(np.count_nonzero(keep))
        return self.found[0]
