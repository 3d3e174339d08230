"""R functions as scikit-learn estimators."""

import re
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.design import splits
from metabostat.r.calls import Function, run_script
from metabostat.r.convert import RObject

RFunction = str | Function | RObject
"""R code whose value is a function, a function of a file from `source`, or one that R returned."""


class _RModel(BaseEstimator):
    engine_ = "r"

    def __init__(
        self, fit: RFunction, predict: RFunction, selected: RFunction | None = None, *, random_state: int | None = None
    ) -> None:
        self.functions = {"fit": fit, "predict": predict, "selected": selected}
        self.random_state = random_state

    # The arguments `fit` and `predict` have the names of methods, so they cannot be attributes as is usual.
    def get_params(self, deep: bool = True) -> dict[str, object]:
        return {name: (vars(self) | self.functions)[name] for name in self._get_param_names()}

    def set_params(self, **params: RFunction | None) -> Self:
        self.functions = self.functions | {name: params.pop(name) for name in self.functions if name in params}
        return super().set_params(**params)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"r.{type(self).__name__}({self.describe_fit()})"

    def describe_fit(self) -> str:
        """The fitting function, in a few words."""
        fit = self.functions["fit"]
        return " ".join(fit.split()) if isinstance(fit, str) else repr(fit)

    def dependencies(self) -> RObject:
        """All in R that the model depends on, as bytes that change with any of it."""
        return run_script("estimator.R", "model_dependencies", *map(self._function, self.functions))

    def _function(self, role: str) -> str | RObject | dict[str, str] | None:
        given = self.functions[role]
        if isinstance(given, Function):
            return {"source": given.source, "name": given.name}
        if not isinstance(given, str | RObject) and not (given is None and role == "selected"):
            raise InputError(
                f'{role} must be an R function: its code, such as "function(x, y) ...", or one from ms.r.source; '
                f"got {type(given).__name__}."
            )
        return given

    def _fit_in_r(self, X: ArrayLike, y: Array | pd.Categorical) -> Self:
        self._features = pd.DataFrame(X).columns if isinstance(X, pd.DataFrame) else None
        values, rows, self._names = _matrix(X)
        self.n_features_in_ = len(self._names)
        functions = (self._function("fit"), self._function("selected"))
        found = run_script("estimator.R", "fit_model", *functions, values, rows, self._names, y, self._seed)
        self.r_object_, self._selected = found["model"], found["selected"]
        if self._selected is not None and (unknown := sorted(set(self._selected) - set(self._names))):
            raise InputError(f"The R function selected must give names of features, and gave {listed(unknown)}.")
        return self

    @property
    def _seed(self) -> int:
        return splits.fixed_seed(None, "R") if self.random_state is None else int(self.random_state)

    def _ask(self, X: ArrayLike, widths: Sequence[int]) -> tuple[Array, list[str]]:
        """What the R function predicts, as rows × one of `widths` columns, and the names of those."""
        check_is_fitted(self, "r_object_")
        if self._features is not None and isinstance(X, pd.DataFrame):
            if len(missing := self._features.difference(X.columns)):
                raise InputError(f"X lacks the features {listed(missing)}, which the model was fitted on. Add them.")
            X = X[self._features]
        values, rows, _ = _matrix(X)
        predict = self._function("predict")
        found = run_script(
            "estimator.R", "predict_model", predict, self.r_object_, values, rows, self._names, self._seed
        )
        answer = found["values"]
        if len(answer) not in [width * len(values) for width in widths] or not np.isfinite(answer).all():
            raise InputError(
                f"For {len(values)} samples the R function predict gave {len(answer)} values, {np.isnan(answer).sum()} "
                f"of them NA. It must give {' or '.join(map(str, widths))} finite values for each sample."
            )
        return answer.reshape(len(values), -1, order="F"), list(found["labels"])

    @available_if(lambda self: self.functions["selected"] is not None)
    def get_support(self) -> Array:
        """A mask of the features that the R function `selected` names."""
        check_is_fitted(self, "r_object_")
        return np.isin(self._names, self._selected)


def _matrix(X: ArrayLike) -> tuple[Array, list[str], list[str]]:
    """The values, and the names of the rows and columns. An array's columns are V1, V2, ..., as in R."""
    table = pd.DataFrame(X)
    columns = table.columns if isinstance(X, pd.DataFrame) else [f"V{j + 1}" for j in range(table.shape[1])]
    return table.to_numpy(dtype=float), list(map(str, table.index)), list(map(str, columns))


