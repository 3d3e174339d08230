"""Effect sizes and power, against statsmodels, R and planted truths."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.power import TTestIndPower, TTestPower

import metabostat as ms
from metabostat.featurewise.effects import _sizes_needed
from tests.studies import gaussian_study


@pytest.mark.r
def test_effect_sizes_and_power(oracle):
    study = gaussian_study(12, 12, 3, n_markers=1)
    found, x = ms.effect_sizes(study, "group", ["m0000"]).iloc[0], study.intensities["m0000"].to_numpy()
    g = stats.ttest_ind(x[12:], x[:12]).statistic * np.sqrt(2 / 12) * (1 - 3 / (4 * 22 - 1))
    half = stats.t.ppf(0.975, 22) * np.sqrt(2 / 12 + g**2 / 48)
    expected = [g, g - half, g + half, np.ravel(oracle.power(12, g))[0]]
    np.testing.assert_allclose(found[["hedges_g", "g_low", "g_high", "power"]], expected, rtol=1e-8)
    assert oracle.power(found["n_for_80_power"] - 1, g) < 0.8 <= oracle.power(found["n_for_80_power"], g)


@pytest.mark.parametrize(("n_groups", "solver"), [(2, TTestIndPower()), (1, TTestPower())])
def test_the_sizes_needed_are_those_of_statsmodels(n_groups, solver):
    effects = [0.02, -0.3, 0.8, 2]
    expected = [np.ceil(solver.solve_power(abs(g), alpha=0.01, power=0.8)) for g in effects]
    found = _sizes_needed(np.array([*effects, 500, 0, np.nan]), 0.01, n_groups)
    np.testing.assert_array_equal(found, [*expected, 2, np.nan, np.nan])


@pytest.mark.filterwarnings("ignore::metabostat.MetabostatWarning")
def test_g_is_adjusted_for_covariates():
    study = gaussian_study(20, 20, 3)
    case = (study.samples["group"] == "b").to_numpy(dtype=float)
    age = np.random.default_rng(1).normal(size=40) + 1.5 * case
    table = study.intensities.add(3 * age - 2 * case, axis=0)
    study = ms.Study(table, study.samples.assign(age=age), intensity_scale="log2")
    fit = sm.OLS(table["m0000"].to_numpy(), np.column_stack([np.ones(40), age, case])).fit()
    plain, adjusted = (ms.effect_sizes(study, "group", ["m0000"], covariates=c)["hedges_g"].item() for c in ((), "age"))
    assert plain > 0 > adjusted == pytest.approx(fit.params[2] / np.sqrt(fit.scale) * (1 - 3 / (4 * 37 - 1)))


def test_the_power_of_hits_is_not_that_of_their_own_inflated_effects():
    found = []
    for seed in range(4):
        study = gaussian_study(20, 20, 400, seed, n_markers=60, shift=0.7)  # the true power is 0.58
        found.append(ms.effect_sizes(study, "group", ms.univariate_tests(study, "group").nsmallest(5, "p").index))
    assert np.mean([each["hedges_g"] for each in found]) > 1.1
    assert np.mean([each["power"] for each in found]) == pytest.approx(0.58, abs=0.15)
