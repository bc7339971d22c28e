"""What the benchmarks share: the data folder, timing, and the peers that set the pace."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from spca_sdp import Covariance, formulate


def data_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="folder with reference.csv and the .npz files")
    return parser


def read_reference(folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / "reference.csv")


def read_samples(folder: Path, name: str, prep: str) -> np.ndarray:
    """X, after log2(max(X, 1)) if `prep` asks for it. Scaling is left to the caller."""
    with np.load(folder / f"{name}.npz") as archive:
        return np.log2(np.maximum(archive["X"], 1)) if "log" in prep else archive["X"]


def read_counts(folder: Path, name: str) -> Any:
    """log1p of sparse counts. The cells of pbmc are first scaled to a total of 10,000."""
    X = sparse.csr_array(sparse.load_npz(folder / f"{name}_counts.npz"), dtype=np.float64)
    return (sparse.diags_array(1e4 / X.sum(axis=1)) @ X if name == "pbmc" else X).log1p()


def read_covariance(folder: Path, name: str, prep: str = "none") -> Covariance:
    with np.load(folder / f"{name}.npz") as archive:
        if "S" in archive:
            return Covariance.from_matrix(archive["S"])
    return Covariance.from_data(read_samples(folder, name, prep), scale="scale" in prep)


def timed(function: Callable[..., Any], *args: Any, **options: Any) -> tuple[Any, float]:
    """The result of one call, and its seconds."""
    start = time.perf_counter()
    result = function(*args, **options)
    return result, time.perf_counter() - start


def blocked_gram(X: np.ndarray) -> None:
    """The pass: all of X'X in float64, 512 rows at a time, discarded."""
    for start in range(0, X.shape[1], 512):
        X[:, start : start + 512].T @ X


def textbook_solve(cov: Covariance, k: int, **options: Any) -> np.ndarray:
    """Z from the textbook CVXPY model, by SCS at eps 1e-4."""
    model = formulate(cov, k)
    model.problem.solve(solver="SCS", eps=1e-4, **options)
    return model.Z.value


def print_table(rows: list[dict[str, Any]]) -> None:
    """Print rows as a Markdown table."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    for line in lines:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in line)
        print("| " + " | ".join(cells) + " |")
    print(flush=True)
