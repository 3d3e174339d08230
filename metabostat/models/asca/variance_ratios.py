"""F-test p-values, averaged over an empirical Bayes prior on each feature's ratio of variances in two sets of rows.

The prior is the nonparametric maximum-likelihood one (Kiefer and Wolfowitz 1956), fitted by EM on a grid. If all the
features spread evenly the result is near the textbook p, so it does not cost the degrees of freedom of Welch's test.
"""

import numpy as np
from scipy.special import fdtrc, softmax

from metabostat.core.arrays import Array

_RATIOS = 2.0 ** np.arange(-6, 9)[:, None]
"""The grid: a feature's variance in the small cells, relative to that in the others."""
_PRIOR_FEATURES = 5
"""The prior is fitted as if so many more features had a ratio of 1."""
_EM_STEPS = 100


def p_over_variance_ratios(f: Array, residuals: Array, term: Array, row_df: Array, is_small: Array) -> Array:
    """The p of each feature's F at each ratio, weighted by that ratio's posterior probability.

    Args:
        f: Each feature's F.
        residuals: Rows × features, of the full model.
        term: Rows × an orthonormal basis of the term.
        row_df: Each row's degrees of freedom in `residuals`.
        is_small: Which rows are in the small cells.
    """
    sides = np.array([is_small, ~is_small], dtype=float)
    in_small, in_others = np.maximum(sides @ residuals**2, 1e-100)
    df_small, df = row_df[is_small].sum(), row_df.sum()
    weighted_share = (in_small / _RATIOS + in_others) / (in_small + in_others)
    likelihood = softmax(-(df_small * np.log(_RATIOS) + df * np.log(weighted_share)) / 2, axis=0)

    prior = np.ones(len(_RATIOS))
    for _ in range(_EM_STEPS):
        prior = prior * (likelihood @ (1 / (prior @ likelihood))) + _PRIOR_FEATURES * (_RATIOS[:, 0] == 1)

    # The variance of each of the term's contrasts. The largest sets the far tail (Box 1954).
    variances = 1 + (_RATIOS - 1) * np.linalg.eigvalsh(term[is_small].T @ term[is_small])
    mean, largest = variances.mean(axis=1, keepdims=True), variances.max(axis=1, keepdims=True)
    p = fdtrc(term.shape[1] * mean / largest, df, f / (weighted_share * mean))
    return prior @ (likelihood * p) / (prior @ likelihood)
