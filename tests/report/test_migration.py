"""Records that commit 2d1f793 wrote still repeat, and give that version's numbers. released/make.py wrote them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from metabostat.report.migration import upgraded
from metabostat.report.repeating import describe_difference
from tests.reports import saved_table

RELEASED = Path(__file__).parent / "released" / "1"


def repeated(name, tmp_path):
    return ms.repeat(RELEASED / name, tmp_path / name, inputs=RELEASED, n_jobs=1)


def test_an_old_comparison_gives_its_old_numbers_where_todays_defaults_give_others(tmp_path):
    again, old = repeated("comparison", tmp_path), saved_table(RELEASED / "comparison", "univariate")
    tests = again.result.univariate.loc[old.index]
    assert tests["test"].tolist() == old["test"].tolist()
    np.testing.assert_allclose(tests[["p", "q"]], old[["p", "q"]], rtol=1e-9)
    for table in ("selected", "summary"):
        difference = again.details.get(f"tables/{table}.csv", "the same values")
        assert difference.startswith("the same values")
    selected = saved_table(RELEASED / "comparison", "selected")
    pd.testing.assert_frame_equal(again.result.selected.loc[selected.index, selected.columns], selected)
    for argument in ("subject=False", "normalisation=None", "adjust_batch=False", "test='guarded-tree'"):
        assert argument in again.changes[0]
    with pytest.warns(ms.MetabostatWarning, match="repeats of 12 subjects"):
        today = ms.univariate_tests(ms.read(RELEASED / "peaks.csv", RELEASED / "samples.csv"), "group")
    assert not np.allclose(today.loc[old.index, "p"], old["p"], rtol=0.1)
    assert ms.repeat(again.folder, tmp_path / "third", n_jobs=1).identical


def test_an_old_design_gives_its_old_model(tmp_path):
    again, old = repeated("design", tmp_path), saved_table(RELEASED / "design", "vip")
    np.testing.assert_allclose(again.result.vip.loc[old.index, old.columns], old, rtol=1e-9)
    accuracy = saved_table(RELEASED / "design", "summary")["accuracy"]
    np.testing.assert_allclose(again.result.summary["accuracy"], accuracy, rtol=1e-9)


def test_an_old_inspection_keeps_the_scale_that_it_was_read_on(tmp_path):
    again, old = repeated("inspection", tmp_path), saved_table(RELEASED / "inspection", "pca_before")
    assert again.result.study.intensity_scale == "unknown"
    np.testing.assert_allclose(again.result.pca_before.scores.loc[old.index, "t2"], old["t2"], rtol=1e-9)


def test_what_an_old_record_chose_for_itself_stays():
    chosen = {"recipe": {"normalisation": "pqn", "imputation": "half_minimum"}, "subject": "animal", "test": "welch"}
    settings, _ = upgraded({"call": "analyse_design", "settings": chosen})
    assert (settings["subject"], settings["test"]) == ("animal", "welch")
    assert chosen["recipe"].items() < settings["recipe"].items()
    unprepared = {"recipe": None, "subject": None}
    assert upgraded({"call": "crosscheck", "settings": unprepared}) == (unprepared, [])


@pytest.mark.parametrize(
    ("after", "words"),
    [
        (b"id,p,test\nb,0.20000001,t\na,0.1,\n", "the same values, to six digits"),
        (b"id,p,test\na,0.1,\nb,0.21,t\n", 'other values in "p"'),
        (b"id,p,test\na,0.1,u\nb,,t\n", 'other values in "p", "test"'),
        (b"id,p,q\na,0.1,1\nb,0.2,1\n", 'the same values, to six digits; new columns "q"; dropped columns "test"'),
        (b"id,p,test\na,0.1,\n", "other rows (2 before, and 1 now)"),
        (None, "no longer written"),
    ],
)
def test_a_difference_between_tables_is_put_in_words(after, words):
    assert describe_difference(b"id,p,test\na,0.1,\nb,0.2,t\n", after) == words
