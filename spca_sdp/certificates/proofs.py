"""Two proofs that need no solver, and the Cholesky test that every eigenvalue claim rests on.

A proof is untrusted data. Its `check` returns a `Majorant` only for what it could establish, in
the operator's units, and otherwise raises `InvalidProofError`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf

from spca_sdp._linalg import EPS
from spca_sdp._typing import Floats, Indices
from spca_sdp.certificates.majorant import Majorant
from spca_sdp.covariance.operators import Operator

MAX_DENSE_SIZE = 4000  # the largest matrix that a proof may ask to have factorised


class InvalidProofError(Exception):
    """The proof is malformed, or does not hold for this covariance."""


@dataclass(frozen=True, eq=False)
class DiagonalProof:
    """Cauchy-Schwarz: k features cannot explain more than the sum of their variances."""

    def check(self, operator: Operator) -> Majorant:
        weights = operator.envelope**2
        level = float(np.max(operator.diagonal + operator.rounding - weights * (1 - 4 * EPS)))
        return Majorant(level, weights * (1 + 4 * EPS))


@dataclass(frozen=True, eq=False)
class SpectralProof:
    """No eigenvalue of S is above `level`, on `features` or, if that is None, on all of them."""

    level: float
    features: Indices | None = None

    def check(self, operator: Operator) -> Majorant:
        require_numbers(self.level)
        weights = np.zeros(operator.size)
        if self.features is None:
            require(operator.gram_size <= MAX_DENSE_SIZE)
            gram, rounding = operator.gram(), operator.rounding
        else:
            require_indices(self.features, operator.size)
            require(0 < len(self.features) <= MAX_DENSE_SIZE)
            gram, rounding = operator.principal(self.features), operator.rounding[self.features]
            weights[:] = np.inf
            weights[self.features] = 0.0
        forming = float(rounding.sum())
        if len(gram) < len(rounding):
            # Products between samples sum d terms, where `rounding` allows for n.
            forming *= 2 + len(rounding) / len(gram)
        slack = psd_slack(self.level * np.eye(len(gram)) - gram)
        return Majorant(self.level + forming + slack + 2 * EPS * abs(self.level), weights)


def psd_slack(matrix: Floats) -> float:
    """A number c for which `matrix` + c I is positive semidefinite in exact arithmetic.

    If Cholesky runs to the end in floating point, its factor is exact for a matrix within
    gamma(n + 1) / (1 - gamma(n + 1)) times the trace of this one, in spectral norm (Demmel 1989).
    Only one triangle is read.
    """
    require(np.isfinite(matrix).all())
    if matrix.size == 0:
        return 0.0
    factor, failed = dpotrf(matrix.T, lower=True, clean=False)
    # An overflow turns a pivot into NaN, which LAPACK does not report.
    require(not failed and np.isfinite(factor).all())
    return 2 * (len(matrix) + 2) * EPS * float(np.trace(matrix))


def require(condition: Any) -> None:
    if not condition:
        raise InvalidProofError


def require_numbers(*values: Any) -> None:
    """A float32 or float16 scalar would drag the arithmetic down to its own precision."""
    require(all(isinstance(value, int | float | np.int64) for value in values))


def require_indices(indices: Indices, size: int) -> None:
    """Distinct positions among `size` features."""
    require(indices.ndim == 1 and indices.dtype.kind == "i")
    if len(indices):
        ordered = np.sort(indices)
        require(ordered[0] >= 0 and ordered[-1] < size and np.all(ordered[1:] > ordered[:-1]))
