"""LASSO, ridge and elastic-net logistic regression, as R's penalized fits them."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from metabostat import r
from metabostat.core import splits
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_choice, listed
from metabostat.kernels import lasso
from metabostat.models.inputs import Table, held_out_masks, read_classes, read_new_rows, read_table
from metabostat.models.lasso.fitting import LassoFit, LassoSettings, fit_lasso


class LassoLogistic(ClassifierMixin, BaseEstimator):
    """Logistic regression of two classes that maximises loglik − λ₁‖β‖₁ − (λ₂/2)‖β‖² on standardised features.

    The log-likelihood is summed over samples, SDs have divisor n, and the intercept is not penalised, as in
    `penalized(..., standardize = TRUE)`. Identical features share their coefficient equally.

    Args:
        penalty: λ₁, penalized's `lambda1`. Left out, it is tuned over 30 values, from the one that selects
            nothing down to a hundredth of it.
        engine: "r" for penalized, "native" for its twin, or "auto": R where it is installed.
        l2_penalty: λ₂, penalized's `lambda2`. With `penalty=0` it gives ridge regression, and with any other the
            elastic net. None tunes it, for a fixed `penalty`.
        criterion: How λ₁ is tuned: "cv" (the held-out log-likelihood), "aic", or "optl1" (penalized's own search).
        cv: A number of folds, one fold label per row, or a scikit-learn splitter.
        stop_early: End the search once the held-out log-likelihood is five penalties past its best and 10% worse.
        random_state: The seed of the folds.

    Attributes:
        coef_: In the units of X, so that `X @ coef_ + intercept_` is the log-odds of the second class.
        standardised_coef_: The same per standard deviation of each feature.
        penalty_: The λ₁ used, as `l2_penalty_` is the λ₂.
        engine_: "r" or "native". Under "r", `r_object_` is penalized's fit of the standardised features.
        tuning_: The criterion at each penalty tried, if one was tuned on a grid.
        path_: Standardised coefficients of the features that ever enter, down the grid to `penalty_` (native).
        twins_: The sets of identical features.
    """

    def __init__(
        self,
        penalty: float | None = None,
        engine: str = "auto",
        *,
        l2_penalty: float | None = 0.0,
        criterion: str = "cv",
        cv: Any = 5,
        stop_early: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.penalty = penalty
        self.engine = engine
        self.l2_penalty = l2_penalty
        self.criterion = criterion
        self.cv = cv
        self.stop_early = stop_early
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def settings(self, *, resampling: bool = False) -> LassoSettings:
        """The checked settings. In resampling, "auto" means native, unless the criterion exists only in R."""
        check_choice("engine", self.engine, ("auto", "native", "r"))
        engine = self.engine
        if engine == "auto":
            only_r = self.criterion == "optl1" and self.penalty is None
            engine = "r" if only_r or (not resampling and r.available("penalized")) else "native"
        if engine == "r":
            r.require("penalized")
        return LassoSettings(self.penalty, self.l2_penalty, self.criterion, engine, self.stop_early)

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the model. `groups` names each row's subject, whose rows stay in one tuning fold."""
        settings = self.settings()
        table = complete(read_table(X, min_rows=2))
        response = read_classes(y, X, table.rows)
        self.classes_, codes = np.asarray(response.classes), np.asarray(response.codes)
        if len(self.classes_) > 2:
            raise InputError(f"Only binary classification is supported. y has the classes {listed(self.classes_)}.")
        folds = self._folds(X, codes, groups) if settings.needs_folds else None
        self._describe(fit_lasso(table.values, codes, settings, folds, keep_scores=True), table)
        self.engine_, self._named = settings.engine, isinstance(X, pd.DataFrame)
        return self

    def _folds(self, X: Any, codes: Array, groups: Any) -> Array:
        masks = np.array(held_out_masks(self.cv, X, groups, codes, self.random_state))
        if (masks.sum(axis=0) > 1).any():
            raise InputError("LassoLogistic tunes on one set of folds. Give a cv that is not repeated.")
        for held in masks:
            if len(left := np.unique(codes[~held])) < 2:
                raise InputError(
                    f'All of the class "{self.classes_[1 - left[0]]}" is in one fold, as when it has only 1 sample '
                    "or subject, so the penalty cannot be tuned. Add samples, or give a penalty."
                )
        return masks.argmax(axis=0)

    def _describe(self, fit: LassoFit, table: Table) -> None:
        names, problem, sd = table.columns, fit.problem, table.values.std(axis=0)
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if names.inferred_type == "string":
            self.feature_names_in_ = names.to_numpy(dtype=object)
        self.penalty_, self.l2_penalty_, self.r_object_ = fit.penalty, fit.l2_penalty, fit.r_object
        self.intercept_, self.coef_ = fit.intercept, pd.Series(fit.coef, names, name="coef")
        self.standardised_coef_ = (self.coef_ * sd).rename("standardised_coef")
        shared = np.flatnonzero(np.bincount(problem.column + 1)[1:] > 1)
        self.twins_ = [names[problem.column == column].tolist() for column in shared]
        self.tuning_ = None
        if fit.scores is not None:
            name, factor = ("aic", -2) if self.criterion == "aic" else ("cv_loglik", 1)
            index = pd.Index(fit.grid[: len(fit.scores)], name="l2_penalty" if self.l2_penalty is None else "penalty")
            self.tuning_ = pd.Series(factor * fit.scores, index, name=name)
        steps = problem.grid()
        steps = np.append(steps[(steps > fit.penalty) & (fit.penalty > 0)], fit.penalty)
        path = problem.in_units_of_x(lasso.path(problem, steps, fit.l2_penalty, len(steps)))[1] * sd
        entered = path.any(axis=0)
        self.path_ = pd.DataFrame(path[:, entered], pd.Index(steps, name="penalty"), names[entered])

    def get_support(self) -> Array:
        """Which features have a coefficient that is not zero."""
        check_is_fitted(self, "coef_")
        return self.coef_.to_numpy() != 0

    def decision_function(self, X: Any) -> Array:
        """The log-odds of the second class. Columns of a DataFrame are matched by name."""
        check_is_fitted(self, "coef_")
        table = complete(read_new_rows(X, self.coef_.index, self._named, type(self).__name__))
        return table.values @ self.coef_.to_numpy() + self.intercept_

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, in the order of `classes_`."""
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: Any) -> Array:
        """The more probable class."""
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(int)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of the predictions, with `y` matched to the rows by ID."""
        return super().score(X, splits.align(y, X, "y"), sample_weight)


def complete(table: Table) -> Table:
    """Refuse gaps, which the LASSO cannot use."""
    if (gaps := np.isnan(table.values).any(axis=0)).any():
        raise InputError(
            f"X has gaps (NaN) in {listed(table.columns[gaps])}, which the LASSO cannot use. Put an imputer before it, "
            "as in make_pipeline(ms.preprocess.HalfMinimumImputer(), ms.LassoLogistic())."
        )
    return table
