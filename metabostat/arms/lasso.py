"""The LASSO as an arm, for each kind of outcome."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from metabostat.arms.base import Arm, ArmSettings, MarkerColumn, engine_words
from metabostat.arms.fold import Fold, Learner, Predictions, Split
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.core.outcome import Classes, Quantities, TwoClasses
from metabostat.design.dataset import Dataset
from metabostat.featurewise.survival import SurvivalTimes
from metabostat.kernels.lasso import Family
from metabostat.kernels.scaling import has_gaps
from metabostat.models.inputs import LabelledArray, require_complete
from metabostat.models.lasso.estimators import (
    LassoCox,
    LassoLinear,
    LassoLogistic,
    LassoMultinomial,
    PenalisedModel,
)
from metabostat.models.lasso.fitting import fit_lasso, fit_standardised

MODELS: dict[type, type[PenalisedModel]] = {
    TwoClasses: LassoLogistic,
    Classes: LassoMultinomial,
    SurvivalTimes: LassoCox,
    Quantities: LassoLinear,
}


def lasso_arm(settings: ArmSettings) -> "LassoArm":
    """The LASSO that suits the outcome, with the settings of the comparison's `lasso=`."""
    model = settings.choose("The LASSO", MODELS)(random_state=settings.random_state)
    if settings.lasso is not None:
        if not isinstance(settings.lasso, PenalisedModel):
            raise InputError(
                f"lasso must be an ms.LassoLogistic, ms.LassoLinear, ms.LassoMultinomial or ms.LassoCox; "
                f"got {settings.lasso!r}. Other models go in arms."
            )
        given = settings.lasso.get_params()
        model.set_params(**{name: given[name] for name in given.keys() & model.get_params().keys()})
    if settings.engine != "auto":
        model.set_params(engine=settings.engine)
    return LassoArm(model, title="LASSO", family="lasso")


@dataclass(frozen=True)
class LassoArm(Arm):
    """A LASSO, ridge or elastic net of metabostat's own."""

    bootstrapped: ClassVar[bool] = True

    def learner(self, data: Dataset, random_state: int | None) -> Learner:
        suits = type(self.estimator) is MODELS.get(type(data.outcome))
        several_quantities = data.outcome.classes is None and data.outcome.n_responses > 1
        if suits and not several_quantities and isinstance(self.estimator.cv, Integral):
            return LassoLearner(self.estimator)
        return super().learner(data, random_state)

    def apparent_q2(self, model: BaseEstimator, fold: Fold) -> float:
        """The penalty is tuned on all rows, and then judged on the folds that tuned it."""
        data, folds = replace(fold.data, X=fold.X), fold.own_folds(model, fold.y[0])
        fixed = clone(model).set_params(penalty=model.penalty_, l2_penalty=model.l2_penalty_, engine="native")
        learner, numbers = LassoArm(fixed).learner(data, None), data.outcome.numbers
        errors = np.empty_like(numbers)
        for held in folds == np.unique(folds)[:, None]:
            errors[held] = learner.fit(Fold.of(data, Split(held, fold.y)), None).predicted[0] - numbers[held]
        return float(1 - ((errors**2).mean(axis=0) / numbers.var(axis=0)).mean())

    def marker_columns(self, name: str, model: BaseEstimator | None) -> list[MarkerColumn]:
        """The standardised coefficient (for several groups, the largest in size), and the identical features."""
        if model is None:
            return []
        by_class = pd.DataFrame(model.standardised_coef_)
        largest = by_class.to_numpy()[np.arange(len(by_class)), by_class.abs().to_numpy().argmax(axis=1)]
        twins = {one: "; ".join(other for other in each if other != one) for each in model.twins_ for one in each}
        return [
            MarkerColumn(f"{name}_coef", f"{self.title} coefficient", pd.Series(largest, by_class.index)),
            MarkerColumn(
                "identical_to", "Identical to", pd.Series(twins, dtype=str).reindex(by_class.index, fill_value="")
            ),
        ]

    def describe(self, model: BaseEstimator | None) -> str:
        if self.sentence or model is None:
            return super().describe(model)
        is_cox = model.family is Family.COX
        regression = "Cox" if is_cox else model.family.name.lower()
        engine = engine_words(model, "R's glmnet" if regression == "multinomial" else "R's penalized [@penalized]")
        folds = f"at most {model.cv}-fold " if isinstance(model.cv, Integral) else ""
        measure = "squared error" if regression == "linear" else "partial likelihood" if is_cox else "likelihood"
        criteria = {"cv": f"{folds}cross-validated {measure}", "aic": "AIC", "optl1": "penalized's optL1"}
        tuned = f"tuned by {criteria[model.criterion]}" if model.penalty is None else "fixed"
        ridge = f", with a ridge penalty of {model.l2_penalty_:.3g}" if model.l2_penalty_ else ""
        text = (
            f"LASSO {regression} regression [@lasso] was fitted to standardised features by {engine}; its penalty was "
            f"{tuned} (λ = {model.penalty_:.3g} in all samples){ridge}."
        )
        if model.penalty is None and model.criterion == "cv" and model.stop_early:
            worse = "1%" if is_cox else "10%"
            text += f" The search ended once the criterion was five penalties past its best and {worse} worse."
        if model.engine_ != self.estimator.settings(resampling=True).engine:
            text += " The search for the penalty and the refits within resampling used the native engine."
        return text

    def native(self) -> Self:
        arm = self.with_parameters(engine="native")
        return arm.with_parameters(criterion="cv") if arm.estimator.criterion == "optl1" else arm


class LassoLearner(Learner):
    """A penalised regression without the estimator's checks and labels. A batch shares its standardised features."""

    def __init__(self, model: PenalisedModel) -> None:
        self.model, self.settings = model, model.settings(resampling=True)

    def batch_size(self, data: Dataset) -> int:
        return int(np.clip(2e7 // data.X.size, 5, 50))

    def fit(self, fold: Fold, masks: Array | None) -> Predictions:
        self._refuse_gaps(fold)
        found, n, responses = fold.blank(), fold.n_train, self._responses(fold)
        for labellings, used in fold.by_features(masks):
            X = fold.X if used.all() else fold.X.compress(used, axis=1)
            features = self.settings.features(X[:n])
            for b in labellings[np.ptp(fold.numbers[labellings], axis=1).any(axis=1)]:
                fit = fit_standardised(features, responses[b], self.settings, self._tuning_folds(fold, fold.y[b]))
                found.predicted[b] = found.score[b] = fit.expected(X[n:])
                if self.settings.family is Family.LOGISTIC:  # the log-odds still rank where probabilities reach 1
                    found.score[b] = fit.predictor(X[n:])
                if found.selected is not None:
                    found.selected[b, used] = fit.selected
        return found

    def selected_in_resample(self, data: Dataset, copies: Array) -> Array:
        rows = np.flatnonzero(copies)
        fold = Fold(data, data.X[rows], rows, data.y[None, rows])
        self._refuse_gaps(fold)
        folds = self._tuning_folds(fold, fold.y[0])
        return fit_lasso(fold.X, self._responses(fold)[0], self.settings, folds, copies[rows]).selected

    def _responses(self, fold: Fold) -> Array:
        return fold.y if self.settings.family is Family.COX else fold.numbers

    def _refuse_gaps(self, fold: Fold) -> None:
        if has_gaps(fold.X):
            require_complete(
                LabelledArray(fold.X, fold.data.ids[fold.rows], fold.data.names), type(self.model).__name__
            )

    def _tuning_folds(self, fold: Fold, y: Array) -> Array | None:
        return fold.own_folds(self.model, y) if self.settings.needs_folds else None
