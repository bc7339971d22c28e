"""Rounding a solution Z of the SDP to a sparse vector."""

from dataclasses import replace
from typing import Any

import numpy as np

from spca_sdp._budget import expired
from spca_sdp._checks import check_flag, check_k
from spca_sdp._linalg import EPS, largest, top_eigenpairs, with_standard_sign
from spca_sdp._typing import Floats, Indices, Seed
from spca_sdp.certificates import Certificate
from spca_sdp.certificates.certificate import diagonal_certificate
from spca_sdp.certificates.majorant import sum_rounded_up
from spca_sdp.covariance import Covariance, CovarianceLike, as_covariance, fit, operator_of
from spca_sdp.covariance.fit import Fit
from spca_sdp.covariance.inputs import read_symmetric
from spca_sdp.covariance.operators import Operator
from spca_sdp.covariance.power import truncated_power_steps
from spca_sdp.problem import Problem
from spca_sdp.relaxation.basic import BasicSdp
from spca_sdp.relaxation.primal import Primal
from spca_sdp.relaxation.start import working_set_size
from spca_sdp.results import Component, Relaxation, relative_gap
from spca_sdp.rounding.local_search import LARGE_K, local_search

_EIGENVECTORS, _ROWS, _DRAWS = 4, 4, 8
_POLISHED, _RESTARTS, _RESTART_STEPS = 3, 32, 10
_NEGLIGIBLE_LOADING = 1e-2  # relative to the largest; its share of the variance is below tol


def read_solution(cov: Covariance, Z: Any) -> Primal:
    """From a `Relaxation` made for `cov`, or from a plain matrix."""
    if isinstance(Z, Relaxation):
        _require_same_data(cov, Z)
        return heaviest_first(Primal(Z.active, Z._factor, Z._diagonal))
    if Z is None:
        raise ValueError("Z is None. Solve the problem first, and check its status.")
    matrix = read_symmetric(Z, "Z", hint="Pass a Relaxation, or the value of a model's Z.")[0]
    if len(matrix) != cov.n_features:
        raise ValueError(f"Z has shape {matrix.shape}, but n_features={cov.n_features}.")
    if matrix.diagonal().max() <= 0:
        raise ValueError("Z has no positive diagonal entry, so it points to no feature.")
    active = np.flatnonzero(matrix.diagonal() > 0)
    values, vectors = top_eigenpairs(matrix[np.ix_(active, active)], min(len(active), 50))
    kept = values > 1e-9 * values[0]
    factor = vectors[:, kept] * np.sqrt(values[kept])
    rest = matrix.diagonal()[active] - np.sum(factor**2, axis=1)
    return heaviest_first(Primal(active, factor, np.maximum(rest, 0.0)))


def heaviest_first(solution: Primal) -> Primal:
    """That order, unlike the caller's, does not depend on how the features were arranged."""
    leverage = solution.leverage()
    ordered = solution.at(largest(leverage, int(np.count_nonzero(leverage))))
    return replace(ordered, factor=np.apply_along_axis(with_standard_sign, 0, ordered.factor))


def extract(
    cov: CovarianceLike, Z: Any, k: int | None = None, *, refit: bool = True, rng: Seed = 0
) -> Component:
    """Round a solution of the SDP to a unit vector with at most `k` non-zeros.

    The candidates are the `k` largest entries of Z's leading eigenvectors, its heaviest rows, its
    diagonal and a few Gaussian draws with covariance Z. The one with the most variance is kept.

    Parameters
    ----------
    cov : Covariance, or a square array or DataFrame
    Z : Relaxation or d x d array
        A `Relaxation` also gives an upper bound, for any `k`. A plain array gives none.
    k : int, optional
        By default the relaxation's own. If it has none, the number of entries of Z's leading
        eigenvector that reach 1% of the largest.
    refit : bool
        Refit each candidate as the leading eigenvector of S on its support. False keeps the
        loadings of Z's leading eigenvector or of a heavy row, and so any sign constraints.
    rng : int or numpy.random.Generator

    Examples
    --------
    >>> from spca_sdp import datasets, relax
    >>> cov = datasets.pitprops()
    >>> extract(cov, relax(cov, k=5)).support
    array([0, 1, 6, 8, 9])
    """
    cov = as_covariance(cov)
    relaxation = Z if isinstance(Z, Relaxation) else None
    if relaxation is not None and relaxation.certificate.rank > 1:
        raise ValueError("This relaxation has a rank above 1. Round it with extract_subspace.")
    operator, solution = operator_of(cov), read_solution(cov, Z)
    solved = relaxation.certificate._problem if relaxation else Problem(cov.n_features, None)
    problem = Problem(cov.n_features, k := chosen_k(solution.leading(), solved, k))
    if check_flag("refit", refit):
        best = _refitted_candidates(operator, solution, k, np.random.default_rng(rng))[0]
    else:
        best = _own_loadings(operator, solution, k)
    if relaxation is None:
        return Component._on_support(cov, best.support, best.loadings, k=k)
    proofs = [priced(relaxation, problem), diagonal_certificate(operator, problem)]
    certificate, reason = min(proofs, key=lambda proof: proof.bound), relaxation.stop_reason
    return Component._on_support(
        cov, best.support, best.loadings, k=k, certificate=certificate, stop_reason=reason
    )


