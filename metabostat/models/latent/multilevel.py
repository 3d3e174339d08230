"""Multilevel models (Westerhuis et al. 2010): any estimator, fitted to the deviations from each subject's mean."""

import warnings
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, MetabostatWarning, listed
from metabostat.design import splits
from metabostat.models.inputs import LabelledArray, LabelledModel

Method = TypeVar("Method")


def _model_has(method: str) -> Callable[[Method], Method]:
    return available_if(lambda self: hasattr(self.model, method))


class Multilevel(MetaEstimatorMixin, LabelledModel):
    """A model of the variation within subjects, for paired and repeated measures.

    Each row has its subject's mean subtracted, which uses no label. New rows are treated alike, so every
    method takes `groups` and needs all of a subject's samples at once. The fitted attributes of the model
    (`vip_`, `coef_`, `scores_`, ...) can be read from this object.

    Args:
        model: The estimator to fit, such as `PLSDA()` or `OPLSDA()`.

    Attributes:
        model_: The fitted copy of `model`.
        left_out_: The samples of subjects in whom y does not change. They say nothing about a change within
            subjects, and are not fitted.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> rng, subject = np.random.default_rng(0), np.arange(20).repeat(2)
        >>> visit = np.tile(["before", "after"], 20)
        >>> X = rng.normal(size=(40, 10)) + 10 * rng.normal(size=(20, 10))[subject]
        >>> X[visit == "after", 3] += 3
        >>> int(ms.Multilevel(ms.PLSDA(1)).fit(X, visit, groups=subject).vip_.idxmax())
        3
    """

    def __init__(self, model: BaseEstimator) -> None:
        self.model = model

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.model)

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_") and "model_" in vars(self):
            return getattr(self.model_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the model to the within-subject deviations. `groups` names the subject of each row."""
        if (scaling := getattr(self.model, "scaling", None)) in ("vast", "level"):
            raise InputError(f'scaling="{scaling}" divides by the mean, which deviations lack. Use "uv" or "pareto".')
        table = self._read_training_rows(X)
        subjects = _subjects(groups, X)
        response = splits.align(y, X, "y")
        if response.ndim == 0 or pd.isna(response).any():
            raise InputError("y must have a value for every sample. Leave out the samples that have none.")
        used = pd.DataFrame(response).groupby(subjects).transform("nunique").max(axis=1).to_numpy() > 1
        if not used.any():
            raise InputError(
                "y does not change within any subject, so there is no within-subject effect to model. "
                "Use the model without Multilevel, and pass the subjects as `groups`."
            )
        model = clone(self.model)
        folds = getattr(model, "cv", None)
        if not used.all() and folds is not None and pd.api.types.is_list_like(folds):
            labels = splits.partitions(folds, X, None, subjects, None)
            if len(labels) > 1:
                raise InputError(
                    "Repeated folds cannot follow the subjects left out. Give cv as a number or as labels."
                )
            model.set_params(cv=labels[0][used])
        target = (
            pd.DataFrame(response[used], table.rows[used], y.columns) if isinstance(y, pd.DataFrame) else response[used]
        )
        extra = {"groups": subjects[used]} if has_fit_parameter(model, "groups") else {}
        self.model_ = model.fit(self._deviations(table, subjects)[used], target, **extra)
        self.left_out_ = table.rows[~used]
        return self

    def predict(self, X: ArrayLike, groups: ArrayLike | None = None) -> Array:
        """The model's prediction for the within-subject deviation of each row."""
        return self._apply("predict", X, groups)

    @_model_has("decision_function")
    def decision_function(self, X: ArrayLike, groups: ArrayLike | None = None) -> Array:
        """The model's decision value for the within-subject deviation of each row."""
        return self._apply("decision_function", X, groups)

    @_model_has("class_scores")
    def class_scores(self, X: ArrayLike, groups: ArrayLike | None = None) -> Array:
        """What the model ranks the within-subject deviations by."""
        return self._apply("class_scores", X, groups)

    @_model_has("transform")
    def transform(self, X: ArrayLike, groups: ArrayLike | None = None) -> Array:
        """The scores of the within-subject deviation of each row."""
        return self._apply("transform", X, groups)

    @_model_has("transform_orthogonal")
    def transform_orthogonal(self, X: ArrayLike, groups: ArrayLike | None = None) -> Array:
        """The orthogonal scores of the within-subject deviation of each row."""
        return self._apply("transform_orthogonal", X, groups)

    def score(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> float:
        """The model's own score, such as accuracy, on the within-subject deviations."""
        return self._apply("score", X, groups, splits.align(y, X, "y"))

    @_model_has("get_support")
    def get_support(self, indices: bool = False) -> Array:
        """The features that the model selected."""
        check_is_fitted(self, "model_")
        return self.model_.get_support(indices)

    def _apply(self, method: str, X: ArrayLike, groups: ArrayLike | None, *more: Array) -> Any:
        table = self._read_new_rows(X)
        subjects = _subjects(groups, X)
        if (alone := np.bincount(subjects)[subjects] < 2).any():
            message = f"{listed(table.rows[alone])}: the only sample of its subject, so it is predicted as average."
            warnings.warn(message, MetabostatWarning, stacklevel=3)
        return getattr(self.model_, method)(self._deviations(table, subjects), *more)

    def _deviations(self, table: LabelledArray, subjects: Array) -> Array | pd.DataFrame:
        values = within_subject(table.values, subjects)
        return pd.DataFrame(values, table.rows, self._features) if self._named else values


def within_subject(values: Array, subjects: Array) -> Array:
    """Each value less its subject's mean. A value with no other to compare with becomes a gap.

    A row left with only gaps is zero: nothing tells it from its subject's mean.
    """
    subjects = np.unique(subjects, return_inverse=True)[1]
    member = csr_array((np.ones(len(values)), (subjects, np.arange(len(values)))))
    # Starting from the least value keeps a constant exactly zero, where UV scaling would inflate rounding.
    deviations = values - pd.DataFrame(values).groupby(subjects).min().to_numpy()[subjects]
    observed = ~np.isnan(deviations)
    count = member @ observed
    deviations -= (member @ np.where(observed, deviations, 0.0) / np.where(count > 1, count, np.nan))[subjects]
    deviations[np.isnan(deviations).all(axis=1)] = 0.0
    return deviations


def _subjects(groups: ArrayLike | None, X: ArrayLike) -> Array:
    if groups is None or np.ndim(groups) != 1:
        raise InputError("A multilevel model needs the subject of each row. Pass them as `groups`.")
    codes = pd.factorize(splits.align(groups, X, "groups"))[0]
    if (codes < 0).any():
        raise InputError(f"{(codes < 0).sum()} samples have no subject in `groups`. Give every sample one.")
    return codes
