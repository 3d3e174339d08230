"""`compare_methods` and `analyse_design` with their defaults. No peer does either job."""

import metabostat as ms
from benchmarks import jobs
from benchmarks.timing import Cells, cpu_time, seconds

HEADER = ["Job", "Time"]


def stability_arm():
    with_it, without = (
        jobs.per_shuffle(jobs.shuffled_comparison, 150, arms, few=1, many=19) for arms in (["stability"], [])
    )
    return with_it - without


def survival():
    few = {"n_permutations": 1, "n_bootstraps": 1, "n_repeats": 1}
    cohort, outcome = ms.datasets.simulate_cohort(300), ms.Survival("time", "event")
    ms.compare_methods(cohort, outcome=outcome, n_jobs=1, **few)
    return lambda: ms.compare_methods(cohort, outcome=outcome, n_jobs=1)


def propranolol():
    study = ms.datasets.simulate_design()
    ms.analyse_design(study, "strain", ["dose", "time"], n_splits=1, n_permutations=1)
    return lambda: ms.analyse_design(study, "strain", ["dose", "time"], n_jobs=1)


def rows():
    times = {
        "`compare_methods`, two groups, 150 × 650": cpu_time(jobs.comparison(150, 650, {}), 1),
        "What the `stability` arm adds to a shuffle": stability_arm(),
        "One more shuffle at 1500 × 650": jobs.per_shuffle(jobs.shuffled_comparison, 1500, [], few=0, many=49),
        "`compare_methods`, a survival time, 300 × 100": cpu_time(survival(), 1),
        "`analyse_design`, the propranolol design": cpu_time(propranolol(), 1),
    }
    return [Cells((job, seconds(time))) for job, time in times.items()]
