"""Check a saved result against its covariance matrix, with NumPy alone.

    python examples/check_proof.py RESULT S.npy

Exits with 0 if the whole result is proved, and with 1 otherwise. This is a second checker, written
from docs/format.md and in its notation. It shares no code with spca_sdp.
"""

import json
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from types import SimpleNamespace as Record
from typing import Any

import numpy as np
from numpy import ndarray as Array

EPS = np.finfo(float).eps
# A proof, once checked, is a function from a leaf's masks IN and FREE to the leaf's bound.
LeafBound = Callable[[Array, Array], float]


class Refused(Exception):
    """The result is not proved, for the reason given."""


def require(condition: Any, reason: str) -> None:
    """Every condition says what must hold, so that a NaN fails it."""
    if not np.all(condition):
        raise Refused(reason)


# The file

ANSWER = "loadings:floats k:whole constraints:Constraints upper_bound:number? converged:flag "
ANSWER += "certificate:Certificate? stop_reason feature_names source"
FIELDS = {
    "Component": f"{ANSWER} variance:number polished",
    "L1Component": f"{ANSWER} variance:number polished objective objective_bound penalty radius",
    "Subspace": f"{ANSWER} variances:doubles",
    "Relaxation": "active:ints factor:floats diagonal:floats lower_bound:number upper_bound:number "
    "certificate:Certificate eigenvalue_bound rho solver converged stop_reason source",
    "Decomposition": "components:Component* total_variance:number span_variance:number? "
    "span_bound:number? span_certificate:Certificate?",
    "Certificate": "bound:number leaves:Tree unit:number n_features:whole k:number? rank:whole "
    "penalty:number? relaxed:flag ks:whole*? constraints:Constraints",
    "Constraints": "nonnegative:flag include:whole* exclude:whole* groups:whole*?",
    "Tree": "nodes:ints proofs:Proof*",
    "DiagonalProof": "",
    "KyFanProof": "",
    "SpectralProof": "level:modest features:ints?",
    "SplitProof": "level:modest rho:modest active:ints weights:floats block:floats lift:floats "
    "cross_rows:ints cross:floats scaled:ints scaling:floats signed:ints ignored:ints",
    "FrobeniusProof": "shift:modest rho:modest",
    "TraceProof": "shift:modest",
    "SampleProof": "pivots:ints basis:floats tilt:floats active:ints gains:floats offsets:floats",
    "OrthogonalProof": "active:ints lift:floats trees:Tree*",
    "GroupProof": "proof:Proof",
    "Source": "recipe n_samples digest probe",
    "Recipe": "center scale ddof missing divisor weights covariates",
}
KINDS: dict[str, Callable[[Any], Any]] = {
    "": lambda v: True,
    "flag": lambda v: type(v) is bool,
    "whole": lambda v: type(v) is int,
    "number": lambda v: type(v) in (int, float) and math.isfinite(v),
    "modest": lambda v: type(v) in (int, float) and abs(v) <= 1e120,
    "ints": lambda v: type(v) is Array and v.dtype == np.int64 and v.ndim == 1,
    "doubles": lambda v: type(v) is Array and v.dtype == np.float64 and np.isfinite(v).all(),
    "floats": lambda v: type(v) is Array and v.dtype.kind == "f" and largest(abs(v)) <= 1e120,
}
FREE_CHOICE = Record(type="Constraints", nonnegative=False, include=[], exclude=[], groups=None)


def typed(value: Any, kind: str, name: str) -> Any:
    """The value, if it is of that kind. Numbers become NumPy's, which raise on overflow."""
    if kind.endswith("?"):
        return None if value is None else typed(value, kind[:-1], name)
    if kind.endswith("*"):
        require(type(value) is list, f"{name} is not a list")
        return [typed(item, kind[:-1], name) for item in value]
    fits = KINDS.get(kind, lambda v: type(v) is Record and v.type.endswith(kind))
    require(fits(value), f"{name} is of the wrong type, or out of range")
    if kind == "floats":
        return value.astype(float)
    return np.float64(value) if kind in ("number", "modest") else value


def record(name: str, fields: dict[str, Any]) -> Record:
    require(name in FIELDS, f"the type {name!r} is unknown")
    kinds = dict(field.partition(":")[::2] for field in FIELDS[name].split())
    require(fields.keys() == kinds.keys(), f"a {name} has an unknown or a missing field")
    return Record(type=name, **{f: typed(fields[f], kinds[f], f"{name}.{f}") for f in kinds})


