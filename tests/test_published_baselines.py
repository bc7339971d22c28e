"""The published baselines, against R's packages and against their own optimality conditions."""

import math
import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from spca_sdp import (
    ConvergenceWarning,
    Covariance,
    datasets,
    dense_pca,
    elastic_net,
    generalized_power,
    greedy,
    iterative_thresholding,
    metrics,
    pmd,
)
from spca_sdp.methods.baselines import iteration

BASELINES = [greedy, generalized_power, pmd, elastic_net, iterative_thresholding]
PITPROPS = datasets.pitprops()
ROW, COLUMN = np.ogrid[1:9, 1:31]
WIDE = Covariance.from_data(np.sin(ROW * COLUMN**2 / 7) * (1 + COLUMN / 30))
SAMPLE = datasets.spiked(200, 40, 5, 4.0, loadings="decaying", rng=1)
COV = SAMPLE.sample_covariance
S = COV.to_dense()


def soft(values, level):
    return np.sign(values) * np.maximum(np.abs(values) - level, 0)


def unit(x):
    return x / np.linalg.norm(x)


# From PMA 1.2.3 (SPC, center=FALSE) and elasticnet 1.3 (spca with type="Gram", and arrayspc with
# para = (n - 1) penalty / 2), each run to convergence.
@pytest.mark.parametrize(
    ("method", "cov", "options", "support", "loadings"),
    [
        (pmd, PITPROPS, {"radius": 1.5}, [0, 1, 8], [70053, 70769, 9177]),
        (pmd, PITPROPS, {"radius": 2}, [0, 1, 6, 8, 9], [62109, 64502, 14211, 33393, 25785]),
        (pmd, WIDE, {"radius": 2}, [6, 14, 19, 23, 28], [6823, 30608, 42584, 58409, 61576]),
        (elastic_net, PITPROPS, {"k": 3}, [0, 1, 6], [52610, 63883, 56136]),
        (elastic_net, PITPROPS, {"k": 5}, [0, 1, 6, 8, 9], [50737, 33794, 71019, 22455, 27127]),
        (
            elastic_net,
            PITPROPS,
            {"penalty": 0.5},
            [0, 1, 6, 7, 8, 9],
            [49248, 27788, 71196, 15734, 27579, 26934],
        ),
        (
            elastic_net,
            PITPROPS,
            {"penalty": 2, "ridge": 1},
            [0, 1, 6, 8, 9],
            [58914, 60121, 39155, 22124, 29867],
        ),
        (
            elastic_net,
            WIDE,
            {"penalty": 4},
            [1, 6, 14, 19, 23, 28],
            [8220, 22215, 36335, 46062, 55659, 53844],
        ),
    ],
)
def test_the_loadings_are_those_of_r(method, cov, options, support, loadings):
    found = method(cov, **options)
    assert found.support.tolist() == support
    assert_allclose(1e5 * found.loadings[support], loadings, atol=2)


def test_exchangeable_features_enter_the_elastic_net_together_as_in_r():
    factors = np.array([[290, 0, -87], [0, 300, 277.5], [-87, 277.5, 283.7875]])
    groups = np.repeat([0, 1, 2], [4, 4, 2])
    found = elastic_net(factors[np.ix_(groups, groups)] + np.eye(10), 6)
    assert_allclose(found.loadings, np.array([0, 0.063, 0.702])[groups], atol=1e-3)


@pytest.mark.parametrize("k", [2, 5, 12])
def test_pmd_given_k_has_the_widest_radius(k):
    x = pmd(COV, k).loadings
    radius = np.abs(x).sum()
    assert_allclose(pmd(COV, radius=radius).loadings, x, atol=1e-6)
    assert [len(pmd(COV, radius=radius + step).support) for step in (-1e-4, 1e-4)] == [k, k + 1]


@pytest.mark.parametrize("options", [{"k": 4}, {"k": 25}, {"penalty": 0.3}])
def test_the_elastic_net_meets_its_optimality_conditions(options):
    b = elastic_net(COV, ridge=0.1, **options).loadings
    used, target, pushed = b != 0, S @ unit(S @ b), S @ b + 0.1 * b
    terms = np.column_stack([pushed, np.sign(b)])[used]
    length, level = np.linalg.lstsq(terms, target[used])[0]
    gradient = target - length * pushed
    assert_allclose(gradient[used], level * np.sign(b[used]), atol=1e-4)
    assert np.abs(gradient).max() <= level + 1e-4
    assert options in ({"k": used.sum()}, {"penalty": pytest.approx(2 * level, abs=1e-4)})


