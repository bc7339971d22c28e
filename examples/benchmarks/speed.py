"""The solver's speed, each case as a ratio to a peer timed in the same process."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from common import blocked_gram, read_samples, textbook_solve, timed
from memory import peak_gib, run_cases
from scipy import sparse
from scipy.sparse.linalg import svds

from spca_sdp import Covariance, datasets, diagonal_thresholding, sdp_pca, sparsity_path

Rows = list[dict[str, Any]]


def median_seconds(function: Callable[[], Any], repeats: int = 5) -> float:
    return median(timed(function)[1] for _ in range(repeats))


def row(case: str, ours: float, peer: str, theirs: float, peak: float | None = None) -> dict:
    memory = "" if peak is None else f"{peak:.2f}"
    times = {"s": ours, "peer": peer, "peer, s": theirs, "ratio": ours / theirs}
    return {"case": case, **times, "GiB": memory}


def from_data(X: Any, k: int, **options: Any) -> Any:
    """The whole job, from the raw table. A solve that stops short is not a result."""
    component = sdp_pca(Covariance.from_data(X, **options), k)
    if not component.converged:
        raise RuntimeError("The solve did not converge.")
    return component


def textbook(_: Path) -> Rows:
    theirs, ours = [], {"scs": [], "admm": []}
    for seed in range(5):
        cov = datasets.spiked(200, 200, 10, 3.0, rng=seed).sample_covariance
        theirs.append(timed(textbook_solve, cov, 10)[1])
        for solver, seconds in ours.items():
            seconds.append(median_seconds(partial(sdp_pca, cov, 10, solver=solver)))
    return [
        row(f"spiked, d=200, {solver}", median(seconds), "textbook model", median(theirs))
        for solver, seconds in ours.items()
    ]


def genes(folder: Path) -> Rows:
    X = read_samples(folder, "nakayama_22283", "log")
    ours, peak = median_seconds(lambda: from_data(X, 20, scale=True)), peak_gib()
    for name, scale in (("log", False), ("log+scale", True)):
        cov = Covariance.from_data(X, scale=scale)
        with warnings.catch_warnings(action="ignore"):  # it objects to a correlation matrix
            diagonal = diagonal_thresholding(cov, 20)
        print(f"{name}\n  SDP: {sdp_pca(cov, 20)}\n  diagonal: {diagonal}")
    return [row("22,283 genes", ours, "the pass", median_seconds(lambda: blocked_gram(X)), peak)]


def wide(_: Path) -> Rows:
    X = datasets.spiked(300, 100_000, 10, 8.0, rng=0).X
    ours, peak = timed(from_data, X, 10, center=False, ddof=0)[1], peak_gib()
    return [row("spiked, d=100,000", ours, "the pass", timed(blocked_gram, X)[1], peak)]


def text_counts(size: int, nonzeros: int, rng: np.random.Generator) -> Any:
    """Zipf word counts, and ten words that 2% of the documents use heavily together."""
    frequencies = 1 / np.arange(1, size + 1)
    counts = sparse.csr_array((size, size))
    while counts.nnz < nonzeros:
        words = rng.choice(size, nonzeros // 20, p=frequencies / frequencies.sum())
        documents = rng.integers(size, size=len(words))
        counts += sparse.csr_array((np.ones(len(words)), (documents, words)), counts.shape)
    topic, readers = rng.choice(size, 10, replace=False), rng.choice(size, size // 50, False)
    documents, words = np.repeat(readers, len(topic)), np.tile(topic, len(readers))
    return counts + sparse.csr_array(
        (rng.poisson(10, len(words)), (documents, words)), counts.shape
    )


def text(_: Path) -> Rows:
    X = text_counts(100_000, 10_000_000, np.random.default_rng(0))
    ours, peak = median_seconds(lambda: from_data(X, 10), 3), peak_gib()
    theirs = median_seconds(lambda: svds(X, k=5), 3)
    return [row("sparse counts, 100,000 x 100,000", ours, "svds, 5 vectors", theirs, peak)]


def weak(_: Path) -> Rows:
    ours, theirs = [], []
    for seed in range(5):
        X = datasets.spiked(500, 1000, 30, 1.0, rng=seed).X
        ours.append(timed(from_data, X, 30, center=False, ddof=0)[1])
        theirs.append(median_seconds(partial(np.linalg.eigh, X.T @ X), 9))
    print("weak signal, each draw in calls of eigh:", np.divide(ours, theirs).round())
    return [row("weak signal, d=1000", median(ours), "one eigh", median(theirs), peak_gib())]


def path(folder: Path) -> Rows:
    cov = Covariance.from_data(read_samples(folder, "golub_7129", "none"), scale=True)
    return [
        row(
            f"path, k = {ks.start}, {ks[1]}, ..., {ks[-1]}",
            median_seconds(lambda ks=ks: sparsity_path(cov, list(ks)), 3),
            "20 separate solves",
            median_seconds(lambda ks=ks: [sdp_pca(cov, k) for k in ks], 3),
        )
        for ks in (range(1, 21), range(2, 41, 2), range(5, 101, 5))
    ]


CASES = {case.__name__: case for case in (textbook, genes, wide, text, weak, path)}


if __name__ == "__main__":
    run_cases(CASES, __doc__)
