"""All methods on one covariance."""

import math
from typing import Any

import pandas as pd

from spca_sdp import metrics
from spca_sdp._checks import check_k
from spca_sdp._typing import Floats
from spca_sdp.covariance import Covariance, CovarianceLike, as_covariance
from spca_sdp.covariance.inputs import read_loadings
from spca_sdp.experiments.attempts import Attempt, Methods, attempt, labelled_methods
from spca_sdp.results import Component, relative_gap


def compare(
    cov: CovarianceLike,
    k: int,
    *,
    methods: Methods = None,
    truth: Any = None,
    polish: bool = False,
) -> pd.DataFrame:
    """Run several methods on one covariance, on equal terms.

    Parameters
    ----------
    cov : Covariance, or a square array or DataFrame
    k : int
    methods : list or mapping, optional
        Names, or a mapping from label to name or callable. A callable takes ``(cov, k)`` and
        returns a `Component` or a vector. The default is "sdp", "l1", "diagonal_thresholding",
        "covariance_thresholding", "truncated_power" and "dense"; "exact" runs on request.
    truth : vector, optional
        The true direction. It is rescaled to unit length.
    polish : bool
        Give every method's answer the same local search.

    Returns
    -------
    DataFrame
        One row for each method, with `variance`, `gap`, `nonzeros`, `seconds`, `polished`,
        `status` and `component`, and given a truth `error`, `support_recall` and `exact_support`.
        `gap` is against the best bound that any method proved; it is NaN if none did, and for a
        row with more than `k` non-zeros. `status` is "ok", or starts with "warning",
        "not converged" or "failed" and gives the reason. A method's warnings and exceptions go
        there and nowhere else.

    Examples
    --------
    >>> from spca_sdp import datasets
    >>> table = compare(datasets.pitprops(), k=5, methods=["sdp", "dense"])
    >>> table["variance"].round(2).to_dict()
    {'sdp': 3.41, 'dense': 4.22}
    """
    cov = as_covariance(cov)
    k, functions = check_k(k, cov.n_features), labelled_methods(methods)
    direction = None if truth is None else _read_truth(truth, cov)
    attempts = [attempt(function, cov, k, polish=polish) for function in functions.values()]
    components = [result.component for result in attempts if result.component is not None]
    # A bound for a larger k holds for this one too; a bound for a smaller k does not.
    bounds = [pc.upper_bound for pc in components if pc.upper_bound is not None and pc.k >= k]
    rows = [_row(result, k, min(bounds, default=None), direction) for result in attempts]
    index = pd.Index(list(functions), name="method", tupleize_cols=False)
    return pd.DataFrame(rows, index=index)


def _read_truth(truth: Any, cov: Covariance) -> Floats:
    vector = truth.loadings if isinstance(truth, Component) else truth
    try:
        return read_loadings(vector, cov.n_features, cov.feature_names)
    except ValueError as error:
        raise ValueError(f"truth is not a direction on this covariance: {error}") from None


def _row(result: Attempt, k: int, bound: float | None, truth: Floats | None) -> dict[str, Any]:
    pc = result.component
    row: dict[str, Any] = {
        "variance": pc.variance if pc else math.nan,
        "gap": math.nan,
        "nonzeros": len(pc.support) if pc else 0,
    }
    if pc and bound is not None and len(pc.support) <= k:
        row["gap"] = relative_gap(pc.variance, bound)
    if truth is not None:
        row["error"] = metrics.error(pc, truth) if pc else math.nan
        row["support_recall"] = metrics.support_recall(pc, truth) if pc else math.nan
        row["exact_support"] = bool(pc and metrics.exact_support(pc, truth))
    return row | {
        "seconds": result.seconds,
        "polished": bool(pc and pc.polished),
        "status": result.status,
        "component": pc,
    }
