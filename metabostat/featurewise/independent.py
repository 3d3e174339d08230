"""Tests of two or more independent groups, and the routing among them."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, fdtrc

from metabostat.core.arrays import Array
from metabostat.featurewise import guard
from metabostat.featurewise.exact import rank_sum_p
from metabostat.featurewise.models.fits import TTests
from metabostat.featurewise.models.moderation import squeeze_variances
from metabostat.featurewise.summary import ALPHA, MIN_OBSERVED, SortedTable, Summary, one_way_anova
from metabostat.featurewise.tested import MODERATED, ROUTINGS, Tested, standardised

TWO_GROUPS = ("student", "welch", "mann-whitney")
MANY_GROUPS = ("anova", "welch-anova", "kruskal-wallis")
MODERATED_WELCH = "moderated-welch"
POOLED, WELCH, RANKS = range(3)


class IndependentTests:
    """Student's, Welch's or the rank test, as each feature's values allow; or the moderated test.

    With `in_r`, R chooses and runs the three tests of two groups.
    """

    def __init__(self, X: Array, n_classes: int, test: str, levene_center: str, *, in_r: bool = False) -> None:
        self._X, self._table, self._test, self._levene_center = X, SortedTable(X), test, levene_center
        self._two, self._in_r = n_classes == 2, in_r
        self._names = TWO_GROUPS if self._two else MANY_GROUPS
        self._functions = (_student, _welch, _mann_whitney) if self._two else (_anova, _welch_anova, _kruskal)

    def run(self, classes: Array, family: Array, *, full: bool) -> Tested:
        summary, ratios = self._table.summarise(classes, self._levene_center, family), None
        if self._test in ("auto", "guarded-tree"):
            enough = ~summary.too_few
            ratios = guard.ratios_to_guard(summary.squares[:, enough], summary.n[:, enough] - 1, summary.sizes)
        if self._test == MODERATED or (self._test == "auto" and guard.suits_moderation(summary.sizes, len(family))):
            tested = _moderated(summary, ratios)
            details = self._routed(summary, "tree", None, full=True).details if full else {}
            return replace(tested, details=details)
        tested = self._routed(summary, self._test, ratios, full=full)
        return self._from_r(tested, classes, family) if self._in_r and self._two else tested

    def _routed(self, summary: Summary, test: str, ratios: Array | None, *, full: bool) -> Tested:
        route = _route(summary, test) if test in ROUTINGS else np.full(len(summary.ties), self._names.index(test))
        statistic, p = np.full((2, len(route)), np.nan)
        every_p = {}
        for code, function in enumerate(self._functions):
            chosen = route == code
            which = np.ones_like(chosen) if full else chosen
            values, p_values = function(summary, which)
            if code != RANKS:
                p_values[summary.flat[which]] = np.nan
            statistic[chosen], p[chosen] = values[chosen[which]], p_values[chosen[which]]
            every_p[f"p_{self._names[code].replace('-', '_')}"] = p_values
        by_ranks, names = route == RANKS, np.array(self._names, dtype=object)[route]
        difference = _difference(summary, pooled=route == POOLED) if self._two and full else None
        if test == "auto" and self._two and ratios is not None and guard.is_unbalanced(summary.sizes):
            shrunk = (route == WELCH) & (summary.p_levene >= ALPHA) & (summary.squares > 0).all(axis=0)
            found = _moderated_welch(*_moments(summary, shrunk), ratios[1])
            statistic[shrunk], p[shrunk], names[shrunk] = found.t, found.p, MODERATED_WELCH
            if difference is not None:
                difference.se[shrunk], difference.df[shrunk] = found.se, found.df
        if ratios is not None:
            between, within, df = _at_ratios(summary, ratios)
            least = fdtrc(len(ratios) - 1, df, between / within)
            least[by_ranks] = guard.rank_p_at_ratios(p[by_ranks], summary.n[:, by_ranks], ratios)
            p = np.maximum(p, least)
        heights = np.where(by_ranks, summary.rank_sum / summary.n, summary.mean)
        tested = Tested(names, statistic, p, heights, ratios is not None)
        if not full:
            return tested
        return replace(tested, details=_details(summary) | every_p, difference=difference)

    def _from_r(self, tested: Tested, classes: Array, family: Array) -> Tested:
        from metabostat.r.battery import battery  # the bridge is loaded only for those who ask for it

        found = battery(self._X[:, family], classes == 1, self._test, self._levene_center)
        routed = (found["test"] != "fisher").to_numpy()  # features with too few values are the battery's to judge
        details = tested.details | {name: found[name].to_numpy() for name in found if name in tested.details}
        test, p = np.where(routed, found["test"], tested.test), np.where(routed, found["p"], tested.p)
        return replace(tested, test=test, p=p, details=details)


def _route(summary: Summary, test: str) -> Array:
    pooled = summary.p_levene >= ALPHA
    if test != "tree":
        pooled &= ~(guard.is_unbalanced(summary.n) | guard.is_unbalanced(summary.sizes))
    pooled |= (summary.n < MIN_OBSERVED).any(axis=0)  # two values cannot give a group a variance of its own
    return np.where(summary.normal, np.where(pooled, POOLED, WELCH), RANKS)


def _at_ratios(summary: Summary, ratios: Array) -> tuple[Array, Array, Array]:
    """The mean squares between and within the groups, and the df within, if the variances are in these ratios."""
    weights, k = summary.n / ratios[:, None], len(ratios)
    centre = (weights * summary.mean).sum(axis=0) / weights.sum(axis=0)
    df = summary.n.sum(axis=0) - (summary.n > 0).sum(axis=0)
    within = np.where(summary.flat, 0, np.nansum(summary.squares / ratios[:, None], axis=0)) / df
    return (weights * (summary.mean - centre) ** 2).sum(axis=0) / (k - 1), within, df


def _moderated(summary: Summary, ratios: Array | None) -> Tested:
    k, scales = len(summary.n), np.ones(len(summary.n)) if ratios is None else ratios
    between, within, df = _at_ratios(summary, scales)
    squeezed, names = squeeze_variances(within, df), np.full(len(df), MODERATED, dtype=object)
    if k > 2:
        statistic = between / squeezed.variance
        return Tested(names, statistic, fdtrc(k - 1, squeezed.df, statistic), summary.mean, ratios is not None)
    se = np.sqrt(squeezed.variance * (scales[:, None] / summary.n).sum(axis=0))
    difference = TTests(summary.mean[1] - summary.mean[0], se, squeezed.df)
    return Tested(names, difference.t, difference.p, summary.mean, ratios is not None, difference=difference)


def _moments(summary: Summary, which: Array | slice) -> tuple[Array, Array, Array]:
    return summary.n[:, which], summary.mean[:, which], summary.squares[:, which]


def _pooled_difference(n: Array, mean: Array, squares: Array) -> TTests:
    df = n.sum(axis=0) - 2
    return TTests(mean[1] - mean[0], np.sqrt(squares.sum(axis=0) / df * (1 / n).sum(axis=0)), df)


def _welch_difference(n: Array, mean: Array, squares: Array) -> TTests:
    return satterthwaite(mean[1] - mean[0], squares / (n - 1) / n, n - 1)


def _moderated_welch(n: Array, mean: Array, squares: Array, typical_ratio: float) -> TTests:
    """The t-test at a shrunk ratio of variances. What is still unsure of that ratio costs degrees of freedom."""
    ratio, unsure = guard.shrunk_ratio(squares / (n - 1), n - 1, typical_ratio)
    df, shares = n.sum(axis=0) - 2, 1 / n[0] + ratio / n[1]
    sensitivity = ratio / n[1] / shares - (n[1] - 1) / df
    se = np.sqrt((squares[0] + squares[1] / ratio) / df * shares)
    return TTests(mean[1] - mean[0], se, 2 / (2 / df + sensitivity**2 * unsure))


def satterthwaite(estimate: Array, variances: Array, df: Array) -> TTests:
    """The test of an estimate whose variance is a sum over groups, each with its own degrees of freedom."""
    total = variances.sum(axis=0)
    return TTests(estimate, np.sqrt(total), 1 / ((variances / total) ** 2 / df).sum(axis=0))


def _difference(summary: Summary, pooled: Array) -> TTests:
    moments = _moments(summary, slice(None))
    one, own = _pooled_difference(*moments), _welch_difference(*moments)
    return TTests(one.estimate, np.where(pooled, one.se, own.se), np.where(pooled, one.df, own.df))


def _student(summary: Summary, which: Array) -> tuple[Array, Array]:
    found = _pooled_difference(*_moments(summary, which))
    return found.t, found.p


def _welch(summary: Summary, which: Array) -> tuple[Array, Array]:
    found = _welch_difference(*_moments(summary, which))
    return found.t, found.p


def _mann_whitney_u(summary: Summary) -> Array:
    """The pairs in which the case is above the reference, with ties counting half."""
    return summary.rank_sum[1] - summary.n[1] * (summary.n[1] + 1) / 2


def _mann_whitney(summary: Summary, which: Array) -> tuple[Array, Array]:
    u = _mann_whitney_u(summary)[which]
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


def _kruskal_h(summary: Summary) -> Array:
    total = summary.n.sum(axis=0).astype(float)
    between = ((summary.rank_sum - summary.n * (total + 1) / 2) ** 2 / summary.n).sum(axis=0)
    return 12 * between / (total * (total + 1)) / (1 - summary.ties / (total**3 - total))


def _kruskal(summary: Summary, which: Array) -> tuple[Array, Array]:
    statistic = _kruskal_h(summary)[which]
    return statistic, chdtrc(len(summary.n) - 1, statistic)


def _details(summary: Summary) -> dict[str, Array]:
    """Effect sizes, and the p-values that routed each feature."""
    n, df = summary.n, summary.n.sum(axis=0) - 2
    if len(n) > 2:
        effect, least = _kruskal_h(summary) / (n.sum(axis=0) - 1), np.fmin.reduce(summary.p_shapiro)
        return {"effect_size": effect, "p_shapiro": least, "p_levene": summary.p_levene}
    sd = np.where(summary.flat, 0, np.sqrt(summary.squares.sum(axis=0) / df))
    return {
        "effect_size": 2 * _mann_whitney_u(summary) / n.prod(axis=0) - 1,
        **standardised(summary.mean[1] - summary.mean[0], sd, df, 4 / (1 / n).sum(axis=0)),
        "p_shapiro_reference": summary.p_shapiro[0],
        "p_shapiro_case": summary.p_shapiro[1],
        "p_levene": summary.p_levene,
    }
