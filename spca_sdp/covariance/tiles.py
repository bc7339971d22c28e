"""Reading the upper triangle of S tile by tile, in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from functools import cached_property, partial
from typing import TypeAlias, TypeVar

import numpy as np

from spca_sdp._budget import require
from spca_sdp._threads import blas_threads
from spca_sdp._typing import Floats
from spca_sdp.covariance.operators import Operator, Reader, SparseOperator

ROWS, COLUMNS = 512, 1024  # a float32 tile of this size stays in cache

Tile: TypeAlias = tuple[slice, slice]
Result = TypeVar("Result")


class Tiles:
    """S with the features in `order` of falling `sizes`, which by default are the envelope.

    With `fast`, data is multiplied in float32, and entry (i, j) of a tile may be off by a further
    ``error * envelope_i * envelope_j``.
    """

    def __init__(self, operator: Operator, *, fast: bool, sizes: Floats | None = None) -> None:
        sizes = operator.envelope if sizes is None else sizes
        # Among sizes that are nearly equal, features that cost alike to read go together.
        ranks = np.round(16 * np.log(np.maximum(sizes, 1e-300)))
        self.order = np.lexsort((-operator.stored, -ranks)).astype(np.int32)
        self.envelope, self.sizes = operator.envelope[self.order], sizes[self.order]
        self._operator, self._fast, self.error = operator, fast, operator.fast_error * fast

    @cached_property
    def read(self) -> Reader:
        """Gives a new array for a tile."""
        return self._operator.reader(self.order, fast=self._fast)

    def above(self, threshold: Callable[[], float]) -> Iterator[Tile]:
        """Tiles that hold every pair whose sizes multiply to more than a rising threshold."""
        # A sparse tile has a high cost before its first entry, and is not read from cache anyway.
        height, width = (ROWS // 2, 4 * COLUMNS) if self._operator.stored.any() else (ROWS, COLUMNS)
        ceiling, start = np.maximum.accumulate(self.sizes[::-1])[::-1], 0
        while start < len(ceiling) and ceiling[start] * ceiling[start] > (least := threshold()):
            reach = int(np.count_nonzero(ceiling[start] * ceiling > least))
            stop = min(start + height, reach)
            for first in range(start, reach, width):
                rivals = ceiling[start:stop] * ceiling[first] > least
                rows = slice(start, start + int(np.count_nonzero(rivals)))
                yield rows, slice(first, min(first + width, reach))
            start = stop

    def map(
        self, work: Callable[[slice, slice], Result], tiles: Iterable[Tile]
    ) -> Generator[Result, None, None]:
        """Do `work` on each tile, on as many threads as BLAS would have had, and yield in order."""
        with blas_threads(serial=True) as threads, ExitStack() as stack:
            pool = ThreadPoolExecutor(threads)
            stack.callback(pool.shutdown, cancel_futures=True)
            pending: deque[Future[Result]] = deque()
            for tile in tiles:
                require()
                if len(self.order) <= ROWS:
                    yield work(*tile)
                    continue
                self.read  # noqa: B018  (made once, before the workers share it)
                pending.append(pool.submit(partial(copy_context().run, work, *tile)))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)


def hold_products(operator: Operator, count: int) -> None:
    """Keep the products between the `count` features of most variance, if it sits in those.

    The operator shares them with its deflations, so it should be a `private` one.
    """
    if not isinstance(operator, SparseOperator) or min(count, operator.size) <= len(operator.held):
        return
    tiles, count = Tiles(operator, fast=False), min(count, operator.size)
    if not tiles.sizes[count - 1] < 0.8 * tiles.sizes[count // 10]:
        return
    features, products = tiles.order[:count], np.empty((count, count))

    def fill(rows: slice, columns: slice) -> None:
        products[rows, columns] = operator.products.block(features[rows], features[columns])
        products[columns, rows] = products[rows, columns].T.copy()

    strips = [slice(start, start + ROWS) for start in range(0, count, ROWS)]
    deque(tiles.map(fill, [(a, b) for i, a in enumerate(strips) for b in strips[i:]]))
    operator.products.hold(features, products)
