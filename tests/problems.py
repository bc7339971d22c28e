"""Small random problems, and their optimum by enumeration."""

import itertools

import numpy as np
from scipy import sparse

from spca_sdp import Covariance

KINDS = [
    "wide",
    "tall",
    "uneven",
    "scaled",
    "indefinite",
    "ties",
    "duplicates",
    "rank one",
    "sparse",
]
# The best variance for k = 1 to 13, by enumeration.
PITPROPS_OPTIMA = [
    *(1, 1.954, 2.475331, 2.937479, 3.406155, 3.770960, 3.996190),
    *(4.068607, 4.138647, 4.172638, 4.208276, 4.218245, 4.218633),
]


def best_variance(S, k, rank=1):
    supports = np.array(list(itertools.combinations(range(len(S)), k)))
    values = np.linalg.eigvalsh(S[supports[:, :, None], supports[:, None, :]])
    return values[:, -rank:].sum(axis=1).max()


def best_pair_of_two(S):
    """For two orthonormal vectors with two non-zeros each, which cannot share just one feature."""
    pairs = np.array(list(itertools.combinations(range(len(S)), 2)))
    tops = np.linalg.eigvalsh(S[pairs[:, :, None], pairs[:, None, :]])[:, -1]
    apart = (pairs[:, None, :, None] != pairs[None, :, None, :]).all(axis=(2, 3))
    return max(np.add.outer(tops, tops)[apart].max(), np.sort(S.diagonal())[-2:].sum())


def random_covariance(kind, d, rng):
    n = 3 * d if kind in ("tall", "indefinite") else max(d // 2, 3)
    X = rng.standard_normal((n, d)) + rng.standard_normal((n, 1)) * rng.standard_normal(d) / 2
    if kind == "uneven":
        X *= np.exp(rng.standard_normal(d))
    elif kind == "indefinite":
        return Covariance.from_matrix(np.atleast_2d(np.cov(X.T)) - rng.uniform(0.5, 3) * np.eye(d))
    elif kind == "ties":
        X = rng.integers(0, 2, (4, d))
    elif kind == "duplicates":
        X = X[:, rng.integers(0, max(d // 2, 1), d)]
        X[:, rng.integers(d)] = 0.1
    elif kind == "rank one":
        X = np.outer(X[:, 0], X[0])
    elif kind == "sparse":
        X = sparse.csr_array(X * (rng.random(X.shape) < 0.4))
    return Covariance.from_data(X, scale=kind == "scaled")


def hidden_block(rng, decoys=40, k=3):
    """The best k features have the lowest variances, and do not covary with the others."""
    d = decoys + k
    noise = np.corrcoef(rng.standard_normal((decoys, 400)))
    S = np.zeros((d, d))
    S[:decoys, :decoys] = noise + np.diag(rng.uniform(0.1, 0.3, decoys))
    S[decoys:, decoys:] = 0.2 * np.eye(k) + 0.7
    order = rng.permutation(d)
    return S[np.ix_(order, order)], np.flatnonzero(order >= decoys)
