"""The moderated variance of a contrast, whatever the spreads and the correlations within subjects.

The sandwich estimator (Liang and Zeger 1986), corrected for leverage (Bell and McCaffrey 2002), holds for any errors
but rests on few degrees of freedom. So it is written as the residual variance times a design effect (Kish 1965), and
each of the two is moderated across the features (Smyth 2004). A feature that follows the working covariance then gets
limma's test, and one that departs from it gets Welch's.
"""

from dataclasses import dataclass, replace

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
_SHAPE_STEPS = 3
_NO_DF = 1e-6
_TINY = 1e-200


@dataclass(frozen=True)
class Sandwich:
    """The sandwich estimator for some contrasts.

    Attributes:
        directions: Samples × contrasts: the weights that estimate each from whitened values, with a length of 1.
        clusters: A code per sample, or None if every sample is independent.
        weights: What each cluster's squared score is multiplied by, for an unbiased variance of one contrast.
        df: Satterthwaite's degrees of freedom of that variance, under the working covariance.
    """

    directions: Array
    clusters: Array | None
    weights: Array
    df: float

    @staticmethod
    def of(model: Projection, directions: Array, clusters: Array | None) -> "Sandwich":
        codes = np.arange(len(directions)) if clusters is None else clusters
        columns = [indicator_matrix(codes, direction) for direction in directions.T]
        shares = np.bincount(codes, (directions**2).sum(axis=1))
        if clusters is None:
            leverages, squared_grams = model.leverages, shares**2
        else:
            leverages = np.sum([model.explained(column) for column in columns], axis=0) / np.maximum(shares, _TINY)
            squared_grams = np.sum([((column.T @ directions) ** 2).sum(axis=1) for column in columns], axis=0)
        used, weights = (leverages < 1 - _NO_DF) & (shares > 1e-12 * shares.max()), np.zeros(len(shares))
        if not used.any():
            return Sandwich(directions, clusters, weights, 0.0)
        weights[used] = 1 / (1 - leverages[used]) / shares[used].sum()
        if clusters is None:
            weighted = sparse.diags_array(np.sqrt(weights * shares), format="csr")
        else:
            weighted = sparse.hstack([column * np.sqrt(weights) for column in columns], format="csr")
        half_variance = (weights**2 * squared_grams) @ (1 - 2 * leverages) + model.squared_hat_products(weighted)
        return Sandwich(directions, clusters, weights, 1 / half_variance)

    def covariances(self, residuals: Array) -> Array:
        """Features × contrasts × contrasts. Each trace is the variance of one contrast, on average."""
        directions = self.directions
        if self.clusters is None:
            squares = residuals.T**2
            return np.stack([squares @ (directions * (self.weights * each)[:, None]) for each in directions.T], axis=1)
        roots = np.sqrt(self.weights)[self.clusters]
        scores = np.stack([residuals.T @ indicator_matrix(self.clusters, roots * each) for each in directions.T], 1)
        return scores @ scores.swapaxes(1, 2)


@dataclass(frozen=True)
class ErrorVariance:
    """What an F or a t statistic is referred to.

    Attributes:
        directions: The contrasts, recombined so that in the typical feature they are independent and alike in variance.
        variance: Each feature's variance of one of them.
        df: Its degrees of freedom.
        epsilon: Each feature's sphericity, from 1 down to 1 over the number of contrasts. It multiplies both dfs of F.
    """

    directions: Array
    variance: Array
    df: Array
    epsilon: Array


def abundance_trend(variances: Array, abundances: Array) -> Array:
    """Each feature's relative prior variance, from a line through the log variances, as with limma's `trend=TRUE`.

    Weak peaks are the noisy ones. The line is on the ranks of abundance, so that no feature sets its own prior.
    """
    ranks = rankdata(abundances) - (len(abundances) + 1) / 2
    logs = np.log(np.maximum(variances, 1e-5 * np.median(variances) + _TINY))
    slope = ranks @ logs / max(ranks @ ranks, 1) * len(ranks) / (len(ranks) + PRIOR_FEATURES)
    return np.exp(slope * ranks)


