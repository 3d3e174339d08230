"""The LASSO (Tibshirani 1996), ridge regression and the elastic net (Zou and Hastie 2005), as estimators."""

from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, softmax
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from metabostat import r
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_choice, listed
from metabostat.design import splits
from metabostat.design.splits import Folds
from metabostat.kernels import lasso
from metabostat.kernels.lasso import Family
from metabostat.kernels.survival import concordance
from metabostat.models.inputs import (
    CodedResponse,
    LabelledArray,
    LabelledClassifier,
    LabelledModel,
    LabelledRegressor,
    held_out_masks,
    read_survival,
    read_table,
    require_complete,
)
from metabostat.models.lasso.fitting import LassoFit, LassoSettings, fit_lasso


@dataclass(eq=False, repr=False)
class PenalisedModel(LabelledModel):
    """A regression on standardised features, with an L1 and an L2 penalty."""

    family: ClassVar[Family]
    r_package: ClassVar[str] = "penalized"
    criterion = "cv"

    penalty: float | None = None
    engine: str = "auto"
    _: KW_ONLY
    l2_penalty: float | None = 0.0
    cv: Folds = 5
    stop_early: bool = True
    random_state: int | None = 0

    def settings(self, *, resampling: bool = False) -> LassoSettings:
        """The checked settings. In resampling, "auto" means native, unless the criterion exists only in R."""
        check_choice("engine", self.engine, ("auto", "native", "r"))
        engine = self.engine
        if engine == "auto":
            only_r = self.criterion == "optl1" and self.penalty is None
            # For times, penalized holds a matrix of samples × events; glmnet is slow to reach the native precision.
            suits_r = not resampling and self.family in (Family.LINEAR, Family.LOGISTIC)
            engine = "r" if only_r or (suits_r and r.available(self.r_package)) else "native"
        if engine == "r":
            r.require(self.r_package)
        return LassoSettings(
            self.penalty, self.l2_penalty, self.criterion, engine, self.stop_early, self.family, self.engine == "auto"
        )

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the model and return it. `groups` names each row's subject, whose rows stay in one tuning fold."""
        settings = self.settings()
        table = require_complete(self._read_training_rows(X), type(self).__name__)
        response = self._read_response(y, X, table.rows)
        folds = self._folds(X, response, groups) if settings.needs_folds else None
        fit = fit_lasso(table.values, response.values, settings, folds)
        self._training = fit, settings, folds
        self._describe(fit, table, response.columns)
        self.engine_ = settings.engine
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

    def __getstate__(self) -> dict[str, object]:
        """A saved model holds its curves, and not the training table."""
        curves = {"tuning_": self.tuning_, "path_": self.path_} if "_training" in vars(self) else {}
        return {name: value for name, value in super().__getstate__().items() if name != "_training"} | curves

    def get_support(self) -> Array:
        """A mask of the features that have a coefficient that is not zero."""
        check_is_fitted(self, "coef_")
        return self.coef_.to_numpy().reshape(len(self.coef_), -1).any(axis=1)

    def _read_response(self, y: ArrayLike, X: ArrayLike, rows: pd.Index) -> CodedResponse:
        raise NotImplementedError

    def _folds(self, X: ArrayLike, response: CodedResponse, groups: ArrayLike | None) -> Array:
        masks = np.array(held_out_masks(self.cv, X, groups, response.codes, self.random_state))
        if (masks.sum(axis=0) > 1).any():
            raise InputError(f"{type(self).__name__} tunes on one set of folds. Give a cv that is not repeated.")
        return masks.argmax(axis=0)

    def _describe(self, fit: LassoFit, table: LabelledArray, responses: pd.Index) -> None:
        names, features = table.columns, fit.problem.features
        self._sd = table.values.std(axis=0)
        self.penalty_, self.l2_penalty_, self.r_object_ = fit.penalty, fit.l2_penalty, fit.r_object
        self.twins_ = [names[features.column == each].tolist() for each in np.flatnonzero(features.multiplicity > 1)]
        if fit.coef.ndim == 1:
            self.intercept_, self.coef_ = fit.intercept, pd.Series(fit.coef, names, name="coef")
            self.standardised_coef_ = (self.coef_ * self._sd).rename("standardised_coef")
        else:
            self.intercept_, self.coef_ = pd.Series(fit.intercept, responses), pd.DataFrame(fit.coef, names, responses)
            self.standardised_coef_ = self.coef_.mul(self._sd, axis=0)

    def _tuning_curve(self, scores: pd.Series, fit: LassoFit) -> pd.Series:
        return scores.rename("cv_loglik")

    def _linear_predictor(self, X: ArrayLike) -> Array:
        table = require_complete(self._read_new_rows(X), type(self).__name__)
        return table.values @ self.coef_.to_numpy() + np.asarray(self.intercept_)


