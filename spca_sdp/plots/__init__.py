"""Figures. Each function draws on the matplotlib axes `ax`, or on new ones, and returns them."""

from spca_sdp.plots.components import heatmap, loadings, scores
from spca_sdp.plots.decomposition import biplot, scree
from spca_sdp.plots.sweeps import phase_diagram, recovery
from spca_sdp.plots.tables import comparison, path

__all__ = [
    "biplot",
    "comparison",
    "heatmap",
    "loadings",
    "path",
    "phase_diagram",
    "recovery",
    "scores",
    "scree",
]