def error_variance(
    sandwich: Sandwich, covariances: Array, squares: Array, pooled: Array, pooled_df: int, abundances: Array
) -> ErrorVariance:
    """Moderate each feature's variance of the sandwich's contrasts.

    Args:
        sandwich: Of the contrasts.
        covariances: Its estimates from the residuals of least squares. Winsorising would hide a small group's spread.
        squares: Each feature's sum of the squares of those residuals.
        pooled: Each feature's residual variance after winsorising.
        pooled_df: The residual degrees of freedom.
        abundances: Each feature's mean.
    """
    trend = abundance_trend(pooled, abundances)
    pooled = np.maximum(pooled / trend, _TINY)
    if sandwich.clusters is not None and covariances.shape[1] > 1:
        sandwich, covariances = _with_common_shape(sandwich, covariances)
    robust_df, other_df = sandwich.df, pooled_df - sandwich.df
    epsilon = _sphericity(covariances, robust_df)
    if min(robust_df, other_df) < _NO_DF:  # as in balanced groups, the sandwich is the residual variance
        squeezed = squeeze_variances(pooled, np.array(float(pooled_df)))
        return ErrorVariance(sandwich.directions, trend * squeezed.variance, squeezed.df, epsilon)

    mean_squares = squares / pooled_df
    design_effects = np.maximum(np.einsum("fii->f", covariances) / np.maximum(mean_squares, _TINY), 1e-9)
    # The contrasts' own error stratum makes up this share of the residual variance, and the other strata the rest.
    share = design_effects.mean() * robust_df / pooled_df
    rest = max(1 - share, other_df / pooled_df / 100)
    variance = squeeze_variances(pooled, np.array(1 / ((1 - rest) ** 2 / robust_df + rest**2 / other_df)))
    effect, effect_df = _squeeze_robustly(design_effects, 1 / (rest**2 * (1 / robust_df + 1 / other_df)))
    if sandwich.clusters is None:
        # A small group that lacks the outliers or the values of a large one looks tight by chance. So no feature gets
        # less than the table's own variance, as in Angrist and Pischke's (2009) rule of the larger standard error.
        effect = np.maximum(effect, min(np.median(design_effects), 1))
    df = 1 / (1 / variance.df + 1 / effect_df)
    return ErrorVariance(sandwich.directions, trend * variance.variance * effect, df, epsilon)


def _squeeze_robustly(design_effects: Array, df: float) -> tuple[Array, Array]:
    """The moderated design effects, with their degrees of freedom.

    As in limma's robust option (Phipson et al. 2016), the prior counts for less the more a feature stands out: its
    degrees of freedom are multiplied by the q-value of the feature's excess over the median. Where some stand
    out, others hide among the ordinary ones. So the whole prior counts for less with the smallest q, which is Simes'
    (1986) test that all features are alike.
    """
    prior = Prior.of(design_effects, np.array(df))
    q = benjamini_hochberg(chdtrc(df, df * design_effects / np.median(design_effects)))
    prior_df = q * min(prior.df, np.clip(30 * q.min(), *_PRIOR_WEIGHTS) * df)
    return (df * design_effects + prior_df * np.nan_to_num(prior.variance)) / (df + prior_df), df + prior_df


def _with_common_shape(sandwich: Sandwich, covariances: Array) -> tuple[Sandwich, Array]:
    """Whiten the contrasts by the shape of covariance that the features share, by Tyler's (1987) iteration.

    Serial correlation and random slopes give the contrasts among visits such a shape.
    """
    count = covariances.shape[1]
    shape = np.eye(count)
    for _ in range(_SHAPE_STEPS):
        sizes = np.einsum("fij,ij->f", covariances, np.linalg.inv(shape)) / count
        shape = np.tensordot(1 / np.maximum(sizes, _TINY), covariances, 1) + PRIOR_FEATURES * np.eye(count)
        shape /= len(covariances) + PRIOR_FEATURES
    whitening = np.linalg.inv(np.linalg.cholesky(shape))
    whitening *= np.sqrt(count / (whitening**2).sum())
    return replace(sandwich, directions=sandwich.directions @ whitening.T), whitening @ covariances @ whitening.T


def _sphericity(covariances: Array, df: float) -> Array:
    """Box's ε, less the part of its departure from 1 that chance explains (Huynh and Feldt 1976)."""
    count, traces = covariances.shape[1], np.einsum("fii->f", covariances)
    unevenness = count * ((covariances / np.maximum(traces, _TINY)[:, None, None]) ** 2).sum(axis=(1, 2)) - 1
    beyond_chance = (unevenness * (df + 2) - (count + 2) * (count - 1)) / max(df - count, 1)
    return 1 / (1 + np.clip(beyond_chance, 0, count - 1))
