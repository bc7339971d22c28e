"""Write the saved results that tests/test_format.py opens.

Run this when the format version rises. Keep the older files: every release must open them all.
"""

from pathlib import Path

import pandas as pd

from spca_sdp import Covariance, exact_pca, relax, save, sdp_subspace, sparse_components
from spca_sdp.storage import VERSION

if __name__ == "__main__":
    folder = Path(__file__).parent
    cov = Covariance.from_data(pd.read_csv(folder / "measurements.csv"))
    groups = [place // 2 for place in range(cov.n_features)]
    results = {
        "tree": exact_pca(cov, 4),
        "constrained": exact_pca(cov, 2, feature_groups=groups, include=[0], exclude=[3]),
        "subspace": sdp_subspace(cov, 4, rank=2),
        "relaxation": relax(cov, 3, nonnegative=True),
        "decomposition": sparse_components(cov, 2, [4, 2]),
        "orthogonal": sparse_components(cov, 2, [3, 2], orthogonal=True),
    }
    for name, result in results.items():
        save(result, folder / f"result_v{VERSION}_{name}.npz")
