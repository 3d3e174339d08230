"""What the penalised estimators share: labelled input, tuning folds, and the description of a fit."""

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from metabostat import r
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_choice, listed
from metabostat.design import splits
from metabostat.kernels import lasso
from metabostat.kernels.lasso import Family
from metabostat.models.inputs import Response, Table, held_out_masks, read_classes, read_new_rows, read_table
from metabostat.models.lasso.fitting import LassoFit, LassoSettings, fit_lasso


class PenalisedModel(BaseEstimator):
    """A regression on standardised features, with an L1 and an L2 penalty."""

    family: ClassVar[Family]
    r_package: ClassVar[str] = "penalized"
    criterion = "cv"

    def __init__(
        self,
        penalty: float | None = None,
        engine: str = "auto",
        *,
        l2_penalty: float | None = 0.0,
        cv: Any = 5,
        stop_early: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.penalty = penalty
        self.engine = engine
        self.l2_penalty = l2_penalty
        self.cv = cv
        self.stop_early = stop_early
        self.random_state = random_state

    def settings(self, *, resampling: bool = False) -> LassoSettings:
        """The checked settings. In resampling, "auto" means native, unless the criterion exists only in R."""
        check_choice("engine", self.engine, ("auto", "native", "r"))
        engine = self.engine
        if engine == "auto":
            only_r = self.criterion == "optl1" and self.penalty is None
            engine = "r" if only_r or (not resampling and self._prefers_r()) else "native"
        if engine == "r":
            r.require(self.r_package)
        return LassoSettings(
            self.penalty, self.l2_penalty, self.criterion, engine, self.stop_early, self.family, self.engine == "auto"
        )

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the model and return it. `groups` names each row's subject, whose rows stay in one tuning fold."""
        settings = self.settings()
        table = complete(read_table(X, min_rows=2), type(self).__name__)
        response = self._read_response(y, X, table.rows)
        folds = self._folds(X, response, groups) if settings.needs_folds else None
        fit = fit_lasso(table.values, response.values, settings, folds)
        for name in ("feature_names_in_", "tuning_", "path_"):
            self.__dict__.pop(name, None)
        self._training = fit, settings, folds
        self._describe(fit, table, response.columns)
        self.engine_, self._named = settings.engine, isinstance(X, pd.DataFrame)
        return self

    # Solving every penalty exactly takes ten times as long as the fit, so these two wait until they are asked for.
    @cached_property
    def tuning_(self) -> pd.Series | None:
        """The criterion at each penalty tried, or None if none was tuned on a grid."""
        check_is_fitted(self, "coef_")
        fit, settings, folds = self._training
        scores = fit.scores
        if scores is None and folds is not None and settings.criterion == "cv":
            grid = fit.problem.grid()
            scores = lasso.cv_loglik(fit.problem, grid, folds, fit.l2_penalty, stop_early=settings.stop_early)
        if scores is None:
            return None
        index = pd.Index(fit.grid[: len(scores)], name="l2_penalty" if settings.l2_penalty is None else "penalty")
        return self._tuning_curve(pd.Series(scores, index), fit)

    @cached_property
    def path_(self) -> pd.DataFrame:
        """Standardised coefficients of the features that ever enter, down the grid to `penalty_`."""
        check_is_fitted(self, "coef_")
        fit, labels = self._training[0], self.coef_.index
        if self.coef_.ndim == 2:
            labels = pd.MultiIndex.from_product([self.coef_.columns, labels.to_flat_index()])
        steps = fit.problem.steps_to(fit.penalty / fit.problem.y_scale)
        coef = fit.problem.in_units_of_x(lasso.path(fit.problem, steps, fit.l2_penalty))[1]
        path = (coef * self._sd).reshape(len(steps), -1)
        entered, penalties = path.any(axis=0), np.append(steps[:-1] * fit.problem.y_scale, fit.penalty)
        return pd.DataFrame(path[:, entered], pd.Index(penalties, name="penalty"), labels[entered])

    def __getstate__(self) -> dict[str, Any]:
        """A saved model holds its curves, and not the training table."""
        curves = {"tuning_": self.tuning_, "path_": self.path_} if "_training" in vars(self) else {}
        return {name: value for name, value in super().__getstate__().items() if name != "_training"} | curves

    def get_support(self) -> Array:
        """A mask of the features that have a coefficient that is not zero."""
        check_is_fitted(self, "coef_")
        return self.coef_.to_numpy().reshape(len(self.coef_), -1).any(axis=1)

    def _prefers_r(self) -> bool:
        return r.available(self.r_package)

    def _read_response(self, y: Any, X: Any, rows: pd.Index) -> Response:
        raise NotImplementedError

    def _folds(self, X: Any, response: Response, groups: Any) -> Array:
        masks = np.array(held_out_masks(self.cv, X, groups, response.codes, self.random_state))
        if (masks.sum(axis=0) > 1).any():
            raise InputError(f"{type(self).__name__} tunes on one set of folds. Give a cv that is not repeated.")
        return masks.argmax(axis=0)

    def _describe(self, fit: LassoFit, table: Table, responses: pd.Index) -> None:
        names, features = table.columns, fit.problem.features
        self.n_features_in_, self._sd = len(names), table.values.std(axis=0)
        if names.inferred_type == "string":
            self.feature_names_in_ = names.to_numpy(dtype=object)
        self.penalty_, self.l2_penalty_, self.r_object_ = fit.penalty, fit.l2_penalty, fit.r_object
        self.twins_ = [names[features.column == each].tolist() for each in np.flatnonzero(features.multiplicity > 1)]
        self.intercept_: Any
        self.coef_: Any
        if fit.coef.ndim == 1:
            self.intercept_, self.coef_ = fit.intercept, pd.Series(fit.coef, names, name="coef")
            self.standardised_coef_ = (self.coef_ * self._sd).rename("standardised_coef")
        else:
            self.intercept_, self.coef_ = pd.Series(fit.intercept, responses), pd.DataFrame(fit.coef, names, responses)
            self.standardised_coef_ = self.coef_.mul(self._sd, axis=0)

    def _tuning_curve(self, scores: pd.Series, fit: LassoFit) -> pd.Series:
        return scores.rename("cv_loglik")

    def _linear_predictor(self, X: Any) -> Array:
        check_is_fitted(self, "coef_")
        name = type(self).__name__
        table = complete(read_new_rows(X, self.coef_.index, self._named, name), name)
        return table.values @ self.coef_.to_numpy() + np.asarray(self.intercept_)


class PenalisedClassifier(ClassifierMixin, PenalisedModel):
    """A penalised model of the probabilities of classes."""

    def predict_proba(self, X: Any) -> Array:
        raise NotImplementedError

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of the predictions, with `y` matched to the rows by ID."""
        return super().score(X, splits.align(y, X, "y"), sample_weight)

    def _read_response(self, y: Any, X: Any, rows: pd.Index) -> Response:
        response = read_classes(y, X, rows)
        self.classes_ = np.asarray(response.classes)
        return response

    def _folds(self, X: Any, response: Response, groups: Any) -> Array:
        folds = super()._folds(X, response, groups)
        for code, label in enumerate(self.classes_):
            if len(np.unique(folds[response.codes == code])) < 2:
                raise InputError(
                    f'All of the class "{label}" is in one fold, as when it has only 1 sample or subject, so the '
                    "penalty cannot be tuned. Add samples, or give a penalty."
                )
        return folds


def complete(table: Table, model: str = "LassoLogistic") -> Table:
    """Refuse gaps, which the LASSO cannot use."""
    if (gaps := np.isnan(table.values).any(axis=0)).any():
        raise InputError(
            f"X has gaps (NaN) in {listed(table.columns[gaps])}, which the LASSO cannot use. Put an imputer before it, "
            f"as in make_pipeline(ms.preprocess.HalfMinimumImputer(), ms.{model}())."
        )
    return table
