"""Ridge regression, and its blend with the LASSO: linear scores on the scale of a quantity or of class indicators."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metabostat.core.arrays import Array
from metabostat.design import splits
from metabostat.kernels.ridge import RidgeSolver
from metabostat.models.inputs import LabelledClassifier, LabelledModel, LabelledRegressor, require_complete
from metabostat.models.lasso.estimators import PenalisedModel
from metabostat.models.lasso.fitting import LassoFit, fit_lasso


class LinearScore(LabelledModel):
    """Ridge regression of standardised features, tuned by leaving out one subject at a time.

    Args:
        lasso: Given a LASSO of the same outcome, the score is the mean of the two standardised scores, on the
            scale of their mean spread.

    Attributes:
        coef_: In the units of X: a Series, or features × classes. `intercept_` goes with it.
        penalty_: The ridge penalty.
    """

    def __init__(self, lasso: PenalisedModel | None = None) -> None:
        self.lasso = lasso

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the model and return it. `groups` names each row's subject, which tuning leaves out whole."""
        table = require_complete(self._read_training_rows(X))
        response, values = self._read_response(y, X, table.rows), table.values
        units = np.arange(len(values)) if groups is None else pd.factorize(splits.align(groups, X, "groups"))[0]
        (self.penalty_,), _, (coef,) = RidgeSolver(values, units).fit(response.values[None])
        if self.lasso is not None:
            settings = self.lasso.settings(resampling=True)
            folds = splits.partitions(self.lasso.cv, None, response.codes, units, self.lasso.random_state)[0]
            coef = _blend(values, coef, fit_lasso(values, response.values, settings, folds))
        by_response = pd.DataFrame(coef, table.columns, response.columns)
        self.coef_ = by_response if coef.shape[1] > 1 else pd.Series(coef[:, 0], table.columns)
        self.intercept_ = response.values.mean(axis=0) - values.mean(axis=0) @ coef
        if response.codes is not None:
            self._class_means = class_means(values @ coef + self.intercept_, response.codes, response.codes.max() + 1)
        return self

    def predict_responses(self, X: ArrayLike) -> Array:
        """Rows × responses: the quantity, or the 0/1 indicator of the second class or of each of several."""
        table = require_complete(self._read_new_rows(X))
        return table.values @ self.coef_.to_numpy().reshape(len(self.coef_), -1) + self.intercept_


def _blend(X: Array, ridge: Array, lasso: LassoFit) -> Array:
    """Features × responses. Where the LASSO selects nothing, the ridge stands alone."""
    sparse: Array = lasso.coef.reshape(ridge.shape)
    if sparse.shape[1] > 1:  # only the differences among the classes' log-odds mean anything
        sparse = sparse - sparse.mean(axis=1, keepdims=True)
    ridge_sd, sparse_sd = (X @ ridge).std(axis=0), (X @ sparse).std(axis=0)
    usable = (ridge_sd > 0) & (sparse_sd > 0)
    mean_score = (ridge / np.where(usable, ridge_sd, 1) + sparse / np.where(usable, sparse_sd, 1)) / 2
    return np.where(usable, mean_score * (ridge_sd + lasso.expected(X).std(axis=0)) / 2, ridge)


class LinearScoreRegressor(LabelledRegressor, LinearScore):
    """`LinearScore` of one quantity."""

    def predict(self, X: ArrayLike) -> Array:
        return self.predict_responses(X)[:, 0]


class LinearScoreClassifier(LabelledClassifier, LinearScore):
    """`LinearScore` of class indicators. It calls the class whose mean fitted score is nearest."""

    def decision_function(self, X: ArrayLike) -> Array:
        """The predicted indicators; for two classes, that of the second less the midpoint of the classes."""
        predicted = self.predict_responses(X)
        return predicted[:, 0] - self._class_means.mean() if len(self.classes_) == 2 else predicted

    def predict(self, X: ArrayLike) -> Array:
        return self.classes_[nearest_class(self.predict_responses(X), self._class_means)]


def class_means(fitted: Array, codes: Array, n_classes: int) -> Array:
    """Classes × responses."""
    member = codes == np.arange(n_classes)[:, None]
    return member @ fitted / np.maximum(member.sum(axis=1, keepdims=True), 1)


def nearest_class(predicted: Array, means: Array) -> Array:
    """Unlike the largest indicator, this can call a small class, and the middle of three ordered ones."""
    return ((predicted[:, None] - means) ** 2).sum(axis=2).argmin(axis=1)