def version_1_record(name: str, fields: dict[str, Any]) -> Record:
    if name == "Leaf":
        require(fields.keys() == {"proof", "path"}, "a Leaf has an unknown or a missing field")
        path = [(typed(j, "whole", "path"), typed(b, "flag", "path")) for j, b in fields["path"]]
        return Record(type=name, proof=fields["proof"], path=path)
    added = {"constraints": FREE_CHOICE, "ks": None} if name == "Certificate" else {}
    if name in ("Component", "L1Component", "Subspace"):
        added = {"constraints": FREE_CHOICE, "stop_reason": None, "source": None}
    if name == "Certificate":
        leaves = sorted(typed(fields["leaves"], "Leaf*", "leaves"), key=lambda leaf: leaf.path)
        nodes: list[int] = []
        for number, leaf in enumerate(leaves):
            met = max((depth + 1 for depth, (_, b) in enumerate(leaf.path) if b), default=0)
            nodes += [j for j, _ in leaf.path[met:]] + [-1 - number]
        paths = [path.copy() for _, path in walk(nodes, math.inf)]
        require(paths == [leaf.path for leaf in leaves], "the leaves are not those of one tree")
        tree = {"nodes": np.array(nodes, np.int64), "proofs": [leaf.proof for leaf in leaves]}
        fields = fields | {"leaves": record("Tree", tree)}
    require(not added.keys() & fields.keys(), f"a {name} has a field that version 1 lacks")
    return record(name, fields | added)


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    require(len(dict(pairs)) == len(pairs), "the header gives a key twice")
    return dict(pairs)


def read(path: str) -> Record:
    with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
        members = unique_keys([(name, archive[name]) for name in archive.files])
    header = json.loads(members["header"].tobytes(), object_pairs_hook=unique_keys)
    version = typed(header["version"], "whole", "the version")
    require(header["format"] == "spca-sdp" and version in (1, 2), "the format is unknown")
    keys = {"format", "version", "result", "objects"} | ({"written_by"} if version == 2 else set())
    require(header.keys() == keys, "the header has an unknown or a missing key")
    if version == 2:
        found = {name: (array.dtype.name, array.ndim) for name, array in members.items()}
        wanted = {name: (name, 1) for name in ("float64", "float32", "int64")}
        require(found == wanted | {"header": ("uint8", 1)}, "the archive has the wrong members")
    objects: list[Record] = []

    def decode(value: Any) -> Any:
        if type(value) is not dict:
            return [decode(item) for item in value] if type(value) is list else value
        if value.keys() == {"object"}:
            require(0 <= typed(value["object"], "whole", "object") < len(objects), "no such object")
            return objects[value["object"]]
        keys = {"array", "start", "shape"} if version == 2 else {"array"}
        require(value.keys() == keys, "a value is neither an object nor an array")
        if version == 1:
            return members[value["array"]]
        start, *shape = typed([value["start"], *value["shape"]], "whole*", "an array's place")
        member, end = members[value["array"]], start + math.prod(shape)
        require(min(start, *shape) >= 0 and end <= len(member), "an array's entries do not exist")
        return member[start:end].reshape(shape)

    for entry in header["objects"]:
        require(entry.keys() == {"type", "fields"}, "an object has an unknown or a missing key")
        fields = {name: decode(value) for name, value in entry["fields"].items()}
        objects.append((record if version == 2 else version_1_record)(entry["type"], fields))
    return decode(header["result"])


def shaped(array: Array, *shape: int, least: float = -np.inf) -> Array:
    require(array.shape == shape, f"an array has the shape {array.shape} in place of {shape}")
    require(array >= least, f"an array has an entry below {least}")
    return array


def mask(positions: Any, n: int) -> Array:
    """The mask of some positions, which must exist and be distinct."""
    require(all(0 <= i < n for i in positions), "a feature does not exist")
    chosen = np.isin(np.arange(n), positions)
    require(chosen.sum() == len(positions), "a feature is listed twice")
    return chosen


# Building blocks


def up(a: float, b: float) -> float:
    return a + b + 4 * EPS * (abs(a) + abs(b))


def soft(M: Array, t: Any) -> Array:
    return np.sign(M) * np.maximum(abs(M) - t, 0)


def sq(X: Array) -> Array:
    return (X**2).sum(axis=1)


def largest(values: Array) -> float:
    """The largest of 0 and the values. Unlike Python's `max`, it keeps a NaN."""
    return values.astype(float, copy=False).max(initial=0)


def top(values: Array, count: int) -> float:
    return np.sort(values)[::-1][: max(count, 0)].sum()


def root_outer(v: Array) -> Array:
    return np.outer(np.sqrt(v), np.sqrt(v))


def dot(X: Array, Y: Array) -> Array:
    """X Y. An overflow in one of BLAS's threads raises nothing, so look for it."""
    product = X @ Y
    require(np.isfinite(product), "a product overflows")
    return product


