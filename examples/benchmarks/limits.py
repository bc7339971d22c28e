"""Inputs that cannot be solved to tolerance: what they cost, and what comes back. Linux only."""

import argparse
import resource
import warnings
from typing import Any

import numpy as np
from common import print_table, timed
from memory import in_fresh_process, peak_gib

from spca_sdp import ConvergenceWarning, Covariance, dense_pca, exact_pca, formulate, sdp_pca

MEMORY_CAP = 4 * 2**30


def noise(n: int, d: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((n, d))


def near_copies(spread: float) -> np.ndarray:
    return np.random.default_rng(1).standard_normal((100, 1)) + spread * noise(100, 20_000)


CASES = {
    "noise, 200 x 50,000, k=10": (lambda: noise(200, 50_000), {"k": 10}),
    "noise, 100 x 20,000, k=5000": (lambda: noise(100, 20_000), {"k": 5000}),
    "noise, 100 x 20,000, penalty 1e-9": (lambda: noise(100, 20_000), {"penalty": 1e-9}),
    "noise, 100 x 20,000, penalty 0.01": (lambda: noise(100, 20_000), {"penalty": 0.01}),
    "20,000 copies with 0.1% noise, k=10": (lambda: near_copies(1e-3), {"k": 10}),
    "20,000 copies with 10% noise, k=10": (lambda: near_copies(0.1), {"k": 10}),
}


def solve(name: str) -> dict[str, Any]:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    make, options = CASES[name]
    cov = Covariance.from_data(make())
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        component, seconds = timed(sdp_pca, cov, **options)
        peak = peak_gib()
        limited = timed(sdp_pca, cov, time_limit=2, **options)[1]
        searched = timed(exact_pca, cov, component.k, time_limit=2)[1]
    return {
        "input": name,
        "s": seconds,
        "GiB": peak,
        "converged": component.converged,
        "gap": f"{component.gap:.2%}",
        "bound / top eigenvalue": component.upper_bound / dense_pca(cov).variance,
        "verifies": component.certificate.verify(cov),
        "s at time_limit=2": limited,
        "the same, exact_pca": searched,
    }


def refusals() -> list[str]:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    cov, messages = Covariance.from_data(noise(20, 50_000)), []
    for request in (cov.to_dense, lambda: formulate(cov, 10)):
        try:
            request()
        except MemoryError as error:
            messages.append(str(error))
    return messages


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print_table([in_fresh_process(solve, name) for name in CASES])
    print("\n".join(in_fresh_process(refusals)))


if __name__ == "__main__":
    main()
