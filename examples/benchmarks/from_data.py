"""What `from_data` and `SparsePCA` cost: extra memory on tall data, and time on sparse data.

Linux only. Each memory case runs in its own process.
"""

import functools
import signal
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import data_parser, print_table, read_counts, timed
from memory import in_fresh_process
from scipy import sparse
from scipy.sparse.linalg import svds

from spca_sdp import Covariance, SparsePCA

SHAPE = (500_000, 200)
FORMS = ["float32", "int16", "DataFrame", "memory map"]


def tall(form: str, folder: str) -> Any:
    rng = np.random.default_rng(0)
    X = rng.integers(0, 100, SHAPE, dtype=np.int16)
    X[:, :10] += rng.integers(0, 100, (SHAPE[0], 1), dtype=np.int16)
    if form == "DataFrame":
        types = [np.float32, np.int32]
        return pd.DataFrame({f"x{j}": X[:, j].astype(types[j % 2]) for j in range(SHAPE[1])})
    if form == "memory map":
        np.save(Path(folder, "X.npy"), X.astype(np.float32))
        return np.load(Path(folder, "X.npy"), mmap_mode="r")
    return X.astype(form)


def resident_mib(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def extra_mib(call: Callable[[], Any]) -> float:
    """By how much the resident memory rose at its peak, mapped pages and the result included."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_mib("VmRSS")
    call()
    return resident_mib("VmHWM") - before


def longest_wait(call: Callable[[], Any]) -> float:
    """The longest time for which a signal, such as Ctrl-C, was not handled."""
    ticks = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: ticks.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    call()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return float(np.diff([*ticks, time.perf_counter()]).max())


def memory_row(form: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        X, model = tall(form, folder), SparsePCA(2, k=10, method="truncated_power")
        size = X.memory_usage().sum() if form == "DataFrame" else X.nbytes
        row = {"Input": form, "MiB": size / 2**20}
        row["from_data"] = extra_mib(lambda: Covariance.from_data(X))
        for step in ("fit", "transform", "score"):
            row[step] = extra_mib(functools.partial(getattr(model, step), X))
        ours, peer = timed(Covariance.from_data, X)[1], timed(np.cov, X, rowvar=False)[1]
        return row | {"from_data, s": ours, "/ numpy.cov": ours / peer}


def sparse_row(folder: Path, name: str, layout: str) -> dict[str, Any]:
    X = read_counts(folder, name).asformat(layout)
    ours = min(timed(Covariance.from_data, X)[1] for _ in range(5))
    peer = min(timed(svds, X, k=10)[1] for _ in range(3))
    return {"Data": name, "Layout": layout, "from_data, s": ours, "/ svds": ours / peer}


def wait_row(case: str) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    if case == "sparse, 100 million entries":
        columns = np.tile(np.arange(0, 20_000, 20, dtype=np.int32), (100_000, 1))
        columns += rng.integers(0, 20, columns.shape, dtype=np.int32)
        starts = np.arange(0, columns.size + 1, 1000, dtype=np.int32)
        X = sparse.csr_array((rng.random(columns.size, np.float32), columns.ravel(), starts))
    else:
        X = rng.random((10_000, 8000) if case.startswith("10,000") else (500, 200_000), np.float32)
    wait, seconds = timed(longest_wait, lambda: Covariance.from_data(X))
    return {"Input": case, "from_data, s": seconds, "Longest wait for Ctrl-C, s": wait}


if __name__ == "__main__":
    parser = data_parser(__doc__)
    parser.add_argument("--only", choices=["memory", "sparse", "interrupt"])
    args = parser.parse_args()
    if args.only in (None, "memory"):
        print_table([in_fresh_process(memory_row, form) for form in FORMS])
    if args.only in (None, "sparse"):
        cases = [(name, layout) for name in ("pbmc", "news20") for layout in ("csr", "csc")]
        print_table([sparse_row(args.data, *case) for case in cases])
    if args.only in (None, "interrupt"):
        inputs = ["10,000 x 8000", "500 x 200,000", "sparse, 100 million entries"]
        print_table([in_fresh_process(wait_row, case) for case in inputs])
