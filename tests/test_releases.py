"""What earlier releases offered and stored still works."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples.make_release import flags, interface

from spca_sdp import Covariance, extract, load, polish, save, sdp_pca

SAMPLES = Path(__file__).parent / "samples"
OFFERED = json.loads((SAMPLES / "interface-42f10b4.json").read_text())


@pytest.fixture(scope="module")
def stored():
    return pickle.loads((SAMPLES / "results-42f10b4.pickle").read_bytes())


@pytest.fixture(scope="module")
def cov():
    return Covariance.from_data(pd.read_csv(SAMPLES / "measurements.csv"))


def test_every_name_takes_the_same_arguments():
    present = interface()
    for name, before in OFFERED["names"].items():
        now = present[name]
        positional = [p for p in before if p[1].startswith("POSITIONAL")]
        assert now[: len(positional)] == positional, name
        defaults = {p[0]: p[2] for p in now}
        # A default may give way to None, which leaves the choice to the call.
        assert all(
            old in (None, defaults[key]) or defaults[key] == "None" for key, _, old in before
        ), name
        added = [p for p in now if p[0] not in [old[0] for old in before]]
        assert all(default is not None or "VAR" in kind for _, kind, default in added), name


def test_every_flag_is_still_there():
    present = flags()
    for command, before in OFFERED["flags"].items():
        assert set(before) <= set(present[command])


@pytest.mark.parametrize("name", ["component", "stopped", "exact", "baseline", "l1", "subspace"])
def test_a_pickled_result_opens_whole_and_can_be_saved(name, stored, cov, tmp_path):
    save(stored[name], tmp_path / "result")
    for result in (stored[name], load(tmp_path / "result")):
        loadings = np.atleast_2d(result.loadings)
        assert result.variance == pytest.approx(np.trace(loadings @ cov @ loadings.T))
        assert result.feature_names == cov.feature_names
        assert result.converged == (name != "stopped")
        assert f"k={result.k}" in repr(result)
        assert (result.certificate is None) == (name in ("baseline", "l1"))
        assert result.certificate is None or result.certificate.verify(cov)


def test_pickled_results_can_be_worked_on(stored, cov):
    assert polish(cov, stored["component"]).upper_bound == stored["component"].upper_bound
    assert stored["l1"].objective <= stored["l1"].objective_bound
    assert stored["certificate"].verify(cov)
    for name in ("relaxation", "penalised relaxation"):
        assert np.trace(stored[name].to_dense()) == pytest.approx(1)
        assert stored[name].certificate.verify(cov)
        assert extract(cov, stored[name], 4).certificate.verify(cov)
    assert stored["decomposition"].verify(cov)
    assert len(stored["decomposition"].summary()) == 3
    assert stored["sparse decomposition"].verify(stored["sparse covariance"])
    assert stored["cross-validation"].k in stored["cross-validation"].table["k"]
    assert stored["sample"].sample_covariance.n_features == 4
    assert (stored["trial"].n, stored["trial"].seed) == (5, 7)


@pytest.mark.parametrize("kind", ["", "sparse ", "deflated sparse ", "matrix "])
def test_a_pickled_covariance_can_be_solved_and_deflated(kind, stored):
    cov = stored[f"{kind}covariance"]
    S, component = cov.to_dense(), sdp_pca(cov, 3)
    assert component.variance == pytest.approx(sdp_pca(S, 3).variance)
    assert component.certificate.verify(cov)
    product = S @ component.loadings
    left = S - np.outer(product, product) / component.variance
    assert_allclose(cov.deflate(component.loadings).to_dense(), left, atol=1e-10)
    assert sdp_pca(cov.deflate(component.loadings), 3).converged
