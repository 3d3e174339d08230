"""Fit a model in one fold, for a batch of labellings. The fast learners are tested equal to the plain one."""

from dataclasses import dataclass
from inspect import signature
from numbers import Integral
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import clone, is_regressor
from sklearn.model_selection import PredefinedSplit, check_cv
from sklearn.pipeline import Pipeline

from metabostat.arms.selection import VIP_LIMIT, final_step, selected_by
from metabostat.core import splits
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_choice, check_count, listed
from metabostat.kernels import pls1_batch
from metabostat.kernels.counts import simplest_near_best
from metabostat.kernels.scaling import SCALINGS
from metabostat.models.lasso.fitting import fit_lasso
from metabostat.models.lasso.logistic import LassoLogistic
from metabostat.models.latent.base import Classifier
from metabostat.models.latent.opls import OPLS, OPLSDA
from metabostat.models.latent.pls import PLS, PLSDA
from metabostat.resampling.data import Data


@dataclass(frozen=True)
class Fold:
    """One split of the rows, with the labellings to fit.

    Attributes:
        data: The problem. Its own X and y are not used.
        X: The training rows, then the test rows.
        rows: Their positions in `data`.
        y: Labellings × training rows (× responses, for quantities).
        inner: Tuning folds of the training rows that suit every labelling, or None for the model's own.
        select: Whether to report the selected features.
    """

    data: Data
    X: Array
    rows: Array
    y: Array
    inner: Array | None = None
    select: bool = False

    @property
    def n_train(self) -> int:
        return self.y.shape[1]

    @property
    def units(self) -> Array:
        return self.data.units[self.rows[: self.n_train]]

    def own_folds(self, model: Any, y: Array) -> Array:
        """The tuning folds that `model.fit` would draw for these training rows."""
        codes = None if self.data.classes is None or is_regressor(model) else y
        return splits.partitions(model.cv, None, codes, self.units, model.random_state)[0]

    def blank(self) -> "Outcome":
        """What a model without features predicts: the training mean."""
        mean = self.data.as_numbers(self.y).mean(axis=1, keepdims=True)
        predicted = np.repeat(mean, len(self.X) - self.n_train, axis=1)
        selected = np.zeros((len(self.y), self.X.shape[1]), dtype=bool) if self.select else None
        return Outcome(predicted, predicted.copy(), selected, np.full(len(self.y), np.nan))


@dataclass
class Outcome:
    """A learner's answer for each labelling.

    Attributes:
        predicted: Labellings × test rows × responses, on the scale of y (0 to 1 for classes).
        score: The same shape: what samples are ranked by, for the AUC.
        selected: Labellings × features, or None if not asked for or not known.
        n_components: The count of a latent-variable model, else NaN.
    """

    predicted: Array
    score: Array
    selected: Array | None
    n_components: Array


class Learner(Protocol):
    def fit(self, fold: Fold, masks: Array | None) -> Outcome:
        """Fit each labelling on its own features: `masks` is labellings × features, or None for all."""
        ...


def learner_for(model: Any, data: Data, random_state: int | None, has_gaps: bool = False) -> Learner:
    """The fastest learner that gives this model's results."""
    if not has_gaps and isinstance(getattr(model, "cv", None), Integral) and data.n_responses == 1:
        if type(model) is LassoLogistic and data.binary:
            return LassoLearner(model)
        if type(model) in (PLS, PLSDA, OPLS, OPLSDA) and model.engine == "native" and model.scaling != "none":
            return PLSLearner(model)
    return EstimatorLearner(model, random_state)


