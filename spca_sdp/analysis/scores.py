"""Applying loadings to new samples, dense or sparse, with the training centre and scale."""

from typing import Any

import numpy as np
from scipy import sparse

from spca_sdp._linalg import chunks
from spca_sdp._typing import Floats
from spca_sdp.analysis.variance import explained_variance


def project(X: Any, loadings: Floats, mean: Floats, spread: Floats) -> Floats:
    """``((X - mean) / spread) @ loadings.T``, reading only the features in use."""
    used = np.flatnonzero(loadings.any(axis=0))
    weights = (loadings[:, used] / spread[used]).T
    if sparse.issparse(X):
        return X[:, used] @ weights - mean[used] @ weights
    return (X[:, used] - mean[used]) @ weights


def adjusted_total(scores: Floats) -> float:
    """The summed adjusted variance of scores, measured about zero, which is the training mean."""
    moments = scores.T @ scores / len(scores)
    return float(explained_variance(moments, np.eye(len(moments)))["variance"].sum())


def total_variance(X: Any, mean: Floats, spread: Floats) -> float:
    """The mean squared length of the rows of ``(X - mean) / spread``."""
    n_samples, n_features = X.shape
    if not sparse.issparse(X):
        pieces = chunks(np.arange(n_samples), n_features)
        return float(sum(np.sum(((X[rows] - mean) / spread) ** 2) for rows in pieces)) / n_samples
    entries = sparse.coo_array(X, copy=True)
    entries.sum_duplicates()
    stored = (entries.data - mean[entries.col]) / spread[entries.col]
    zeros = n_samples - np.bincount(entries.col, minlength=n_features)
    return float(stored @ stored + zeros @ (mean / spread) ** 2) / n_samples
