"""LASSO, ridge and elastic-net logistic regression, as R's penalized fits them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.kernels.lasso import Family
from metabostat.models.inputs import Response
from metabostat.models.lasso.base import PenalisedClassifier
from metabostat.models.lasso.base import complete as complete
from metabostat.models.lasso.fitting import LassoFit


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
        super().__init__(
            penalty, engine, l2_penalty=l2_penalty, cv=cv, stop_early=stop_early, random_state=random_state
        )
        self.criterion = criterion

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def decision_function(self, X: Any) -> Array:
        """The log-odds of the second class. Columns of a DataFrame are matched by name."""
        return self._linear_predictor(X)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, in the order of `classes_`."""
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def _read_response(self, y: Any, X: Any, rows: pd.Index) -> Response:
        response = super()._read_response(y, X, rows)
        if len(self.classes_) > 2:
            raise InputError(
                f"Only binary classification is supported. y has the classes {listed(self.classes_)}; "
                "use ms.LassoMultinomial."
            )
        return response

    def _tuning_curve(self, scores: pd.Series, fit: LassoFit) -> pd.Series:
        return (-2 * scores).rename("aic") if self.criterion == "aic" else super()._tuning_curve(scores, fit)
