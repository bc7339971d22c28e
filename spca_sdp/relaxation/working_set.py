"""Solve the SDP on a few features, extend the bound to all of them, grow, and repeat."""

import logging
from dataclasses import dataclass
from enum import Enum

import numpy as np

from spca_sdp._clock import Clock, OutOfTimeError
from spca_sdp._linalg import largest, top_eigenpairs
from spca_sdp._typing import Floats, Indices
from spca_sdp.covariance.entries import EntryCache
from spca_sdp.covariance.operators import Operator
from spca_sdp.relaxation.admm import solve_admm
from spca_sdp.relaxation.bracket import Bracket
from spca_sdp.relaxation.engine import Dual, Engine, Solution, Task
from spca_sdp.relaxation.extension import Extension, extend
from spca_sdp.relaxation.fallbacks import try_dense_pca, try_thresholding
from spca_sdp.relaxation.program import Program
from spca_sdp.relaxation.scs import solve_scs
from spca_sdp.relaxation.start import Start, find_start, working_set_size

logger = logging.getLogger(__name__)

# Each engine with the most features that it is given, and the most iterations in one round.
ENGINES: dict[str, tuple[Engine, int, int]] = {
    "admm": (solve_admm, 2500, 5000),
    "scs": (solve_scs, 500, 100_000),
}


class Stop(Enum):
    """Why a solve ended with its gap open, and the remedy."""

    TIME = "the time limit ran out. Raise time_limit, or raise tol"
    ITERATIONS = "the iteration limit was reached. Raise max_iterations, or raise tol"
    STALLED = "the engine could get no closer. Raise tol, or try the other solver"
    TOO_WIDE = (
        "the solution spreads over more features than the engine can hold, as it does when the "
        "signal is weak, k is large or the penalty is small. Lower k, raise the penalty, pass "
        "cov.subset(indices), or use solver='admm' if you have not"
    )
    TOO_DENSE = (
        "too many covariances are large for the proof to hold them in memory, as happens with "
        "pure noise or many near-duplicate features. Lower k, raise the penalty, or pass "
        "cov.subset(indices)"
    )


@dataclass(frozen=True)
class Iterate:
    """A guess at the solution on the features `active`."""

    active: Indices
    Z: Floats
    U: Floats
    step: float | None = None


