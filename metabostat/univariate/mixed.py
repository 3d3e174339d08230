"""Groups that share some of their subjects, or share them and have covariates: a random intercept for each subject."""

from dataclasses import replace

import numpy as np

from metabostat.core.arrays import Array
from metabostat.univariate import guard
from metabostat.univariate.adjustment import with_intercept
from metabostat.univariate.models.fits import TTests
from metabostat.univariate.models.linear import least_squares
from metabostat.univariate.models.mixed import fit_mixed
from metabostat.univariate.observations import Observations, indicators
from metabostat.univariate.tested import Tested, standardised

MIXED_MODEL = "mixed-model"


class MixedTests:
    """lmerTest's test of the group in `value ~ covariates + group + (1 | subject)`.

    The default differs in two ways. It keeps the design's degrees of freedom where the subjects' variance is
    estimated as zero, and it weights unbalanced groups whose spreads differ throughout the table.
    """

    def __init__(self, X: Array, observations: Observations, test: str) -> None:
        self._X, self._observations, self._is_default = X, observations, test != MIXED_MODEL

    def run(self, classes: Array, family: Array, *, full: bool) -> Tested:
        observations, values, member = self._observations, self._X[:, family], indicators(classes)
        matrix, count = with_intercept(len(values), observations.covariates, member[:, 1:]), member.shape[1] - 1
        ratios = _unequal_spreads(values, matrix, member) if self._is_default else None
        weights = 1.0 if ratios is None else np.sqrt(ratios.mean() / ratios)[classes, None]
        levels = (observations.units, observations.clusters)
        fits = fit_mixed(
            values * weights, matrix * weights, *levels, columns=slice(-count, None), strict_df=self._is_default
        )
        names, each = np.full(len(family), MIXED_MODEL, dtype=object), fits.t_tests()
        heights = np.vstack([np.zeros(len(family)), each.estimate.T])
        if count > 1:
            found = fits.f_test(np.eye(count))
            share = found.f / (found.f + found.df_residual / count)
            return Tested(names, found.f, found.p, heights, ratios is not None, {"effect_size": share})
        difference = TTests(each.estimate[:, 0], each.se[:, 0], each.df[:, 0])
        tested = Tested(names, difference.t, difference.p, heights, ratios is not None, difference=difference)
        return replace(tested, details=self._details(difference, fits.variance, fits.components)) if full else tested

    def _details(self, difference: TTests, variance: Array, components: Array) -> dict[str, Array]:
        """As elsewhere, g is in SDs of a subject's change for pairs, and otherwise in SDs of single values."""
        if self._observations.paired:
            sd = np.sqrt(2 * variance)
            n_effective = (sd / difference.se) ** 2
        else:
            sd = np.sqrt(variance + components[:, :2].sum(axis=1))
            n_effective = 4 * (sd / difference.se) ** 2
        correlation = difference.t / np.sqrt(difference.t**2 + difference.df)
        return {"effect_size": correlation, **standardised(difference.estimate, sd, difference.df, n_effective)}


def _unequal_spreads(values: Array, matrix: Array, member: Array) -> Array | None:
    sizes = member.sum(axis=0)
    if not guard.is_unbalanced(sizes):
        return None
    residuals = least_squares(values, matrix, columns=slice(0)).residuals
    squares, counts = np.nan_to_num(residuals) ** 2 @ member, ~np.isnan(residuals) @ member
    ratios = guard.ratios_to_guard(squares.T, counts.T - 1, sizes)
    return None if ratios is None or ratios.max() < guard.UNEQUAL * ratios.min() else ratios