class PLSLearner:
    """Single-response PLS and OPLS, for all labellings at once."""

    def __init__(self, model: Any) -> None:
        check_choice("scaling", model.scaling, SCALINGS)
        self.model, self.orthogonal = model, isinstance(model, OPLS | OPLSDA)
        kind = "orthogonal" if self.orthogonal else "components"
        self.tuned = getattr(model, f"n_{kind}") is None
        name = f"max_{kind}" if self.tuned else f"n_{kind}"
        check_count(name, getattr(model, name), 0 if self.orthogonal else 1)
        self.largest = int(getattr(model, name)) + self.orthogonal

    def fit(self, fold: Fold, masks: Array | None) -> Outcome:
        X, used = fold.X, slice(None) if masks is None else masks.any(axis=0)
        outcome, Y = fold.blank(), fold.data.as_numbers(fold.y)[:, :, 0]
        if masks is not None:
            X, masks = X[:, used], masks[:, used]
        if not X.shape[1]:
            return outcome
        counts = self._tune(fold, X, Y, masks) if self.tuned else np.full(len(Y), self.largest)
        gram, fits = self.path(X, Y, masks, counts.max())
        outcome.predicted = outcome.score = fits[counts - 1, np.arange(len(Y)), fold.n_train :, None]
        outcome.n_components = counts.astype(float)
        if outcome.selected is not None:
            outcome.selected[:, used] = self.vip(gram, Y, fits, counts) > VIP_LIMIT
        return outcome

    def path(self, X: Array, Y: Array, masks: Array | None, count: int) -> tuple[pls1_batch.ScaledGram, Array]:
        gram = pls1_batch.ScaledGram(X, Y.shape[1], self.model.scaling, masks, len(Y) * count)
        return gram, pls1_batch.pls1_fits(gram, Y, count)

    def vip(self, gram: pls1_batch.ScaledGram, Y: Array, fits: Array, counts: Array) -> Array:
        """Each labelling's VIP at its own component count."""
        up_to_count = np.minimum(np.arange(len(fits))[:, None], counts - 1)
        fits = fits[up_to_count, np.arange(len(Y)), : Y.shape[1]]
        if self.orthogonal:
            return pls1_batch.loading_vip(gram, fits[-1])
        return pls1_batch.weight_vip(gram, Y, fits)

    def _tune(self, fold: Fold, X: Array, Y: Array, masks: Array | None) -> Array:
        inner = fold.own_folds(self.model, fold.y[0]) if fold.inner is None else fold.inner
        press = np.zeros((self.largest, len(Y)))
        for label in np.unique(inner):
            train, test = np.flatnonzero(inner != label), np.flatnonzero(inner == label)
            if len(train):
                fits = self.path(X[np.append(train, test)], Y[:, train], masks, self.largest)[1]
                press += ((fits[:, :, len(train) :] - Y[:, test]) ** 2).sum(axis=2)
        return simplest_near_best(1 - press / np.maximum(Y.var(axis=1) * Y.shape[1], 1e-300)) + 1


class LassoLearner:
    """The LASSO without the estimator's checks, labels and path."""

    def __init__(self, model: LassoLogistic) -> None:
        self.model, self.settings = model, model.settings(resampling=True)

    def fit(self, fold: Fold, masks: Array | None) -> Outcome:
        outcome, n = fold.blank(), fold.n_train
        for b, y in enumerate(fold.y):
            used = slice(None) if masks is None or masks[b].all() else masks[b]
            X = fold.X[:, used]
            if X.shape[1] and np.ptp(y):
                folds = fold.own_folds(self.model, y) if self.settings.needs_folds else None
                found = fit_lasso(X[:n], y, self.settings, folds)
                outcome.score[b, :, 0] = X[n:] @ found.coef + found.intercept
                outcome.predicted[b] = expit(outcome.score[b])
                if outcome.selected is not None:
                    outcome.selected[b, used] = found.coef != 0
        return outcome


