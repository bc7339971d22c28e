import numpy as np
import pandas as pd
import pytest

from spca_sdp import datasets, metrics, sdp_subspace, sparse_components, truncated_power

TRUTH = np.array([0.6, -0.8, 0.0, 0.0])
NAMES = ["error", "overlap", "support_precision", "support_recall"]
NAMES += ["exact_support", "signed_support", "top_support"]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("estimate", "expected"),
    [
        ([0.6, -0.8, 0, 0], [0, 1, 1, 1, True, True, True]),
        ([0.6, 0.8, 0, 0], [1.2, 0.28, 1, 1, True, False, True]),
        ([0.6, 0, 0.8, 0], [1.28**0.5, 0.36, 0.5, 0.5, False, False, False]),
        ([2 / 3, -2 / 3, 1 / 3, 0], [(2 / 15) ** 0.5, 14 / 15, 2 / 3, 1, False, False, True]),
        ([0, -0.5, 0, 0], [0.45**0.5, 0.8, 1, 0.5, False, False, False]),
        ([0, 0, 0, 0], [1, 0, 0, 0, False, False, False]),
    ],
)
def test_values_up_to_sign(estimate, expected, sign):
    found = [getattr(metrics, name)(sign * np.array(estimate), TRUTH) for name in NAMES]
    assert found == pytest.approx(expected)


def test_a_named_truth_is_aligned_with_a_component():
    pc = truncated_power(datasets.pitprops(), 2)
    assert metrics.exact_support(pc, pd.Series({"length": 1.0, "topdiam": 1.0}))
    assert metrics.error(pc, pc.to_series()[::-1]) == 0


@pytest.mark.parametrize(
    ("estimate", "truth", "message"),
    [
        ([1.0], TRUTH, "1 entries, but truth has 4"),
        (TRUTH, np.eye(2), "one vector"),
        ([np.nan] * 4, TRUTH, "NaN"),
        (TRUTH, np.zeros(4), "all zero"),
    ],
)
def test_bad_vectors_are_refused(estimate, truth, message):
    with pytest.raises(ValueError, match=message):
        metrics.error(estimate, truth)


@pytest.mark.parametrize("count", [1, 2, 4])
def test_the_subspace_error_is_the_distance_between_projections(count):
    rng = np.random.default_rng(0)
    x, u = rng.normal(size=(count, 7)), rng.normal(size=(2, 7))
    expected = np.linalg.norm(np.linalg.pinv(x) @ x - np.linalg.pinv(u) @ u)
    assert metrics.subspace_error(x, u) == pytest.approx(expected)
    assert metrics.subspace_error(np.vstack([x, 0 * x[0], x[0]]), u.T) == pytest.approx(expected)
    assert metrics.subspace_error([[1e-20, 2e-20], [3, 4]] @ u, u) < 1e-14
    assert metrics.subspace_error(0 * x, u) == pytest.approx(2**0.5)


def test_several_directions_are_scored_in_any_order_and_sign():
    truth = np.array([[0.6, -0.8, 0, 0, 0], [0, 0, 1, 0, 0]])
    values = [getattr(metrics, name)(-truth[::-1], truth) for name in NAMES]
    assert values == pytest.approx([0, 1, 1, 1, True, True, True])
    values = [getattr(metrics, name)([[0, 0, 0.8, 0.6, 0], truth[0]], truth) for name in NAMES]
    assert values == pytest.approx([0.4**0.5, 0.9, 0.75, 1, False, False, False])


def test_a_subspace_and_a_decomposition_are_scored():
    sample = datasets.spiked(2000, 20, 3, [9.0, 4.0], rng=0)
    cov = sample.sample_covariance
    several = sparse_components(cov, 2, 3)
    for result in (sdp_subspace(cov, 6, rank=2), several, several.to_frame()):
        assert metrics.subspace_error(result, sample.truth) < 0.1
        assert metrics.exact_support(result, sample.truth)
