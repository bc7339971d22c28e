import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from spca_sdp import datasets


@pytest.mark.parametrize("noise", ["gaussian", "rademacher", "uniform"])
@pytest.mark.parametrize("loadings", ["equal", "decaying"])
def test_the_covariance_is_identity_plus_spikes(noise, loadings):
    sample = datasets.spiked(50_000, 8, 3, [4.0, 2.0], noise=noise, loadings=loadings, rng=0)
    U = sample.truth
    assert_allclose(U @ U.T, np.eye(2), atol=1e-12)
    assert len(np.unique(np.abs(U[0][U[0] != 0]))) == (1 if loadings == "equal" else 3)
    expected = np.eye(8) + U.T @ np.diag([4, 2]) @ U
    assert_allclose(sample.sample_covariance.to_dense(), expected, atol=0.08)


def test_a_seed_fixes_the_draw_and_the_covariance_is_not_centred():
    sample = datasets.spiked(5, 9, 2, 3.0, rng=7)
    assert_array_equal(sample.X, datasets.spiked(5, 9, 2, 3.0, rng=7).X)
    assert sample.truth.shape == (9,)
    assert_allclose(sample.sample_covariance.to_dense(), sample.X.T @ sample.X / 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"s": 10}, "Cannot plant"), ({"spike": -1}, "spike"), ({"noise": "t"}, "noise must be")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        datasets.spiked(**{"n": 5, "d": 9, "s": 2, "spike": 1.0, **options})


def test_students_noise_has_unit_variance_and_its_tails():
    noise = datasets.spiked(20_000, 10, 1, 0.0, noise="student", df=4, rng=0).X.ravel()
    assert stats.kstest(noise, stats.t(4, scale=0.5**0.5).cdf).pvalue > 0.01
    with pytest.raises(ValueError, match="df must be finite and above 2"):
        datasets.spiked(5, 5, 1, 1.0, noise="student", df=2)


def test_unequal_noise_variances_have_mean_one_and_the_ratio_asked():
    sample = datasets.spiked(100_000, 6, 2, 3.0, variance_ratio=10, rng=0)
    variances, u = sample.noise_variances, sample.truth
    assert_allclose([variances.mean(), variances.max() / variances.min()], [1, 10])
    expected = np.diag(variances) + 3 * np.outer(u, u)
    assert_allclose(sample.sample_covariance.to_dense(), expected, atol=0.06)
