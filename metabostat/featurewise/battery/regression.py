"""The named tests that are a regression of each feature on the groups and covariates, on its observed values."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.featurewise.battery.independent import satterthwaite
from metabostat.featurewise.battery.tested import Tested
from metabostat.featurewise.models.fits import Fits, TTests
from metabostat.featurewise.models.linear import fit_linear, least_squares
from metabostat.featurewise.models.mixed import fit_mixed
from metabostat.featurewise.models.moderation import moderate
from metabostat.featurewise.observations import Observations, hedges_g

LINEAR_MODEL = "linear-model"
WELCH_MODEL = "linear-model-welch"
MODERATED = "moderated"
MIXED_MODEL = "mixed-model"


class RegressionTests:
    """R's `lm`, limma's `eBayes`, lmerTest with a random intercept for each subject, or Welch's test with covariates.

    Args:
        X: Observations × features.
        adjusted_for: Observations × the intercept and the covariates; for `lm` and limma, any subjects too.
        observations: Those rows.
        test: The name of one of the four.
    """

    def __init__(self, X: Array, adjusted_for: Array, observations: Observations, test: str) -> None:
        self._X, self._adjusted_for, self._observations, self._test = X, adjusted_for, observations, test

    def run(self, classes: Array, family: Array, *, full: bool) -> Tested:
        values, member = self._X[:, family], np.eye(classes.max() + 1)[classes]
        matrix, count = np.column_stack([self._adjusted_for, member[:, 1:]]), member.shape[1] - 1
        if self._test == MIXED_MODEL:
            clusters = self._observations.design.clusters[self._observations.first]
            plain = fits = fit_mixed(values, matrix, self._observations.units, clusters, columns=slice(-count, None))
        else:
            plain = fit_linear(values, matrix, columns=slice(-count, None))
            fits = moderate(plain) if self._test == MODERATED else plain
        names, each = np.full(len(family), self._test, dtype=object), fits.t_tests()
        heights, details = np.vstack([np.zeros(len(family)), each.estimate.T]), self._details(plain) if full else {}
        if count > 1:
            found = fits.f_test(np.eye(count))
            return Tested(names, found.f, found.p, heights, details)
        difference = TTests(each.estimate[:, 0], each.se[:, 0], each.df[:, 0])
        if self._test == WELCH_MODEL:
            difference = _welch(values, matrix, member)
            details |= {"p_linear_model_welch": difference.p}
        return Tested(names, difference.t, difference.p, heights, details, difference)

    def _details(self, fits: Fits) -> dict[str, Array]:
        """The partial correlation, or for more groups its square, and Hedges' g. For pairs g is in SDs of a change."""
        count = fits.coefficients.shape[1]
        found = fits.f_test(np.eye(count))
        share = found.f / (found.f + found.df_residual / count)
        details = {} if self._test == MIXED_MODEL else {"p_linear_model": found.p}
        if count > 1:
            return {"effect_size": share} | details
        each, paired = fits.t_tests(), self._observations.paired
        estimate, se, df = each.estimate[:, 0], each.se[:, 0], each.df[:, 0]
        sd = np.sqrt(2 * fits.variance if paired else fits.variance + fits.components.sum(axis=1))
        effects = hedges_g(estimate, sd, df, (1 if paired else 4) * (sd / se) ** 2)
        return {"effect_size": np.sign(estimate) * np.sqrt(share), **effects, **details}


def _welch(values: Array, matrix: Array, member: Array) -> TTests:
    """The last coefficient, with a residual variance for each of two groups. Without covariates it is Welch's test."""
    fitted, seen = least_squares(values, matrix), ~np.isnan(values.T)
    weights = fitted.fits.unscaled @ matrix.T  # features × columns × rows
    leverages = np.einsum("fcr,rc->fr", weights, matrix)
    df = (seen * (1 - leverages)) @ member
    variances = np.nan_to_num(fitted.residuals) ** 2 @ member / df
    estimate = fitted.fits.t_tests().estimate[:, -1] + 0 * fitted.fits.variance
    return satterthwaite(estimate, (variances * ((seen * weights[:, -1] ** 2) @ member)).T, df.T)
