"""Where each method wins, and a sweep's cost beside one textbook solve."""

import argparse
from pathlib import Path
from typing import Any

from common import print_table, read_covariance, textbook_solve, timed

from spca_sdp import Component, Covariance, compare, datasets, dense_pca, l1_pca, theory
from spca_sdp.experiments import Trial, sweep

THRESHOLDING = ["covariance_thresholding", "diagonal_thresholding"]
SPARSE = ["sdp", *THRESHOLDING, "iterative_thresholding", "truncated_power", "greedy"]
SPARSE += ["generalized_power", "pmd", "elastic_net"]
BASE = {"n": 200, "d": 200, "s": 10, "spike": 3.0}
REGIMES = {  # what each changes in BASE
    "Base": {},
    "n = 100": {"n": 100},
    "d = 1000": {"d": 1000},
    "s = 2": {"s": 2},
    "s = 3, spike 1": {"s": 3, "spike": 1.0},
    "Spike 1.5": {"spike": 1.5},
    "d = 50, spike 1": {"d": 50, "spike": 1.0},
    "Spike 1.5, noise of ±1": {"spike": 1.5, "noise": "rademacher"},
    "Student's t, df = 3": {"noise": "student", "df": 3},
    "Variances 10 to 1": {"variance_ratio": 10},
    "Spikes 4 and 2": {"spike": [(4.0, 2.0)]},
}
REAL = [("pitprops", "none", 5), ("communities_corr", "none", 10), ("alon_colon", "log", 10)]
REAL += [("lymphoma_4026", "none", 10), ("golub_7129", "none", 10), ("nakayama_22283", "log", 20)]


def theoretical_l1(cov: Covariance, k: int, trial: Trial) -> Component:
    model = (trial.n, trial.d, trial.spike)
    return l1_pca(
        cov, penalty=theory.l1_penalty(*model), radius=theory.l1_radius(*model), max_relaxations=1
    )


def recovery(options: argparse.Namespace) -> None:
    """Each cell gives how often the s largest loadings are the true ones, and the mean error."""
    methods = {name: name for name in SPARSE} | {"l1": theoretical_l1, "dense": "dense"}
    running = {"n_jobs": options.jobs, "checkpoint": options.checkpoint}
    rows: list[dict[str, Any]] = []
    for regime, change in REGIMES.items():
        # The theory's penalty is for one spike.
        own = {n: m for n, m in methods.items() if n != "l1" or "Spikes" not in regime}
        table = sweep(BASE | change, methods=own, repeats=options.repeats, **running)
        by_method = table.groupby("method", sort=False)
        cells = {m: f"{t['top_support'].mean():.0%}, {t['error'].mean():.2f}" for m, t in by_method}
        rows.append({"regime": regime} | dict.fromkeys(methods, "-") | cells)
        rows[-1]["not converged"] = ", ".join(table.query("~converged")["method"]) or "none"
        if not change:
            costs = by_method[["seconds", "nonzeros"]].median().reset_index().to_dict("records")
    print_table(rows)
    print_table(costs)


def real(options: argparse.Namespace) -> None:
    """Each cell gives the variance as a share of the SDP's bound, and the same after a refit."""
    if options.data is None:
        return print("Pass --data for the table on real data.\n")
    rows = []
    for name, prep, k in REAL:
        cov = read_covariance(options.data, name, prep)
        table = compare(cov, k, methods=SPARSE)
        bound, cells = table.loc["sdp", "component"].upper_bound, {}
        for method, pc in table["component"].dropna().items():
            refitted = dense_pca(cov.subset(pc.support)).variance
            cells[method] = f"{pc.variance / bound:.0%}, {refitted / bound:.0%}"
        rows.append({"data": f"{name}, k = {k}"} | dict.fromkeys(SPARSE, "-") | cells)
    print_table(rows)
    print_table(table["seconds"].reset_index().to_dict("records"))


def speed(options: argparse.Namespace) -> None:
    setting, repeats = BASE, 200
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


PARTS = {"speed": speed, "recovery": recovery, "real": real}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=PARTS, help="by default all")
    parser.add_argument("--repeats", type=int, default=50, help="draws in each regime")
    parser.add_argument("--jobs", type=int, default=-1, help="workers for the regimes")
    parser.add_argument("--checkpoint", type=Path, help="a file from which the regimes resume")
    parser.add_argument("--data", type=Path, help="folder with the .npz files")
    options = parser.parse_args()
    for name in [options.part] if options.part else PARTS:
        PARTS[name](options)
