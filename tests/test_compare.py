import sys
from functools import partial

import numpy as np
import pytest
import scs

from spca_sdp import (
    compare,
    datasets,
    formulate,
    metrics,
    sdp_pca,
    sdp_subspace,
    sparse_components,
    truncated_power,
)

DEFAULTS = ["sdp", "l1", "diagonal_thresholding", "covariance_thresholding", "truncated_power"]
COLUMNS = {"variance", "gap", "nonzeros", "seconds", "polished", "status", "component"}


def test_the_default_methods_are_scored_against_one_bound_and_the_truth():
    sample = datasets.spiked(80, 40, 5, 3.0, rng=0)
    table = compare(sample.sample_covariance, 5, truth=-2 * sample.truth)
    assert table.index.tolist() == [*DEFAULTS, "dense"]
    assert set(table) == COLUMNS | {"error", "support_recall", "exact_support"}
    assert (table["status"] == "ok").all()
    assert not table["polished"].any()
    bound, rows = table.loc["sdp", "component"].upper_bound, table.loc[DEFAULTS]
    assert rows["gap"].to_numpy() == pytest.approx(1 - rows["variance"] / bound)
    assert np.isnan(table.loc["dense", "gap"])
    errors = [metrics.error(pc, sample.truth) for pc in table["component"]]
    assert table["error"].tolist() == pytest.approx(errors)


def test_polish_goes_to_every_method():
    rough, polished = (compare(datasets.pitprops(), 5, polish=on) for on in (False, True))
    assert set(rough) == COLUMNS
    assert polished["polished"].all()
    assert (polished["variance"] >= rough["variance"] - 1e-12).all()
    assert polished["variance"].sum() > rough["variance"].sum() + 0.1


def test_the_gap_uses_the_best_bound_that_holds_for_this_k():
    cov, methods = datasets.pitprops(), {"sdp": "sdp", "fewer": lambda cov, k: sdp_pca(cov, 2)}
    assert compare(cov, 5, methods=methods)["gap"].tolist() == pytest.approx(
        [0.015, 0.435], abs=2e-3
    )
    assert compare(cov, 5, methods=["sdp", "exact"]).loc["sdp", "gap"] <= 1e-3
    assert compare(cov, 5, methods="truncated_power")["gap"].isna().all()


def test_one_methods_trouble_does_not_touch_the_others():
    methods = {
        "raises": lambda cov, k: 1 / 0,
        "exits": lambda cov, k: sys.exit("bye"),
        "no n": "covariance_thresholding",
        "warns": "diagonal_thresholding",
        "stops": partial(sdp_pca, time_limit=0, polish=False),
        "fine": "truncated_power",
    }
    table = compare(datasets.pitprops().to_dense(), 5, methods=methods, truth=np.ones(13))
    assert table["status"].str.split(":").str[0].tolist() == [
        *["failed"] * 3,
        *["warning", "not converged", "ok"],
    ]
    assert "number of samples" in table.loc["no n", "status"]
    assert table["variance"].isna().tolist() == [True] * 3 + [False] * 3
    assert table.loc["raises", "component"] is None
    assert table["exact_support"].dtype == bool


def test_ctrl_c_stops_everything(A):
    def interrupted(cov, k):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compare(A, 2, methods=[interrupted, "sdp"])


def test_ctrl_c_that_scs_takes_in_a_users_model_stops_everything(A, monkeypatch):
    solve = scs.solve

    def interrupted(*args, **options):
        answer = solve(*args, **options)
        answer["info"].update(status="interrupted", status_val=-5)
        return answer

    monkeypatch.setattr(scs, "solve", interrupted)
    with pytest.raises(KeyboardInterrupt):
        compare(A, 2, methods=[lambda cov, k: formulate(cov, k).problem.solve(solver="SCS")])


def test_callables_in_a_list_are_labelled_by_name(A):
    table = compare(A, 2, methods=[truncated_power, partial(sdp_pca, tol=0.1)])
    assert table.index.tolist() == ["truncated_power", "sdp_pca"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 9}, "n_features=4"),
        ({"methods": ["sdp", "spd"]}, "Unknown method 'spd'"),
        ({"methods": ["sdp", "sdp"]}, "Two methods"),
        ({"methods": []}, "empty"),
        ({"truth": [1, 0]}, "truth is not"),
    ],
)
def test_a_bad_request_is_an_error_and_not_a_status(A, options, message):
    with pytest.raises(ValueError, match=message):
        compare(A, **{"k": 2} | options)


@pytest.mark.parametrize("polish", [False, True])
def test_a_truth_of_two_rows_gets_two_components_from_any_method(polish):
    sample = datasets.spiked(500, 20, 3, [9.0, 4.0], rng=0)
    methods = {
        "named": "sdp",
        "one vector": lambda cov, k: truncated_power(cov, k).loadings,
        "rows": lambda cov, k: 2 * sample.truth,
        "decomposition": lambda cov, k: sparse_components(cov, 2, k),
        "subspace": lambda cov, k: sdp_subspace(cov, 2 * k, rank=2),
    }
    cov = sample.sample_covariance
    table = compare(cov, 3, methods=methods, truth=sample.truth, polish=polish)
    assert (table["status"] == "ok").all()
    assert table["exact_support"].all()
    assert (table["subspace_error"] < 0.2).all()
    assert table["variance"].tolist() == pytest.approx([table["variance"].max()] * 5, rel=0.01)
    assert table["polished"][:3].tolist() == [polish] * 3


def test_a_bound_serves_only_as_many_directions_on_the_same_data():
    cov = datasets.pitprops()
    methods = {
        "one": "sdp",
        "plane": lambda cov, k: sdp_subspace(cov, k, rank=2),
        "other data": lambda cov, k: sdp_subspace(cov.to_dense() / 2, k, rank=2),
        "three": lambda cov, k: np.eye(13)[:3],
    }
    table = compare(cov, 5, methods=methods)
    one, plane = table["component"][:2]
    assert table["gap"][:3].tolist() == pytest.approx([one.gap, plane.gap, plane.gap])
    assert np.isnan(table.loc["three", "gap"])
