"""Fair comparisons of methods: on one covariance, and over many draws of a model."""

from spca_sdp.experiments.comparison import compare
from spca_sdp.experiments.sweeps import sweep
from spca_sdp.experiments.trials import Trial

__all__ = ["Trial", "compare", "sweep"]
