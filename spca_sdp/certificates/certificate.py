"""A claimed bound together with its evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from spca_sdp._budget import Budget
from spca_sdp._typing import Indices
from spca_sdp.certificates.frobenius import FrobeniusBound, FrobeniusProof
from spca_sdp.certificates.majorant import Majorant
from spca_sdp.certificates.proofs import (
    DiagonalProof,
    InvalidProofError,
    SpectralProof,
    require,
    require_indices,
    require_numbers,
)
from spca_sdp.certificates.split import SplitProof
from spca_sdp.covariance import CovarianceLike, as_covariance, operator_of
from spca_sdp.covariance.entries import MAX_ENTRIES, LargeEntries, large_entries
from spca_sdp.covariance.operators import Operator

Proof: TypeAlias = DiagonalProof | SpectralProof | SplitProof | FrobeniusProof
Path: TypeAlias = tuple[tuple[int, bool], ...]


@dataclass(frozen=True, eq=False)
class Leaf:
    """A proof for the supports that agree with `path`, a list of (feature, is it in?) choices."""

    proof: Proof
    path: Path = ()


@dataclass(frozen=True, eq=False)
class Certificate:
    """The evidence for an upper bound, which `verify` checks without any solver.

    Attributes
    ----------
    bound : float
        The claim: no unit vector with at most `k` non-zeros has a variance above this. If
        `relaxed`, the claim is about the SDP given by `k` or `penalty`, and `rank`.
    k : float or None
        The sparsity level; None for the penalised SDP.
    n_features : int
    relaxed : bool
    penalty : float or None
    rank : int
    """

    bound: float
    k: float | None
    n_features: int
    leaves: tuple[Leaf, ...] = field(repr=False)
    unit: float = field(repr=False)  # the proofs are about S / unit
    relaxed: bool = False
    penalty: float | None = None
    rank: int = 1

    def verify(self, cov: CovarianceLike) -> bool:
        """Recompute the bound from `cov` in float64, and say whether the claim follows.

        For a branch-and-bound tree, the leaves must cover every support, and the bound of each
        must hold on all features.
        """
        operator = operator_of(as_covariance(cov))
        try:
            require_numbers(self.bound, self.unit, self.rank, self.k or 0, self.penalty or 0)
            # The same S can land in a neighbouring unit, when held as sparse data for example.
            if self.unit in (operator.unit / 4, operator.unit * 4):
                operator = operator.in_unit(self.unit)
            with np.errstate(over="ignore", invalid="ignore"), Budget(None, "verify") as clock:
                return all(bound <= self.bound for bound in self._leaf_bounds(operator, clock))
        except (InvalidProofError, TypeError, ValueError, AttributeError):  # or a malformed one
            return False

    def _leaf_bounds(self, operator: Operator, clock: Budget) -> list[float]:
        require(operator.size == self.n_features and self.rank >= 1)
        require((self.k is None) != (self.penalty is None) and (self.k is None or self.k >= 1))
        require(self.relaxed or (self.k is not None and self.rank == 1))
        require(covers_every_support([leaf.path for leaf in self.leaves]))
        require(not self.relaxed or len(self.leaves) == 1)

        paths: dict[Proof, list[Path]] = {}
        for leaf in self.leaves:
            paths.setdefault(leaf.proof, []).append(leaf.path)
        entries = _entries_for(list(paths), operator, clock)
        bounds = []
        for proof in paths:
            if self.relaxed or self.k is None:
                penalty = None if self.penalty is None else self.penalty / operator.unit
                majorant = _check(proof, operator, entries, clock)
                bounds.append(majorant.sdp_bound(self.k, penalty, self.rank))
                continue
            k = int(min(self.n_features, self.k))
            checked = (
                FrobeniusBound(proof, operator, entries, k)
                if isinstance(proof, FrobeniusProof) and entries is not None
                else _check(proof, operator, entries, clock)
            )
            for included, excluded in map(split_path, paths[proof]):
                require_indices(np.concatenate([included, excluded]), self.n_features)
                bounds.append(checked.sparse_bound(k, included, excluded))
        return [bound * operator.unit for bound in bounds]


def _check(
    proof: Proof, operator: Operator, entries: LargeEntries | None, clock: Budget
) -> Majorant:
    if isinstance(proof, SplitProof):
        return proof.check(operator, entries, clock)
    if isinstance(proof, DiagonalProof | SpectralProof):
        return proof.check(operator)
    raise InvalidProofError


def proved_majorant(
    proof: Proof, operator: Operator, entries: LargeEntries | None, clock: Budget
) -> Majorant | None:
    """What a solver may claim from a proof, or None if it fails its check."""
    try:
        return _loosened(_check(proof, operator, entries, clock), operator)
    except InvalidProofError:
        return None


def _loosened(majorant: Majorant, operator: Operator) -> Majorant:
    """Claim a little less than the check gave, so that it also verifies on another machine."""
    level = majorant.level + 1e-12 * (abs(majorant.level) + float(operator.envelope.max() ** 2))
    weights = majorant.weights * (1 + 1e-14) + 2 * operator.rounding
    return Majorant(level, weights, majorant.lift * (1 + 1e-12))


def diagonal_certificate(operator: Operator, k: int) -> Certificate:
    """The bound that costs nothing: the sum of the k largest variances."""
    proof = DiagonalProof()
    bound = _loosened(proof.check(operator), operator).sparse_bound(k, *split_path(()))
    return Certificate(bound * operator.unit, k, operator.size, (Leaf(proof),), operator.unit)


def split_path(path: Path) -> tuple[Indices, Indices]:
    """The features that a path includes, and those that it excludes."""
    included = [feature for feature, is_in in path if is_in]
    excluded = [feature for feature, is_in in path if not is_in]
    return np.array(included, dtype=np.intp), np.array(excluded, dtype=np.intp)


def covers_every_support(paths: Sequence[Path]) -> bool:
    """Whether the paths are the leaves of a tree in which each node splits on one feature."""
    groups = [(0, list(paths))]
    while groups:
        depth, group = groups.pop()
        if len(group) == 1 and len(group[0]) == depth:
            continue
        if not group or any(len(path) <= depth for path in group):
            return False
        if len({path[depth][0] for path in group}) != 1:
            return False
        groups.append((depth + 1, [path for path in group if path[depth][1]]))
        groups.append((depth + 1, [path for path in group if not path[depth][1]]))
    return True


def _entries_for(proofs: list[Proof], operator: Operator, clock: Budget) -> LargeEntries | None:
    """One pass that serves every proof, or None if no proof needs one."""
    size = operator.size
    levels = [
        proof.rho
        for proof in proofs
        if isinstance(proof, FrobeniusProof)
        or (isinstance(proof, SplitProof) and len(proof.active) + len(proof.ignored) < size)
    ]
    if not levels:
        return None
    require(all(level >= 0 for level in levels))
    # Twice the solver's limit, so that rounding at the level cannot tip the count over it.
    return large_entries(operator, min(levels), clock, fast=False, limit=2 * MAX_ENTRIES)
