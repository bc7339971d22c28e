"""Fair comparisons of methods: on one covariance, and over many draws of the spiked model."""

from spca_sdp.experiments.comparison import compare

__all__ = ["compare"]
