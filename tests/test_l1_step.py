import math

import cvxpy as cp
import numpy as np
import pytest

from spca_sdp import datasets, formulate_l1, l1_pca
from spca_sdp.methods.l1 import step as l1_step
from spca_sdp.methods.l1.step import closed_form_step


@pytest.mark.parametrize("shift", [0.0, 0.3, 5.0])
@pytest.mark.parametrize("radius", [1.0, 1.2, math.sqrt(2), 2.0, math.inf])
def test_the_closed_form_is_optimal_ties_included(radius, shift):
    rng, x, g, price = np.random.default_rng(0), cp.Variable(6), cp.Parameter(6), 0.8
    gain = 2 * g @ x - shift * cp.sum_squares(x) - price * cp.norm1(x)
    problem = cp.Problem(cp.Maximize(gain), [cp.norm2(x) <= 1, cp.norm1(x) <= min(radius, 3)])
    for case in range(24):
        tied = rng.integers(-2, 3, 6) + [0, 1e-15, 1e-9][case % 3] * rng.standard_normal(6)
        g.value = tied if case % 4 else rng.standard_normal(6) * rng.choice([0.1, 1, 10])
        optimum = problem.solve(solver="CLARABEL")
        x.value = closed_form_step(g.value, price, radius, shift)
        assert np.linalg.norm(x.value) <= 1 + 1e-12
        assert np.abs(x.value).sum() <= radius + 1e-12
        assert gain.value == pytest.approx(optimum, abs=1e-5)


def test_tied_entries_share_the_radius_among_as_few_as_possible():
    x = closed_form_step(np.array([1.0, -1, 1, 1, 1]), 0.0, 1.5, 0.0)
    assert np.count_nonzero(x) == 3
    assert (np.linalg.norm(x), np.abs(x).sum()) == pytest.approx((1, 1.5))


@pytest.mark.parametrize(("factor", "offset"), [(1.0, 0.0), (1e-9, 0.0), (1.0, 0.7)])
def test_repeating_the_public_step_climbs_to_the_solution(factor, offset):
    S, penalty = factor * (datasets.pitprops().to_dense() - offset * np.eye(13)), factor * 0.5
    model, values = formulate_l1(S, penalty, radius=2.5), []
    assert model.problem.is_dpp()
    for _ in range(25):
        model.problem.solve(solver="SCS", eps=1e-9)
        model.linearise(x := model.x.value)
        values.append((x @ S @ x - penalty * np.abs(x).sum()) / factor)
    assert np.diff(values).min() > -1e-7
    assert values[-1] == pytest.approx(l1_pca(S, penalty=penalty, radius=2.5).objective / factor)


def test_scale_gives_the_users_units(A):
    model = formulate_l1(1e6 * A, 1e6)
    model.linearise([0, 0, 1, 0])
    assert model.problem.solve(solver="CLARABEL") * model.scale == pytest.approx(4e6)


def test_a_point_of_the_wrong_length_is_refused(A):
    with pytest.raises(ValueError, match="n_features=4"):
        formulate_l1(A, 1.0).linearise([1.0, 0.0])


def test_a_model_that_cannot_fit_is_refused_at_once():
    cov = datasets.spiked(2, 1_000_000, 1, 1.0, rng=0).sample_covariance
    with pytest.raises(MemoryError, match="GiB.*Call l1_pca"):
        formulate_l1(cov, 1.0)


def test_the_scs_engine_needs_no_parameter_on_many_features(monkeypatch):
    monkeypatch.setattr(l1_step, "_LONGEST_PARAMETER", 5)
    scs, fast = (l1_pca(datasets.pitprops(), penalty=1.0, solver=name) for name in ("scs", "auto"))
    assert scs.loadings == pytest.approx(fast.loadings, abs=1e-4)
