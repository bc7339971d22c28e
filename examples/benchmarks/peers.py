"""Time and variance of one component at equal k, against other tools, on the real data sets.

Every peer gets the same help: its k largest loadings are refitted as the best vector on those
features, and neither that nor scikit-learn's search for a penalty is counted in its time.
"""

import multiprocessing
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from abess.decomposition import SparsePCA as AbessPCA
from common import data_parser, print_table, read_covariance, textbook_solve, timed
from sklearn.decomposition import SparsePCA as ScikitPCA

from spca_sdp import Covariance, dense_pca, extract, sdp_pca

CASES = [
    ("pitprops", "none", 5),
    ("wine_corr", "none", 5),
    ("miniboone_corr", "none", 10),
    ("news20_w100", "none", 10),
    ("communities_corr", "none", 10),
    ("arrhythmia_corr", "none", 10),
    ("alon_colon", "log", 10),
    ("alon_colon", "log+scale", 10),
    ("lymphoma_4026", "none", 10),
    ("golub_7129", "none", 10),
    ("golub_7129", "scale", 10),
    ("arcene", "none", 10),
    ("singh_12600", "none", 10),
    ("nakayama_22283", "log", 10),
    ("nakayama_22283", "log+scale", 10),
]
# Both hold d x d arrays and take d^3 steps, so beyond these sizes they only fill the memory.
MOST_FEATURES = {"CVXPY + SCS": 500, "abess": 8000}
QUICK_SECONDS, SEARCH_STEPS = 0.3, 10

Answer = tuple[np.ndarray, float] | None  # loadings and seconds, or nothing within the cap


def capped(cap: float, function: Callable[..., np.ndarray], *arguments: Any) -> Answer:
    """Time one call in a process of its own, which is ended after `cap` seconds."""
    with multiprocessing.Pool(1) as pool:
        pool.apply(int)  # wait until the worker has started
        try:
            return pool.apply_async(warm_timed, (function, *arguments)).get(cap)
        except multiprocessing.TimeoutError:
            return None


def warm_timed(function: Callable[..., np.ndarray], *arguments: Any) -> Answer:
    """A quick call is timed again, because first calls mostly measure start-up."""
    first = timed(function, *arguments)
    return timed(function, *arguments) if first[1] < QUICK_SECONDS else first


def samples_of(cov: Covariance) -> np.ndarray:
    """Standardised samples or, for a bare matrix, centred rows with a multiple of it as X'X."""
    if cov.data is not None:
        return (cov.data - cov.mean) / cov.spread
    values, vectors = np.linalg.eigh(cov.to_dense())
    root = (vectors * np.sqrt(np.maximum(values, 0))).T
    return np.vstack([root, -root])


def fit_ours(table: np.ndarray, is_data: bool, k: int) -> np.ndarray:
    return sdp_pca(Covariance.from_data(table) if is_data else table, k).loadings


def fit_textbook(cov: Covariance, k: int) -> np.ndarray:
    return extract(cov, textbook_solve(cov, k), k).loadings


def fit_abess(cov: Covariance, k: int) -> np.ndarray:
    # abess 0.4.11 returns all ones from fit(X) on wide data, and wants S positive definite.
    S = cov.to_dense()
    S[np.diag_indices_from(S)] += 1e-8 * S.max()
    return AbessPCA(support_size=k).fit(Sigma=S).coef_.ravel()


def fit_scikit(X: np.ndarray, alpha: float) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        return ScikitPCA(1, alpha=alpha, random_state=0).fit(X).components_[0]


def search_scikit(cov: Covariance, k: int, cap: float) -> Answer:
    """Bisect the penalty for the sparsest fit that has at least k non-zeros."""
    X, best, end = samples_of(cov), None, time.perf_counter() + cap
    low, high = 0.0, float(np.linalg.norm(X, axis=0).max())
    for _ in range(SEARCH_STEPS):
        alpha = (low + high) / 2
        answer = capped(cap, fit_scikit, X, alpha)
        if answer is None:
            break
        count = np.count_nonzero(answer[0])
        low, high, best = (alpha, high, answer) if count >= k else (low, alpha, best)
        if count == k or (best is not None and time.perf_counter() > end):
            break
    return best


def refitted_variance(cov: Covariance, loadings: np.ndarray, k: int) -> float:
    support = np.argsort(-np.abs(loadings))[: min(k, np.count_nonzero(loadings))]
    return dense_pca(cov.subset(support)).variance


def measure(folder: Path, name: str, prep: str, k: int, cap: float) -> dict[str, Any]:
    cov = read_covariance(folder, name, prep)
    is_data = cov.data is not None
    ours = warm_timed(fit_ours, samples_of(cov) if is_data else cov.to_dense(), is_data, k)
    variance = refitted_variance(cov, ours[0], k)
    row = {
        "data": name if prep == "none" else f"{name}, {prep}",
        "d": cov.n_features,
        "k": k,
        "variance": f"{variance:.4g}",
        "spca_sdp": f"{ours[1]:.2g} s",
    }
    peers = {
        "CVXPY + SCS": lambda: capped(cap, fit_textbook, cov, k),
        "scikit-learn": lambda: search_scikit(cov, k, cap),
        "abess": lambda: capped(cap, fit_abess, cov, k),
    }
    for label, run in peers.items():
        if cov.n_features > MOST_FEATURES.get(label, np.inf):
            row[label] = "not run"
        elif (answer := run()) is None:
            row[label] = f"over {cap:g} s"
        else:
            share = refitted_variance(cov, answer[0], k) / variance
            row[label] = f"{share:.1%} in {answer[1]:.2g} s"
    return row


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--cap", type=float, default=20, help="seconds allowed for a peer's fit")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="run just these data sets")
    arguments = parser.parse_args()
    cases = [case for case in CASES if case[0] in (arguments.only or [case[0]])]
    if not cases:
        parser.error(f"--only takes some of {', '.join(dict.fromkeys(c[0] for c in CASES))}")
    print_table([measure(arguments.data, *case, arguments.cap) for case in cases])


if __name__ == "__main__":
    main()
