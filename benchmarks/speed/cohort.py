"""`compare_methods` with its defaults at 5000 × 2000, extrapolated from one timed part of each kind."""

from unittest import mock

import numpy as np

import metabostat as ms
from benchmarks import jobs
from benchmarks.timing import Cells, best_time, cpu_time, seconds, two_groups
from metabostat.arms.fold import Split
from metabostat.core import splits
from metabostat.workflows.compare import run

HEADER = ["Part", "Timed once", "Times it runs", "On one core"]
N_FOLDS, N_LABELLINGS, FEW = 7, 200, 8


def without_resampling(study):
    """What a comparison resamples, and the wall time of the rest, which takes in R's final fit."""
    calls, resample = [], run.resample

    def timed_resample(setup, *arguments):
        seconds_taken, resampled = best_time(lambda: resample(setup, *arguments), 1)
        calls.append((setup, seconds_taken))
        return resampled

    options = {"n_folds": 2, "n_repeats": 1, "n_permutations": 0, "n_bootstraps": 0, "n_jobs": 1}
    with mock.patch.object(run, "resample", timed_resample):
        whole = best_time(lambda: ms.compare_methods(study, "case", **options), 1)[0]
    return calls[0][0].procedure, whole - calls[0][1]


def rows():
    jobs.comparison(40, 30, {})
    procedure, serial = without_resampling(two_groups(5000, 2000))
    y = procedure.data.y
    folds = splits.stratified_folds(np.arange(len(y)), y, N_FOLDS, np.random.default_rng(0))
    shuffled = y[splits.shuffles(y, np.arange(len(y)), 2 + FEW, np.random.default_rng(0), folds)]
    real = cpu_time(lambda: procedure.run(Split(folds == 0, y[None], select=True)), 1)
    two, more = (
        cpu_time(lambda each=each: procedure.run(Split(folds == 0, each, folds, classify=False)), 1)
        for each in (shuffled[:2], shuffled)
    )
    per_shuffle = (more - two) / FEW
    parts = [
        ("A fold of the real labels", real, 10 * N_FOLDS + N_FOLDS + 1),
        (
            "Preparing a fold for a batch of shuffles",
            two - 2 * per_shuffle,
            N_LABELLINGS // procedure.batch * (N_FOLDS + 1),
        ),
        ("A fold of a shuffle", per_shuffle, (N_LABELLINGS - 1) * (N_FOLDS + 1)),
        ("A bootstrap", cpu_time(jobs.bootstrap(3, 5000, 2000), 1) / 3, 1000),
    ]
    shared = sum(each * count for _, each, count in parts)
    for name, each, count in [("Preparation and final fits, never shared", serial, 1), *parts]:
        yield Cells((name, seconds(each), count, seconds(each * count)))
    yield Cells(("Whole, on one core", "", "", f"{(serial + shared) / 60:.0f} minutes"))
    yield Cells(("Whole, if two cores halve what is shared", "", "", f"{(serial + shared / 2) / 60:.0f} minutes"))
