import json
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

from spca_sdp import (
    Covariance,
    datasets,
    dense_pca,
    exact_pca,
    l1_pca,
    load,
    polish,
    save,
    sdp_pca,
    sdp_subspace,
)

SAMPLES = Path(__file__).parent / "samples"


def rewrite_header(path, change):
    with np.load(path) as archive:
        members = dict(archive)
    header = json.loads(members["header"].tobytes())
    change(header)
    members["header"] = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
    np.savez(path, **members)


@pytest.mark.parametrize(
    "solve",
    [
        sdp_pca,
        exact_pca,
        l1_pca,
        lambda cov, _: dense_pca(cov),
        lambda cov, k: sdp_subspace(cov, k, rank=2),
    ],
)
def test_every_field_comes_back(solve, tmp_path):
    names = ["größe", "=1+1", 7, ("a", 1), *(f"x{i}" for i in range(56))]
    X = pd.DataFrame(datasets.spiked(30, 60, 4, 2.0, rng=0).X, columns=names)
    cov = Covariance.from_data(X)
    result = solve(cov, 4)
    save(result, tmp_path / "result")
    loaded = load(tmp_path / "result")

    assert [path.name for path in tmp_path.iterdir()] == ["result"]
    assert type(loaded) is type(result)
    for field in fields(result):
        if field.name not in ("certificate", "_fingerprint"):
            assert_equal(getattr(loaded, field.name), getattr(result, field.name))
    assert result.certificate is None or loaded.certificate.verify(cov)


@pytest.mark.parametrize("name", ["sdp", "frobenius_tree", "weighted_tree"])
def test_format_1_still_opens_and_verifies(name):
    cov = Covariance.from_data(pd.read_csv(SAMPLES / "measurements.csv"))
    component = load(SAMPLES / f"component_v1_{name}.npz")
    assert (component.k, component.feature_names) == (4, cov.feature_names)
    assert component.variance == pytest.approx(component.loadings @ cov @ component.loadings)
    assert component.certificate.verify(cov)


def test_a_file_cannot_vouch_for_its_own_bound(tmp_path):
    path, cov = tmp_path / "component.npz", datasets.pitprops()
    save(sdp_pca(cov, 5), path)
    rewrite_header(path, lambda header: header["objects"][-1]["fields"].update(upper_bound=3.0))
    with pytest.raises(ValueError, match="differ from its certificate"):
        load(path)
    rewrite_header(path, lambda header: header["objects"][-2]["fields"].update(bound=3.0))
    assert not load(path).certificate.verify(cov)
    assert polish(cov, load(path)).upper_bound is None


def test_loadings_must_fit_the_claim(tmp_path):
    component = sdp_pca(datasets.pitprops(), 5)
    for loadings in (np.full(13, 13**-0.5), 2 * component.loadings):
        save(replace(component, loadings=loadings), tmp_path / "component.npz")
        with pytest.raises(ValueError, match="more than k non-zeros, or a length above 1"):
            load(tmp_path / "component.npz")


def test_a_newer_version_is_named(tmp_path):
    save(sdp_pca(datasets.pitprops(), 5), path := tmp_path / "component.npz")
    rewrite_header(path, lambda header: header.update(version=99))
    with pytest.raises(ValueError, match="format version 99.*Upgrade"):
        load(path)


def test_other_files_are_refused(tmp_path):
    save(sdp_pca(datasets.pitprops(), 5), tmp_path / "whole")
    (tmp_path / "cut").write_bytes((tmp_path / "whole").read_bytes()[:500])
    (tmp_path / "text").write_text("a,b\n1,2\n")
    (tmp_path / "empty").touch()
    np.save(tmp_path / "array.npy", np.ones(3))
    np.savez(tmp_path / "pickled.npz", header=np.array([{}], dtype=object))
    for name in ("cut", "text", "empty", "array.npy", "pickled.npz"):
        with pytest.raises(ValueError, match="not written by save, or is damaged"):
            load(tmp_path / name)
