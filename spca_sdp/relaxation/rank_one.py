"""Climbing the SDP's objective among Z = x x', where the optimum often lies."""

from collections.abc import Callable

import numpy as np

from spca_sdp._clock import Clock
from spca_sdp._linalg import soft_threshold
from spca_sdp._typing import Floats
from spca_sdp.relaxation.program import Program

_STEPS = 20


def climb(
    multiply: Callable[[Floats], Floats], x: Floats, program: Program, clock: Clock
) -> Floats:
    """Soft-thresholded power steps from the unit vector x."""
    for _ in range(_STEPS):
        product = multiply(x)
        if program.k is None:
            level = (program.penalty or 0.0) * float(np.abs(x).sum())
        else:
            level = _level_for_ratio(np.abs(product), program.k)
        shrunk = soft_threshold(product, level)
        if (length := np.linalg.norm(shrunk)) <= 1e-9 * level:
            break
        previous, x = x, shrunk / length
        if previous @ x > 1 - 1e-6 or clock.expired():
            break
    return x


def _level_for_ratio(magnitudes: Floats, k: float) -> float:
    """The least soft threshold after which |x|_1^2 is at most k |x|_2^2."""
    ordered = np.sort(magnitudes)[::-1]
    depths, counts = ordered[0] - ordered, np.arange(1, len(ordered) + 1)
    means = np.cumsum(depths) / counts
    spreads = np.maximum(np.cumsum(depths**2) / counts - means**2, 0.0)
    # With the top m entries kept, the ratio is k where they stand this high, on average.
    with np.errstate(divide="ignore", invalid="ignore"):
        levels = ordered[0] - means - np.sqrt(k * spreads / (counts - k))
    fits = (counts > k) & (levels >= np.append(ordered[1:], 0.0))
    return float(levels[fits.argmax()]) if fits.any() else 0.0
