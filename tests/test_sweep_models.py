"""Sweeps over a user's own model, with a user's own metrics, and over several spikes."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from spca_sdp import Covariance, datasets, greedy, metrics, sparse_components
from spca_sdp.experiments import sweep

GRID = {"rows": [20, 200], "rho": 0.8, "k": 3}


def block(rng, rows, rho, width=10):
    generator, truth = np.random.default_rng(rng), np.arange(width) < 3
    X = generator.normal(size=(rows, width)) + 5 * rho * generator.normal(size=(rows, 1)) * truth
    return X + 100, truth


def run(grid=GRID, **options):
    return sweep(grid, **{"model": block, "methods": "greedy", "repeats": 2} | options)


def test_a_row_is_reproduced_by_its_seed_on_centred_data():
    table = run(metrics={"first": lambda x, u: x[0] * u[0], "near": lambda x, u: x @ u > 0.9})
    assert list(table)[:6] == ["rows", "rho", "k", "repeat", "seed", "method"]
    row = table.iloc[3]
    X, truth = block(row.seed, row.rows, row.rho)
    found = greedy(Covariance.from_data(X), 3)
    assert row["variance"] == pytest.approx(found.variance)
    assert row["error"] == pytest.approx(metrics.error(found, truth / 3**0.5))
    assert row["first"] == pytest.approx(found.loadings[0] / 3**0.5)
    assert table["near"].dtype == bool
    assert table["near"].all()


def test_a_draw_depends_on_the_models_settings_alone():
    seeds = run()["seed"]
    assert seeds.is_unique
    same = run({"k": 2, "rho": np.array([0.8]), "rows": np.array([20, 200])})
    assert same["seed"].equals(seeds)
    assert not run(GRID | {"rho": 0.7})["seed"].isin(seeds).any()


def test_s_stands_for_k_and_a_method_sees_every_setting():
    def model(rng, s, mean, options):
        mean += 1
        return np.random.default_rng(rng).normal(size=(5, 4)), np.ones(4)

    def method(cov, k, trial):
        assert (k, trial.s, trial.n, trial.options, trial.mean.sum()) == (2, 2, None, {"a": 1}, 0)
        return cov.diagonal()

    grid = {"s": 2, "mean": [np.zeros(4)], "options": {"a": 1}}
    assert run(grid, model=model, methods=method)["status"].tolist() == ["ok", "ok"]


@pytest.mark.parametrize("form", [np.array, Covariance.from_matrix])
def test_a_samples_own_covariance_is_used(form):
    S = form(np.diag([1.0, 7.0]))
    sample = SimpleNamespace(X=np.eye(2), truth=[0, 1], sample_covariance=S)
    assert run({"k": 1}, model=lambda rng: sample)["variance"].tolist() == [7, 7]


def test_a_named_truth_is_aligned_with_a_table():
    X = pd.DataFrame({"a": [0.0, 1, 0], "b": [9.0, 0, -9]})
    assert run({"k": 1}, model=lambda rng: (X, pd.Series({"b": 1})))["exact_support"].all()


def test_trouble_in_the_model_a_method_or_a_metric_stays_in_its_row():
    def model(rng, rows, rho):
        return block(rng, rows if rows > 20 else -1, rho)

    def spoiler(estimate, truth):
        estimate[:] = truth[:] = 0
        return estimate

    own = {"vector": spoiler, "yes": lambda x, u: x.any() and u.any()}
    methods = {"good": "greedy", "bad": lambda cov, k: 1 / 0}
    table = run(model=model, metrics=own, methods=methods, repeats=1)
    starts = ["failed: the model"] * 2 + ["warning: The metric 'vector' failed", "failed: Zero"]
    assert all(map(str.startswith, table["status"], starts))
    assert table["vector"].isna().all()
    assert table["yes"].tolist() == table["exact_support"].tolist() == [False, False, True, False]


def test_a_changed_model_or_metric_is_not_served_from_a_checkpoint(tmp_path):
    def seconds(width=10, power=1, name="m"):
        own = {name: lambda x, u: x[0] ** power}
        path = tmp_path / "trials.db"
        return run(model=partial(block, width=width), metrics=own, checkpoint=path)["seconds"]

    first = seconds()
    assert seconds().equals(first)
    for changed in (seconds(width=11), seconds(power=2), seconds(name="other")):
        assert not changed.isin(first).any()


def test_a_metric_that_failed_is_tried_again(tmp_path):
    needed = tmp_path / "value.txt"
    options = {"metrics": {"m": lambda x, u: np.loadtxt(needed)}, "checkpoint": tmp_path / "t.db"}
    assert run(**options)["m"].isna().all()
    needed.write_text("2")
    assert (run(**options)["m"] == 2).all()


def test_several_spikes_get_as_many_components_and_a_subspace_error(tmp_path):
    grid = {"n": 300, "d": 20, "s": 3, "spike": [(9, 4)]}
    options = {"metrics": {"count": lambda x, u: len(x)}, "checkpoint": tmp_path / "t.db"}
    table = run(grid, model=None, **options)
    row = table.iloc[1]
    sample = datasets.spiked(300, 20, 3, row.spike, rng=row.seed)
    found = sparse_components(sample.sample_covariance, 2, 3, method="greedy")
    assert row.subspace_error == pytest.approx(metrics.subspace_error(found, sample.truth))
    assert row.variance == pytest.approx(found.variances.sum())
    assert (row.spike, row["count"], row.nonzeros, row.exact_support) == ((9, 4), 2, 6, True)
    pd.testing.assert_frame_equal(run(grid, model=None, **options), table)


def test_the_new_options_of_the_spiked_model_leave_the_old_seeds_alone():
    grid = {"n": 50, "d": 6, "s": 2, "spike": 4.0}
    table = run([grid, grid | {"variance_ratio": 9}], model=None, repeats=1)
    assert table["variance_ratio"].tolist() == [1, 9]
    assert table["seed"][0] == 268678997160231
    cov = datasets.spiked(**grid, variance_ratio=9, rng=table["seed"][1]).sample_covariance
    assert table["variance"][1] == pytest.approx(greedy(cov, 2).variance)


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"rows": 9, "rho": 1}, {}, "needs k"),
        (GRID | {"rhoo": 1}, {}, "unexpected keyword argument 'rhoo'"),
        ({"k": 1, "error": 1}, {"model": lambda **_: None}, "column named 'error'"),
        (GRID, {"metrics": {"rho": max}}, "column named 'rho'"),
        (GRID, {"metrics": [max]}, "metrics must map"),
        (GRID, {"model": "spiked"}, "model must be a function"),
        (GRID, {"model": lambda **_: np.eye(3)}, r"must return \(X, truth\)"),
        (GRID, {"model": lambda **_: (np.eye(3), [1, 0])}, "truth is not a direction"),
        ({"n": 9, "d": 5, "s": 3, "spike": [(2, 1)]}, {"model": None}, "2 spikes of s=3"),
    ],
)
def test_a_bad_request_names_its_cause(grid, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run(grid, **options)
