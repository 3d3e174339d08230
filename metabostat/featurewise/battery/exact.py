"""Exact null distributions, with R's rules for when they are used."""

from functools import lru_cache, reduce

import numpy as np
from scipy.special import chdtrc, gammaln, ndtr

from metabostat.core.arrays import Array

EXACT_BELOW = 50
_MAX_TABLES = 2_000_000


@lru_cache(maxsize=2500)
def _rank_sum_mass(m: int, n: int) -> Array:
    """P(U = 0, ..., mn): the largest value is in the first group with probability m / (m + n)."""
    mass = np.zeros(m * n + 1)
    if m == 0 or n == 0:
        return mass + 1
    mass[n:] = _rank_sum_mass(*sorted((m - 1, n))) * m
    mass[: m * (n - 1) + 1] += _rank_sum_mass(*sorted((m, n - 1))) * n
    return mass / (m + n)


@lru_cache(maxsize=EXACT_BELOW)
def _signed_rank_mass(n: int) -> Array:
    if n == 0:
        return np.ones(1)
    return (np.pad(_signed_rank_mass(n - 1), (n, 0)) + np.pad(_signed_rank_mass(n - 1), (0, n))) / 2


def _two_sided(mass: Array, statistic: Array) -> Array:
    tail = np.minimum(statistic, len(mass) - 1 - statistic).astype(int)
    return np.minimum(2 * np.cumsum(mass)[tail], 1.0)


def _normal(distance: Array, variance: Array) -> Array:
    """The two-sided normal approximation, with continuity correction."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return 2 * ndtr(-np.abs(distance - 0.5 * np.sign(distance)) / np.sqrt(variance))


def rank_sum_p(u: Array, m: Array, n: Array, ties: Array) -> Array:
    """Mann-Whitney's p per feature: exact if both groups are under 50 and nothing is tied."""
    with np.errstate(divide="ignore", invalid="ignore"):
        p = _normal(u - m * n / 2, m * n / 12 * (m + n + 1 - ties / ((m + n) * (m + n - 1))))
    exact = (np.maximum(m, n) < EXACT_BELOW) & (np.minimum(m, n) > 0) & (ties == 0)
    shape = np.where(exact, np.minimum(m, n) * EXACT_BELOW + np.maximum(m, n), 0)
    for key in np.unique(shape[exact]).tolist():
        p[shape == key] = _two_sided(_rank_sum_mass(*divmod(key, EXACT_BELOW)), u[shape == key])
    return p


def signed_rank_p(v: Array, n: Array, ties: Array, had_zeros: Array) -> Array:
    """The signed-rank p per feature: exact for under 50 differences, none of them tied or zero."""
    p = _normal(v - n * (n + 1) / 4, n * (n + 1) * (2 * n + 1) / 24 - ties / 48)
    exact = (n < EXACT_BELOW) & (n > 0) & (ties == 0) & ~had_zeros
    for size in np.unique(n[exact]).tolist():
        p[exact & (n == size)] = _two_sided(_signed_rank_mass(size), v[exact & (n == size)])
    return p


def presence_p(present: Array, sizes: Array) -> Array:
    """Fisher's exact p that presence is unrelated to group. `present` is groups × features.

    With many large groups, whose tables are too many to list, it is Pearson's chi-squared p.
    """
    total = present.sum(axis=0)
    if np.prod(sizes[:-1] + 1.0) > _MAX_TABLES:
        expected = sizes[:, None] * total / sizes.sum()
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = ((present - expected) ** 2 / expected).sum(axis=0) / (1 - total / sizes.sum())
        return chdtrc(len(sizes) - 1, np.nan_to_num(statistic))
    log_ways = _log_choose(sizes[:, None], present).sum(axis=0)
    p = np.empty(len(total))
    for value in np.unique(total).tolist():
        ordered, cumulative = _tables(tuple(sizes.tolist()), value)
        at = total == value
        p[at] = cumulative[np.searchsorted(ordered, log_ways[at] + 1e-7, side="right") - 1]
    return p


def _log_choose(n: Array | int, k: Array) -> Array:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


@lru_cache(maxsize=512)
def _tables(sizes: tuple[int, ...], total: int) -> tuple[Array, Array]:
    """The log counts of all tables with these margins, ascending, and their cumulative probability."""
    counts = [np.arange(size + 1) for size in sizes[:-1]]
    last = total - reduce(np.add.outer, counts)
    possible = (last >= 0) & (last <= sizes[-1])
    ways = reduce(np.add.outer, [_log_choose(len(count) - 1, count) for count in counts])
    ordered = np.sort(ways[possible] + _log_choose(sizes[-1], last[possible]))
    cumulative = np.cumsum(np.exp(ordered - ordered[-1]))
    return ordered, cumulative / cumulative[-1]