def chosen_k(loadings: Floats, solved: Problem, k: Any) -> int:
    """The caller's k, else that of the SDP solved, else the number of `loadings` that matter."""
    if k is not None:
        return check_k(k, solved.n_features)
    if solved.k is not None:
        return solved.slots
    return int(np.count_nonzero(np.abs(loadings) >= _NEGLIGIBLE_LOADING * np.abs(loadings).max()))


def round_relaxation(
    sdp: BasicSdp, k: int, rng: np.random.Generator, seen: set[bytes] | None, *, thorough: bool
) -> Fit:
    """The best rounding of the SDP's present solution.

    Given `seen`, the supports that local search has been through, it is the best local optimum
    from Z's leading eigenvector or, if `thorough`, from several starts.
    """
    operator, solution = sdp.operator, heaviest_first(sdp.primal)
    if expired():
        return _own_loadings(operator, solution, k)
    if seen is not None and not thorough:
        found = fit.refit(operator, solution.active[largest(np.abs(solution.leading()), k)])
        hopeless = found.variance < sdp.rounded - 1e-3 * abs(sdp.rounded)
        return found if hopeless else local_search(operator, found, k, seen)
    fits = _refitted_candidates(operator, solution, k, rng)[:_POLISHED]
    if seen is not None and not expired():
        supports = [sdp.start.support] if len(sdp.start.support) <= k else []
        # Restarts add nothing if Z is one vector that loses little in rounding.
        single = np.sum(solution.factor**2, axis=0).max() >= 0.99 * solution.leverage().sum()
        if k <= LARGE_K and not (single and relative_gap(fits[0].variance, sdp.upper) < 0.02):
            supports += _restarts(operator, solution, fits[0], k)
        fits += [fit.refit(operator, support) for support in supports if not expired()]
        fits = [local_search(operator, found, k, seen) for found in fits]
    if expired():  # the refits may be rough, or missing
        fits.append(_own_loadings(operator, solution, k))
    return max(fits, key=lambda found: found.variance)


def _refitted_candidates(
    operator: Operator, solution: Primal, k: int, rng: np.random.Generator
) -> list[Fit]:
    """Each distinct support among Z's eigenvectors, rows, draws and diagonal; best first."""
    factor, fits = solution.factor, {}
    draws = rng.standard_normal((_DRAWS * (factor.shape[1] > 1), factor.shape[1])) @ factor.T
    rows, eigenvectors = factor[:_ROWS] @ factor.T, factor.T[:_EIGENVECTORS]
    for direction in (solution.leading(), *eigenvectors, *rows, *draws, solution.leverage()):
        support = np.sort(solution.active[largest(np.abs(direction), k)])
        if support.tobytes() not in fits and not expired():
            fits[support.tobytes()] = fit.refit(operator, support)
    return sorted(fits.values(), key=lambda found: -found.variance)


def _restarts(operator: Operator, solution: Primal, best: Fit, k: int) -> list[Indices]:
    """Supports reached by power steps from Z's features. Where the relaxation is loose, the best
    vector can lie in a part of Z that has little weight."""
    nearby = best.nearby(operator, working_set_size(k))
    pool = np.concatenate([solution.active, np.setdiff1d(nearby, solution.active)])
    part = operator.take(pool)
    starts = np.unique(np.linspace(0, len(solution.active) - 1, _RESTARTS).astype(int))
    found, _, variances = truncated_power_steps(part, k, starts, _RESTART_STEPS, part.shift)
    distinct = np.flatnonzero(np.diff(variances, prepend=np.inf) < -1e-3 * np.abs(variances))
    return list(pool[found[distinct[:_POLISHED]]])


def _own_loadings(operator: Operator, solution: Primal, k: int) -> Fit:
    # Later eigenvectors and random draws have mixed signs even where Z has none.
    rows = solution.factor[: _ROWS * (solution.factor.shape[1] > 1)] @ solution.factor.T
    fits = [
        Fit.along(operator, solution.active, x * (np.abs(x) > 1e-4 * np.abs(x).max()), k)
        for x in (solution.leading(), *rows)
        if x.any()
    ]
    return max(fits, key=lambda found: found.variance)


def priced(relaxation: Relaxation, problem: Problem) -> Certificate:
    """The bound that the relaxation's U gives for k features, whatever it was solved for."""
    price = problem.l1_limit * relaxation.rho * (1 + 8 * EPS)
    bound = sum_rounded_up(relaxation.eigenvalue_bound, price)
    return replace(relaxation.certificate, bound=bound, **vars(problem))


def _require_same_data(cov: Covariance, relaxation: Relaxation) -> None:
    operator, claim = operator_of(cov), relaxation.certificate
    if relaxation._fingerprint == operator.fingerprint:
        return
    # The same S can be held in other bits: as a matrix instead of data, or on another machine.
    if claim.n_features == cov.n_features:
        active, factor = relaxation.active, relaxation._factor
        value = operator.variance(active, factor)
        value = (value + float(relaxation._diagonal @ operator.diagonal[active])) * operator.unit
        if claim.penalty:
            value -= claim.penalty * np.abs(relaxation.Z_active).sum()
        # The dual bound is linear in k, so if it holds at both ends it holds for every k.
        size, rank = cov.n_features, claim.rank
        ends = [priced(relaxation, Problem(size, k, rank, relaxed=True)) for k in (rank, size)]
        close = abs(value - relaxation.lower_bound) <= 1e-9 * (abs(value) + operator.unit)
        if close and all(end.verify(cov) for end in ends):
            return
    raise ValueError("This relaxation was made for other data. Call relax on this covariance.")
