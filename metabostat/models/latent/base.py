"""What the latent-variable estimators share: labelled input, tuning, and the linear model of Y."""

from collections.abc import Callable, Sequence, Sized
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_choice, check_count, listed
from metabostat.design import splits
from metabostat.design.splits import Folds
from metabostat.kernels import importance, nipals
from metabostat.kernels.nipals import Component
from metabostat.kernels.scaling import Scaling
from metabostat.models.inputs import (
    CodedResponse,
    LabelledArray,
    LabelledClassifier,
    LabelledModel,
    LabelledRegressor,
    comparable_rows,
    held_out_masks,
    read_table,
)
from metabostat.models.latent.class_rules import CLASS_RULES, ClassRule, balanced_rule, needs_learning
from metabostat.r import require, ropls

_RULE_FOLDS = 7
"""For the class rule, where `cv` does not suit the table."""

Path = Callable[[Array, Array, Array], Array]
"""Scaled training X and Y and scaled new rows in; scaled predictions out, candidates × rows × responses."""
HeldOut = tuple[Array, Array]
"""Rows, and the chosen model's predictions for them when they were held out."""


def component_names(prefix: str, count: int) -> pd.Index:
    """The labels p1, p2, ... or o1, o2, ..."""
    return pd.Index([f"{prefix}{number}" for number in range(1, count + 1)], dtype=str)


class CrossValidation:
    """Held-out predictions of every candidate model, with the scaling of X and Y and the components refitted per fold.

    Attributes:
        rows: The held-out rows, fold after fold.
        predicted: Candidates × those rows × responses, in the units of Y.
    """

    def __init__(self, X: Array, response: CodedResponse, scaling: str, folds: list[Array], path: Path) -> None:
        by_fold = []
        for held in folds:
            training = X[~held]
            x_scale, y_scale = Scaling.of(training, scaling), response.learn_scaling(~held)
            predicted = path(x_scale.apply(training), y_scale.apply(response.values[~held]), x_scale.apply(X[held]))
            by_fold.append(predicted * y_scale.divisor + y_scale.centre)
        self._response, self.predicted = response, np.concatenate(by_fold, axis=1)
        self.rows = np.concatenate([np.flatnonzero(held) for held in folds])

    def q2(self) -> Array:
        """1 − PRESS/SSY of each candidate."""
        Y, overall = self._response.values, self._response.learn_scaling()
        press = np.nansum(((self.predicted - Y[self.rows]) / overall.divisor) ** 2, axis=(1, 2))
        deviations = (Y - np.nanmean(Y, axis=0)) / overall.divisor
        n_repeats = len(self.rows) / len(Y)
        total = np.nansum(deviations[:, ~overall.constant] ** 2) * n_repeats
        return nipals.ratio(total - press, total)


class LatentModel(TransformerMixin, LabelledModel):
    """A model of scaled, labelled features."""

    scaling: str
    scores_: pd.DataFrame

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """The names of the columns that `transform` returns."""
        self._check_fitted()
        return self.scores_.columns.to_numpy(dtype=object)

    def _start(self, X: ArrayLike) -> LabelledArray:
        """Forget any earlier fit, and learn the names and scaling of the features."""
        engine = getattr(self, "engine", "native")
        check_choice("engine", engine, ("native", "r"))
        if engine == "r":
            require("ropls")
        table = self._read_training_rows(X)
        self.engine_, self.notes_ = engine, list[str]()
        self._learn_scaling(table.values)
        return table

    def _learn_scaling(self, values: Array) -> None:
        self._x_scale = Scaling.of(values, self.scaling)
        self.center_, self.scale_, self.constant_ = (pd.Series(part, self._features) for part in self._x_scale)
        if self._x_scale.constant.any():
            self.notes_.append(f"Constant, and so given no weight: {listed(self._features[self._x_scale.constant])}.")

    def _new_rows(self, X: ArrayLike) -> LabelledArray:
        table = self._read_new_rows(X)
        return table._replace(values=self._x_scale.apply(table.values))

    def _run_ropls(self, X: LabelledArray, y: Array | None, **settings: Any) -> dict[str, Any]:
        """Fit the features that vary. ropls scales them itself, unless it lacks the scaling."""
        known, sent = self.scaling in ropls.SCALINGS, ~self._x_scale.constant
        values, scaling = (X.values, self.scaling) if known else (self._x_scale.apply(X.values), "center")
        found = ropls.fit(values[:, sent], y, X.rows, X.columns[sent], scaling=scaling, **settings)
        self.r_object_ = found["r_object"]
        return found

    def largest_count(self, kind: str, minimum: int) -> int:
        """`n_<kind>` or, if that is left to be tuned, `max_<kind>`."""
        name = f"max_{kind}" if getattr(self, f"n_{kind}") is None else f"n_{kind}"
        check_count(name, getattr(self, name), minimum)
        return int(getattr(self, name))

    def _note_cap(self, name: str, asked: int, found: int) -> None:
        if found < asked:
            self.notes_.append(f"{name} was capped at {found}, not {asked}: nothing is left for more to explain.")


