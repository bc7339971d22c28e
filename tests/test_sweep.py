import os
import signal
import subprocess
import sys
import threading
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

from spca_sdp import datasets, l1_pca, metrics, sdp_pca, theory, truncated_power
from spca_sdp.experiments import sweep

GRID = {"n": [20, 100], "d": 15, "s": 3, "spike": 4.0}
ONE = {"n": 100, "d": 15, "s": 3, "spike": 6.0}


def assert_same(first, second):
    tables = (table.drop(columns="seconds").reset_index(drop=True) for table in (first, second))
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_each_trial_and_method_has_a_row_that_its_seed_reproduces():
    table = sweep(GRID, methods=["truncated_power", "dense"], repeats=3)
    assert len(table) == len(table.groupby(["n", "repeat", "method"])) == 12
    assert table["seed"].nunique() == 6
    row = table.iloc[2]
    sample = datasets.spiked(row.n, row.d, row.s, row.spike, rng=row.seed)
    component = truncated_power(sample.sample_covariance, 3)
    assert "subspace_error" not in table
    for name in set(metrics.__all__) - {"subspace_error"}:
        assert row[name] == pytest.approx(getattr(metrics, name)(component, sample.truth))


def test_a_draw_depends_on_its_settings_and_not_on_the_grid():
    small = sweep(GRID | {"n": 100}, methods="dense", repeats=2)
    large = sweep([GRID | {"n": np.array([100, 50]), "spike": 4}, GRID], methods="dense", repeats=3)
    assert len(large) == 9
    assert_same(small, large.query("n == 100 and repeat < 2"))
    assert not sweep(GRID, methods="dense", repeats=2, rng=1)["seed"].isin(large["seed"]).any()


def test_methods_see_the_same_draws_even_if_one_edits_them():
    seen = []

    def careless(cov, k):
        seen.append(cov.data.copy())
        cov.data[:] = 0
        return np.ones(cov.n_features)

    sweep(ONE, methods={"first": careless, "second": careless}, repeats=2)
    assert np.array_equal(seen[0], seen[1])
    assert not np.array_equal(seen[0], seen[2])


def test_a_callable_sees_the_settings():
    def l1(cov, k, trial):
        assert (trial.d, trial.k, trial.noise) == (15, 4, "uniform")
        return l1_pca(cov, penalty=theory.l1_penalty(trial.n, trial.d, trial.spike))

    table = sweep(ONE | {"k": 4, "noise": "uniform"}, methods=[l1], repeats=2)
    assert table["status"].tolist() == ["ok", "ok"]
    assert table["top_support"].all()


def test_trouble_is_recorded_and_an_answer_is_scored_even_if_it_stopped_short():
    def flaky(cov, k, trial):
        if trial.repeat == 0:
            raise RuntimeError("no luck")
        if trial.repeat == 2:
            warnings.warn("a remark", stacklevel=1)
        return sdp_pca(cov, k, tol=1e-12, time_limit=0) if trial.repeat == 1 else sdp_pca(cov, k)

    table = sweep(ONE, methods=[flaky], repeats=4)
    verdicts = table["status"].str.split(":").str[0].tolist()
    assert verdicts == ["failed", "not converged", "warning", "ok"]
    assert table["converged"].tolist() == [False, False, True, True]
    for column in ("exact_support", "signed_support", "top_support"):
        assert table[column].tolist() == [False, True, True, True]
    assert table["error"].isna().tolist() == [True, False, False, False]


def serial_only(cov, k):
    assert {library["num_threads"] for library in threadpool_info()} == {1}
    return cov.diagonal()


METHODS = {"sdp": "sdp", "own": lambda cov, k, trial: cov.diagonal() ** trial.repeat}
OWN = {
    "model": lambda **settings: datasets.spiked(noise="student", **settings),
    "metrics": {"peak": lambda estimate, truth: estimate.max()},
}


def test_two_workers_give_the_same_results_and_one_blas_thread_each():
    options = {"methods": METHODS | {"threads": serial_only}, "repeats": 3} | OWN
    with joblib.parallel_config("loky", inner_max_num_threads=2):
        parallel = sweep(GRID, n_jobs=2, **options)
    assert_same(parallel, sweep(GRID, **options))
    assert (parallel["status"] == "ok").all()


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_in_one_trial_stops_the_sweep(n_jobs):
    def interrupted(cov, k):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(GRID, methods=[interrupted], repeats=2, n_jobs=n_jobs)


def assert_only_the_killer_fails(**options):
    def killer(cov, k, trial):
        return os._exit(1) if trial.repeat == 1 else cov.diagonal()

    table = sweep(ONE, methods=[killer, "dense"], repeats=8, **options)
    failed = table[table["status"] != "ok"]
    assert failed[["method", "repeat"]].to_numpy().tolist() == [["killer", 1]]
    assert failed["status"].item().startswith("failed: its worker died")
    assert len(table) == 16


def test_a_trial_that_kills_its_worker_is_a_failed_row():
    assert_only_the_killer_fails(n_jobs=2)


