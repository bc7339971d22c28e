"""Methods over a grid of models, in parallel and resumably."""

import os
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from spca_sdp._checks import check_count, check_flag
from spca_sdp._reporting import progress_bar
from spca_sdp._typing import Seed
from spca_sdp.datasets import spiked
from spca_sdp.experiments.attempts import Methods, labelled_methods
from spca_sdp.experiments.checkpoint import Checkpoint
from spca_sdp.experiments.grids import Draw, Grid, Model, lay_out
from spca_sdp.experiments.outcomes import Metrics, Outcome, failure
from spca_sdp.experiments.trials import MODEL_FAILED, Experiment
from spca_sdp.experiments.workers import run_jobs


def sweep(
    grid: Grid,
    *,
    methods: Methods = None,
    model: Model | None = None,
    metrics: Metrics | None = None,
    repeats: int = 20,
    polish: bool = False,
    rng: Seed = 0,
    n_jobs: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """Run methods on repeated draws of a model, over a grid of settings.

    All methods see the same draws. A draw depends only on `rng`, its settings and its repeat, so
    every column but `seconds` is the same for any number of workers, and in any larger grid.

    Parameters
    ----------
    grid : dict, or list of dicts
        Each value is one setting or a list, and a dict stands for all combinations. "k" goes to
        the methods, and is "s" by default. The other keys go to the model: for `datasets.spiked`,
        "n", "d", "s" and "spike", and any of its options. Two spikes are ``"spike": [(6, 3)]``.
    methods : list or mapping, optional
        As for `compare`. A callable with a parameter named `trial` also gets the `Trial`.
    model : callable, optional
        ``model(rng=seed, **settings)`` returns ``(X, truth)``, or an object with `X` and `truth`.
        X is centred, unless that object has a `sample_covariance`. If the truth has r rows, a
        method that finds one component finds r by deflation. The default is `datasets.spiked`.
    metrics : mapping, optional
        From a column's name to a function of the arrays ``(estimate, truth)``, which returns a
        number, or True or False. The truth has unit length.
    repeats : int
        The number of draws at each setting.
    polish : bool
        Give every method's answer the same local search.
    rng : int or numpy.random.Generator
    n_jobs : int, optional
        Worker processes, as in joblib: -1 is all cores, and the default is one unless
        ``joblib.parallel_config`` says otherwise. Each runs BLAS on one thread.
    checkpoint : path, optional
        A file that keeps each finished trial. A later sweep reuses those that have the same
        settings, method, model and metrics, and runs the rest, failures included.

    Returns
    -------
    DataFrame
        One row for each trial and method: the settings, `k`, `repeat`, `seed`, `method`, `status`
        (as in `compare`), `converged`, the functions of `spca_sdp.metrics` (`subspace_error` only
        if the truth has rows), your own metrics, `variance`, `upper_bound`, `nonzeros`, `polished`
        and `seconds`. The scores are those of the answer returned, converged or not. A method that
        failed keeps its row, with False for each kind of success and NaN for the other scores.

    Examples
    --------
    >>> grid = {"n": [5, 200], "d": 30, "s": 3, "spike": 4.0}
    >>> table = sweep(grid, methods=["truncated_power"], repeats=4)
    >>> table.groupby("n")["exact_support"].mean()[200].item()
    1.0
    """
    if not (model is None or callable(model)):
        raise TypeError(f"model must be a function of (rng, **settings), got {model!r}.")
    experiment = Experiment(
        spiked if model is None else model,
        labelled_methods(methods),
        _checked_metrics({} if metrics is None else metrics),
        check_flag("polish", polish),
    )
    root = int(np.random.default_rng(rng).integers(2**63))
    draws = lay_out(grid, experiment.model, check_count("repeats", repeats), root)
    _require_distinct_columns(draws, experiment.metrics)

    with Checkpoint(checkpoint, experiment) as store:
        outcomes = store.read(draws)
        missing = {
            draw: labels
            for draw, known in outcomes.items()
            if (labels := [label for label in experiment.methods if label not in known])
        }
        done = len(draws) - len(missing)
        with progress_bar("sweep", total=len(draws), initial=done, unit="trial") as bar:
            for draw, found in _run(experiment, missing, n_jobs):
                store.write(draw, found)
                outcomes[draw] |= found
                bar.update(int(len(outcomes[draw]) == len(experiment.methods)))
    return _table(outcomes, experiment)


def _checked_metrics(metrics: Any) -> Metrics:
    if not isinstance(metrics, Mapping) or not all(
        isinstance(name, str) and callable(metric) for name, metric in metrics.items()
    ):
        raise TypeError(
            f"metrics must map each name to a function of (estimate, truth), got {metrics!r}."
        )
    return dict(metrics)


def _require_distinct_columns(draws: list[Draw], metrics: Metrics) -> None:
    settings = {name for draw in draws for name in draw.setting}
    own = {"repeat", "seed", "method", *failure("", {})}
    if twice := (settings & {*own, "subspace_error"}) | (set(metrics) & (own | settings)):
        raise ValueError(
            f"The table already has a column named {min(twice)!r}. Give that setting or metric "
            "another name."
        )


def _run(
    experiment: Experiment, missing: Mapping[Draw, list[str]], n_jobs: int | None
) -> Iterator[tuple[Draw, dict[str, Outcome]]]:
    jobs = {draw: partial(experiment.run, draw, labels) for draw, labels in missing.items()}
    lost = []
    for draw, found in run_jobs(jobs, n_jobs):
        if found is None:
            lost += [(draw, label) for label in missing[draw]]
        else:
            yield draw, found
    # One at a time, so that only the method that kills its worker is blamed.
    for draw, label in lost:
        [(_, found)] = run_jobs({draw: partial(experiment.run, draw, [label])}, n_jobs)
        reason = "its worker died, as from a crash or for lack of memory"
        yield draw, found or {label: failure(reason, experiment.metrics)}


def _table(outcomes: Mapping[Draw, Mapping[str, Outcome]], experiment: Experiment) -> pd.DataFrame:
    pairs = [(draw, label) for draw in outcomes for label in experiment.methods]
    scores = pd.DataFrame([outcomes[draw][label] for draw, label in pairs])
    if scores["status"].str.startswith(f"failed: {MODEL_FAILED}").all():
        raise ValueError(f"Every draw {scores['status'][0]}")
    failed = scores["status"].str.startswith("failed")
    for name in experiment.metrics:
        # A method that failed is no success, but a metric that failed is unknown.
        is_flag = pd.api.types.infer_dtype(scores[name][~failed], skipna=False) == "boolean"
        scores[name] = scores[name].eq(True) if is_flag else scores[name].astype(float)
    settings = pd.DataFrame([draw.setting for draw, _ in pairs])
    which = pd.DataFrame(
        [(draw.repeat, draw.seed, label) for draw, label in pairs],
        columns=["repeat", "seed", "method"],
    )
    return pd.concat([settings, which, scores], axis=1)
