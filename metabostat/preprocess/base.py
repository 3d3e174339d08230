"""What the transformers share: gaps are allowed, and columns are matched by name."""

from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from metabostat.core.arrays import Array, quiet_gaps
from metabostat.core.errors import InputError, listed


def in_fitted_order(X: ArrayLike, names: pd.Index | None) -> ArrayLike:
    """X with its columns in the order of the `names` that an estimator was fitted on."""
    if names is None or not isinstance(X, pd.DataFrame) or X.columns.equals(names):
        return X
    if set(X.columns) == set(names) and names.is_unique:
        return X[names]
    if names.inferred_type != "string":  # scikit-learn checks only names that are text
        raise InputError(
            f"X does not have the features that it was fitted on: {listed(names.symmetric_difference(X.columns))}."
        )
    return X


class ValueTransformer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """A transformer that changes values, never reads labels, and gives a DataFrame for a DataFrame."""

    _learns: ClassVar[tuple[str, ...]] = ()
    """The attributes that `_learn` sets, less their last underscore. The last axis of an array is the features."""
    _mixes_features: ClassVar[bool] = False
    """Whether a feature's result depends on the other features of its row."""

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn from the training rows. `y` is ignored."""
        self._columns = X.columns if isinstance(X, pd.DataFrame) else None
        self._learn(quiet_gaps(validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan")))
        return self

    def transform(self, X: ArrayLike) -> Array | pd.DataFrame:
        """Apply what was learned to any rows."""
        check_is_fitted(self)
        X = in_fitted_order(X, self._columns)
        values = validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite="allow-nan")
        values = self._apply(quiet_gaps(values))
        return pd.DataFrame(values, X.index, X.columns) if isinstance(X, pd.DataFrame) else values

    def _learn(self, X: Array) -> None:
        raise NotImplementedError

    def _apply(self, X: Array) -> Array:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
