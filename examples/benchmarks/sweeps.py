"""Recovery by each method in the spiked model, and a sweep's cost beside one textbook solve."""

import argparse
from typing import Any

import pandas as pd
from common import print_table, textbook_solve, timed

from spca_sdp import Component, Covariance, datasets, l1_pca, theory
from spca_sdp.experiments import Trial, sweep

THRESHOLDING = ["covariance_thresholding", "diagonal_thresholding"]


def theoretical_l1(cov: Covariance, k: int, trial: Trial) -> Component:
    model = (trial.n, trial.d, trial.spike)
    return l1_pca(
        cov, penalty=theory.l1_penalty(*model), radius=theory.l1_radius(*model), max_relaxations=1
    )


def print_recovery(table: pd.DataFrame, settings: list[str]) -> None:
    """Each cell gives how often the s largest loadings are the true ones, and the mean error."""
    rows = []
    for values, trials in table.groupby(settings, sort=False):
        row: dict[str, Any] = {", ".join(settings): ", ".join(map(str, values))}
        for method, own in trials.groupby("method", sort=False):
            row[method] = f"{own['top_support'].mean():.0%}, {own['error'].mean():.2f}"
        rows.append(row)
    print_table(rows)
    by_method = table.groupby("method", sort=False)
    summary = by_method.agg(
        trials=("converged", "size"),
        converged=("converged", "sum"),
        exact_support=("exact_support", "sum"),
        top_support=("top_support", "sum"),
        median_nonzeros=("nonzeros", "median"),
        median_seconds=("seconds", "median"),
    )
    print_table(summary.reset_index().to_dict("records"))


def recovery(repeats: int) -> None:
    shapes = [(200, 200), (100, 200), (200, 1000)]
    grid = [{"n": n, "d": d, "s": 10, "spike": 3.0} for n, d in shapes]
    names = ["sdp", *THRESHOLDING, "truncated_power", "dense"]
    methods = {name: name for name in names} | {"l1": theoretical_l1}
    print_recovery(sweep(grid, methods=methods, repeats=repeats, n_jobs=-1), ["n", "d", "s"])


def regimes(repeats: int) -> None:
    shape = {"n": 200, "d": 200}
    grid = [
        shape | {"s": 2, "spike": 3.0},
        shape | {"s": 3, "spike": 1.0},
        shape | {"s": 10, "spike": 1.5, "noise": ["gaussian", "rademacher"]},
    ]
    table = sweep(
        grid, methods=["sdp", *THRESHOLDING, "truncated_power"], repeats=repeats, n_jobs=-1
    )
    print_recovery(table, ["s", "spike", "noise"])


def speed(repeats: int) -> None:
    setting = {"n": 200, "d": 200, "s": 10, "spike": 3.0}
    samples = [datasets.spiked(**setting, rng=seed) for seed in range(5)]
    times = sorted(timed(textbook_solve, x.sample_covariance, 10)[1] for x in samples)
    textbook, spread = times[2], f"{times[0]:.1f} to {times[-1]:.1f} s"
    label = f"one textbook solve, median of five draws ({spread})"
    rows = [{"run": label, "seconds": textbook, "ratio": 1.0, "converged": "-"}]
    for jobs in (1, 2):
        methods = ["sdp", *THRESHOLDING]
        table, seconds = timed(sweep, setting, methods=methods, repeats=repeats, n_jobs=jobs)
        rows.append(
            {
                "run": f"{repeats} trials of three methods, n_jobs={jobs}",
                "seconds": seconds,
                "ratio": seconds / textbook,
                "converged": f"{table['converged'].sum()} of {len(table)}",
            }
        )
    print_table(rows)


PARTS = {"speed": speed, "recovery": recovery, "regimes": regimes}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=PARTS, help="by default all")
    parser.add_argument("--repeats", type=int, default=200, help="draws at each setting")
    options = parser.parse_args()
    for name in [options.part] if options.part else PARTS:
        PARTS[name](options.repeats)
