"""Principal component analysis, with Hotelling's T² and the distance to the model as flags of outlying samples."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.metrics import simplest_near_best
from metabostat.design.splits import Folds
from metabostat.kernels import principal
from metabostat.kernels.nipals import ratio
from metabostat.kernels.scaling import Scaling
from metabostat.models.inputs import LabelledArray, held_out_masks
from metabostat.models.latent.base import LatentModel, component_names
from metabostat.r import ropls


@dataclass(eq=False, repr=False)
class PCA(LatentModel):
    """Principal component analysis: by an eigendecomposition, or by NIPALS if X has gaps.

    Args:
        n_components: How many components. If left out, the fewest whose cross-validated Q2 is within 0.01
            of the best, where each held-out cell is predicted from the rest of its row.
        scaling: "uv", "pareto", "center", "vast", "range", "level" or "none".
        engine: "native", or "r" to fit with ropls.
        max_components: The most that cross-validation tries.
        confidence: The share of ordinary samples that each of the two outlier limits lets pass.
        cv: A number of folds, one fold label per row, or a scikit-learn splitter.
        random_state: The seed of the folds.

    Attributes:
        n_components_: The count used: chosen, or capped at the rank.
        q2_curve_: Q2 of each count, if it was chosen.
        scores_: Samples × components.
        loadings_: Features × components, of unit length, the largest entry positive. `weights_` is the same.
        r2x_: The share of scaled X explained. `explained_` has `r2x` and `variance` by component.
        t2_: Hotelling's T² of each training sample, with the limit `t2_limit_`.
        distance_: Each training sample's distance to the model, with the limit `distance_limit_`.
        outliers_: Whether a training sample is beyond either limit. `diagnostics_` has all of these as a table.
        new_t2_limit_: The wider limit for rows that the model has not seen; likewise `new_distance_limit_`.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> X = np.random.default_rng(0).normal(size=(40, 10))
        >>> X[7] += 8
        >>> int(ms.PCA(2).fit(X).t2_.idxmax())
        7
    """

    n_components: int | None = None
    _: KW_ONLY
    scaling: str = "uv"
    engine: str = "native"
    max_components: int = 10
    confidence: float = 0.95
    cv: Folds = 7
    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> Self:
        """Fit the model.

        Args:
            X: Samples in rows. NaN marks a gap, which NIPALS skips.
            y: Not used.
            groups: The subject of each row. Cross-validation keeps a subject's rows in one fold.
        """
        largest = self._check_settings()
        table = self._start(X)
        if self._x_scale.constant.all():
            raise InputError("Every feature of X is constant, so it has no principal component. Check the table.")
        scaled = self._x_scale.apply(table.values)
        masks = held_out_masks(self.cv, X, groups, None, self.random_state)
        folds = [_Fold(table.values, held, self.scaling, largest) for held in masks]
        count = largest if self.n_components is not None else self._choose(folds, scaled)
        loadings = principal.principal_axes(scaled, count)
        self.n_components_ = loadings.shape[1]
        self._note_cap("n_components", count, self.n_components_)
        scores = principal.scores_and_residuals(scaled, loadings)[0]
        if self.engine_ == "r":
            scores, loadings = self._refit_in_r(table)
        signs = principal.signs(scaled, loadings)
        self._describe(table._replace(values=scaled), scores * signs, loadings * signs)
        self._set_limits(table._replace(values=scaled), folds)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """The scores of any rows, one column per component."""
        return principal.scores_and_residuals(self._new_rows(X).values, self.loadings_.to_numpy())[0]

    def diagnose(self, X: ArrayLike) -> pd.DataFrame:
        """T², distance to the model, their limits and the outlier flag of new rows, such as QC injections.

        The training samples have theirs in `diagnostics_`.
        """
        table = self._new_rows(X)
        return _flagged(table.rows, *self._distances(table.values), self.new_t2_limit_, self.new_distance_limit_)

    def _check_settings(self) -> int:
        """The most components that may be needed."""
        if not isinstance(self.confidence, float) or not 0 < self.confidence < 1:
            raise InputError(f"confidence must be between 0 and 1, such as 0.95; got {self.confidence!r}.")
        return self.largest_count("components", 1)

    def _choose(self, folds: list["_Fold"], scaled: Array) -> int:
        press = np.sum([fold.press(self.max_components, self._x_scale) for fold in folds], axis=0)
        n_repeats = sum(len(fold.held) for fold in folds) / len(scaled)
        q2 = 1 - press / (n_repeats * np.nansum(scaled**2))
        self.q2_curve_ = pd.Series(q2, pd.RangeIndex(1, len(q2) + 1, name="n_components"), name="q2")
        return int(simplest_near_best(q2)) + 1

    def _refit_in_r(self, X: LabelledArray) -> tuple[Array, Array]:
        found = self._run_ropls(X, None, n_components=self.n_components_)
        if len(unconverged := component_names("p", self.n_components_)[found["modelDF"]["Iter."] > 100]):
            self.notes_.append(f"ropls stopped NIPALS at its limit of 101 passes for {listed(unconverged)}.")
        return found["scoreMN"], ropls.widened(found["loadingMN"], ~self._x_scale.constant)

    def _describe(self, X: LabelledArray, scores: Array, loadings: Array) -> None:
        names = component_names("p", self.n_components_)
        self.scores_ = pd.DataFrame(scores, X.rows, names)
        self.loadings_ = self.weights_ = pd.DataFrame(loadings, X.columns, names)
        sums = (scores**2).sum(axis=0)
        self.explained_ = pd.DataFrame(
            {"r2x": sums / np.nansum(X.values**2), "variance": sums / (len(scores) - 1)}, names
        )
        self.r2x_ = float(self.explained_["r2x"].sum())

    def _distances(self, scaled: Array) -> tuple[Array, Array]:
        scores, residuals = principal.scores_and_residuals(scaled, self.loadings_.to_numpy())
        training = self.scores_.to_numpy()
        # Scores are uncorrelated and centred only for complete, centred data, so whiten them in full.
        mean, size = training.mean(axis=0), np.sqrt(self.explained_["variance"].to_numpy())
        triangle = np.linalg.qr((training - mean) / size, mode="r")  # the scores' own inverse would make this n × n
        whitened = (scores - mean) / size @ np.linalg.pinv(triangle, rcond=1e-10)
        return (len(training) - 1) * (whitened**2).sum(axis=1), _distance(scaled, residuals, self._x_scale.constant)

    def _set_limits(self, X: LabelledArray, folds: list["_Fold"]) -> None:
        n, a, level = len(X.rows), self.n_components_, self.confidence
        t2, distance = self._distances(X.values)
        # With n − 1 components every training sample has the same T², and none stands out.
        self.t2_limit_ = (
            float((n - 1) ** 2 / n * stats.beta.ppf(level, a / 2, (n - a - 1) / 2)) if a < n - 1 else np.inf
        )
        self.new_t2_limit_ = float(a * (n**2 - 1) / (n * (n - a)) * stats.f.ppf(level, a, n - a)) if a < n else np.inf
        self.distance_limit_ = principal.distance_limit(distance, level)
        self.new_distance_limit_ = principal.distance_limit(
            np.concatenate([fold.distances(a) for fold in folds]), level
        )
        self.diagnostics_ = _flagged(X.rows, t2, distance, self.t2_limit_, self.distance_limit_)
        self.t2_, self.distance_, self.outliers_ = (self.diagnostics_[name] for name in ("t2", "distance", "outlier"))


class _Fold:
    """Held-out rows, with the scaling and loadings of the others. Gaps count as the training mean."""

    def __init__(self, values: Array, held: Array, scaling: str, count: int) -> None:
        self.scale = Scaling.of(values[~held], scaling)
        self.loadings = principal.leading_axes(np.nan_to_num(self.scale.apply(values[~held])), count)
        self.held, self.unseen = values[held], np.isnan(values[~held]).all(axis=0)

    def press(self, count: int, overall: Scaling) -> Array:
        """Errors on the axis of all rows. A feature that training never saw adds as much to PRESS as to the total."""
        new = (self.held - np.where(self.unseen, overall.centre, self.scale.centre)) / self.scale.divisor
        weights = (self.scale.divisor / overall.divisor) ** 2 * ~overall.constant
        return principal.cell_errors(new, self.loadings, count, weights)

    def distances(self, count: int) -> Array:
        new = self.scale.apply(self.held)
        return _distance(new, principal.scores_and_residuals(new, self.loadings[:, :count])[1], self.scale.constant)


def _distance(scaled: Array, residuals: Array, constant: Array) -> Array:
    """The length of each residual row, scaled up to the full number of features where it has gaps."""
    observed = (~np.isnan(scaled[:, ~constant])).sum(axis=1)
    squares = (residuals**2).sum(axis=1)
    squares[squares < 1e-20 * np.maximum(np.nansum(scaled**2, axis=1), 1e-4)] = 0.0  # rounding, in a model of full rank
    return np.sqrt(ratio(squares * (~constant).sum(), observed))


def _flagged(rows: pd.Index, t2: Array, distance: Array, t2_limit: float, limit: float) -> pd.DataFrame:
    columns = {"t2": t2, "t2_limit": t2_limit, "distance": distance, "distance_limit": limit}
    return pd.DataFrame({**columns, "outlier": (t2 > t2_limit) | (distance > limit * (1 + 1e-9))}, rows)
