"""The LASSO as an arm, for each kind of outcome."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import clone

import metabostat as ms
from metabostat.arms.base import Arm, ArmSettings, MarkerColumn, engine_words
from metabostat.arms.fold import Fold, Learner, Predictions, Split
from metabostat.core.arrays import Array
from metabostat.core.dataset import Dataset
from metabostat.core.errors import InputError
from metabostat.core.outcome import QUANTITY, SEVERAL_GROUPS, TWO_GROUPS
from metabostat.models.lasso.fitting import fit_lasso
from metabostat.models.lasso.logistic import LassoLogistic

MODELS = {TWO_GROUPS: "LassoLogistic", SEVERAL_GROUPS: "LassoMultinomial", QUANTITY: "LassoLinear"}
_REGRESSIONS = {"LassoLogistic": "logistic", "LassoMultinomial": "multinomial", "LassoLinear": "linear"}


def lasso_arm(settings: ArmSettings) -> "LassoArm":
    """The LASSO that suits the outcome, with the settings of the comparison's `lasso=`."""
    model = getattr(ms, MODELS[settings.kind])(random_state=settings.random_state)
    if settings.lasso is not None:
        if type(settings.lasso).__name__ not in _REGRESSIONS:
            raise InputError(f"lasso must be an ms.LassoLogistic; got {settings.lasso!r}. Other models go in arms.")
        model.set_params(**{name: value for name, value in settings.lasso.get_params().items() if hasattr(model, name)})
    if settings.engine != "auto":
        model.set_params(engine=settings.engine)
    return LassoArm(model, title="LASSO", family="lasso")


@dataclass(frozen=True)
class LassoArm(Arm):
    """A LASSO, ridge or elastic net of metabostat's own."""

    bootstrapped: ClassVar[bool] = True

    def learner(self, data: Dataset, random_state: int | None) -> Learner:
        is_logistic = isinstance(self.estimator, LassoLogistic) and data.outcome.kind == TWO_GROUPS
        if is_logistic and isinstance(self.estimator.cv, Integral) and not data.has_gaps:
            return LassoLearner(self.estimator)
        return super().learner(data, random_state)

    def apparent_q2(self, model: Any, fold: Fold) -> float:
        """The penalty is tuned on all rows, and then judged on the folds that tuned it."""
        data, folds = replace(fold.data, X=fold.X), fold.own_folds(model, fold.y[0])
        fixed = clone(model).set_params(penalty=model.penalty_, l2_penalty=model.l2_penalty_, engine="native")
        learner, numbers = LassoArm(fixed).learner(data, None), data.outcome.numbers
        errors = np.empty_like(numbers)
        for held in folds == np.unique(folds)[:, None]:
            errors[held] = learner.fit(Fold.of(data, Split(held, fold.y)), None).predicted[0] - numbers[held]
        return float(1 - ((errors**2).mean(axis=0) / numbers.var(axis=0)).mean())

    def marker_columns(self, name: str, model: Any) -> list[MarkerColumn]:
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

    def describe(self, model: Any) -> str:
        if self.sentence or model is None:
            return super().describe(model)
        regression = _REGRESSIONS[type(model).__name__]
        engine = engine_words(model, "R's glmnet" if regression == "multinomial" else "R's penalized [@penalized]")
        folds = f"at most {model.cv}-fold " if isinstance(model.cv, Integral) else ""
        criteria = {"cv": f"{folds}cross-validated likelihood", "aic": "AIC", "optl1": "penalized's optL1"}
        tuned = f"tuned by {criteria[getattr(model, 'criterion', 'cv')]}" if model.penalty is None else "fixed"
        ridge = f", with a ridge penalty of {model.l2_penalty_:.3g}" if model.l2_penalty_ else ""
        text = (
            f"LASSO {regression} regression [@lasso] was fitted to standardised features by {engine}; its penalty was "
            f"{tuned} (λ = {model.penalty_:.3g} in all samples){ridge}."
        )
        if model.engine_ != self.estimator.settings(resampling=True).engine:
            text += " Refits within resampling used the native engine."
        return text

    def native(self) -> Self:
        arm = self.with_parameters(engine="native")
        return arm.with_parameters(criterion="cv") if getattr(arm.estimator, "criterion", "") == "optl1" else arm


class LassoLearner(Learner):
    """The logistic LASSO without the estimator's checks, labels and path."""

    def __init__(self, model: LassoLogistic) -> None:
        self.model, self.settings = model, model.settings(resampling=True)
        self.releases_gil = self.settings.engine == "native"

    def fit(self, fold: Fold, masks: Array | None) -> Predictions:
        found, n = fold.blank(), fold.n_train
        for b, y in enumerate(fold.y):
            used = slice(None) if masks is None or masks[b].all() else masks[b]
            X = fold.X[:, used]
            if X.shape[1] and np.ptp(y):
                fit = fit_lasso(X[:n], y, self.settings, self._tuning_folds(fold, y))
                found.score[b, :, 0] = X[n:] @ fit.coef + fit.intercept
                found.predicted[b] = expit(found.score[b])
                if found.selected is not None:
                    found.selected[b, used] = fit.coef != 0
        return found

    def selected_in_resample(self, data: Dataset, copies: Array) -> Array:
        rows = np.flatnonzero(copies)
        fold = Fold(data, data.X[rows], rows, data.y[None, rows])
        return fit_lasso(fold.X, fold.y[0], self.settings, self._tuning_folds(fold, fold.y[0]), copies[rows]).coef != 0

    def _tuning_folds(self, fold: Fold, y: Array) -> Array | None:
        return fold.own_folds(self.model, y) if self.settings.needs_folds else None
