from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from spca_sdp import Covariance, datasets, dense_pca, l1_pca, sdp_pca
from spca_sdp.methods.registry import METHODS, run_method


@pytest.mark.parametrize("name", METHODS)
def test_polish_is_for_all_or_none(name):
    cov = datasets.spiked(40, 20, 4, 2.0, rng=0).sample_covariance
    rough, polished = (run_method(name, cov, 4, polish=choice) for choice in (False, True))
    assert polished.polished
    assert not rough.polished or name == "exact"
    assert polished.variance >= rough.variance - 1e-12


def test_options_reach_the_method(A):
    assert run_method("l1", A, None, polish=False, penalty=0.5).penalty == 0.5


def test_the_packages_own_functions_count_as_their_names(A):
    assert not run_method(sdp_pca, A, 2, polish=False).polished
    assert run_method(dense_pca, A, 2, polish=False).k == 4


def test_a_vector_is_normalised_measured_and_never_cut(A):
    pc = run_method(lambda cov, k: [-3, -3, 0, 0], A, 3, polish=False)
    assert (pc.k, pc.variance, pc.loadings[0]) == pytest.approx((3, 3, 0.5**0.5))
    assert run_method(lambda cov, k: np.ones(4), A, 2, polish=False).k == 4


def test_a_series_is_read_by_name():
    pc = run_method(lambda cov, k: pd.Series({"length": 1}), datasets.pitprops(), 1, polish=False)
    assert pc.support.tolist() == [1]


def test_a_component_from_other_data_is_measured_again_and_loses_its_bound(A):
    cov = Covariance.from_matrix(A)
    own = run_method(lambda cov, k: sdp_pca(cov, k), cov, 2, polish=False)
    other = run_method(lambda cov, k: sdp_pca(A / 2, k), cov, 2, polish=False)
    assert own.certificate.verify(cov)
    assert (other.variance, other.upper_bound) == (pytest.approx(3), None)


def test_a_bound_without_evidence_is_dropped(A):
    pc = run_method(lambda cov, k: replace(dense_pca(cov), upper_bound=0.1), A, 2, polish=False)
    assert pc.upper_bound is None


def test_an_l1_result_keeps_its_fields_and_its_length(A):
    pc = run_method(lambda cov, k: l1_pca(cov, penalty=0.1, radius=0.5), A, 2, polish=False)
    assert (pc.radius, np.linalg.norm(pc.loadings)) == (0.5, 0.5)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("pca", "Choose from: sdp"),
        (3, "a name or a callable"),
        (lambda cov, k: None, "returned None"),
        (lambda cov, k: [1, 0], "n_features=4"),
        (lambda cov, k: np.zeros(4), "all zero"),
        (lambda cov, k: [np.nan] * 4, "NaN"),
        (lambda cov, k: dense_pca(cov.subset([0, 1])), "n_features=4"),
    ],
)
def test_a_bad_method_or_answer_is_refused(A, method, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run_method(method, A, 2, polish=False)
