"""Time and peak memory of sdp_pca against d, on spiked samples with n=300, s=k=10 and spike 8."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
from common import blocked_gram, print_table, timed
from memory import in_fresh_process, peak_gib

from spca_sdp import Covariance, datasets, sdp_pca

SIZES = [100, 300, 1000, 3000, 10_000, 30_000, 100_000]


def measure(d: int) -> dict[str, float]:
    X = datasets.spiked(300, d, 10, 8.0, rng=0).X
    sdp_pca(datasets.pitprops(), 5)  # the first calls pay for one-off set-up
    blocked_gram(X[:, :300])
    seconds = timed(lambda: sdp_pca(Covariance.from_data(X, center=False, ddof=0), 10))[1]
    peak = peak_gib()
    return {"d": d, "sdp_pca": seconds, "pass": timed(blocked_gram, X)[1], "GiB": peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", type=Path, default=Path("output/scaling.png"))
    args = parser.parse_args()
    rows = [in_fresh_process(measure, d) for d in SIZES]
    print_table(rows)

    figure, (time, memory) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    time.loglog(SIZES, [row["sdp_pca"] for row in rows], "o-", label="sdp_pca, with its proof")
    time.loglog(SIZES, [row["pass"] for row in rows], "s--", c="gray", label="NumPy's X'X alone")
    time.set(xlabel="features, d", ylabel="seconds")
    memory.loglog(SIZES, [row["GiB"] for row in rows], "o-", label="the whole process, at its peak")
    memory.loglog(SIZES, [8 * d**2 / 2**30 for d in SIZES], ":", c="gray", label="one d x d array")
    memory.set(xlabel="features, d", ylabel="GiB", ylim=(0.03, 100))
    time.legend()
    memory.legend()
    args.figure.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(args.figure, dpi=110)


if __name__ == "__main__":
    main()
