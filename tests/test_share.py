"""A share of the variance as `n_components`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA

from spca_sdp import ConvergenceWarning, Covariance, SparsePCA

WINE = load_wine().data


@pytest.mark.parametrize("share", [0.01, 0.5, 0.65])
def test_the_fewest_components_that_reach_it(share):
    model = SparsePCA(share, k=4, scale=True).fit(WINE)
    ratios = model.explained_variance_ratio_
    assert ratios[:-1].sum() < share <= ratios.sum()
    assert model.transform(WINE).shape == (len(WINE), model.n_components_)
    assert model.decomposition_.verify(Covariance.from_data(WINE, scale=True))
    counted = SparsePCA(float(model.n_components_), k=4, scale=True).fit(WINE)
    assert_allclose(ratios, counted.explained_variance_ratio_, rtol=1e-6)


def test_with_every_feature_it_is_scikit_learns_pca():
    X = WINE / WINE.std(axis=0)
    assert SparsePCA(0.9, k=13).fit(X).n_components_ == PCA(0.9).fit(X).n_components_


@pytest.mark.parametrize(("shape", "count"), [((6, 12), 5), ((60, 400), 20)])
def test_a_share_out_of_reach_ends_with_one_warning(shape, count):
    X = np.random.default_rng(0).standard_normal(shape)
    with pytest.warns(ConvergenceWarning, match="short of n_components=0.99.*Raise k") as caught:
        model = SparsePCA(0.99, k=1, method="truncated_power").fit(X)
    assert len(caught) == 1
    assert model.n_components_ == count
    assert model.components_.any(axis=1).all()


def test_a_time_limit_ends_it():
    with pytest.warns(ConvergenceWarning) as caught:
        model = SparsePCA(0.6, k=4, scale=True, time_limit=0).fit(WINE)
    assert "Raise time_limit" in str(caught[-1].message)
    assert model.n_components_ == 1


def test_constant_data_has_no_share_to_explain():
    with pytest.warns(ConvergenceWarning, match="no variance"):
        assert not SparsePCA(0.5).fit(np.ones((5, 3))).components_.any()


def test_k_may_be_chosen_but_not_listed(X):
    assert SparsePCA(0.5, k="auto", cv=2).fit(X).explained_variance_ratio_.sum() >= 0.5
    with pytest.raises(ValueError, match="one number"):
        SparsePCA(0.5, k=[2, 2]).fit(X)
    with pytest.raises(ValueError, match="whole number"):
        SparsePCA(1.5).fit(X)
