"""The figures that the command saves. Only a run that draws pays for loading matplotlib."""

from pathlib import Path
from typing import Any

from spca_sdp._files import written_whole
from spca_sdp.analysis.decomposition import Decomposition

_MOST_PANELS = 12


def draw_loadings(result: Decomposition, path: Path) -> None:
    from matplotlib.figure import Figure

    from spca_sdp import plots

    count = min(len(result), _MOST_PANELS)
    figure = Figure(figsize=(8, 1 + 3.2 * count), layout="constrained")
    for place, ax in enumerate(figure.subplots(count, squeeze=False)[:, 0]):
        plots.loadings(result[place], ax=ax)
        ax.set_title(f"PC{place + 1} of {len(result)}: {result.ratios[place]:.1%} of the variance")
    _save(figure, path)


def draw(plot: str, path: Path, *arguments: Any, size: tuple[int, int], **options: Any) -> None:
    """Save the figure that the function `plot` of `spca_sdp.plots` draws."""
    from matplotlib.figure import Figure

    from spca_sdp import plots

    figure = Figure(figsize=size, layout="constrained")
    getattr(plots, plot)(*arguments, ax=figure.subplots(), **options)
    _save(figure, path)


def _save(figure: Any, path: Path) -> None:
    with written_whole(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=150, bbox_inches="tight")