def test_a_backend_that_cannot_stream_names_those_that_can():
    with joblib.parallel_config("multiprocessing"), pytest.raises(ValueError, match="'loky'"):
        sweep(ONE, methods="dense", repeats=1, n_jobs=2)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_the_same_call_runs_on_a_dask_cluster(tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")

    def where(cov, k):
        raise RuntimeError(os.getpid())

    scheduler = {"dashboard": False, "allowed_failures": 0}
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with (
        # On a busy machine a worker takes longer to restart than Dask would wait.
        pytest.importorskip("dask").config.set({"distributed.deploy.lost-worker-timeout": "300s"}),
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler, **options
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        methods = METHODS | {"where": where}
        table = sweep(GRID, methods=methods, repeats=4, checkpoint=tmp_path / "trials.db", **OWN)
        workers = set(client.run(os.getpid).values())
        assert_only_the_killer_fails()
    assert len(workers) == 2
    assert {int(text.split()[-1]) for text in table.query("method == 'where'")["status"]} <= workers
    assert_same(table.query("method != 'where'"), sweep(GRID, methods=METHODS, repeats=4, **OWN))


SCRIPT = """
import os, signal, sys
from spca_sdp.experiments import sweep

NAMES = {"a", "b", "c"}  # its order differs between processes

def method(cov, k, trial):
    if str(trial.repeat) == os.environ["DIE_AT"]:
        os.kill(os.getpid(), signal.SIGKILL)
    print(trial.repeat, flush=True)
    return cov.diagonal() * len(NAMES)

grid = {"n": 20, "d": 5, "s": 2, "spike": 2.0}
assert len(sweep(grid, methods=[method], repeats=5, checkpoint=sys.argv[1])) == 5
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_sweep_resumes_from_its_finished_trials(tmp_path):
    def run(die_at):
        command = [sys.executable, "-c", SCRIPT, tmp_path / "new" / "trials.db"]
        environment = os.environ | {"DIE_AT": die_at, "PYTHONHASHSEED": die_at}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        return done.returncode, done.stdout.split()

    assert run("3") == (-signal.SIGKILL, ["0", "1", "2"])
    assert run("9") == (0, ["3", "4"])


def reused(first, second):
    """Only a stored row repeats its timing."""
    return second["seconds"].isin(first["seconds"]).tolist()


def test_only_trials_with_the_same_settings_are_reused(tmp_path):
    options = {"methods": ["dense"], "repeats": 2, "checkpoint": tmp_path / "trials.db"}
    first = sweep(ONE, **options)
    pd.testing.assert_frame_equal(sweep(ONE, **options), first, check_exact=True)
    more = sweep(ONE, **options | {"repeats": 3, "methods": ["dense", "truncated_power"]})
    assert reused(first, more) == [True, False, True, False, False, False]
    changes = {"n": 99, "d": 14, "s": 2, "spike": 6.5, "k": 2, "noise": "uniform"}
    for name, value in (changes | {"loadings": "decaying"}).items():
        assert not any(reused(first, sweep(ONE | {name: value}, **options)))
    for change in ({"rng": 1}, {"polish": True}, {"methods": {"dense": "truncated_power"}}):
        assert not any(reused(first, sweep(ONE, **options | change)))


def test_failures_are_tried_again(tmp_path):
    needed = tmp_path / "loadings.txt"
    options = {"methods": [lambda cov, k: np.loadtxt(needed)], "checkpoint": tmp_path / "trials.db"}
    assert not sweep(ONE, repeats=1, **options)["converged"].any()
    np.savetxt(needed, np.ones(15))
    assert sweep(ONE, repeats=1, **options)["converged"].all()


def test_a_method_that_cannot_be_described_runs_but_is_not_kept(tmp_path):
    lock, tables = threading.Lock(), []
    methods = {"locked": lambda cov, k: lock and cov.diagonal(), "dense": "dense"}
    for _ in range(2):
        with pytest.warns(UserWarning, match="'locked' will not be kept"):
            tables.append(sweep(ONE, methods=methods, repeats=1, checkpoint=tmp_path / "t.db"))
    assert reused(*tables) == [False, True]


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"n": 5, "d": 5, "s": 2}, {}, r"lacks \['spike'\]"),
        (ONE | {"p": 3}, {}, r"unknown keys \['p'\]"),
        (ONE | {"s": [3, 16]}, {}, "s=16 above d=15"),
        (ONE | {"n": 10.5}, {}, "whole number"),
        (ONE | {"n": []}, {}, "grid is empty"),
        (ONE | {"noise": "pink"}, {}, "noise must be"),
        (ONE, {"repeats": 0}, "repeats must be"),
        (ONE, {"methods": ["spd"]}, "Unknown method 'spd'"),
    ],
)
def test_a_bad_request_is_refused_before_any_trial(grid, options, message):
    with pytest.raises(ValueError, match=message):
        sweep(grid, **{"methods": [lambda cov, k: pytest.fail("a trial ran")]} | options)
