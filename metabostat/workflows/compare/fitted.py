"""Each arm fitted to all the samples: a model that takes new ones as measured, and the figures of the fit."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from metabostat.arms.estimator import EstimatorLearner, Rows, count_components, selected_by
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.metrics import Q2, q2
from metabostat.core.study import Study
from metabostat.design import splits
from metabostat.design.dataset import Dataset
from metabostat.models.adjustment import Adjustment
from metabostat.preprocess import Pipeline
from metabostat.preprocess.fold import FoldPreprocessor
from metabostat.resampling.procedure import FoldProcedure
from metabostat.workflows.compare.methods import RecipeArms

New: TypeAlias = Study | pd.DataFrame
_FEWEST_TO_JUDGE = 3
_FAR = 6.0
"""New samples are on another scale if most features of every one lie this many SDs from the training mean."""


class FittedModel:
    """An arm with all its preparation. It takes a Study or a table as measured, and answers by sample ID.

    The estimator's learned attributes, such as `scores_`, `vip_` and `coef_`, are read from this object too.
    A model adjusted for covariates finds them in the Study's sheet, or among the table's columns. A model of pairs
    needs all of a subject's samples at once, and finds the subject likewise or takes `subject=`.

    Attributes:
        model_: The scikit-learn estimator, which takes what `prepare` gives and knows classes by their position.
        pipeline_: The steps from a measured table to the features.
    """

    def __init__(
        self, model: BaseEstimator, pipeline: Pipeline, adjustment: Adjustment, trained_on: Dataset, *, paired: bool
    ) -> None:
        self.model_, self.pipeline_ = model, pipeline
        self._mean, self._sd = trained_on.X.mean(axis=0), trained_on.X.std(axis=0)
        outcome, design = trained_on.outcome, trained_on.design
        self._adjustment, self._outcome, self._design, self._paired = adjustment, outcome, design, paired

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "model_" not in vars(self):
            raise AttributeError(name)
        value, classes = getattr(self.model_, name), self._outcome.classes
        if classes is not None and name == "classes_":
            return classes
        is_by_class = classes is not None and isinstance(value, pd.DataFrame) and list(value) == [*range(len(classes))]
        return value.set_axis(classes, axis=1) if is_by_class else value

    def __repr__(self) -> str:
        return f"{self.model_!r}, fitted to {len(self.pipeline_.features)} prepared features"

    def prepare(self, new: New, subject: ArrayLike | None = None) -> pd.DataFrame:
        """The biological samples of `new` as the estimator takes them."""
        table, nuisance = self.pipeline_.transform(new), self._design.nuisance
        self._require_training_scale(table.to_numpy())
        sheet = new.samples.loc[table.index] if isinstance(new, Study) else new
        matrix = nuisance.encode(sheet) if nuisance.names else None
        pairs = self._pairs(sheet, subject) if self._paired else None
        return pd.DataFrame(self._adjustment.apply(table.to_numpy(), matrix, pairs), table.index, table.columns)

    def _require_training_scale(self, X: Array) -> None:
        far = np.abs(X - self._mean) > _FAR * self._sd
        if len(X) and X.shape[1] >= _FEWEST_TO_JUDGE and (far.mean(axis=1) > 0.5).all():
            raise InputError(
                f"In every new sample, most features are over {_FAR:g} SDs from the training samples, so a prediction "
                f"would mean nothing. Give the table as measured, on the {self.pipeline_.input_scale} scale and in the "
                "unit of the training table: the model does its own preparation."
            )

    def _pairs(self, sheet: pd.DataFrame, subject: ArrayLike | None) -> Array:
        known = self._design.subject_labels
        assert known is not None
        if subject is None and known.name not in sheet and not sheet.index.isin(known.index).all():
            raise InputError(f'This model compares samples within subjects. Give a column "{known.name}", or subject=.')
        given = sheet.get(known.name, known) if subject is None else subject
        codes = pd.factorize(splits.align(given, sheet, "subject"))[0]
        if (alone := (codes < 0) | (np.bincount(codes + 1)[codes + 1] < 2)).any():
            raise InputError(
                f"This model compares samples within subjects, and {listed(sheet.index[alone])} lack a pair."
            )
        return codes

    def predict(self, new: New, subject: ArrayLike | None = None) -> pd.Series:
        """Each sample's group, as the sheet had it, its predicted quantity, or a score that rises with its hazard."""
        table = self.prepare(new, subject)
        predicted = np.ravel(self.model_.predict(table))
        if self._outcome.classes is not None:
            predicted = self.classes_[np.rint(predicted).clip(0, len(self.classes_) - 1).astype(int)]
        return pd.Series(predicted, table.index, name="predicted")

    def predict_proba(self, new: New, subject: ArrayLike | None = None) -> pd.DataFrame:
        """Samples × groups, for an estimator that gives probabilities."""
        table = self.prepare(new, subject)
        return pd.DataFrame(self.model_.predict_proba(table), table.index, self.classes_)

    def decision_function(self, new: New, subject: ArrayLike | None = None) -> pd.Series | pd.DataFrame:
        """The estimator's score: positive towards the case, or a column for each of several groups."""
        table = self.prepare(new, subject)
        score = np.asarray(self.model_.decision_function(table))
        return pd.Series(score, table.index) if score.ndim == 1 else pd.DataFrame(score, table.index, self.classes_)

    def transform(self, new: New, subject: ArrayLike | None = None) -> Array:
        """The scores of a latent-variable model."""
        return np.asarray(self.model_.transform(self.prepare(new, subject)))

    def transform_orthogonal(self, new: New, subject: ArrayLike | None = None) -> Array:
        """The orthogonal scores of an OPLS model."""
        return np.asarray(self.model_.transform_orthogonal(self.prepare(new, subject)))