class PenalisedClassifier(LabelledClassifier, PenalisedModel):
    """A penalised model of the probabilities of classes."""

    def predict_proba(self, X: ArrayLike) -> Array:
        raise NotImplementedError

    def predict(self, X: ArrayLike) -> Array:
        """The most probable class of each row."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

    def _folds(self, X: ArrayLike, response: CodedResponse, groups: ArrayLike | None) -> Array:
        folds = super()._folds(X, response, groups)
        for code, label in enumerate(self.classes_):
            if len(np.unique(folds[response.codes == code])) < 2:
                raise InputError(
                    f'All of the class "{label}" is in one fold, as when it has only 1 sample or subject, so the '
                    "penalty cannot be tuned. Add samples, or give a penalty."
                )
        return folds


class LassoLinear(LabelledRegressor, PenalisedModel):
    """Linear regression of one quantity that minimises RSS/2 + λ₁‖β‖₁ + (λ₂/2)‖β‖² on standardised features.

    It is `penalized(..., model = "linear", standardize = TRUE)`. It has the arguments and attributes of
    `LassoLogistic`, but for `criterion`: the penalty is tuned by the held-out squared error.

    Attributes:
        coef_: In the units of X and y, so that `X @ coef_ + intercept_` is the prediction.
        standardised_coef_: The change in y per standard deviation of each feature.
        penalty_: The λ₁ used, in the units of y.
        tuning_: The held-out mean squared error at each penalty tried.
        engine_: "r" or "native". Under "r", `r_object_` is penalized's fit with the features and y standardised.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(60, 20))
        >>> age = 50 + 8 * X[:, 3] + rng.normal(size=60)
        >>> model = ms.LassoLinear(engine="native").fit(X, age)
        >>> int(model.coef_.idxmax()), round(model.coef_.max())
        (3, 8)
    """

    family = Family.LINEAR

    def predict(self, X: ArrayLike) -> Array:
        """The predicted quantity. Columns of a DataFrame are matched by name."""
        return self._linear_predictor(X)

    def _read_response(self, y: ArrayLike, X: ArrayLike, rows: pd.Index) -> CodedResponse:
        response = super()._read_response(y, X, rows)
        if len(response.columns) > 1:
            raise InputError(f"LassoLinear fits one quantity, and y has {len(response.columns)}. Fit each, or use PLS.")
        column_or_1d(splits.align(y, X, "y"), warn=True)  # scikit-learn's warning for a y given as a column
        return response

    def _tuning_curve(self, scores: pd.Series, fit: LassoFit) -> pd.Series:
        return (-2 * scores * fit.problem.y_scale**2 / len(fit.problem.weights)).rename("cv_error")


class LassoCox(PenalisedModel):
    """Cox regression that maximises the partial log-likelihood − λ₁‖β‖₁ − (λ₂/2)‖β‖² on standardised features.

    It is `penalized(Surv(...), ..., standardize = TRUE)`, with Breslow's ties (Tibshirani 1997). y has the columns of
    `Surv`: time and event, or entry, exit and event. It has the arguments and attributes of `LassoLogistic`, but for
    `criterion`. `engine="r"` fits with penalized; "auto" is native.

    Attributes:
        coef_: Log hazard ratios in the units of X, as `standardised_coef_` are per standard deviation.
        intercept_: What makes the mean prediction of the training rows zero.
        tuning_: The cross-validated partial log-likelihood. Stopping early, it ends five penalties past its best,
            once it is 1% worse.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> cohort = ms.datasets.simulate_cohort(300, n_features=20, n_markers=1, hazard_ratio=3)
        >>> model = ms.LassoCox().fit(np.log(cohort.intensities), cohort.samples[["time", "event"]])
        >>> model.standardised_coef_.idxmax()
        'm0001'
    """

    family = Family.COX

    def predict(self, X: ArrayLike) -> Array:
        """The log hazard ratio against the mean training row. Columns of a DataFrame are matched by name."""
        return self._linear_predictor(X)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Harrell's C-index of the predictions, with `y` matched to the rows by ID."""
        return concordance(self.predict(X), read_survival(y, X, read_table(X).rows).values)

    def _read_response(self, y: ArrayLike, X: ArrayLike, rows: pd.Index) -> CodedResponse:
        return read_survival(y, X, rows)


