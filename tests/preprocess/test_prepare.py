"""The steps that run once: filters, the ledger, and correction on QCs."""

import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from metabostat.preprocess.fold import FoldPreprocessor
from tests.studies import gaussian_study, real_study

UNFILTERED = ms.Recipe(max_qc_cv=None)


def run(n_features=30, cv=0.02, drift=0.0, step=0.0, n=82):
    """Two batches with a QC at every fourth injection, as a table, its sheet, and the drift that it was given."""
    rng, order = np.random.default_rng(0), np.arange(n) % (n // 2)
    sheet = pd.DataFrame(
        {
            "type": np.where(order % 4 == 0, "QC", "sample"),
            "run_order": np.arange(n),
            "batch": np.arange(n) // (n // 2),
        },
        [f"i{i:02d}" for i in range(n)],
    )
    shift = drift * (order / order.max()) ** 2 + step * sheet["batch"].to_numpy()
    noise = np.sqrt(np.log1p(cv**2)) * rng.normal(size=(n, n_features))
    return pd.DataFrame(1e5 * np.exp(noise + shift[:, None]), sheet.index).add_prefix("f"), sheet


@pytest.mark.parametrize(
    ("setting", "earlier"), [("adjust_batch", False), ("normalisation", "pqn"), ("batch_correction", "center")]
)
def test_a_default_that_is_named_overrules_the_recipe_of_a_prepared_study(setting, earlier):
    study = ms.prepare(ms.datasets.simulate_study(n_features=20), ms.Recipe(**{setting: earlier})).study
    default = getattr(ms.Recipe(), setting)
    assert getattr(ms.prepare(study, ms.Recipe(n_neighbours=3)).recipe, setting) == earlier
    assert getattr(ms.prepare(study, ms.Recipe(**{setting: default})).recipe, setting) == default
    named = ms.Recipe.for_workflow(ms.Recipe(**{setting: default}), "auto", "knn", study=study)
    assert getattr(ms.prepare(study, named).recipe, setting) == default


def test_the_ledger_names_each_rule_and_value():
    table, sheet = run(4)
    qcs = sheet.index[sheet["type"] == "QC"]
    table.loc[qcs[:12], "f0"] = [0, np.nan] * 6
    table.loc[qcs, "f1"] = [1e4, 3e4] * 11
    prepared = ms.prepare(
        ms.Study(table, sheet), ms.Recipe(drift=False, exclude_features="f2", exclude_samples=["i01"])
    )
    ledger = prepared.ledger.set_index("name")
    assert ledger["rule"].to_dict() == {
        "i01": "excluded by name",
        "f2": "excluded by name",
        "f0": "QC presence",
        "f1": "QC CV",
    }
    np.testing.assert_allclose(ledger.loc[["f0", "f1"], "value"], [10 / 22, table.loc[qcs, "f1"].std() / 2e4])
    pd.testing.assert_frame_equal(prepared.study.intensities, table.drop(index=[*qcs, "i01"])[["f3"]])


def test_zeros_can_be_declared_measured():
    table, sheet = run(2)
    table["f0"] = np.where(np.arange(82) < 60, 0, 5)
    prepared = ms.prepare(ms.Study(table, sheet, zeros="measured"), UNFILTERED)
    assert prepared.quality["qc_presence"].tolist() == [1, 1]
    assert prepared.transform == "glog"


def test_a_study_without_qcs_says_so():
    assert "no QCs" in ms.prepare(gaussian_study()).notes[0]


def test_drift_and_batch_steps_are_removed_from_the_samples():
    table, sheet = run(drift=-1.0, step=0.7)
    prepared = ms.prepare(ms.Study(table, sheet))
    assert np.log(table).std().min() > 0.4
    assert np.log(prepared.study.intensities).std().max() < 0.04
    assert prepared.study.intensities.shape == (60, 30)


@pytest.mark.parametrize(("scale", "log"), [("log2", np.log2), ("log10", np.log10)])
def test_correction_and_cvs_do_not_depend_on_the_scale(scale, log):
    table, sheet = run(drift=-1.0, cv=0.1)
    raw, logged = ms.prepare(ms.Study(table, sheet)), ms.prepare(ms.Study(log(table), sheet, intensity_scale=scale))
    np.testing.assert_allclose(logged.study.intensities, log(raw.study.intensities))
    np.testing.assert_allclose(logged.quality["qc_cv"], raw.quality["qc_cv"])
    assert (raw.transform, logged.transform) == ("log", None)


def test_nothing_depends_on_an_unknown_scale():
    table, sheet = run(drift=-1.0)
    study = ms.Study(np.log10(table), sheet)
    prepared = ms.prepare(study)
    pd.testing.assert_frame_equal(prepared.study.intensities, study.intensities[sheet["type"] != "QC"])
    assert any("intensity_scale=" in note for note in prepared.notes)
    with pytest.raises(ms.InputError, match="intensity_scale="):
        ms.prepare(study, ms.Recipe(normalisation="pqn"))


def test_a_true_cv_of_30_percent_is_not_flattered():
    table, sheet = run(500, cv=0.3)
    quality, plain = ms.prepare(ms.Study(table, sheet), UNFILTERED).quality, table[sheet["type"] == "QC"]
    assert quality["qc_cv"].median() >= 0.99 * (plain.std() / plain.mean()).median() > 0.27
    assert (quality["correction"] == "none").mean() > 0.9


def test_a_qc_is_judged_as_if_it_were_a_sample():
    table, sheet = run(drift=-1.0, cv=0.1)
    as_qc = ms.prepare(ms.Study(table, sheet), UNFILTERED).qc.loc["i08"]
    sheet.loc["i08", "type"] = "sample"
    np.testing.assert_allclose(as_qc, ms.prepare(ms.Study(table, sheet), UNFILTERED).study.intensities.loc["i08"])


def test_batches_alone_are_aligned_on_their_qcs():
    table, sheet = run(step=1.0)
    prepared = ms.prepare(ms.Study(table, sheet.drop(columns="run_order")))
    levels = np.log(table[sheet["type"] == "QC"]).groupby(sheet["batch"]).mean()
    expected = np.log(table) - (levels - levels.mean()).loc[sheet["batch"]].to_numpy()
    np.testing.assert_allclose(np.log(prepared.study.intensities), expected[sheet["type"] != "QC"])


def test_a_feature_without_qcs_in_one_batch_is_left_alone_and_recorded():
    table, sheet = run(step=1.0)
    table.loc[(sheet["type"] == "QC") & (sheet["batch"] == 1), "f0"] = np.nan
    prepared = ms.prepare(ms.Study(table, sheet))
    assert prepared.quality.loc["f0", "correction"] == "no QC value in a batch"
    pd.testing.assert_series_equal(prepared.study.intensities["f0"], table.loc[sheet["type"] != "QC", "f0"])


@pytest.mark.parametrize("factor", [0.001, 50])
def test_a_wild_qc_is_flagged_and_bends_nothing(factor):
    table, sheet = run(drift=-1.0)
    table.loc["i20"] *= factor
    prepared = ms.prepare(ms.Study(table, sheet))
    assert prepared.wild_qcs.index.tolist() == prepared.ledger["name"].tolist() == ["i20"]
    assert np.log(prepared.study.intensities).std().max() < 0.04
    kept = ms.prepare(ms.Study(table, sheet), ms.Recipe(keep_wild_qcs=True, max_qc_cv=None))
    assert (kept.study.intensities > 0).all(axis=None)


@pytest.mark.parametrize("n", [40, 82])
def test_two_wild_qcs_in_a_row_accuse_no_neighbour(n):
    table, sheet = run(9, n=n)
    table, sheet = table[sheet["batch"] == 0].copy(), sheet[sheet["batch"] == 0]
    table.loc[["i08", "i12"]] /= 5
    assert ms.prepare(ms.Study(table, sheet)).ledger["name"].tolist() == ["i08", "i12"]


def test_order_changes_nothing():
    table, sheet = run(drift=-1.0, cv=0.15)
    first = ms.prepare(ms.Study(table, sheet)).study.intensities
    second = ms.prepare(ms.Study(table.sample(frac=1, random_state=0).iloc[:, ::-1], sheet)).study.intensities
    pd.testing.assert_frame_equal(first, second, check_like=True, rtol=1e-12)


@pytest.mark.parametrize(("column", "message"), [("type", "pooled QCs"), ("run_order", "the run order")])
def test_drift_correction_says_what_is_missing(column, message):
    table, sheet = run()
    with pytest.raises(ms.InputError, match=message):
        ms.prepare(ms.Study(table, sheet.drop(columns=column)), ms.Recipe(drift=True))


def test_internal_standards_and_sample_factors_divide():
    table, sheet = run(3)
    sheet["weight"] = np.linspace(1, 3, 82)
    recipe = ms.Recipe(internal_standard="f0", sample_factor="weight", drift=False)
    found = ms.prepare(ms.Study(table, sheet), recipe).study.intensities
    ratio = found / table[["f1", "f2"]].div(table["f0"] * sheet["weight"], axis=0).loc[found.index]
    np.testing.assert_allclose(ratio, ratio.iloc[0, 0])
    sheet.loc["i01", "weight"] = np.nan
    with pytest.raises(ms.InputError, match='"i01"'):
        ms.prepare(ms.Study(table, sheet), recipe)


def test_blank_and_d_ratio_filters_learn_from_the_rows_they_are_given():
    table, sheet = run(3)
    sheet.loc[["i01", "i02"], "type"] = "blank"
    table.loc[["i01", "i02"]] = [[5e4, 0, 0], [5e4, 10, 0]]
    samples = sheet["type"] == "sample"
    table.loc[samples, "f1"] *= np.linspace(0.5, 2, samples.sum())
    prepared = ms.prepare(ms.Study(table, sheet), ms.Recipe(min_blank_ratio=3, max_d_ratio=0.5, drift=False))
    ledger = pd.concat(FoldPreprocessor(prepared).fit(table[samples].to_numpy()[:30]).ledger_parts()).set_index("name")
    assert ledger["rule"].to_dict() == {"f0": "blank ratio", "f2": "D-ratio"}
    expected = [
        table["f0"][samples][:30].median() / 5e4,
        table["f2"][sheet["type"] == "QC"].std() / table["f2"][samples][:30].std(),
    ]
    np.testing.assert_allclose(ledger["value"], expected)


@pytest.mark.parametrize("setting", [{"max_qc_cv": 20}, {"normalisation": "quantile"}, {"drift": "yes"}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ms.InputError, match=next(iter(setting))):
        ms.Recipe(**setting)


@pytest.mark.realdata
def test_sacurine_raw_needs_correction_and_gets_it():
    study = real_study("sacurine-raw")
    with pytest.raises(ms.InputError, match=r'"QC CV" removed 113 .*median was 0.36'):
        ms.prepare(study, ms.Recipe(drift=False))
    prepared = ms.prepare(study)
    assert prepared.quality["qc_cv"].median() <= 0.096
    assert prepared.study.intensities.shape[1] >= 100
    assert len(prepared.qc) == 26
    assert prepared.wild_qcs.empty
