"""Saving a result, against the released package. Each report has the figures of its own version."""

from tempfile import TemporaryDirectory

import metabostat as ms
from benchmarks.released import released_time
from benchmarks.timing import Row, cpu_time, two_groups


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
        yield Row(name, cpu_time(job(), 1), "released", released_time(job))
