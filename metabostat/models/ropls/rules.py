"""PCA, PLS and OPLS by the rules of ropls (Thévenot et al. 2015): its Q2s, verdicts, outlier distances and shuffles.

X and Y are scaled once, on all rows, before they come here. That is what makes these Q2s optimistic.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from metabostat.core.arrays import Array
from metabostat.kernels import importance, nipals, principal
from metabostat.kernels.nipals import Component, Residual
from metabostat.models.latent.base import component_names

MOST_COMPONENTS = 10


class RoplsStep(NamedTuple):
    """A model of one more component than the last, with what that component adds and ropls' verdict on it."""

    components: list[Component]
    r2y: float
    q2: float
    verdict: str


def _verdict(r2y: float, q2: float, least_q2: float) -> str:
    return "N4" if r2y < 0.01 else "NS" if q2 < least_q2 else "R1"


def pls_steps(X: Array, Y: Array, folds: list[Array]) -> Iterator[RoplsStep]:
    """PLS, where a component's Q2 is cross-validated on the residuals of the model of all rows."""
    components: list[Component] = []
    x_left, y_left = X, Y
    for component in nipals.pls_components(X, Y, as_ropls=True):
        press = 0.0
        for held in folds:
            part = nipals.pls_component(Residual(x_left[~held]), Residual(y_left[~held]), as_ropls=True)
            scores = Residual(x_left[held]).regress_rows(part.weight)
            press += np.nansum((y_left[held] - np.outer(scores, part.y_loading)) ** 2)
        q2 = 1 - press / np.nansum(y_left**2)
        r2y = importance.explained_shares(Y, [component], "y_loading")[0]
        components = [*components, component]
        yield RoplsStep(components, r2y, q2, _verdict(r2y, q2, 0.05 if len(X) <= 100 else 0.0))
        x_left = x_left - np.outer(component.score, component.loading)
        y_left = y_left - np.outer(component.score, component.y_loading)


def opls_q2(X: Array, Y: Array, folds: list[Array], n_orthogonal: int) -> Array:
    """Q2 with 0 to `n_orthogonal` orthogonal components. The filter is refitted in each fold; the centring is not."""
    errors = (nipals.opls_path(X[~held], Y[~held], X[held], n_orthogonal) - Y[held] for held in folds)
    return 1 - np.sum([(error**2).sum(axis=(1, 2)) for error in errors], axis=0) / (Y**2).sum()


def opls_steps(X: Array, Y: Array, folds: list[Array], n_orthogonal: int) -> Iterator[RoplsStep]:
    """OPLS, where a component is judged by the R2Y and Q2 that it gains."""
    explained = 0.0
    gains = np.diff(opls_q2(X, Y, folds, n_orthogonal), prepend=0.0)
    for q2, components in zip(gains, nipals.opls_stages(X, Y), strict=False):
        r2y = importance.explained_shares(Y, components[-1:], "y_loading")[0] - explained
        explained += r2y
        yield RoplsStep(components, r2y, q2, _verdict(r2y, q2, 0.01))


def outlier_distances(X: Array, scores: Array, loadings: Array) -> dict[str, Array | float]:
    """Score and orthogonal distances from two components, their limits, and the half-axes of the 95% ellipse."""
    n = len(X)
    covariance = np.cov(scores.T)
    score_distance = np.sqrt(np.einsum("ij,ij->i", scores @ np.linalg.pinv(covariance), scores))
    orthogonal = np.sqrt(np.nansum((X - scores @ loadings.T) ** 2, axis=1))
    score_limit, orthogonal_limit = np.sqrt(stats.chi2.ppf(0.975, 2)), principal.distance_limit(orthogonal, 0.975)
    hotelling = 2 * (n - 1) * (n**2 - 1) / (n**2 * (n - 2)) * stats.f.ppf(0.95, 2, n - 2) if n > 2 else np.inf
    half_axes = np.sqrt(np.diag(covariance) * hotelling)
    return {
        "score_distance": score_distance,
        "score_limit": score_limit,
        "orthogonal_distance": orthogonal,
        "orthogonal_limit": orthogonal_limit,
        "outlier": (score_distance > score_limit) | (orthogonal > orthogonal_limit),
        "ellipse_x": half_axes[0],
        "ellipse_y": half_axes[1],
    }


