"""The main job: relax, round and polish."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from spca_sdp._budget import Budget, overtime
from spca_sdp._checks import check_flag, check_k, check_number
from spca_sdp._threads import blas_threads
from spca_sdp._typing import Seed
from spca_sdp.certificates.certificate import diagonal_certificate
from spca_sdp.covariance import Covariance, CovarianceLike, as_covariance, operator_of
from spca_sdp.covariance.entries import EntryCache
from spca_sdp.problem import Problem
from spca_sdp.relaxation.basic import BasicSdp
from spca_sdp.results import Component
from spca_sdp.rounding.extraction import chosen_k, round_relaxation


def sdp_pca(
    cov: CovarianceLike,
    k: int | None = None,
    *,
    penalty: float | None = None,
    polish: bool = True,
    solver: str = "auto",
    tol: float = 1e-3,
    time_limit: float | None = None,
    rng: Seed = 0,
) -> Component:
    """A sparse principal component from the SDP, with a proved bound on the best one.

    The result's `gap` includes the looseness of the relaxation itself, so a smaller `tol` does
    not close it. `exact_pca` does.

    Parameters
    ----------
    cov : Covariance, or a square array or DataFrame
    k : int, optional
        The most non-zero loadings. Give this or `penalty`.
    penalty : float, optional
        Solve the penalised SDP, and take k from its solution as `extract` does.
    polish : bool
        Run local search from the best few roundings.
    solver, tol, time_limit
        As for `relax`.
    rng : int or numpy.random.Generator
        For the random roundings.

    Examples
    --------
    >>> from spca_sdp import datasets
    >>> component = sdp_pca(datasets.pitprops(), k=5)
    >>> round(component.variance, 3), round(component.upper_bound, 2)
    (3.406, 3.46)
    """
    options = {"polish": polish, "solver": solver, "tol": tol, "time_limit": time_limit, "rng": rng}
    return sdp_components(as_covariance(cov), [(k, penalty)], **options)[0]


def sdp_components(
    cov: Covariance,
    settings: Sequence[tuple[Any, Any]],
    *,
    polish: Any = True,
    solver: Any = "auto",
    tol: Any = 1e-3,
    time_limit: Any = None,
    rng: Any = 0,
) -> list[Component]:
    """`sdp_pca` for each (k, penalty), sharing the work and the time limit between them."""
    operator, size = operator_of(cov), cov.n_features
    problems = [Problem.sdp(size, k and check_k(k, size), penalty) for k, penalty in settings]
    tol, polish = check_number("tol", tol, strict=True), check_flag("polish", polish)
    cache, generator = EntryCache(operator), np.random.default_rng(rng)

    components, sdp, stopped = {}, None, []
    # The densest comes first: it has the lowest rho, so its pass over X'X serves the rest.
    order = sorted(range(len(problems)), key=lambda i: problems[i].penalty or -problems[i].l1_limit)
    with Budget(time_limit, "sdp_pca"), blas_threads(serial=True):
        for place in order:
            sdp = BasicSdp(cache, problems[place], tol, solver, previous=sdp).run()
            stopped += [] if sdp.closed else [sdp]
            asked = Problem(size, chosen_k(sdp.primal.leading(), sdp.problem, None))
            with overtime():
                best = round_relaxation(sdp, asked.slots, generator, polish=polish)
            proofs = [sdp.certificate(asked), diagonal_certificate(operator, asked)]
            components[place] = Component._on_support(
                cov,
                best.support,
                best.loadings,
                k=asked.slots,
                certificate=min(proofs, key=lambda certificate: certificate.bound),
                stop_reason=sdp.stop.reason,
                polished=polish,
            )
    if stopped:
        subject = "The SDP" if len(problems) == 1 else f"The worst of {len(stopped)} open SDPs"
        max(stopped, key=lambda sdp: sdp.gap).warn(subject)
    return [components[place] for place in range(len(problems))]
