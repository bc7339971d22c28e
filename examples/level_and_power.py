"""The permutation test: its level on noise with unequal variances, and its power against a spike.

Berthet and Rigollet (2013) put the weakest spike that any test detects at the order of
sqrt(k log d / n), and the weakest for the SDP at the order of sqrt(k^2 log d / n).
"""

import math
from typing import Any

import numpy as np
import pandas as pd
from gallery import parse_options, save
from joblib import Parallel, delayed
from matplotlib.figure import Figure

from spca_sdp import datasets, plots, significance

SIZES = {  # n, d, k, draws of noise, spikes, draws for each
    "tiny": (20, 6, 2, 2, [0.5, 2.0], 2),
    "quick": (100, 60, 4, 150, [0.3, 0.6, 0.9, 1.2, 1.5], 30),
    "full": (100, 200, 5, 1000, np.linspace(0.2, 2.0, 10), 200),
}
METHODS, PERMUTATIONS = ["sdp", "truncated_power", "dense"], 19


def test(seed: int, **model: Any) -> list[dict[str, Any]]:
    generator = np.random.default_rng(seed)
    X = datasets.spiked(**model, rng=generator).X
    options = {"k": model["s"], "n_permutations": PERMUTATIONS, "rng": generator}
    return [
        model | {"method": m, "p": significance(X, method=m, **options).pvalue} for m in METHODS
    ]


def main() -> None:
    options = parse_options(__doc__, workers=True)
    n, d, k, noise_draws, spikes, draws = SIZES[options.size]
    models = [{"spike": 0.0, "variance_ratio": 10}] * noise_draws
    models += [{"spike": spike} for spike in spikes] * draws
    jobs = (delayed(test)(seed, n=n, d=d, s=k, **model) for seed, model in enumerate(models))
    table = pd.DataFrame(row for rows in Parallel(options.jobs)(jobs) for row in rows)
    table["rejected"] = table["p"] <= 0.05
    print(table.pivot_table("rejected", "spike", "method").round(3))

    figure = Figure(figsize=(9.5, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    noise = table[table["spike"] == 0]
    levels = [1 / 20, *np.arange(1, 11) / 10]
    noise = pd.concat(noise.assign(level=a, rejected=noise["p"] <= a) for a in levels)
    plots.recovery(noise, "level", y="rejected", ax=left).axline((0, 0), slope=1, c="k", lw=1)
    left.set_title("Noise alone, with variances up to 10 times apart", fontsize="medium")
    plots.recovery(table[table["spike"] > 0], "spike", y="rejected", ax=right)
    for power, formula in ((1, "sqrt(k log d / n)"), (2, "sqrt(k² log d / n)")):
        right.axvline(scale := math.sqrt(k**power * math.log(d) / n), c="k", ls=":", lw=1)
        right.text(scale, 0.42, formula, rotation=90, ha="right", fontsize="small")
    right.set_title(f"Power at level 0.05: n = {n}, d = {d}, k = {k}", fontsize="medium")
    save(figure, options.output, "level_and_power")


if __name__ == "__main__":
    main()