@dataclass(frozen=True)
class Reported:
    """One arm on all the samples.

    Attributes:
        model: None if no feature reached it.
        selected: The features that it selects. One that shows no selection uses, and so selects, all it is given.
        r2y: The share of y that it fits.
        q2_apparent: Its Q2 when features, counts and the penalty are chosen, and X is scaled, before the folds.
    """

    model: FittedModel | None
    selected: pd.Index
    r2y: float = 0.0
    q2_apparent: float = np.nan
    n_components: float = np.nan

    @property
    def estimator(self) -> Any:
        return None if self.model is None else self.model.model_


def report_arm(recipe_arms: RecipeArms, name: str) -> Reported:
    """Fit an arm with its own engine."""
    arm, fold = recipe_arms.arms[name], recipe_arms.screened.fold
    data, used = fold.data, arm.preselection.features(recipe_arms.screened)[0]
    if not used.any():
        return Reported(None, data.names[used])
    rows = Rows(data, fold.X[:, used], fold.rows, data.names[used])
    learner = EstimatorLearner(arm.estimator, recipe_arms.seed, resampling=False)
    with arm.named_in_errors():
        model = learner.fit_rows(rows, data.y)
        fitted, numbers = learner.predict_rows(model, rows, data.y, rows)[0], data.outcome.numbers
    chosen = None if arm.preselection.is_selection else selected_by(model, rows.names)
    has_q2, own_fold = Q2 in data.outcome.metrics, replace(fold, X=rows.X, data=replace(data, names=rows.names))
    return Reported(
        model=_with_preparation(model, recipe_arms.procedure, rows.names),
        selected=rows.names if chosen is None else rows.names[chosen],
        r2y=float(q2(fitted, numbers, numbers)) if has_q2 else np.nan,
        q2_apparent=arm.apparent_q2(model, own_fold) if has_q2 else np.nan,
        n_components=count_components(model),
    )


def _with_preparation(model: BaseEstimator, procedure: FoldProcedure, features: pd.Index) -> FittedModel:
    data = procedure.data
    complete = FoldPreprocessor(procedure.prepared, data.names).fit(data.X, data.ids).complete(data.X, data.ids)
    trained_on = replace(data, X=complete[:, data.names.isin(features)], names=features)
    adjustment = procedure.adjustment(trained_on.X, np.arange(len(data.X)))
    pipeline = Pipeline.fit(procedure.prepared, data.ids, features, among=data.names)
    return FittedModel(model, pipeline, adjustment, trained_on, paired=procedure.within_subjects)
