import numpy as np
import pandas as pd
import pytest

from spca_sdp import datasets, metrics, truncated_power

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
