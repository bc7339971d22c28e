"""The scores of one method on one draw: the part of a row that is not settings."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from spca_sdp import metrics
from spca_sdp._reporting import collected, foreign_warnings
from spca_sdp._typing import Floats
from spca_sdp.experiments.attempts import Attempt, Result, describe

Metrics: TypeAlias = Mapping[str, Callable[..., Any]]
Outcome: TypeAlias = dict[str, Any]

_MEASURES = (metrics.error, metrics.overlap, metrics.support_precision, metrics.support_recall)
_SUCCESSES = (metrics.exact_support, metrics.signed_support, metrics.top_support)


def built_in_scores(result: Result | None, truth: Floats) -> Outcome:
    """They score the answer as it is, converged or not. Only a matrix `truth` has a subspace."""
    scores: Outcome = {}
    for score in (*_MEASURES, *[metrics.subspace_error] * (truth.ndim - 1), *_SUCCESSES):
        if result is None:
            scores[score.__name__] = False if score in _SUCCESSES else math.nan
        elif score is metrics.error and result.loadings.size != truth.size:
            scores[score.__name__] = math.nan
        else:
            scores[score.__name__] = score(result.loadings, truth)
    return scores


def outcome(attempt: Attempt, truth: Floats, own_metrics: Metrics) -> Outcome:
    """A user's metric is None if it could not be taken, and the status says why."""
    row = {"status": attempt.status, "converged": attempt.converged}
    row |= built_in_scores(attempt.result, truth) | dict.fromkeys(own_metrics)
    if attempt.result is not None:
        estimate = attempt.result.loadings
        if estimate.size == truth.size:
            estimate = estimate.reshape(truth.shape)
        remarks = []
        for name, metric in own_metrics.items():
            with collected() as caught, foreign_warnings:
                try:
                    row[name] = _scalar(metric(estimate.copy(), truth.copy()))
                except Exception as error:
                    remarks.append(f"The metric {name!r} failed: {describe(error)}")
            remarks += [f"The metric {name!r} warned: {message}" for message, _ in caught]
        if remarks:
            verdict, _, reason = attempt.status.partition(": ")
            verdict = "warning" if verdict == "ok" else verdict
            row["status"] = f"{verdict}: " + " ".join([reason, *dict.fromkeys(remarks)]).strip()
    return row | {
        "variance": attempt.variance,
        "upper_bound": attempt.upper_bound,
        "nonzeros": attempt.nonzeros,
        "polished": attempt.polished,
        "seconds": attempt.seconds,
    }


def failure(reason: str, own_metrics: Metrics) -> Outcome:
    """The outcome where no method got to run. It has every column that all outcomes have."""
    return outcome(Attempt(None, math.nan, f"failed: {reason}"), np.ones(1), own_metrics)


def is_complete(row: Any, own_metrics: Metrics) -> bool:
    """Whether this is the outcome of a method that gave an answer, with every score in its type."""
    if not isinstance(row, dict):
        return False
    kinds = {name: (type(value),) for name, value in failure("", {}).items()}
    kinds |= {"subspace_error": (float,)} if "subspace_error" in row else {}
    allowed = kinds | dict.fromkeys(own_metrics, (bool, float))
    whole = row.keys() == allowed.keys() and all(type(row[n]) in allowed[n] for n in row)
    return whole and not row["status"].startswith("failed")


def _scalar(value: Any) -> bool | float:
    number = np.asarray(value).item() if np.size(value) == 1 else None
    if not isinstance(number, Real):
        raise TypeError(f"it must return one number, or True or False, but gave {value!r:.60}.")
    return number if isinstance(number, bool) else float(number)
