import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from spca_sdp import Covariance, datasets, sdp_pca, significance

X = datasets.spiked(60, 8, 3, 4.0, rng=0).X


@pytest.mark.parametrize("scale", [False, True])
def test_a_spike_is_found_and_the_statistic_is_its_variance(scale):
    table = pd.DataFrame(X, columns=list("abcdefgh"))
    test = significance(table, 3, n_permutations=9, scale=scale)
    expected = sdp_pca(Covariance.from_data(X, scale=scale), 3).variance
    assert (test.statistic, test.pvalue) == pytest.approx((expected, 0.1))
    assert test.null_distribution.shape == (9,)
    assert test.component.feature_names == tuple("abcdefgh")
    assert np.array_equal(table, X)


def test_p_values_are_uniform_on_heavy_tailed_noise_of_unequal_variances():
    def pvalue(seed):
        noise = datasets.spiked(15, 6, 1, 0.0, noise="student", variance_ratio=30, rng=seed).X
        return significance(noise, 2, n_permutations=4, method="greedy", rng=seed).pvalue

    counts = np.bincount([round(5 * pvalue(seed)) - 1 for seed in range(150)], minlength=5)
    assert stats.chisquare(counts).pvalue > 0.01


def test_a_statistic_that_no_permutation_changes_is_not_significant():
    assert significance(X + 1e3, 1, n_permutations=19, method="greedy").pvalue == 1


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_each_column_keeps_its_values_and_gets_its_own_order(form):
    seen, counts = [], np.repeat(np.maximum(X[:, :1], 0), 2, axis=1)

    def method(cov, k):
        seen.append(sparse.csr_array(cov.data).toarray())
        return [1, 1]

    significance(form(counts), 2, n_permutations=3, method=method)
    assert all(np.array_equal(np.sort(x, axis=0), np.sort(counts, axis=0)) for x in seen)
    assert [np.array_equal(*x.T) for x in seen] == [True, False, False, False]


def test_the_seed_and_not_the_workers_decides_the_permutations():
    def null(**options):
        return significance(X, 3, n_permutations=60, method="greedy", **options).null_distribution

    with joblib.parallel_config("threading"):
        assert np.array_equal(null(rng=1, n_jobs=2), null(rng=1))
    assert not np.isin(null(rng=2), null(rng=1)).any()


def test_the_permutations_warn_once_between_them():
    def method(cov, k):
        if not np.array_equal(cov.data, X):
            warnings.warn("odd", stacklevel=1)
        return np.ones(8)

    with pytest.warns(UserWarning, match="In 5 of 5 permutations.*odd") as caught:
        significance(X, 3, n_permutations=5, method=method)
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": datasets.pitprops()}, "needs the samples"),
        ({"X": X * np.nan}, "NaN"),
        ({"k": 9}, "n_features=8"),
        ({"n_permutations": 0}, "n_permutations"),
        ({"method": "spd"}, "Unknown method"),
        ({"scale": "False"}, "True or False"),
    ],
)
def test_a_bad_request_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        significance(**{"X": X, "k": 3} | options)
