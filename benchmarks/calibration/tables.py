"""Repeat a measurement over many data sets, and judge each stated error rate.

A measure is a function of a setting and a seed that returns {title: value}. A title that ends in "*" is a default
with a stated rate of 5%. One that starts with "#" is a count, and with "±" a difference; the rest are shares.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

import metabostat as ms
from metabostat.design.splits import chunks
from metabostat.resampling.parallel import run_tasks

ALPHA = 0.05
RERUN_ABOVE, BROKEN_ABOVE = 0.065, 0.06
N_FRESH, FIRST_FRESH_SEED = 2000, 1_000_000


@dataclass(frozen=True)
class Table:
    """One table of the manual: a measure, repeated `count` times in each setting."""

    name: str
    measure: Callable
    settings: Sequence
    count: int = 500


def _measure(shared, seeds):
    function, setting, first_seed = shared
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ms.MetabostatWarning)  # the confounding is planted
        return [function(setting, first_seed + seed) for seed in seeds]


def repeat(function, setting, count, n_jobs=None, first_seed=0):
    """Data sets × measures."""
    shared = (function, setting, first_seed)
    results = run_tasks(_measure, shared, chunks(count, 10), n_jobs=n_jobs, label=str(setting))
    return pd.DataFrame([row for rows in results for row in rows]).astype(float)


def over_limit(found, limit):
    """The stated rates whose mean is above a limit. A count with a bound of 1 is held to the same proportion."""
    stated = {title: ALPHA if title.endswith("*") else 1.0 for title in found if title.endswith(("*", "(bound 1)"))}
    return [title for title, rate in stated.items() if found[title].mean() > limit / ALPHA * rate]


@dataclass(frozen=True)
class Judged:
    """The first run of a setting and, for the rates that it left in doubt, a longer one on fresh data sets."""

    first: pd.DataFrame
    rerun: pd.DataFrame

    @property
    def broken(self):
        return over_limit(self.rerun, BROKEN_ABOVE)

    def cells(self):
        texts = {title: cell(values) for title, values in self.first.items()}
        for title, values in self.rerun.items():
            texts[title] += f", then {cell(values)}" + (" FAILS" if title in self.broken else "")
        return texts


def judge(function, setting, count=500, n_jobs=None, n_fresh=N_FRESH):
    """Measure a setting. A rate above 6.5% is measured again on fresh data sets, and is broken above 6%."""
    first = repeat(function, setting, count, n_jobs)
    doubtful = over_limit(first, RERUN_ABOVE)
    if not doubtful:
        return Judged(first, pd.DataFrame())
    return Judged(first, repeat(function, setting, n_fresh, n_jobs, FIRST_FRESH_SEED)[doubtful])


def cell(values):
    """The mean and its Monte Carlo standard error: in percent, but for counts (#) and differences (±)."""
    if values.count() < 2:
        return "–"
    mean, error = values.mean(), np.nan_to_num(values.sem())
    return f"{mean:z.2f} ({error:.2f})" if values.name[0] in "#±" else f"{100 * mean:.1f} ({100 * error:.1f})"
