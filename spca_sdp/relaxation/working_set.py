"""Solve the SDP on a few features, extend the bound to all of them, grow, and repeat."""

import logging
import math
from dataclasses import replace
from enum import Enum

import numpy as np

from spca_sdp._budget import FLOPS, Budget, OutOfTimeError
from spca_sdp._linalg import top_eigenpairs
from spca_sdp._typing import Indices
from spca_sdp.covariance.entries import EntryCache
from spca_sdp.covariance.operators import Operator
from spca_sdp.relaxation.bracket import Bracket
from spca_sdp.relaxation.engines.admm import solve_admm
from spca_sdp.relaxation.engines.scs import solve_scs
from spca_sdp.relaxation.engines.task import Dual, Engine, Solution, Task
from spca_sdp.relaxation.extension.extend import Extension, extend
from spca_sdp.relaxation.fallbacks import try_dense_pca, try_thresholding
from spca_sdp.relaxation.iterate import Iterate
from spca_sdp.relaxation.program import Program
from spca_sdp.relaxation.rank_one import climb
from spca_sdp.relaxation.start import Start, find_start, working_set_size

logger = logging.getLogger(__name__)

# Each engine with the most features that it is given, and the most iterations in one round.
ENGINES: dict[str, tuple[Engine, int, int]] = {
    "admm": (solve_admm, 2500, 5000),
    "scs": (solve_scs, 500, 100_000),
}
_CHEAP_SIZE = 150  # up to here, a precise solve costs less than one more round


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


