"""Orthogonal PLS (Trygg and Wold 2002): predictive components, after removing variation unrelated to y."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, field
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import column_or_1d

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.metrics import simplest_near_best
from metabostat.design.splits import Folds
from metabostat.kernels import importance, nipals
from metabostat.kernels.principal import leading_axes
from metabostat.models.inputs import CodedResponse, LabelledArray
from metabostat.models.latent.base import LatentClassifier, LatentRegressor, SupervisedModel, component_names, labelled


@dataclass(eq=False, repr=False)
class _OPLS(SupervisedModel):
    n_orthogonal: int | None = None
    _: KW_ONLY
    scaling: str = "uv"
    engine: str = "native"
    max_orthogonal: int = 5
    cv: Folds = 7
    random_state: int | None = 0

    def transform_orthogonal(self, X: ArrayLike) -> Array:
        """The orthogonal scores of any rows, one column per component."""
        return nipals.project(self._new_rows(X).values, self._components[: self.n_orthogonal_])

    def _check_settings(self) -> bool:
        self.n_orthogonal_ = self.largest_count("orthogonal", 0)
        return self.n_orthogonal is None

    def _path(self, X: Array, Y: Array, new: Array) -> Array:
        if Y.shape[1] == 1:
            return nipals.opls_path(X, Y, new, self.n_orthogonal_)
        path = np.empty((self.n_orthogonal_ + 1, len(new), Y.shape[1]))
        for count, stage in enumerate(islice(_stages(X, Y), len(path))):
            y_loadings = nipals.stacked(stage[count:], "y_loading", Y.shape[1])
            path[count:] = nipals.project(new, stage)[:, count:] @ y_loadings.T
        return path

    def _choose(self, q2: Array) -> int:
        self.q2_curve_ = pd.Series(q2, pd.RangeIndex(len(q2), name="n_orthogonal"), name="q2")
        self.n_orthogonal_ = int(simplest_near_best(q2))
        return self.n_orthogonal_

    def _extract(self, X: Array, Y: Array) -> list[nipals.Component]:
        stages = list(islice(_stages(X, Y), self.n_orthogonal_ + 1))
        self._note_cap("n_orthogonal", self.n_orthogonal_, len(stages) - 1)
        self.n_orthogonal_ = len(stages) - 1
        self._predictive = slice(self.n_orthogonal_, None)
        shares = [importance.explained_shares(Y, stage[count:], "y_loading") for count, stage in enumerate(stages)]
        self._r2y_gains = [*shares[0], *np.diff([each.sum() for each in shares])]
        return stages[-1]

    def _describe_components(self, X: LabelledArray, Y: Array) -> None:
        orthogonal, predictive = self._components[: self.n_orthogonal_], self._components[self._predictive]
        names = component_names("o", len(orthogonal))
        self.orthogonal_scores_ = labelled(orthogonal, "score", X.rows, names)
        self.orthogonal_weights_ = labelled(orthogonal, "weight", X.columns, names)
        self.orthogonal_loadings_ = labelled(orthogonal, "loading", X.columns, names)
        vips = np.array([importance.loading_vips([*orthogonal, each], ~self._x_scale.constant) for each in predictive])
        r2y = importance.explained_shares(Y, predictive, "y_loading")
        vip, orthogonal_vip = np.sqrt(np.average(vips**2, axis=0, weights=r2y if r2y.any() else None))
        self.vip_ = pd.Series(vip, X.columns, name="vip")
        self.orthogonal_vip_ = pd.Series(orthogonal_vip, X.columns, name="orthogonal_vip")
        covariance, correlation = importance.s_plot(X.values, predictive[0].score)
        self.s_plot_ = pd.DataFrame({"covariance": covariance, "correlation": correlation}, X.columns)
        if self.scaling == "uv":
            self.s_plot_["pareto_covariance"] = covariance * np.sqrt(self._x_scale.divisor)
        shares = {
            "r2x": importance.explained_shares(X.values, [*predictive, *orthogonal], "loading"),
            "r2y": self._r2y_gains,
        }
        self.explained_ = pd.DataFrame(shares, [*self.scores_.columns, *names])


def _stages(X: Array, Y: Array) -> Iterator[list[nipals.Component]]:
    """The models with 0, 1, ... orthogonal components: those first, and the predictive ones last.

    Several classes have a predictive weight for each direction in which their means differ. An orthogonal weight is
    the direction outside these that covaries most with the predictive scores (Bylesjö et al. 2006, J Chemom 20:341).
    """
    left, floor = nipals.Residual(X), nipals.EXHAUSTED * np.nansum(X**2)
    if Y.shape[1] == 1 or not (weights := leading_axes(Y.T @ left.values, Y.shape[1] - 1)).size:
        yield from nipals.opls_stages(X, Y)
        return
    leading = Y.T @ left.values @ weights
    weights = weights * np.sign(leading[np.abs(leading).argmax(axis=0), range(weights.shape[1])])
    orthogonal: list[nipals.Component] = []
    for _ in range(min(X.shape)):
        filtered = deepcopy(left)
        yield [*orthogonal, *(_take_out(filtered, weight, Y) for weight in weights.T)]
        overlap = left.values.T @ (left.values @ weights)
        overlap -= weights @ (weights.T @ overlap)
        if np.linalg.norm(overlap) <= floor:
            return
        weight = leading_axes(overlap.T, 1)[:, 0]
        orthogonal.append(_take_out(left, weight * np.sign(weight[np.abs(weight).argmax()]), Y))


def _take_out(left: nipals.Residual, weight: Array, Y: Array) -> nipals.Component:
    """The component with this weight, by which `left` is then deflated."""
    score = left.regress_rows(weight)
    loading, y_loading = left.regress_columns(score), nipals.ratio(score @ Y, score @ score)
    left.remove(score, loading)
    return nipals.Component(weight, score, loading, y_loading, nipals.ratio(Y @ y_loading, y_loading @ y_loading))


class OPLS(LatentRegressor, _OPLS):
    """Orthogonal PLS regression of one response.

    On complete data it predicts as PLS with one more component does, and it has the attributes of `PLS` for
    its predictive component.

    Args:
        n_orthogonal: How many orthogonal components, from 0. If left out, the fewest whose cross-validated Q2
            is within 0.01 of the best.
        scaling: "uv", "pareto", "center", "vast", "range", "level" or "none".
        engine: "native", or "r" to fit with ropls.
        max_orthogonal: The most that cross-validation tries.
        cv: A number of folds, one fold label per row, or a scikit-learn splitter.
        random_state: The seed of the folds.

    Attributes:
        n_orthogonal_: The count used: chosen, or capped at the rank.
        orthogonal_scores_: Samples × orthogonal components; likewise `orthogonal_weights_` and
            `orthogonal_loadings_` for features.
        vip_: The predictive VIP, from the loading, as in ropls. It is not the VIP of `PLS`.
        orthogonal_vip_: The VIP of the orthogonal components; zero if there are none.
        s_plot_: The `covariance` and `correlation` of each scaled feature with the predictive score. Under UV
            scaling the two are proportional, so `pareto_covariance` has that of the Pareto-scaled feature.
        coef_: In the units of X and y, with the orthogonal filter folded in.
        explained_: R2X of each component, and the R2Y that adding it gains.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> X = np.random.default_rng(0).normal(size=(60, 8))
        >>> model = ms.OPLS(2).fit(X, 5 * X[:, 3] + X[:, 4])
        >>> int(model.vip_.idxmax()), model.orthogonal_scores_.shape
        (3, (60, 2))
    """

    def _read_response(self, y: ArrayLike, X: ArrayLike, rows: pd.Index) -> CodedResponse:
        response = super()._read_response(y, X, rows)
        if len(response.columns) > 1:
            raise InputError(f"OPLS takes one response and y has {len(response.columns)}. Pick one, or use PLS.")
        column_or_1d(np.asarray(y), warn=True)  # scikit-learn's warning about a column vector
        return response


@dataclass(eq=False, repr=False)
class OPLSDA(LatentClassifier, _OPLS):
    """Orthogonal PLS discriminant analysis.

    It has the arguments and attributes of `OPLS`, and `classes_` in sorted order. For two classes, the predictive
    score, the coefficients and the S-plot are positive towards the second. More have one predictive component fewer
    than there are classes; `vip_` then averages over those by their R2Y, and the S-plot is that of the first.
    `class_rule` and `threshold_` are as in `PLSDA`.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> X, y = np.random.default_rng(0).normal(size=(60, 20)), np.repeat(["control", "treated"], 30)
        >>> X[30:, 3] += 3
        >>> model = ms.OPLSDA().fit(X, y)
        >>> int(model.vip_.idxmax()), model.predict(X[[0, -1]]).tolist()
        (3, ['control', 'treated'])
    """

    class_rule: str = field(default="balanced", kw_only=True)

    def _read_response(self, y: ArrayLike, X: ArrayLike, rows: pd.Index) -> CodedResponse:
        response = super()._read_response(y, X, rows)
        if len(self.classes_) > 2 and self.engine == "r":
            raise InputError(
                f'The OPLS-DA of ropls takes two classes, and y has {listed(self.classes_)}. Use engine="native".'
            )
        return response
