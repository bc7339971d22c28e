"""A best-first tree over supports. At every moment its leaves are a valid certificate."""

import heapq
import itertools
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from spca_sdp._typing import Indices
from spca_sdp.certificates import Certificate
from spca_sdp.certificates.checker import split_path
from spca_sdp.certificates.leaves import Leaves, Path
from spca_sdp.certificates.majorant import Majorant, with_forced
from spca_sdp.certificates.proofs import Proof
from spca_sdp.problem import Problem
from spca_sdp.relaxation.iterate import Iterate
from spca_sdp.search.incumbent import Incumbent

MAX_BYTES, MAX_LEAVES = 2**30, 50_000


@dataclass
class Node:
    """The supports that agree with `path`, and the best checked bound on them."""

    path: Path
    bound: float
    proof: Proof
    evidence: tuple[Proof, Majorant] | None = None  # the best majorant, which children inherit
    iterate: Iterate | None = None
    feature: int = -1  # the one to branch on
    solved: bool = False
    place: int = 0  # in the order of making

    def offer(self, proof: Proof, majorant: Majorant | None, problem: Problem) -> None:
        if majorant is None:
            return
        if (bound := majorant.bound(problem, *split_path(self.path))) < self.bound:
            self.bound, self.proof, self.evidence = bound, proof, (proof, majorant)

    def n_bytes(self) -> int:
        parts = [*(self.evidence or (self.proof,)), self.iterate]
        arrays = (value for part in parts if part is not None for value in vars(part).values())
        return 500 + 8 * len(self.path) + sum(getattr(array, "nbytes", 0) for array in arrays)


class Tree(ABC):
    """The bookkeeping. A subclass says how a node is bounded, and chooses where to branch."""

    def __init__(self, incumbent: Incumbent, root: Node) -> None:
        self.incumbent, self.operator, self.problem = (
            incumbent,
            incumbent.operator,
            incumbent.problem,
        )
        self._open: list[tuple[float, int, Node]] = []
        self._closed: list[Node] = []
        self._splits: dict[int, tuple[int, int]] = {}  # a place's feature, and its first child
        self.work = 0
        self._closed_bound, self._bytes, self._serial = -np.inf, 0, itertools.count()
        self._bound_cheaply(root)
        self._file(root)

    @abstractmethod
    def _bound_cheaply(self, node: Node) -> None:
        """Called on each new node. It may declare the node solved."""

    def _solve(self, node: Node) -> None:  # noqa: B027
        """Called once an unsolved node has the highest bound in the tree."""

    @property
    def bound(self) -> float:
        return max(self._closed_bound, -self._open[0][0] if self._open else -np.inf)

    @property
    def finished(self) -> bool:
        """Nothing is left to expand. A closed leaf whose proof failed may still be too high."""
        return not self._open or -self._open[0][0] <= self.incumbent.target

    @property
    def full(self) -> bool:
        return self._bytes > MAX_BYTES or len(self._open) + len(self._closed) > MAX_LEAVES

    def step(self) -> None:
        """Solve, split or settle the node with the highest bound."""
        node = heapq.heappop(self._open)[2]
        self._bytes -= node.n_bytes()
        self.work += 1
        if (support := self._only_support(node)) is None and node.solved:
            return self._branch(node)
        final = False
        try:
            self._solve(node) if support is None else self._settle(node, support)
            node.solved, final = True, support is not None
        finally:
            self._file(node, final)

    def certificate(self) -> Certificate:
        nodes = [*self._closed, *(node for _, _, node in self._open)]
        proofs = {node.place: node.proof for node in nodes}
        items: list[int | Proof] = []
        pending = [0]
        while pending:
            if (place := pending.pop()) in proofs:
                items.append(proofs[place])
            else:
                feature, first = self._splits[place]
                items.append(feature)
                pending += [first + 1, first]
        return Certificate._of(self.operator, self.problem, self.bound, Leaves.in_preorder(items))

    def decided(self, node: Node) -> tuple[Indices, Indices]:
        """The features that are in, by the path or by the problem, and those that are out."""
        included, excluded = split_path(node.path)
        return with_forced(included, self.problem), excluded

    def _only_support(self, node: Node) -> Indices | None:
        """The support that holds all those of the node, if there is one."""
        included, excluded = self.decided(node)
        if len(included) == self.problem.slots:
            return included
        if self.operator.size - len(excluded) <= self.problem.slots:
            return np.delete(np.arange(self.operator.size), excluded)
        return None

    def _settle(self, node: Node, support: Indices) -> None:
        for proof, majorant in self.incumbent.settled(support):
            node.offer(proof, majorant, self.problem)

    def _branch(self, node: Node) -> None:
        feature = node.feature
        if feature < 0:
            variances = self.operator.diagonal.copy()
            variances[np.concatenate(self.decided(node))] = -np.inf
            feature = int(variances.argmax())
        first = 1 + 2 * len(self._splits)
        self._splits[node.place] = int(feature), first
        for is_in in (False, True):
            # Its bound is recomputed, not copied, so that it is the very one that `verify` gets.
            child = Node((*node.path, (feature, is_in)), np.inf, node.proof, node.evidence)
            child.iterate, child.place = node.iterate, first + is_in
            self._bound_cheaply(child)
            self._file(child)

    def _file(self, node: Node, final: bool = False) -> None:
        if final or node.bound <= self.incumbent.target:
            node.evidence = node.iterate = None
            self._closed.append(node)
            self._closed_bound = max(self._closed_bound, node.bound)
        else:
            heapq.heappush(self._open, (-node.bound, -next(self._serial), node))
        self._bytes += node.n_bytes()
