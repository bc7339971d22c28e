"""The weighted bound on all features, for the supports below one node of the search tree."""

import logging
from collections.abc import Iterator

import numpy as np

from spca_sdp._budget import Budget
from spca_sdp._linalg import largest
from spca_sdp._typing import Indices
from spca_sdp.covariance.entries import EntryCache
from spca_sdp.covariance.operators import Operator
from spca_sdp.relaxation.engines.weighted import WeightedIterate, WeightedTask, solve_weighted
from spca_sdp.relaxation.extension.extend import Extension, extend
from spca_sdp.relaxation.start import Start, working_set_size

logger = logging.getLogger(__name__)

MAX_WEIGHTED_SIZE = 600
_ROUNDS = 4
_MAX_SIGNED = 1000
# Weights that the working set alone would let fall make the outside dense, so between a node and
# its child they may fall only to these fractions.
_RHO_DECAY, _INCLUDED_DECAY = 0.9, 0.6


def first_iterate(operator: Operator, start: Start, k: int, rho: float) -> WeightedIterate:
    """A guess from a good sparse vector and the basic SDP's common weight."""
    active = start.nearby(operator, min(working_set_size(k), MAX_WEIGHTED_SIZE))
    x = start.on(active)
    U = -np.clip(operator.principal(active), -rho, rho)
    weights = np.full(len(active), rho)
    return WeightedIterate(active, np.outer(x, x), (x != 0).astype(float), U, weights, rho / 2)


def weighted_rounds(
    operator: Operator,
    cache: EntryCache,
    k: int,
    included: Indices,
    excluded: Indices,
    iterate: WeightedIterate,
    target: float,
    clock: Budget,
) -> Iterator[tuple[WeightedIterate, Extension, float]]:
    """Solve, extend and grow for as long as growing, rather than branching, is what helps.

    Each round yields its iterate, its unchecked extension, and the bound that this promises.
    """
    iterate = _on_allowed_features(operator, iterate, k, included, excluded)
    floor, floors = _RHO_DECAY * iterate.rho, _INCLUDED_DECAY * iterate.weights
    for _ in range(_ROUNDS):
        active = iterate.active
        left = operator.size - len(active) - len(excluded)
        task = WeightedTask(
            operator.principal(active, clock),
            np.isin(active, included),
            k - len(included),
            np.pad(floors, (0, len(active) - len(floors))) * (left > 0),
            max(floor, cache.floor) * (left > 0),
            target,
        )
        dual, iterate = solve_weighted(task, iterate, clock)
        entries = cache.down_to(dual.rho, clock) if left else None
        if entries is not None and entries.level > dual.rho:
            continue
        excess = dual.value - target
        extension = extend(
            operator,
            active,
            dual,
            entries,
            clock,
            slack=0.1 * excess if excess > 0 else -0.9 * excess,
            ignored=excluded,
            max_signed=_MAX_SIGNED,
        )
        logger.debug(
            "%d in, %d out, %d features, rho %.4g: block %.3g above the target, outside adds %.3g",
            *(len(included), len(excluded), len(active), dual.rho, excess, extension.loss),
        )
        yield iterate, extension, dual.value + extension.loss

        count = min(max(len(active) // 3, 10), left, MAX_WEIGHTED_SIZE - len(active))
        if extension.loss <= (0.5 * excess if excess > 0 else -excess) or count <= 0:
            return
        active = np.concatenate([active, extension.most_urgent(count)])
        iterate = iterate.grown(active, operator.principal(active, clock))


def _on_allowed_features(
    operator: Operator, iterate: WeightedIterate, k: int, included: Indices, excluded: Indices
) -> WeightedIterate:
    """Without the excluded features, with the included ones, and with some to choose from."""
    iterate = iterate.restricted(~np.isin(iterate.active, excluded))
    active = np.concatenate([iterate.active, np.setdiff1d(included, iterate.active)])
    if (missing := min(2 * k, MAX_WEIGHTED_SIZE, operator.size - len(excluded)) - len(active)) > 0:
        variances = operator.diagonal.copy()
        variances[active] = variances[excluded] = -np.inf
        active = np.concatenate([active, largest(variances, missing)])
    if len(active) == len(iterate.active):
        return iterate
    return iterate.grown(active, operator.principal(active))
