"""What a feature's F is worth if that feature may spread more widely in the small cells than the others do."""

import numpy as np
from scipy.special import fdtrc, softmax

from metabostat.core.arrays import Array

MIN_FEATURES = 20
"""A table of fewer says too little about how the spreads of its cells differ."""
_RATIOS = 2.0 ** np.arange(-6, 9)[:, None]
"""The variances that a feature may have in the small cells, relative to that in the others."""
_EVEN_FEATURES = 5
"""The ratios are counted as if so many more features had a ratio of 1."""
_ROUNDS = 100


def p_at_own_spread(
    f: Array, df: tuple[Array, Array], values: Array, seen: Array, *, own: Array, free: Array, small: Array
) -> Array:
    """The p of each F at each ratio of variances, averaged over how probable the feature's residuals make that ratio.

    How common each ratio is comes from the table, by EM. If all features spread evenly this is near the textbook p,
    so it does not cost the degrees of freedom that Welch's test would.

    Args:
        f: Each feature's F.
        df: Its two degrees of freedom.
        values: Rows × features: what the other terms leave.
        seen: Which of those were observed.
        own: Rows × an orthonormal basis of the term.
        free: Each row's degrees of freedom in `values`.
        small: Which rows are in the small cells.
    """
    sides, leverage = np.array([small, ~small], dtype=float), (own**2).sum(axis=1)
    in_small, in_others = np.maximum(sides @ ((values - own @ (own.T @ values)) ** 2 * seen), 1e-100)
    df_small, df_others = sides * np.maximum(free - leverage, 0) @ seen
    evened = (in_small / _RATIOS + in_others) / (in_small + in_others)
    likelihood = softmax(-(df_small * np.log(_RATIOS) + (df_small + df_others) * np.log(evened)) / 2, axis=0)
    counts = np.ones(len(_RATIOS))
    for _ in range(_ROUNDS):
        counts = counts * (likelihood @ (1 / (counts @ likelihood))) + _EVEN_FEATURES * (_RATIOS[:, 0] == 1)
    # The variance of each of the term's contrasts. As in Box's correction, the largest sets the far tail.
    variances = 1 + (_RATIOS - 1) * np.linalg.eigvalsh(own[small].T @ own[small])
    mean, largest = variances.mean(axis=1, keepdims=True), variances.max(axis=1, keepdims=True)
    p = fdtrc(df[0] * mean / largest, df[1], f / (evened * mean))
    return counts @ (likelihood * p) / (counts @ likelihood)
