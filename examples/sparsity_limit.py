"""At n = d, the SDP and covariance thresholding both give out once s is of the order of sqrt(n).

The setting follows Krauthgamer, Nadler and Vilenchik (2015).
"""

import math

import numpy as np
from gallery import parse_options, save, sweep_options
from matplotlib.figure import Figure

from spca_sdp import plots
from spca_sdp.experiments import sweep

SIZES = {  # values of n = d, sparsities for each, repeats
    "tiny": ([25, 36], 2, 2),
    "quick": ([100, 400], 8, 20),
    "full": ([400, 1600], 10, 50),
}
METHODS = ["sdp", "covariance_thresholding", "diagonal_thresholding"]
SPIKE, AXIS = 2.0, "s / sqrt(n)"


def main() -> None:
    options = parse_options(__doc__, sweeps=True)
    sizes, count, repeats = SIZES[options.size]
    ratios = np.linspace(0.1, 1.15, count)
    grid = [{"n": n, "d": n, "s": np.ceil(ratios * math.sqrt(n)), "spike": SPIKE} for n in sizes]
    table = sweep(grid, methods=METHODS, repeats=repeats, **sweep_options(options))
    table[AXIS] = table["s"] / np.sqrt(table["n"])
    print(table.pivot_table("exact_support", ["n", "s"], "method").round(2).to_string())
    seconds = table.pivot_table("seconds", "n", "method")
    speedups = seconds["sdp"] / seconds["covariance_thresholding"]

    figure = Figure(figsize=(9.5, 7), layout="constrained")
    top, bottom = figure.subplots(2, 2)
    for ax, n in zip(top, sizes, strict=True):
        plots.recovery(table[table["n"] == n], AXIS, ax=ax)
        note = f"the SDP takes {speedups[n]:.0f} times as long as covariance thr."
        ax.set_title(f"n = d = {n}, spike {SPIKE:g}\n{note}", fontsize="medium")

    # The thresholding methods are cheap enough for a whole phase diagram.
    sparsities = np.geomspace(2, 2 * math.sqrt(sizes[-1]), count).round()
    lengths = np.geomspace(sizes[0] / 2, 2 * sizes[-1], count - 1).round()
    grid = [{"n": n, "d": n, "s": sparsities, "spike": SPIKE} for n in lengths]
    table = sweep(grid, methods=METHODS[1:], repeats=repeats // 2, **sweep_options(options))
    for ax, method in zip(bottom, METHODS[1:], strict=True):
        plots.phase_diagram(table, method, ax=ax).set_xlabel("n = d")
    save(figure, options.output, "sparsity_limit")


if __name__ == "__main__":
    main()
