"""The moderated variance of a contrast, whatever the spreads and the correlations within subjects.

The sandwich estimator (Liang and Zeger 1986), corrected for leverage (Bell and McCaffrey 2002), holds for any errors
but rests on few degrees of freedom. So it is written as the residual variance times a design effect (Kish 1965), and
each of the two is moderated across the features (Smyth 2004). A feature that follows the working covariance then gets
limma's test, and one that departs from it gets Welch's.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import chdtrc
from scipy.stats import rankdata

from metabostat.core.arrays import Array
from metabostat.design.fixed_effects import indicator_matrix
from metabostat.featurewise.fdr import benjamini_hochberg
from metabostat.featurewise.models.moderation import Prior, squeeze_variances
from metabostat.featurewise.robust.projection import Projection

PRIOR_FEATURES = 10
"""What a table shares is shrunk to the plain model as if this many features followed that, as in `arrayWeights`."""
_PRIOR_WEIGHTS = (0.5, 5)
"""The table's design effect counts for between so many times a feature's own."""
_ADDED_PRIOR_DF = 6
"""And for this much more, since a group of two or three says next to nothing about its own spread."""
_SHAPE_STEPS = 3
_RIDGE = 0.01
"""A contrast that the residuals cannot show, such as a visit of one subject, keeps the working covariance."""
_NO_DF = 1e-6
_TINY = 1e-200


@dataclass(frozen=True)
class Sandwich:
    """The sandwich estimator for some contrasts.

    Attributes:
        directions: Samples × contrasts: the weights that estimate each from whitened values, with a length of 1.
        clusters: A code per sample, or None if every sample is independent.
        weights: What each cluster's squared score is multiplied by, for an unbiased variance of one contrast.
        expectation: Of its `covariances` under the working covariance. It is the identity, unless some contrasts rest
            on clusters with more leverage than the others do.
        df: Satterthwaite's degrees of freedom of the variance of one contrast, on average over their combinations.
    """

    directions: Array
    clusters: Array | None
    weights: Array
    expectation: Array
    df: float

    @staticmethod
    def of(model: Projection, directions: Array, clusters: Array | None) -> "Sandwich":
        count, codes = directions.shape[1], np.arange(len(directions)) if clusters is None else clusters
        shares = np.bincount(codes, (directions**2).sum(axis=1))
        if clusters is None:
            leverages, squared_grams = model.leverages, shares**2
        else:
            columns = [indicator_matrix(codes, direction) for direction in directions.T]
            leverages = np.sum([model.explained(column) for column in columns], axis=0) / np.maximum(shares, _TINY)
            squared_grams = np.sum([((column.T @ directions) ** 2).sum(axis=1) for column in columns], axis=0)
        used, weights = (leverages < 1 - _NO_DF) & (shares > 1e-12 * shares.max()), np.zeros(len(shares))
        if not used.any():
            return Sandwich(directions, clusters, weights, np.eye(count), 0.0)
        weights[used] = count / (1 - leverages[used]) / shares[used].sum()

        if clusters is None:
            weighted = sparse.diags_array(np.sqrt(weights * shares), format="csr")
            expectation = directions.T @ (directions * (weights * (1 - leverages))[:, None])
        else:
            columns = [indicator_matrix(codes, np.sqrt(weights)[codes] * direction) for direction in directions.T]
            weighted = sparse.hstack(columns, format="csr")
            expectation = directions.T @ (directions * weights[codes, None]) - model.hat_traces(columns)
        half_variance = (weights**2 * squared_grams) @ (1 - 2 * leverages) + model.squared_hat_products(weighted)
        # That is of the trace. One combination varies more, by the fourth moments of a random unit vector.
        mean_rank = weights**2 @ shares**2 / (weights**2 @ squared_grams)
        return Sandwich(
            directions, clusters, weights, expectation, count * (count + 2) / (2 + mean_rank) / half_variance
        )

    def covariances(self, residuals: Array) -> Array:
        """Features × contrasts × contrasts."""
        directions = self.directions
        if self.clusters is None:
            squares = residuals.T**2
            return np.stack([squares @ (directions * (self.weights * each)[:, None]) for each in directions.T], axis=1)
        roots = np.sqrt(self.weights)[self.clusters]
        scores = np.stack([residuals.T @ indicator_matrix(self.clusters, roots * each) for each in directions.T], 1)
        return scores @ scores.swapaxes(1, 2)

    def largest_contrasts(self, scores: Array, covariances: Array) -> tuple[Array, Array]:
        """In each feature, the combination of the contrasts that has the largest score, as in Scheffé's (1953) test.

        Returns:
            The square of that score, and its variance by the feature's own sandwich.
        """
        count = len(scores)
        if count == 1:
            return scores[0] ** 2, covariances[:, 0, 0]
        ridge, shape = _RIDGE * np.eye(count), self._common_shape(covariances)
        sizes, axes = np.linalg.eigh(self.expectation + ridge)
        root = (axes * np.sqrt(sizes)) @ axes.T
        precision = root @ np.linalg.solve(shape + ridge, root)
        combinations = precision @ scores
        own = np.einsum("if,fij,jf->f", combinations, covariances, combinations)
        typical = np.maximum((combinations * (shape @ combinations)).sum(axis=0), _TINY)
        unit = count / np.trace(precision)
        return unit * (scores * combinations).sum(axis=0), unit * own / typical

    def _common_shape(self, covariances: Array) -> Array:
        """The shape that the features' covariances share, by Tyler's (1987) iteration.

        Serial correlation and random slopes give the contrasts among visits such a shape.
        """
        count, shape = len(self.expectation), self.expectation
        for _ in range(_SHAPE_STEPS):
            sizes = np.einsum("fij,ij->f", covariances, np.linalg.inv(shape + _RIDGE * np.eye(count))) / count
            total = np.tensordot(1 / np.maximum(sizes, _TINY), covariances, 1) + PRIOR_FEATURES * self.expectation
            shape = total * count / np.trace(total)
        return shape


def abundance_trend(variances: Array, abundances: Array) -> Array:
    """Each feature's relative prior variance, from a line through the log variances, as with limma's `trend=TRUE`.

    Weak peaks are the noisy ones. The line is on the ranks of abundance, so that no feature sets its own prior.
    """
    ranks = rankdata(abundances) - (len(abundances) + 1) / 2
    logs = np.log(np.maximum(variances, 1e-5 * np.median(variances) + _TINY))
    slope = ranks @ logs / max(ranks @ ranks, 1) * len(ranks) / (len(ranks) + PRIOR_FEATURES)
    return np.exp(slope * ranks)


def error_variance(
    sandwich: Sandwich, variances: Array, squares: Array, pooled: Array, pooled_df: int, abundances: Array
) -> tuple[Array, Array]:
    """Each feature's moderated variance of a contrast, and its degrees of freedom.

    Args:
        sandwich: Of the contrast.
        variances: Its estimates from the residuals of least squares. Winsorising would hide a small group's spread.
        squares: Each feature's sum of the squares of those residuals.
        pooled: Each feature's residual variance after winsorising.
        pooled_df: The residual degrees of freedom.
        abundances: Each feature's mean.
    """
    trend = abundance_trend(pooled, abundances)
    pooled = np.maximum(pooled / trend, _TINY)
    robust_df, other_df = sandwich.df, pooled_df - sandwich.df
    if min(robust_df, other_df) < _NO_DF:  # as in balanced groups, the sandwich is the residual variance
        squeezed = squeeze_variances(pooled, np.array(float(pooled_df)))
        return trend * squeezed.variance, squeezed.df

    mean_squares = squares / pooled_df
    design_effects = np.maximum(variances / np.maximum(mean_squares, _TINY), 1e-9)
    # The contrasts' own error stratum makes up this share of the residual variance, and the other strata the rest.
    share = design_effects.mean() * robust_df / pooled_df
    rest = max(1 - share, other_df / pooled_df / 100)
    variance_df = 1 / ((1 - rest) ** 2 / robust_df + rest**2 / other_df)
    own_effect_df = 1 / (rest**2 * (1 / robust_df + 1 / other_df))
    variance = squeeze_variances(pooled, np.array(variance_df))
    effect, effect_df = _squeeze_robustly(design_effects, own_effect_df)
    # Where that stratum varies most, the two estimates err together, and the product of their priors is too small.
    covariance = max(rest * ((1 - rest) / robust_df - rest / other_df), 0)
    effect = effect * (1 + 2 * covariance * (1 - variance_df / variance.df) * (1 - own_effect_df / effect_df))
    covariance_left = covariance * np.sqrt(variance_df / variance.df * own_effect_df / effect_df)
    if sandwich.clusters is None:
        # A small group that lacks the outliers or the values of a large one looks tight by chance. So no feature gets
        # less than the table's own variance, as in Angrist and Pischke's (2009) rule of the larger standard error.
        effect = np.maximum(effect, min(np.median(design_effects), 1))
    return trend * variance.variance * effect, 1 / (1 / variance.df + 1 / effect_df + 2 * covariance_left)


def _squeeze_robustly(design_effects: Array, df: float) -> tuple[Array, Array]:
    """The moderated design effects, with their degrees of freedom.

    As in limma's robust option (Phipson et al. 2016), the prior counts for less the more a feature stands out: its
    degrees of freedom are multiplied by the q-value of the feature's excess over the median. Where some stand
    out, others hide among the ordinary ones. So the whole prior counts for less with the smallest q, which is Simes'
    (1986) test that all features are alike.
    """
    prior = Prior.of(design_effects, np.array(df))
    q = benjamini_hochberg(chdtrc(df, df * design_effects / np.median(design_effects)))
    prior_df = q * min(prior.df, np.clip(30 * q.min(), *_PRIOR_WEIGHTS) * df + _ADDED_PRIOR_DF)
    return (df * design_effects + prior_df * np.nan_to_num(prior.variance)) / (df + prior_df), df + prior_df