class EstimatorLearner:
    """Any scikit-learn estimator: a fresh clone for every fit."""

    def __init__(self, model: Any, random_state: int | None, *, resampling: bool = True) -> None:
        self.model = clone(model)
        for name, value in self.model.get_params().items():
            if name.rpartition("__")[2] == "random_state" and value is None:
                self.model.set_params(**{name: random_state})
        for step in (self.model, *self.model.get_params().values()):
            if isinstance(step, LassoLogistic):
                step.engine = step.settings(resampling=resampling).engine

    def fit(self, fold: Fold, masks: Array | None) -> Outcome:
        outcome, n, data = fold.blank(), fold.n_train, fold.data
        for b, y in enumerate(fold.y):
            used = np.ones(fold.X.shape[1], dtype=bool) if masks is None else masks[b]
            if not used.any() or not np.ptp(y, axis=0).any():
                continue
            model = self.fit_rows(data, fold.X[:n, used], fold.rows[:n], y, data.names[used])
            if len(fold.X) > n:
                new = _table(data, fold.X[n:, used], fold.rows[n:], data.names[used])
                outcome.predicted[b], outcome.score[b] = predictions(model, new, data, data.units[fold.rows[n:]])
            outcome.n_components[b] = count_components(model)
            if outcome.selected is not None:
                chosen = selected_by(model, data.names[used])
                if chosen is None:
                    outcome.selected = None
                else:
                    outcome.selected[b, used] = chosen
        return outcome

    def fit_rows(self, data: Data, X: Array, rows: Array, y: Array, names: pd.Index) -> Any:
        """A clone fitted on these rows, and told their subjects if it takes them."""
        target = y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y
        groups = dict.fromkeys(_group_arguments(self.model), data.units[rows])
        model = clone(self.model)
        _weigh_by_code(model, data)
        _tune_by_unit(model, data.units[rows], None if data.classes is None else y)
        return model.fit(_table(data, X, rows, names), target, **groups)


def _weigh_by_code(model: Any, data: Data) -> None:
    """Models are fitted to class codes, so weights given by class label are translated."""
    for name, weights in model.get_params().items():
        if name.endswith("class_weight") and isinstance(weights, dict) and data.classes is not None:
            if unknown := [label for label in weights if label not in list(data.classes)]:
                raise InputError(f"{name} names {listed(unknown)}, but the classes are {listed(data.classes)}.")
            model.set_params(**{name: {code: weights.get(label, 1) for code, label in enumerate(data.classes)}})


def _tune_by_unit(model: Any, units: Array, classes: Array | None) -> None:
    """Give searches such as GridSearchCV as many folds as they had, but with each unit's rows in one."""
    if len(np.unique(units)) == len(units):
        return
    for step in [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]:
        if hasattr(step, "cv") and not _group_arguments(step):
            n_folds = max(check_cv(step.cv).get_n_splits(units), 2)
            folds = splits.stratified_folds(units, classes, n_folds, splits.generator(0, "search"))
            step.set_params(cv=PredefinedSplit(folds))


def _table(data: Data, X: Array, rows: Array, names: pd.Index) -> Any:
    return pd.DataFrame(X, data.ids[rows], names, copy=False) if data.labelled else X


def _group_arguments(model: Any) -> list[str]:
    """The names under which `model.fit` takes the subject of each row."""
    if isinstance(model, Pipeline):
        steps = [(name, step) for name, step in model.steps if hasattr(step, "fit")]
        return [f"{name}__{argument}" for name, step in steps for argument in _group_arguments(step)]
    by_group = "Group" in type(getattr(model, "cv", None)).__name__
    return ["groups"] if by_group or "groups" in signature(model.fit).parameters else []


def predictions(model: Any, X: Any, data: Data, units: Array) -> tuple[Array, Array]:
    """Rows × responses on the scale of y, and the scores to rank by."""
    last = model[-1] if isinstance(model, Pipeline) else model
    groups = {"groups": units} if "groups" in signature(last.predict).parameters else {}

    def ask(method: str) -> Array:
        return np.asarray(getattr(model, method)(X, **groups)).reshape(len(units), -1)

    if is_regressor(model):
        predicted = ask("predict")
    elif isinstance(final_step(model), Classifier):
        predicted = ask("decision_function") + 0.5 * data.binary
    elif hasattr(model, "predict_proba"):
        predicted = ask("predict_proba")[:, -data.n_responses :]
    else:
        predicted = data.as_numbers(ask("predict")[:, 0].astype(int))
        return predicted, ask("decision_function") if hasattr(model, "decision_function") else predicted
    return predicted, predicted


def count_components(model: Any) -> float:
    """The number of components of a latent-variable model, orthogonal ones included; NaN for any other."""
    last = final_step(model)
    if isinstance(last, OPLS | OPLSDA):
        return last.n_orthogonal_ + 1
    return last.n_components_ if hasattr(last, "vip_") else np.nan
