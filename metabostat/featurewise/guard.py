"""What a table says about the variances of a feature, where its own few values say too little.

FDR control over hundreds of features acts on p-values near 1e-4. There, Welch's estimated degrees of freedom
fail when a small group's variance is low by chance, and rank tests fail when spreads differ. One feature cannot
show this, but a table can: the guard measures the groups' typical variance ratio over all features and raises
each p-value to what it would be, were that ratio the feature's own. In small groups the size of the variance is
borrowed from the table too, and that one model is then the whole test.
"""

from itertools import permutations

import numpy as np
from scipy.special import chdtrc, chdtri, digamma, ndtr, ndtri, polygamma

from metabostat.core.arrays import Array

MIN_FEATURES = 20
UNBALANCED = 1.25
UNEQUAL = 1.5
"""From this typical variance ratio, balanced groups are guarded too."""
SMALL_GROUP = 6
"""The default moderates variances up to this size, in groups that differ by one at most. Others make false hits."""


def is_unbalanced(n: Array) -> Array:
    """Whether, along axis 0, one count is over 1.25 times another."""
    return n.max(axis=0) > UNBALANCED * n.min(axis=0)


def needs_own_variances(n: Array) -> Array:
    """Whether groups of these sizes are too unbalanced to pool their variances, and large enough not to."""
    return is_unbalanced(n) & (n.min(axis=0) > 2)


def suits_moderation(sizes: Array, n_features: int) -> bool:
    """Whether the default test moderates the variances."""
    return bool(n_features >= MIN_FEATURES and sizes.max() <= min(SMALL_GROUP, sizes.min() + 1))


def ratios_to_guard(squares: Array, df: Array, sizes: Array) -> Array | None:
    """The typical ratios of the groups' variances, if pooling these is unsafe and there are features enough to tell.

    Args:
        squares: Groups × features: the sums of squared residuals.
        df: Their degrees of freedom.
        sizes: Of the groups.
    """
    usable = (df >= 1).all(axis=0)
    ratios = typical_ratios(squares[:, usable] / df[:, usable], df[:, usable])
    if ratios is None or not (needs_own_variances(sizes) or ratios.max() >= UNEQUAL * ratios.min()):
        return None
    return ratios


def typical_ratios(variance: Array, df: Array) -> Array | None:
    """Each group's median variance ratio to the first group, or None if there are too few features to tell."""
    usable = (variance > 0).all(axis=0)
    if usable.sum() < MIN_FEATURES:
        return None
    # The median of a sample variance is about (1 − 2/(9 df))³ times the true one.
    logs = np.log(variance[:, usable]) - 3 * np.log1p(-2 / (9 * df[:, usable]))
    return np.exp(np.median(logs - logs[0], axis=1))


def shrunk_ratio(variance: Array, df: Array, typical: float) -> tuple[Array, Array]:
    """Each feature's ratio of the second group's variance to the first's, and the variance of its log.

    A ratio within one standard error of the typical one is moved halfway to it, and one beyond two is left alone.
    """
    logs = np.log(variance) - digamma(df / 2) + np.log(df / 2)
    deviation, sampling = logs[1] - logs[0] - np.log(typical), polygamma(1, df / 2).sum(axis=0)
    kept = np.clip(np.abs(deviation) / np.sqrt(sampling) / 2, 0.5, 1)
    return typical * np.exp(kept * deviation), kept * sampling


def rank_p_at_ratios(p: Array, n: Array, ratios: Array) -> Array:
    """A rank test's p, allowing for how far normal groups with these variances inflate Var(U) in the worst pair."""
    covariance = np.arcsin(ratios[:, None] / (ratios[:, None] + ratios)) / (2 * np.pi)
    of_pairs = [
        (0.25 + (n[b] - 1) * covariance[a, b] + (n[a] - 1) * covariance[b, a]) * 12 / (n[a] + n[b] + 1)
        for a, b in permutations(range(len(ratios)), 2)
    ]
    inflation, df = np.max(of_pairs, axis=0), len(ratios) - 1
    if df == 1:  # the same as below, many times faster
        return 2 * ndtr(ndtri(p / 2) / np.sqrt(inflation))
    return chdtrc(df, chdtri(df, p) / inflation)
