"""The classical tests of groups that were measured on the same subjects, on those with a value in every group."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc
from scipy.stats import rankdata

from metabostat.core.arrays import Array
from metabostat.featurewise.battery.exact import signed_rank_p
from metabostat.featurewise.battery.summary import SortedTable
from metabostat.featurewise.battery.tested import TREE, Tested
from metabostat.featurewise.models.fits import TTests
from metabostat.featurewise.observations import hedges_g

TWO_CONDITIONS = ("paired-t", "signed-rank")
MANY_CONDITIONS = ("friedman",)


def visits_of(units: Array, n_classes: int) -> Array:
    """Visits × subjects: the observations of each subject that is in every group. `units` must be sorted."""
    return np.flatnonzero(np.bincount(units)[units] == n_classes).reshape(-1, n_classes).T


class PairedTests:
    """The paired t-test where the differences pass Shapiro-Wilk, and otherwise the signed-rank test."""

    def __init__(self, X: Array, units: Array, test: str) -> None:
        self._visits, self._test = visits_of(units, 2), test
        self._changes = X[self._visits[1]] - X[self._visits[0]]
        sizes = np.where(self._changes == 0, np.nan, np.abs(self._changes))
        self._ranks = rankdata(np.nan_to_num(sizes, nan=np.inf), axis=0) * ~np.isnan(sizes)
        self._n_ranked = n = (self._ranks > 0).sum(axis=0)
        # Each run of t ties takes (t³ − t) / 12 from the sum of squared ranks.
        self._ties = 2.0 * n * (n + 1) * (2 * n + 1) - 12 * (self._ranks**2).sum(axis=0)

    def run(self, classes: Array, family: Array, *, full: bool) -> Tested:
        differences = self._changes[:, family] * (2.0 * classes[self._visits[1], None] - 1)
        everyone = np.zeros(len(differences), dtype=int)
        summary = SortedTable(differences).summarise(everyone, "median", np.arange(len(family)))
        n, n_ranked = summary.n[0], self._n_ranked[family]
        sd = np.where(summary.flat, np.nan, np.sqrt(summary.squares[0] / (n - 1)))
        of_means = TTests(summary.mean[0], sd / np.sqrt(n), n - 1)
        v = (self._ranks[:, family] * (differences > 0)).sum(axis=0)
        p_rank = signed_rank_p(v, n_ranked, self._ties[family], n_ranked < n)
        effect = 4 * v / (n_ranked * (n_ranked + 1)) - 1
        use_t = summary.normal if self._test == TREE else np.full(len(n), self._test == TWO_CONDITIONS[0])
        tested = Tested(
            test=np.where(n_ranked == 0, "constant", np.where(use_t, *TWO_CONDITIONS)).astype(object),
            statistic=np.where(use_t, of_means.t, v),
            p=np.where(use_t, of_means.p, p_rank),
            heights=np.vstack([np.zeros(len(n)), np.where(use_t, of_means.estimate, effect)]),
            difference=of_means,
        )
        if not full:
            return tested
        details = {"effect_size": effect, "n_subjects": n, **hedges_g(of_means.estimate, sd, n - 1, n)}
        details |= {"p_shapiro": summary.p_shapiro[0], "p_paired_t": of_means.p, "p_signed_rank": p_rank}
        return replace(tested, details=details)


class FriedmanTests:
    """Friedman's test. The effect size is Kendall's W."""

    def __init__(self, X: Array, units: Array, n_classes: int) -> None:
        self._visits, self._k = visits_of(units, n_classes), n_classes
        values = X[self._visits]
        complete = ~np.isnan(values).any(axis=0)
        centred = (rankdata(np.nan_to_num(values), axis=0) - (n_classes + 1) / 2) * complete
        self._ranks, self._n = centred.reshape(-1, X.shape[1]), complete.sum(axis=0)
        self._squares = (self._ranks**2).sum(axis=0)

    def run(self, classes: Array, family: Array, *, full: bool) -> Tested:
        sums = (np.eye(self._k)[classes[self._visits.ravel()]].T @ self._ranks)[:, family]
        n, squares, df = self._n[family], self._squares[family], self._k - 1
        statistic = df * (sums**2).sum(axis=0) / squares
        names = np.where(squares == 0, "constant", MANY_CONDITIONS[0]).astype(object)
        details = {"effect_size": statistic / (n * df), "n_subjects": n} if full else {}
        return Tested(names, statistic, chdtrc(df, statistic), sums, details=details)