class SupervisedModel(LatentModel):
    """Components of X, some of which predict Y. Subclasses extract and describe them."""

    cv: Folds
    random_state: int | None
    _predictive = slice(None)

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the model, and return it.

        Args:
            X: Samples in rows. NaN marks a gap, which NIPALS skips.
            y: The response. A Series or DataFrame is matched to the rows of a DataFrame by ID.
            groups: The subject of each row. Cross-validation keeps a subject's rows in one fold.
        """
        table = self._start(X)
        response = self._read_response(y, X, table.rows)
        self._y_scale = response.learn_scaling()
        if self._y_scale.constant.any():
            self.notes_.append(f"The response is constant in {listed(response.columns[self._y_scale.constant])}.")

        held_out = None
        if self._check_settings():
            _refuse_lone_samples(response)
            folds = held_out_masks(self.cv, X, groups, response.codes, self.random_state)
            validation = CrossValidation(table.values, response, self.scaling, folds, self._path)
            held_out = validation.rows, validation.predicted[self._choose(validation.q2())]
        scaled = table._replace(values=self._x_scale.apply(table.values))
        Y = self._y_scale.apply(response.values)
        self._components = self._extract(scaled.values, Y)
        reported = self._refit_in_r(table, response) if self.engine_ == "r" else {}
        self._describe(scaled, Y, response.columns)
        self._describe_components(scaled, Y)
        for name, values in reported.items():
            setattr(self, name, pd.Series(values, table.columns, name=name.rstrip("_")))
        if response.classes is not None:
            self.y_ = pd.Series(response.classes[response.codes], table.rows)
            self._learn_class_rule(X, groups, response, held_out)
        elif len(response.columns) == 1:
            self.y_ = pd.Series(response.values[:, 0], table.rows)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """The predictive scores of any rows, one column per component."""
        return nipals.project(self._new_rows(X).values, self._components)[:, self._predictive]

    def _read_response(self, y: ArrayLike, X: ArrayLike, rows: pd.Index) -> CodedResponse:
        raise NotImplementedError

    def _check_settings(self) -> bool:
        """Adopt the largest model that the settings allow. Returns whether they leave a choice."""
        raise NotImplementedError

    def _path(self, X: Array, Y: Array, new: Array) -> Array:
        """A `Path` over the candidates, the last of which is the model adopted."""
        raise NotImplementedError

    def _choose(self, q2: Array) -> int:
        """Adopt the best candidate, and return its position."""
        raise NotImplementedError

    def _extract(self, X: Array, Y: Array) -> list[Component]:
        raise NotImplementedError

    def _learn_class_rule(
        self, X: ArrayLike, groups: ArrayLike | None, response: CodedResponse, held_out: HeldOut | None
    ) -> None:
        raise NotImplementedError

    def _describe_components(self, X: LabelledArray, Y: Array) -> None:
        """Set the attributes that are particular to the method."""
        raise NotImplementedError

    def _refit_in_r(self, X: LabelledArray, response: CodedResponse) -> dict[str, Array]:
        """Put ropls' components in place of ours, whose count they keep, and return its VIPs by attribute."""
        predictive = self._components[self._predictive]
        if not any(part.weight.any() for part in predictive):
            self.engine_ = "native"
            self.notes_.append("X and y do not covary, so there was no component for ropls to fit.")
            return {}
        x_sent, y_sent = ~self._x_scale.constant, ~self._y_scale.constant
        settings: dict[str, Any] = {
            "n_components": len(predictive),
            "n_orthogonal": len(self._components) - len(predictive),
        }
        if response.classes is not None:
            y, settings["levels"] = response.codes, [str(label) for label in response.classes]
        else:
            y = (response.values if self.scaling in ropls.SCALINGS else self._y_scale.apply(response.values))[:, y_sent]
        found = self._run_ropls(X, y, **settings)
        self._components = ropls.components(found, x_sent, y_sent)
        if hasattr(self, "n_orthogonal_") and "orthoVipVn" not in found:
            return {}  # without an orthogonal component ropls fits PLS, and reports the other VIP
        slots = {"vip_": "vipVn", "orthogonal_vip_": "orthoVipVn"}
        return {name: ropls.widened(found[slot], x_sent) for name, slot in slots.items() if slot in found}

    def _describe(self, X: LabelledArray, Y: Array, responses: pd.Index) -> None:
        parts = self._components[self._predictive]
        names = component_names("p", len(parts))
        self.scores_ = labelled(parts, "score", X.rows, names)
        self.weights_ = labelled(parts, "weight", X.columns, names)
        self.loadings_ = labelled(parts, "loading", X.columns, names)
        self.y_loadings_ = labelled(parts, "y_loading", responses, names)
        self.r2x_ = float(importance.explained_shares(X.values, self._components, "loading").sum())
        self.r2y_ = float(importance.explained_shares(Y, parts, "y_loading").sum())

        y_loadings = self.y_loadings_.to_numpy().T
        self._y_slopes = y_loadings * self._y_scale.divisor
        rotations = nipals.rotations(self._components, len(X.columns))[:, self._predictive]
        coef = rotations @ self._y_slopes / self._x_scale.divisor[:, None]
        intercept = self._y_scale.centre - self._x_scale.centre @ coef - self._offset()
        ratios = [importance.selectivity_ratio(X.values, fit) for fit in (self.scores_.to_numpy() @ y_loadings).T]
        single = len(responses) == 1
        self.intercept_ = float(intercept[0]) if single else pd.Series(intercept, responses)
        self.coef_, self.selectivity_ratio_ = (
            pd.Series(values[:, 0], X.columns, name=name) if single else pd.DataFrame(values, X.columns, responses)
            for name, values in (("coef", coef), ("selectivity_ratio", np.transpose(ratios)))
        )

    def _offset(self) -> float:
        return 0.0

    def _linear_prediction(self, X: ArrayLike) -> Array:
        scores = nipals.project(self._new_rows(X).values, self._components)[:, self._predictive]
        predicted = scores @ self._y_slopes + self._y_scale.centre - self._offset()
        return predicted[:, 0] if predicted.shape[1] == 1 else predicted


