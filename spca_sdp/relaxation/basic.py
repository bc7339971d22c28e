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
    OUT_OF_WORK,
    ExhaustedError,
    Stop,
    StopReason,
    overtime,
    report,
    require,
    spend,
)
from spca_sdp._typing import Floats, Indices
from spca_sdp.certificates import Certificate, Leaf
from spca_sdp.certificates.proofs import DiagonalProof
from spca_sdp.covariance.entry_cache import EntryCache
from spca_sdp.covariance.fit import Fit
from spca_sdp.covariance.operators import Operator
from spca_sdp.covariance.spectrum import leading_eigenpairs
from spca_sdp.problem import Problem
from spca_sdp.relaxation.engines import ENGINES, Task, engine_name
from spca_sdp.relaxation.extension.extend import Extension
from spca_sdp.relaxation.fallbacks import dense_pca_bounds, thresholding_proof
from spca_sdp.relaxation.loop import WorkingSet
from spca_sdp.relaxation.primal import Primal
from spca_sdp.relaxation.start import (
    correlated_features,
    find_start,
    first_iterate,
    resumed_iterate,
    working_set_size,
)
from spca_sdp.results import Relaxation, relative_gap

COARSE_GAP = 0.2  # a coarse proof raises k rho by this share of the value, and aims at this gap
_LEAST_ITERATIONS, _PROOF_ITERATIONS = 10, 5  # a proof costs about as much as this many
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

    With no `tol` it is solved to 1e-3, or until its own gap is a tenth of that to `rounded`. While
    it is `coarse`, rho is kept high, which makes a loose proof cheap.

    It reuses the solution and proof of a `previous` SDP. That pays if this one is a little sparser.
    """

    def __init__(
        self,
        cache: EntryCache,
        problem: Problem,
        tol: float | None,
        solver: str = "auto",
        max_iterations: float = math.inf,
        previous: "BasicSdp | None" = None,
    ) -> None:
        super().__init__(cache, problem.in_unit(cache.operator.unit))
        self.solver, self._iterations_left = engine_name(solver), max_iterations
        self.tol, self._relative = tol or 1e-3, tol is None
        self.rounded = math.inf  # the variance of the best sparse answer, if the caller keeps one
        self.coarse, self.work, self.max_work = False, 0.0, math.inf
        self._engine, self._max_size, self._round_iterations = ENGINES[self.solver]
        self._ended: Stop | None = None
        self._tried_dense_pca = self._tried_entries = False
        self._value_before, self._previous, self._loss = -math.inf, previous, 0.0
        self.offer_proof(DiagonalProof())
        operator, rank = self.operator, problem.rank
        if previous is None:
            self.start: Fit = find_start(operator, self.problem, cache.foreseen())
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
        size = max(abs(value), self.operator.diagonal.max())
        return max(allowance(self.operator, self.tol, size), (self.lower - self._rival) / 9)

    @property
    def _rival(self) -> float:
        return self.rounded if self._relative else math.inf

    def expected_rho(self) -> float:
        count = min(working_set_size(len(self.start.support)), self.operator.size, self._max_size)
        return first_iterate(self.operator, self.problem, self.start, count).rho

    def offer_primal(self, primal: Primal) -> None:
        self.primal = max(self.primal, primal, key=lambda option: option.value)

    def steps(self) -> Iterator[None]:
        """Pauses after each round. Call it again if a better `rounded` has opened the gap."""
        if not self.closed and (hasattr(self, "iterate") or self._begin()):
            yield from self.rounds()

    def finish(self) -> None:
        """If the gap is still open, try the bounds that need no engine."""
        self._previous = None
        if self.closed:
            return
        with overtime(), suppress(ExhaustedError):
            require()
            if self.problem.rank * self.start.top_estimate(self.operator) < self.upper * 1.001:
                self._try_dense_pca()
            self.try_thresholding()

    def try_thresholding(self) -> None:
        if not self.closed and self.gap > 0.02 and (proof := thresholding_proof(self)):
            self.offer_proof(proof, self.cache.entries)

    def sketch(self) -> None:
        """Solve roughly on the first working set, and prove nothing."""
        if not self.closed and self._begin():
            self._precise, self._round_iterations = False, 2 * _LEAST_ITERATIONS
            self.solve()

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
            self._precise, self.coarse = True, False
            return True
        if previous is not None:
            self.start = find_start(operator, problem)
            self.offer_primal(self._feasible(self.start.support, self.start.loadings[:, None]))
        nonzeros, most = len(self.start.support), min(operator.size, self._max_size)
        # The variances can bound far worse than the top eigenvalue, which on wide data is cheap.
        cheap = operator.size > 500 and operator.gram_size <= min(operator.size / 2, 1000)
        if 2 * nonzeros >= most or (cheap and self.upper > 4 * self.start.top_estimate(operator)):
            self._try_dense_pca()
        if self.closed or operator.size > most < max(1.2 * nonzeros, 2 * problem.rank):
            self._ended = None if self.closed else TOO_WIDE
            return False
        count = min(working_set_size(nonzeros, problem.rank), most)
        self.iterate = iterate = first_iterate(operator, problem, self.start, count)
        if problem.rank == 1:
            x = iterate.Z[iterate.Z.diagonal().argmax()] / math.sqrt(iterate.Z.diagonal().max())
            self.offer_primal(Primal.on_block(problem, iterate.active, iterate.S, x[:, None]))
        self._precise = count <= _CHEAP_SIZE
        self._first_rho: float = iterate.rho
        self._coarse_rho: float = iterate.rho + COARSE_GAP * abs(self.lower) / problem.slots
        return True

    def solve(self) -> float | None:
        if self.closed or self._iterations_left <= 0:
            return None if self.closed else self._end(ITERATIONS)
        problem, size, whole = self.problem, len(self.iterate.active), self.n_outside == 0
        cost = _iteration_work(size)
        affordable = self._work_left / cost - _PROOF_ITERATIONS
        if affordable < _LEAST_ITERATIONS:
            return self._end(OUT_OF_WORK)
        require(6 * size**3 / FLOPS)
        self._was_coarse = self.coarse = self.coarse and not whole
        self.max_signed = 3000 if size > 300 or not self._relative else 3 * size
        floor = max(self.cache.floor * (not whole), self._coarse_rho if self.coarse else 0.0)
        self._allowed = allowed = self.allowance(self.lower)
        if self.coarse:
            self._allowed = allowed = max(allowed, 0.1 * COARSE_GAP * abs(self.lower))
        # No round is much longer than all before it, so that little is lost by stopping.
        length = min(max(max(self.work, 2.0) / cost, 2 * _LEAST_ITERATIONS), affordable)
        precise = min(max(0.9 - self._loss / allowed, 0.2), 0.5) if allowed else 0.5
        self._task = Task(
            problem,
            floor=floor if problem.penalty is None else problem.penalty,
            accuracy=allowed
            * (0.95 if whole else precise if self._precise else self._looseness(allowed)),
            max_iterations=int(min(self._iterations_left, self._round_iterations, length)),
            rival=self._rival if whole else math.inf,
        )
        self._solution = solution = self._engine(self._task, self.iterate)
        self.iterate = solution.iterate
        self._iterations_left -= solution.iterations
        self._spend(cost * (solution.iterations + _PROOF_ITERATIONS))
        self.offer_primal(solution.primal)
        return None if self.closed else 0.1 * allowed

    def _looseness(self, allowed: float) -> float:
        """By how much a set that is likely to grow may miss the accuracy: up to a gap of 2%."""
        return min(10.0, max(0.02 * abs(self.lower) / allowed, 0.5)) if self._relative else 10.0

    def growth(self, extension: Extension | None) -> int | None:
        task, solution, allowed = self._task, self._solution, self._allowed
        self._spend(extension.work if extension else 0.0)
        if self.closed or self._iterations_left <= 0:
            return None if self.closed else self._end(ITERATIONS)
        if extension is None:
            if self.operator.size <= self._max_size:
                rest = np.setdiff1d(np.arange(self.operator.size), self.iterate.active)
                self.iterate = self.iterate.grown(self.operator, rest)
            elif self.problem.k is None:
                return self._end(TOO_DENSE)
            return 0
        if not solution.accurate and solution.iterations < task.max_iterations:
            return self._end(STALLED)
        if self._was_coarse and not self.coarse and self.iterate.rho > 1.3 * self._first_rho:
            return min(
                len(self.iterate.active), self._max_size - len(self.iterate.active)
            )  # for a lower rho
        if extension.loss > max(0.7 * allowed, 0.1 * task.accuracy) and self.n_outside:
            if extension.loss == math.inf and self.operator.size > 500 and self._restarted():
                return 0
            futile = solution.primal.value <= self._value_before + allowed
            self._value_before = solution.primal.value
            count = min(self._additions(extension.spread if futile else 0.0), self.n_outside)
            if count and not (count := self._affordable(count, extension)):
                return self._end(OUT_OF_WORK)
            cheap = len(self.iterate.active) + count <= _CHEAP_SIZE
            self._precise, self._loss = cheap or extension.loss < 10 * allowed, 0.0
            if count or not self.coarse:
                return count or self._end(TOO_WIDE)
        moved = self.allowance(self.lower) < 0.98 * allowed  # as when a negative value nears 0
        if (
            solution.accurate
            and not (moved or self.coarse)
            and (self._precise or not self.n_outside)
            and (self._loss or extension.loss <= 0.45 * allowed)
        ):
            floored = self.problem.k is not None and 0 < self.iterate.rho <= 1.001 * task.floor
            return self._end(TOO_DENSE if floored else STALLED)
        self._precise, self.coarse, self._loss = True, False, extension.loss
        return 0

    def _restarted(self) -> bool:
        """Once, start again from the features that the pass shows to be strongly correlated."""
        operator, problem, entries = self.operator, self.problem, self.cache.entries
        if self._tried_entries or (len(operator.held) and self.gap < 0.25) or problem.rank > 1 or len(entries.values) == 0:
            return False
        self._tried_entries = True
        rival = find_start(operator, problem, entries)
        primal = self._feasible(rival.support, rival.loadings[:, None])
        if not (rival.beats(self.start) and primal.value > self.lower):
            return False
        self.start, self._previous = rival, None
        self.offer_primal(primal)
        return self._begin()

    def _spend(self, work: float) -> None:
        self.work += work
        spend(work)

    def _affordable(self, count: int, extension: Extension) -> int:
        """As many of `count` more features as the work left allows, perhaps none."""
        present, left = len(self.iterate.active), self._work_left
        while count > 0:
            size = present + count
            rows = extension.rows_work(size) if count < self.n_outside else 0.0
            if _iteration_work(size) * 3 * _LEAST_ITERATIONS + rows <= left:
                return count
            count = count // 2 if count > present / 4 else 0
        return 0

    @property
    def _work_left(self) -> float:
        return min(spend(0.0), self.max_work - self.work)

    def _crowded(self, share: float = 0.7) -> bool:
        """Whether Z uses this share of the working set."""
        leverage = self._solution.primal.leverage()
        return bool(np.mean(leverage > 1e-2 * leverage.mean()) > share)

    def _additions(self, spread: float) -> int:
        """How many features to add; none if growing is impossible or hopeless.

        `spread` counts the features of an outside rival that the last additions did not bring in.
        """
        size, present, crowded = self.operator.size, len(self.iterate.active), self._crowded()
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
                if self.problem.rank * proof.level < self.upper:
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
        tol = max(self.tol, self.allowance(self.upper) / abs(self.upper or 1) * self._relative)
        self.stop.warn(
            f"{subject} stopped at a gap of {self.gap:.3g} between its own two bounds, short of "
            f"tol={tol:.3g}"
        )


def _iteration_work(size: int) -> float:
    return 0.001 + 0.25 * (size / 1000) ** 2 + 0.2 * (size / 1000) ** 3


def allowance(operator: Operator, tol: float, size: float) -> float:
    """`tol` of `size`; but where `size` is lost in rounding, the rounding itself."""
    noise = 5e-11 * operator.envelope.max() ** 2 + 1000 * operator.rounding.max()
    return float(tol * size if size > noise else max(tol * size, noise))
