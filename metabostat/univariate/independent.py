"""Tests of two or more independent groups, and the routing among them."""

import numpy as np
from scipy.special import chdtrc, fdtrc, stdtr

from metabostat.core.arrays import Array
from metabostat.univariate.exact import rank_sum_p
from metabostat.univariate.guard import guarded
from metabostat.univariate.summary import ALPHA, Summary, is_unbalanced, one_way_anova

TWO_GROUPS = ("student", "welch", "mann-whitney")
MANY_GROUPS = ("anova", "welch-anova", "kruskal-wallis")
POOLED, WELCH, RANKS = range(3)


def independent_tests(summary: Summary, test: str, every_test: bool) -> dict[str, Array]:
    """Each feature's test, statistic and p. With `every_test`, also the p of the tests not chosen."""
    two = len(summary.n) == 2
    names = TWO_GROUPS if two else MANY_GROUPS
    route = _route(summary, test) if test in ("auto", "tree") else np.full(len(summary.ties), names.index(test))
    statistic, p = np.full((2, len(route)), np.nan)
    columns = {}
    for code, function in enumerate((_student, _welch, _mann_whitney) if two else (_anova, _welch_anova, _kruskal)):
        chosen = route == code
        which = np.ones_like(chosen) if every_test else chosen
        values, p_values = function(summary, which)
        if code != RANKS:
            p_values[summary.flat[which]] = np.nan
        statistic[chosen], p[chosen] = values[chosen[which]], p_values[chosen[which]]
        columns[f"p_{names[code].replace('-', '_')}"] = p_values
    if test == "auto":
        p = guarded(p, route == RANKS, summary)
    return {"test": np.array(names, dtype=object)[route], "statistic": statistic, "p": p} | (
        columns if every_test else {}
    )


def _route(summary: Summary, test: str) -> Array:
    pooled = summary.p_levene >= ALPHA
    if test == "auto":
        pooled &= ~(is_unbalanced(summary.n) | is_unbalanced(summary.sizes))
    return np.where(summary.normal, np.where(pooled, POOLED, WELCH), RANKS)


def _moments(summary: Summary, which: Array) -> tuple[Array, Array, Array]:
    return summary.n[:, which], summary.mean[:, which], summary.squares[:, which]


def _student(summary: Summary, which: Array) -> tuple[Array, Array]:
    n, mean, squares = _moments(summary, which)
    df = n.sum(axis=0) - 2
    t = (mean[1] - mean[0]) / np.sqrt(squares.sum(axis=0) / df * (1 / n).sum(axis=0))
    return t, 2 * stdtr(df, -np.abs(t))


def _welch(summary: Summary, which: Array) -> tuple[Array, Array]:
    n, mean, squares = _moments(summary, which)
    return satterthwaite(mean[1] - mean[0], squares / (n - 1) / n, n - 1)


def satterthwaite(estimate: Array, variances: Array, df: Array) -> tuple[Array, Array]:
    """t and p for an estimate whose variance is a sum over groups, each with its own degrees of freedom."""
    total = variances.sum(axis=0)
    t = estimate / np.sqrt(total)
    return t, 2 * stdtr(1 / ((variances / total) ** 2 / df).sum(axis=0), -np.abs(t))


def mann_whitney_u(summary: Summary) -> Array:
    """The pairs in which the case is above the reference, with ties counting half."""
    return summary.rank_sum[1] - summary.n[1] * (summary.n[1] + 1) / 2


def _mann_whitney(summary: Summary, which: Array) -> tuple[Array, Array]:
    u = mann_whitney_u(summary)[which]
    return u, rank_sum_p(u, summary.n[0, which], summary.n[1, which], summary.ties[which])


def _anova(summary: Summary, which: Array) -> tuple[Array, Array]:
    return one_way_anova(*_moments(summary, which))


def _welch_anova(summary: Summary, which: Array) -> tuple[Array, Array]:
    n, mean, squares = _moments(summary, which)
    k, weights = len(n), n * (n - 1) / squares
    share = weights / weights.sum(axis=0)
    spread = ((1 - share) ** 2 / (n - 1)).sum(axis=0) / (k * k - 1)
    between = (weights * (mean - (share * mean).sum(axis=0)) ** 2).sum(axis=0) / (k - 1)
    statistic = between / (1 + 2 * (k - 2) * spread)
    return statistic, fdtrc(k - 1, 1 / (3 * spread), statistic)


def kruskal_h(summary: Summary) -> Array:
    total = summary.n.sum(axis=0).astype(float)
    between = ((summary.rank_sum - summary.n * (total + 1) / 2) ** 2 / summary.n).sum(axis=0)
    return 12 * between / (total * (total + 1)) / (1 - summary.ties / (total**3 - total))


def _kruskal(summary: Summary, which: Array) -> tuple[Array, Array]:
    statistic = kruskal_h(summary)[which]
    return statistic, chdtrc(len(summary.n) - 1, statistic)
