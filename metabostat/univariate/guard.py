"""Keep far-tail p-values honest where groups differ in size or in spread.

FDR control over hundreds of features acts on p-values near 1e-4. There, Welch's estimated degrees of freedom
fail when a small group's variance is low by chance, and rank tests fail when spreads differ. One feature cannot
show this, but a table can: the guard measures the groups' typical variance ratio over all features and raises
each p-value to what it would be, were that ratio the feature's own. It never lowers one.
"""

from itertools import permutations

import numpy as np
from scipy.special import chdtrc, chdtri, fdtrc, ndtr, ndtri

from metabostat.core.arrays import Array
from metabostat.univariate.summary import Summary, is_unbalanced

MIN_FEATURES = 20
UNEQUAL = 1.5
"""From this typical variance ratio, balanced groups are guarded too."""


def guarded(p: Array, by_ranks: Array, summary: Summary) -> Array:
    """The p-values, raised where needed. `by_ranks` marks those from a rank test."""
    ratios = typical_ratios(summary.variance[:, ~summary.sparse], summary.n[:, ~summary.sparse] - 1)
    if ratios is None or not (is_unbalanced(summary.sizes) or ratios.max() >= UNEQUAL * ratios.min()):
        return p
    raised = _at_known_ratios(summary, ratios)
    raised[by_ranks] = _deflated(p[by_ranks], _rank_inflation(summary.n[:, by_ranks], ratios), len(ratios) - 1)
    return np.maximum(p, raised)


def typical_ratios(variance: Array, df: Array) -> Array | None:
    """Each group's median variance ratio to the first group, or None if there are too few features to tell."""
    usable = (variance > 0).all(axis=0)
    if usable.sum() < MIN_FEATURES:
        return None
    # The median of a sample variance is about (1 − 2/(9 df))³ times the true one.
    logs = np.log(variance[:, usable]) - 3 * np.log1p(-2 / (9 * df[:, usable]))
    return np.exp(np.median(logs - logs[0], axis=1))


def _at_known_ratios(summary: Summary, ratios: Array) -> Array:
    """The weighted ANOVA, or t-test, that is exact if the variances are in these ratios."""
    weights, k = summary.n / ratios[:, None], len(ratios)
    centre = (weights * summary.mean).sum(axis=0) / weights.sum(axis=0)
    between = (weights * (summary.mean - centre) ** 2).sum(axis=0) / (k - 1)
    df = summary.n.sum(axis=0) - k
    return fdtrc(k - 1, df, between * df / (summary.squares / ratios[:, None]).sum(axis=0))


def _rank_inflation(n: Array, ratios: Array) -> Array:
    """Var(U) for normal groups with these variance ratios, over its usual value, for the worst pair of groups."""
    covariance = np.arcsin(ratios[:, None] / (ratios[:, None] + ratios)) / (2 * np.pi)
    inflation = [
        (0.25 + (n[b] - 1) * covariance[a, b] + (n[a] - 1) * covariance[b, a]) * 12 / (n[a] + n[b] + 1)
        for a, b in permutations(range(len(ratios)), 2)
    ]
    return np.max(inflation, axis=0)


def _deflated(p: Array, inflation: Array, df: int) -> Array:
    if df == 1:  # the same as below, many times faster
        return 2 * ndtr(ndtri(p / 2) / np.sqrt(inflation))
    return chdtrc(df, chdtri(df, p) / inflation)
