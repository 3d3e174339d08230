"""Sparse PLS discriminant analysis (Lê Cao et al. 2011)."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_count
from metabostat.core.metrics import simplest_near_best
from metabostat.design.splits import Folds
from metabostat.kernels.nipals import Component, sparse_path
from metabostat.models.inputs import LabelledArray
from metabostat.models.latent.base import LatentClassifier
from metabostat.models.latent.pls import PLSComponents

SIZES = (2, 5, 10, 20, 50, 100, 200)


@dataclass(eq=False, repr=False)
class SparsePLSDA(LatentClassifier, PLSComponents):
    """PLS-DA in which each component keeps only its largest weights, shrunk by soft thresholding.

    It has the attributes of `PLSDA`, and equals it when `n_features` is at least the number of features.
    What is left out is tuned: of the settings whose cross-validated Q2 is within 0.01 of the best, the one
    with the smallest product of components and features is taken. The list has no stated error rate.

    Args:
        n_components: How many components.
        n_features: How many features each component keeps, or a list of counts to try. Features that tie,
            such as duplicates, are kept together. If left out: 2, 5, 10, 20, 50, 100 and 200, at most all.
        scaling: "uv", "pareto", "center", "vast", "range", "level" or "none".
        max_components: The most that cross-validation tries.
        cv: A number of folds, one fold label per row, or a scikit-learn splitter.
        random_state: The seed of the folds.
        class_rule: "balanced" or "indicator", as in `PLSDA`.

    Attributes:
        n_features_: The count per component that was used.
        support_: Whether a feature has a weight in any component.
        q2_curve_: Q2 by `n_components` (rows) and `n_features` (columns), if anything was tuned.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> X, y = np.random.default_rng(0).normal(size=(60, 20)), np.repeat(["control", "treated"], 30)
        >>> X[30:, [3, 7]] += 3
        >>> ms.SparsePLSDA(1, n_features=2).fit(X, y).get_support(indices=True).tolist()
        [3, 7]
    """

    n_components: int | None = None
    n_features: int | Iterable[int] | None = None
    _: KW_ONLY
    scaling: str = "uv"
    max_components: int = 3
    cv: Folds = 7
    random_state: int | None = 0
    class_rule: str = "balanced"

    def get_support(self, indices: bool = False) -> Array:
        """A mask of the selected features or, with `indices`, their positions."""
        check_is_fitted(self, "support_")
        return np.flatnonzero(self.support_) if indices else self.support_.to_numpy(copy=True)

    def _check_settings(self) -> bool:
        most = self.largest_count("components", 1)
        asked = SIZES if self.n_features is None else self.n_features
        sizes = list(asked) if np.iterable(asked) and not isinstance(asked, str) else [asked]
        if not sizes:
            raise InputError("n_features is an empty list. Give at least one count, or leave it out.")
        for size in sizes:
            check_count("n_features", size, 1)
        available = max(int((~self._x_scale.constant).sum()), 1)
        self._counts, self._sizes = np.arange(self.n_components or 1, most + 1), np.unique(np.minimum(sizes, available))
        self.n_components_, self.n_features_ = most, int(self._sizes[-1])
        return len(self._counts) * len(self._sizes) > 1

    def _path(self, X: Array, Y: Array, new: Array) -> Array:
        predicted = sparse_path(X, Y, new, self._counts[-1], self._sizes)[self._counts - 1]
        return predicted.reshape(-1, len(new), Y.shape[1])

    def _choose(self, q2: Array) -> int:
        labels = pd.Index(self._counts, name="n_components"), pd.Index(self._sizes, name="n_features")
        self.q2_curve_ = pd.DataFrame(q2.reshape(len(self._counts), -1), *labels)
        simplest_first = np.argsort(np.outer(self._counts, self._sizes), axis=None, kind="stable")
        best = int(simplest_first[simplest_near_best(q2[simplest_first])])
        count, size = divmod(best, len(self._sizes))
        self.n_components_, self.n_features_ = int(self._counts[count]), int(self._sizes[size])
        return best

    def _extract(self, X: Array, Y: Array, keep: int | None = None) -> list[Component]:
        return super()._extract(X, Y, self.n_features_)

    def _describe_components(self, X: LabelledArray, Y: Array) -> None:
        super()._describe_components(X, Y)
        self.support_ = pd.Series(self.weights_.to_numpy().any(axis=1), X.columns, name="selected")
