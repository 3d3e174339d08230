"""Jobs that several tables time. Each warms up, and returns the call to time."""

import numpy as np
import pandas as pd

import metabostat as ms
from benchmarks.timing import cpu_time, two_groups
from metabostat.datasets.two_groups import correlated_noise


def three_groups(n_samples=150, n_features=650):
    """Correlated log2 features. Two of the three groups each have 8 markers, shifted by 0.7 SD."""
    group = np.arange(n_samples) % 3
    shifted = np.arange(n_features) // 8 + 1 == group[:, None]
    values = 14 + correlated_noise(n_samples, n_features, np.random.default_rng(0)) + 0.7 * shifted
    ids = [f"s{i:05d}" for i in range(n_samples)]
    table = pd.DataFrame(values, ids, [f"f{j:05d}" for j in range(n_features)])
    return ms.Study(table, pd.DataFrame({"case": group}, ids), intensity_scale="log2")


def validation(model, count, table, n_permutations):
    """Seven interleaved folds of 150 × 650, and shuffles inside them."""
    study = {"two groups": two_groups, "three groups": three_groups, "gaps": lambda: two_groups(gaps=0.05)}[table]()

    def call(n_permutations=n_permutations):
        X, y = study.intensities, study.samples["case"]
        return ms.validate(
            getattr(ms, model)(count), X, y, cv=np.arange(150) % 7, n_permutations=n_permutations, n_jobs=1
        )

    call(1)
    return call


def bootstrap(n_bootstraps, n_samples=150, n_features=650, n_jobs=1):
    study = two_groups(n_samples, n_features)

    def call(n_bootstraps=n_bootstraps):
        X, y = study.intensities, study.samples["case"]
        return ms.bootstrap_selection(ms.LassoLogistic(), X, y, None, n_bootstraps, n_jobs)

    call(1)
    return call


def comparison(n_samples, n_features, options):
    options = {"n_jobs": 1} | options
    few = {"n_permutations": 1, "n_bootstraps": 1, "n_repeats": 1}
    ms.compare_methods(two_groups(100, 30), "case", **options | few)
    study = two_groups(n_samples, n_features)
    return lambda: ms.compare_methods(study, "case", **options)


def shuffled_comparison(n_samples, extra_arms, n_permutations):
    """A comparison with as little as can be beside its shuffles."""
    options = {"n_permutations": n_permutations, "n_bootstraps": 1, "n_repeats": 1, "engine": "native"}
    return comparison(n_samples, 650, options | {"extra_arms": extra_arms})


def per_shuffle(job, *arguments, few, many, repeats=1):
    """What one more shuffle costs. The job takes their number last."""
    return (cpu_time(job(*arguments, many), repeats) - cpu_time(job(*arguments, few), repeats)) / (many - few)
