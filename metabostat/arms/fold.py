"""What an arm is given in one split of the rows, and what it gives back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_regressor

from metabostat.core.arrays import Array, first_rows
from metabostat.core.errors import InputError
from metabostat.core.outcome import likeliest_class
from metabostat.design import splits
from metabostat.design.dataset import Dataset


@dataclass(frozen=True)
class Split:
    """One division of the rows, with the labellings to fit.

    Attributes:
        held: A mask of the test rows.
        y: Labellings × all rows (× responses, for quantities).
        inner: Tuning folds of all rows that suit every labelling, or None for each model's own.
        select: Whether to report the selected features.
        classify: Whether `called` and `score` are wanted. Q2 needs neither, and they can cost a cross-validation.
    """

    held: Array
    y: Array
    inner: Array | None = None
    select: bool = False
    classify: bool = True


@dataclass
class Predictions:
    """An arm's answer for each labelling.

    Attributes:
        predicted: Labellings × test rows × responses, on the scale of y (0 to 1 for classes).
        score: The same shape: what samples are ranked by, for the AUC.
        selected: Labellings × features, or None if not asked for or not known.
        n_components: The count of a latent-variable model, else NaN.
        called: Labellings × test rows: the class that `predict` gives, where that is not simply the likeliest.
    """

    predicted: Array
    score: Array
    selected: Array | None
    n_components: Array
    called: Array | None = None

    @property
    def classes(self) -> Array:
        return likeliest_class(self.predicted) if self.called is None else self.called


@dataclass(frozen=True)
class Fold:
    """A split with its rows laid out.

    Attributes:
        data: The problem. Its own X and y are not used.
        X: The training rows, then the test rows.
        rows: Their positions in `data`.
        y: Labellings × training rows (× responses, for quantities).
        inner: Tuning folds of the training rows that suit every labelling, or None for the model's own.
        select: Whether to report the selected features.
        classify: Whether `called` and `score` are wanted. Q2 needs neither, and they can cost a cross-validation.
    """

    data: Dataset
    X: Array
    rows: Array
    y: Array
    inner: Array | None = None
    select: bool = False
    classify: bool = True

    @staticmethod
    def of(data: Dataset, split: Split) -> "Fold":
        train = np.flatnonzero(~split.held)
        rows = np.append(train, np.flatnonzero(split.held))
        inner = None if split.inner is None else split.inner[train]
        return Fold(data, data.X[rows], rows, split.y.take(train, axis=1), inner, split.select, split.classify)

    @property
    def n_train(self) -> int:
        return self.y.shape[1]

    @property
    def train(self) -> Array:
        return self.rows[: self.n_train]

    @property
    def units(self) -> Array:
        return self.data.units[self.train]

    @cached_property
    def numbers(self) -> Array:
        """Labellings × training rows × responses."""
        return self.data.outcome.as_numbers(self.y)

    def own_folds(self, model: BaseEstimator, y: Array) -> Array:
        """The tuning folds that `model.fit` would draw for these training rows."""
        strata = None if is_regressor(model) else self.data.outcome.strata(y)
        return splits.partitions(model.cv, None, strata, self.units, model.random_state)[0]

    def by_features(self, masks: Array | None) -> Iterator[tuple[Array, Array]]:
        """Each distinct mask that holds a feature, after the positions of the labellings that have it."""
        masks = np.ones((len(self.y), self.X.shape[1]), dtype=bool) if masks is None else masks
        alike = pd.factorize(np.array([mask.tobytes() for mask in masks], dtype=object))[0]
        for code, first in enumerate(first_rows(alike)):
            if masks[first].any():
                yield np.flatnonzero(alike == code), masks[first]

    def blank(self) -> Predictions:
        """What a model without features predicts: the training mean."""
        mean = np.einsum("bir->br", self.numbers) / self.n_train
        predicted = np.repeat(mean[:, None], len(self.X) - self.n_train, axis=1)
        selected = np.zeros((len(self.y), self.X.shape[1]), dtype=bool) if self.select else None
        return Predictions(predicted, predicted.copy(), selected, np.full(len(self.y), np.nan))


@dataclass(frozen=True)
class Screened:
    """A fold after preprocessing and the filters.

    Attributes:
        fold: Its X is complete, transformed and adjusted, with every feature still in place.
        passed: Labellings × features: what passed the filters.
        run_tests: Gives each feature's own p and q, shaped like `passed`, and NaN where it did not pass.
        fdr: The q under which a feature is a hit.
    """

    fold: Fold
    passed: Array
    run_tests: Callable[[], tuple[Array, Array]]
    fdr: float

    @cached_property
    def _tests(self) -> tuple[Array, Array]:
        return self.run_tests()

    @property
    def p(self) -> Array:
        return self._tests[0]

    @property
    def hits(self) -> Array:
        return self._tests[1] < self.fdr


class Learner:
    """Fits a model in one fold, for a batch of labellings. The fast learners are tested equal to the plain one."""

    def batch_size(self, data: Dataset) -> int:
        """How many labellings to fit at once."""
        return int(np.clip(2e6 // data.X.size, 1, 20))

    def is_quick(self, data: Dataset) -> bool:
        """Whether a batch takes so little time that one task should cover all the folds."""
        return False

    def fit(self, fold: Fold, masks: Array | None) -> Predictions:
        """Fit each labelling on its own features: `masks` is labellings × features, or None for all."""
        raise NotImplementedError

    def selected_in_resample(self, data: Dataset, copies: Array) -> Array:
        """The features selected when each row is present `copies` times."""
        rows = np.repeat(np.arange(len(copies)), copies)
        fold = Fold(data, data.X[rows], rows, data.y[None, rows], select=True, classify=False)
        selected = self.fit(fold, None).selected
        if selected is None:
            raise InputError(
                "The model shows no selection: it needs get_support(), vip_ or coef_ on the features of X."
            )
        return selected[0]
