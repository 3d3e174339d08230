"""Time and peak memory of the two-group jobs on large tables, the gain from two cores, and the cost of starting."""

import os
import subprocess
import sys
import tempfile
import tracemalloc

from joblib.externals.loky import get_reusable_executor

import metabostat as ms
from benchmarks.timing import best_time, seconds, two_groups

SIZES = [(150, 650), (1500, 650), (150, 6500), (150, 65_000), (5000, 2000)]
JOBS = {
    "Battery": lambda study: ms.univariate_tests(study, "case"),
    "OPLS-DA, 999 permutations": lambda study: ms.validate(
        ms.OPLSDA(2), study.intensities, study.samples["case"], n_repeats=1, n_jobs=1
    ),
    "LASSO, 10 bootstraps": lambda study: bootstrap(study, 10, 1),
    "`compare_methods`, one of each resample": lambda study: ms.compare_methods(
        study, "case", n_permutations=1, n_bootstraps=1, n_repeats=1, n_jobs=1, engine="native"
    ),
}


def bootstrap(study, count, n_jobs):
    return ms.bootstrap_selection(ms.LassoLogistic(), study.intensities, study.samples["case"], None, count, n_jobs)


def measured(job):
    """Seconds, and the peak of the memory that the call allocates, in MB. Tracing slows small jobs a little."""
    tracemalloc.start()
    time = best_time(job, 1)[0]
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return time, peak


def sizes():
    print("| Table | Its size |", " | ".join(JOBS), "|\n" + "|---" * (len(JOBS) + 2) + "|")
    for job in JOBS.values():
        job(two_groups())
    for n, p in SIZES:
        study, cells = two_groups(n, p), []
        for job in JOBS.values():
            time, peak = measured(lambda job=job, study=study: job(study))
            time = best_time(lambda job=job, study=study: job(study), 1)[0] if time < 20 else time
            cells.append(f"{seconds(time)}, {peak:,.0f} MB")
        print(f"| {n} × {p:,} | {n * p * 8 / 1e6:.3g} MB |", " | ".join(cells), "|", flush=True)


def resamples():
    study = two_groups()
    X, y = study.intensities, study.samples["case"]
    print("\n| Job, 150 × 650 | Peak | Peak with ten times the resamples |\n|---|---|---|")
    jobs = {
        "OPLS-DA, 999 permutations": lambda times: ms.validate(ms.OPLSDA(2), X, y, None, None, 1000 * times - 1, 1),
        "LASSO, 50 bootstraps": lambda times: bootstrap(study, 50 * times, 1),
    }
    for name, job in jobs.items():
        peaks = [measured(lambda job=job, times=times: job(times))[1] for times in (1, 10)]
        print(f"| {name} | {peaks[0]:.0f} MB | {peaks[1]:.0f} MB |", flush=True)


def cores():
    study, design = two_groups(), ms.datasets.simulate_design()
    jobs = {
        "LASSO, 1000 bootstraps, 150 × 650": lambda n_jobs: bootstrap(study, 1000, n_jobs),
        "`compare_methods`, defaults, 150 × 650": lambda n_jobs: ms.compare_methods(study, "case", n_jobs=n_jobs),
        "The same with 999 permutations": lambda n_jobs: ms.compare_methods(
            study, "case", n_permutations=999, n_jobs=n_jobs
        ),
        "`analyse_design`, defaults, the propranolol design": lambda n_jobs: ms.analyse_design(
            design, "strain", ["dose", "time"], n_jobs=n_jobs
        ),
    }
    ms.compare_methods(study, "case", n_permutations=1, n_bootstraps=1, n_repeats=1)
    ms.analyse_design(design, "strain", ["dose", "time"], n_splits=8, n_permutations=1)
    print("\n| Job | One core | Two cores, starting the workers included | Gain |\n|---|---|---|---|")
    for name, job in jobs.items():
        one, two = (best_time(lambda job=job, n_jobs=n_jobs: job(n_jobs), 1)[0] for n_jobs in (1, 2))
        print(f"| {name} | {seconds(one)} | {seconds(two)} | {one / two:.2f}× |", flush=True)
        get_reusable_executor().shutdown()


def starting():
    two = "ms.datasets.simulate_study(), 'group', n_permutations=1, n_bootstraps=1, n_repeats=1, engine='native'"
    design = "ms.datasets.simulate_design(), 'strain', n_splits=8, n_permutations=1"
    calls = {
        "`import metabostat`": "pass",
        "A small `compare_methods`": f"ms.compare_methods({two})",
        "A small `analyse_design`": f"ms.analyse_design({design})",
    }
    print("\n| In a new process | First time, compiling | Afterwards |\n|---|---|---|")
    for name, call in calls.items():
        with tempfile.TemporaryDirectory() as cache:
            command, variables = [sys.executable, "-c", f"import metabostat as ms; {call}"], {"NUMBA_CACHE_DIR": cache}
            times = [
                best_time(lambda c=command, v=variables: subprocess.run(c, env=os.environ | v, check=True), 1)[0]
                for _ in range(2)
            ]
        print(f"| {name} | {seconds(times[0])} | {seconds(times[1])} |", flush=True)


def main():
    for part in (sizes, resamples, cores, starting):
        part()


if __name__ == "__main__":
    main()