class WorkingSetSolver:
    """Solves SDPs on one covariance. Later solves reuse the pass and the last solution."""

    def __init__(self, operator: Operator, solver: str) -> None:
        if solver not in ("auto", *ENGINES):
            raise ValueError(f"solver must be 'auto', 'admm' or 'scs', got {solver!r}.")
        self.name = "admm" if solver == "auto" else solver
        self.operator, self.cache = operator, EntryCache(operator)
        self._engine, self._max_size, self._round_iterations = ENGINES[self.name]
        self._last: Iterate | None = None

    def solve(
        self, program: Program, tol: float, clock: Clock, max_iterations: int | None = None
    ) -> tuple[Bracket, Stop | None]:
        """The bounds reached, and why they are not closed if they are not."""
        bracket = Bracket(self.operator, program, tol)
        main_clock = clock.portion(0.85)
        iterate = self._first_iterate(bracket, main_clock)
        stop = Stop.TOO_WIDE
        if not bracket.closed and iterate is not None:
            try:
                stop = self._rounds(bracket, iterate, main_clock, max_iterations)
            except OutOfTimeError:
                stop = Stop.TIME
        if not bracket.closed:
            try_dense_pca(bracket, clock.portion(0.5, grace=0.3))
        if not bracket.closed and self.cache.entries is not None:
            try_thresholding(bracket, self.cache.entries, clock.portion(1.0, grace=0.3))
        return bracket, None if bracket.closed else stop

    def _first_iterate(self, bracket: Bracket, clock: Clock) -> Iterate | None:
        """Give the bracket a feasible point. None means that no working set could hold it."""
        operator, program = self.operator, bracket.program
        self.start = start = find_start(operator, program, clock)
        count = min(working_set_size(len(start.support), program.rank), operator.size)
        if program.rank == 1:
            bracket.offer_vector(start.support, start.loadings)
            if 2 * len(start.support) >= min(operator.size, self._max_size) and not bracket.closed:
                try_dense_pca(bracket, clock)
        else:
            support = start.nearby(operator, max(min(len(start.support), 500), program.rank))
            block = operator.principal(support)
            vectors = top_eigenpairs(block, program.rank)[1][:, : program.rank]
            bracket.offer_primal(support, program.feasible_on(block, vectors))
        if operator.size > self._max_size < max(1.2 * len(start.support), 2 * program.rank):
            return None
        return self._guess(bracket, start, min(count, self._max_size))

    def _guess(self, bracket: Bracket, start: Start, count: int) -> Iterate:
        operator, program = self.operator, bracket.program
        active = start.nearby(operator, count)
        S, chosen = operator.principal(active), max(len(start.support), program.rank)
        x = start.on(active)
        Z = np.outer(x, x)
        if program.rank > 1:
            Z[:] = 0.0
            vectors = top_eigenpairs(S[:chosen, :chosen], program.rank)[1][:, : program.rank]
            Z[:chosen, :chosen] = vectors @ vectors.T
        # At a rank-one solution, rho is just large enough to keep the next feature out.
        rho = program.penalty or np.abs(S @ x)[chosen:].max(initial=0.0) / np.abs(x).sum()
        return Iterate(active, Z, -np.clip(S, -rho, rho))

    def _rounds(
        self, bracket: Bracket, iterate: Iterate, clock: Clock, max_iterations: int | None
    ) -> Stop:
        operator, program = self.operator, bracket.program
        budget = max_iterations or np.inf
        precise = len(iterate.active) <= 150
        while True:
            active, whole = iterate.active, len(iterate.active) == operator.size
            clock.require(_round_seconds(len(active)))
            allowed = bracket.allowance(bracket.lower)
            accuracy = allowed * (0.95 if whole else 0.4 if precise else 10)
            floor = program.penalty if program.penalty is not None else 0.0
            if program.k is not None and not whole:
                floor = self.cache.floor
            iterations = int(min(budget, self._round_iterations))
            task = Task(
                operator.principal(active), program, floor, accuracy, iterations,
                iterate.Z, iterate.U, iterate.step,
            )  # fmt: skip
            reserve = _round_seconds(len(active)) if whole else 0.3 * clock.remaining
            solution = self._engine(task, clock.portion(1.0, grace=-min(reserve, 1e6)))
            budget -= solution.iterations
            bracket.offer_primal(active, solution.primal)
            dual = solution.dual
            self._last = iterate = Iterate(active, solution.primal.dense(), dual.U, solution.step)
            if bracket.closed:
                return Stop.STALLED

            entries = None if whole else self.cache.down_to(dual.rho, clock)
            if entries is not None and entries.level > dual.rho:
                if operator.size <= self._max_size:
                    iterate = self._grown(iterate, dual, np.setdiff1d(range(operator.size), active))
                elif program.k is None:
                    return Stop.TOO_DENSE
                if budget <= 0:
                    return Stop.ITERATIONS
                continue
            extension = extend(
                operator, active, dual, entries, clock, slack=0.1 * allowed, rank=program.rank
            )
            if dual.value + extension.loss < bracket.upper:
                bracket.offer_proof(extension.proof, entries, clock.portion(1.0, grace=0.2))
            logger.debug(
                "%d features, %d iterations, rho %.4g, %d cross rows: bounds %.6g to %.6g, "
                "block %.6g, outside adds %.3g",
                len(active), solution.iterations, dual.rho, len(extension.proof.cross_rows),
                bracket.lower, bracket.upper, dual.value, extension.loss,
            )  # fmt: skip
            clock.report(f"gap {bracket.gap:.2%} on {len(active)} features")
            if bracket.closed or budget <= 0:
                return Stop.ITERATIONS
            if not solution.accurate and solution.iterations < iterations:
                return Stop.TIME if np.isfinite(clock.remaining) else Stop.STALLED

            if extension.loss <= max(0.5 * allowed, 0.1 * accuracy):
                if precise or whole:
                    return Stop.TOO_DENSE if dual.rho <= floor * 1.001 > 0 else Stop.STALLED
                precise = True
                continue
            added = self._additions(bracket, solution, extension)
            if len(added) == 0:
                return Stop.TOO_WIDE
            iterate = self._grown(iterate, dual, added, extension)
            precise = len(iterate.active) <= 150 or extension.loss < 5 * allowed

    def _additions(self, bracket: Bracket, solution: Solution, extension: Extension) -> Indices:
        """The features to add; none if growing is impossible or hopeless."""
        size, active = self.operator.size, extension.proof.active
        leverage = solution.primal.leverage()
        crowded = np.mean(leverage > 1e-3 * bracket.program.rank / len(active)) > 0.7
        count = len(active) if crowded else max(len(active) // 2, 12)
        if size <= self._max_size and len(active) + count > size / 2:
            count = size
        elif size > self._max_size and crowded and bracket.gap > 0.05:
            if len(active) >= max(500, 6 * len(self.start.support)):
                return active[:0]
        return extension.most_urgent(min(count, self._max_size - len(active)))

    def _grown(
        self, iterate: Iterate, dual: Dual, added: Indices, extension: Extension | None = None
    ) -> Iterate:
        old, active = len(iterate.active), np.concatenate([iterate.active, added])
        U = -np.clip(self.operator.principal(active), -dual.rho, dual.rho)
        U[:old, :old] = dual.U
        return Iterate(active, np.pad(iterate.Z, (0, len(added))), U, iterate.step)


def _round_seconds(size: int) -> float:
    """A cautious estimate of the factorisations that end a round, and cannot be cut short."""
    return size**3 / 5e9
