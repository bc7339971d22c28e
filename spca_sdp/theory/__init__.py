"""The theory of the spiked model, as functions to check on a sample.

Numbers of lemmas and equations are those of S. Chewi and P. R. Gerber, Sparse PCA (2019), which
follows chapter 8 of M. J. Wainwright, High-Dimensional Statistics (2019).
"""

from spca_sdp.theory.inequalities import (
    Inequality,
    basic_inequality,
    cone_condition,
    penalised_inequality,
    perturbation_bound,
    spiked_covariance,
)
from spca_sdp.theory.isometry import restricted_isometry
from spca_sdp.theory.rates import (
    dense_rate,
    l1_penalty,
    l1_radius,
    l1_rate,
    limiting_overlap,
    sparsity_scales,
)

__all__ = [
    "Inequality",
    "basic_inequality",
    "cone_condition",
    "dense_rate",
    "l1_penalty",
    "l1_radius",
    "l1_rate",
    "limiting_overlap",
    "penalised_inequality",
    "perturbation_bound",
    "restricted_isometry",
    "sparsity_scales",
    "spiked_covariance",
]
