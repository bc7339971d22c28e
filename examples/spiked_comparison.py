"""All methods on one sample of the spiked model."""

from gallery import parse_options, save
from matplotlib.figure import Figure

from spca_sdp import compare, datasets, plots

SIZES = {"tiny": (40, 20, 3), "quick": (200, 200, 10), "full": (400, 5000, 12)}
SPIKE = 3.0


def main() -> None:
    options = parse_options(__doc__)
    n, d, s = SIZES[options.size]
    sample = datasets.spiked(n=n, d=d, s=s, spike=SPIKE, rng=0)
    table = compare(sample.sample_covariance, k=s, truth=sample.truth)

    print(f"Spiked model: n={n}, d={d}, s=k={s}, spike {SPIKE:g}\n")
    shown = table.drop(columns=["polished", "component"]).rename_axis(None)
    print(shown.to_string(float_format="{:.3f}".format, na_rep="-"))
    best = table.loc["sdp", "component"]
    print(f"\nNo unit vector with {s} non-zeros has a variance above {best.upper_bound:.4f}.")
    print(f"Checked again without any solver: {best.certificate.verify(sample.sample_covariance)}")

    figure = Figure(figsize=(9.5, 3.8), layout="constrained")
    plots.comparison(table, truth=sample.truth, ax=figure.subplots())
    save(figure, options.output, "spiked_comparison")


if __name__ == "__main__":
    main()
