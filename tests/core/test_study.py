import numpy as np
import pandas as pd
import pytest

from metabostat.core.errors import InputError, MetabostatWarning
from metabostat.core.study import Study
from metabostat.models.inputs import read_table
from metabostat.preprocess.impute import HalfMinimumImputer

IDS = ["a", "b", "c", "d", "e"]


def table(**columns):
    return pd.DataFrame(columns or {"x": [1000.0, 0, 3, np.nan, 5], "y": [6.0, 7, 8, 9, 10]}, IDS)


def with_sheet(columns, **options):
    return Study(table(), pd.DataFrame(columns, IDS), **options)


def test_the_sheet_joins_by_id_and_unmatched_ids_are_named():
    sheet = pd.DataFrame({"n": [4, 3, 2, 1, 0]}, ["d", "c", "b", "a ", "z"])
    with pytest.warns(MetabostatWarning) as caught:
        study = Study(table(), sheet)
    np.testing.assert_array_equal(study.samples["n"], [1, 2, 3, 4, np.nan])
    assert [str(warning.message).split(": ")[1] for warning in caught] == ['"e".', '"z".']


def test_the_study_is_a_copy():
    given = table()
    study = Study(given)
    given.iloc[0, 0] = -1
    assert study.intensities.iloc[0, 0] == 1000


def test_repeated_names_are_numbered_past_those_that_exist():
    study = Study(pd.DataFrame([[1, 2, 3]], ["a"], ["x", "x", "x (2)"]))
    assert study.intensities.loc["a"].to_dict() == {"x": 1, "x (3)": 2, "x (2)": 3}


def test_zeros_are_absent_unless_declared():
    assert list(Study(table()).observed["x"].isna()) == [False, True, False, True, False]
    assert Study(table(), zeros="measured").observed.loc["b", "x"] == 0


def test_only_large_values_reveal_the_scale():
    assert Study(table()).intensity_scale == "raw"
    assert Study(table() / 10).intensity_scale == "unknown"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (table(x=[1, 2, "n", 4, 5]), '"x" holds "n" for sample "c"'),
        (table(x=[1, -np.inf, 3, 4, 5]), 'infinite for sample "b"'),
        (table().set_axis(list("aabcd")), 'repeats the sample IDs "a"'),
        (pd.DataFrame(index=IDS), "0 features"),
    ],
)
def test_bad_tables_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        Study(given)


@pytest.mark.parametrize(
    ("columns", "roles"),
    [
        ({"group": ["QC", "Process_Blank", "x", "x", None]}, ["qc", "blank"]),
        ({"sampleType": ["pool", "blk", "x", "x", "x"]}, ["qc", "blank"]),
        ({"habitat": ["pool", "pool", "river", "river", "river"]}, ["sample", "sample"]),
        ({"QC": [1, 0, 0, 0, np.nan]}, ["qc", "sample"]),
        ({"is_qc": ["TRUE", "FALSE", "FALSE", "FALSE", None]}, ["qc", "sample"]),
        ({"blank": [False, True, False, False, False]}, ["sample", "blank"]),
        ({"QC": [1, 1, 1, 1, 0]}, ["sample", "sample"]),
    ],
)
def test_roles_are_recognised(columns, roles):
    assert list(with_sheet(columns).roles) == [*roles, "sample", "sample", "sample"]


def test_named_roles_replace_recognised_ones():
    columns = {"group": ["QC", "x", "x", "y", "y"]}
    assert list(with_sheet(columns, qc={"group": "y"}, blanks="[b]").roles) == ["sample", "blank", "sample", "qc", "qc"]
    assert set(with_sheet(columns, qc=[]).roles) == {"sample"}
    with pytest.raises(InputError, match="matches no sample ID"):
        with_sheet(columns, qc="QC*")


def test_two_batch_columns_are_both_batches_and_the_one_named_comes_first():
    columns = {"Batch": [1, 1, 1, 2, 2], "batch_id": [1, 1, 2, 2, 2], "Injection order": range(5)}
    assert with_sheet(columns).batches == ("Batch", "batch_id")
    assert with_sheet(columns, batch=False).batches == ()
    study = with_sheet(columns, batch="batch_id")
    assert (study.batches, study.run_order) == (("batch_id", "Batch"), "Injection order")


def test_a_subset_stays_aligned():
    part = with_sheet({"group": ["QC", "x", "x", "y", "y"]}).subset(["e", "a"], ["y"])
    assert part.intensities["y"].tolist() == [10, 6]
    assert (list(part.samples["group"]), list(part.roles)) == (["y", "QC"], ["sample", "qc"])


@pytest.mark.parametrize("ids", [np.arange(1, 7), np.arange(6)[::-1], np.arange(101.0, 107)])
def test_integer_ids_are_not_joined_to_row_numbers(ids):
    table = pd.DataFrame({"x": ids * 10.0}, ids.astype(int))
    study = Study(table, pd.DataFrame({"run_order": np.arange(6), "sample_id": ids, "ten": ids * 10}))
    assert study.samples["ten"].tolist() == study.intensities["x"].tolist()


def test_row_numbers_that_only_overlap_the_ids_are_refused():
    with pytest.raises(InputError, match="do not match"):
        Study(pd.DataFrame({"x": 1.0}, range(1, 7)), pd.DataFrame({"g": [*"ababab"]}))


def test_people_from_quebec_are_not_pooled_qcs():
    sheet = pd.DataFrame({"diagnosis": ["a", "b", "a", "b", "QC"], "province": ["ON", "QC", "QC", "BC", None]})
    assert Study(pd.DataFrame({"x": range(5)}), sheet).roles.tolist() == ["sample"] * 4 + ["qc"]


def test_raw_values_cannot_be_declared_logged():
    with pytest.raises(InputError, match="cannot be on the log2 scale"):
        Study(pd.DataFrame({"x": [1e4, 2e4]}), intensity_scale="log2")


def test_a_group_called_blank_is_told_from_empty_injections():
    values = pd.DataFrame(np.random.default_rng(0).lognormal(8, 0.3, (12, 40)))
    sheet = pd.DataFrame({"group": np.repeat(["Blank", "Model", "Drug"], 4)})
    with pytest.warns(MetabostatWarning, match="as much signal as samples"):
        Study(values, sheet)
    values.iloc[:4] /= 50
    assert Study(values, sheet).notes == ()


def test_r_s_na_is_a_gap_like_any_other():
    values = np.array([[5.0, 6], [np.nan, 7], [3, np.nan], [8, 9], [4, 5]])
    from_r = values.copy()
    from_r.view(np.uint64)[np.isnan(values)] = 0x7FF00000000007A2
    frame = pd.DataFrame(from_r, IDS, ["x", "y"])
    study = Study(frame, frame, frame.T)
    for held in (study.intensities, study.samples, study.features.T, read_table(frame).values):
        assert np.asarray(held).tobytes() == values.tobytes()
    assert HalfMinimumImputer().fit_transform(from_r)[np.isnan(values)].tolist() == [1.5, 2.5]
    assert frame.to_numpy().tobytes() == from_r.tobytes()