@pytest.mark.parametrize("gamma", [0.15, 0.4, 1.0])
def test_generalized_power_is_the_papers_iteration_on_the_samples(gamma):
    A = SAMPLE.X / math.sqrt(200)
    x = unit(A[:, np.argmax(np.linalg.norm(A, axis=0))])
    for _ in range(500):
        x = unit(A @ soft(A.T @ x, gamma))
    support = np.flatnonzero(np.abs(A.T @ x) > gamma)
    for found in (generalized_power(COV, gamma=gamma), generalized_power(COV, len(support))):
        assert found.support.tolist() == support.tolist()
        assert found.variance == pytest.approx(np.linalg.norm(A[:, support], 2) ** 2)


def test_iterative_thresholding_is_a_fixed_point_at_the_papers_threshold():
    noise, rate = np.median(S.diagonal()), math.sqrt(math.log(200) / 200)
    start = S.diagonal() > noise * (1 + 3 * rate)
    strength = np.linalg.eigvalsh(S[np.ix_(start, start)])[-1] / noise
    x = iterative_thresholding(COV).loadings
    kept = np.abs(S @ x) > 1.5 * noise * math.sqrt(strength) * rate
    assert_allclose(unit(kept * (S @ x)), x, atol=1e-8)
    assert start.sum() < kept.sum()
    assert_allclose(iterative_thresholding(COV, int(kept.sum())).loadings, x, atol=1e-8)


def test_greedy_adds_the_feature_that_covaries_most():
    support = [np.argmax(S.diagonal())]
    for k in range(1, 12):
        values, vectors = np.linalg.eigh(S[np.ix_(support, support)])
        found = greedy(COV, k)
        assert (found.support.tolist(), found.variance) == (
            sorted(support),
            pytest.approx(values[-1]),
        )
        order = np.argsort(-np.abs(S[:, support] @ vectors[:, -1]))
        support.append(next(i for i in order if i not in support))


@pytest.mark.parametrize("method", [*BASELINES, partial(elastic_net, ridge=0.1)])
def test_twenty_thousand_features_need_no_square_matrix(method):
    sample = datasets.spiked(30, 20_000, 4, 200.0, rng=0)
    cov = sample.sample_covariance
    method(PITPROPS, 1)  # so that no import is traced
    tracemalloc.start()
    found, peak = method(cov, 4), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert metrics.exact_support(found, sample.truth)
    assert peak < 4 * sample.X.nbytes


@pytest.mark.parametrize("method", BASELINES)
def test_neither_the_units_nor_the_form_of_the_data_matter(method):
    X = np.maximum(SAMPLE.X[:30], 0)
    dense, held_sparse = (
        method(Covariance.from_data(Y), 5) for Y in (X, sparse.csr_array(1e60 * X))
    )
    assert len(dense.support) == 5
    assert_allclose(held_sparse.loadings, dense.loadings, atol=1e-6)


INDEFINITE = S[:6, :6] - 1.2 * np.eye(6)


@pytest.mark.parametrize("method", BASELINES)
@pytest.mark.parametrize(
    "matrix", [np.eye(4), np.ones((5, 5)), np.zeros((3, 3)), INDEFINITE, [[2]]]
)
def test_ties_and_degenerate_matrices_give_a_unit_vector(method, matrix):
    for k in range(1, len(matrix) + 1):
        found = method(matrix, k)
        assert len(found.support) <= k == found.k
        assert np.linalg.norm(found.loadings) == pytest.approx(1)
    if method is not greedy or matrix is INDEFINITE:
        assert found.variance == pytest.approx(dense_pca(matrix).variance)


@pytest.mark.parametrize(
    ("method", "name"),
    [(generalized_power, "gamma"), (iterative_thresholding, "gamma"), (elastic_net, "penalty")],
)
def test_a_parameter_that_leaves_nothing_says_so(method, name):
    with pytest.warns(UserWarning, match=f"Lower {name}"):
        assert not method(COV, **{name: 1e3}).loadings.any()


def test_an_iteration_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(iteration, "settle", partial(iteration.settle, steps=1))
    with pytest.warns(ConvergenceWarning, match="still moving"):
        assert not pmd(COV, radius=2).converged


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pmd(S), "either k or radius"),
        (lambda: pmd(S, radius=0.5), "at least 1"),
        (lambda: generalized_power(S, 2, gamma=1), "not both"),
        (lambda: elastic_net(S, 2, ridge=-1), "ridge must be"),
        (lambda: iterative_thresholding(S), "number of samples"),
        (lambda: greedy(S, 41), "n_features=40"),
    ],
)
def test_a_bad_request_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
