"""The plain learner: any scikit-learn estimator, as a fresh clone for every fit, and the features that it selects."""

import warnings
from inspect import signature

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, check_cv
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from metabostat import r
from metabostat.arms.fold import Fold, Learner, Predictions
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.outcome import likeliest_class
from metabostat.design import splits
from metabostat.design.dataset import Dataset
from metabostat.featurewise.survival import SurvivalTimes
from metabostat.models.latent.base import LatentClassifier

VIP_LIMIT = 1 - 1e-9
"""VIP > 1, less rounding: the only feature of a model has a VIP of exactly 1, and is selected."""
_CALIBRATION_FOLDS = 3


class EstimatorLearner(Learner):
    """Any estimator. An unseeded one gets the analysis's seed, and the engine "auto" is that of resampling."""

    def __init__(self, model: BaseEstimator, random_state: int | None, *, resampling: bool = True) -> None:
        self.model = clone(model)
        for name, value in self.model.get_params().items():
            if name.rpartition("__")[2] == "random_state" and value is None:
                self.model.set_params(**{name: random_state})
        for step in (self.model, *self.model.get_params().values()) if resampling else ():
            if getattr(step, "engine", None) == "auto" and hasattr(step, "settings"):
                step.engine = step.settings(resampling=True).engine

    def fit(self, fold: Fold, masks: Array | None) -> Predictions:
        found, n, data = fold.blank(), fold.n_train, fold.data
        called = found.classes
        for b, y in enumerate(fold.y):
            used = np.ones(fold.X.shape[1], dtype=bool) if masks is None else masks[b]
            if not used.any() or not np.ptp(y, axis=0).any():
                continue
            training = Rows(data, fold.X[:n, used], fold.train, data.names[used])
            model = self.fit_rows(training, y, classify=fold.classify)
            if len(fold.X) > n:
                new = Rows(data, fold.X[n:, used], fold.rows[n:], training.names)
                found.predicted[b], found.score[b] = self.predict_rows(model, training, y, new)
                if fold.classify:
                    called[b] = _calls(model, new, found.predicted[b])
            found.n_components[b] = count_components(model)
            if found.selected is not None:
                chosen = selected_by(model, training.names)
                if chosen is None:
                    found.selected = None
                else:
                    found.selected[b, used] = chosen
        found.called = called
        return found

    def fit_rows(self, rows: "Rows", y: Array, *, classify: bool = True) -> BaseEstimator:
        """A clone fitted on these rows, and told their subjects if it takes them."""
        outcome, model = rows.data.outcome, clone(self.model)
        groups = dict.fromkeys(_group_arguments(self.model), rows.units)
        _tell_classes(model, outcome.classes)
        if not classify:  # a balanced rule costs a cross-validation, and no class will be called
            model.set_params(**{name: "indicator" for name in model.get_params() if name.endswith("class_rule")})
        _tune_by_unit(model, rows, y)
        takes_a_quantity = is_regressor(model) and not isinstance(final_step(model), r.Regressor)
        if isinstance(outcome, SurvivalTimes) and takes_a_quantity:
            y = outcome.as_numbers(y)
        return model.fit(rows.table, outcome.target(y), **groups)

    def predict_rows(self, model: BaseEstimator, training: "Rows", y: Array, new: "Rows") -> tuple[Array, Array]:
        """New rows × responses on the scale of y, and the scores to rank them by."""
        outcome = new.data.outcome
        if is_regressor(model) or outcome.classes is None:
            predicted = new.ask(model, "predict")
        elif isinstance(final_step(model), LatentClassifier):
            predicted = new.ask(model, "decision_function") + (0.5 if outcome.n_responses == 1 else 0.0)
            if hasattr(model, "class_scores"):
                return predicted, new.ask(model, "class_scores")
        elif hasattr(model, "predict_responses"):
            predicted = new.ask(model, "predict_responses")
        elif hasattr(model, "predict_proba"):
            predicted = new.ask(model, "predict_proba")[:, -outcome.n_responses :]
        else:
            score = _scores(model, new)
            return self._calibration(model, training, y).predict_proba(score)[:, -outcome.n_responses :], score
        return predicted, predicted

    def _calibration(self, model: BaseEstimator, training: "Rows", y: Array) -> BaseEstimator:
        """Probabilities for a classifier that has none: a logistic curve through its inner held-out scores."""
        scores = _scores(model, training)
        folds = splits.stratified_folds(training.units, y, _CALIBRATION_FOLDS, splits.generator(0, "calibration"))
        for label in np.unique(folds):
            held = folds == label
            if len(np.unique(y[~held])) == len(np.unique(y)):
                scores[held] = _scores(self.fit_rows(training.take(~held), y[~held]), training.take(held))
        return make_pipeline(StandardScaler(), LogisticRegression()).fit(scores, y)


