"""Tests of groups that were measured on the same subjects. Values are groups × subjects × features."""

import numpy as np
from scipy.special import bdtr, chdtrc, stdtr
from scipy.stats import rankdata

from metabostat.core.arrays import Array
from metabostat.univariate.exact import signed_rank_p
from metabostat.univariate.summary import MIN_OBSERVED, SortedTable

TWO_CONDITIONS = ("paired-t", "signed-rank")
MANY_CONDITIONS = ("friedman",)


def paired_tests(values: Array, test: str) -> dict[str, Array]:
    """The paired t-test where the differences pass Shapiro-Wilk, and otherwise the signed-rank test."""
    differences = values[1] - values[0]
    everyone, features = np.zeros(len(differences), dtype=int), np.arange(differences.shape[1])
    summary = SortedTable(differences).summarise(everyone, 1, "median", features)
    n = summary.n[0]
    t = np.where(summary.flat, np.nan, summary.mean[0] / np.sqrt(summary.variance[0] / n))
    p_t = 2 * stdtr(n - 1, -np.abs(t))

    sizes = np.where(differences == 0, np.nan, np.abs(differences))
    ranks = rankdata(np.nan_to_num(sizes, nan=np.inf), axis=0) * ~np.isnan(sizes)
    n_ranked, v = (ranks > 0).sum(axis=0), (ranks * (differences > 0)).sum(axis=0)
    # Each run of t ties takes (t³ − t) / 12 from the sum of squared ranks.
    ties = 2.0 * n_ranked * (n_ranked + 1) * (2 * n_ranked + 1) - 12 * (ranks**2).sum(axis=0)
    p_rank = signed_rank_p(v, n_ranked, ties, n_ranked < n)

    use_t = summary.normal if test in ("auto", "tree") else np.full(len(n), test == "paired-t")
    return {
        "test": np.where(use_t, *TWO_CONDITIONS).astype(object),
        "statistic": np.where(use_t, t, v),
        "p": np.where(use_t, p_t, p_rank),
        "effect_size": 2 * v / ranks.sum(axis=0) - 1,
        "n_subjects": n,
        "p_shapiro": summary.p_shapiro[0],
        "p_paired_t": p_t,
        "p_signed_rank": p_rank,
        "sparse": n < MIN_OBSERVED,
        "constant": n_ranked == 0,
    }


def friedman_tests(values: Array) -> dict[str, Array]:
    """Friedman's test on the subjects with a value in every group. The effect size is Kendall's W."""
    k, complete = len(values), ~np.isnan(values).any(axis=0)
    centred = (rankdata(np.nan_to_num(values), axis=0) - (k + 1) / 2) * complete
    n, spread = complete.sum(axis=0), (centred**2).sum(axis=(0, 1))
    statistic = (k - 1) * (centred.sum(axis=1) ** 2).sum(axis=0) / spread
    return {
        "test": np.full(len(n), MANY_CONDITIONS[0], dtype=object),
        "statistic": statistic,
        "p": chdtrc(k - 1, statistic),
        "effect_size": statistic / (n * (k - 1)),
        "n_subjects": n,
        "sparse": n < MIN_OBSERVED,
        "constant": spread == 0,
    }


def paired_presence_p(present: Array) -> Array:
    """Whether presence differs within subjects: McNemar's exact test for two groups, Cochran's Q for more."""
    if len(present) > 2:
        return np.nan_to_num(friedman_tests(present.astype(float))["p"], nan=1.0)
    gained, lost = (present[1] & ~present[0]).sum(axis=0), (present[0] & ~present[1]).sum(axis=0)
    return np.minimum(2 * bdtr(np.minimum(gained, lost), gained + lost, 0.5), 1.0)
