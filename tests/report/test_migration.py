"""Records of earlier format versions still repeat, and say what changed. released/*/make.py wrote them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import metabostat as ms
from metabostat.report.migration import upgraded
from metabostat.report.record import read_record
from metabostat.report.repeating import describe_difference
from tests.reports import saved_table

RELEASED = Path(__file__).parent / "released"
NEW_MODEL = "The default model has changed"

pytestmark = pytest.mark.usefixtures("no_figures")


def repeated(name, tmp_path):
    return ms.repeat(RELEASED / name, tmp_path / "again", inputs=(RELEASED / name).parent, n_jobs=1)


def edited(name, tmp_path, edit):
    shutil.copytree(RELEASED / name, tmp_path / "edited")
    record = json.loads((RELEASED / name / "run.json").read_text())
    edit(record)
    (tmp_path / "edited" / "run.json").write_text(json.dumps(record))
    return ms.repeat(tmp_path / "edited", tmp_path / "again", inputs=(RELEASED / name).parent, n_jobs=1)


@pytest.mark.parametrize(
    "name", ["1/comparison", "2/comparison", "2/quantity", "2/design", "2/formula", "2/panel", "2/plan"]
)
def test_an_old_record_repeats_and_names_the_tables_that_differ(name, tmp_path):
    again = repeated(name, tmp_path)
    assert again.changes[0].startswith(NEW_MODEL)
    assert not [change for change in again.changes if "no longer exist" in change or "not those" in change]
    for old in (RELEASED / name).glob("tables/*.csv"):
        new = again.folder / "tables" / old.name
        differs = not new.exists() or new.read_bytes() != old.read_bytes()
        assert (f"- tables/{old.name}: " in repr(again)) == differs
    assert read_record(again.folder)["format_version"] == 3


def test_a_repeated_record_is_the_same_call_under_todays_defaults(tmp_path):
    again = repeated("2/formula", tmp_path)
    study = ms.read(RELEASED / "2" / "peaks.csv", RELEASED / "2" / "samples.csv")
    assert again.result.terms.equals(ms.fit_features(study, "group * time + (1 | animal)").terms)
    third = ms.repeat(again.folder, tmp_path / "third")
    assert (third.identical, third.changes) == (True, ())


@pytest.mark.r
def test_an_old_crosscheck_still_passes(tmp_path):
    again = repeated("2/crosscheck", tmp_path)
    assert again.result.passed
    assert NEW_MODEL not in repr(again)


@pytest.mark.parametrize(("name", "reason"), [("2/table", "from which study"), ("2/enrichment", "another result")])
def test_a_record_that_never_could_repeat_opens_and_says_why(name, reason, tmp_path):
    with pytest.raises(ms.InputError, match=reason):
        repeated(name, tmp_path)


def test_a_chosen_argument_that_is_gone_is_named(tmp_path):
    again = edited("2/inspection", tmp_path, lambda record: record["settings"]["recipe"].update(retired=3))
    assert again.changes[1] == "These arguments no longer exist, and were left out: retired=3."


def test_a_study_that_todays_reader_loads_otherwise_is_repeated_with_a_warning(tmp_path):
    with pytest.warns(ms.MetabostatWarning, match="loads it differently"):
        again = edited("2/inspection", tmp_path, lambda record: record["study"].update(sha256="0" * 64))
    assert "loads it differently" in repr(again)


def test_a_design_of_version_1_gives_its_old_model(tmp_path):
    again, old = repeated("1/design", tmp_path), saved_table(RELEASED / "1" / "design", "vip")
    np.testing.assert_allclose(again.result.vip.loc[old.index, old.columns], old, rtol=1e-9)
    accuracy = saved_table(RELEASED / "1" / "design", "summary")["accuracy"]
    np.testing.assert_allclose(again.result.summary["accuracy"], accuracy, rtol=1e-9)
    for argument in ("subject=False", "normalisation=None", "adjust_batch=False"):
        assert argument in again.changes[1]


def test_an_inspection_of_version_1_keeps_the_scale_that_it_was_read_on(tmp_path):
    again, old = repeated("1/inspection", tmp_path), saved_table(RELEASED / "1" / "inspection", "pca_before")
    assert again.result.study.intensity_scale == "unknown"
    np.testing.assert_allclose(again.result.pca_before.scores.loc[old.index, "t2"], old["t2"], rtol=1e-9)


def test_the_old_presence_filter_stays_only_in_the_published_recipe_and_the_guard_is_gone():
    record = read_record(RELEASED / "2" / "comparison")
    assert upgraded(record, ms.compare_methods)[0]["settings"]["recipe"]["min_group_presence"] == "auto"
    record["settings"] |= {"recipe": ms.Recipe.published().to_dict(), "test": "guarded-tree"}
    new, changes = upgraded(record, ms.compare_methods)
    assert ms.Recipe(**new["settings"]["recipe"]) == ms.Recipe.published()
    assert new["settings"]["test"] == "tree"
    assert "guarded-tree" in changes[1]


@pytest.mark.parametrize("version", ["1", "2"])
def test_what_an_old_record_chose_for_itself_stays(version):
    record = read_record(RELEASED / version / "comparison")
    recipe = {"normalisation": "pqn", "imputation": "knn", "min_group_presence": 0.6}
    record["settings"] |= {"recipe": recipe, "subject": "animal", "test": "welch"}
    settings = upgraded(record, ms.compare_methods)[0]["settings"]
    assert (settings["subject"], settings["test"]) == ("animal", "welch")
    assert recipe.items() <= settings["recipe"].items()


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
