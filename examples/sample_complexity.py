"""Diagonal thresholding needs about s^2 log(d - s) samples, and the SDP about s log(d - s).

The rescaled sample sizes are those of Amini and Wainwright (2009).
"""

import math

import numpy as np
from gallery import parse_options, save, sweep_options
from matplotlib.figure import Figure

from spca_sdp import plots
from spca_sdp.experiments import sweep

SIZES = {  # (d, s) pairs, sample sizes for each, repeats
    "tiny": ([(15, 3), (20, 4)], 2, 2),
    "quick": ([(50, 4), (100, 6), (200, 9)], 8, 40),
    "full": ([(100, 4), (300, 8), (900, 12)], 12, 200),
}
SPIKE = 3.0
PANELS = [("diagonal_thresholding", 2, "n / (s² log(d - s))"), ("sdp", 1, "n / (s log(d - s))")]


def main() -> None:
    options = parse_options(__doc__, sweeps=True)
    shapes, count, repeats = SIZES[options.size]
    figure = Figure(figsize=(9.5, 3.8), layout="constrained")
    for ax, (method, power, axis) in zip(figure.subplots(1, 2, sharey=True), PANELS, strict=True):
        ratios = np.linspace(0.75, 5, count) / power
        grid = [
            {"n": (ratios * s**power * math.log(d - s)).round(), "d": d, "s": s, "spike": SPIKE}
            for d, s in shapes
        ]
        table = sweep(grid, methods=[method], repeats=repeats, **sweep_options(options))
        table[axis] = table["n"] / (table["s"] ** power * np.log(table["d"] - table["s"]))
        plots.recovery(table, axis, y="signed_support", by=["d", "s"], ax=ax).set_title(method)

        shares = table.groupby(["d", "s", "n"], as_index=False)["signed_support"].mean()
        enough = shares[shares["signed_support"] >= 0.5].groupby(["d", "s"], as_index=False)["n"]
        print(f"{method}: the least n tried that recovers half of the signed supports")
        print(enough.min().to_string(index=False))
    save(figure, options.output, "sample_complexity")


if __name__ == "__main__":
    main()
