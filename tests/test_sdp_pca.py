from dataclasses import FrozenInstanceError, replace

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import PITPROPS_OPTIMA, random_covariance
from scipy import sparse
from sklearn.datasets import load_iris

from spca_sdp import Covariance, datasets, dense_pca, extract, formulate, polish, relax, sdp_pca

ENGINES = pytest.mark.parametrize("solver", ["admm", "scs"])


@ENGINES
@pytest.mark.parametrize(("k", "variance"), [(1, 2.5), (2, 3), (3, 3), (4, 3)])
def test_k_is_an_upper_limit(solver, k, variance, A):
    component = sdp_pca(A, k, solver=solver)
    assert component.variance == pytest.approx(variance)
    assert list(component.support) == ([2] if k == 1 else [0, 1])
    assert variance <= component.upper_bound <= 1.001 * variance


@pytest.mark.parametrize("k", range(1, 14))
def test_pitprops_reaches_the_optimum(k):
    assert sdp_pca(datasets.pitprops(), k).variance == pytest.approx(PITPROPS_OPTIMA[k - 1], 1e-6)


def test_iris():
    component = sdp_pca(Covariance.from_data(load_iris().data), 4)
    assert component.loadings == pytest.approx([0.3614, -0.0845, 0.8567, 0.3583], abs=1e-4)
    assert component.variance == pytest.approx(4.2282, abs=1e-4)


@ENGINES
@pytest.mark.parametrize("factor", [1e-12, 1e-2, 1e12])
def test_scale_and_order_do_not_matter(solver, factor):
    X = datasets.spiked(60, 150, 6, 5.0, rng=1).X
    order = np.random.default_rng(0).permutation(150)
    plain = sdp_pca(Covariance.from_data(X), 6, solver=solver)
    other = sdp_pca(Covariance.from_data(X[:, order] * factor), 6, solver=solver)
    assert_allclose(other.loadings, plain.loadings[order], atol=1e-9)
    assert other.variance / factor**2 == pytest.approx(plain.variance)
    assert other.upper_bound / factor**2 == pytest.approx(plain.upper_bound, rel=1e-3)


def test_a_tiny_matrix(A):
    component = sdp_pca(A * 1e-6, 2)
    assert list(component.support) == [0, 1]
    assert component.variance == pytest.approx(3e-6)


@pytest.mark.parametrize(
    "change",
    [
        np.negative,
        np.flipud,
        lambda X: X + 100,
        lambda X: X / 100,
        lambda X: sparse.csr_array(X + 1),
    ],
)
def test_loadings_and_signs_are_stable(change, X):
    loadings = sdp_pca(Covariance.from_data(change(X)), 2).loadings
    assert_allclose(loadings, [0.5**0.5, 0.5**0.5, 0, 0])


def test_the_first_of_tied_loadings_is_positive():
    assert_allclose(sdp_pca([[2, -1], [-1, 2]], 2).loadings, [0.5**0.5, -(0.5**0.5)])


@ENGINES
def test_a_large_penalty_leaves_one_feature(solver, A):
    component = sdp_pca(A, penalty=5, solver=solver)
    assert (list(component.loadings), component.k) == ([0, 0, 1, 0], 1)


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("k", [2, None])
def test_tied_blocks_are_not_mixed(refit, k):
    S = np.kron(np.eye(2), [[2, 1], [1, 2]])
    average = np.kron(np.eye(2), np.ones((2, 2))) / 4
    for Z in (average, relax(S, 2), relax(S, penalty=0.2, solver="scs")):
        component = extract(S, Z, k, refit=refit)
        assert component.variance == pytest.approx(3, rel=1e-3)
        assert len(component.support) == 2


