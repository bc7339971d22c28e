"""The manual's worked examples find what was planted, and say nothing more."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from test_docs import blocks, read, scratch_folder  # noqa: F401  (a fixture)

from spca_sdp import Covariance, SparsePCA, plots, score_correlations, sparse_components
from spca_sdp.cli import main


@pytest.fixture
def frame():
    values = np.random.default_rng(0).normal(size=(30, 5)) @ np.triu(np.ones((5, 5)))
    return pd.DataFrame(values, columns=["a", "$b$", "_c", "d", "e"])


def test_the_examples_find_what_was_planted(capsys):
    page, made = read("docs/worked-examples.md"), {}
    for block in blocks(page):
        exec(block, made)
    supports = [list(pc.support) for pc in made["programmes"]]
    assert supports == [list(range(8)), list(range(8, 16))]
    assert made["programmes"][0].feature_names[:2] == ("gene0", "gene1")
    assert made["X"].sparse.density < 0.1
    assert [list(pc.support) for pc in made["scales"]] == [[0, 1, 2, 3], [4, 5, 6], [7, 8, 9]]
    assert len(list(Path().glob("*.png"))) == 4
    assert main(re.search(r"spca-sdp (fit survey.*)", page)[1].split()) == 0
    assert f"PC1: variance {made['scales'][0].variance:.6g}" in capsys.readouterr().out


def test_correlations_are_those_of_the_scores(frame):
    cov = Covariance.from_data(frame.assign(flat=1.0))
    result = sparse_components(cov, 2, k=2)
    table = score_correlations(cov, result)
    for name, scores in zip(table, result.loadings[:, :5] @ frame.to_numpy().T, strict=True):
        assert_allclose(table[name].iloc[:5], frame.corrwith(pd.Series(scores)))
    assert table.loc["flat"].isna().all()
    assert score_correlations(cov, np.zeros(6))["PC1"].isna().all()


def test_the_biplot_draws_scores_and_named_loadings(frame):
    model = SparsePCA(3, k=2, scale=True).fit(frame)
    ax = plots.biplot(model, frame, components=(2, 0))
    dots, arrows = ax.collections
    assert_allclose(dots.get_offsets(), model.transform(frame)[:, [2, 0]])
    used = dict(zip(frame, model.components_[[2, 0]].T, strict=True))
    tips = {text.get_text().replace("\\", ""): text.xy for text in ax.texts}
    assert set(tips) == {name for name, pair in used.items() if pair.any()}
    stretch = np.abs([arrows.U, arrows.V]).max() / np.abs(list(used.values())).max()
    for name, tip in tips.items():
        assert_allclose(tip, stretch * used[name])
    ax.figure.canvas.draw()


def test_the_scree_plot_sets_the_bounds_beside_dense_pca(frame):
    cov = Covariance.from_data(frame)
    result, total = sparse_components(cov, 3, k=2), frame.var().sum()
    ax = plots.scree(result, cov)
    assert_allclose([bar.get_height() for bar in ax.patches], result.ratios)
    assert_allclose(ax.lines[0].get_ydata(), np.linalg.eigvalsh(frame.cov())[:1:-1] / total)
    bounds = [segment[0, 1] * total for segment in ax.collections[0].get_segments()]
    assert_allclose(bounds, [pc.upper_bound for pc in result])
    bars = plots.scree(result, cov, cumulative=True).patches
    assert bars[-1].get_height() == pytest.approx(result.ratios.sum())


def test_a_figure_refuses_what_it_cannot_draw_truly(frame):
    cov = Covariance.from_data(frame)
    result = sparse_components(cov, 2, k=2)
    with pytest.raises(ValueError, match="not fitted on this covariance"):
        plots.scree(result, Covariance.from_data(frame, scale=True))
    with pytest.raises(ValueError, match="needs the samples"):
        plots.biplot(result, frame.cov())
    with pytest.raises(ValueError, match="two different components"):
        plots.biplot(result, cov, components=(0, 2))
