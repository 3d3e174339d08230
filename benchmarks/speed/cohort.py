"""`compare_methods` with its defaults at 5000 × 2000, whole, on the wall clock. It needs two idle cores."""

from benchmarks import jobs
from benchmarks.timing import Cells, best_time

HEADER = ["Job", "Cores", "Wall-clock time"]


def rows():
    seconds, result = best_time(jobs.comparison(5000, 2000, {"n_jobs": 2}), 1)
    assert result.evidence
    yield Cells(("`compare_methods`, two groups, 5000 × 2000", 2, f"{seconds / 60:.0f} minutes"))
