"""Sparse PCA by semidefinite relaxation, with a proof of how good each answer is."""

from spca_sdp import datasets
from spca_sdp._reporting import ConvergenceWarning
from spca_sdp.certificates import Certificate
from spca_sdp.covariance import Covariance
from spca_sdp.methods.extraction import extract
from spca_sdp.methods.local_search import polish
from spca_sdp.methods.sdp import sdp_pca
from spca_sdp.relaxation.formulations import formulate, formulate_weighted
from spca_sdp.relaxation.relax import relax
from spca_sdp.results import Component, Relaxation

__all__ = [
    "Certificate",
    "Component",
    "ConvergenceWarning",
    "Covariance",
    "Relaxation",
    "datasets",
    "extract",
    "formulate",
    "formulate_weighted",
    "polish",
    "relax",
    "sdp_pca",
]

_LAZY = {
    "diagonal_thresholding": "methods.diagonal_thresholding",
    "covariance_thresholding": "methods.covariance_thresholding",
    "truncated_power": "methods.truncated_power",
    "dense_pca": "methods.dense",
    "l1_pca": "methods.l1",
    "formulate_l1": "relaxation.l1_step",
    "compare": "experiments.comparison",
    "exact_pca": "methods.exact",
    "certify": "methods.exact",
    "sdp_subspace": "methods.subspace",
    "extract_subspace": "methods.subspace",
    "save": "storage",
    "load": "storage",
    "sparse_components": "analysis.components",
    "explained_variance": "analysis.variance",
    "sparsity_path": "analysis.path",
    "choose_k": "analysis.selection",
    "selection_frequency": "analysis.selection",
    "SparsePCA": "estimator",
}


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name in _LAZY:
        return getattr(import_module(f"spca_sdp.{_LAZY[name]}"), name)
    if name in ("experiments", "metrics", "plots", "theory"):
        return import_module(f"spca_sdp.{name}")
    raise AttributeError(f"module 'spca_sdp' has no attribute {name!r}")
