"""The test of each feature, against SciPy's array calls."""

import warnings

import numpy as np
from scipy import stats

import metabostat as ms
from benchmarks.timing import Row, cpu_time, two_groups

N_FEATURES = 5000


def scipy_battery(X, case):
    """The published routing's q-values, with one call of each test for the whole table."""
    a, b = X[~case], X[case]
    normal = np.minimum(stats.shapiro(a, axis=0).pvalue, stats.shapiro(b, axis=0).pvalue) >= 0.05
    pooled = stats.levene(a, b, axis=0).pvalue >= 0.05
    of_means = np.where(pooled, stats.ttest_ind(a, b).pvalue, stats.ttest_ind(a, b, equal_var=False).pvalue)
    return stats.false_discovery_control(np.where(normal, of_means, stats.mannwhitneyu(a, b).pvalue))


def rows():
    warnings.simplefilter("ignore", ms.MetabostatWarning)
    study = two_groups(n_features=N_FEATURES)
    X, case = study.intensities.to_numpy(), study.samples["case"].to_numpy() == 1
    np.testing.assert_allclose(ms.univariate_tests(study, "case", test="tree")["q"], scipy_battery(X, case), rtol=1e-8)
    theirs = cpu_time(lambda: scipy_battery(X, case), 5)
    for test, job in {"tree": "The published routing", "auto": "The default, with preparation and checks"}.items():
        ours = cpu_time(lambda test=test: ms.univariate_tests(study, "case", test=test), 10)
        yield Row(f"{job}, 150 × {N_FEATURES}", ours, {"SciPy's array calls": theirs})
