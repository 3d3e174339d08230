"""Repeat a measurement over many data sets, and judge each stated error rate."""

import warnings

import numpy as np
import pandas as pd
from scipy import stats

import metabostat as ms
from benchmarks.calibration import measures, settings
from metabostat.validation.parallel import chunks, run_tasks

TABLES = {
    "battery": (measures.null_battery, settings.TWO_GROUPS, 500),
    "designs": (measures.null_designs, settings.OTHER_DESIGNS, 500),
    "lists": (measures.null_lists, settings.TWO_GROUPS, 500),
    "planted": (measures.planted_lists, settings.PLANTED, 100),
    "permutations": (measures.null_permutations, settings.RESAMPLED, 500),
    "factors": (measures.null_factors, settings.DESIGNS, 500),
    "bias": (measures.bias, settings.BIAS, 100),
}
N_CLAIMS = 250
"""At least the number of stated rates in all the tables, among which the 5% chance of a false alarm is shared."""


def _measure(shared, seeds):
    function, setting = shared
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ms.MetabostatWarning)  # the confounding is planted
        return [function(setting, seed) for seed in seeds]


def repeat(function, setting, count, n_jobs=None):
    """Data sets × measures."""
    results = run_tasks(_measure, (function, setting), chunks(count, 10), n_jobs=n_jobs, label=str(setting))
    return pd.DataFrame([row for rows in results for row in rows])


def stated_rate(name):
    return measures.ALPHA if name.endswith("*") else 1.0 if "bound 1" in name else None


def exceeds(values, rate):
    """Whether a mean is above a rate, beyond Monte Carlo error: by the binomial, or for shares by a t-test."""
    values = values.dropna()
    if values.dtype == bool:
        return stats.binom.sf(values.sum() - 1, len(values), rate) < 0.05 / N_CLAIMS
    return len(values) > 1 and values.mean() - rate > stats.t.isf(0.05 / N_CLAIMS, len(values) - 1) * values.sem()


def above(found):
    """The stated rates that are measurably exceeded."""
    return [name for name, values in found.items() if stated_rate(name) and exceeds(values, stated_rate(name))]


def failures(found):
    """Those of them that are broken. A feature's p is one per data set, and is held to that binomial limit.

    Pooled over hundreds of features, its rate also shows excesses of a tenth of a point, which R's tests share.
    """
    limit = stats.binom.isf(0.05 / N_CLAIMS, len(found), measures.ALPHA) / len(found)
    return [name for name in above(found) if "< 0.05" not in name or found[name].mean() > limit]


def cell(values):
    """The mean and its Monte Carlo standard error: in percent, but for counts (#) and differences (±)."""
    name, values = values.name, values.astype(float)
    if values.count() < 2:
        return "–"
    mean, error = values.mean(), np.nan_to_num(values.sem())
    return f"{mean:z.2f} ({error:.2f})" if name[0] in "#±" else f"{100 * mean:.1f} ({100 * error:.1f})"