def slack(M: Array) -> float:
    require(np.isfinite(M), "a proof's matrix is not finite")
    try:
        require(np.isfinite(np.linalg.cholesky(M)), "a Cholesky factor is not finite")
    except np.linalg.LinAlgError:
        raise Refused("a proof's matrix is not positive definite") from None
    return 2 * (len(M) + 2) * EPS * M.trace() + (1e-290 if len(M) else 0)


def kyfan(M: Array, rank: int, error: float) -> float:
    m, c = len(M), min(rank, len(M))
    values, vectors = np.linalg.eigh(M)
    low = values[-c]
    G = vectors[:, -c:] * np.sqrt(values[-c:] - low)
    T = sq(G).sum()
    margin = 4 * (m + 8) * EPS * (np.sqrt(sq(M).sum()) + abs(low) + T) + 1e-150
    t = low + margin
    return c * (t + slack(t * np.eye(m) + dot(G, G.T) - M) + error + 2 * margin) + T


@dataclass(frozen=True)
class Matrix:
    A: Array
    r: Array
    E: Array
    u: float


def envelope(A: Array, r: Array) -> Array:
    lifted = A.diagonal() - A.diagonal().min(initial=0)
    return (lifted + largest(abs(A) - root_outer(lifted)) + r) * (1 + 16 * EPS)


def matrix(A: Array, r: Array, u: float) -> Matrix:
    p = np.maximum(largest(abs(A)), largest(r))
    f = np.float64(4) ** round(math.log2(p) / 2) if p else 1
    A, r = A / f, np.where(r > 0, np.maximum(r / f, 1e-300), 0)
    require(1e-290 < u * f < 1e290, "the scale of S is out of range")
    return Matrix(A, r, envelope(A, r), u * f)


# Problems


@dataclass(frozen=True)
class Problem:
    n: int
    k: float | None
    rank: int = 1
    penalty: float | None = None
    relaxed: bool = False
    ks: list[int] | None = None
    nonnegative: bool = False
    include: tuple[int, ...] = ()
    exclude: tuple[int, ...] = ()
    groups: tuple[int, ...] | None = None

    @property
    def slots(self) -> int:
        return self.n if self.k is None else math.floor(min(self.k, self.n))

    @property
    def slot(self) -> Array:
        return np.arange(self.n) if self.groups is None else np.array(self.groups)

    @property
    def forced(self) -> Array:
        return np.isin(np.unique(self.slot), self.slot[list(self.include)])

    @property
    def held(self) -> Array:
        return self.forced[self.slot]

    @property
    def spare(self) -> float:
        return top(np.bincount(self.slot)[~self.forced], self.slots - self.forced.sum())

    @property
    def limit(self) -> float:
        if self.groups is not None:
            return self.held.sum() + self.spare
        return min(self.k * np.sqrt(self.rank), sum(self.ks or [np.inf]))


def valid(m: Matrix, k: float | None, rank: int, c: Record, **more: Any) -> Problem:
    n, groups = len(m.A), None if c.groups is None else tuple(c.groups)
    given = {"include": tuple(c.include), "exclude": tuple(c.exclude), "groups": groups}
    P = Problem(n, k, rank, nonnegative=c.nonnegative, **given, **more)
    mask(P.include + P.exclude, n)
    require(1 <= rank <= n - len(P.exclude), "the rank is out of range")
    if k is None:
        require(P.penalty is not None and P.penalty >= 0, "there is no k and no penalty")
        require(P.relaxed and P.ks is None, "a penalty needs the plain relaxation")
    else:
        require(rank <= k <= 1e120 and P.penalty is None, "k is out of range, or has a penalty")
    if P.ks is not None:
        require(len(P.ks) == rank and all(1 <= size <= n for size in P.ks), "ks is out of range")
    if groups is not None:
        require(len(groups) == n and set(groups) == set(range(len(set(groups)))), "bad groups")
    if P.nonnegative or P.include or groups:
        require(rank == 1 and P.ks is None, "these constraints are for one component")
    if P.include or groups:
        require(k == P.slots and P.forced.sum() <= k, "k does not suit the constraints")
    return P


def problem_of(c: Record, m: Matrix) -> Problem:
    require(c.n_features == len(m.A), "the certificate is for a matrix of another size")
    return valid(m, c.k, c.rank, c.constraints, penalty=c.penalty, relaxed=c.relaxed, ks=c.ks)


def covers(P: Problem, Q: Problem) -> bool:
    return (
        (P.n, P.rank, P.penalty, P.groups) == (Q.n, Q.rank, Q.penalty, Q.groups)
        and (Q.k or np.inf) <= (P.k or np.inf)
        and (P.relaxed or not Q.relaxed)
        and (P.ks is None or (Q.ks is not None and all(np.sort(Q.ks) <= np.sort(P.ks))))
        and (Q.nonnegative or not P.nonnegative)
        and set(P.exclude) <= set(Q.exclude)
        and set(P.include) <= set(Q.include)
    )


