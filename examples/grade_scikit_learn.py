"""Prove how far scikit-learn's SparsePCA is from the best vector with as many non-zeros."""

from sklearn.datasets import load_digits
from sklearn.decomposition import SparsePCA

from spca_sdp import Covariance, certify, exact_pca

X = load_digits().data
cov = Covariance.from_data(X)

print("alpha   k  variance  upper bound    gap  best variance")
for alpha in (80, 100, 140):
    loadings = SparsePCA(n_components=1, alpha=alpha, random_state=0).fit(X).components_[0]
    graded = certify(cov, loadings)
    best = exact_pca(cov, graded.k, tol=1e-2)
    print(
        f"{alpha:5} {graded.k:3} {graded.variance:9.2f} {graded.upper_bound:12.2f} "
        f"{graded.gap:6.1%} {best.variance:14.2f}"
    )
