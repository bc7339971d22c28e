"""One draw of the spiked model: laying draws out on a grid, and scoring methods on one."""

import hashlib
import inspect
import itertools
import math
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from threadpoolctl import ThreadpoolController

from spca_sdp import metrics
from spca_sdp._checks import check_count, check_k, check_number
from spca_sdp._typing import Floats
from spca_sdp.datasets import SpikedSample, spiked
from spca_sdp.experiments.attempts import Attempt, attempt

Grid: TypeAlias = Mapping[str, Any] | Iterable[Mapping[str, Any]]
Outcome: TypeAlias = dict[str, Any]

_REQUIRED = ("n", "d", "s", "spike")
_DEFAULTS = {"k": None, "noise": "gaussian", "loadings": "equal"}
_MEASURES = (metrics.error, metrics.overlap, metrics.support_precision, metrics.support_recall)
_SUCCESSES = (metrics.exact_support, metrics.signed_support, metrics.top_support)

# CVXPY, warning filters and BLAS limits belong to the process, and a Dask worker has threads.
_ONE_AT_A_TIME = threading.RLock()


@dataclass(frozen=True, kw_only=True)
class Trial:
    """The settings of one draw. A sweep passes it to a method with a parameter named `trial`.

    Attributes
    ----------
    n, d, s, spike, noise, loadings
        The arguments of `datasets.spiked`.
    k : int
        The number of non-zeros that the methods are allowed.
    repeat : int
        Counts from 0 within one setting.
    seed : int
        The `rng` with which `datasets.spiked` makes this draw.
    """

    n: int
    d: int
    s: int
    spike: float
    k: int
    noise: str
    loadings: str
    repeat: int
    seed: int


def lay_out(grid: Grid, repeats: int, root: int) -> list[Trial]:
    """The trials of a grid. A draw depends on its own settings, and not on what else is there."""
    trials = []
    for setting in map(_checked, _settings(grid)):
        drawn = [setting[name] for name in (*_REQUIRED, "noise", "loadings")]
        for repeat in range(repeats):
            digest = hashlib.sha256(repr([root, *drawn, repeat]).encode()).digest()
            # 48 bits survive a float64 column, and a spreadsheet's 15 digits.
            trials.append(Trial(**setting, repeat=repeat, seed=int.from_bytes(digest[:6])))
    if not trials:
        raise ValueError("grid is empty: it has no setting, or an empty list of values.")
    return list(dict.fromkeys(trials))


def _settings(grid: Grid) -> Iterator[dict[str, Any]]:
    for part in [grid] if isinstance(grid, Mapping) else grid:
        if not isinstance(part, Mapping):
            raise TypeError(f"grid must be a dict or a list of dicts, but it holds {part!r}.")
        unknown = [name for name in part if name not in (*_REQUIRED, *_DEFAULTS)]
        missing = [name for name in _REQUIRED if name not in part]
        if unknown or missing:
            fault = f"has the unknown keys {unknown}" if unknown else f"lacks {missing}"
            raise ValueError(
                f"grid {fault}. It needs n, d, s and spike, and may have k, noise and loadings."
            )
        axes = [[v] if isinstance(v, str) or not np.iterable(v) else v for v in part.values()]
        for values in itertools.product(*axes):
            yield _DEFAULTS | dict(zip(part, values, strict=True))


def _checked(setting: dict[str, Any]) -> dict[str, Any]:
    d, s = check_count("d", setting["d"]), check_count("s", setting["s"])
    if s > d:
        raise ValueError(f"The grid has a setting with s={s} above d={d}.")
    noise, loadings = str(setting["noise"]), str(setting["loadings"])
    spiked(2, 1, 1, 0.0, noise=noise, loadings=loadings, rng=0)  # refuses unknown names
    return {
        "n": check_count("n", setting["n"], minimum=2),
        "d": d,
        "s": s,
        "spike": check_number("spike", setting["spike"]),
        "k": s if setting["k"] is None else check_k(setting["k"], d),
        "noise": noise,
        "loadings": loadings,
    }


def run_trial(
    trial: Trial, methods: Mapping[str, Callable[..., Any]], polish: bool
) -> tuple[Trial, dict[str, Outcome]]:
    """Draw the sample once, and score each method on it."""
    # One BLAS thread avoids oversubscription, and gives the same rounding for any n_jobs.
    with _ONE_AT_A_TIME, _thread_pools(len(sys.modules)).limit(limits=1):
        sample, outcomes = _draw(trial), {}
        for label, method in methods.items():
            # A method that edits `cov.data` in place must not change what the next one sees.
            cov = replace(sample.sample_covariance, data=sample.X.copy())
            options = {"trial": trial} if _wants_trial(method) else {}
            result = attempt(method, cov, trial.k, polish=polish, **options)
            outcomes[label] = _outcome(result, sample.truth)
    return trial, outcomes


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> Any:
    """Listing the libraries takes as long as a small solve, and only an import adds one."""
    return ThreadpoolController()


def _draw(trial: Trial) -> SpikedSample:
    options: dict[str, Any] = {"noise": trial.noise, "loadings": trial.loadings, "rng": trial.seed}
    return spiked(trial.n, trial.d, trial.s, trial.spike, **options)


def _wants_trial(method: Callable[..., Any]) -> bool:
    try:
        return "trial" in inspect.signature(method).parameters
    except ValueError:  # compiled functions have no signature
        return False


def _outcome(result: Attempt, truth: Floats) -> Outcome:
    pc = result.component
    return {
        "status": result.status,
        "converged": result.converged,
        **{score.__name__: score(pc, truth) if pc else math.nan for score in _MEASURES},
        **{score.__name__: result.converged and score(pc, truth) for score in _SUCCESSES},
        "variance": pc.variance if pc else math.nan,
        "upper_bound": math.nan if pc is None or pc.upper_bound is None else pc.upper_bound,
        "nonzeros": len(pc.support) if pc else 0,
        "polished": bool(pc and pc.polished),
        "seconds": result.seconds,
    }
