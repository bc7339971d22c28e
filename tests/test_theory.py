import itertools
import math
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spca_sdp import Covariance, datasets, dense_pca, l1_pca, metrics, theory


def problems(count):
    """Spiked populations and general ones, with samples from few to many, at any scale."""
    rng = np.random.default_rng(0)
    for case in range(count):
        d, n = int(rng.integers(2, 12)), int(rng.choice([5, 50, 2000]))
        u = datasets.spiked(2, d, int(rng.integers(1, d + 1)), 1.0, rng=rng).truth
        population = theory.spiked_covariance(u, rng.uniform(0.5, 6))
        if case % 2:
            G = (np.eye(d) - np.outer(u, u)) @ rng.standard_normal((d, d))
            population += 0.4 * G @ G.T / np.linalg.norm(G, 2) ** 2
        unit = 10.0 ** rng.choice([-12, 0, 12])
        X = rng.standard_normal((n, d)) @ np.linalg.cholesky(population).T
        yield unit * X.T @ X / n, unit * population, u, rng


def test_the_basic_inequality_holds_whenever_it_applies():
    applied = missed = 0
    for S, population, u, rng in problems(150):
        near = -u + 0.2 * rng.standard_normal(len(u))
        for estimate in (dense_pca(S), rng.uniform(0.9, 1) * near / np.linalg.norm(near)):
            check = theory.basic_inequality(estimate, S, population)
            assert check.holds or not check.applies
            applied, missed = applied + check.applies, missed + (not check.holds)
    assert applied >= 150
    assert missed >= 20, "without its conditions the lemma should sometimes fail"


def test_the_penalised_inequality_and_the_cone_hold_whenever_they_apply():
    applied = in_cone = 0
    for S, population, u, rng in problems(200):
        penalty = np.abs(S - population).max() * rng.uniform(0.5, 2)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Nothing found beats")
            pc = l1_pca(S, penalty=penalty, max_relaxations=0)
        basic = theory.penalised_inequality(pc, S, population, penalty=penalty)
        cone = theory.cone_condition(pc, S, population, penalty=penalty)
        assert basic.holds or not basic.applies
        if cone.applies:
            assert basic.applies
            assert cone.holds
            total, s = cone.left + cone.right / 3, np.count_nonzero(u)
            assert total <= 4 * math.sqrt(s) * metrics.error(pc, u) + 1e-9
        applied, in_cone = applied + basic.applies, in_cone + (cone.applies and cone.left > 0)
    assert applied >= 100
    assert in_cone >= 10


def test_the_perturbation_bound_holds_whenever_it_applies():
    checks = [theory.perturbation_bound(S, population) for S, population, *_ in problems(200)]
    assert all(check.holds for check in checks)
    assert all(check.applies == math.isfinite(check.right) for check in checks)
    assert 50 <= sum(check.applies for check in checks) <= 150


def test_the_sides_are_those_of_the_paper():
    x, S, population = [-0.8, -0.6], [[3, 2], [2, 1]], np.diag([3.0, 1.0])
    # Delta = (-0.2, 0.6) and nu = 2, so Psi = -0.48 + 2.4.
    sides = [
        (theory.basic_inequality(x, S, population), 0.4, 1.92),
        (theory.penalised_inequality(x, S, population, penalty=0.5), -1.52, -0.2),
        (theory.cone_condition(x, S, population, penalty=0.5), 0.6, 0.6),
    ]
    for check, left, right in sides:
        assert (check.left, check.right) == pytest.approx((left, right))
    assert [check.applies for check, *_ in sides] == [True, True, False]


def test_the_conditions_that_the_paper_leaves_unsaid_are_checked():
    population = np.diag([3.0, 1.0])
    assert not theory.basic_inequality([2.0, 0.0], population, population).applies
    assert not theory.cone_condition([1.0, 0.0], population, population, penalty=0).applies
    assert not theory.perturbation_bound(np.diag([1.5, 1.0]), population).applies
    for wrong, message in ((np.eye(2), "eigengap"), (np.diag([1, -1]), "negative"), ([[1]], "has")):
        with pytest.raises(ValueError, match=message):
            theory.basic_inequality([1.0, 0.0], population, wrong)


@given(st.integers(0, 10**6), st.integers(3, 60), st.integers(1, 4), st.floats(0.5, 1.3))
def test_the_isometry_constant_is_bracketed(seed, n, s, size):
    noise = size * np.random.default_rng(seed).standard_normal((n, 7))
    G = noise.T @ noise / n
    blocks = [G[np.ix_(support, support)] for support in itertools.combinations(range(7), s)]
    constant = np.abs(np.linalg.eigvalsh(blocks) - 1).max()
    lower, upper = theory.restricted_isometry(Covariance.from_data(noise, center=False, ddof=0), s)
    assert 0.9 * constant <= lower <= constant + 1e-12
    assert constant <= upper


def test_the_exact_method_closes_the_bracket():
    G = datasets.spiked(40, 12, 1, 0.0, rng=0).sample_covariance
    lower, upper = theory.restricted_isometry(G, 4, method="exact", tol=1e-4)
    assert upper - lower <= 1e-3
    with pytest.raises(ValueError, match="prove bounds"):
        theory.restricted_isometry(G, 4, method="dense")


@pytest.mark.parametrize(("spike", "tolerance"), [(3.0, 0.03), (0.3, 0.15)])
def test_dense_pca_approaches_the_limiting_overlap(spike, tolerance):
    samples = [datasets.spiked(300, 650, 10, spike, rng=seed) for seed in range(6)]
    found = np.mean([metrics.overlap(dense_pca(x.sample_covariance), x.truth) for x in samples])
    assert found == pytest.approx(theory.limiting_overlap(300, 650, spike), abs=tolerance)


def test_the_rates_follow_their_formulas():
    n, d, constants = 100, math.exp(4), {"constant": 3, "delta": 0.1}
    assert theory.dense_rate(n, 25, 3, **constants) == pytest.approx(1.1)
    assert theory.l1_rate(n, d, 4, 3, **constants) == pytest.approx(1.0)
    assert theory.l1_penalty(n, d, 3, **constants) == pytest.approx(1.8)
    assert theory.l1_radius(n, d, 3) == pytest.approx(15)
    assert theory.sparsity_scales(n, d, constant=2) == pytest.approx((10, 20, 50))
    assert theory.limiting_overlap(n, [100, 400], [[0], [2]]).ravel() ** 2 == pytest.approx(
        [0, 0, 0.5, 0]
    )


@pytest.mark.parametrize(
    ("arguments", "name"), [((0, 9, 2, 1), "n"), ((9, [1, 9], 2, 1), "d"), ((9, 9, 2, 0), "spike")]
)
def test_a_rate_outside_its_domain_is_refused(arguments, name):
    with pytest.raises(ValueError, match=f"{name} must be"):
        theory.l1_rate(*arguments)
