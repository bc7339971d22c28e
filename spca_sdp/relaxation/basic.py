"""The basic SDP on the working-set loop: its two bounds, its accuracy, and why it stops."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Self

import numpy as np

from spca_sdp._budget import (
    CONVERGED,
    FLOPS,
    OUT_OF_TIME,
    ExhaustedError,
    Stop,
    StopReason,
    overtime,
    report,
    require,
)
from spca_sdp._typing import Floats, Indices
from spca_sdp.certificates import Certificate, Leaf
from spca_sdp.certificates.proofs import DiagonalProof
from spca_sdp.covariance.entries import EntryCache
from spca_sdp.covariance.fit import Fit
from spca_sdp.covariance.operators import Operator
from spca_sdp.covariance.spectrum import leading_eigenpairs
from spca_sdp.problem import Problem
from spca_sdp.relaxation.engines import ENGINES, Task, engine_name
from spca_sdp.relaxation.extension.extend import Extension
from spca_sdp.relaxation.fallbacks import dense_pca_bounds, thresholding_proof
from spca_sdp.relaxation.loop import WorkingSet
from spca_sdp.relaxation.primal import Primal
from spca_sdp.relaxation.start import find_start, first_iterate, resumed_iterate, working_set_size
from spca_sdp.results import Relaxation, relative_gap

_CHEAP_SIZE = 150  # up to here, a precise solve costs less than one more round

ITERATIONS = Stop(
    StopReason.WORK_LIMIT, "the iteration limit was reached. Raise max_iterations, or raise tol"
)
STALLED = Stop(
    StopReason.STALLED, "the engine could get no closer. Raise tol, or try the other solver"
)
TOO_WIDE = Stop(
    StopReason.SIZE_LIMIT,
    "the solution spreads over more features than the engine can hold, as it does when the "
    "signal is weak, k is large or the penalty is small. Lower k, raise the penalty, pass "
    "cov.subset(indices), or use solver='admm' if you have not",
)
TOO_DENSE = Stop(
    StopReason.SIZE_LIMIT,
    "too many covariances are large for the proof to hold them in memory, as happens with "
    "pure noise or many near-duplicate features. Lower k, raise the penalty, or pass "
    "cov.subset(indices)",
)


class BasicSdp(WorkingSet):
    """From the moment that it is made it has a feasible point and a proof, which `steps` improves.

    It reuses the solution and proof of a `previous` SDP. That pays if this one is a little sparser.
    """

    def __init__(
        self,
        cache: EntryCache,
        problem: Problem,
        tol: float,
        solver: str = "auto",
        max_iterations: float = math.inf,
        previous: "BasicSdp | None" = None,
    ) -> None:
        super().__init__(cache, problem.in_unit(cache.operator.unit))
        self.solver, self.tol, self._iterations_left = engine_name(solver), tol, max_iterations
        self._engine, self._max_size, self._round_iterations = ENGINES[self.solver]
        self._ended: Stop | None = None
        self._tried_dense_pca = False
        self._value_before, self._previous = -math.inf, previous
        self.offer_proof(DiagonalProof())
        operator, rank = self.operator, problem.rank
        if previous is None:
            self.start: Fit = find_start(operator, self.problem)
        else:
            self.offer_majorant(previous.proof, previous.majorant)
            fit = previous.start
            self.start = Fit.along(operator, fit.support, fit.loadings, int(problem.k or 1))
        support, vectors = self.start.support, self.start.loadings[:, None]
        if rank > 1:
            support = self.start.nearby(operator, max(min(len(support), 500), rank))
            vectors = leading_eigenpairs(operator, rank, support)[1]
        self.primal = self._feasible(support, vectors)

    @property
    def lower(self) -> float:
        return self.primal.value

    @property
    def gap(self) -> float:
        return relative_gap(self.lower, self.upper)

    @property
    def closed(self) -> bool:
        return self.upper - self.lower <= self.allowance(self.upper)

    @property
    def stop(self) -> Stop:
        """Why it ended, or would have if it were dropped now."""
        return CONVERGED if self.closed else self._ended or OUT_OF_TIME

    def allowance(self, value: float) -> float:
        """The gap that counts as closed, for an SDP whose value is about `value`."""
        return allowance(self.operator, self.tol, max(abs(value), self.operator.diagonal.max()))

    def offer_primal(self, primal: Primal) -> None:
        self.primal = max(self.primal, primal, key=lambda option: option.value)

    def steps(self) -> Iterator[None]:
        """Pauses after each round."""
        if not self.closed and self._begin():
            yield from self.rounds()

    def finish(self) -> None:
        """If the gap is still open, try the bounds that need no engine."""
        self._previous = None
        with overtime(), suppress(ExhaustedError):
            self._try_dense_pca()
            if not self.closed and (proof := thresholding_proof(self)) is not None:
                self.offer_proof(proof, self.cache.entries)

    def run(self) -> Self:
        with suppress(ExhaustedError):
            for _ in self.steps():
                report(f"gap of the SDP {self.gap:.2%}")
        self.finish()
        return self

    def _begin(self) -> bool:
        """Make the first iterate, if one is needed and a working set can hold it."""
        require()
        operator, problem, previous = self.operator, self.problem, self._previous
        if previous is not None and previous.closed and hasattr(previous, "iterate"):
            self.iterate, primal = resumed_iterate(operator, problem, previous.iterate)
            self.start = Fit.along(operator, primal.active, primal.leading(), problem.slots)
            self.offer_primal(primal)
            self._precise = True
            return True
        if previous is not None:
            self.start = find_start(operator, problem)
            self.offer_primal(self._feasible(self.start.support, self.start.loadings[:, None]))
        nonzeros, most = len(self.start.support), min(operator.size, self._max_size)
        if 2 * nonzeros >= most:
            self._try_dense_pca()
        if self.closed or operator.size > most < max(1.2 * nonzeros, 2 * problem.rank):
            self._ended = TOO_WIDE
            return False
        count = min(working_set_size(nonzeros, problem.rank), most)
        self.iterate = first_iterate(operator, problem, self.start, count)
        self._precise = count <= _CHEAP_SIZE
        return True

    def solve(self) -> float | None:
        if self.closed:
            return None
        problem, whole = self.problem, self.n_outside == 0
        require(6 * len(self.iterate.active) ** 3 / FLOPS)
        self._allowed = allowed = self.allowance(self.lower)
        self._task = Task(
            problem,
            floor=self.cache.floor * (not whole) if problem.penalty is None else problem.penalty,
            accuracy=allowed * (0.95 if whole else 0.5 if self._precise else 10),
            max_iterations=int(min(self._iterations_left, self._round_iterations)),
        )
        self._solution = solution = self._engine(self._task, self.iterate)
        self.iterate = solution.iterate
        self._iterations_left -= solution.iterations
        self.offer_primal(solution.primal)
        return None if self.closed else 0.1 * allowed

    def growth(self, extension: Extension | None) -> int | None:
        task, solution, allowed = self._task, self._solution, self._allowed
        if self.closed or self._iterations_left <= 0:
            return self._end(ITERATIONS)
        if extension is None:
            if self.operator.size <= self._max_size:
                rest = np.setdiff1d(np.arange(self.operator.size), self.iterate.active)
                self.iterate = self.iterate.grown(self.operator, rest)
            elif self.problem.k is None:
                return self._end(TOO_DENSE)
            return 0
        if not solution.accurate and solution.iterations < task.max_iterations:
            return self._end(STALLED)
        if extension.loss > max(0.45 * allowed, 0.1 * task.accuracy) and self.n_outside:
            futile = solution.primal.value <= self._value_before + allowed
            self._value_before = solution.primal.value
            count = min(self._additions(extension.spread if futile else 0.0), self.n_outside)
            cheap = len(self.iterate.active) + count <= _CHEAP_SIZE
            self._precise = cheap or extension.loss < 10 * allowed
            return count or self._end(TOO_WIDE)
        moved = self.allowance(self.lower) < 0.98 * allowed  # as when a negative value nears 0
        if solution.accurate and not moved and (self._precise or not self.n_outside):
            floored = self.problem.k is not None and 0 < self.iterate.rho <= 1.001 * task.floor
            return self._end(TOO_DENSE if floored else STALLED)
        self._precise = True
        return 0

    def _additions(self, spread: float) -> int:
        """How many features to add; none if growing is impossible or hopeless.

        `spread` counts the features of an outside rival that the last additions did not bring in.
        """
        size, leverage = self.operator.size, self._solution.primal.leverage()
        present = len(leverage)
        crowded = np.mean(leverage > 1e-2 * leverage.mean()) > 0.7
        count = present if crowded else max(present // 2, 12)
        count = max(count, int(3 * spread))  # for Gaussian entries, `spread` is a third of them
        if size <= self._max_size:
            return size if present + count > size / 2 else count
        diffuse = crowded and present >= max(500, 6 * len(self.start.support))
        if (diffuse and self.gap > 0.05) or 3 * spread > self._max_size:
            return 0
        return min(count, self._max_size - present)

    def _end(self, stop: Stop) -> int | None:
        self._ended = stop
        return None

    def _feasible(self, support: Indices, vectors: Floats) -> Primal:
        """Z = V V' for orthonormal vectors, which may be far too long for a dense Z."""
        explained, variances = self.operator.variance(support, vectors), self.operator.diagonal
        return Primal.repaired(self.problem, support, vectors, explained, variances[support])

    def _try_dense_pca(self) -> None:
        with suppress(ExhaustedError):
            if not self.closed and not self._tried_dense_pca:
                proof, vectors = dense_pca_bounds(self.operator, self.problem)
                self.offer_proof(proof)
                for x in vectors:
                    self.offer_primal(self._feasible(np.flatnonzero(x), x[x != 0, None]))
                self._tried_dense_pca = True

    def certificate(self, problem: Problem) -> Certificate:
        """The best proof, priced for this SDP or for any other problem."""
        bound = self.majorant.bound(problem)
        return Certificate._of(self.operator, problem, bound, [Leaf(self.proof)])

    def result(self) -> Relaxation:
        unit, used = self.operator.unit, np.flatnonzero(self.primal.leverage())
        primal = self.primal.at(used[np.argsort(self.primal.active[used])])
        certificate = self.certificate(self.problem)
        return Relaxation(
            active=primal.active,
            lower_bound=self.lower * unit,
            upper_bound=certificate.bound,
            solver=self.solver,
            certificate=certificate,
            eigenvalue_bound=self.majorant.eigenvalue_sum(self.problem.rank) * unit,
            rho=float(self.majorant.weights.max()) * unit,
            _factor=primal.factor,
            _diagonal=primal.diagonal,
            _fingerprint=self.operator.fingerprint,
            **Relaxation._ending(self.stop.reason),
        )

    def warn(self, subject: str = "The SDP") -> None:
        self.stop.warn(
            f"{subject} stopped at a gap of {self.gap:.3g} between its own two bounds, short of "
            f"tol={self.tol:g}"
        )


def allowance(operator: Operator, tol: float, size: float) -> float:
    """`tol` of `size`; but where `size` is lost in rounding, the rounding itself."""
    noise = 5e-11 * operator.envelope.max() ** 2 + 1000 * operator.rounding.max()
    return float(tol * size if size > noise else max(tol * size, noise))
