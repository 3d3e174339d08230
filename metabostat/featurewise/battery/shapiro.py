"""The Shapiro-Wilk test by Royston's (1995) approximation, which R uses."""

from functools import lru_cache

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import ndtr, ndtri

from metabostat.core.arrays import Array


@lru_cache(maxsize=4096)
def weights(n: int) -> Array:
    """The weights of the n // 2 outermost ranges, widest first. With both signs they have unit length."""
    if n <= 3:
        return np.full(n // 2, np.sqrt(0.5))
    expected = -ndtri((np.arange(1, n // 2 + 1) - 0.375) / (n + 0.25))
    total = 2 * expected @ expected
    corrections = [
        (0.0, 0.221157, -0.147981, -2.07119, 4.434685, -2.706056),
        (0.0, 0.042981, -0.293762, -1.752461, 5.682633, -3.582633),
    ][: 2 if n > 5 else 1]
    k = len(corrections)
    outer = expected[:k] / np.sqrt(total) + [polyval(n**-0.5, terms) for terms in corrections]
    divisor = np.sqrt((total - 2 * expected[:k] @ expected[:k]) / (1 - 2 * outer @ outer))
    return np.concatenate([outer, expected[k:] / divisor])


def p_value(gap: Array, n: Array) -> Array:
    """The p-value of W = 1 − gap from n values; NaN where the gap is."""
    sizes = np.arange(max(int(n.max()), 3) + 1).clip(3)
    small = sizes <= 11
    mean = np.where(
        small,
        polyval(sizes, (0.544, -0.39978, 0.025054, -6.714e-4)),
        polyval(np.log(sizes), (-1.5861, -0.31082, -0.083751, 0.0038915)),
    )
    log_sd = np.where(
        small,
        polyval(sizes, (1.3822, -0.77857, 0.062767, -0.0020322)),
        polyval(np.log(sizes), (-0.4803, -0.082676, 0.0030302)),
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        y = np.log(gap)
        y = np.where(n <= 11, -np.log(np.maximum(0.459 * n - 2.273 - y, 0)), y)
        p = ndtr((mean[n] - y) / np.exp(log_sd)[n])
        return np.where(n == 3, np.clip(6 / np.pi * np.arcsin(np.sqrt(1 - gap)) - 2, 0, 1), p)
