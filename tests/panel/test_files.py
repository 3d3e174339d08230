"""The panel's file, R's scores from it, the commands and the reports."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from metabostat.cli.main import main
from tests.panel.cohorts import QUICK, build, cohort, remade, standard_panel
from tests.rscript import rscript
from tests.studies import SHARED, real_study

VERSION_1 = Path(__file__).with_name("version-1.json")
STORED = sorted(Path(__file__).with_name("stored").glob("*.json"))
"""Files that version 0.1.0 wrote. Beside each are new samples, with the scores that it gave them."""


def scored_in_r(*files):
    finished = rscript("--vanilla", ms.r.script_path("score_panel.R"), *files)
    finished.check_returncode()
    return pd.read_csv(io.StringIO(finished.stdout), index_col=0)


def test_a_stored_version_1_file_scores_as_its_description_says():
    stored, new = json.loads(VERSION_1.read_text()), cohort(1, gaps=0.02)
    steps, model = stored["preparation"], stored["model"]
    fills = {each["id"]: each["fill"] for each in stored["features"] if each["fill"] is not None}
    (pqn,), (age, sex) = steps["normalisations"], model["clinical"]
    table = new.intensities.div(new.samples["osmolality"] / steps["sample_factor"]["typical"], axis=0)
    table = table.div((table[pqn["features"]] / pqn["reference"]).median(axis=1) / pqn["typical"], axis=0).fillna(fills)
    expected = model["intercept"] + sum(each["coefficient"] * np.log2(table[each["id"]]) for each in model["features"])
    expected += age["coefficients"][0] * new.samples["age"] + sex["coefficients"][0] * (new.samples["sex"] == "M")
    panel = ms.load_panel(VERSION_1)
    assert panel.predict(new)["score"].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-10)
    with pytest.raises(ms.InputError, match="60 of these samples"):
        panel.evaluate(cohort())
    stored["outcome"]["kind"] = "groups"
    for point in stored["summary"]["curve"]:
        point["estimate"], point["smoothed"] = point.pop("auc"), point.pop("auc_smoothed")
    assert json.loads(panel.to_json()) == stored | {"version": 2, "software": f"metabostat {ms.__version__}"}


@pytest.mark.parametrize("file", STORED, ids=lambda file: file.stem)
@pytest.mark.parametrize("language", ["python", pytest.param("r", marks=pytest.mark.r)])
def test_stored_panels_give_the_scores_that_they_always_gave(file, language):
    table = file.with_suffix(".csv")
    expected = pd.read_csv(table, index_col=0)
    found = scored_in_r(file, table) if language == "r" else ms.load_panel(file).predict(expected, align=False)
    pd.testing.assert_frame_equal(found, expected[["score", "probability", "predicted"]], rtol=1e-10)


@pytest.mark.parametrize("language", ["python", pytest.param("r", marks=pytest.mark.r)])
@pytest.mark.parametrize(
    ("has_range", "age", "n_uncalled"),
    [
        (True, lambda age: age.mask(np.arange(60) < 40, -999), 40),
        (True, lambda age: age.mask(np.arange(60) < 2, 0), 2),
        (True, lambda age: age * 2.2, 60),
        (True, lambda age: age / 10, 60),
        (False, lambda age: age.mask(np.arange(60) < 2, -999), 2),
        (False, lambda age: age * 12, 60),
    ],
)
def test_a_clinical_value_out_of_range_gets_no_call_and_is_named(has_range, age, n_uncalled, language, tmp_path):
    new, file = cohort(1), VERSION_1
    if has_range:
        file = build(cohort(), clinical=["sex", "age"], n_permutations=0).save(tmp_path / "panel.json")
    table = new.intensities.join(new.samples.assign(age=age(new.samples["age"])))
    if language == "r":
        table.to_csv(tmp_path / "new.csv")
        found = scored_in_r(file, tmp_path / "new.csv")
    else:
        with pytest.warns(ms.MetabostatWarning, match='"age" is out of the training range.* for "S1", "S2"'):
            found = ms.load_panel(file).predict(table)
    for column in ("probability", "predicted"):
        assert found[column].isna().tolist() == [True] * n_uncalled + [False] * (60 - n_uncalled)


def test_an_evaluation_leaves_out_the_samples_that_get_no_call():
    panel, new = build(cohort(), clinical="age", n_permutations=0), cohort(1)
    table = new.intensities.join(new.samples)
    checked = panel.evaluate(table.assign(age=table["age"].mask(table.index == "S3", -999)))
    pd.testing.assert_frame_equal(checked.table, panel.evaluate(table.drop("S3")).table)
    assert '"S3"' in checked.cautions[0]
    assert len(checked.ledger) == 1
    with pytest.raises(ms.InputError, match='"age" is out of the training range'):
        panel.evaluate(table.assign(age=12 * table["age"]))


@pytest.mark.filterwarnings("error::metabostat.MetabostatWarning")
@pytest.mark.parametrize(
    "edit",
    [
        lambda stored: stored["model"]["features"][0].update(coefficient=0),
        lambda stored: stored["model"].update(cutoff=0.01),
        lambda stored: stored["outcome"].update(reference="case", case="control"),
        lambda stored: stored["preparation"].update(zeros="measured"),
    ],
)
def test_an_edited_file_shows_no_auc_but_one_that_is_only_laid_out_anew_does(edit, tmp_path):
    stored, file = json.loads(standard_panel().to_json()), tmp_path / "panel.json"
    file.write_text(json.dumps(stored, sort_keys=True).replace(".0,", ","))
    assert ms.load_panel(file).auc == standard_panel().auc
    edit(stored)
    file.write_text(json.dumps(stored))
    with pytest.warns(ms.MetabostatWarning, match="changed after it was saved"):
        edited = ms.load_panel(file)
    for panel in (edited, ms.load_panel(edited.save(file))):
        assert np.isnan([panel.auc, panel.p]).all()
        assert f"{standard_panel().auc:.2f}" not in " ".join(panel.headline)
    assert "in training" not in edited.evaluate(cohort(1)).headline[0]


def test_the_decisions_stay_with_the_file(tmp_path):
    panel = build(ms.datasets.simulate_study(n_features=20), n_permutations=0)
    assert ms.load_panel(panel.save(tmp_path / "panel.json")).decisions == panel.decisions != ()


def test_a_path_must_be_one():
    with pytest.raises(ms.InputError, match="None"):
        ms.load_panel(None)


def awkward(seed):
    study = cohort(seed, gaps=0.02)
    table = study.intensities.assign(m29=cohort(seed).intensities["m29"] ** 0.2)
    return table.rename(columns={"m00": 'β-"acid", {1}\\x', "m01": "[M+H]: 2"}), study.samples


def merged(seed):
    table, sheet = awkward(seed)
    blocks = {"pos": remade(table.iloc[:, ::2], sheet), "neg": remade(table.iloc[:, 1::2], sheet)}
    return ms.merge(blocks, normalisation={"pos": "pqn"}, scale_blocks=True)


def diluted(seed, scale="raw"):
    table, sheet = awkward(seed)
    table = table.mul(2 ** np.random.default_rng(seed).normal(size=60), axis=0)
    return remade(table if scale == "raw" else np.log(table), sheet, intensity_scale=scale)


@pytest.mark.r
@pytest.mark.parametrize(
    ("make", "recipe"),
    [
        (lambda seed: remade(*awkward(seed)), ms.Recipe(internal_standard="m29", sample_factor="osmolality")),
        (lambda seed: remade(*awkward(seed)), ms.Recipe(normalisation="total", transform="glog")),
        (
            lambda seed: remade(np.log10(awkward(seed)[0]), awkward(seed)[1], intensity_scale="log10"),
            ms.Recipe(normalisation="median"),
        ),
        (merged, ms.Recipe()),
        (diluted, ms.Recipe()),
        (lambda seed: diluted(seed, "unknown"), ms.Recipe()),
    ],
)
def test_r_and_a_loaded_panel_give_the_scores_of_the_one_that_was_saved(make, recipe, tmp_path):
    panel, new = build(make(0), recipe=recipe, clinical=["age", "sex"], n_permutations=0), make(1)
    expected, file = panel.predict(new, align=False), panel.save(tmp_path / "panel.json")
    pd.testing.assert_frame_equal(ms.load_panel(file).predict(new, align=False), expected, check_exact=True)
    new.intensities.join(new.samples).to_csv(tmp_path / "new.csv")
    in_r = scored_in_r(file, tmp_path / "new.csv")
    assert in_r["score"].to_numpy() == pytest.approx(expected["score"].to_numpy(), abs=1e-10)
    assert in_r["predicted"].tolist() == expected["predicted"].tolist()


@pytest.mark.r
def test_r_scores_the_other_rows_of_a_table_whose_qcs_have_no_clinical_values(tmp_path):
    recipe = ms.Recipe(internal_standard="m29", sample_factor="osmolality")
    panel, new = build(cohort(), recipe=recipe, clinical=["age", "sex"], n_permutations=0), cohort(1)
    table = new.intensities.join(new.samples)
    for sample, column in {"S1": "age", "S2": "sex", "S3": "osmolality", "S4": "m29"}.items():
        table.loc[sample, column] = np.nan
    table.to_csv(tmp_path / "new.csv")
    in_r = scored_in_r(panel.save(tmp_path / "panel.json"), tmp_path / "new.csv")
    assert in_r[:4].isna().all(axis=None)
    assert in_r["score"][4:].to_numpy() == pytest.approx(panel.predict(new, align=False)["score"][4:], abs=1e-10)


@pytest.mark.r
@pytest.mark.realdata
def test_a_panel_from_one_batch_of_sacurine_holds_in_the_other_in_a_new_process(tmp_path):
    study, folder = real_study("sacurine-raw"), SHARED / "data" / "sacurine-raw"
    first = study.samples["batch"] == "ne1"
    file = ms.build_panel(study.subset(first), "gender", n_jobs=1).save(tmp_path / "panel.json")
    pd.to_pickle(study.subset(~first), tmp_path / "new.pickle")
    script = (
        "import metabostat as ms, pandas as pd\n"
        "found = ms.load_panel('panel.json').evaluate(pd.read_pickle('new.pickle'), 'gender')\n"
        "pd.to_pickle((found.predictions, [found.auc_low, found.auc, found.auc_high]), 'found.pickle')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    rows, interval = pd.read_pickle(tmp_path / "found.pickle")
    in_r = scored_in_r(file, folder / "intensities.csv").loc[rows.index, "score"].to_numpy()
    assert in_r == pytest.approx(rows["score"].to_numpy(), abs=1e-10)
    is_case = (rows["group"] == "Male").to_numpy(dtype=float)
    expected = ms.r.call("as.numeric", ms.r.call("pROC::ci.auc", is_case, in_r, direction="<", quiet=True))
    assert interval == pytest.approx(np.ravel(expected), abs=1e-12)
    assert interval[0] > 0.75


def test_the_file_does_not_grow_with_the_table_and_names_no_sample():
    text = standard_panel().to_json()
    assert '"S1"' not in text
    assert len(json.loads(text)["features"]) <= len(standard_panel().features) + 20


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:500], "not JSON"),
        (lambda text: "[]", "not a panel"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "format version 3"),
        (lambda text: text.replace('"intercept":', '"other":'), "missing required field `intercept`"),
        (lambda text: text.replace('"coefficient":', '"coefficient": null, "was":'), "damaged"),
        (lambda text: text.replace('"required": true', '"required": false'), "disagree"),
        (lambda text: text.replace('"method": "log"', '"method": "sqrt"'), "damaged"),
    ],
)
def test_a_damaged_file_is_refused(edit, message, tmp_path):
    (tmp_path / "panel.json").write_text(edit(VERSION_1.read_text()))
    with pytest.raises(ms.InputError, match=message):
        ms.load_panel(tmp_path / "panel.json")


def test_the_commands_build_apply_and_evaluate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    panel, new = standard_panel(), cohort(1)
    for name, study in (("first", cohort()), ("second", new)):
        study.samples[["group"]].join(study.intensities).to_csv(f"{name}.csv", index_label="sample")
    new.intensities.loc[["S5"], panel.features].to_csv("one.csv", index_label="sample")
    quickly = [word for name, value in QUICK.items() for word in (f"--{name.replace('_', '-')}", str(value))]
    assert main(["panel", "first.csv", "--group", "group", "--reference", "control", "--out", "built", *quickly]) == 0
    assert "forward selection" in Path("built/methods.txt").read_text()
    capsys.readouterr()
    assert main(["predict", "built/panel.json", "one.csv"]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out), index_col=0)
    assert printed.loc["S5", "score"] == pytest.approx(panel.predict(new).loc["S5", "score"])
    assert main(["predict", "built", "second.csv", "--group", "group", "--out", "checked"]) == 0
    assert pd.read_csv("checked/tables/performance.csv")["estimate"][0] == pytest.approx(panel.evaluate(new).auc)
    assert "DeLong" in Path("checked/methods.txt").read_text()
