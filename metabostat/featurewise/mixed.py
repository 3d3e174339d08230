"""Groups that share some of their subjects, or share them and have covariates: a random intercept for each subject."""

from dataclasses import replace

import numpy as np

from metabostat.core.arrays import Array
from metabostat.featurewise import guard
from metabostat.featurewise.adjustment import Projection, with_intercept
from metabostat.featurewise.linear import LinearTests
from metabostat.featurewise.models.fits import TTests
from metabostat.featurewise.models.linear import least_squares
from metabostat.featurewise.models.mixed import fit_mixed
from metabostat.featurewise.observations import Observations, indicators
from metabostat.featurewise.tested import Tested, standardised

MIXED_MODEL = "mixed-model"


class MixedTests:
    """lmerTest's test of the group in `value ~ covariates + group + (1 | subject)`.

    That test takes its estimated variances for known, which makes false hits in small studies. So the default keeps
    the design's degrees of freedom where the subjects' variance is estimated as zero, and widens the error for the
    estimated weights. The model has one residual variance, so unbalanced groups whose spreads differ throughout the
    table are tested as if independent, which errs on the safe side.
    """

    def __init__(self, X: Array, observations: Observations, test: str) -> None:
        self._X, self._observations, self._is_default = X, observations, test != MIXED_MODEL

    def run(self, classes: Array, family: Array, *, full: bool) -> Tested:
        observations, values, member = self._observations, self._X[:, family], indicators(classes)
        matrix, count = with_intercept(len(values), observations.covariates, member[:, 1:]), member.shape[1] - 1
        if self._is_default and _spreads_differ(values, matrix, member):
            as_independent = LinearTests(values, observations.covariates, "guarded-tree", None, exact=True)
            return as_independent.run(classes, np.arange(len(family)), full=full)
        levels = (observations.units, observations.clusters)
        fits = fit_mixed(values, matrix, *levels, columns=slice(-count, None), strict_df=self._is_default)
        if self._is_default:
            widening = self._for_estimated_weights(fits.unscaled, member[:, 1:])[:, None, None]
            fits = replace(fits, unscaled=fits.unscaled * widening, slopes=fits.slopes * widening[:, None])
        names, each = np.full(len(family), MIXED_MODEL, dtype=object), fits.t_tests()
        heights = np.vstack([np.zeros(len(family)), each.estimate.T])
        if count > 1:
            found = fits.f_test(np.eye(count))
            share = found.f / (found.f + found.df_residual / count)
            return Tested(names, found.f, found.p, heights, details={"effect_size": share})
        difference = TTests(each.estimate[:, 0], each.se[:, 0], each.df[:, 0])
        tested = Tested(names, difference.t, difference.p, heights, difference=difference)
        return replace(tested, details=self._details(difference, fits.variance, fits.components)) if full else tested

    def _for_estimated_weights(self, unscaled: Array, term: Array) -> Array:
        """Meier's (1953) factor on the variance of a mean of two estimates whose weights are themselves estimated.

        The two are those within and between subjects. It is 1 where all the information lies in one of them.
        """
        observations, count = self._observations, term.shape[1]
        within = Projection(len(term), observations.covariates, observations.units)
        columns = within.residuals(term)
        share = np.clip(np.einsum("fab,ab->f", unscaled, columns.T @ columns) / count, 0, 1)
        df_within, df_between = max(within.df - count, 1), max(observations.units.max() - count, 1)
        return 1 + 4 * share * (1 - share) * (1 / df_within + 1 / df_between)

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


def _spreads_differ(values: Array, matrix: Array, member: Array) -> bool:
    sizes = member.sum(axis=0)
    if not guard.is_unbalanced(sizes):
        return False
    residuals = least_squares(values, matrix, columns=slice(0)).residuals
    squares, counts = np.nan_to_num(residuals) ** 2 @ member, ~np.isnan(residuals) @ member
    ratios = guard.ratios_to_guard(squares.T, counts.T - 1, sizes)
    return ratios is not None and bool(ratios.max() >= guard.UNEQUAL * ratios.min())
