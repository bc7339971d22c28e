"""At n = d, the SDP and covariance thresholding both give out once s is of the order of sqrt(n).

The setting follows Krauthgamer, Nadler and Vilenchik (2015).
"""

import numpy as np
from gallery import parse_options, save, sweep_options
from matplotlib.figure import Figure

from spca_sdp import plots
from spca_sdp.experiments import sweep

SIZES = {  # values of n = d, values of s, repeats
    "tiny": ([20, 30], [2, 4], 2),
    "quick": ([35, 50, 71, 100, 141, 200, 283, 400], [2, 3, 5, 7, 10, 14, 20, 28], 20),
    "full": ([50, 100, 200, 400, 800, 1600], [2, 3, 4, 6, 8, 11, 16, 22, 32, 45], 50),
}
METHODS = ["diagonal_thresholding", "covariance_thresholding", "sdp"]
SPIKE, AXIS = 2.0, "s / sqrt(n)"


def main() -> None:
    options = parse_options(__doc__, sweeps=True)
    sizes, sparsities, repeats = SIZES[options.size]
    grid = [{"n": n, "d": n, "s": sparsities, "spike": SPIKE} for n in sizes]
    table = sweep(grid, methods=METHODS, repeats=repeats, **sweep_options(options))
    table[AXIS] = table["s"] / np.sqrt(table["n"])
    print(table.pivot_table("exact_support", ["method", "n"], "s").round(2).to_string())
    seconds = table.pivot_table("seconds", "n", "method")
    speedups = seconds["sdp"] / seconds["covariance_thresholding"]

    figure = Figure(figsize=(12, 7.5), layout="constrained")
    top, bottom = figure.subfigures(2, 1)
    for ax, method in zip(top.subplots(1, 3), METHODS, strict=True):
        plots.phase_diagram(table, method, ax=ax).set_xlabel("n = d")
        ax.tick_params(labelsize="small")
    for ax, n in zip(bottom.subplots(1, 2), [sizes[len(sizes) // 2 - 1], sizes[-1]], strict=True):
        plots.recovery(table[table["n"] == n], AXIS, ax=ax).set_xlim(0, 1.6)
        note = f"the SDP takes {speedups[n]:.0f} times as long as covariance thr."
        ax.set_title(f"n = d = {n}, spike {SPIKE:g}\n{note}", fontsize="medium")
    save(figure, options.output, "sparsity_limit")


if __name__ == "__main__":
    main()
