"""LASSO, ridge and elastic-net regression of several classes, as R's glmnet fits them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from metabostat.core.arrays import Array
from metabostat.kernels.lasso import Family
from metabostat.models.inputs import Response
from metabostat.models.lasso.base import PenalisedClassifier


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

    def decision_function(self, X: Any) -> Array:
        """The linear predictor of each class; for two classes, the log-odds of the second."""
        predictor = self._linear_predictor(X)
        return predictor[:, 1] - predictor[:, 0] if len(self.classes_) == 2 else predictor

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, in the order of `classes_`. Columns of a DataFrame are matched by name."""
        return softmax(self._linear_predictor(X), axis=1)

    def _prefers_r(self) -> bool:
        return False  # glmnet is slow to reach the native engine's precision

    def _read_response(self, y: Any, X: Any, rows: pd.Index) -> Response:
        response = super()._read_response(y, X, rows)
        indicators = np.eye(len(self.classes_))[response.codes]
        return response._replace(values=indicators, columns=pd.Index(self.classes_))
