import dataclasses
import itertools
import pickle
import re
import warnings

import numpy as np
import pytest
from problems import KINDS, random_covariance

from spca_sdp import Component, ConvergenceWarning, Covariance, datasets, l1_pca, metrics
from spca_sdp.methods.l1.bound import envelope_maximum


def quiet_l1(*args, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Nothing found beats")
        return l1_pca(*args, **options)


def best_along(directions, S, penalty, radius):
    """Along a ray the objective is positive only where it is convex, so the far end decides."""
    x = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    x *= np.minimum(1, (radius or np.inf) / np.abs(x).sum(axis=1))[:, None]
    return max((np.sum(x @ S * x, axis=1) - penalty * np.abs(x).sum(axis=1)).max(), 0.0)


def grid(d):
    """Every direction up to sign, as points on the faces of a cube. Zeros are hit exactly."""
    ticks = np.linspace(-1, 1, {2: 4001, 3: 201}[d])
    face = np.array(list(itertools.product(ticks, repeat=d - 1)))
    return np.vstack([np.insert(face, axis, 1.0, axis=1) for axis in range(d)])


def assert_consistent(pc, S):
    x, tiny = pc.loadings, 1e-11 * np.abs(S).max()
    assert np.linalg.norm(x) <= 1 + 1e-12
    assert np.abs(x).sum() <= (pc.radius or np.inf) * (1 + 1e-12)
    assert pc.variance == pytest.approx(x @ S @ x, abs=tiny)
    assert pc.objective == pytest.approx(x @ S @ x - pc.penalty * np.abs(x).sum(), abs=tiny)
    assert 0 <= pc.objective <= pc.objective_bound
    assert len(pc.support) <= pc.k


@pytest.mark.parametrize("d", [2, 3])
@pytest.mark.parametrize("solver", ["closed_form", "scs"])
def test_objective_and_bound_enclose_the_optimum_on_a_fine_grid(d, solver):
    rng, directions, nonzero = np.random.default_rng(d), grid(d), 0
    for case in range(36 if solver == "closed_form" else 12):
        G = rng.standard_normal((d, d))
        S = G @ G.T if case % 3 else G + G.T
        size = np.abs(S).max()
        penalty, radius = size * rng.choice([0, 0.1, 0.4, 0.9]), [None, 0.6, 1.0, 1.25][case % 4]
        pc = quiet_l1(S, penalty=penalty, radius=radius, solver=solver)
        optimum = best_along(directions, S, penalty, radius)
        assert_consistent(pc, S)
        assert optimum <= pc.objective_bound
        assert optimum - 1e-6 * size <= pc.objective <= optimum + 0.02 * size
        if case % 3:
            assert pc.objective_bound <= optimum + 0.05 * size
        nonzero += pc.objective > 0
    assert nonzero >= 6


@pytest.mark.parametrize("kind", KINDS)
def test_no_feasible_point_beats_the_bound_however_early_the_search_stops(kind):
    rng = np.random.default_rng(KINDS.index(kind))
    for d in (5, 9, 40):
        cov = random_covariance(kind, d, rng)
        S = cov.to_dense()
        penalty, radius = rng.uniform(0, 1) * np.abs(S).max(), rng.choice([0.7, 1.5, 2.2, 99])
        full = quiet_l1(cov, penalty=penalty, radius=radius)
        near = full.loadings + 0.1 * rng.standard_normal((2000, d)) * (rng.random((2000, d)) < 0.3)
        rival = best_along(near[near.any(axis=1)], S, penalty, radius)
        assert_consistent(full, S)
        assert rival <= full.objective + 1e-9 * np.abs(S).max()
        for count in (0, 1):
            brief = quiet_l1(cov, penalty=penalty, radius=radius, max_relaxations=count)
            assert brief.objective_bound >= full.objective
        with pytest.warns(ConvergenceWarning, match="time limit") as caught:
            stopped = l1_pca(cov, penalty=penalty, radius=radius, time_limit=0)
        assert_consistent(stopped, S)
        assert len(caught) == 1
        assert not stopped.converged
        assert stopped.objective_bound >= full.objective


def test_the_envelope_is_maximised_at_crossings_and_not_on_a_grid():
    rng, r = np.random.default_rng(0), np.linspace(0, 6, 60_001)
    for _ in range(40):
        levels, slopes = np.append(0, rng.uniform(0, 9, 4)), np.append(2, rng.uniform(0, 1, 4))
        penalty = rng.uniform(0, 3)
        curves = levels[:, None] * np.minimum(r, 1) ** 2 + slopes[:, None] * r**2
        sampled = (curves.min(axis=0) - penalty * r).max()
        assert sampled <= envelope_maximum(levels, slopes, penalty, 6.0)[0] <= sampled + 2e-3


def test_the_bound_is_tight_on_a_strong_spike():
    sample = datasets.spiked(200, 100, 5, 4.0, rng=0)
    pc = l1_pca(sample.sample_covariance, penalty=0.8)
    assert pc.objective_bound <= 1.01 * pc.objective
    assert metrics.support_recall(pc, sample.truth) == 1
    assert pc.upper_bound is None


@pytest.mark.parametrize(
    "setting", [{"penalty": 1.0}, {"penalty": 0.2, "radius": 2.0}, {"k": 4}, {"k": 8}]
)
def test_the_engines_agree_and_both_give_exact_zeros(setting):
    fast, scs = (l1_pca(datasets.pitprops(), solver=name, **setting) for name in ("auto", "scs"))
    assert scs.objective == pytest.approx(fast.objective, rel=1e-5)
    assert scs.support.tolist() == fast.support.tolist()
    assert len(scs.support) < 13


@pytest.mark.parametrize("k", range(1, 14))
def test_every_k_is_reached_on_pitprops_and_the_reported_program_gives_it_again(k):
    cov = datasets.pitprops()
    pc = l1_pca(cov, k)
    assert_consistent(pc, cov.to_dense())
    assert len(pc.support) == pc.k == k
    assert np.linalg.norm(pc.loadings) == pytest.approx(1)
    again = l1_pca(cov, penalty=pc.penalty, radius=pc.radius)
    assert again.objective == pytest.approx(pc.objective, rel=1e-7)
    # No penalty alone gives fewer than seven non-zeros here.
    assert (pc.penalty > 0) == (7 <= k < 13)


@pytest.mark.parametrize("kind", KINDS)
def test_k_is_never_exceeded(kind):
    rng = np.random.default_rng(1)
    for k in (1, 2, 5):
        cov = random_covariance(kind, 8, rng)
        assert_consistent(pc := quiet_l1(cov, k), cov.to_dense())
        assert pc.k == k


def test_k_holds_where_every_radius_prefers_a_pair():
    pc = l1_pca([[1.0, 2.0], [2.0, 1.0]], k=1)
    assert (len(pc.support), pc.objective) == (1, 1.0)
    assert pc.objective_bound >= 1.5


def test_k_stays_within_a_given_radius():
    pc = l1_pca(datasets.pitprops(), k=10, radius=1.5)
    assert np.abs(pc.loadings).sum() == pytest.approx(1.5)


def test_zero_comes_with_a_penalty_that_works():
    with pytest.warns(UserWarning, match="beats x = 0") as caught:
        pc = l1_pca(datasets.pitprops(), penalty=5.0)
    assert (len(pc.support), pc.objective, pc.objective_bound) == (0, 0, 0)
    suggested = float(re.search(r"penalty=(\S+)", str(caught[0].message))[1])
    assert l1_pca(datasets.pitprops(), penalty=suggested).objective > 0


def test_zero_is_not_returned_while_something_beats_it(A):
    assert l1_pca(A, penalty=2.49).support.tolist() == [2]


@pytest.mark.parametrize("S", [np.zeros((3, 3)), -np.eye(3)])
def test_no_penalty_is_suggested_where_none_helps(S):
    with pytest.warns(UserWarning, match="no penalty would help"):
        assert l1_pca(S, penalty=0.1).objective == 0


def test_a_radius_below_one_gives_a_short_vector(A):
    pc = l1_pca(A, penalty=1e-7, radius=1e-6)
    assert pc.loadings.tolist() == pytest.approx([0, 0, 1e-6, 0], rel=1e-9)
    assert pc.objective_bound == pytest.approx(2.4e-12, rel=1e-9)


def test_tied_blocks_are_not_mixed():
    assert l1_pca(np.kron(np.eye(2), [[2, 1], [1, 2]]), k=2).variance == pytest.approx(3)


@pytest.mark.parametrize("factor", [1e-12, 1e12])
def test_scale_and_order_do_not_matter(factor):
    S, order = datasets.pitprops().to_dense(), np.random.default_rng(0).permutation(13)
    base = l1_pca(S, penalty=0.8)
    other = l1_pca(factor * S[np.ix_(order, order)], penalty=0.8 * factor)
    assert other.loadings == pytest.approx(base.loadings[order], abs=1e-5)
    assert other.objective_bound / factor == pytest.approx(base.objective_bound, rel=5e-3)


def test_wide_data_is_solved_without_its_matrix(monkeypatch):
    monkeypatch.delattr(Covariance, "to_dense")
    sample = datasets.spiked(60, 3000, 5, 20.0, rng=0)
    assert metrics.exact_support(l1_pca(sample.sample_covariance, k=5), sample.truth)


def test_the_result_is_a_frozen_component_that_pickles():
    pc = l1_pca([[4.0]], penalty=1.0)
    assert isinstance(pc, Component)
    assert (pc.objective, pc.radius) == (3.0, None)
    assert repr(pickle.loads(pickle.dumps(pc))) == repr(pc)
    assert "objective_bound=3" in repr(pc)
    with pytest.raises(dataclasses.FrozenInstanceError):
        pc.objective = 4.0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "neither"),
        ({"k": 2, "penalty": 1.0}, "both"),
        ({"k": 5}, "k must be between"),
        ({"penalty": -1.0}, "penalty must be"),
        ({"penalty": 1.0, "radius": 0}, "radius must be"),
        ({"penalty": 1.0, "solver": "admm"}, "solver must be"),
        ({"penalty": 1.0, "max_relaxations": -1}, "max_relaxations must be"),
    ],
)
def test_bad_arguments_are_named(A, options, message):
    with pytest.raises(ValueError, match=message):
        l1_pca(A, **options)