def reduced(P: Problem) -> tuple[Problem, Array]:
    """The problem on the features that a solution may use, and those features."""
    if not (P.nonnegative or P.include or P.exclude or P.groups):
        return P, np.arange(P.n)
    kept = np.flatnonzero((P.held | (P.forced.sum() != P.k)) & ~mask(P.exclude, P.n))
    n, (left, slot) = len(kept), np.unique(P.slot[kept], return_inverse=True)
    P = replace(P, n=n, exclude=(), ks=P.ks and [min(k, n) for k in P.ks])
    if P.k is not None and P.k >= len(left):
        return replace(P, k=n, include=(), groups=None), kept
    include = tuple(np.searchsorted(kept, P.include))
    return replace(P, include=include, groups=P.groups and tuple(slot)), kept


# Certificates


def check_certificate(c: Record | None, Q: Problem, stated: float | None, m: Matrix) -> None:
    require(c is not None and stated is not None, "the result carries no proof")
    P = problem_of(c, m)
    require(covers(P, Q), "the certificate is for another problem")
    require(c.bound <= stated, "the stated bound is below the certificate's")
    P, kept = reduced(P)
    if len(kept) < len(m.A):
        m = matrix(m.A[np.ix_(kept, kept)], m.r[kept], m.u)
    q = c.unit / m.u
    require(1e-30 <= q <= 1e30, "the certificate is for a matrix of another scale")
    if P.penalty is not None:
        P = replace(P, penalty=P.penalty / m.u)
        require(P.penalty <= 1e30, "the penalty is out of range")
    B = tree_bound(c.leaves, P, m, q)
    proved = Fraction(B) * Fraction(m.u) <= Fraction(c.bound)
    require(proved, f"the proof gives {float(B) * float(m.u)}, above the {c.bound} claimed")


def walk(nodes: list[int], n_slots: float) -> Iterator[tuple[int, list[tuple[int, bool]]]]:
    """The number of each leaf's proof, with its path. The leaves must cover every case."""
    path: list[tuple[int, bool]] = []
    done = False
    for j in nodes:
        require(not done, "the tree goes on after its last leaf")
        if j >= 0:
            require(j < n_slots and j not in dict(path), "the tree splits on a wrong slot")
            path.append((j, False))
            continue
        yield -1 - j, path
        while path and path[-1][1]:
            path.pop()
        done = not path
        path[-1:] = [(slot, True) for slot, _ in path[-1:]]
    require(done, "the tree leaves a case out")


def tree_bound(tree: Record, P: Problem, m: Matrix, q: float) -> float:
    require(len(tree.nodes) <= (1 if P.relaxed else 2**20), "the tree has too many nodes")
    used = np.unique(-1 - tree.nodes[tree.nodes < 0])
    require(np.array_equal(used, range(len(tree.proofs))), "a proof is missing or unused")
    distinct = {id(p): p for p in tree.proofs}
    checked = {key: PROOFS[p.type](p, P, m, q) for key, p in distinct.items()}
    forced, bounds = P.forced, []
    for number, path in walk(tree.nodes.tolist(), len(forced)):
        IN, FREE = forced.copy(), ~forced
        IN[[j for j, is_in in path if is_in]] = True
        FREE[[j for j, _ in path]] = False
        bounds.append(checked[id(tree.proofs[number])](IN, FREE))
    require(np.isfinite(bounds), "a leaf has no finite bound")
    return max(bounds)


def heavy(b: Array, count: int, IN: Array, FREE: Array) -> float:
    return b[IN].sum() + top(b[FREE], count - IN.sum())


def by_slot(b: Array, P: Problem) -> Array:
    require(b >= 0, "a weight is negative or not a number")
    return b if P.groups is None else np.bincount(P.slot, b) * (1 + 2 * P.n * EPS)


def majorant(P: Problem, t: float, b: Array, T: float) -> LeafBound:
    weights, root = by_slot(b, P), np.sqrt(P.rank)

    def price(IN: Array, FREE: Array) -> float:
        if not P.relaxed:
            apart = sum(top(weights[IN | FREE], k) for k in P.ks) if P.ks else np.inf
            return np.minimum(root * heavy(weights, P.slots, IN, FREE), apart)
        if P.k is None:
            x = b.max() - P.penalty
            return x * P.n * root if x > 0 else x * P.rank
        if P.include:
            return P.held.sum() * b[P.held].max() + P.spare * b[~P.held].max()
        return P.limit * b.max()

    return lambda IN, FREE: up(up(P.rank * t, T), price(IN, FREE))


def support_bound(P: Problem, c: float, b: Array) -> LeafBound:
    require(not P.relaxed, "a support bound says nothing of the relaxation")
    weights = by_slot(b, P)
    return lambda IN, FREE: up(c, heavy(weights, P.slots, IN, FREE))