@ENGINES
@pytest.mark.parametrize(
    ("S", "k", "variance"),
    [
        ([[4.0]], 1, 4),
        (np.zeros((30, 30)), 3, 0),
        (np.eye(60), 5, 1),
        (np.ones((60, 60)), 7, 7),
        (-np.diag([3.0, 1, 2]), 2, -1),
        (1 - np.eye(40), 1, 0),
        (1 - np.eye(40), 4, 3),
        (np.diag(np.logspace(-14, 0, 50)), 4, 1),
    ],
)
def test_degenerate_matrices(solver, S, k, variance):
    component = sdp_pca(S, k, solver=solver)
    assert np.linalg.norm(component.loadings) == pytest.approx(1)
    assert component.variance == pytest.approx(variance, abs=1e-9)
    assert variance <= component.upper_bound <= variance + 1e-3 * max(abs(variance), 1e-3)
    assert component.certificate.verify(S)


@pytest.mark.parametrize("k", [1, 10, 3000])
def test_two_samples(k):
    X = np.random.default_rng(0).standard_normal((2, 3000))
    component = sdp_pca(Covariance.from_data(X), k)
    assert component.variance == pytest.approx(np.sort(X.var(axis=0, ddof=1))[-k:].sum())
    assert component.gap < 1e-6


def test_any_relaxation_bounds_any_k():
    cov = datasets.pitprops()
    for relaxation in (relax(cov, 3), relax(cov, 9.5), relax(cov, penalty=0.3)):
        for k, optimum in enumerate(PITPROPS_OPTIMA, start=1):
            component = extract(cov, relaxation, k)
            assert len(component.support) <= component.k == component.certificate.k == k
            assert component.upper_bound >= optimum - 1e-6
            assert component.certificate.verify(cov)


def test_a_relaxation_serves_only_its_own_data():
    cov = random_covariance("wide", 40, np.random.default_rng(0))
    relaxation, S = relax(cov, 4), cov.to_dense()
    assert extract(S, relaxation).variance == pytest.approx(extract(cov, relaxation).variance)
    stronger = S.copy()
    spare = np.setdiff1d(range(40), relaxation.active)[0]
    stronger[spare, spare] = 1000
    for other in (stronger, 2 * S, S / 2, S[:30, :30]):
        with pytest.raises(ValueError, match="other data"):
            extract(other, relaxation)


def test_a_researchers_sign_constraint_survives_without_refitting():
    S = np.array([[3, -2, 1], [-2, 3, 0.2], [1, 0.2, 2.5]])
    model = formulate(S, 3)
    cp.Problem(model.objective, [*model.constraints, model.Z >= 0]).solve(solver="SCS")
    component = extract(S, model.Z.value, 3, refit=False)
    assert component.loadings.min() >= 0
    assert component.upper_bound is component.gap is component.certificate is None
    assert list(component.support) == [0, 2]
    assert sdp_pca(S, 3).loadings.min() < 0


def test_polish_never_lowers_the_variance_and_keeps_only_a_true_bound():
    cov = random_covariance("scaled", 40, np.random.default_rng(2))
    for rough in (sdp_pca(cov, 5, polish=False), sdp_pca(cov, 5), dense_pca(cov)):
        better = polish(cov, rough)
        assert better.variance >= rough.variance
        assert (better.polished, better.k, better.upper_bound) == (True, rough.k, rough.upper_bound)
    assert polish(cov, replace(sdp_pca(cov, 3), k=8)).upper_bound is None
    assert polish(3 * cov.to_dense(), sdp_pca(cov, 5)).upper_bound is None


def test_polish_climbs_from_a_poor_support():
    cov = datasets.pitprops()
    poor = extract(cov, np.diag(np.arange(13.0)) / 78, 5)
    assert poor.variance < 3
    assert polish(cov, poor).variance == pytest.approx(PITPROPS_OPTIMA[4])


def test_results_are_frozen_and_print_briefly():
    component = sdp_pca(datasets.pitprops(), 5)
    assert repr(component).startswith("Component(k=5, nonzeros=5, variance=3.40615, upper_bound=")
    with pytest.raises(FrozenInstanceError):
        component.variance = 4


def test_k_must_be_whole(A):
    with pytest.raises(ValueError, match="whole number"):
        sdp_pca(A, 2.5)
