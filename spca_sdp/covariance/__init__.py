"""The covariance, its input checks and the linear algebra that every method shares."""

from spca_sdp.covariance.covariance import (
    Covariance,
    CovarianceLike,
    as_covariance,
    operator_of,
    recipe_of,
)

__all__ = ["Covariance", "CovarianceLike", "as_covariance", "operator_of", "recipe_of"]
