"""The cross-check, against a stored reference with no R, against live R, and by way of Rscript."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import metabostat as ms
from metabostat.workflows.crosscheck.checks import CHECKS, difference
from tests.rscript import rscript
from tests.studies import gaussian_study, real_study
from tests.visits import mixed_study

FOLDER = Path(__file__).with_name("reference")
STORED = FOLDER / "reference.json"
STORED_KEYS = set(json.loads(STORED.read_bytes())["results"])
SCRIPT = ms.r.script_path("crosscheck.R")


@pytest.fixture
def study():
    return ms.read(FOLDER / "intensities.csv", samples=FOLDER / "samples.csv")


@pytest.fixture(scope="module")
def live_table():
    return ms.crosscheck(ms.read(FOLDER / "intensities.csv", samples=FOLDER / "samples.csv"), "group").table


@pytest.fixture
def no_r(monkeypatch, tmp_path):
    monkeypatch.setenv("R_HOME", str(tmp_path / "absent"))


@pytest.fixture
def content():
    return json.loads(STORED.read_bytes())


def check_against(content, study, tmp_path, **options):
    (tmp_path / "edited.json").write_text(json.dumps(content))
    return ms.crosscheck(study, reference_file=tmp_path / "edited.json", **options)


def rows(result, verdict):
    return result.table[result.table["verdict"] == verdict]


def assert_all_but_ropls_passed(result):
    assert result.passed, result
    assert set(rows(result, "not run")["package"]) <= {"ropls"}, result


def altered(value):
    """The same value with its first entry a little different."""
    if isinstance(value, list):
        first = next(i for i, item in enumerate(value) if item is not None)
        return [altered(item) if i == first else item for i, item in enumerate(value)]
    return not value if isinstance(value, bool) else value + "x" if isinstance(value, str) else value + 0.01


@pytest.mark.usefixtures("no_r")
class TestWithoutR:
    def test_the_native_engine_agrees_with_the_stored_reference(self, study, content):
        result = ms.crosscheck(study, reference_file=STORED)
        assert set(result.table["verdict"]) == {"passed"}
        assert result.passed
        assert f"ropls {content['versions']['ropls']}" in set(result.table["package"])
        assert set(result.table["r_version"]) == {content["versions"]["R"]}
        assert repr(result).startswith(f"R agrees: {len(result.table)} passed, 0 failed, 0 not run.")

    def test_order_does_not_matter(self, study):
        shuffled = study.subset(study.samples.index[::-1], study.features.index[::-1])
        first, second = (ms.crosscheck(s, "group", reference_file=STORED).table for s in (study, shuffled))
        pd.testing.assert_frame_equal(first, second)

    @pytest.mark.parametrize("analysis", [a for a in CHECKS if a.key in STORED_KEYS], ids=lambda a: a.key)
    def test_every_altered_value_fails_its_own_row(self, analysis, study, content, tmp_path):
        values = content["results"][analysis.key]["values"]
        assert {name for name in values if not name.startswith("default_")} == set(analysis.quantities)
        values |= {name: altered(value) for name, value in values.items()}
        result = check_against(content, study, tmp_path)
        assert not result.passed
        assert list(rows(result, "failed")["quantity"]) == list(analysis.quantities)
        assert set(rows(result, "failed")["analysis"]) == {analysis.name}

    @pytest.mark.parametrize(
        ("change", "words"),
        [
            (lambda X, sheet: (X.drop(index="S01"), sheet.drop(index="S01")), 'has the samples "S01"'),
            (lambda X, sheet: (X.rename(columns={"M20": "<b>"}), sheet), 'lacks the features "<b>"'),
            (lambda X, sheet: (X.assign(M07=X["M07"] * np.where(X.index == "S09", 1 + 1e-7, 1)), sheet), "M07.*S09"),
            (lambda X, sheet: (X.rename(index={"S01": "S02", "S02": "S01"}), sheet), 'samples "S01", "S02"'),
            (lambda X, sheet: (X, sheet.replace("control", "sham")), 'other values of "group"'),
            (lambda X, sheet: (X, sheet.assign(group=sheet["group"].to_numpy()[::-1])), 'other values of "group"'),
        ],
    )
    def test_a_reference_for_other_data_fails(self, change, words, study):
        result = ms.crosscheck(ms.Study(*change(study.intensities, study.samples)), "group", reference_file=STORED)
        assert not result.passed
        assert rows(result, "passed").empty
        assert rows(result, "failed")["note"].str.contains(words).tolist() == [True]
        assert "<b>" not in result._repr_html_()

    @pytest.mark.parametrize("option", [{"reference": "treated"}, {"scaling": "pareto"}, {"n_components": 2}])
    def test_a_reference_with_other_settings_fails(self, option, study):
        result = ms.crosscheck(study, "group", reference_file=STORED, **option)
        assert not result.passed
        assert f"made with {next(iter(option))}=" in repr(result)

    def test_what_the_file_lacks_is_not_run_and_nothing_is_not_a_pass(self, study, content, tmp_path):
        del content["results"]["plsda"]["values"]["vip"]
        assert list(rows(check_against(content, study, tmp_path), "not run")["quantity"]) == ["vip"]
        result = check_against(content | {"results": {}}, study, tmp_path)
        assert not result.passed
        assert result.headline[0].startswith("Nothing was checked")

    def test_with_no_file_nothing_is_run_and_one_message_says_why(self, study):
        result = ms.crosscheck(study, "group")
        assert not result.passed
        assert set(result.table["verdict"]) == {"not run"}
        assert repr(result).count("holds no R") == 1

    @pytest.mark.parametrize(
        ("edit", "words"),
        [
            (lambda content: content.update(format="other"), "not a metabostat reference"),
            (lambda content: content.update(version=2), "format version 2"),
            (lambda content: content["data"]["groups"].pop("folds"), "incomplete"),
            (lambda content: content["data"]["groups"]["fingerprint"]["by_sample"].pop(), "incomplete"),
            (lambda content: content["results"].update(pca=None), "incomplete"),
        ],
    )
    def test_a_file_that_is_no_reference_is_refused(self, edit, words, study, content, tmp_path):
        edit(content)
        with pytest.raises(ms.InputError, match=words):
            check_against(content, study, tmp_path)

    def test_bad_arguments(self, study, tmp_path):
        with pytest.raises(ms.InputError, match="Name what to check"):
            ms.crosscheck(study)
        with pytest.raises(ms.InputError, match="is not JSON"):
            ms.crosscheck(study, reference_file=FOLDER / "samples.csv")
        (tmp_path / "samples.csv").write_text("mine")
        with pytest.raises(ms.InputError, match="already holds"):
            ms.export_crosscheck(study, tmp_path, "group")
        assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("ours", "theirs", "measure", "expected"),
    [
        ([1e-20, 1], [2e-20, 1], "relative", 0.5),
        ([1, 10], [2, 10], "relative to the largest", 0.1),
        ([[1, 2], [3, 4]], [[-1, 2], [-3, 4]], "relative to the largest, signs aligned", 0),
        ([[1, 2], [3, 4]], [[-1, 2], [3, 4]], "relative to the largest, signs aligned", 0.5),
        ([0.1, -110], [0.15, -100], "absolute, or relative beyond 1", 0.1),
        ([np.nan, 1], [None, 1], "absolute", 0),
        ([np.nan, 1], [0, 1], "absolute", np.inf),
        ([1, 1], [1], "absolute", np.inf),
        ([1], ["one"], "absolute", np.inf),
        (["welch", "fisher"], ["student", "fisher"], "count", 1),
    ],
)
def test_measures(ours, theirs, measure, expected):
    assert difference(ours, theirs, measure) == pytest.approx(expected)


@pytest.mark.r
class TestWithR:
    @settings(max_examples=10)
    @given(st.integers(2, 12), st.integers(2, 12), st.integers(1, 40), st.sampled_from(["uv", "pareto", "center"]))
    def test_small_studies(self, n_a, n_b, n_features, scaling):
        study = gaussian_study(n_a, n_b, n_features, n_markers=1)
        assert_all_but_ropls_passed(ms.crosscheck(study, "group", scaling=scaling))

    @pytest.mark.parametrize("columns", [[0, 0, 1], range(200)], ids=["rank 2", "y fully explained"])
    def test_components_beyond_what_the_data_determine_are_no_disagreement(self, columns):
        whole = gaussian_study(20, 20, 200)
        study = ms.Study(whole.intensities.iloc[:, columns], whole.samples)
        assert_all_but_ropls_passed(ms.crosscheck(study, "group", categorical="group", n_components=25))

    def test_ropls_rows_are_run_or_say_how_to_install_it(self, live_table):
        ropls = live_table[live_table["package"].str.startswith("ropls")]
        assert set(ropls["verdict"]) == {"passed" if ms.r.available("ropls") else "not run"}
        assert ropls["note"].str.contains("BiocManager").all() != ms.r.available("ropls")

    @pytest.mark.parametrize(
        ("subjects", "battery"), [(np.arange(30) // 2, "battery"), (np.arange(30) % 18, "paired battery")]
    )
    def test_subjects(self, subjects, battery, study):
        study.samples["subject"] = pd.Series(subjects, study.samples.index.sort_values())
        result = ms.crosscheck(study, "group", subject="subject")
        assert_all_but_ropls_passed(result)
        assert result.table["analysis"].iloc[0] == battery

    def test_the_stored_reference_is_what_the_script_writes(self, study, content, tmp_path):
        options = shlex.split((FOLDER / "README.md").read_text().splitlines()[-1])[5:]
        done = rscript(
            SCRIPT, "intensities.csv", "samples.csv", tmp_path / "new.json", *options, cwd=FOLDER, LC_ALL="C"
        )
        assert done.returncode == 0, done.stderr
        fresh = json.loads((tmp_path / "new.json").read_bytes())
        assert fresh["settings"] == content["settings"]
        assert fresh["results"]["battery"]["values"]["p"] == pytest.approx(content["results"]["battery"]["values"]["p"])
        assert_all_but_ropls_passed(ms.crosscheck(study, reference_file=tmp_path / "new.json"))

    def test_a_colleague_makes_the_reference_from_an_exported_folder(self, tmp_path):
        study, folder = ms.datasets.simulate_study(10, 10, 30), tmp_path / "for a colleague"
        study.samples["état"] = study.samples["group"].map({"control": "it's 0", "case": "=β"})
        study.samples["time"] = np.resize(["10 min", "1 h", "2 h"], len(study.samples))
        options = {"group": "état", "reference": "it's 0", "ordinal": "time", "recipe": ms.Recipe()}
        command = shlex.split(ms.export_crosscheck(study, folder, **options))
        done = rscript(folder / command[1], *command[2:], cwd=folder)
        assert done.returncode == 0, done.stderr
        file = folder / "reference.json"
        assert_all_but_ropls_passed(ms.crosscheck(study, recipe=ms.Recipe(), reference_file=file))
        assert not ms.crosscheck(study, reference_file=file).passed

    def test_several_groups_a_quantity_and_a_formula_through_an_exported_folder(self, tmp_path):
        study = mixed_study(3)
        study.samples["site"] = np.resize([10, 2, 3], len(study.samples))
        options = {"group": "group", "outcome": "age", "formula": "group*time + site + log(`body mass`) + (1|box/id)"}
        command = shlex.split(ms.export_crosscheck(study, tmp_path, **options))
        done = rscript(*command[1:], cwd=tmp_path, LC_ALL="C")
        assert done.returncode == 0, done.stderr
        content = json.loads((tmp_path / "reference.json").read_bytes())
        result = check_against(content, study, tmp_path)
        assert set(result.table["verdict"]) == {"passed"}, result
        assert {name.split()[0] for name in result.table["package"] if name} == {
            "pls",
            "glmnet",
            "penalized",
            "lmerTest",
            "emmeans",
        }
        for found in content["results"].values():
            found["values"] = {name: altered(value) for name, value in found["values"].items()}
        assert set(rows(check_against(content, study, tmp_path), "passed")["analysis"]) == {"reference file"}
        assert "made with formula=" in repr(
            ms.crosscheck(
                study, formula=options["formula"].replace("*", "+"), reference_file=tmp_path / "reference.json"
            )
        )

    @pytest.mark.parametrize("formula", ["group * time + smoker * age", "poly(day, 2) + stage:smoker - 1 + ns(age, 2)"])
    def test_linear_models(self, formula):
        result = ms.crosscheck(mixed_study(), formula=formula)
        assert result.passed, result
        assert set(result.table["tolerance"]) == {0, 1e-8}

    def test_rows_that_become_identical_when_prepared_share_a_fold(self):
        whole = gaussian_study(12, 12, 30)
        values = whole.intensities.assign(rare=np.nan)
        values.iloc[1] = values.iloc[0]
        values.iloc[0, -1] = 1.0
        assert_all_but_ropls_passed(ms.crosscheck(ms.Study(values, whole.samples), "group"))

    def test_r_reproduces_the_default_model(self, live_table):
        table = live_table.query("analysis == 'the default model'")
        assert set(table["verdict"]) == {"passed"}
        assert {"tests: se", "tests: p"} <= set(table["quantity"])

    def test_both_sides_get_every_row_of_a_formula(self):
        study = ms.datasets.simulate_study(12, 12, 30)
        values = study.intensities.copy()
        values.loc[study.roles.index[study.roles == "sample"][0]] /= 1000  # the defaults would drop this injection
        assert ms.crosscheck(study.with_intensities(values), formula="group").table["verdict"].eq("passed").all()

    @pytest.mark.parametrize("labels", [("10.0", "2.0"), ("TRUE", "FALSE")])
    def test_labels_that_python_reads_as_numbers(self, labels, tmp_path):
        study = gaussian_study(6, 6, 5)
        files = [tmp_path / name for name in ("peaks.csv", "sheet.csv", "reference.json")]
        study.intensities.to_csv(files[0])
        study.samples.replace(dict(zip("ab", labels, strict=True))).to_csv(files[1])
        assert rscript(SCRIPT, *files, "--group=group").returncode == 0
        study = ms.Study(*(pd.read_csv(file, index_col=0) for file in files[:2]))
        assert_all_but_ropls_passed(ms.crosscheck(study, "group", reference_file=files[2]))

    @pytest.mark.parametrize(
        ("option", "words"),
        [
            ("--group=nope", 'no column "nope"'),
            ("--outcome=strain", "must be numbers"),
            ("--ordinal=strain", "must be numbers"),
            ("--grup=group", "Usage"),
        ],
    )
    def test_the_script_explains_mistakes(self, option, words, tmp_path):
        done = rscript(SCRIPT, "intensities.csv", "samples.csv", tmp_path / "out.json", option, cwd=FOLDER)
        assert done.returncode != 0
        assert words in done.stderr
        assert not (tmp_path / "out.json").exists()

    @pytest.mark.realdata
    @pytest.mark.parametrize(
        ("name", "options"),
        [
            ("sacurine", {"group": "gender"}),
            ("diaplasma", {"group": "type"}),
            ("mtbls79", {"group": "Class", "subject": "Class2"}),
            ("caldana-light-time", {"categorical": "light", "ordinal": "time"}),
            ("mtbls79", {"formula": "Class + Batch + (1 | Class2)"}),
            ("mtbls79", {"formula": "Class * Batch"}),
            ("mars-ibs", {"formula": "Study.Group + (1 | Subject)"}),
            ("freelive-rye", {"formula": "rye + (1 | subject)"}),
            ("acute-inflammation", {"formula": "group * factor(time) + (1 | ind)"}),
        ],
    )
    def test_real_studies(self, name, options):
        assert_all_but_ropls_passed(ms.crosscheck(real_study(name), **options))
