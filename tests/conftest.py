import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

from spca_sdp import _budget

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture
def A():
    """Its best single feature is not part of its best pair."""
    return np.array([[2, 1, 0, 0], [1, 2, 0, 0], [0, 0, 2.5, 0], [0, 0, 0, 1.0]])


@pytest.fixture
def X(A):
    """Eight samples whose covariance is exactly A."""
    signs = np.array(list(itertools.product([1.0, -1.0], repeat=3)))
    design = np.column_stack([signs[:, 2], signs[:, 1], signs[:, 1] * signs[:, 2], signs[:, 0]])
    return np.sqrt(7 / 8) * design @ np.linalg.cholesky(A).T


@pytest.fixture
def spend(monkeypatch):
    """Stops the package's clock. It then moves only by the seconds passed to this function."""
    spent = []
    monkeypatch.setattr(_budget, "time", SimpleNamespace(perf_counter=lambda: sum(spent, 0.0)))
    return spent.append
