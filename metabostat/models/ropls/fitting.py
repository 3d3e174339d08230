"""PCA, PLS and OPLS with the rules and tables of ropls, on data that are already scaled."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.kernels import importance, nipals, principal, ropls_rules
from metabostat.kernels.nipals import Component, Residual
from metabostat.models.latent.base import component_names

MOST_COMPONENTS = 10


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
class Fit:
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


def fit_pls(X: Array, Y: Array, folds: list[Array], count: int | None) -> Fit:
    """PLS. Without a count, components are kept until one is not significant."""
    steps = []
    for step in islice(ropls_rules.pls_steps(X, Y, folds), count or MOST_COMPONENTS):
        steps.append(step)
        if count is None and step.verdict != "R1":
            break
    kept = len(steps) if count else sum(step.verdict == "R1" for step in steps)
    steps = steps[: kept or 1]
    components = steps[-1].components if steps else []
    r2x = importance.explained_shares(X, components, "loading")
    r2y, q2 = np.array([step.r2y for step in steps]), np.array([step.q2 for step in steps])
    table = _table(r2x, r2y, r2y.cumsum(), q2, 1 - np.cumprod(1 - q2), steps, component_names("p", len(steps)))
    return Fit(components if kept else [], [], table.assign(passes=[part.passes for part in components]))


def fit_opls(X: Array, Y: Array, folds: list[Array], count: int | None) -> Fit:
    """OPLS. Without a count there is no model unless the predictive and the first orthogonal one are significant."""
    steps = list(ropls_rules.opls_steps(X, Y, folds, count or min(MOST_COMPONENTS, *X.shape) - 1))
    kept = len(steps) if count else int(np.cumprod([step.verdict == "R1" for step in steps]).sum())
    steps = steps[: max(kept, 2)]
    *orthogonal, predictive = steps[-1].components
    r2x = importance.explained_shares(X, [predictive, *orthogonal], "loading")
    r2y, q2 = np.array([step.r2y for step in steps]), np.array([step.q2 for step in steps])
    # The running sums of the orthogonal rows leave the predictive component out.
    r2y_cum, q2_cum = (np.append(gains[0], gains[1:].cumsum()) for gains in (r2y, q2))
    table = _table(r2x, r2y, r2y_cum, q2, q2_cum, steps, pd.Index(["p1", *component_names("o", len(orthogonal))]))
    table.loc["sum", ["r2x_cum", "r2y_cum", "q2_ropls_cum"]] = r2x.sum(), r2y.sum(), q2.sum()
    return Fit([predictive], orthogonal, table) if count or kept > 1 else Fit([], [], table)


def _table(
    r2x: Array, r2y: Array, r2y_cum: Array, q2: Array, q2_cum: Array, steps: list[ropls_rules.Step], names: pd.Index
) -> pd.DataFrame:
    columns = {"r2x": r2x, "r2x_cum": r2x.cumsum(), "r2y": r2y, "r2y_cum": r2y_cum, "q2_ropls": q2}
    return pd.DataFrame({**columns, "q2_ropls_cum": q2_cum, "significance": [step.verdict for step in steps]}, names)
