"""Quick jobs that resample, and what it means for two runs of them to agree."""

import pandas as pd

import metabostat as ms

QUICK = {"n_permutations": 9, "n_bootstraps": 30, "n_repeats": 1, "engine": "native"}


def same(first, second):
    for name in ("summary", "markers", "predictions"):
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)


def survival_comparison(cohort, n_jobs):
    few = QUICK | {"n_folds": 3, "n_jobs": n_jobs}
    result = ms.compare_methods(cohort, outcome=ms.Survival("time", "event"), arms=["pls_uv", "lasso"], **few)
    return [result.summary, result.markers, result.predictions]


def survival_panel(cohort, n_jobs):
    few = {"max_features": 3, "n_folds": 3, "n_repeats": 2, "n_permutations": 9, "n_jobs": n_jobs}
    panel = ms.build_panel(cohort, outcome=ms.Survival("time", "event"), clinical="age", horizon=5, **few)
    return [panel.performance, panel.predict(cohort), pd.DataFrame({"p": [panel.p]})]


def two_blocks(cohort, n_jobs):
    first, second = (cohort.subset(features=cohort.features.index[start::2]) for start in (0, 1))
    result = ms.correlate(first, second, n_permutations=99, n_jobs=n_jobs)
    return [result.table, pd.DataFrame(result.shared.shuffled)]


COHORT_JOBS = [survival_comparison, survival_panel, two_blocks]


def small_cohort():
    return ms.datasets.simulate_cohort(120, n_features=12, n_markers=2, hazard_ratio=2.5, yearly_risk=0.05)


def same_tables(first, second):
    for one, other in zip(first, second, strict=True):
        pd.testing.assert_frame_equal(one, other, check_exact=True)
