"""The figures that the command saves. Only a run that draws pays for loading matplotlib."""

from pathlib import Path
from typing import Any

import pandas as pd

from spca_sdp.analysis.components import Decomposition

_MOST_PANELS = 12


def draw_loadings(result: Decomposition, path: Path) -> None:
    from matplotlib.figure import Figure

    from spca_sdp import plots

    count = min(len(result), _MOST_PANELS)
    figure = Figure(figsize=(8, 1 + 3.2 * count), layout="constrained")
    for place, ax in enumerate(figure.subplots(count, squeeze=False)[:, 0]):
        plots.loadings(result[place], ax=ax)
        ax.set_title(f"PC{place + 1} of {len(result)}: {result.ratios[place]:.1%} of the variance")
    figure.savefig(path, dpi=150)


def draw_comparison(table: pd.DataFrame, truth: Any, path: Path) -> None:
    from matplotlib.figure import Figure

    from spca_sdp import plots

    figure = Figure(figsize=(10, 5), layout="constrained")
    plots.comparison(table, truth=truth, ax=figure.subplots())
    figure.savefig(path, dpi=150)
