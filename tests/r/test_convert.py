"""What R sees of Python's values, and what comes back."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pandas.testing import assert_frame_equal, assert_series_equal

from metabostat import InputError, Study, r

pytestmark = pytest.mark.r

AWKWARD = ["β-alanine", "2,3-DPG", 'a"b', "x`); stop('run')#", "NA", "a b", "back\\slash", "丙氨酸"]


def there_and_back(value):
    return r.call("identity", value)


@pytest.fixture
def study():
    ids = ["007", "s 2", "é3", "QC1", "blank1"]
    values = np.arange(1.0, 41).reshape(5, 8) * 1e9
    values[0, 1], values[2, 3] = np.nan, 0
    sheet = {
        "dose": pd.Categorical(["low", "high", "low", None, None], ["low", "unused", "high"], ordered=True),
        "type": ["sample", "sample", "sample", "QC", "blank"],
        "batch": [1, 1, 2, 2, 2],
    }
    features = pd.DataFrame({"mz": np.linspace(100, 200, 8)}, AWKWARD)
    return Study(pd.DataFrame(values, ids, AWKWARD), pd.DataFrame(sheet, ids), features)


@given(arrays(float, array_shapes(min_dims=2, max_dims=3, min_side=0, max_side=4)))
def test_arrays_return_exactly(values):
    np.testing.assert_array_equal(there_and_back(values), values, strict=True)


@given(st.lists(st.none() | st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1))
def test_text_returns_exactly(texts):
    assert list(there_and_back(["first", *texts])) == ["first", *texts]


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda x: np.repeat(x, 2, 1)[:, ::2]])
def test_r_sees_rows_as_rows(layout):
    values = layout(np.arange(12.0).reshape(3, 4))
    np.testing.assert_array_equal(r.call("rowSums", values), [6, 22, 38])


def test_nan_arrives_as_na_and_a_vector_has_no_dim():
    values = np.array([1, np.nan])
    assert list(r.call("is.na", values)) == [False, True]
    assert not r.call("is.nan", values).any()
    assert r.call("is.vector", values)
    assert list(r.call("is.na", np.ma.array([1, 2], mask=[False, True]))) == [False, True]


@pytest.mark.parametrize(
    ("value", "r_type"),
    [
        (np.float32(0.5), "double"),
        (np.int64(3), "integer"),
        (np.True_, "logical"),
        (2**31, "double"),
        (-(2**31), "double"),
        ("NA", "character"),
        (None, "NULL"),
    ],
)
def test_scalars(value, r_type):
    assert r.call("typeof", value) == r_type
    assert there_and_back(value) == value


@pytest.mark.parametrize(
    ("value", "r_type"),
    [([1, None], "integer"), ([1, 2.5], "double"), ([np.nan], "double"), (pd.NA, "logical"), ([1, "a"], "list")],
)
def test_lists_take_the_type_of_their_values(value, r_type):
    assert r.call("typeof", value) == r_type


def test_a_table_keeps_names_types_and_gaps():
    table = pd.DataFrame(
        {
            "float": [0.1, np.nan, -np.inf],
            "int": [1, 2, 3],
            "gappy int": pd.array([1, None, 3], "Int64"),
            "bool": [True, False, True],
            "gappy bool": pd.array([True, None, False], "boolean"),
            "text": ["NA", None, ""],
            "factor": pd.Categorical(["b", None, "B"], ["b", "unused", "B"]),
            "time": pd.to_datetime(["2020-01-02 03:04:05", None, "1969-12-31 00:00:00"]).as_unit("us"),
            "zoned": pd.date_range("2020-03-28", periods=3, tz="Europe/Paris", unit="us"),
        },
        pd.Index(AWKWARD[:3], name="id"),
    )
    assert_frame_equal(there_and_back(table), table)
    assert list(r.call("levels", table["factor"])) == ["b", "unused", "B"]
    assert list(r.call("colSums", r.call("is.na", table))) == list(table.isna().sum())


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame([[1.0, 2.0, 3.0]], columns=["a", "a", ""]),
        pd.DataFrame({"a": np.array([], float)}),
        pd.DataFrame(index=["x", "y"], columns=pd.Index([], dtype=str)),
    ],
    ids=["repeated names", "no rows", "no columns"],
)
def test_odd_tables(table):
    assert_frame_equal(there_and_back(table), table)


def test_large_peak_areas_stay_numbers():
    assert r.call("colSums", pd.DataFrame({"area": [2**40, 1]}))["area"] == 2**40 + 1


def test_labelled_results(study):
    assert_series_equal(r.call("colMeans", study.observed, **{"na.rm": True}), study.observed.mean())
    assert_frame_equal(r.call("as.matrix", study.observed), study.observed)
    assert r.call("table", ["b", "a", "b"]).to_dict() == {"a": 1, "b": 2}
    assert there_and_back({"a": {"b": 1}, "c": None}) == {"a": {"b": 1}, "c": None}


def test_a_matrix_inside_a_data_frame_becomes_columns():
    table = pd.DataFrame({"g": ["a", "a", "b", "b"], "x": [1.0, 3.0, 5.0, 9.0]})
    found = r.call("aggregate", table[["x"]], {"g": table["g"]}, "range")
    assert found.to_numpy().tolist() == [["a", 1, 3], ["b", 5, 9]]


def test_a_study_returns_whole(study):
    back = there_and_back(study)
    assert_frame_equal(back.observed, study.observed)
    assert_frame_equal(back.samples, study.samples)
    assert_frame_equal(back.features, study.features)
    assert_series_equal(back.roles, study.roles)
    assert (back.intensity_scale, back.batch) == ("raw", "batch")


def test_a_study_changed_in_r(study, tmp_path):
    file = tmp_path / "change.R"
    file.write_text("""
        change <- function(study) {
          study$intensities <- log10(study$intensities[c(4, 3, 1), -1])
          study$intensity_scale <- "log10"
          study
        }""")
    back = r.source(file).change(study)
    assert_frame_equal(back.observed, np.log10(study.observed.iloc[[3, 2, 0], 1:]))
    assert list(back.roles) == ["qc", "sample", "sample"]
    assert back.intensity_scale == "log10"


def test_rds(study, tmp_path):
    r.write_rds(study, tmp_path / "é.rds")
    assert_frame_equal(r.read_rds(tmp_path / "é.rds").observed, study.observed)
    with pytest.raises(InputError, match="no folder"):
        r.write_rds(study, tmp_path / "absent" / "study.rds")


def test_a_model_outlives_r_and_pickling():
    model = r.call("lm", "y ~ x", data=pd.DataFrame({"x": [0.0, 1, 2, 3], "y": [1.0, 3, 5, 7]}))
    r.restart()
    model = pickle.loads(pickle.dumps(model))
    assert model.r_class == ("lm",)
    assert model["coefficients"].to_dict() == pytest.approx({"(Intercept)": 1, "x": 2})
    assert r.call("predict", model, pd.DataFrame({"x": [10.0]})).item() == pytest.approx(21)
    assert "Coefficients" in str(model)
    with pytest.raises(r.RError, match="residuals"):
        model["coef"]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (pd.DataFrame({"a": [1, 2]}, ["s", "s"]), "repeats the row names"),
        ({1, 2}, "set cannot be sent"),
        (np.array([1j]), "complex"),
        (pd.Series([[1], [2]]), "cannot be sent"),
        ("a\0b", "NUL"),
    ],
)
def test_what_r_cannot_hold_is_refused(value, message):
    with pytest.raises(InputError, match=message):
        there_and_back(value)