class Rows:
    """Some rows and features of a dataset, with the values that a model is given."""

    def __init__(self, data: Dataset, X: Array, positions: Array, names: pd.Index) -> None:
        self.data, self.X, self.positions, self.names = data, X, positions, names
        self.units = data.units[positions]
        self.table = pd.DataFrame(X, data.ids[positions], names, copy=False) if data.labelled else X

    def take(self, mask: Array) -> "Rows":
        return Rows(self.data, self.X[mask], self.positions[mask], self.names)

    def ask(self, model: BaseEstimator, method: str) -> Array:
        """One of a fitted model's answers for these rows, as rows × columns."""
        last = model[-1] if isinstance(model, Pipeline) else model
        groups = {"groups": self.units} if "groups" in signature(last.predict).parameters else {}
        return np.array(getattr(model, method)(self.table, **groups), dtype=float).reshape(len(self.X), -1)


def _scores(model: BaseEstimator, rows: Rows) -> Array:
    if hasattr(model, "decision_function"):
        return rows.ask(model, "decision_function")
    return rows.data.outcome.as_numbers(rows.ask(model, "predict")[:, 0].astype(int))


def _calls(model: BaseEstimator, rows: Rows, predicted: Array) -> Array:
    if is_regressor(model) or rows.data.outcome.classes is None:
        return likeliest_class(predicted)
    return rows.ask(model, "predict")[:, 0].astype(int)


def _tell_classes(model: BaseEstimator, classes: Array | None) -> None:
    """Models are fitted to class codes, so weights given by class label are translated, and R is told the labels."""
    for name, weights in model.get_params().items():
        if name.endswith("level_names") and classes is not None:
            model.set_params(**{name: list(map(str, classes))})
        if name.endswith("class_weight") and isinstance(weights, dict) and classes is not None:
            by_text = {str(label): weight for label, weight in weights.items()}
            if unknown := by_text.keys() - set(map(str, classes)):
                raise InputError(f"{name} names {listed(sorted(unknown))}, but the classes are {listed(classes)}.")
            model.set_params(**{name: {code: by_text.get(str(label), 1) for code, label in enumerate(classes)}})


def _tune_by_unit(model: BaseEstimator, rows: Rows, y: Array) -> None:
    """Give searches such as GridSearchCV folds that keep each unit whole: their own if they do, or as many."""
    has_repeats = len(np.unique(rows.units)) < len(rows.units)
    for step in [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]:
        if not hasattr(step, "cv") or _group_arguments(step):
            continue
        if hasattr(step.cv, "split"):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The groups parameter is ignored")
                own = list(step.cv.split(rows.X, rows.data.outcome.target(y), rows.units))
            step.set_params(cv=own)
            if not any(np.isin(rows.units[test], rows.units[train]).any() for train, test in own):
                continue
        if has_repeats:
            n_folds, strata = max(check_cv(step.cv).get_n_splits(), 2), rows.data.outcome.strata(y)
            folds = splits.stratified_folds(rows.units, strata, n_folds, splits.generator(0, "search"))
            step.set_params(cv=PredefinedSplit(folds))


def _group_arguments(model: BaseEstimator) -> list[str]:
    """The names under which `model.fit` takes the subject of each row."""
    if isinstance(model, Pipeline):
        steps = [(name, step) for name, step in model.steps if hasattr(step, "fit")]
        return [f"{name}__{argument}" for name, step in steps for argument in _group_arguments(step)]
    return ["groups"] if "groups" in signature(model.fit).parameters else []


def final_step(model: BaseEstimator) -> BaseEstimator:
    """The estimator that predicts, inside any pipeline, parameter search or multilevel wrapper."""
    while True:
        inner = [vars(model).get(name) for name in ("best_estimator_", "model_")]
        if isinstance(model, Pipeline):
            model = model[-1]
        elif any(each is not None for each in inner):
            model = next(each for each in inner if each is not None)
        else:
            return model


def selected_by(model: BaseEstimator, names: pd.Index) -> Array | None:
    """A mask over `names`: what passed each selecting step, and then has a VIP above 1 or a non-zero coefficient.

    None if the model shows no selection, or mixes features so that it cannot be traced.
    """
    model = vars(model).get("best_estimator_", model)
    before = model[:-1] if isinstance(model, Pipeline) and len(model) > 1 else None
    own = _own_selection(final_step(model))
    if before is None:
        return own
    if not all(hasattr(step, "get_feature_names_out") for _, step in before.steps if step not in (None, "passthrough")):
        return own if own is not None and len(own) == len(names) else None
    text = names.astype(str).to_numpy(dtype=object)
    passed = pd.Index(before.get_feature_names_out(text))
    if not passed.isin(text).all() or (own is None and len(passed) == len(names)):
        return None
    return pd.Index(text).isin(passed if own is None else passed[own])


def _own_selection(model: BaseEstimator) -> Array | None:
    if hasattr(model, "get_support"):
        return np.asarray(model.get_support())
    if hasattr(model, "vip_"):
        return np.asarray(model.vip_) > VIP_LIMIT
    if isinstance(getattr(model, "coef_", None), pd.DataFrame):  # ours have the features in rows
        return model.coef_.to_numpy().any(axis=1)
    if hasattr(model, "coef_"):
        return np.atleast_2d(np.asarray(model.coef_)).any(axis=0)
    return None


def count_components(model: BaseEstimator) -> float:
    """The number of components of a latent-variable model, orthogonal ones included; NaN for any other."""
    last = final_step(model)
    if hasattr(last, "n_orthogonal_"):
        return last.n_orthogonal_ + 1
    return last.n_components_ if hasattr(last, "vip_") else np.nan
