"""Saving a result: its report, figures and tables."""

from tempfile import TemporaryDirectory

import metabostat as ms
from benchmarks.timing import Cells, cpu_time, seconds, two_groups

HEADER = ["Job", "Time"]


def saving(result):
    ms.save  # noqa: B018  # importing the report is not part of the job

    def job():
        with TemporaryDirectory() as folder:
            ms.save(result, folder)

    return job


def comparison():
    quick = {"n_permutations": 9, "n_bootstraps": 5, "n_repeats": 1, "engine": "native", "n_jobs": 1}
    return saving(ms.compare_methods(two_groups(), "case", **quick))


def design_of_eight_factors():
    factors = {f"factor {number}": ["low", "high"] for number in range(8)}
    study = ms.datasets.simulate_design(factors, n_replicates=2, n_features=100, n_markers=5)
    return saving(ms.analyse_design(study, list(factors), n_splits=2, n_permutations=19, max_components=3, n_jobs=1))


def rows():
    jobs = {"`save` of a comparison, 150 × 650": comparison, "`save` of a design of 8 factors": design_of_eight_factors}
    for name, job in jobs.items():
        yield Cells((name, seconds(cpu_time(job(), 1))))
