"""The one inequality that most proofs establish, and the bounds that follow from it."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from spca_sdp._linalg import EPS
from spca_sdp._typing import Floats, Indices
from spca_sdp.certificates.door import require
from spca_sdp.constraints import Constraints
from spca_sdp.problem import Problem

NO_FEATURES: Indices = np.zeros(0, dtype=np.intp)


class Established(Protocol):
    """What a proof has been found to show."""

    def bound(self, problem: Problem, included: Indices, excluded: Indices) -> float:
        """For the supports with every `included` slot and no `excluded` one. Perhaps infinite."""


@dataclass(frozen=True)
class Majorant:
    """A proved split S = M - U, with ``|U_ij| <= sqrt(weights_i weights_j)`` and
    ``M <= level I + P`` for a positive semidefinite P of trace at most `lift_trace`.

    A feature that the proof leaves out has infinite weight, so no finite bound can count on it.
    """

    level: float
    weights: Floats
    lift_trace: float = 0.0

    def eigenvalue_sum(self, rank: int = 1) -> float:
        """A bound on the sum of the `rank` largest eigenvalues of M."""
        return sum_rounded_up(rank * self.level, self.lift_trace)

    def bound(
        self, problem: Problem, included: Indices = NO_FEATURES, excluded: Indices = NO_FEATURES
    ) -> float:
        if problem.relaxed and problem.constraints.include:
            held, rest = self.weights[problem.held], np.delete(self.weights, problem.held)
            price = float(held.max() * len(held) + rest.max() * problem.spare)
            return sum_rounded_up(self.eigenvalue_sum(), price)
        if problem.relaxed:
            rho, norm = float(self.weights.max()), problem.l1_limit
            if problem.penalty is not None:
                # The entries of any feasible Z sum, in magnitude, to between rank and d sqrt(rank).
                rho -= problem.penalty
                norm = len(self.weights) * math.sqrt(problem.rank) if rho > 0 else problem.rank
            return sum_rounded_up(self.eigenvalue_sum(problem.rank), rho * norm)
        price = heaviest(self.weights, problem, included, excluded) * math.sqrt(problem.rank)
        if problem.ks is not None:
            each = (
                heaviest(self.weights, Problem(problem.n_features, k), NO_FEATURES, excluded)
                for k in problem.ks
            )
            price = min(price, math.fsum(each))
        return sum_rounded_up(self.eigenvalue_sum(problem.rank), price)


@dataclass(frozen=True)
class SupportBound:
    """A solution of `problem` has a total variance of at most `constant` plus the `weights` of the
    features that it uses. It says nothing about the SDP.
    """

    problem: Problem
    constant: float
    weights: Floats

    def bound(
        self, problem: Problem, included: Indices = NO_FEATURES, excluded: Indices = NO_FEATURES
    ) -> float:
        require(not problem.relaxed and self.problem.covers(problem))
        require(np.all(self.weights >= 0))
        price = heaviest(self.weights, problem, included, excluded)
        return sum_rounded_up(self.constant, price)


def slot_weights(weights: Floats, constraints: Constraints) -> Floats:
    """Non-negative weights summed over each group, and rounded up."""
    if constraints.groups is None:
        return weights
    return constraints.totals(weights) * (1 + 2 * len(weights) * EPS)


def with_forced(included: Indices, problem: Problem) -> Indices:
    constraints = problem.constraints
    return np.union1d(included, constraints.forced) if constraints.include else included


def heaviest(weights: Floats, problem: Problem, included: Indices, excluded: Indices) -> float:
    """The most that a support can weigh, given some slots that it has and some that it has not."""
    weights, included = slot_weights(weights, problem.constraints), with_forced(included, problem)
    free = np.delete(weights, np.concatenate([included, excluded]))
    count = min(problem.slots - len(included), len(free))
    largest = np.partition(free, -count)[-count:] if count > 0 else free[:0]
    return math.fsum(weights[included]) + math.fsum(largest)


def sum_rounded_up(first: float, second: float) -> float:
    return first + second + 4 * EPS * (abs(first) + abs(second))
