"""Random constraints, and the constrained optimum by enumeration."""

import itertools

import numpy as np


def best_constrained(S, k, nonnegative=False, include=(), exclude=(), feature_groups=None):
    """A non-negative optimum is a leading eigenvector of the features on which it is positive."""
    labels = np.arange(len(S)) if feature_groups is None else np.asarray(feature_groups)
    forced, allowed = set(labels[list(include)]), ~np.isin(np.arange(len(S)), exclude)
    supports = {
        tuple(np.flatnonzero(np.isin(labels, [*forced, *others]) & allowed))
        for others in itertools.combinations(set(labels) - forced, k - len(forced))
    } - {()}
    if nonnegative:
        sizes = range(1, len(S) + 1)
        supports = {
            T for whole in supports for m in sizes for T in itertools.combinations(whole, m)
        }
    best = -np.inf
    for T in supports:
        values, vectors = np.linalg.eigh(S[np.ix_(T, T)])
        if not nonnegative or vectors[:, -1].min() * vectors[:, -1].max() >= 0:
            best = max(best, values[-1])
    return best


def random_constraints(d, rng, wanted):
    """The options named in `wanted`, and a k that they allow."""
    order = rng.permutation(d).tolist()
    values = {
        "nonnegative": True,
        "include": order[: rng.integers(1, 3)],
        "exclude": order[2 : rng.integers(3, 6)],
        "feature_groups": rng.permutation(np.append(np.arange(5), rng.integers(0, d // 2, d - 5))),
    }
    options = {name: values[name] for name in wanted}
    return int(rng.integers(2, 4 if "feature_groups" in wanted else 6)), options
