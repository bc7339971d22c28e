"""Dense PCA loses the planted direction as d / n grows, along the limiting overlap."""

import numpy as np
from gallery import parse_options, save, sweep_options
from matplotlib.figure import Figure

from spca_sdp import plots, theory
from spca_sdp.experiments import sweep

SIZES = {"tiny": (20, 3, 2), "quick": (300, 11, 20), "full": (1000, 16, 50)}  # n, ratios, repeats
SPIKES = [3.0, 1.5, 0.75]


def main() -> None:
    options = parse_options(__doc__, sweeps=True)
    n, count, repeats = SIZES[options.size]
    widths = np.geomspace(0.1 * n, 20 * n, count).round()
    grid = {"n": n, "d": widths, "s": 2, "spike": SPIKES}
    table = sweep(grid, methods=["dense"], repeats=repeats, **sweep_options(options))
    table["d / n"] = table["d"] / n
    print(table.pivot_table("overlap", "d / n", "spike").round(2))

    figure = Figure(figsize=(6.5, 4), layout="constrained")
    ax = plots.recovery(table, "d / n", y="overlap", by="spike", ax=figure.subplots())
    ratios = np.geomspace(0.1, 20, 600)
    for spike in SPIKES:
        ax.plot(ratios, theory.limiting_overlap(n, n * ratios, spike), "k--", linewidth=1)
    ax.set(xscale="log", title=f"Dense PCA at n = {n}, and its limit (dashed)")
    save(figure, options.output, "dense_pca_limit")


if __name__ == "__main__":
    main()
