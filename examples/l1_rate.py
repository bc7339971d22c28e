"""The l1 program's error follows sqrt(s log d / n), whatever d is (Theorem 3.5)."""

import math

import numpy as np
from gallery import parse_options, save, sweep_options
from matplotlib.figure import Figure

from spca_sdp import Component, Covariance, l1_pca, plots, theory
from spca_sdp.experiments import Trial, sweep

SIZES = {  # values of d, sample sizes for each, repeats
    "tiny": ([10, 20], 2, 2),
    "quick": ([50, 200, 800], 6, 20),
    "full": ([50, 200, 800, 3200], 9, 100),
}
S, SPIKE = 5, 3.0
RATE = "sqrt(s log d / n)"


def theoretical_l1(cov: Covariance, k: int, trial: Trial) -> Component:
    model = (trial.n, trial.d, trial.spike)
    # One SDP gives the start. More would only tighten a bound that this figure does not use.
    return l1_pca(
        cov, penalty=theory.l1_penalty(*model), radius=theory.l1_radius(*model), max_relaxations=1
    )


def main() -> None:
    options = parse_options(__doc__, sweeps=True)
    widths, count, repeats = SIZES[options.size]
    rates = np.linspace(0.12, 0.52, count)
    grid = [
        {"n": (S * math.log(d) / rates**2).round(), "d": d, "s": S, "spike": SPIKE} for d in widths
    ]
    table = sweep(grid, methods=[theoretical_l1], repeats=repeats, **sweep_options(options))
    table[RATE] = np.sqrt(S * np.log(table["d"]) / table["n"]).round(2)
    print(table.pivot_table("error", RATE, "d").round(3))

    figure = Figure(figsize=(6.5, 4), layout="constrained")
    ax = plots.recovery(table, RATE, y="error", by="d", ax=figure.subplots())
    n, d = table.loc[0, ["n", "d"]]
    through = (math.sqrt(S * math.log(d) / n), theory.l1_rate(n, d, S, SPIKE))
    ax.axline((0, 0), through, color="black", linestyle="--", linewidth=1)
    ax.set(xlim=(0, 0.55), ylim=(0, 1.3 * table.groupby(RATE)["error"].mean().max()))
    ax.set_title(f"s = {S}, spike {SPIKE:g}. Dashed: Theorem 3.5's rate with constant 1")
    save(figure, options.output, "l1_rate")


if __name__ == "__main__":
    main()
