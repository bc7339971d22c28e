"""The basic SDP on every row of reference.csv: convergence, bounds, variance, time and memory."""

import warnings
from pathlib import Path
from typing import Any

from common import data_parser, print_table, read_covariance, read_reference, timed
from memory import in_fresh_process, peak_gib

from spca_sdp import ConvergenceWarning, diagonal_thresholding, relax, sdp_pca


def measure(folder: Path, problem: dict[str, Any], scs_seconds: float) -> dict[str, Any]:
    cov, k = read_covariance(folder, problem["data"], problem["prep"]), problem["k"]
    relaxation, seconds = timed(relax, cov, k)
    component = sdp_pca(cov, k)
    checks = {
        "converged": relaxation.converged,
        "overlaps": relaxation.lower_bound <= problem["sdp_upper"]
        and relaxation.upper_bound >= problem["sdp_lower"],
        "verifies": relaxation.certificate.verify(cov) and component.certificate.verify(cov),
        "variance": component.variance >= 0.9999 * problem["best_variance"],
    }
    peak = peak_gib()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # diagonal thresholding objects to correlation matrices
        diagonal = diagonal_thresholding(cov, k)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        by_scs, seconds_by_scs = timed(relax, cov, k, solver="scs", time_limit=scs_seconds)
    return {
        "data": problem["data"],
        "prep": problem["prep"],
        "d": cov.n_features,
        "k": k,
        "failed checks": ", ".join(name for name, passed in checks.items() if not passed) or "none",
        "SDP share": f"{component.variance / problem['best_variance']:.5f}",
        "diagonal share": f"{diagonal.variance / problem['best_variance']:.3f}",
        "auto, s": f"{seconds:.2f}",
        "SCS, s": f"{seconds_by_scs:.2f}" if by_scs.converged else f"over {scs_seconds:g}",
        "GiB": f"{peak:.2f}",
    }


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--scs-seconds", type=float, default=10, help="time limit of each SCS run")
    args = parser.parse_args()
    problems = read_reference(args.data).to_dict("records")
    print_table([in_fresh_process(measure, args.data, row, args.scs_seconds) for row in problems])


if __name__ == "__main__":
    main()
