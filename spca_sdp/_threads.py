"""Control of BLAS threads, which slow small factorisations down and fight our own workers."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the libraries are listed)
from threadpoolctl import ThreadpoolController

# The limit is process-wide, and from threadpoolctl 3.8 on only the thread that set it can undo it.
# So one thread at a time owns it, and the others take BLAS as they find it.
_OWNER = threading.RLock()
_ALLOWED: list[int] = []  # what the owner's caller had set, once for each nested block


@contextmanager
def blas_threads(*, serial: bool) -> Iterator[int]:
    """Run BLAS on one thread, or on all that the caller allowed. Yields how many those are."""
    if not _OWNER.acquire(blocking=False):
        yield 1
        return
    libraries, depth = _blas_libraries(), len(_ALLOWED)
    try:
        counts = _ALLOWED or [library.num_threads for library in libraries.lib_controllers]
        _ALLOWED.append(allowed := max(counts, default=1))
        with libraries.limit(limits=1 if serial else allowed):
            yield allowed
    finally:
        del _ALLOWED[depth:]
        _OWNER.release()


@cache
def _blas_libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")
