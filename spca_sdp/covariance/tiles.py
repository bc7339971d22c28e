"""Reading the upper triangle of S tile by tile, in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeAlias, TypeVar

import numpy as np

from spca_sdp._budget import require
from spca_sdp._threads import blas_threads
from spca_sdp.covariance.operators import Operator

ROWS, COLUMNS = 512, 1024  # a float32 tile of this size stays in cache

Tile: TypeAlias = tuple[slice, slice]
Result = TypeVar("Result")


class Tiles:
    """S with the features in `order` of falling variance.

    `read` gives a new array for a tile. With `fast`, data is multiplied in float32, and entry
    (i, j) may be off by a further ``error * envelope_i * envelope_j``.
    """

    def __init__(self, operator: Operator, *, fast: bool) -> None:
        self.order = np.argsort(-operator.envelope, kind="stable").astype(np.int32)
        self.envelope = operator.envelope[self.order]
        self.read, self.error = operator.reader(self.order, fast=fast)

    def above(self, threshold: Callable[[], float]) -> Iterator[Tile]:
        """The tiles in which Cauchy-Schwarz leaves room for an entry above a rising threshold."""
        size, start = len(self.envelope), 0
        while start < size and self.envelope[start] ** 2 > (least := threshold()):
            reach = int(np.count_nonzero(self.envelope[start] * self.envelope > least))
            # In large sparse data the first features are dense, and a full tile of them is slow.
            stop = min(start + (ROWS if size <= 16 * COLUMNS else min(16 + start, ROWS)), reach)
            for first in range(start, reach, COLUMNS):
                rivals = self.envelope[start:stop] * self.envelope[first] > least
                rows = slice(start, start + int(np.count_nonzero(rivals)))
                yield rows, slice(first, min(first + COLUMNS, reach))
            start = stop

    def map(
        self, work: Callable[[slice, slice], Result], tiles: Iterable[Tile]
    ) -> Generator[Result, None, None]:
        """Do `work` on each tile, on as many threads as BLAS would have had, and yield in order."""
        with blas_threads(serial=True) as threads, ThreadPoolExecutor(threads) as pool:
            pending: deque[Future[Result]] = deque()
            for tile in tiles:
                require()
                if len(self.order) <= COLUMNS:
                    yield work(*tile)
                    continue
                pending.append(pool.submit(work, *tile))
                if len(pending) > threads:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)
