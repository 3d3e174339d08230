"""R's battery: known values, and the native battery on small tables with ties and gaps."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import metabostat as ms
from metabostat import r
from metabostat.r.battery import TESTS
from tests.studies import real_study

pytestmark = pytest.mark.r


def one_feature(reference, case, *arguments):
    mask = np.arange(len(reference) + len(case)) >= len(reference)
    return r.battery(np.array([[*reference, *case]], float).T, mask, *arguments).iloc[0]


def test_mann_whitney_is_exact_for_small_groups():
    assert one_feature(range(1, 11), range(11, 21), "mann-whitney")["p"] == pytest.approx(2 / 184756)


@pytest.mark.parametrize(("centre", "expected"), [("median", 0.26798), ("mean", 0.14969)])
def test_levene_centres(centre, expected):
    assert one_feature([1, 2, 3, 4], [2, 4, 6, 8, 20], "tree", centre)["p_levene"] == pytest.approx(expected, abs=1e-5)


def test_sparse_features_join_the_family_and_constant_ones_do_not():
    table = pd.DataFrame({"absent": [1, 2, 3, 4, *[np.nan] * 4], "constant": 5.0, "alike": [1, 2, 3, 4] * 2})
    found = r.battery(table, np.arange(8) >= 4)
    assert found["test"].to_dict() == {"absent": "fisher", "constant": "constant", "alike": "student"}
    np.testing.assert_allclose(found[["p", "q"]], [[2 / 70, 4 / 70], [np.nan, np.nan], [1, 1]])


@given(st.integers(2, 12), st.integers(2, 60), st.sampled_from([0, 1, 8]), st.sampled_from(TESTS), st.integers(0, 99))
def test_the_native_battery_is_the_same(n_a, n_b, digits, test, seed):
    rng, case = np.random.default_rng(seed), np.arange(n_a + n_b) >= n_a
    values = (rng.normal(size=(len(case), 30)) * np.where(case, 1, 2)[:, None]).round(digits)
    values[rng.random(values.shape) < 0.1] = np.nan
    study = ms.Study(pd.DataFrame(values), pd.DataFrame({"case": case}), zeros="measured")
    native, found = ms.univariate_tests(study, "case", test=test), r.battery(values, case, test)
    assert list(native["test"]) == list(found["test"])
    np.testing.assert_allclose(native[["p", "q"]], found[["p", "q"]], rtol=1e-8)
    routing = ["p_shapiro_reference", "p_shapiro_case", "p_levene"]
    np.testing.assert_allclose(native[routing], found[routing], atol=1e-7)


@pytest.mark.realdata
def test_the_published_routing_on_sacurine():
    study = real_study("sacurine")
    found = r.battery(study.observed, study.samples["gender"] == "M")
    assert found["test"].value_counts().to_dict() == {"mann-whitney": 77, "student": 30, "welch": 2}
    assert (found["q"] < 0.05).sum() == 46


def test_labels_must_be_a_mask_of_two_groups():
    with pytest.raises(ms.InputError, match="True for the rows"):
        r.battery(np.eye(4), [1, 1, 2, 2])