@dataclass(eq=False, repr=False)
class LassoLogistic(PenalisedClassifier):
    """Logistic regression of two classes that maximises loglik − λ₁‖β‖₁ − (λ₂/2)‖β‖² on standardised features.

    The log-likelihood is summed over samples, SDs have divisor n, and the intercept is not penalised, as in
    `penalized(..., standardize = TRUE)`. Identical features share their coefficient equally.

    Args:
        penalty: λ₁, penalized's `lambda1`. Left out, it is tuned over 30 values, from the one that selects
            nothing down to a hundredth of it.
        engine: "r" for penalized, "native" for its twin, or "auto": the twin chooses the penalty, and R fits it
            where it is installed.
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

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> X, y = np.random.default_rng(0).normal(size=(60, 20)), np.repeat(["control", "treated"], 30)
        >>> X[30:, 3] += 3
        >>> model = ms.LassoLogistic(engine="native").fit(X, y)
        >>> int(model.standardised_coef_.idxmax()), model.predict(X[[0, -1]]).tolist()
        (3, ['control', 'treated'])
    """

    family = Family.LOGISTIC
    criterion: str = field(default="cv", kw_only=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def decision_function(self, X: ArrayLike) -> Array:
        """The log-odds of the second class. Columns of a DataFrame are matched by name."""
        return self._linear_predictor(X)

    def predict_proba(self, X: ArrayLike) -> Array:
        """The probability of each class, in the order of `classes_`."""
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def _read_response(self, y: ArrayLike, X: ArrayLike, rows: pd.Index) -> CodedResponse:
        response = super()._read_response(y, X, rows)
        if len(self.classes_) > 2:
            raise InputError(
                f"Only binary classification is supported. y has the classes {listed(self.classes_)}; "
                "use ms.LassoMultinomial."
            )
        return response

    def _tuning_curve(self, scores: pd.Series, fit: LassoFit) -> pd.Series:
        return (-2 * scores).rename("aic") if self.criterion == "aic" else super()._tuning_curve(scores, fit)


class LassoMultinomial(PenalisedClassifier):
    """Multinomial regression that maximises loglik − λ₁‖β‖₁ − (λ₂/2)‖β‖², with coefficients for every class.

    It is `glmnet(..., family = "multinomial")` with `lambda` = (λ₁ + λ₂)/n and `alpha` = λ₁/(λ₁ + λ₂). It has the
    arguments and attributes of `LassoLogistic`, but for `criterion`. `engine="r"` fits with glmnet; "auto" is native.

    Attributes:
        coef_: Features × classes in the units of X, as `standardised_coef_` is per standard deviation. A feature
            is selected if any of its coefficients is not zero.
        intercept_: One per class. They sum to zero at the mean of X.
        path_: As in `LassoLogistic`, with a column for each (class, feature) that enters.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> X, y = np.random.default_rng(0).normal(size=(60, 20)), np.repeat(["heart", "liver", "lung"], 20)
        >>> X[:20, 0] += 3; X[20:40, 1] += 3; X[40:, 2] += 3
        >>> ms.LassoMultinomial().fit(X, y).standardised_coef_.idxmax().to_dict()
        {'heart': 0, 'liver': 1, 'lung': 2}
    """

    family = Family.MULTINOMIAL
    r_package = "glmnet"

    def decision_function(self, X: ArrayLike) -> Array:
        """The linear predictor of each class; for two classes, the log-odds of the second."""
        predictor = self._linear_predictor(X)
        return predictor[:, 1] - predictor[:, 0] if len(self.classes_) == 2 else predictor

    def predict_proba(self, X: ArrayLike) -> Array:
        """The probability of each class, in the order of `classes_`. Columns of a DataFrame are matched by name."""
        return softmax(self._linear_predictor(X), axis=1)

    def _read_response(self, y: ArrayLike, X: ArrayLike, rows: pd.Index) -> CodedResponse:
        response = super()._read_response(y, X, rows)
        indicators = np.eye(len(self.classes_))[response.codes]
        return response._replace(values=indicators, columns=pd.Index(self.classes_))
