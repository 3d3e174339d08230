"""LASSO, ridge and elastic-net regression of a quantity, as R's penalized fits them."""

from typing import Any

import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils.validation import column_or_1d

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.design import splits
from metabostat.kernels.lasso import Family
from metabostat.models.inputs import Response, read_quantities
from metabostat.models.lasso.base import PenalisedModel
from metabostat.models.lasso.fitting import LassoFit


class LassoLinear(RegressorMixin, PenalisedModel):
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

    def predict(self, X: Any) -> Array:
        """The predicted quantity. Columns of a DataFrame are matched by name."""
        return self._linear_predictor(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions, with `y` matched to the rows by ID."""
        return super().score(X, splits.align(y, X, "y"), sample_weight)

    def _read_response(self, y: Any, X: Any, rows: pd.Index) -> Response:
        response = read_quantities(y, X, rows, "uv")
        if len(response.columns) > 1:
            raise InputError(f"LassoLinear fits one quantity, and y has {len(response.columns)}. Fit each, or use PLS.")
        column_or_1d(splits.align(y, X, "y"), warn=True)  # scikit-learn's warning for a y given as a column
        return response

    def _tuning_curve(self, scores: pd.Series, fit: LassoFit) -> pd.Series:
        return (-2 * scores * fit.problem.y_scale**2 / len(fit.problem.weights)).rename("cv_error")
