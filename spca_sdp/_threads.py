"""Control of BLAS threads, which slow small factorisations down and fight our own workers."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the libraries are listed)
from threadpoolctl import ThreadpoolController


class _SerialBlas:
    """The limit is process-wide, so the last of any overlapping users is the one to lift it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._threads = 1
        self._limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[int]:
        """Run BLAS on one thread, and yield how many the caller had allowed it."""
        with self._lock:
            if self._users == 0:
                libraries = _blas_libraries()
                counts = [library.num_threads for library in libraries.lib_controllers]
                self._threads = max(counts, default=1)
                self._limit = libraries.limit(limits=1)
            self._users += 1
        try:
            yield self._threads
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._limit.restore_original_limits()

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """Give BLAS its threads back, for work on large matrices."""
        with self() as threads, _blas_libraries().limit(limits=threads):
            yield


@cache
def _blas_libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


serial_blas = _SerialBlas()
