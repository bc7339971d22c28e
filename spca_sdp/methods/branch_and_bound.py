"""Best-first search over supports. At every moment its leaves are a valid certificate."""

import heapq
import itertools
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from spca_sdp._clock import Clock, OutOfTimeError
from spca_sdp._linalg import largest
from spca_sdp._typing import Indices
from spca_sdp.certificates import Certificate, Leaf
from spca_sdp.certificates.certificate import Path, Proof, proved_majorant, split_path
from spca_sdp.certificates.majorant import Majorant
from spca_sdp.certificates.proofs import DiagonalProof
from spca_sdp.covariance.entries import EntryCache
from spca_sdp.methods.local_search import Fit, local_search, refit
from spca_sdp.relaxation.bracket import Bracket, allowance
from spca_sdp.relaxation.fallbacks import spectral_proof
from spca_sdp.relaxation.node_bound import MAX_WEIGHTED_SIZE, first_iterate, weighted_rounds
from spca_sdp.relaxation.start import Start
from spca_sdp.relaxation.weighted import WeightedIterate
from spca_sdp.results import relative_gap

MAX_TREE_BYTES = 2**30
_SPECTRAL_SIZE = 64  # up to this many features left, their top eigenvalue is a cheap bound


@dataclass
class _Node:
    """The supports that agree with `path`, and the best checked bound on them."""

    path: Path
    bound: float
    proof: Proof
    majorant: Majorant | None
    iterate: WeightedIterate | None
    solved: bool = False

    def n_bytes(self) -> int:
        parts = [part for part in (self.proof, self.majorant, self.iterate) if part is not None]
        arrays = (value for part in parts for value in vars(part).values())
        return 1000 + 8 * len(self.path) + sum(getattr(array, "nbytes", 0) for array in arrays)


class Search:
    """Starts from a solved basic SDP and a good vector, `best`, which it goes on improving."""

    def __init__(self, bracket: Bracket, cache: EntryCache, best: Fit, k: int, tol: float) -> None:
        self.operator, self.cache = bracket.operator, cache
        self.best, self.k, self.tol = best, k, tol
        self._diagonal = DiagonalProof()
        self._diagonal_majorant = proved_majorant(self._diagonal, self.operator, None, Clock())
        self._open: list[tuple[float, int, _Node]] = []
        self._closed: list[_Node] = []
        self._closed_bound, self._bytes, self._serial = -np.inf, 0, itertools.count()

        iterate = None
        if 1.5 * k <= MAX_WEIGHTED_SIZE:
            rho = float(bracket.majorant.weights.max())
            iterate = first_iterate(self.operator, Start(best.support, best.loadings), k, rho)
        root = _Node((), np.inf, bracket.proof, None, iterate)
        self._offer(root, bracket.proof, bracket.majorant)
        self._place(root)

    @property
    def bound(self) -> float:
        return max(self._closed_bound, -self._open[0][0] if self._open else -np.inf)

    @property
    def target(self) -> float:
        """The highest bound that leaves the best vector a gap of `tol`."""
        value = self.best.variance
        slack = allowance(self.operator, self.tol, abs(value)) * (1 - 1e-9)
        return value + slack / (1 - self.tol if value > 0 else 1 + self.tol)

    @property
    def finished(self) -> bool:
        return not self._open or -self._open[0][0] <= self.target

    @property
    def full(self) -> bool:
        return self._bytes > MAX_TREE_BYTES

    def run(self, clock: Clock) -> None:
        while not (self.finished or self.full or clock.expired()):
            node = heapq.heappop(self._open)[2]
            self._bytes -= node.n_bytes()
            if node.solved:
                self._branch(node)
            else:
                with suppress(OutOfTimeError):
                    self._solve(node, clock)
                node.solved = True
                self._place(node)
            gap, leaves = relative_gap(self.best.variance, self.bound), self._count_leaves()
            clock.report(f"gap {gap:.3%} with {leaves} leaves")

    def certificate(self) -> Certificate:
        nodes = [*self._closed, *(node for _, _, node in self._open)]
        leaves = tuple(Leaf(node.proof, node.path) for node in nodes)
        return Certificate(self.bound * self.operator.unit, self.k, self.operator.size, leaves)

    def _count_leaves(self) -> int:
        return len(self._open) + len(self._closed)

    def _place(self, node: _Node) -> None:
        """Apply the bound that costs nothing, and file the node as open or closed."""
        self._offer(node, self._diagonal, self._diagonal_majorant)
        if node.bound <= self.target or (node.solved and self._is_single_support(node)):
            node.majorant = node.iterate = None
            self._closed.append(node)
            self._closed_bound = max(self._closed_bound, node.bound)
        else:
            heapq.heappush(self._open, (-node.bound, -next(self._serial), node))
        self._bytes += node.n_bytes()

    def _offer(self, node: _Node, proof: Proof, majorant: Majorant | None) -> None:
        if majorant is None:
            return
        if (bound := majorant.sparse_bound(self.k, *split_path(node.path))) < node.bound:
            node.bound, node.proof, node.majorant = bound, proof, majorant

    def _allowed(self, node: _Node) -> Indices:
        included, excluded = split_path(node.path)
        if len(included) == self.k:
            return included
        return np.delete(np.arange(self.operator.size), excluded)

    def _is_single_support(self, node: _Node) -> bool:
        return len(self._allowed(node)) <= self.k

    def _solve(self, node: _Node, clock: Clock) -> None:
        operator, allowed = self.operator, self._allowed(node)
        single = len(allowed) <= self.k
        if single or len(allowed) <= _SPECTRAL_SIZE:
            clock.require(len(allowed) ** 3 / 3e10)
            fit = refit(operator, allowed, clock)
            if single:
                self._improve(fit, clock)
            proof = spectral_proof(fit.variance, allowed)
            self._offer(node, proof, proved_majorant(proof, operator, None, clock))
        if single or node.iterate is None or node.bound <= self.target:
            return
        included, excluded = split_path(node.path)
        rounds = weighted_rounds(
            operator, self.cache, self.k, included, excluded, node.iterate, self.target, clock
        )
        for iterate, extension, promised in rounds:
            node.iterate = iterate
            if promised < node.bound:
                majorant = proved_majorant(extension.proof, operator, self.cache.entries, clock)
                self._offer(node, extension.proof, majorant)
            chosen = largest(iterate.selection + iterate.Z.diagonal(), self.k)
            self._improve(refit(operator, iterate.active[chosen], clock), clock)
            if node.bound <= self.target:
                return

    def _improve(self, fit: Fit, clock: Clock) -> None:
        close = fit.variance >= self.best.variance - 0.01 * abs(self.best.variance)
        if close and set(fit.support) != set(self.best.support):
            fit = local_search(self.operator, fit, self.k, clock)
        if fit.variance > self.best.variance:
            self.best = fit

    def _branch(self, node: _Node) -> None:
        feature = self._branching_feature(node)
        for is_in in (False, True):
            child = replace(node, path=(*node.path, (feature, is_in)), solved=False)
            self._offer(child, node.proof, node.majorant)
            self._place(child)

    def _branching_feature(self, node: _Node) -> int:
        """The undecided feature that the relaxation is most torn about."""
        scores = np.zeros(self.operator.size)
        scores[self.best.support] = 1e-9
        if (iterate := node.iterate) is not None:
            z, weight = iterate.selection, np.sqrt(iterate.Z.diagonal())
            scores[iterate.active] = (z * (1 - z) + 1e-3) * weight
        scores[[feature for feature, _ in node.path]] = -1.0
        return int(scores.argmax())
