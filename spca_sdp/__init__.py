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
