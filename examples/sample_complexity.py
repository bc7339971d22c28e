"""Do the curves line up in n / (k^2 log(d - k)), or in n / (k log(d - k))?

Amini and Wainwright (2009) give the first scale for diagonal thresholding and, as long as its
solution has rank one, the second for the SDP. Each method is drawn against both.
"""

import math
from functools import partial

import numpy as np
import pandas as pd
from gallery import parse_options, save, sweep_options
from matplotlib.figure import Figure

from spca_sdp import plots, sdp_pca
from spca_sdp.experiments import sweep

SIZES = {  # values of d, sample sizes for each, repeats
    "tiny": ([16, 36], 2, 2),
    "quick": ([100, 200, 400, 800], 7, 20),
    "full": ([100, 200, 400, 800, 1600], 11, 200),
}
SPIKE = 3.0
# At d = 800 the default tolerance takes about 15 s a draw where recovery fails.
ROUGH_SDP = partial(sdp_pca, polish=False, tol=0.03)
AXES = {2: "n / (k² log(d - k))", 1: "n / (k log(d - k))"}
METHODS = {"diagonal_thresholding": (2, 0.25, 1.75), "sdp": (1, 1.0, 3.0)}  # power of k, range


def halfway(rows: pd.DataFrame, axis: str) -> float:
    """Where the share of successes first reaches a half, by interpolation."""
    shares = rows.groupby(axis)["signed_support"].mean().cummax()
    return float(np.interp(0.5, shares, shares.index, left=math.nan, right=math.nan))


def main() -> None:
    options = parse_options(__doc__, sweeps=True)
    widths, count, repeats = SIZES[options.size]
    shapes = [(d, round(math.sqrt(d) / 2)) for d in widths]
    figure = Figure(figsize=(9.5, 6.5), layout="constrained")
    for row, method in zip(figure.subplots(2, 2, sharey=True), METHODS, strict=True):
        power, *ends = METHODS[method]
        ratios = np.linspace(*ends, count)
        grid = [
            {"n": round(ratio * k**power * math.log(d - k)), "d": d, "s": k, "spike": SPIKE}
            for d, k in shapes
            for ratio in ratios
            if method != "sdp" or d < 800 or ratio > 1  # the SDP is slowest where it fails
        ]
        function = ROUGH_SDP if method == "sdp" else method
        table = sweep(grid, methods={method: function}, repeats=repeats, **sweep_options(options))
        for ax, (power, axis) in zip(row, AXES.items(), strict=True):
            table[axis] = table["n"] / (table["k"] ** power * np.log(table["d"] - table["k"]))
            plots.recovery(table, axis, y="signed_support", by=["d", "k"], ax=ax).set_title(method)

        print(f"{method}: where half of the signed supports are recovered")
        for (d, k), rows in table.groupby(["d", "k"]):
            found = [f"{axis} = {halfway(rows, axis):.3g}" for axis in ("n", *AXES.values())]
            print(f"  d = {d}, k = {k}:", ", ".join(found))
    save(figure, options.output, "sample_complexity")


if __name__ == "__main__":
    main()
