"""Pictures of one result: its loadings, its matrix Z, and the samples' scores."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from spca_sdp._checks import check_count
from spca_sdp._linalg import largest
from spca_sdp._typing import Floats
from spca_sdp.covariance.inputs import Names, read_loadings, read_symmetric
from spca_sdp.plots._axes import (
    MARKERS,
    MAX_LABELS,
    add_legend,
    axes_or_new,
    feature_labels,
    literal,
)
from spca_sdp.results import Component, Relaxation

_MAX_GROUPS = 30


def loadings(component: Any, *, truth: Any = None, ax: Axes | None = None) -> Axes:
    """Draw the non-zero loadings, beside the truth if it is given.

    Up to 40 features are drawn as named bars, and more as stems at their positions.

    Parameters
    ----------
    component : Component, Series or vector
    truth : vector, optional
        Drawn at unit length, with the sign that agrees with the component.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> loadings([0.6, 0.0, 0.8], truth=[1.0, 0.0, 1.0]).get_ylabel()
    'loading'
    """
    x, names = _named_vector(component)
    u = np.zeros(len(x)) if truth is None else read_loadings(truth, len(x), names)
    u = -u if x @ u < 0 else u
    shown = np.flatnonzero((x != 0) | (u != 0))

    ax = axes_or_new(ax)
    drawn: Any
    if len(shown) <= MAX_LABELS:
        places = np.arange(len(shown))
        drawn = ax.bar(places, x[shown], color="C0", label="estimate")
        ax.set_xticks(places, feature_labels(shown, names), rotation=90)
        ax.set_xlabel("feature")
    else:
        places = shown
        drawn = ax.vlines(
            np.flatnonzero(x), 0, x[x != 0], linewidth=1, color="C0", label="estimate"
        )
        ax.set_xlabel("feature position")
    ax.axhline(0, color="black", linewidth=0.6)
    ax.set_ylabel("loading")
    if truth is not None:
        true = u[shown] != 0
        dots = ax.plot(places[true], u[shown][true], "ko", markerfacecolor="none", label="truth")
        add_legend(ax, [drawn, *dots])
    return ax


def _named_vector(component: Any) -> tuple[Floats, Names]:
    if isinstance(component, Component):
        return component.loadings, component.feature_names
    vector = np.asarray(component, dtype=np.float64)
    if vector.ndim != 1 or not np.isfinite(vector).all():
        raise ValueError(f"Expected a Component or one finite vector, got shape {vector.shape}.")
    return vector, tuple(component.index) if isinstance(component, pd.Series) else None


def heatmap(
    Z: Any, *, feature_names: Any = None, max_features: int = 100, ax: Axes | None = None
) -> Axes:
    """Draw a solution Z of the SDP on its heaviest features, the heaviest first.

    Parameters
    ----------
    Z : Relaxation, or a square array or DataFrame
    feature_names : sequence, optional
        One for each of the d features, such as ``cov.feature_names``.
    max_features : int
        The most features to show.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> heatmap([[0.5, 0.5], [0.5, 0.5]]).images[0].get_array().shape
    (2, 2)
    """
    count = check_count("max_features", max_features)
    if isinstance(Z, Relaxation):
        # From the factors, because Z_active may be far too large to form.
        size, names = Z.certificate.n_features, None
        heavy = largest(np.sum(Z._factor**2, axis=1) + Z._diagonal, count)
        features = Z.active[heavy]
        block = Z._factor[heavy] @ Z._factor[heavy].T + np.diag(Z._diagonal[heavy])
    else:
        matrix, names = read_symmetric(Z, "Z", hint="Pass a Relaxation, or a model's Z.value.")
        size, features = len(matrix), largest(matrix.diagonal(), count)
        block = matrix[np.ix_(features, features)]
    names = names if feature_names is None else tuple(feature_names)
    if names is not None and len(names) != size:
        raise ValueError(f"Got {len(names)} feature_names for {size} features.")

    ax, limit = axes_or_new(ax), float(np.abs(block).max()) or 1.0
    image = ax.imshow(block, cmap="RdBu_r", vmin=-limit, vmax=limit, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="entry of Z", shrink=0.8)
    if len(features) <= MAX_LABELS:
        labels = feature_labels(features, names)
        ax.set_xticks(range(len(labels)), labels, rotation=90, fontsize="small")
        ax.set_yticks(range(len(labels)), labels, fontsize="small")
    ax.set_xlabel(f"the {len(features)} heaviest of {size} features")
    return ax


def scores(scores: Any, *, labels: Any = None, ax: Axes | None = None) -> Axes:
    """Draw each sample's scores on the first two components, or its one score against its row.

    Parameters
    ----------
    scores : array or DataFrame
        One row for each sample, and one column for each component.
    labels : sequence, optional
        A group for each sample, in the same order. More than 30 distinct numbers get a colour bar.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> scores([[1.0, 2.0], [3.0, 1.0]], labels=["a", "b"]).get_xlabel()
    'component 1'
    """
    table = pd.DataFrame(scores)
    if table.empty:
        raise ValueError(f"scores has nothing to draw: its shape is {table.shape}.")
    unnamed = isinstance(table.columns, pd.RangeIndex)
    titles = [f"component {name + 1}" if unnamed else literal(name) for name in table.columns[:2]]
    points = table.iloc[:, :2].to_numpy(dtype=np.float64)
    if len(titles) == 1:
        points, titles = np.column_stack([np.arange(len(points)), points]), ["sample", *titles]
    groups = None if labels is None else pd.Series(list(labels))
    if groups is not None and len(groups) != len(points):
        raise ValueError(f"Got {len(groups)} labels for {len(points)} samples.")

    ax = axes_or_new(ax)
    ax.set(xlabel=titles[0], ylabel=titles[1])
    if table.shape[1] == 1:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if groups is None:
        ax.scatter(points[:, 0], points[:, 1], s=18)
    elif groups.dtype.kind in "fiu" and groups.nunique() > _MAX_GROUPS:
        dots = ax.scatter(points[:, 0], points[:, 1], c=groups, s=18, plotnonfinite=True)
        dots.set_cmap(dots.get_cmap().with_extremes(bad="0.7"))
        ax.figure.colorbar(dots, ax=ax)
    else:
        _scatter_groups(
            ax, points, groups.astype(object).map(str).where(groups.notna(), "(missing)")
        )
    return ax


def _scatter_groups(ax: Axes, points: Floats, groups: Any) -> None:
    counts = groups.value_counts()
    if len(counts) > _MAX_GROUPS:
        groups = groups.where(groups.isin(counts.index[: _MAX_GROUPS - 1]), "(other)")
    handles = [
        ax.scatter(
            points[members, 0],
            points[members, 1],
            s=18,
            color=f"C{place % 10}",
            marker=MARKERS[place // 10],
            label=literal(group),
        )
        for place, (group, members) in enumerate(groups.groupby(groups).indices.items())
    ]
    columns = 1 + (len(handles) - 1) // 15
    add_legend(ax, handles, loc="upper left", bbox_to_anchor=(1, 1), ncols=columns, frameon=False)
