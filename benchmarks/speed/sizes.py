"""Time and peak memory on large tables, and with ten times the resamples."""

import tracemalloc

import metabostat as ms
from benchmarks.timing import Cells, cpu_time, seconds, two_groups

HEADER = ["Samples × features", "The table", "Resamples", "OPLS-DA, permutations", "LASSO, bootstraps"]
RUNS = [(150, 650, 1), (150, 650, 10), (1500, 650, 1), (150, 6500, 1), (150, 65_000, 1)]


def measured(job):
    """The time of a call, and the peak of the memory that it allocates. Tracing slows small jobs a little."""
    tracemalloc.start()
    time = cpu_time(job, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{seconds(time)}, {peak / 1e6:,.0f} MB"


def row(n_samples, n_features, times):
    study, n_permutations, n_bootstraps = two_groups(n_samples, n_features), 1000 * times - 1, 10 * times
    X, y = study.intensities, study.samples["case"]
    return Cells(
        (
            f"{n_samples} × {n_features:,}",
            f"{X.size * 8 / 1e6:.3g} MB",
            f"{n_permutations} and {n_bootstraps}",
            measured(lambda: ms.validate(ms.OPLSDA(2), X, y, n_permutations=n_permutations, n_repeats=1, n_jobs=1)),
            measured(lambda: ms.bootstrap_selection(ms.LassoLogistic(), X, y, n_bootstraps=n_bootstraps, n_jobs=1)),
        )
    )


def rows():
    row(40, 30, 1)
    return [row(*run) for run in RUNS]
