"""A linear model per feature, on its observed values: groups plus covariates.

The covariates are taken out of the table once. A labelling then needs only the sums of products of what is left with
its own adjusted group indicators (Frisch, Waugh and Lovell).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc

from metabostat.core.arrays import Array
from metabostat.featurewise import guard
from metabostat.featurewise.adjustment import Projection
from metabostat.featurewise.independent import satterthwaite
from metabostat.featurewise.models.fits import TTests
from metabostat.featurewise.models.linear import fit_linear, least_squares
from metabostat.featurewise.models.moderation import squeeze_variances
from metabostat.featurewise.observations import indicators
from metabostat.featurewise.tested import MODERATED, Tested, standardised

LINEAR_MODELS = ("linear-model", "linear-model-welch")
_NO_COLUMNS = slice(0)
_SINGULAR = 1e-12
_WIDEST_EXACT = 20
"""Beyond this many columns, a feature with gaps shares its degrees of freedom among the groups as one without does."""


@dataclass(frozen=True)
class _Fit:
    """The group term of each feature, in terms of the adjusted indicators of the groups after the first.

    Attributes:
        score: Features × indicators: their products with the residuals.
        reach: Groups × features × indicators × indicators: their products with each other, over each group's rows.
        coefficients: Features × indicators.
        squares: Groups × features: the sums of squared residuals.
        df: Groups × features: the degrees of freedom of those; NaN where the groups cannot be told from the rest.
    """

    score: Array
    reach: Array
    coefficients: Array
    squares: Array
    df: Array

    @property
    def total_df(self) -> Array:
        return self.df.sum(axis=0).round()

    def between(self, ratios: Array) -> Array:
        """The term's mean square, if the groups' variances are in these ratios."""
        covariance = np.tensordot(ratios, self.reach, 1)
        return (self.score * _solve(covariance, self.score)).sum(axis=1) / self.score.shape[1]

    def within(self, ratios: Array) -> Array:
        return 1 / ratios @ self.squares / self.total_df

    def difference(self, variances: Array) -> Array:
        """Groups × features: what each of two groups, with these variances, adds to that of their difference."""
        reach = self.reach[:, :, 0, 0]
        return variances * reach / reach.sum(axis=0) ** 2


def _solve(matrices: Array, vectors: Array) -> Array:
    if vectors.shape[1] == 1:
        return vectors / matrices[:, 0]
    return np.linalg.solve(matrices + _SINGULAR * np.eye(vectors.shape[1]), vectors[:, :, None])[:, :, 0]


class LinearTests:
    """The test of the group term after the covariates.

    "linear-model" is R's `lm`. "linear-model-welch" gives each of two groups its own residual variance, and is
    Welch's test when there are no covariates. The default follows the same rules as it does without covariates.

    Args:
        X: Observations × features.
        covariates: Observations × columns, or None.
        test: As the user gave it.
        units: A code per observation, if groups are compared within these.
        exact: Whether the indicators are adjusted afresh for each feature with gaps, and not once for all.
    """

    def __init__(self, X: Array, covariates: Array | None, test: str, units: Array | None, *, exact: bool) -> None:
        self._projection, self._test, self._exact = Projection(len(X), covariates, units), test, exact
        X, absorbed = self._projection.within_units(X)
        basis = self._projection.basis
        null = least_squares(X, basis, columns=_NO_COLUMNS)
        self._seen = (~np.isnan(null.residuals)).astype(float)
        self._residuals = np.nan_to_num(null.residuals) * (null.fits.variance > 0)[:, None]
        self._squared, self._df = self._residuals**2, null.fits.df_residual - absorbed
        self._gappy = null.fits.n < len(X)
        self._free = self._seen * np.maximum(1 - (basis**2).sum(axis=1), 0)
        if exact and self._gappy.any() and basis.shape[1] <= _WIDEST_EXACT:
            inverses = fit_linear(X[:, self._gappy], basis).unscaled.reshape(self._gappy.sum(), -1)
            leverage = inverses @ (basis[:, :, None] * basis[:, None, :]).reshape(len(X), -1).T
            self._free[self._gappy] = self._seen[self._gappy] * (1 - leverage)
        self._free *= (self._df / np.maximum(self._free.sum(axis=1), _SINGULAR))[:, None]

    def run(self, classes: Array, family: Array, *, full: bool) -> Tested:
        fit, sizes = self._fit(indicators(classes), family), np.bincount(classes)
        is_default = self._test in ("auto", "guarded-tree") and self._projection.units is None
        ratios = guard.ratios_to_guard(fit.squares, fit.df, sizes) if is_default else None
        scales = np.ones(len(sizes)) if ratios is None else ratios
        variance, df, name = fit.within(scales), fit.total_df, LINEAR_MODELS[0]
        small = is_default and self._test == "auto" and guard.suits_moderation(sizes, len(family))
        if small or self._test == MODERATED:
            squeezed = squeeze_variances(variance, np.nan_to_num(df, nan=1))
            variance, df, name = squeezed.variance, squeezed.df, MODERATED
        names, heights = np.full(len(df), name, dtype=object), np.vstack([np.zeros(len(df)), fit.coefficients.T])
        if len(sizes) > 2:
            statistic = fit.between(scales) / variance
            tested = Tested(names, statistic, fdtrc(len(sizes) - 1, df, statistic), heights, ratios is not None)
        else:
            found = TTests(heights[1], np.sqrt(fit.difference(scales[:, None] * variance).sum(axis=0)), df)
            tested = Tested(names, found.t, found.p, heights, ratios is not None, difference=found)
            if self._test == LINEAR_MODELS[1]:
                tested = _with_own_variances(tested, fit, least_p=0)
            elif is_default and not small and (ratios is not None or guard.needs_own_variances(sizes)):
                tested = _with_own_variances(tested, fit, least_p=found.p)
        return replace(tested, details=_details(fit)) if full else tested

    def _fit(self, member: Array, family: Array) -> _Fit:
        adjusted = self._projection.residuals(member[:, 1:])
        (n, k), count = member.shape, adjusted.shape[1]
        by_group = (member[:, :, None] * adjusted[:, None, :]).reshape(n, -1)
        cross = (self._residuals @ by_group)[family].reshape(-1, k, count)
        reach = self._seen @ (by_group[:, :, None] * adjusted[:, None, :]).reshape(n, -1)
        reach = reach[family].reshape(-1, k, count, count)
        if self._exact and (gappy := self._gappy[family]).any():
            cross[gappy], reach[gappy] = self._products_with_gaps(member, adjusted, family[gappy])
        cross, reach = cross.swapaxes(0, 1), reach.swapaxes(0, 1)
        score, information = cross.sum(axis=0), reach.sum(axis=0)
        coefficients = _solve(information, score)
        fitted = np.einsum("gfab,fb->gfa", reach, coefficients)
        total = (self._squared @ member)[family].T
        squares = np.maximum(total + ((fitted - 2 * cross) * coefficients).sum(axis=2), 0)
        if count == 1:
            used, separable = reach[:, :, 0, 0] / information[:, 0, 0], information[:, 0, 0] > _SINGULAR
        else:
            used = np.einsum("gfab,fba->gf", reach, np.linalg.inv(information + _SINGULAR * np.eye(count)))
            separable = used.sum(axis=0) > count - 0.5
        testable = separable & (self._df[family] > count) & (squares.sum(axis=0) > 1e-14 * total.sum(axis=0))
        df = np.where(testable, (self._free @ member)[family].T - used, np.nan)
        return _Fit(score, reach, np.where(separable[:, None], coefficients, np.nan), squares, df)

    def _products_with_gaps(self, member: Array, adjusted: Array, features: Array) -> tuple[Array, Array]:
        seen = self._seen[features].T > 0
        own = [
            least_squares(np.where(seen, column[:, None], np.nan), self._projection.basis, columns=_NO_COLUMNS)
            for column in adjusted.T
        ]
        columns = np.nan_to_num([each.residuals for each in own])
        cross = np.stack([(column * self._residuals[features]) @ member for column in columns], axis=2)
        reach = np.array([[(one * other) @ member for other in columns] for one in columns])
        return cross, reach.transpose(2, 3, 0, 1)


def _welch(fit: _Fit) -> TTests:
    return satterthwaite(fit.coefficients[:, 0], fit.difference(fit.squares / fit.df), fit.df)


def _with_own_variances(tested: Tested, fit: _Fit, least_p: Array | float) -> Tested:
    found, names = _welch(fit), np.full(len(tested.p), LINEAR_MODELS[1], dtype=object)
    return replace(tested, test=names, statistic=found.t, p=np.maximum(found.p, least_p), difference=found)


def _details(fit: _Fit) -> dict[str, Array]:
    """The effect size, which is the partial correlation or for more groups its square, and R's own p."""
    equal, count, df = np.ones(len(fit.df)), len(fit.df) - 1, fit.total_df
    statistic = fit.between(equal) / fit.within(equal)
    share, p = statistic / (statistic + df / count), fdtrc(count, df, statistic)
    if count > 1:
        return {"effect_size": share, "p_linear_model": p}
    estimate, information = fit.coefficients[:, 0], fit.reach.sum(axis=0)[:, 0, 0]
    return {
        "effect_size": np.sign(estimate) * np.sqrt(share),
        "adjusted_difference": estimate,
        **standardised(estimate, np.sqrt(fit.within(equal)), df, 4 * information),
        "p_linear_model": p,
        "p_linear_model_welch": _welch(fit).p,
    }
