"""The scikit-learn transformer."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from spca_sdp._budget import Budget
from spca_sdp._typing import Floats
from spca_sdp.analysis.components import Decomposition, sparse_components
from spca_sdp.analysis.path import default_k
from spca_sdp.analysis.repeats import Repeats
from spca_sdp.analysis.scores import adjusted_total, project, total_variance
from spca_sdp.analysis.selection import choose_k
from spca_sdp.covariance import Covariance
from spca_sdp.covariance.inputs import plain_table
from spca_sdp.methods.registry import Method, resolve
from spca_sdp.storage.records import RECORDS, Writer, decode

_PICKLE_VERSION = 1
_INPUT = {"accept_sparse": ("csr", "csc"), "dtype": np.float64}


class SparsePCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Sparse principal components, each with at most `k` non-zero loadings.

    This is `sparse_components` on the covariance of X. Sparse X is centred without being made
    dense. A pickle holds no training data, and opens in every later release.

    Parameters
    ----------
    n_components : int
    k : int, sequence of int or "auto", optional
        The most non-zero loadings, for all components or for each. "auto" takes one k for all
        from `choose_k`. The default is 10, or the number of features if that is lower.
    penalty : float, optional
        In place of `k`, for the methods "sdp" and "l1".
    method : str or callable
    scale : bool
        Give each feature unit variance first.
    polish : bool, optional
        Apply local search. By default only "sdp" gets it.
    cv : int or splitter or iterable
        The folds for ``k="auto"``.
    time_limit : float, optional
        In seconds, for the whole of `fit`. For the methods "sdp", "l1" and "exact".
    method_options : dict, optional
        Further options of the method, such as ``{"tol": 1e-2}``.
    random_state : int or RandomState or None
        For the folds and the random roundings.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Unit vectors, not orthogonal in general. Rows are zero once the variance is used up.
    explained_variance_, explained_variance_ratio_ : ndarray
        What each component adds to the earlier ones, and its share of the total variance.
    upper_bounds_, gaps_ : ndarray or None
        The most that a component could add to the earlier ones, and by what share it may fall
        short of that. None if the method proves no bound.
    k_ : ndarray
        The k of each component.
    mean_, scale_ : ndarray
        The components apply to ``(X - mean_) / scale_``.
    decomposition_ : Decomposition
        Each `Component`, with its certificate.
    cv_results_ : dict or None
        For ``k="auto"``, the columns of `choose_k`'s table.
    n_components_, n_features_in_ : int
    feature_names_in_ : ndarray
        Only if X has column names.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> model = SparsePCA(2, k=4, scale=True).fit(load_wine().data)
    >>> np.count_nonzero(model.components_, axis=1).tolist()
    [4, 4]
    >>> model.explained_variance_ratio_.round(2)
    array([0.24, 0.16])
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        k: Any = None,
        penalty: float | None = None,
        method: Method = "sdp",
        scale: bool = False,
        polish: bool | None = None,
        cv: Any = 5,
        time_limit: float | None = None,
        method_options: dict[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.k = k
        self.penalty = penalty
        self.method = method
        self.scale = scale
        self.polish = polish
        self.cv = cv
        self.time_limit = time_limit
        self.method_options = method_options
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of X, which has one row for each sample. `y` is ignored."""
        budget = Budget(self.time_limit)
        # Covariance finds entries that are not finite, and says where they are.
        X = plain_table(X)
        X = validate_data(self, X, ensure_all_finite=False, ensure_min_samples=2, **_INPUT)
        names = getattr(self, "feature_names_in_", None)
        if names is not None and not sparse.issparse(X):
            X = pd.DataFrame(X, columns=names, copy=False)
        cov = Covariance.from_data(X, scale=self.scale)
        cov = cov if names is None else replace(cov, feature_names=tuple(names))
        k, options, cv_results = self._checked_k(cov.n_features), self._options(budget), None
        if isinstance(k, str):
            with Repeats(2, "stages", options) as shares:
                search = next(shares)
                search.update(cv=self.cv, scale=self.scale, rng=self._seed())
                choice = choose_k(X, n_components=self.n_components, **search)
                result = sparse_components(cov, self.n_components, choice.k, **next(shares))
            cv_results = {name: column.to_numpy() for name, column in choice.table.items()}
        else:
            result = sparse_components(cov, self.n_components, k, **options)

        bounded = all(component.upper_bound is not None for component in result)
        self.decomposition_, self.cv_results_ = result, cv_results
        self.components_, self.n_components_ = result.loadings, len(result)
        self.explained_variance_, self.explained_variance_ratio_ = result.variances, result.ratios
        self.upper_bounds_ = np.array([pc.upper_bound for pc in result]) if bounded else None
        self.gaps_ = np.array([pc.gap for pc in result]) if bounded else None
        self.k_ = np.array([pc.k for pc in result])
        self.mean_: Any = cov.mean
        self.scale_: Any = cov.spread
        return self

    def transform(self, X: Any) -> Floats:
        """The scores ``((X - mean_) / scale_) @ components_.T``."""
        return project(self._read(X), self.components_, self.mean_, self.scale_)

    def inverse_transform(self, X: Any) -> Floats:
        """The points nearest to `mean_` (after scaling) that have these scores.

        This undoes `transform` within the span of the loadings, orthogonal or not. Features that
        no component uses come back as their means.
        """
        check_is_fitted(self)
        scores = check_array(X, dtype=np.float64)
        if scores.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {scores.shape[1]} columns, but scores have one for each of the "
                f"n_components={self.n_components_}."
            )
        return scores @ (np.linalg.pinv(self.components_) * self.scale_[:, None]).T + self.mean_

    def score(self, X: Any, y: Any = None) -> float:
        """The share of X's variance about `mean_` that the components explain, from 0 to 1.

        It uses adjusted variances, so on the training data it is the sum of
        `explained_variance_ratio_`.
        """
        X = self._read(X)
        total = total_variance(X, self.mean_, self.scale_)
        explained = adjusted_total(project(X, self.components_, self.mean_, self.scale_))
        return explained / total if total > 0 else 0.0

    def _read(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, plain_table(X), reset=False, **_INPUT)

    def _checked_k(self, n_features: int) -> Any:
        if isinstance(self.k, str) and self.k != "auto":
            raise ValueError(f"k must be a number, a list of numbers or 'auto', got {self.k!r}.")
        if self.k is not None and self.penalty is not None:
            raise ValueError("Give k or penalty, not both.")
        return default_k(n_features) if self.k is None and self.penalty is None else self.k

    def _options(self, budget: Budget) -> dict[str, Any]:
        left = None if self.time_limit is None else max(budget.remaining, 0.0)
        given = {"penalty": self.penalty, "time_limit": left}
        options: dict[str, Any] = {"method": self.method, "polish": self.polish}
        if resolve(self.method).seeded:
            options["rng"] = self._seed()
        options |= {name: value for name, value in given.items() if value is not None}
        return options | (self.method_options or {})

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        # Results go in the format of `save`, so that the pickle names no class that may move.
        state = {**super().__getstate__(), "format_version": _PICKLE_VERSION}
        if (result := state.get("decomposition_")) is not None:
            writer = Writer()
            # That format has no record for a user's own subclass of Component.
            known = [kind for kind, _ in RECORDS.values()]
            encoded = [writer.encode(pc) if type(pc) in known else pc for pc in result]
            header = {"result": encoded, "objects": writer.objects}
            state["decomposition_"] = (header, writer.arrays, result.total_variance)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop("format_version")) > _PICKLE_VERSION:
            raise ValueError(
                f"This pickle has format version {version}, and this release reads up to "
                f"{_PICKLE_VERSION}. Upgrade spca_sdp."
            )
        if "decomposition_" in state:
            header, arrays, total = state["decomposition_"]
            state["decomposition_"] = Decomposition(decode(header, arrays), total)
        super().__setstate__(state)
