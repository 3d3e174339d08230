"""`plan_study`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import metabostat as ms
from metabostat.featurewise.power import AveragePower
from metabostat.featurewise.shrinkage import mixture_weights
from tests.studies import gaussian_study


def pilot(n=25, seed=0, shift=1.0):
    return gaussian_study(n, n, 400, seed, n_markers=40, shift=shift)


@pytest.mark.parametrize("paired", [False, True])
def test_the_power_for_known_effects_is_that_of_simulated_studies(paired):
    values = np.random.default_rng(0).normal(size=(2, 25, 40_000))
    values[1, :, :4000] += 1.0
    p = (stats.ttest_rel if paired else stats.ttest_ind)(*values).pvalue
    expected = (stats.false_discovery_control(p)[:4000] < 0.05).mean()
    forecast = AveragePower.assuming(1.0, 0.1, 0.05, paired=paired)
    assert forecast.at(25)[0] == pytest.approx(expected, abs=0.03)  # three standard errors


@given(st.integers(0, 10_000))
def test_no_run_of_the_em_algorithm_finds_likelier_weights(seed):
    rng = np.random.default_rng(seed)
    values, counts = rng.normal(rng.choice([0, 3], 30)), rng.integers(1, 4, 30)
    likelihood = stats.norm.pdf(values[:, None], np.linspace(-2, 5, 12))
    by_em = np.full(12, 1 / 12)
    for _ in range(500):
        by_em *= counts / (likelihood @ by_em) @ likelihood / counts.sum()
    found = mixture_weights(likelihood, counts)
    assert found.min() >= 0
    assert found.sum() == pytest.approx(1)
    assert counts @ np.log(likelihood @ found) >= counts @ np.log(likelihood @ by_em) - 1e-4


def simulated_power(n, effects, rng):
    """The share of the changed features that t-tests and BH find, over ten studies with n a group."""
    values = rng.normal(size=(2, n, 10, len(effects)))
    p = stats.ttest_ind(values[0], values[1] + effects).pvalue
    return (stats.false_discovery_control(p, axis=1)[:, effects != 0] < 0.05).mean()


def test_a_few_large_effects_do_not_hide_many_small_ones():
    effects, powers = np.repeat([2, 0.45, -0.45, 0], [9, 30, 30, 231]), []
    for seed in range(8):
        study = gaussian_study(15, 15, 300, seed)
        shifted = study.intensities + np.outer(np.repeat([0, 1], 15), effects)
        plan = ms.plan_study(ms.Study(shifted, study.samples, intensity_scale="log2"), "group")
        powers.append(simulated_power(plan.n_per_group, effects, np.random.default_rng(seed)))
    assert np.mean(powers) == pytest.approx(0.8, abs=0.15)


def test_the_largest_effects_are_shrunk_to_about_their_true_size(tmp_path):
    plan = ms.plan_study(pilot(), "group")
    leading = plan.effects.head(10).mean()
    assert leading["observed"] > 1.25
    assert leading["expected"] == pytest.approx(1, abs=0.15)
    assert plan.curve["power"].is_monotonic_increasing
    assert simulated_power(plan.n_per_group, np.repeat([1, 0], [40, 360]), np.random.default_rng(0)) > 0.65
    assert f"needs {plan.n_per_group} subjects per group" in (ms.save(plan, tmp_path) / "report.html").read_text()


def test_the_pilots_effects_are_ranked_as_its_tests_are():
    study = pilot()
    p = ms.univariate_tests(study, "group", recipe=ms.Recipe(normalisation=None))["p"]
    assert p[ms.plan_study(study, "group").effects.index].is_monotonic_increasing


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


def test_order_and_unit_change_no_plan():
    study = pilot()
    other = ms.Study(study.intensities.iloc[::-1, ::-1] + 10, study.samples, intensity_scale="log2")
    pd.testing.assert_frame_equal(ms.plan_study(other, "group").curve, ms.plan_study(study, "group").curve)


def test_repeats_count_as_one_subject():
    study, ids = pilot(), [f"i{i:03d}" for i in range(100)]
    rows, error = np.repeat(np.arange(50), 2), np.random.default_rng(1).normal(0, 0.1, (50, 400))
    table = study.intensities.iloc[rows].set_axis(ids) + np.stack([error, -error], axis=1).reshape(100, 400) + 10
    sheet = study.samples.iloc[rows].set_axis(ids).assign(animal=rows)
    twice = ms.plan_study(ms.Study(table, sheet, intensity_scale="log2"), "group")
    once = ms.plan_study(study, "group")
    # Not exactly, since outliers are winsorised by injection.
    assert twice.effects["observed"].std() == pytest.approx(once.effects["observed"].std(), rel=0.03)
    assert twice.n_per_group == pytest.approx(once.n_per_group, rel=0.1)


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