class WorkingSetSolver:
    """Solves SDPs of one rank on one covariance.

    A later solve reuses the pass over X'X, and the solution and proof of the one before it. That
    pays when each program is a little sparser than the last.
    """

    start: Start

    def __init__(self, operator: Operator, solver: str) -> None:
        if solver not in ("auto", *ENGINES):
            raise ValueError(f"solver must be 'auto', 'admm' or 'scs', got {solver!r}.")
        self.name = "admm" if solver == "auto" else solver
        self.operator, self.cache = operator, EntryCache(operator)
        self._engine, self._max_size, self._round_iterations = ENGINES[self.name]
        self._last: Iterate | None = None
        self._last_bracket: Bracket | None = None

    def solve(
        self, program: Program, tol: float, clock: Budget, max_iterations: int | None = None
    ) -> tuple[Bracket, Stop | None]:
        """The bounds reached, and why they are not closed if they are not."""
        bracket, main_clock = Bracket(self.operator, program, tol), clock.portion(0.85)
        previous, self._last_bracket = self._last_bracket, bracket
        if previous is not None:
            bracket.offer_majorant(previous.proof, previous.majorant)
            if program.rank == 1 and clock.portion(1.0, grace=0.3).expired():
                self._reuse_start(bracket)
                return bracket, None if bracket.closed else Stop.TIME
        stop = Stop.TOO_WIDE
        try:
            iterate = self._resume(bracket, main_clock) or self._begin(bracket, main_clock)
            if iterate is not None and not bracket.closed:
                stop = self._rounds(bracket, iterate, main_clock, max_iterations or math.inf)
        except OutOfTimeError:
            stop = Stop.TIME
        if not bracket.closed:
            try_dense_pca(bracket, clock.portion(0.5, grace=0.3))
        if bracket.closed:
            return bracket, None
        self._last = None
        if self.cache.entries is not None:
            try_thresholding(bracket, self.cache.entries, clock.portion(1.0, grace=0.3))
        return bracket, None if bracket.closed else stop

    def _reuse_start(self, bracket: Bracket) -> None:
        """Give the bracket a feasible point at once, without a product with all of S."""
        self.start = self.start.cut(int(bracket.program.k or 1))
        bracket.offer_vector(self.start.support, self.start.loadings)

    def _begin(self, bracket: Bracket, clock: Budget) -> Iterate | None:
        """Give the bracket a feasible point. None means that no working set could hold it."""
        operator, program = self.operator, bracket.program
        self.start = start = find_start(operator, program, clock)
        nonzeros, most = len(start.support), min(operator.size, self._max_size)
        if program.rank == 1:
            bracket.offer_vector(start.support, start.loadings)
            if 2 * nonzeros >= most and not bracket.closed:
                try_dense_pca(bracket, clock)
        else:
            support = start.nearby(operator, max(min(nonzeros, 500), program.rank))
            block = operator.principal(support)
            vectors = top_eigenpairs(block, program.rank)[1][:, : program.rank]
            bracket.offer_primal(support, program.feasible_on(block, vectors))
        if bracket.closed or operator.size > most < max(1.2 * nonzeros, 2 * program.rank):
            return None
        clock.require()
        count = min(working_set_size(nonzeros, program.rank), most)
        return Iterate.around(operator, program, start, count, clock)

    def _resume(self, bracket: Bracket, clock: Budget) -> Iterate | None:
        """Start from the last solution, if there is one, moved to the new k or penalty."""
        if (last := self._last) is None:
            return None
        operator, program = self.operator, bracket.program
        self._reuse_start(bracket)
        S, row = operator.principal(last.active, clock), last.Z[last.Z.diagonal().argmax()]
        lifted = S + operator.lift * np.eye(len(S))
        x = climb(lifted.__matmul__, row / np.linalg.norm(row), program, clock)
        bracket.offer_primal(last.active, program.feasible_on(S, x[:, None]))
        self.start = Start(last.active, x).cut(int(program.k or len(x)))
        if bracket.closed:
            return last
        moved = replace(last, Z=np.outer(x, x))
        return moved.trimmed(operator, max(2 * len(self.start.support), working_set_size(1)), clock)

    def _rounds(self, bracket: Bracket, iterate: Iterate, clock: Budget, budget: float) -> Stop:
        """Go on until the bracket closes, in which case the reason returned does not matter."""
        operator, program = self.operator, bracket.program
        precise = self._last is not None or len(iterate.active) <= _CHEAP_SIZE
        previous = -math.inf
        while budget > 0:
            allowed = bracket.allowance(bracket.lower)
            whole = len(iterate.active) == operator.size
            accuracy = allowed * (0.95 if whole else 0.5 if precise else 10)
            task = self._task(program, iterate, accuracy, budget, clock)
            solution = self._run(task, whole, clock)
            budget -= solution.iterations
            bracket.offer_primal(iterate.active, solution.primal)
            dual, Z = solution.dual, solution.primal.dense()
            self._last = iterate = Iterate(iterate.active, Z, dual.U, dual.rho, solution.step)
            if bracket.closed:
                break

            extension = self._extend(bracket, iterate.active, dual, 0.1 * allowed, clock)
            if extension is None:  # rho is below what the pass can hold
                if operator.size <= self._max_size:
                    rest = np.setdiff1d(np.arange(operator.size), iterate.active)
                    iterate = iterate.grown(operator, rest, clock)
                elif program.k is None:
                    return Stop.TOO_DENSE
                continue
            if bracket.closed or budget <= 0:
                break
            if not solution.accurate and solution.iterations < task.max_iterations:
                return Stop.TIME if math.isfinite(clock.remaining) else Stop.STALLED
            if extension.loss > max(0.45 * allowed, 0.1 * accuracy) and not whole:
                futile, previous = (
                    solution.primal.value <= previous + allowed,
                    solution.primal.value,
                )
                spread = extension.spread if futile else 0.0
                added = extension.most_urgent(self._growth(bracket, solution, spread))
                if len(added) == 0:
                    return Stop.TOO_WIDE
                iterate = iterate.grown(operator, added, clock)
                precise = len(iterate.active) <= _CHEAP_SIZE or extension.loss < 10 * allowed
            elif bracket.allowance(bracket.lower) < 0.98 * allowed:
                precise = True  # a negative value rose towards 0, which moved the target
            elif precise or whole:
                floored = program.k is not None and dual.rho <= 1.001 * task.floor
                return Stop.TOO_DENSE if floored and task.floor > 0 else Stop.STALLED
            else:
                precise = True
        return Stop.ITERATIONS

    def _task(
        self, program: Program, iterate: Iterate, accuracy: float, budget: float, clock: Budget
    ) -> Task:
        floor = self.cache.floor if len(iterate.active) < self.operator.size else 0.0
        return Task(
            S=self.operator.principal(iterate.active, clock),
            program=program,
            floor=floor if program.penalty is None else program.penalty,
            accuracy=accuracy,
            max_iterations=int(min(budget, self._round_iterations)),
            Z=iterate.Z,
            U=iterate.U,
            step=iterate.step,
        )

    def _run(self, task: Task, whole: bool, clock: Budget) -> Solution:
        """Run the engine, keeping back the time that it takes to prove its answer."""
        factorising = 6 * len(task.S) ** 3 / FLOPS
        clock.require(factorising)
        return self._engine(task, clock.portion(1.0 if whole else 0.75, grace=-factorising))

    def _extend(
        self, bracket: Bracket, active: Indices, dual: Dual, slack: float, clock: Budget
    ) -> Extension | None:
        """Extend the dual to all features, and offer the bracket its proof."""
        entries = self.cache.down_to(dual.rho, clock) if len(active) < self.operator.size else None
        if entries is not None and entries.level > dual.rho:
            return None
        clock = clock.portion(1.0, grace=0.2)
        extension = extend(
            self.operator, active, dual, entries, clock, slack=slack, rank=bracket.program.rank
        )
        if dual.value + extension.loss < bracket.upper:
            bracket.offer_proof(extension.proof, entries, clock)
        status = f"gap {bracket.gap:.2%} on {len(active)} features"
        logger.debug("%s; rho %.4g, the outside adds %.3g", status, dual.rho, extension.loss)
        clock.report(status)
        return extension

    def _growth(self, bracket: Bracket, solution: Solution, spread: float) -> int:
        """How many features to add; none if growing is impossible or hopeless.

        `spread` counts the features of an outside rival that the last additions did not bring in.
        """
        size, leverage = self.operator.size, solution.primal.leverage()
        present = len(leverage)
        crowded = np.mean(leverage > 1e-2 * leverage.mean()) > 0.7
        count = present if crowded else max(present // 2, 12)
        count = max(count, int(3 * spread))  # for Gaussian entries, `spread` is a third of them
        if size <= self._max_size:
            return size if present + count > size / 2 else count
        diffuse = crowded and present >= max(500, 6 * len(self.start.support))
        if (diffuse and bracket.gap > 0.05) or 3 * spread > self._max_size:
            return 0
        return min(count, self._max_size - present)
