"""Tests of two or more independent groups, and the routing among them."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, fdtrc

from metabostat.core.arrays import Array
from metabostat.featurewise.battery.exact import rank_sum_p
from metabostat.featurewise.battery.summary import ALPHA, MIN_OBSERVED, GroupSummary, SortedTable, one_way_anova
from metabostat.featurewise.battery.tested import TREE, Tested
from metabostat.featurewise.models.fits import TTests
from metabostat.featurewise.observations import hedges_g

TWO_GROUPS = ("student", "welch", "mann-whitney")
MANY_GROUPS = ("anova", "welch-anova", "kruskal-wallis")
POOLED, WELCH, RANKS = range(3)


class IndependentTests:
    """Student's, Welch's or the rank test, as each feature's values allow.

    With `in_r`, R chooses and runs the three tests of two groups.
    """

    def __init__(self, X: Array, n_classes: int, test: str, levene_center: str, *, in_r: bool = False) -> None:
        self._X, self._table, self._test, self._levene_center = X, SortedTable(X), test, levene_center
        self._two, self._in_r = n_classes == 2, in_r
        self._names = TWO_GROUPS if self._two else MANY_GROUPS
        self._functions = (_student, _welch, _mann_whitney) if self._two else (_anova, _welch_anova, _kruskal)

    def run(self, classes: Array, family: Array, *, full: bool) -> Tested:
        summary = self._table.summarise(classes, self._levene_center, family)
        route = _route(summary) if self._test == TREE else np.full(len(family), self._names.index(self._test))
        (statistic, p), every_p = np.full((2, len(route)), np.nan), {}
        for code, function in enumerate(self._functions):
            chosen = route == code
            which = np.ones_like(chosen) if full else chosen
            values, p_values = function(summary, which)
            if code != RANKS:
                p_values[summary.flat[which]] = np.nan
            statistic[chosen], p[chosen] = values[chosen[which]], p_values[chosen[which]]
            every_p[f"p_{self._names[code].replace('-', '_')}"] = p_values
        heights = np.where(route == RANKS, summary.rank_sum / summary.n, summary.mean)
        tested = Tested(np.array(self._names, dtype=object)[route], statistic, p, heights)
        if full:
            difference = _difference(summary, pooled=route == POOLED) if self._two else None
            tested = replace(tested, details=_details(summary) | every_p, difference=difference)
        return self._from_r(tested, classes, family) if self._in_r and self._two else tested

    def _from_r(self, tested: Tested, classes: Array, family: Array) -> Tested:
        from metabostat.r.battery import battery  # the bridge is loaded only for those who ask for it

        found = battery(self._X[:, family], classes == 1, self._test, self._levene_center)
        routed = (found["test"] != "fisher").to_numpy()  # features with too few values are the battery's to judge
        details = tested.details | {name: found[name].to_numpy() for name in found if name in tested.details}
        test, p = np.where(routed, found["test"], tested.test), np.where(routed, found["p"], tested.p)
        return replace(tested, test=test, p=p, details=details)


def _route(summary: GroupSummary) -> Array:
    pooled = summary.p_levene >= ALPHA
    pooled |= (summary.n < MIN_OBSERVED).any(axis=0)  # two values cannot give a group a variance of its own
    return np.where(summary.normal, np.where(pooled, POOLED, WELCH), RANKS)


def _moments(summary: GroupSummary, which: Array | slice) -> tuple[Array, Array, Array]:
    return summary.n[:, which], summary.mean[:, which], summary.squares[:, which]


def _pooled_difference(n: Array, mean: Array, squares: Array) -> TTests:
    df = n.sum(axis=0) - 2
    return TTests(mean[1] - mean[0], np.sqrt(squares.sum(axis=0) / df * (1 / n).sum(axis=0)), df)


def _welch_difference(n: Array, mean: Array, squares: Array) -> TTests:
    return satterthwaite(mean[1] - mean[0], squares / (n - 1) / n, n - 1)


def satterthwaite(estimate: Array, variances: Array, df: Array) -> TTests:
    """The test of an estimate whose variance is a sum over groups, each with its own degrees of freedom."""
    total = variances.sum(axis=0)
    return TTests(estimate, np.sqrt(total), 1 / ((variances / total) ** 2 / df).sum(axis=0))


def _difference(summary: GroupSummary, pooled: Array) -> TTests:
    moments = _moments(summary, slice(None))
    one, own = _pooled_difference(*moments), _welch_difference(*moments)
    return TTests(one.estimate, np.where(pooled, one.se, own.se), np.where(pooled, one.df, own.df))


def _student(summary: GroupSummary, which: Array) -> tuple[Array, Array]:
    found = _pooled_difference(*_moments(summary, which))
    return found.t, found.p


def _welch(summary: GroupSummary, which: Array) -> tuple[Array, Array]:
    found = _welch_difference(*_moments(summary, which))
    return found.t, found.p


def _mann_whitney_u(summary: GroupSummary) -> Array:
    """The pairs in which the case is above the reference, with ties counting half."""
    return summary.rank_sum[1] - summary.n[1] * (summary.n[1] + 1) / 2


def _mann_whitney(summary: GroupSummary, which: Array) -> tuple[Array, Array]:
    u = _mann_whitney_u(summary)[which]
    return u, rank_sum_p(u, summary.n[0, which], summary.n[1, which], summary.ties[which])


def _anova(summary: GroupSummary, which: Array) -> tuple[Array, Array]:
    return one_way_anova(*_moments(summary, which))


def _welch_anova(summary: GroupSummary, which: Array) -> tuple[Array, Array]:
    n, mean, squares = _moments(summary, which)
    k, weights = len(n), n * (n - 1) / squares
    share = weights / weights.sum(axis=0)
    spread = ((1 - share) ** 2 / (n - 1)).sum(axis=0) / (k * k - 1)
    between = (weights * (mean - (share * mean).sum(axis=0)) ** 2).sum(axis=0) / (k - 1)
    statistic = between / (1 + 2 * (k - 2) * spread)
    return statistic, fdtrc(k - 1, 1 / (3 * spread), statistic)


def _kruskal_h(summary: GroupSummary) -> Array:
    total = summary.n.sum(axis=0).astype(float)
    between = ((summary.rank_sum - summary.n * (total + 1) / 2) ** 2 / summary.n).sum(axis=0)
    return 12 * between / (total * (total + 1)) / (1 - summary.ties / (total**3 - total))


def _kruskal(summary: GroupSummary, which: Array) -> tuple[Array, Array]:
    statistic = _kruskal_h(summary)[which]
    return statistic, chdtrc(len(summary.n) - 1, statistic)


def _details(summary: GroupSummary) -> dict[str, Array]:
    """Effect sizes, and the p-values that routed each feature."""
    n, df = summary.n, summary.n.sum(axis=0) - 2
    if len(n) > 2:
        effect, least = _kruskal_h(summary) / (n.sum(axis=0) - 1), np.fmin.reduce(summary.p_shapiro)
        return {"effect_size": effect, "p_shapiro": least, "p_levene": summary.p_levene}
    sd = np.where(summary.flat, 0, np.sqrt(summary.squares.sum(axis=0) / df))
    return {
        "effect_size": 2 * _mann_whitney_u(summary) / n.prod(axis=0) - 1,
        **hedges_g(summary.mean[1] - summary.mean[0], sd, df, 4 / (1 / n).sum(axis=0)),
        "p_shapiro_reference": summary.p_shapiro[0],
        "p_shapiro_case": summary.p_shapiro[1],
        "p_levene": summary.p_levene,
    }
