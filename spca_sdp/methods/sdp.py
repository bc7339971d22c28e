"""The main job: relax, round and polish."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from spca_sdp._budget import Budget
from spca_sdp._checks import check_k, check_number
from spca_sdp._threads import blas_threads
from spca_sdp._typing import Indices, Seed
from spca_sdp.covariance import Covariance, CovarianceLike, as_covariance, operator_of
from spca_sdp.covariance.operators import Operator
from spca_sdp.covariance.power import truncated_power_steps
from spca_sdp.methods.relax import warn_stopped
from spca_sdp.relaxation.program import Program
from spca_sdp.relaxation.start import Start, working_set_size
from spca_sdp.relaxation.working_set import WorkingSetSolver
from spca_sdp.results import Component, Relaxation, relative_gap
from spca_sdp.rounding.extraction import (
    Factored,
    chosen_k,
    own_loadings,
    refitted_candidates,
    rounded_component,
)
from spca_sdp.rounding.local_search import LARGE_K, Fit, local_search, refit

_POLISHED, _RESTARTS, _RESTART_STEPS = 3, 32, 10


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
    operator = operator_of(cov)
    programs = [Program.checked(operator, k, penalty) for k, penalty in settings]
    for k, _ in settings:
        if k is not None:
            check_k(k, cov.n_features)
    tol = check_number("tol", tol, strict=True)
    working_set, generator = WorkingSetSolver(operator, solver), np.random.default_rng(rng)

    components, stopped = {}, []
    # The densest comes first: it has the lowest rho, so its pass over X'X serves the rest.
    order = sorted(range(len(programs)), key=lambda i: programs[i].penalty or -programs[i].l1_limit)
    with Budget(time_limit, "sdp_pca") as clock, blas_threads(serial=True):
        for place in order:
            bracket, stop = working_set.solve(programs[place], tol, clock.portion(0.95))
            if stop is not None:
                stopped.append((bracket, stop))
            relaxation = bracket.result(working_set.name)
            k = chosen_k(Factored.of(relaxation).leading(), relaxation, None, cov.n_features)
            rounding = clock.portion(1.0, grace=0.15)
            best = round_relaxation(working_set, relaxation, k, generator, rounding, polish=polish)
            components[place] = rounded_component(cov, best, k, relaxation, polished=bool(polish))
    if stopped:
        subject = "The SDP" if len(programs) == 1 else f"The worst of {len(stopped)} open SDPs"
        warn_stopped(*max(stopped, key=lambda item: item[0].gap), subject)
    return [components[place] for place in range(len(programs))]


def round_relaxation(
    working_set: WorkingSetSolver,
    relaxation: Relaxation,
    k: int,
    rng: np.random.Generator,
    clock: Budget,
    *,
    polish: bool = True,
) -> Fit:
    """The best rounding, or with `polish` the best local optimum from several."""
    operator, solution = working_set.operator, Factored.of(relaxation)
    fits = refitted_candidates(operator, solution, k, rng, clock)[:_POLISHED]
    if polish and not clock.expired():
        supports = [working_set.start.support] if len(working_set.start.support) <= k else []
        if k <= LARGE_K and not _is_tight(solution, relaxation, fits[0], operator.unit):
            supports += _restarts(operator, solution, fits[0], k, clock)
        fits += [refit(operator, support, clock) for support in supports if not clock.expired()]
        seen: set[bytes] = set()
        fits = [local_search(operator, fit, k, clock, seen) for fit in fits]
    if clock.expired():  # the refits may be rough, or missing
        fits.append(own_loadings(operator, solution, k))
    return max(fits, key=lambda fit: fit.variance)


def _is_tight(solution: Factored, relaxation: Relaxation, best: Fit, unit: float) -> bool:
    """Whether Z is one vector that loses little in rounding, so that restarts add nothing."""
    return (
        solution.is_rank_one() and relative_gap(best.variance * unit, relaxation.upper_bound) < 0.02
    )


def _restarts(
    operator: Operator, solution: Factored, best: Fit, k: int, clock: Budget
) -> list[Indices]:
    """Supports reached by power steps from Z's features. Where the relaxation is loose, the best
    vector can lie in a part of Z that has little weight."""
    nearby = Start(best.support, best.loadings).nearby(operator, working_set_size(k))
    pool = np.concatenate([solution.active, np.setdiff1d(nearby, solution.active)])
    if clock.expired():
        return []
    part = operator.take(pool)
    starts = np.unique(np.linspace(0, len(solution.active) - 1, _RESTARTS).astype(int))
    found, _, variances = truncated_power_steps(part, k, starts, _RESTART_STEPS, clock, part.lift)
    distinct = np.flatnonzero(np.diff(variances, prepend=np.inf) < -1e-3 * np.abs(variances))
    return list(pool[found[distinct[:_POLISHED]]])
