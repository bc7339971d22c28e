"""The gap that exact_pca proves on the rows of reference.csv, beside the basic SDP's."""

import warnings
from typing import Any

import numpy as np
from common import data_parser, print_table, read_covariance, read_reference, timed

from spca_sdp import ConvergenceWarning, Covariance, exact_pca, sdp_pca


def measure(cov: Covariance, problem: dict[str, Any], seconds: float) -> tuple[float, dict]:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        best, elapsed = timed(exact_pca, cov, problem["k"], time_limit=seconds)
    verified, checking = timed(best.certificate.verify, cov)
    # The reference has nine significant digits.
    holds = verified and best.upper_bound >= problem["best_variance"] * (1 - 1e-8)
    return best.gap, {
        "data": problem["data"],
        "prep": problem["prep"],
        "d": cov.n_features,
        "k": problem["k"],
        "basic gap": f"{sdp_pca(cov, problem['k']).gap:.2%}",
        "exact gap": f"{best.gap:.2%}",
        "s": f"{elapsed:.1f}",
        "leaves": len(best.certificate.leaves),
        "verify, s": f"{checking:.1f}" if holds else "FAILED",
        "share": f"{best.variance / problem['best_variance']:.6f}",
    }


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="time limit of each search")
    parser.add_argument("--only", choices=["small", "large"], help="one side of 2000 features")
    args = parser.parse_args()

    if args.only != "large":
        cov = read_covariance(args.data, "pitprops")
        worst = max(exact_pca(cov, k, time_limit=args.seconds).gap for k in range(1, 14))
        print(f"Pitprops, k = 1 to 13: largest gap {worst:.3%}\n")
    for group, largest_k in (("small", 10), ("large", 20)):
        if args.only not in (None, group):
            continue
        results = []
        for problem in read_reference(args.data).to_dict("records"):
            cov = read_covariance(args.data, problem["data"], problem["prep"])
            if problem["k"] <= largest_k and (cov.n_features >= 2000) == (group == "large"):
                results.append(measure(cov, problem, args.seconds))
        gaps, rows = zip(*results, strict=True)
        print_table(list(rows))
        print(f"Median gap {np.median(gaps):.2%}, largest {max(gaps):.2%}\n", flush=True)


if __name__ == "__main__":
    main()
