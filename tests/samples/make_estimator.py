"""Write the pickled estimator that tests/test_estimator.py opens.

Run this when the format version rises. Keep the older files: every release must open them all.
"""

import pickle
from pathlib import Path

from sklearn.datasets import load_wine

from spca_sdp import SparsePCA

if __name__ == "__main__":
    model = SparsePCA(2, k=[4, 3], scale=True).fit(load_wine(as_frame=True).data)
    version = model.__getstate__()["format_version"]
    Path(__file__).with_name(f"estimator-v{version}.pickle").write_bytes(pickle.dumps(model, 4))
