"""Branch and bound with two trees that take turns, because neither bound wins on all data.

One has many nodes with the Frobenius bound alone. The other has few, and solves the weighted
relaxation wherever the cheap bounds do not prune. They share the best vector.
"""

from contextlib import suppress

import numpy as np

from spca_sdp._budget import Budget, OutOfTimeError
from spca_sdp._linalg import largest
from spca_sdp.certificates.certificate import proved_majorant, split_path
from spca_sdp.certificates.frobenius import MAX_FROBENIUS_K, FrobeniusBound, FrobeniusProof
from spca_sdp.certificates.proofs import DiagonalProof
from spca_sdp.covariance.entries import EntryCache
from spca_sdp.relaxation.bracket import Bracket
from spca_sdp.relaxation.node_bound import MAX_WEIGHTED_SIZE, first_iterate, weighted_rounds
from spca_sdp.relaxation.start import Start, working_set_size
from spca_sdp.results import relative_gap
from spca_sdp.search.tree import Incumbent, Node, Tree

_WORK_PER_FEATURE = 2  # a weighted round costs about this many cheap steps for each feature
_FROBENIUS_ENTRIES = 500_000


def search(bracket: Bracket, cache: EntryCache, incumbent: Incumbent, clock: Budget) -> Tree:
    """Go on from a solved basic SDP, and return the tree that finished, or else the tighter one."""
    weighted = WeightedTree(incumbent, bracket, cache, clock)
    trees: list[Tree] = [weighted]
    if not weighted.finished and incumbent.k <= MAX_FROBENIUS_K:
        with suppress(OutOfTimeError):
            weighted.frobenius = FrobeniusTree(incumbent, cache, weighted.rho, clock)
            trees.insert(0, weighted.frobenius)
    while True:
        best = min(trees, key=lambda tree: (not tree.finished, tree.bound))
        growing = [tree for tree in trees if not tree.full]
        if best.finished or not growing or clock.expired():
            return best
        clock.report(f"gap {relative_gap(incumbent.fit.variance, best.bound):.3%}")
        # Work is counted rather than timed, so that a search that finishes is reproducible.
        min(growing, key=lambda tree: tree.work).step(clock)


class FrobeniusTree(Tree):
    def __init__(self, incumbent: Incumbent, cache: EntryCache, rho: float, clock: Budget) -> None:
        operator, fit, k = incumbent.operator, incumbent.fit, incumbent.k
        all_fit = operator.size**2 <= 2 * _FROBENIUS_ENTRIES
        entries = cache.down_to(0.0 if all_fit else rho, clock)
        level = entries.level
        if len(entries.values) > _FROBENIUS_ENTRIES:
            level = np.partition(np.abs(entries.values), -_FROBENIUS_ENTRIES)[-_FROBENIUS_ENTRIES]
        clock.require()
        # The bound is tightest when the shift is the mean of the other eigenvalues.
        rest = operator.diagonal[fit.support].sum() - fit.variance
        self._proof = FrobeniusProof(float(rest / max(len(fit.support) - 1, 1)), float(level))
        self._bounds = FrobeniusBound(self._proof, operator, entries, k, padding=8.0)
        super().__init__(incumbent, Node((), np.inf, self._proof))

    def tighten(self, node: Node) -> None:
        bound, node.feature = self._bounds.bound_and_feature(*split_path(node.path))
        if bound < node.bound:
            node.bound, node.proof = bound, self._proof

    def _bound_cheaply(self, node: Node) -> None:
        self.tighten(node)
        node.solved = True


class WeightedTree(Tree):
    frobenius: FrobeniusTree | None = None

    def __init__(
        self, incumbent: Incumbent, bracket: Bracket, cache: EntryCache, clock: Budget
    ) -> None:
        operator, fit, k = incumbent.operator, incumbent.fit, incumbent.k
        self._cache, self.rho = cache, float(bracket.majorant.weights.max())
        self._diagonal = DiagonalProof()
        self._variances = proved_majorant(self._diagonal, operator, None, Budget())
        root = Node((), np.inf, bracket.proof, (bracket.proof, bracket.majorant))
        if 1.5 * k <= MAX_WEIGHTED_SIZE and not clock.expired():
            root.iterate = first_iterate(operator, Start(fit.support, fit.loadings), k, self.rho)
        super().__init__(incumbent, root)
        self.work = _WORK_PER_FEATURE * working_set_size(k)  # gives the cheap tree the first turn

    def _bound_cheaply(self, node: Node) -> None:
        if node.evidence is not None:
            node.offer(*node.evidence, self.k)
        node.offer(self._diagonal, self._variances, self.k)
        if self.frobenius is not None:
            self.frobenius.tighten(node)

    def _solve(self, node: Node, clock: Budget) -> None:
        if node.iterate is None:
            return
        operator, incumbent = self.operator, self.incumbent
        included, excluded = split_path(node.path)
        for iterate, extension, promised in weighted_rounds(
            operator, self._cache, self.k, included, excluded, node.iterate, incumbent.target, clock
        ):
            node.iterate = iterate
            self.work += _WORK_PER_FEATURE * len(iterate.active)
            if promised < node.bound:
                majorant = proved_majorant(extension.proof, operator, self._cache.entries, clock)
                node.offer(extension.proof, majorant, self.k)
            z, weight = iterate.selection, iterate.Z.diagonal()
            incumbent.offer(iterate.active[largest(z + weight, self.k)], clock)
            # Branch on the weighty feature that the relaxation is most torn about.
            doubt = (z * (1 - z) + 1e-3) * np.sqrt(weight)
            doubt[np.isin(iterate.active, included)] = -1.0
            node.feature = int(iterate.active[doubt.argmax()])
            if node.bound <= incumbent.target:
                return
