"""`plan_study`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import metabostat as ms
from metabostat.featurewise.power import Forecast, assumed_mixture
from metabostat.featurewise.size_correction import size_factor
from tests.studies import gaussian_study


def pilot(n=25, seed=0, shift=1.0):
    return gaussian_study(n, n, 400, seed, n_markers=40, shift=shift)


@pytest.mark.parametrize("paired", [False, True])
def test_the_power_for_known_effects_is_that_of_simulated_studies(paired):
    values = np.random.default_rng(0).normal(size=(2, 25, 40_000))
    values[1, :, :4000] += 1.0
    p = (stats.ttest_rel if paired else stats.ttest_ind)(*values).pvalue
    expected = (stats.false_discovery_control(p)[:4000] < 0.05).mean()
    forecast = Forecast(assumed_mixture(1.0, 0.1)[None], np.ones(1), 0.2, paired, 0.05)
    assert forecast.at(25)[0] == pytest.approx(expected, abs=0.03)  # three standard errors


def test_the_correction_leaves_each_truth_near_its_goal():
    """Two truths need 20 and 40 subjects for a power of 75%, and a pilot points to the right one 3 times in 4."""
    sizes, chances = np.geomspace(3, 300, 80), np.array([[0.75, 0.25], [0.25, 0.75]])

    def power(n):
        return stats.norm.cdf(np.log(n / np.array([[20], [40]])) + stats.norm.ppf(0.75))

    plain = np.array([np.interp(0.75, own @ power(sizes), sizes) for own in chances])
    factors = [size_factor(0.75, sizes, power(sizes), own, chances, chances) for own in chances]
    assert np.abs((chances * power(plain)).sum(axis=1) - 0.75).min() > 0.07
    assert (chances * power(plain * factors + 0.5)).sum(axis=1) == pytest.approx([0.8, 0.7], abs=0.01)


def test_the_largest_effects_are_shrunk_to_about_their_true_size(tmp_path):
    plan = ms.plan_study(pilot(), "group")
    leading = plan.effects.head(10).mean()
    assert leading["observed"] > 1.25
    assert leading["expected"] == pytest.approx(1, abs=0.15)
    assert plan.curve["power"].is_monotonic_increasing
    assert plan.curve.loc[plan.n_per_group, "power"] == pytest.approx(0.81, abs=0.015)
    assert f"needs {plan.n_per_group} subjects per group" in (ms.save(plan, tmp_path) / "report.html").read_text()


def test_noise_gives_no_size_but_says_what_an_assumed_effect_needs():
    plan = ms.plan_study(pilot(shift=0), "group")
    assert plan.n_per_group is None
    assert plan.assumed["n_per_group"].is_monotonic_decreasing
    assert "no evidence" in repr(plan)


@pytest.mark.parametrize("flaw", ["noisy", "skewed"])
def test_a_small_group_that_is_noisy_or_skewed_is_no_effect(flaw):
    def evidence(seed):
        study = gaussian_study(30, 6, 300, seed)
        noise = study.intensities - 12
        flawed = np.exp(noise) / 4 if flaw == "skewed" else noise.mul(np.repeat([1, 1.5], [30, 6]), axis=0)
        return ms.plan_study(ms.Study(12 + flawed, study.samples, intensity_scale="log2"), "group").evidence

    assert sum(map(evidence, range(8))) <= 2  # at a rate of 5%, more would come once in 170 tries


def test_repeats_order_and_unit_change_no_plan():
    study, ids = pilot(), [f"i{i:03d}" for i in range(100)]
    rows, error = np.repeat(np.arange(50), 2), np.random.default_rng(1).normal(0, 0.1, (50, 400))
    table = study.intensities.iloc[rows].set_axis(ids) + np.stack([error, -error], axis=1).reshape(100, 400) + 10
    sheet = study.samples.iloc[rows].set_axis(ids).assign(animal=rows)
    twice = ms.plan_study(ms.Study(table.iloc[::-1, ::-1], sheet, intensity_scale="log2"), "group")
    once = ms.plan_study(study, "group")
    pd.testing.assert_frame_equal(twice.curve, once.curve)


def test_a_paired_pilot_plans_pairs_on_the_variation_within_subjects():
    study = pilot()
    levels = np.tile(np.random.default_rng(1).normal(0, 3, (25, 400)), (2, 1))
    sheet = study.samples.assign(subject=[*range(25)] * 2)
    plan = ms.plan_study(ms.Study(study.intensities + levels + 10, sheet, intensity_scale="log2"), "group")
    assert "measured in both groups" in plan.headline[0]
    assert 25 <= plan.n_per_group <= 50


@pytest.mark.parametrize("options", [{"power": 80}, {"fdr": 0}, {"min_effect": -1}])
def test_mistakes_are_named(options):
    with pytest.raises(ms.InputError, match=next(iter(options))):
        ms.plan_study(pilot(), "group", **options)
