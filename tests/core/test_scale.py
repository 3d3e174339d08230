"""Raw or logged, judged from the values."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import metabostat as ms
from tests.studies import real_study

quick = settings(max_examples=25, deadline=None, derandomize=True)


def log2_table(seed=0, n=41, p=30, levels=2.0):
    rng = np.random.default_rng(seed)
    values = rng.normal(16, levels, p) + rng.uniform(0.5, 1.1, p) * rng.normal(size=(n, p))
    values[: n // 2, : p // 4] += 1.5
    return pd.DataFrame(values).add_prefix("f")


@quick
@given(st.integers(0, 1000), st.integers(-12, 6), st.sampled_from([0, 2.0]))
def test_a_raw_table_is_raw_in_any_unit(seed, power, levels):
    assert ms.Study(2 ** log2_table(seed, levels=levels) * 10.0**power).intensity_scale == "raw"


@quick
@given(st.integers(0, 1000), st.sampled_from([5, 9, 60]), st.sampled_from([0, 2.0]), st.sampled_from([1, 0.301]))
def test_a_log_table_is_not_logged_again_whatever_strays_into_it(seed, p, levels, base):
    table = log2_table(seed, p=p, levels=levels) * base
    with_value, with_column = table.copy(), table.assign(pressure=np.linspace(95, 150, len(table)))
    with_value.iloc[3, 2] = 120
    for each in (table, with_value, with_column):
        prepared = ms.prepare(ms.Study(each))
        assert prepared.transform is None
        assert any("intensity_scale=" in note for note in prepared.notes)


def test_the_unit_changes_neither_the_filters_nor_the_corrected_values():
    study = ms.datasets.simulate_study(n_features=60)
    unit = 50 / study.intensities.max(axis=None)
    large, small = ms.prepare(study), ms.prepare(ms.Study(study.intensities * unit, study.samples))
    pd.testing.assert_frame_equal(small.processed.intensities, large.processed.intensities + np.log2(unit))
    assert 'intensity_scale="log2"' in small.decisions[0]


@pytest.mark.parametrize("scale", [None, "log2"])
def test_the_zeros_of_a_median_scaled_log_table_are_measured(scale):
    table = log2_table() - log2_table().median()
    assert (table == 0).sum().min() == 1
    assert ms.Study(table, intensity_scale=scale).observed.notna().all(axis=None)
    assert ms.Study(table, intensity_scale=scale, zeros="absent").observed.isna().sum().min() == 1


def test_zeros_far_below_the_logs_are_gaps_even_if_a_few_logs_are_negative():
    table = log2_table() - 12
    table.iloc[:5] = 0
    assert (table < 0).any(axis=None)
    assert ms.Study(table).zeros == "absent"


@pytest.mark.realdata
@pytest.mark.parametrize("name", ["sacurine-raw", "freelive-rye", "mtbls79", "mtbls1892-tomato", "st000017-rat"])
def test_real_tables_are_told_from_their_logs_in_a_small_unit(name):
    table = real_study(name).observed.iloc[:, :200]
    assert ms.Study(table / table.max(axis=None) * 50).intensity_scale == "raw"
    assert ms.Study(np.log2(table)).intensity_scale == "unknown"
