"""Your own method, on your own model, by your own metric, beside the SDP and the baselines."""

import numpy as np
from gallery import parse_options, save, sweep_options
from matplotlib.figure import Figure

from spca_sdp import Covariance, plots
from spca_sdp.experiments import sweep

SIZES = {"tiny": ([2, 20], 2), "quick": ([1.5, 2.5, 4, 8, 20], 40), "full": (range(2, 21), 200)}
BASELINES = ["sdp", "diagonal_thresholding", "covariance_thresholding", "truncated_power"]
BASELINES += ["greedy", "generalized_power", "pmd", "elastic_net", "iterative_thresholding"]


def elliptical(rng: int, n: int, d: int, s: int, df: float) -> tuple[np.ndarray, np.ndarray]:
    """A spike in multivariate t samples, a few of which are wild in every feature at once."""
    generator, truth = np.random.default_rng(rng), np.zeros(d)
    truth[generator.choice(d, s, replace=False)] = s**-0.5
    X = generator.normal(size=(n, d)) + 1.5 * np.outer(generator.normal(size=n), truth)
    return X / np.sqrt(generator.chisquare(df, (n, 1)) / df), truth


def spatial_signs(cov: Covariance, k: int) -> np.ndarray:
    """Scale each sample to unit length, and keep the k largest loadings of ordinary PCA."""
    centred = cov.data - np.median(cov.data, axis=0)
    x = np.linalg.svd(centred / np.linalg.norm(centred, axis=1, keepdims=True))[2][0]
    return x * (np.abs(x) >= np.sort(np.abs(x))[-k])


def angle(estimate: np.ndarray, truth: np.ndarray) -> float:
    return np.degrees(np.arccos(min(abs(estimate @ truth), 1.0)))


def main() -> None:
    options = parse_options(__doc__, sweeps=True)
    tails, repeats = SIZES[options.size]
    table = sweep(
        {"n": 100, "d": 50, "s": 5, "df": tails},
        model=elliptical,
        methods=[spatial_signs, *BASELINES],
        metrics={"angle": angle},
        repeats=repeats,
        **sweep_options(options),
    )
    print(table.pivot_table("angle", "method", "df").round(1).to_string())

    figure = Figure(figsize=(7.5, 4.8), layout="constrained")
    ax = plots.recovery(table, "df", y="angle", ax=figure.subplots())
    ax.set(xscale="log", xlabel="degrees of freedom", ylabel="angle to the truth, in degrees")
    ax.set_xticks(tails, map(str, tails))
    ax.minorticks_off()
    save(figure, options.output, "own_idea")


if __name__ == "__main__":
    main()
