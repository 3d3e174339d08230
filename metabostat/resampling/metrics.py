"""Metrics over the folds of a cross-validation, and the tests that compare methods on them."""

from collections.abc import Mapping
from itertools import combinations
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy.special import fdtrc, ndtr, stdtr
from scipy.stats import wilcoxon

from metabostat.core.arrays import Array
from metabostat.core.metrics import Metric
from metabostat.featurewise import holm

Method = TypeVar("Method")


def in_each_fold(metric: Metric, predicted: Array, truth: Array, folds: Array) -> pd.DataFrame:
    """A metric's `value` in every fold of every `repeat`, and its `weight` in their mean."""
    rows = []
    for repeat, labels in enumerate(folds):
        for held in labels == np.unique(labels)[:, None]:
            value = float(metric.in_fold(predicted[repeat, held], truth[held], truth))
            rows.append((repeat, value, 0 if np.isnan(value) else metric.weight(held.sum())))
    return pd.DataFrame(rows, columns=["repeat", "value", "weight"])


def mean_over_folds(by_fold: pd.DataFrame) -> tuple[float, float]:
    """The mean of a table from `in_each_fold`, and its SD over the repeats."""
    repeat, value, weight = by_fold.fillna(0).to_numpy().T
    totals, weights = np.bincount(repeat.astype(int), value * weight), np.bincount(repeat.astype(int), weight)
    if not weights.any():
        return np.nan, np.nan
    means = totals[weights > 0] / weights[weights > 0]
    return float(totals.sum() / weights.sum()), float(means.std(ddof=1)) if len(means) > 1 else np.nan


def known_mean(values: Array) -> float:
    """The mean of the values that are not NaN; NaN if there is none."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def confusion(called: Array, codes: Array, n_classes: int) -> Array:
    """Observed × predicted classes: the rows in each, averaged over the repeats on the first axis of `called`."""
    counts = np.bincount((codes * n_classes + called).ravel(), minlength=n_classes**2)
    return counts.reshape(n_classes, n_classes) / len(called)


def cv_anova_p(q2_value: float, n_units: int, n_components: float) -> float:
    """CV-ANOVA (Eriksson, Trygg and Wold 2008): held-out against total variance, at 2 df per component."""
    df_model, df_residual = 2 * n_components, n_units - 1 - 2 * n_components
    if not (df_model > 0 and df_residual > 0):
        return np.nan
    return float(fdtrc(df_model, df_residual, max(q2_value, 0) / df_model / (max(1 - q2_value, 1e-300) / df_residual)))


def selection_stability(times_selected: Array, n_folds: int) -> float:
    """Nogueira, Sechidis and Brown's (2018) index: 1 if every fold selects the same features, 0 for chance."""
    share = times_selected / n_folds
    chance = share.mean() * (1 - share.mean())
    return float(1 - (share * (1 - share)).mean() * n_folds / (n_folds - 1) / chance) if chance > 0 else np.nan


def corrected_t_test(differences: Array, n_folds: int) -> tuple[float, float, float]:
    """The mean of per-fold differences, its standard error and p, by Nadeau and Bengio's (2003) correction.

    Training sets overlap, so the variance of the mean does not shrink below 1 / (n_folds − 1) of a fold's.
    """
    differences = differences[~np.isnan(differences)]
    if len(differences) < 2:
        return np.nan, np.nan, np.nan
    mean = float(differences.mean())
    error = float(np.sqrt(differences.var(ddof=1) * (1 / len(differences) + 1 / (n_folds - 1))))
    # Repeats reuse the same samples, so they add no degrees of freedom.
    return mean, error, float(2 * stdtr(n_folds - 1, -abs(mean) / error)) if error > 1e-12 else float(abs(mean) < 1e-12)


def subjects_per_class(is_case: Array, units: Array) -> tuple[float, float]:
    """The cases and the controls. A subject in both groups is one independent observation, shared between them."""
    shares = 1 / np.bincount(units)[units]
    return float(shares[is_case].sum()), float(shares[~is_case].sum())


def _least_p(differences: Array, m: float, n: float) -> float:
    """The p that m v n subjects allow, however well the folds agree: in a tiny study they can all agree by chance.

    Differences of this size are taken to vary as twice the Mann-Whitney statistic's null does.
    """
    variance = known_mean(differences**2) * 2 * (m + n + 1) / (3 * m * n)
    return float(2 * ndtr(-abs(known_mean(differences)) / np.sqrt(variance))) if variance > 0 else 0.0


def compare_in_pairs(by_fold: Mapping[Method, pd.DataFrame], n_folds: int, sizes: tuple[float, float]) -> pd.DataFrame:
    """Every pair of arms on each metric, fold by fold. `p_holm` is adjusted over the pairs of one measure."""
    parts = []
    for measure in next(iter(by_fold.values())):
        rows = []
        for a, b in combinations(by_fold, 2):
            differences = (by_fold[a][measure] - by_fold[b][measure]).to_numpy()
            mean, error, p = corrected_t_test(differences, n_folds)
            rows.append((measure, a, b, mean, error, np.maximum(p, _least_p(differences, *sizes))))
        table = pd.DataFrame(rows, columns=["measure", "arm", "against", "difference", "standard_error", "p"])
        parts.append(table.assign(p_holm=holm(table["p"].to_numpy(dtype=float))))
    return pd.concat(parts, ignore_index=True)


def compare_over_studies(scores: pd.DataFrame) -> pd.DataFrame:
    """Every pair of the columns of studies × methods, by the signed-rank test (Demšar 2006)."""
    rows = []
    for a, b in combinations(scores.columns, 2):
        differences = (scores[a] - scores[b]).round(10)
        p = wilcoxon(differences[differences != 0]).pvalue if differences.any() else 1.0
        rows.append((a, b, differences.mean(), (differences > 0).sum(), (differences < 0).sum(), p))
    table = pd.DataFrame(rows, columns=["arm", "against", "difference", "ahead", "behind", "p"])
    return table.assign(p_holm=holm(table["p"].to_numpy(dtype=float)))
