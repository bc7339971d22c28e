"""Five components on nakayama_22283 (log), against one fit of scikit-learn's SparsePCA."""

from typing import Any

import numpy as np
from common import data_parser, print_table, read_samples, timed
from sklearn import decomposition

from spca_sdp import Covariance, SparsePCA, explained_variance

COMPONENTS, K = 5, 20


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument(
        "--alpha",
        type=float,
        default=15.7,
        help="scikit-learn's penalty; the default gives about 100 non-zeros in all",
    )
    arguments = parser.parse_args()
    X = read_samples(arguments.data, "nakayama_22283", "log")
    cov, rows = Covariance.from_data(X), []

    def measure(label: str, model: Any) -> list[int]:
        _, seconds = timed(model.fit, X)
        # Adjusted variance depends on the order, and scikit-learn does not sort its components.
        strongest = np.argsort(-np.sum(model.components_ * (model.components_ @ cov), axis=1))
        orders = (model.components_, model.components_[strongest])
        variance = max(explained_variance(cov, L)["variance"].sum() for L in orders)
        counts = np.count_nonzero(model.components_[strongest], axis=1).tolist()
        rows.append(
            {
                "fit": label,
                "non-zeros": f"{sum(counts)} {counts}",
                "adjusted variance": f"{variance:.1f}",
                "seconds": seconds,
            }
        )
        return counts

    measure(f"spca_sdp, k={K}", SparsePCA(COMPONENTS, k=K))
    for solver in ("lars", "cd"):
        peer = decomposition.SparsePCA(
            COMPONENTS, alpha=arguments.alpha, method=solver, random_state=0
        )
        counts = measure(f"scikit-learn, alpha={arguments.alpha:g}, {solver}", peer)
    counts = [count for count in counts if count]
    measure("spca_sdp, scikit-learn's non-zeros", SparsePCA(len(counts), k=counts))
    print_table(rows)


if __name__ == "__main__":
    main()