def plus(A: Array, P: Problem) -> Array:
    return np.where(np.eye(P.n, dtype=bool), A, np.maximum(A, 0)) if P.nonnegative else A


def diagonal_proof(p: Record, P: Problem, m: Matrix, q: float) -> LeafBound:
    return majorant(P, (m.A.diagonal() + m.r - m.E * (1 - 4 * EPS)).max(), m.E * (1 + 4 * EPS), 0)


def spectral_proof(p: Record, P: Problem, m: Matrix, q: float) -> LeafBound:
    require(p.features is None or 1 <= len(p.features) <= 4000, "too few or too many features")
    level, F = p.level * q, mask(range(P.n) if p.features is None else p.features, P.n)
    s = slack(level * np.eye(F.sum()) - m.A[np.ix_(F, F)])
    return majorant(P, level + m.r[F].sum() + s + 2 * EPS * abs(level), np.where(F, 0, np.inf), 0)


def split_proof(p: Record, P: Problem, m: Matrix, q: float) -> LeafBound:
    n, w, A, diag = P.n, len(p.active), plus(m.A, P), m.A.diagonal()
    outside, signed = ~mask([*p.active, *p.ignored], n), mask(p.signed, n)
    require(outside[signed | mask(p.cross_rows, n)], "a signed or cross row is not outside")
    require(p.rho >= 0 and signed.sum() <= 4000, "rho is negative, or too many rows are signed")
    require(p.lift.shape[1] <= w, "the lift is too wide")
    require(shaped(p.block, w, w) == p.block.T, "the block is not symmetric")
    level, rho, block = p.level * q, p.rho * q, p.block * q
    weights, cross = shaped(p.weights, w, least=0) * q, shaped(p.cross, len(p.cross_rows), w) * q
    lift = shaped(p.lift, w, p.lift.shape[1]) * np.sqrt(q)

    v = np.ones(n)
    v[p.scaled] = shaped(p.scaling, mask(p.scaled, n).sum(), least=1e-120)
    N = np.maximum(abs(A) - rho, 0) * (np.outer(outside, outside) & ~np.outer(signed, signed))
    np.fill_diagonal(N, 0)
    c = level - (diag - rho + dot(v, N) / v)
    require(c[outside] > 0, "the level does not dominate the outside")

    box = np.sqrt(rho) * np.sqrt(weights)
    B = soft(A[:, p.active], box)
    B[p.cross_rows] = cross
    rest = outside & ~signed
    scaled = B[rest] / np.sqrt(c[rest])[:, None]
    K = dot(scaled.T, scaled)
    D = -soft(A[np.ix_(signed, signed)], rho)
    np.fill_diagonal(D, c[signed])
    corner = level * np.eye(w) + dot(lift, lift.T) - block - K
    T = sq(lift).sum()
    size = abs(level) + rho + abs(diag).max() + T + K.trace() + np.sqrt(sq(block).sum())
    s = slack(np.block([[corner, -B[signed].T], [-B[signed], D]])) + 4 * (n + 8) * EPS * size

    dist = np.negative if P.nonnegative else np.abs
    over = np.maximum(
        largest(dist(block - m.A[np.ix_(p.active, p.active)]) - root_outer(weights)),
        largest(dist(cross - m.A[np.ix_(p.cross_rows, p.active)]) - box),
    )
    b = np.where(outside, rho, np.inf)
    b[p.active] = weights
    b = (b + over + m.r + 4 * EPS * m.E) * (1 + 16 * EPS)
    return majorant(P, level + s, b, T + s if T > 0 else 0)


def frobenius_proof(p: Record, P: Problem, m: Matrix, q: float) -> LeafBound:
    n, k, shift, rho = P.n, P.slots, p.shift * q, p.rho * q
    suits = P.rank == 1 and P.groups is None and k <= 50 and not P.relaxed
    require(suits and p.rho >= 0, "a FrobeniusProof does not suit the problem")
    size, own = abs(plus(m.A, P)), (m.A.diagonal() - shift) ** 2
    np.fill_diagonal(size, 0)
    padded = np.pad(size, [(0, 0), (0, 2 * k)])
    order = np.argsort(-padded, axis=1)[:, : 2 * k]
    sizes = np.take_along_axis(padded, order, axis=1)
    filler = np.minimum(rho, np.sqrt(m.E) * np.sqrt(m.E.max()))
    partners = np.where(sizes > rho, order, np.arange(n)[:, None])
    squares = np.where(sizes > rho, sizes, filler[:, None]) ** 2

    def bound(IN: Array, FREE: Array) -> float:
        link = sq(size[:, IN])
        total, more = (own + link)[IN].sum(), min(k - IN.sum(), FREE.sum())
        if more > 0:
            taken = FREE[partners] & (FREE[partners].cumsum(axis=1) < more)
            best = (squares * taken).sum(axis=1) + (more - 1 - taken.sum(axis=1)) * squares[:, -1]
            total += top((own + 2 * link + best)[FREE], more)
        norm = np.sqrt(total)
        return shift + norm + k * m.r.max() + (4 * k + 16) * EPS * (norm + abs(shift)) + 1e-150

    return bound


