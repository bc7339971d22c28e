"""The truncated power method (Yuan and Zhang 2013)."""

import numpy as np

from spca_sdp._checks import check_k
from spca_sdp._linalg import largest
from spca_sdp.covariance import CovarianceLike, as_covariance, operator_of
from spca_sdp.covariance.fit import Fit, refit
from spca_sdp.covariance.operators import Operator
from spca_sdp.covariance.power import starting_features, truncated_power_steps
from spca_sdp.covariance.spectrum import leading_eigenpairs, psd_shift
from spca_sdp.results import Component

_STARTS, _STEPS = 24, 100


def truncated_power(cov: CovarianceLike, k: int) -> Component:
    """Multiply by S and keep the `k` largest entries, until the vector settles.

    The method is that of Yuan and Zhang (2013). It runs from dense PCA and from up to 24 single
    features, and returns the best fixed point. It proves no bound.

    Examples
    --------
    >>> from spca_sdp import datasets
    >>> round(truncated_power(datasets.pitprops(), k=5).variance, 3)
    3.406
    """
    cov = as_covariance(cov)
    operator, k = operator_of(cov), check_k(k, cov.n_features)
    starts = starting_features(operator, _STARTS)
    from_features = truncated_power_steps(operator, k, starts, _STEPS)[0][0]
    from_dense = largest(np.abs(leading_eigenpairs(operator)[1][:, 0]), k)
    shift, fits = psd_shift(operator), []
    for support in (from_features, from_dense):
        fit = refit(operator, support)
        while (following := refitted_power_step(operator, fit, k, shift)).beats(fit):
            fit = following
        fits.append(fit)
    best = fits[1] if fits[1].beats(fits[0]) else fits[0]
    return Component._on_support(cov, best.support, best.loadings, k=k)


def refitted_power_step(operator: Operator, fit: Fit, k: int, shift: float) -> Fit:
    """The best vector on the `k` largest entries of ``(S + shift I) x``."""
    product = operator.combine(fit.support, fit.loadings)
    product[fit.support] += (shift + 1e-12) * fit.loadings
    return refit(operator, largest(np.abs(product), k))