def labelled(components: Sequence[Component], field: str, index: pd.Index, names: pd.Index) -> pd.DataFrame:
    """One field of the components as a table."""
    return pd.DataFrame(nipals.stacked(components, field, len(index)), index, names)


def _refuse_lone_samples(response: CodedResponse) -> None:
    if response.classes is None or response.codes is None:
        return
    if len(lone := response.classes[np.bincount(response.codes) < 2]):
        raise InputError(
            f"The class {listed(lone)} has only 1 sample, so the model cannot be tuned by cross-validation. "
            "Leave that class out, or add samples."
        )


class LatentRegressor(LabelledRegressor, SupervisedModel):
    """A latent-variable model of numeric responses."""

    def predict(self, X: ArrayLike) -> Array:
        """The predicted response in its own units; for complete rows, `X @ coef_ + intercept_`."""
        return self._linear_prediction(X)


class LatentClassifier(LabelledClassifier, SupervisedModel):
    """A latent-variable model of 0/1 class indicators."""

    class_rule: str

    def decision_function(self, X: ArrayLike) -> Array:
        """For two classes, the predicted 0/1 response less 0.5, so that the second class is positive.

        For more, the predicted indicator of each class. For complete rows it is `X @ coef_ + intercept_`.
        """
        return self._linear_prediction(X)

    def predict(self, X: ArrayLike) -> Array:
        """The class of each row, by the `class_rule`."""
        indicators = self._indicators(X)
        return self.classes_[self._rule.calls(indicators)]

    def class_scores(self, X: ArrayLike) -> Array:
        """What to rank rows by, for ROC curves: rows × classes, or one column for the second of two.

        They are the predicted indicators, unless the `class_rule` has put discriminant analysis in their place.
        """
        indicators = self._indicators(X)
        return self._rule.scores(indicators)

    def _learn_class_rule(
        self, X: ArrayLike, groups: ArrayLike | None, response: CodedResponse, held_out: HeldOut | None
    ) -> None:
        check_choice("class_rule", self.class_rule, CLASS_RULES)
        table, codes, self._rule = read_table(X), np.asarray(response.codes), ClassRule()
        if self.class_rule == "balanced" and needs_learning(
            codes, splits.unit_codes(comparable_rows(table, X), groups)
        ):
            if held_out is None:
                # A model with nothing to tune may carry the folds of a larger table, as inside a cross-validation.
                foreign = isinstance(self.cv, Sized) and len(self.cv) != len(codes)
                folds = held_out_masks(_RULE_FOLDS if foreign else self.cv, X, groups, codes, self.random_state)
                validation = CrossValidation(table.values, response, self.scaling, folds, self._path)
                held_out = validation.rows, validation.predicted[-1]
            rows, predicted = held_out
            self._rule = balanced_rule(predicted, codes[rows])
        if len(self.classes_) == 2:
            self.threshold_ = self._rule.threshold - self._offset()

    def _indicators(self, X: ArrayLike) -> Array:
        decision = self.decision_function(X)
        return decision.reshape(len(decision), -1) + self._offset()

    def _offset(self) -> float:
        return 0.5 if len(self.classes_) == 2 else 0.0