def kyfan_proof(p: Record, P: Problem, m: Matrix, q: float) -> LeafBound:
    return support_bound(P, kyfan(m.A, P.rank, m.r.sum()), np.zeros(P.n))


def trace_proof(p: Record, P: Problem, m: Matrix, q: float) -> LeafBound:
    M, diag = m.A + p.shift * q * np.eye(P.n), m.A.diagonal()
    s = p.shift * q + slack(M) + m.r.sum()
    s += 4 * EPS * (abs(s) + M.diagonal().max())
    b = np.maximum(diag + s + m.r + 4 * EPS * (abs(s) + abs(diag)), 0)
    return support_bound(P, -P.rank * s, b)


def sample_proof(p: Record, P: Problem, m: Matrix, q: float) -> LeafBound:
    width, count = mask(p.pivots, P.n).sum(), mask(p.active, P.n).sum()
    require(1 <= width <= 4000 and P.n * width <= 2**25, "too few or too many pivots")
    basis, tilt = shaped(p.basis, width, width) / np.sqrt(q), shaped(p.tilt, width, least=0)
    gains, offsets = shaped(p.gains, count, least=0), shaped(p.offsets, count, least=1e-120)
    X = dot(m.A[:, p.pivots], basis)
    L, b, a = sq(X), sq(X), X[p.active]
    y = a * (gains[:, None] / (offsets[:, None] + tilt))
    b[p.active] = (sq(a) - sq(y) + np.sqrt(sq(a - y)) * np.sqrt(sq(a + y))) / 2
    b[p.active] += 8 * (width + 8) * EPS * (sq(a) + sq(y))

    noise = m.r + (width + 4) * EPS * (m.E + L)
    skew = np.sqrt(sq(dot(basis.T, X[p.pivots]) - np.eye(width)).sum())
    skew += 3 * (dot(np.sqrt(noise[p.pivots]), abs(basis)) ** 2).sum()
    require(skew <= 0.5, "the basis is not orthonormal")
    z = np.maximum(m.A.diagonal() - L, 0) + 4 * skew * m.E + 8 * noise
    z = (z + largest(abs(m.A - dot(X, X.T)) - root_outer(z)) + 4 * noise) * (1 + 8 * EPS)
    c = kyfan(dot(y.T, y), P.rank, 2 * (count + 2) * EPS * sq(y).sum())
    return support_bound(P, c, (b + np.sqrt(P.rank) * z) * (1 + 8 * EPS))


def orthogonal_proof(p: Record, P: Problem, m: Matrix, q: float) -> LeafBound:
    require(P.ks and len(p.trees) == len(set(P.ks)), "there is not one tree for each k")
    w, width = mask(p.active, P.n).sum(), p.lift.shape[1]
    require(width <= w and P.n * width <= 2**25, "the lift is too wide")
    G = np.zeros((P.n, width))
    G[p.active] = shaped(p.lift, w, width) * np.sqrt(q)
    C, x = m.E + sq(G), 2 * (width + 4) * EPS
    lowered = Matrix(m.A - dot(G, G.T), m.r + x * C + 1e-300, C * (1 + 2 * x) + 1e-300, m.u)
    # The inner problems have no ks and no groups, so an OrthogonalProof or GroupProof fails there.
    trees = zip(sorted(set(P.ks)), p.trees, strict=True)
    best = {k: tree_bound(tree, Problem(P.n, k), lowered, q) for k, tree in trees}
    return support_bound(P, up(sq(G).sum(), sum(best[k] for k in P.ks)), np.zeros(P.n))


def group_proof(p: Record, P: Problem, m: Matrix, q: float) -> LeafBound:
    A, slot, sizes = plus(m.A, P), P.slot, np.bincount(P.slot)
    require(P.groups is not None and len(sizes) <= 8000 and not P.relaxed, "a misplaced GroupProof")
    Eg = np.bincount(slot, m.E)
    C, members = root_outer(Eg), [np.flatnonzero(slot == g) for g in range(len(sizes))]
    # Groups of one size are stacked, so that one call takes all blocks of one shape.
    classes = [np.flatnonzero(sizes == size) for size in set(sizes[sizes <= 2000])]
    stacks = [(gs, np.array([members[g] for g in gs])) for gs in classes]
    for gs, rows in stacks:
        for hs, columns in stacks:
            values = np.linalg.svdvals(A[rows[:, None, :, None], columns[None, :, None, :]])
            peak = np.maximum(values[..., :1], 1e-300)  # or the 16th powers would underflow
            C[np.ix_(gs, hs)] = peak[..., 0] * ((values / peak) ** 16).sum(axis=-1) ** (1 / 16)
        C[gs, gs] = [kyfan(A[np.ix_(row, row)], 1, 0) for row in rows]
    C = np.maximum(C, C.T)
    r = np.bincount(slot, m.r) + 8 * (sizes + 8) ** 2 * EPS * Eg + 1e-140
    inner = Problem(len(C), P.k, include=tuple(np.flatnonzero(P.forced)))
    return PROOFS[p.proof.type](p.proof, inner, Matrix(C, r, envelope(C, r), m.u), q)


