"""PLS regression (Wold et al. 2001) and PLS discriminant analysis (Barker and Rayens 2003)."""

from dataclasses import KW_ONLY, dataclass, field
from itertools import islice

import pandas as pd
from sklearn.utils import Tags

from metabostat.core.arrays import Array
from metabostat.core.metrics import simplest_near_best
from metabostat.design.splits import Folds
from metabostat.kernels import importance, nipals
from metabostat.models.inputs import LabelledArray
from metabostat.models.latent.base import LatentClassifier, LatentRegressor, SupervisedModel


class PLSComponents(SupervisedModel):
    """A model whose components all predict Y."""

    n_components_: int

    def _extract(self, X: Array, Y: Array, keep: int | None = None) -> list[nipals.Component]:
        components = list(islice(nipals.pls_components(X, Y, keep=keep), self.n_components_))
        self._note_cap("n_components", self.n_components_, len(components))
        self.n_components_ = len(components)
        return components

    def _describe_components(self, X: LabelledArray, Y: Array) -> None:
        self.vip_ = pd.Series(importance.weight_vip(self._components, ~self._x_scale.constant), X.columns, name="vip")
        shares = {
            "r2x": importance.explained_shares(X.values, self._components, "loading"),
            "r2y": importance.explained_shares(Y, self._components, "y_loading"),
        }
        self.explained_ = pd.DataFrame(shares, self.scores_.columns)


@dataclass(eq=False, repr=False)
class _PLS(PLSComponents):
    n_components: int | None = None
    _: KW_ONLY
    scaling: str = "uv"
    engine: str = "native"
    max_components: int = 10
    cv: Folds = 7
    random_state: int | None = 0

    def _check_settings(self) -> bool:
        self.n_components_ = self.largest_count("components", 1)
        return self.n_components is None

    def _path(self, X: Array, Y: Array, new: Array) -> Array:
        return nipals.pls_path(X, Y, new, max(self.n_components_, 1))

    def _choose(self, q2: Array) -> int:
        self.q2_curve_ = pd.Series(q2, pd.RangeIndex(1, len(q2) + 1, name="n_components"), name="q2")
        self.n_components_ = int(simplest_near_best(q2)) + 1
        return self.n_components_ - 1


class PLS(LatentRegressor, _PLS):
    """Partial least squares regression of one or more responses.

    Args:
        n_components: How many components. If left out, the fewest whose cross-validated Q2 is within 0.01
            of the best.
        scaling: "uv", "pareto", "center", "vast", "range", "level" or "none".
        engine: "native", or "r" to fit with ropls.
        max_components: The most that cross-validation tries.
        cv: A number of folds, one fold label per row, or a scikit-learn splitter.
        random_state: The seed of the folds.

    Attributes:
        n_components_: The count used: chosen, or capped at the rank.
        q2_curve_: Q2 of each count, if it was chosen. The best of a curve is optimistic; see `validate`.
        scores_: Samples × components.
        weights_: Features × components, on the scaled axis, as is `loadings_`.
        coef_: In the units of X and y: a Series, or features × responses. `intercept_` goes with it.
        vip_: Wold's weight-based VIP. Its mean square over the features that vary is 1.
        selectivity_ratio_: Explained over residual variance after target projection, shaped like `coef_`.
        r2x_: The share of scaled X that the model explains, as `r2y_` is of Y. `explained_` has both by component.
        constant_: Which features were constant, and so have weight 0.
        engine_: The engine used. Under "r", `r_object_` is ropls' own model.
        notes_: Sentences on what was capped or constant.
        y_: The training response, if there is one only.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> X = np.random.default_rng(0).normal(size=(60, 8))
        >>> model = ms.PLS().fit(X, 5 * X[:, 3] + X[:, 4])
        >>> int(model.vip_.idxmax()), round(model.coef_.max())
        (3, 5)
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@dataclass(eq=False, repr=False)
class PLSDA(LatentClassifier, _PLS):
    """PLS discriminant analysis of two or more classes.

    It has the arguments and attributes of `PLS`, and `classes_` in sorted order. Two classes are one 0/1
    response in which the second is 1; more have one column each.

    Args:
        class_rule: How `predict` calls a class. "indicator" takes the largest predicted indicator, as ropls does.
            "balanced" gives the classes equal priors, from predictions held out in the folds of `cv`: it moves the
            threshold between two classes of unequal size, and uses discriminant analysis for more classes where the
            largest indicator neglects one. It changes no other result.

    Attributes:
        threshold_: For two classes, the value of `decision_function` above which the second is called.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> stage = np.repeat([1, 2, 3], 20)
        >>> X = np.random.default_rng(0).normal(size=(60, 30)) + 2 * stage[:, None]
        >>> ms.PLSDA(1).fit(X, stage).predict(X[::20]).tolist()
        [1, 2, 3]
    """

    class_rule: str = field(default="balanced", kw_only=True)
