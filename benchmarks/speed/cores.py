"""The gain from a second core, on the wall clock. It needs two idle cores."""

from benchmarks import jobs
from benchmarks.timing import Cells, best_time, seconds
from metabostat.resampling import workers

HEADER = ["`compare_methods`, defaults, 150 × 650", "Wall-clock time", "Gain"]


def rows():
    one, two = (jobs.comparison(150, 650, {"n_jobs": n_jobs}) for n_jobs in (1, 2))
    workers._pool(1).shutdown()
    workers._pool.cache_clear()
    alone = best_time(one, 1)[0]
    yield Cells(("One core", seconds(alone), ""))
    for name in ("Two cores, starting the workers", "Two cores, with the workers of an earlier call"):
        time = best_time(two, 1)[0]
        yield Cells((name, seconds(time), f"{alone / time:.2f}×"))