def _level_named(label: str, levels: Sequence[str]) -> int | None:
    """The position of the level that a column is named for: as it is, after `make.names`, or as in ".pred_case"."""
    if label in levels:
        return levels.index(label)
    plain = [re.sub(r"\W", ".", level) for level in levels]
    for position in sorted(range(len(levels)), key=lambda position: -len(plain[position])):
        if re.fullmatch(rf"(X|\.?pred[._]|prob[._])?{re.escape(plain[position])}", re.sub(r"\W", ".", label)):
            return position
    return None


class Classifier(ClassifierMixin, _RModel):
    """Two R functions as a classifier, which works in folds, in workers and on a cluster.

    Each function is R code such as `"function(x, y) ..."`, or comes from `ms.r.source`. Workers have an R of their
    own, so write `package::name`, or attach the package in that code or file.

    Args:
        fit: `fit(x, y)` gets a named matrix and a factor, and gives a model.
        predict: `predict(model, x)` gives the second level's probability, or a matrix with a column per level.
            Columns that are named for levels are matched by name, even a single one.
        selected: `selected(model)` gives the names of the features that it selected.
        random_state: R's seed before each call. Left out, a comparison gives its own.
        level_names: What R calls the classes, in their sorted order. A comparison gives the names of its groups.

    Attributes:
        r_object_: The fit; `r_object_["model"]` is what the R function gave.

    Examples:
        >>> import metabostat as ms
        >>> logistic = ms.r.Classifier(
        ...     "function(x, y) glm.fit(cbind(1, x), y, family = binomial())",
        ...     "function(model, x) plogis(cbind(1, x) %*% coef(model))",
        ... )
        >>> logistic.fit([[1], [2], [3], [4], [5], [6]], list("aababb")).predict([[0], [9]]).tolist()
        ['a', 'b']
    """

    def __init__(
        self,
        fit: RFunction,
        predict: RFunction,
        selected: RFunction | None = None,
        *,
        random_state: int | None = None,
        level_names: Sequence[str] | None = None,
    ) -> None:
        super().__init__(fit, predict, selected, random_state=random_state)
        self.level_names = level_names

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the model in R, and return this estimator."""
        self.classes_, codes = np.unique(splits.align(y, X, "y"), return_inverse=True)
        self._levels = list(map(str, self.classes_ if self.level_names is None else self.level_names))
        return self._fit_in_r(X, pd.Categorical.from_codes(codes, self._levels))

    def predict_proba(self, X: ArrayLike) -> Array:
        """Samples × classes, in the order of `classes_`."""
        answer, labels = self._ask(X, [1, 2] if len(self.classes_) == 2 else [len(self.classes_)])
        if answer.min() < 0 or answer.max() > 1:
            raise InputError(
                f"The R function predict must give probabilities, and gave {answer.min():.3g} to {answer.max():.3g}. "
                'Many models need type = "response".'
            )
        named = [_level_named(label, self._levels) for label in labels]
        if answer.shape[1] == 1:
            return np.column_stack([answer, 1 - answer] if named == [0] else [1 - answer, answer])
        known = [level for level in named if level is not None]
        if not known:
            return answer
        unnamed = [level for level in range(len(self._levels)) if level not in known]
        if len(unnamed) > 1 or len(set(known)) < len(known):
            raise InputError(
                f"The R function predict gave the columns {listed(labels)}, and the levels are "
                f"{listed(self._levels)}. Name a column for each level."
            )
        return answer[:, np.argsort([unnamed[0] if level is None else level for level in named])]

    def predict(self, X: ArrayLike) -> Array:
        """The most probable class of each sample."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]


class Regressor(RegressorMixin, _RModel):
    """Two R functions as a regressor. It is `Classifier` with a numeric vector for y, and for the prediction.

    For a survival outcome y is a `Surv` object, and the prediction is a score that rises with the hazard.

    Examples:
        >>> import metabostat as ms
        >>> line = ms.r.Regressor("function(x, y) qr.solve(x, y)", "function(model, x) x %*% model")
        >>> line.fit([[1], [2], [3]], [2, 4, 6]).predict([[10]]).round(6).tolist()
        [20.0]
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the model in R, and return this estimator."""
        values = splits.align(y, X, "y").astype(float)
        return self._fit_in_r(X, values[:, 0] if values.shape[1:] == (1,) else values)

    def predict(self, X: ArrayLike) -> Array:
        """The predicted quantity of each sample."""
        return self._ask(X, [1])[0][:, 0]
