"""From a table to sparse components: choose k, fit, check the bounds and draw.

The data are 13 measurements of 178 wines (Forina and others, from the UCI repository by way of
scikit-learn), hidden among 30 columns of noise.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_wine

from spca_sdp import Covariance, SparsePCA, choose_k, plots, selection_frequency, sparsity_path

wine = load_wine(as_frame=True)
noise = pd.DataFrame(np.random.default_rng(0).standard_normal((178, 30))).add_prefix("noise_")
X = wine.data.join(noise)
cov = Covariance.from_data(X, scale=True)

k = choose_k(X, range(2, 17, 2), n_components=2, scale=True).k
model = SparsePCA(2, k=k, scale=True).fit(X)
print(model.decomposition_, f"Bounds verified: {model.decomposition_.verify(cov)}", sep="\n")

table = model.decomposition_.to_frame()
table["frequency"] = selection_frequency(X, k, n_components=2, scale=True)
print(table[model.components_.any(axis=0)].round(2))

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plots.path(sparsity_path(cov, range(1, 21)), ax=left)
plots.scores(model.transform(X), labels=wine.target_names[wine.target], ax=right)
Path("output").mkdir(exist_ok=True)
figure.savefig("output/whole_analysis.png", dpi=150)
print("Saved output/whole_analysis.png")