PROOFS = {
    "DiagonalProof": diagonal_proof,
    "SpectralProof": spectral_proof,
    "SplitProof": split_proof,
    "FrobeniusProof": frobenius_proof,
    "KyFanProof": kyfan_proof,
    "TraceProof": trace_proof,
    "SampleProof": sample_proof,
    "OrthogonalProof": orthogonal_proof,
    "GroupProof": group_proof,
}


# Results. Each check returns what it proved, in words.


def claim(P: Problem, reached: float, bound: float) -> str:
    terms = ", ".join(f"{name} = {v}" for name, v in vars(P).items() if v or isinstance(v, float))
    return f"the answer reaches {reached}, and none exceeds {bound}, for {terms}"


def require_feasible(X: Array, P: Problem) -> None:
    shaped(X, P.rank, P.n)
    require(abs(dot(X, X.T) - np.eye(P.rank)) <= 1e-10, "the loadings are not orthonormal")
    used = {*P.slot[X.any(axis=0)], *np.flatnonzero(P.forced)}
    require(len(used) <= P.slots, "the loadings use too many features")
    require(P.ks is None or np.count_nonzero(X, axis=1) <= P.ks, "a component is not sparse enough")
    require(X[:, list(P.exclude)] == 0, "an excluded feature has a loading")
    require(not P.nonnegative or X >= 0, "a loading is negative")


def noise(X: Array, r: Array) -> Array:
    return dot(abs(X), np.sqrt(r)) ** 2


def check_answer(result: Record, m: Matrix, *, alone: bool = True, bounded: bool = True) -> str:
    if result.type == "Subspace":
        X, variances = result.loadings, result.variances
    else:
        X, variances = result.loadings[None], np.array([result.variance])
    P = valid(m, result.k, len(X), result.constraints)
    if shaped(X, P.rank, P.n).any() or P.rank > 1:
        require_feasible(X, P)
    v = shaped(variances, P.rank) / m.u
    tol = 1e-9 * abs(v).max() + 8 * noise(X, m.r).max()
    require(abs(dot(dot(X, m.A), X.T) - np.diag(v)) <= tol, "the loadings have another variance")
    require(np.diff(v) <= tol, "the variances do not fall")
    if not bounded:
        return f"the answer reaches {variances.sum()}"
    check_certificate(result.certificate, P, result.upper_bound, m)
    require(variances.sum() <= result.upper_bound, "the variance is above its bound")
    if alone and result.converged and not X.any():
        rounding = 256 * min(P.limit, len(m.r)) * m.r.max() + 1e-11 * m.E.max() + 1e-200
        require(result.upper_bound / m.u <= rounding, "zero loadings are called converged")
    note = "" if X.any() else " (its loadings are all zero)"
    return claim(P, variances.sum(), result.upper_bound) + note


def check_relaxation(result: Record, m: Matrix) -> str:
    whole, active = problem_of(result.certificate, m), result.active
    P, kept = reduced(whole)
    w = mask(active, whole.n).sum()
    require(P.relaxed and P.ks is None, "the certificate is not for the plain relaxation")
    require(w > 0, "Z is empty")
    F, g = shaped(result.factor, w, result.factor.shape[1]), shaped(result.diagonal, w, least=0)
    Z = dot(F, F.T)
    require(not P.nonnegative or Z >= -1e-12, "Z has a negative entry")
    Z += np.diag(g)
    norm, peak = abs(Z).sum(), largest(np.linalg.svdvals(F)) ** 2 + g.max()
    require(abs(Z.trace() - P.rank) <= 1e-9 * P.rank, "Z has the wrong trace")
    require(peak <= 1 + 1e-9, "Z has an eigenvalue above 1")
    require(P.k is None or norm <= P.limit * (1 + 1e-9), "Z is not sparse enough")
    require(np.isin(active, kept), "Z uses a feature that it may not")
    if P.include:
        held = np.isin(active, kept[P.held])
        sides = np.array([held, ~held], float)
        room = np.diag([P.held.sum(), P.spare]) - sides @ abs(Z) @ sides.T
        require(np.linalg.eigvalsh(room) >= -1e-9 * P.limit, "Z leaves no room for `include`")
    value, r = (m.A[np.ix_(active, active)] * Z).sum(), m.r[active]
    cost = 0 if P.penalty is None else norm * (P.penalty / m.u)
    tol = 1e-9 * (abs(value) + cost) + 8 * (noise(F.T, r).sum() + dot(g, r))
    require(abs(value - cost - result.lower_bound / m.u) <= tol, "Z has another value")
    check_certificate(result.certificate, whole, result.upper_bound, m)
    return claim(whole, result.lower_bound, result.upper_bound)


