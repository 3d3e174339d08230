"""Which features are present often enough."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from metabostat.core.arrays import Array, count_present
from metabostat.core.decisions import tests as decide
from metabostat.core.decisions.decision import Decision
from metabostat.design.splits import align
from metabostat.preprocess.base import in_fitted_order

_FEWEST_VALUES = 3
_ENOUGH_VALUES = 10


def presence_in_best_group(present: Array, classes: Array) -> Array:
    """Each feature's highest share of present values in any class.

    `present` is samples × features. `classes` holds codes for one labelling, or one labelling per row.

    Returns:
        A share for each feature, with a row for each labelling if there are several.
    """
    shares = []
    for code in range(int(classes.max()) + 1):
        member = (classes == code).astype(np.float32)
        counts = (member @ present.astype(np.float32, copy=False)).astype(float)
        shares.append(counts / np.maximum(member.sum(axis=-1, keepdims=True), 1))
    return np.max(shares, axis=0)


@dataclass(frozen=True)
class PresenceRule:
    """Which features have enough values to be tested or modelled.

    By default it reads no labels, only the size of the smallest group: a feature needs as many values as half of that
    group, but never under 3 or over 10. So one that is switched on in a single group stays.

    Attributes:
        setting: The recipe's `min_group_presence`. A share is the papers' rule, which asks for it in one of the groups.
        smallest_group: Its share of the samples; a half if there are no groups.
    """

    setting: float | str | None
    smallest_group: float

    def least_count(self, n_samples: int) -> int:
        """The values that a feature needs among this many samples, if no labels are read."""
        size = round(self.smallest_group * n_samples, 6)
        if self.setting == "auto":
            return int(np.clip(np.ceil(size / 2), min(_FEWEST_VALUES, n_samples), _ENOUGH_VALUES))
        return max(int(np.ceil(round(float(self.setting or 0) * size, 6))), 1)

    def shares_and_limit(
        self, X: Array, groups: Array | None = None, n_present: Array | None = None
    ) -> tuple[Array, float]:
        """Each feature's share of present values, and the least share that passes.

        Args:
            X: Samples × features, with gaps as NaN.
            groups: A code per sample, or a row of them per labelling. Only the papers' rule reads them.
            n_present: The `count_present` of X, if the caller has it.
        """
        if groups is None or self.setting == "auto" or not self.setting:
            counts = count_present(X) if n_present is None else n_present
            return counts / len(X), self.least_count(len(X)) / len(X)
        return presence_in_best_group(~np.isnan(X), groups), float(self.setting)

    def passes(self, X: Array, groups: Array | None = None) -> Array:
        """A mask of the features that pass. Under the papers' rule it has a row for each labelling in `groups`."""
        shares, limit = self.shares_and_limit(X, groups)
        return shares >= limit

    def decision(self, n_dropped: int, n_features: int, n_samples: int) -> Decision:
        if self.setting == "auto" or not self.setting:
            return decide.too_rare_to_test(n_dropped, n_features, self.least_count(n_samples))
        return decide.too_rare_in_every_group(n_dropped, n_features, float(self.setting))


class PresenceFilter(SelectorMixin, BaseEstimator):
    """Keep the features that are present (not NaN) in a share of at least one class, or of all rows without `y`.

    It reads labels, so it belongs inside a pipeline that is validated as a whole.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> values = np.array([[1, np.nan], [2, 5], [np.nan, 6], [np.nan, np.nan]])
        >>> ms.preprocess.PresenceFilter().fit(values, ["a", "a", "b", "b"]).get_support().tolist()
        [True, False]
    """

    def __init__(self, min_presence: float = 0.8) -> None:
        self.min_presence = min_presence

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Measure each feature's presence in the training rows, as `presence_`."""
        self._columns = X.columns if isinstance(X, pd.DataFrame) else None
        values = validate_data(self, X, ensure_all_finite="allow-nan")
        classes = np.zeros(len(values), int) if y is None else np.unique(align(y, X, "y"), return_inverse=True)[1]
        self.presence_ = presence_in_best_group(~np.isnan(values), classes.ravel())
        return self

    def transform(self, X: ArrayLike) -> Array | pd.DataFrame:
        """The columns that passed."""
        check_is_fitted(self)
        X = in_fitted_order(X, self._columns)
        kept = super().transform(X)
        return X.loc[:, self.get_support()] if isinstance(X, pd.DataFrame) else kept

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.presence_ >= self.min_presence

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
