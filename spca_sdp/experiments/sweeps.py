"""Methods over a grid of spiked models, in parallel and resumably."""

import os
from dataclasses import asdict

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from spca_sdp._checks import check_count
from spca_sdp._reporting import progress_bar
from spca_sdp._typing import Seed
from spca_sdp.experiments.attempts import Methods, labelled_methods
from spca_sdp.experiments.checkpoint import Checkpoint
from spca_sdp.experiments.trials import Grid, lay_out, run_trial


def sweep(
    grid: Grid,
    *,
    methods: Methods = None,
    repeats: int = 20,
    polish: bool = False,
    rng: Seed = 0,
    n_jobs: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """Run methods on repeated draws of `datasets.spiked`, over a grid of settings.

    All methods see the same draws. A draw depends only on `rng`, its settings and its repeat, so
    every column but `seconds` is the same for any number of workers, and in any larger grid.

    Parameters
    ----------
    grid : dict, or list of dicts
        The keys are "n", "d", "s" and "spike", and optionally "k" (by default s), "noise" and
        "loadings". Each value is one setting or a list, and a dict stands for all combinations.
    methods : list or mapping, optional
        As for `compare`. A callable with a parameter named `trial` also gets the `Trial`.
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
        settings and the same method, and runs the rest, failures included.

    Returns
    -------
    DataFrame
        One row for each trial and method: the fields of `Trial`, `method`, `status` (as in
        `compare`), `converged`, a column for each function in `metrics`, `variance`,
        `upper_bound`, `nonzeros`, `polished` and `seconds`. A method that failed or stopped short
        keeps its row, with False for `converged` and for each kind of recovery.

    Examples
    --------
    >>> grid = {"n": [5, 200], "d": 30, "s": 3, "spike": 4.0}
    >>> table = sweep(grid, methods=["truncated_power"], repeats=4)
    >>> table.groupby("n")["exact_support"].mean()[200].item()
    1.0
    """
    functions, polish = labelled_methods(methods), bool(polish)
    root = int(np.random.default_rng(rng).integers(2**63))
    trials = lay_out(grid, check_count("repeats", repeats), root)
    workers = Parallel(n_jobs=n_jobs, return_as="generator_unordered", batch_size=1)

    with Checkpoint(checkpoint, functions, polish) as store:
        outcomes = {trial: store.read(trial) for trial in trials}
        jobs = []
        for trial, known in outcomes.items():
            if missing := {label: functions[label] for label in functions if label not in known}:
                jobs.append(delayed(run_trial)(trial, missing, polish))
        done = len(trials) - len(jobs)
        with progress_bar("sweep", total=len(trials), initial=done, unit="trial") as bar:
            for trial, found in workers(jobs):
                store.write(trial, found)
                outcomes[trial] |= found
                bar.update()
    return pd.DataFrame(
        asdict(trial) | {"method": label} | outcomes[trial][label]
        for trial in trials
        for label in functions
    )
