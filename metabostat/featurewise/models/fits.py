"""The fitted models of many features, and the t and F tests of any hypothesis about their coefficients."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, erfc, fdtrc, stdtr, stdtrit

from metabostat.core.arrays import Array

TOO_FEW = "too few values for this model"
NO_SPREAD = "no variation is left to test against"
NOT_CONVERGED = "the fit did not converge"

_ESTIMABLE = 1e-7
_LEAST_DF = 0.05
"""Satterthwaite's degrees of freedom fall to zero where a contrast has no replication at all."""


@dataclass(frozen=True)
class TTests:
    """Features × contrasts; NaN where a feature's observed rows cannot estimate the contrast."""

    estimate: Array
    se: Array
    df: Array

    @cached_property
    def t(self) -> Array:
        return self.estimate / self.se

    @cached_property
    def p(self) -> Array:
        return 2 * stdtr(self.df, -np.abs(self.t))

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper confidence limits."""
        distinct, places = np.unique(self.df, return_inverse=True)
        half_width = self.se * stdtrit(distinct, (1 + level) / 2)[places].reshape(self.df.shape)
        return self.estimate - half_width, self.estimate + half_width


@dataclass(frozen=True)
class FTests:
    """One value per feature; NaN where its observed rows cannot estimate the whole hypothesis."""

    f: Array
    df: Array
    df_residual: Array

    @cached_property
    def p(self) -> Array:
        if not np.isinf(self.df_residual).any():
            return fdtrc(self.df, self.df_residual, self.f)
        limit = erfc(np.sqrt(self.f / 2)) if np.all(self.df == 1) else chdtrc(self.df, self.df * self.f)
        finite = np.where(np.isinf(self.df_residual), np.nan, self.df_residual)
        return np.where(np.isinf(self.df_residual), limit, fdtrc(self.df, finite, self.f))


@dataclass(frozen=True)
class Fits:
    """One model per feature. Every array has the features on its first axis.

    Attributes:
        coefficients: × columns. Where columns are aliased this is one solution of many, so read it through `t_tests`.
        unscaled: × columns × columns: the coefficients' covariance over `variance`.
        variance: The residual variance; NaN for a feature that was not fitted.
        df_residual: The observed rows less the rank.
        df_joint: What a least-squares F test of several rows has in its place. Only moderation makes them differ.
        n: The observed rows.
        null: × columns: a vector in general position in the null space. What is orthogonal to it is estimable.
        slopes: × parameters × columns × columns: how the covariance moves with a mixed model's other parameters, in
            directions where their estimates are uncorrelated and have a variance of 2.
        components: × (subject variance, cluster variance); zero where the model has none.
        reason: Why a feature was not fitted, or "".
    """

    coefficients: Array
    unscaled: Array
    variance: Array
    df_residual: Array
    df_joint: Array
    n: Array
    null: Array
    slopes: Array
    components: Array
    reason: Array

    def take(self, features: Array) -> "Fits":
        """The fits of these features, given as positions or a mask."""
        return replace(self, **{field.name: getattr(self, field.name)[features] for field in fields(self)})

    def of_columns(self, columns: slice) -> "Fits":
        """The same fits, describing only some columns of the model."""
        vectors = {"coefficients": self.coefficients[:, columns], "null": self.null[:, columns]}
        return replace(
            self, **vectors, unscaled=self.unscaled[..., columns, columns], slopes=self.slopes[..., columns, columns]
        )

    def t_tests(self, contrasts: Array | None = None) -> TTests:
        """Test each row of `contrasts` (rows × columns, or features × rows × columns); by default each coefficient."""
        rows = None if contrasts is None else np.atleast_2d(contrasts)
        estimate, variance = self.estimates(rows), _diagonal(rows, self.unscaled) * self.variance[:, None]
        df = np.where(np.isnan(estimate + variance), np.nan, self._satterthwaite(rows, variance))
        return TTests(estimate, np.sqrt(np.where(np.isnan(df), np.nan, variance)), df)

    def f_test(self, hypothesis: Array) -> FTests:
        """Test that independent rows, shaped as for `t_tests`, are all zero. The degrees of freedom are lmerTest's."""
        rows = np.atleast_2d(hypothesis)
        count, covariance = rows.shape[-2], rows @ self.unscaled @ rows.swapaxes(-1, -2)
        estimate = self.estimates(rows)
        testable = ~np.isnan(estimate.sum(axis=1) + self.variance)
        covariance = np.where(testable[:, None, None], covariance * self.variance[:, None, None], np.eye(count))
        squares = (estimate * np.linalg.solve(covariance, estimate[:, :, None])[:, :, 0]).sum(axis=1)
        df_residual = self.df_residual if count == 1 else self.df_joint
        if self.slopes.size:
            variances, axes = np.linalg.eigh(covariance)
            df_residual = _pooled_df(self._satterthwaite(axes.swapaxes(1, 2) @ rows, variances))
        untested = np.where(testable & ~np.isnan(df_residual), 0.0, np.nan)
        return FTests(squares / count + untested, count + untested, df_residual + untested)

    def estimates(self, rows: Array | None = None) -> Array:
        """Features × rows, for rows as in `t_tests`; NaN where they cannot be estimated."""
        if rows is None:
            return np.where(self.null == 0, self.coefficients, np.nan)
        null = self.null[:, :, None]
        estimable = np.abs(rows @ null) <= _ESTIMABLE * (np.abs(rows) @ np.abs(null))
        return np.where(estimable, rows @ self.coefficients[:, :, None], np.nan)[:, :, 0]

    def _satterthwaite(self, rows: Array | None, variance: Array) -> Array:
        if not self.slopes.size:
            return np.broadcast_to(self.df_residual[:, None], variance.shape)
        with np.errstate(divide="ignore", invalid="ignore"):
            shares = sum((_diagonal(rows, slope) / variance) ** 2 for slope in self.slopes.swapaxes(0, 1))
            df = 1 / (1 / self.df_residual[:, None] + shares)
        return np.where(df > _LEAST_DF, df, np.nan)


def _diagonal(rows: Array | None, matrices: Array) -> Array:
    """The diagonal of rows × matrix × rowsᵀ for each matrix; with no rows, of the matrix itself."""
    if rows is None:
        return np.einsum("fii->fi", matrices)
    return np.einsum("...ij,...ij->...i", rows @ matrices, rows)


def _pooled_df(df: Array) -> Array:
    """The denominator degrees of freedom of an F that is the mean of squared t's with these (Fai and Cornelius)."""
    with np.errstate(divide="ignore", invalid="ignore"):
        matched = 2 + df.shape[1] / (1 / (df - 2)).sum(axis=1)
    return np.select([np.ptp(df, axis=1) < 1e-5, df.min(axis=1) <= 2], [df.mean(axis=1), 2.0], matched)
