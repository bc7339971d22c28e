"""All methods on pitprops and NCI60: variance against k, under the SDP's certified bound.

It needs the extra: pip install ".[examples]".
"""

import pandas as pd
from gallery import parse_options, save
from matplotlib.figure import Figure
from nci60 import load_nci60

from spca_sdp import compare, datasets, plots

SIZES = {  # values of k for pitprops, and for NCI60
    "tiny": ([2, 5], [2]),
    "quick": (range(1, 14), [2, 5, 10, 20, 30, 40]),
    "full": (range(1, 14), [2, 5, 10, 15, 20, 30, 40, 60, 80, 100]),
}


def main() -> None:
    options = parse_options(__doc__)
    data = {"pitprops": datasets.pitprops(), "NCI60": load_nci60()}
    figure = Figure(figsize=(9.5, 6.5), layout="constrained")
    columns = figure.subplots(2, 2, sharex="col").T
    for (name, cov), ks, (top, bottom) in zip(
        data.items(), SIZES[options.size], columns, strict=True
    ):
        table = pd.concat({k: compare(cov, k) for k in ks}, names=["k"]).reset_index()
        dense = table.loc[table["method"] == "dense", "variance"].iloc[0]
        table = table[table["method"] != "dense"].assign(share_of_bound=lambda t: 1 - t["gap"])
        print(f"{name}: variance as a share of the certified bound")
        print(table.pivot_table("share_of_bound", "k", "method").round(3).to_string())

        plots.recovery(table, "k", y="variance", ax=top)
        bounds = [pc.upper_bound for pc in table.loc[table["method"] == "sdp", "component"]]
        top.plot(ks, bounds, "k--", linewidth=1, label="certified bound")
        top.set(title=f"{name} (dense PCA: {dense:.4g})", xlabel="")
        top.legend(fontsize="small")
        plots.recovery(table, "k", y="share_of_bound", ax=bottom).get_legend().remove()
    save(figure, options.output, "real_data")


if __name__ == "__main__":
    main()