def r_shuffles(seed: int, n: int) -> Iterator[Array]:
    """What successive calls of `sample(n)` give in R 3.6 or newer after `set.seed(seed)`, counted from 0."""
    scrambled = [seed]
    for _ in range(51 + 624):
        scrambled.append((69069 * scrambled[-1] + 1) % 2**32)
    twister = np.random.MT19937()
    twister.state = {"bit_generator": "MT19937", "state": {"key": np.array(scrambled[-624:], np.uint32), "pos": 624}}

    def below(limit: int) -> int:
        bits = (limit - 1).bit_length()
        while True:
            value = 0
            for _ in range(bits // 16 + 1):
                value = value << 16 | int(twister.random_raw()) >> 16
            if (value := value % 2**bits) < limit:
                return value

    while True:
        pool, drawn = list(range(n)), []
        while pool:
            index = below(len(pool))
            drawn.append(pool[index])
            pool[index] = pool[-1]
            pool.pop()
        yield np.array(drawn)


def fit_pca(X: Array, count: int | None, algorithm: str) -> tuple[Array, Array, pd.DataFrame]:
    """Scores, loadings and the table of components. Without a count, the fewest that explain over half of X."""
    most = count or min(MOST_COMPONENTS, *X.shape)
    total = np.nansum(X**2)
    if algorithm == "svd":
        loadings = principal.principal_axes(X, most)
        loadings, passes = loadings * principal.signs(X, loadings), [0] * loadings.shape[1]
    else:
        axes: list[Array] = []
        left, passes = Residual(X), []
        while len(axes) < most and left.sum_of_squares() > nipals.EXHAUSTED**2 * total:
            axis, used = principal.nipals_axis(left, left.values[:, np.argmax(left.values.any(axis=0))], 1e-6, 101)
            left.remove(left.values @ axis, axis)
            axes.append(axis)
            passes.append(used)
        loadings = np.transpose(axes)
    scores = principal.scores_and_residuals(X, loadings)[0]
    sums = (scores**2).sum(axis=0)
    r2x = (sums / total).round(3) if algorithm == "svd" else sums / total
    columns = {"r2x": r2x, "r2x_cum": r2x.cumsum(), "variance": sums / (len(X) - 1), "passes": passes}
    kept = count or int((r2x.cumsum() <= 0.5).sum()) + 1
    return scores[:, :kept], loadings[:, :kept], pd.DataFrame(columns, component_names("p", len(r2x))).iloc[:kept]


@dataclass(frozen=True)
class RoplsFit:
    """A supervised model, its predictive components first. If ropls builds none, `table` shows those it tried."""

    predictive: list[Component]
    orthogonal: list[Component]
    table: pd.DataFrame

    def rotations(self) -> Array:
        """W*, which for a single component is W even with gaps."""
        weights, loadings = (
            np.transpose([getattr(part, field) for part in self.predictive]) for field in ("weight", "loading")
        )
        return weights if len(self.predictive) == 1 else weights @ np.linalg.inv(loadings.T @ weights)

    def coefficients(self) -> Array:
        """B, from filtered, scaled X to scaled Y."""
        return self.rotations() @ np.array([part.y_loading for part in self.predictive])

    def fitted(self) -> Array:
        """The scaled Y of the training rows, from their scores."""
        return np.sum([np.outer(part.score, part.y_loading) for part in self.predictive], axis=0)

    def predict(self, X: Array) -> Array:
        """The scaled Y of any rows. After the orthogonal filter, a gap counts as zero."""
        left = Residual(X)
        for part in self.orthogonal:
            left.remove(left.regress_rows(part.weight), part.loading)
        return left.values @ self.coefficients()


def fit_pls(X: Array, Y: Array, folds: list[Array], count: int | None) -> RoplsFit:
    """PLS. Without a count, components are kept until one is not significant."""
    steps = []
    for step in islice(pls_steps(X, Y, folds), count or MOST_COMPONENTS):
        steps.append(step)
        if count is None and step.verdict != "R1":
            break
    kept = len(steps) if count else sum(step.verdict == "R1" for step in steps)
    steps = steps[: kept or 1]
    components = steps[-1].components if steps else []
    r2x = importance.explained_shares(X, components, "loading")
    r2y, q2 = np.array([step.r2y for step in steps]), np.array([step.q2 for step in steps])
    table = _table(r2x, r2y, r2y.cumsum(), q2, 1 - np.cumprod(1 - q2), steps, component_names("p", len(steps)))
    return RoplsFit(components if kept else [], [], table.assign(passes=[part.passes for part in components]))


def fit_opls(X: Array, Y: Array, folds: list[Array], count: int | None) -> RoplsFit:
    """OPLS. Without a count there is no model unless the predictive and the first orthogonal one are significant."""
    steps = list(opls_steps(X, Y, folds, count or min(MOST_COMPONENTS, *X.shape) - 1))
    kept = len(steps) if count else int(np.cumprod([step.verdict == "R1" for step in steps]).sum())
    steps = steps[: max(kept, 2)]
    *orthogonal, predictive = steps[-1].components
    r2x = importance.explained_shares(X, [predictive, *orthogonal], "loading")
    r2y, q2 = np.array([step.r2y for step in steps]), np.array([step.q2 for step in steps])
    # The running sums of the orthogonal rows leave the predictive component out.
    r2y_cum, q2_cum = (np.append(gains[0], gains[1:].cumsum()) for gains in (r2y, q2))
    table = _table(r2x, r2y, r2y_cum, q2, q2_cum, steps, pd.Index(["p1", *component_names("o", len(orthogonal))]))
    table.loc["sum", ["r2x_cum", "r2y_cum", "q2_ropls_cum"]] = r2x.sum(), r2y.sum(), q2.sum()
    return RoplsFit([predictive], orthogonal, table) if count or kept > 1 else RoplsFit([], [], table)


def _table(
    r2x: Array, r2y: Array, r2y_cum: Array, q2: Array, q2_cum: Array, steps: list[RoplsStep], names: pd.Index
) -> pd.DataFrame:
    columns = {"r2x": r2x, "r2x_cum": r2x.cumsum(), "r2y": r2y, "r2y_cum": r2y_cum, "q2_ropls": q2}
    return pd.DataFrame({**columns, "q2_ropls_cum": q2_cum, "significance": [step.verdict for step in steps]}, names)