def deflated(m: Matrix, x: Array, bound: float | None, kept: Array) -> Matrix:
    p, N = dot(m.A, x), noise(x, m.r)
    V = dot(x, p)
    if V > 2 * N:
        scale = m.E.max() if bound is None else min(abs(bound) / m.u, m.E.max())
        error = N * (abs(p[kept]).max() / V) ** 2
        require(error <= 16 * N + 1e-9 * scale, "a deflation is unstable")
    if V <= 4 * N:
        return m
    h = p / np.sqrt(V)
    return matrix(m.A - np.outer(h, h), m.r + 4 * EPS * (m.E + h**2), m.u)


def check_decomposition(result: Record, m: Matrix) -> str:
    parts, diag, claims = result.components, m.A.diagonal(), []
    require(len(parts) > 0, "there is no component")
    require([part.constraints == parts[0].constraints for part in parts], "the constraints differ")
    _, kept = reduced(valid(m, max(part.k for part in parts), 1, parts[0].constraints))
    error = abs(result.total_variance / m.u - diag.sum())
    require(error <= 1e-9 * abs(diag).sum(), "the total variance is not the trace of S")
    given = [
        v is not None for v in (result.span_variance, result.span_bound, result.span_certificate)
    ]
    if orthogonal := any(given):
        require(given, "the span lacks its variance, bound or certificate")
        X, ks = np.array([part.loadings for part in parts]), [part.k for part in parts]
        P = valid(m, min(sum(ks), len(diag)), len(ks), parts[0].constraints, ks=ks)
        require_feasible(X, P)
        x = (dot(X, m.A) * X).sum(axis=1)
        tol = 1e-9 * abs(x).sum() + 8 * noise(X, m.r).sum()
        require(abs(x.sum() - result.span_variance / m.u) <= tol, "the span has another variance")
        require(result.span_variance <= result.span_bound, "the span's variance is above its bound")
        check_certificate(result.span_certificate, P, result.span_bound, m)
        claims.append(f"span: {claim(P, result.span_variance, result.span_bound)}")
    for i, part in enumerate(parts):
        if i > 0:
            m = deflated(m, parts[i - 1].loadings, part.upper_bound, kept)
        bounded = not (orthogonal and part.upper_bound is None and part.certificate is None)
        proved = check_answer(part, m, alone=False, bounded=bounded)
        claims.append(f"component {i}{', on the deflated matrix' if i else ''}: {proved}")
    return "\n".join(claims)


RESULTS = dict.fromkeys(["Component", "L1Component", "Subspace"], check_answer)
RESULTS |= {"Relaxation": check_relaxation, "Decomposition": check_decomposition}


def covariance(S: Array) -> Matrix:
    require(S.ndim == 2 and S.shape[0] == S.shape[1] > 0, "S is not a square matrix")
    require(S.dtype.kind in "fiu" and np.isfinite(S), "S is not real and finite")
    S = S.astype(float)
    require(abs(S - S.T).max() <= 1e-6 * abs(S).max(), "S is not symmetric")
    S = (S + S.T) / 2
    peak = abs(S).max(axis=1)
    return matrix(S, np.where(peak > 0, np.maximum(EPS * peak, 2.0**-1073), 0), np.float64(1))


def check(path: str, S: Array | str) -> tuple[bool, str]:
    """Whether the file is proved for S, an array or a .npy file, with what is proved or why not."""
    try:
        with np.errstate(all="raise", under="ignore"):
            result = read(path)
            require(type(result) is Record and result.type in RESULTS, "the file holds no result")
            m = covariance(S if isinstance(S, Array) else np.load(S, allow_pickle=False))
            return True, RESULTS[result.type](result, m)
    except Refused as refusal:
        return False, str(refusal)
    except Exception as error:  # whatever stops the check, nothing has been proved
        return False, f"the input is malformed or out of range ({type(error).__name__}: {error})"


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: python check_proof.py RESULT S.npy")
    proved, reason = check(*sys.argv[1:])
    print("PROVED:" if proved else "NOT PROVED:", reason)
    sys.exit(0 if proved else 1)
