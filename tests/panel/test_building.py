"""`build_panel`."""

import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from metabostat.resampling import panel_validation
from tests.panel.cohorts import QUICK, build, cohort, remade, standard_panel
from tests.studies import gaussian_study


def test_it_finds_the_markers_and_says_how_they_do():
    panel = standard_panel()
    assert set(panel.features[:3]) == {"m00", "m01", "m02"}
    assert np.sign(panel.coefficients[["m00", "m01", "m02"]]).tolist() == [1, -1, 1]
    assert panel.evidence
    assert panel.auc_low < 0.967 < panel.auc_high  # Φ(1.5 √3 / √2)
    assert panel.curve.index.tolist() == [1, 2, 3, 4, 5]
    smoothed = panel.curve["auc_smoothed"]
    assert len(panel.features) == smoothed.index[smoothed >= smoothed.max() - 0.005][0]


def test_the_figure_shows_the_calls_that_the_headline_counts():
    study = cohort(effect=0.8)
    batches = np.where(np.arange(60) % 3 == 0, study.samples["group"] == "case", study.samples["group"] != "case")
    panel = build(remade(study.intensities, study.samples.assign(batch=batches.astype(int))), n_repeats=3)
    ax = ms.plot.panel_scores(panel)
    cutoff = ax.lines[0].get_ydata()[0]
    above = [np.average(each.get_offsets()[:, 1] >= cutoff, weights=each.get_sizes()) for each in ax.collections]
    assert f"sensitivity was {above[1]:.0%} and the specificity {1 - above[0]:.0%}" in " ".join(panel.headline)


def test_no_signal_is_a_result():
    panel = build(cohort(2, effect=0))
    assert panel.headline[0].startswith("There is no evidence")
    assert panel.predict(cohort(1, effect=0))["score"].nunique() == 60


def test_order_and_unit_change_nothing():
    study, panel = cohort(gaps=0.03), build(cohort(gaps=0.03))
    other = build(remade(1000 * study.intensities.iloc[::-1, ::-1], study.samples))
    assert (other.features, other.p) == (panel.features, panel.p)
    pd.testing.assert_frame_equal(other.predictions, panel.predictions)
    assert other.cutoff == pytest.approx(panel.cutoff)


def test_a_fold_learns_nothing_from_the_rows_that_it_holds_out(monkeypatch):
    """Other values in the rest of a fold leave one sample's held-out probability and call as they were."""
    study, options = cohort(gaps=0.03), {"recipe": ms.Recipe(normalisation="pqn"), "n_permutations": 0}
    before = build(study, **options)
    sample, *mates = before.folds.index[before.folds[1] == 1]
    table, sheet = study.intensities.copy(), study.samples.copy()
    table.loc[mates] *= np.random.default_rng(0).lognormal(0, 0.5, (len(mates), 30))
    sheet.loc[mates, "group"] = sheet.loc[mates, "group"].to_numpy()[::-1]
    monkeypatch.setattr(panel_validation, "draw_folds", lambda *_: before.folds[1].to_numpy() - 1)
    after = build(remade(table, sheet), **options)
    assert after.predictions.loc[sample].tolist() == pytest.approx(before.predictions.loc[sample].tolist())
    assert not np.allclose(after.predictions["probability"], before.predictions["probability"])


def test_a_confounded_batch_chooses_no_feature_and_one_sample_of_a_new_batch_is_scored():
    study = cohort(n=40)
    second = np.where(np.arange(80) % 5 == 0, study.samples["group"] == "control", study.samples["group"] == "case")
    table = study.intensities * 2.0 ** np.outer(second, 4 * (np.arange(30) >= 25))
    batched = remade(table, study.samples.assign(batch=second.astype(int)))
    panel, unbatched = build(batched), build(remade(study.intensities, batched.samples))
    assert panel.features == unbatched.features
    assert panel.p == unbatched.p
    assert panel.predict(table.iloc[-1][panel.features])["predicted"].tolist() == ["case"]


def test_repeats_are_found_and_stay_in_one_fold():
    study, rows = cohort(n=10, effect=0), np.repeat(np.arange(20), 3)
    ids = [f"i{i}" for i in range(60)]
    table = (study.intensities.iloc[rows] * np.random.default_rng(0).lognormal(0, 0.05, (60, 30))).set_axis(ids)
    sheet = study.samples.iloc[rows][["group"]].set_axis(ids).assign(animal=rows)
    panel = build(remade(table, sheet))
    assert (panel.folds[1].groupby(sheet["animal"]).nunique() == 1).all()
    assert "repeats of 20 subjects" in " ".join(panel.headline)
    assert not panel.evidence
    assert build(remade(table, sheet), subject=False).auc > panel.auc + 0.1


def test_pairs_are_scored_against_strangers():
    study = cohort(n=12, effect=0.5)
    levels = np.tile(np.random.default_rng(1).lognormal(0, 2, (12, 30)), (2, 1))
    panel = build(remade(study.intensities * levels, study.samples.assign(subject=[*range(12)] * 2)), n_folds=12)
    assert panel.folds[1].nunique() == 6
    assert panel.auc < 0.75


def test_features_that_only_follow_a_clinical_column_add_nothing():
    study = cohort(n=60, effect=0)
    age = study.samples["age"] + 10 * (study.samples["group"] == "case")
    table = study.intensities * 2 ** np.outer((age - 55) / 10, np.arange(30) < 5)
    aged = remade(table, study.samples.assign(age=age))
    panel = build(aged, clinical=["age", "sex"])
    assert build(aged).evidence
    assert not panel.evidence
    assert panel.performance.loc["auc_clinical", "estimate"] > 0.8
    assert panel.performance.loc["auc_added", "estimate"] == pytest.approx(0, abs=0.03)


def test_dilution_alone_is_no_evidence():
    study = cohort(2, effect=0)
    dilution = np.repeat([1, 0.5], 30) * 2 ** np.random.default_rng(0).normal(size=60)
    diluted = remade(study.intensities.mul(dilution, axis=0), study.samples)
    panel = build(diluted)
    assert not panel.evidence
    assert panel.auc_low < 0.5
    assert "dilution_normalised" in [each.code for each in panel.decisions]
    assert build(diluted, recipe=ms.Recipe(normalisation=None)).evidence


def test_where_most_lipids_rise_the_panel_is_built_on_those_that_do():
    rng, study = np.random.default_rng(0), gaussian_study(40, 40, 200, 0)
    rise = np.log2(rng.uniform(1.2, 1.6, 200)) * (np.arange(200) < 140)
    logs = 14 + 0.5 * (study.intensities - 12) + np.outer(np.repeat([0, 1], 40), rise)
    panel = ms.build_panel(ms.Study(2**logs, study.samples, intensity_scale="raw"), "group", **QUICK)
    assert set(panel.features) <= set(logs.columns[:140])
    assert panel.needs == sorted(panel.features)
    assert "overall level" in " ".join(panel.headline)


def test_a_marker_that_is_absent_from_one_group_is_kept_and_every_dropped_feature_is_counted():
    study = cohort(effect=0)
    row = np.arange(60)
    table = study.intensities.assign(
        on=np.where(row >= 40, 1e4 + 100 * row, np.nan), rare=np.where(row < 2, 1e4, np.nan)
    )
    panel = build(remade(table, study.samples))
    assert panel.features[0] == "on"
    assert panel.ledger["name"].tolist() == ["rare"]
    assert [each.values["n_dropped"] for each in panel.decisions] == [1]


def test_a_twin_is_a_stand_in_and_takes_no_place():
    study = cohort()
    panel = build(remade(study.intensities.assign(twin=3 * study.intensities["m00"], flat=5.0), study.samples))
    assert panel.features == standard_panel().features
    assert panel.stand_ins[["feature", "stand_in", "correlation"]].to_numpy().tolist() == [["m00", "twin", 1.0]]


def test_dilution_makes_no_stand_ins():
    study = cohort()
    dilution = np.tile(2 ** np.linspace(-2, 2, 30), 2)
    table = study.intensities.assign(twin=3 * study.intensities["m00"]).mul(dilution, axis=0)
    assert np.log(table["m00"]).corr(np.log(table["m10"])) > 0.7
    assert build(remade(table, study.samples)).stand_ins["stand_in"].tolist() == ["twin"]


def test_a_confounder_is_in_the_headline_and_stays_with_the_file(tmp_path):
    study = cohort()
    sheet = study.samples.assign(freezer=study.samples["group"].map({"control": "A", "case": "B"}))
    panel = build(remade(study.intensities, sheet))
    assert '"freezer"' in " ".join(ms.load_panel(panel.save(tmp_path / "panel.json")).headline)


@pytest.mark.parametrize("measure", ["sensitivity", "specificity"])
def test_the_cutoff_meets_its_aim_on_new_samples(measure):
    panel = build(cohort(n=100, effect=0.7), **{measure: 0.9})
    assert getattr(panel.evaluate(cohort(1, n=300, effect=0.7)), measure) == pytest.approx(0.9, abs=0.07)


@pytest.mark.parametrize("features", [["m00"], ["m00", "m01", "m05"]])
def test_tiny_studies_and_tables_work(features):
    panel = build(cohort(n=3).subset(features=features))
    assert set(panel.features) <= set(features)
    assert "3 folds" in " ".join(panel.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensitivity": 90}, "between 0 and 1"),
        ({"sensitivity": 0.9, "specificity": 0.9}, "only one"),
        ({"max_features": 0}, "at least 1"),
        ({"clinical": "weight"}, "weight"),
        ({"recipe": ms.Recipe(imputation="knn")}, "training table"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ms.InputError, match=message):
        build(cohort(), **options)


@pytest.mark.parametrize("code", [-999, 999])
def test_a_code_for_a_missing_clinical_value_is_not_learned_from(code):
    study = cohort()
    study.samples.loc[["S3", "S40"], "age"] = code
    with pytest.raises(ms.InputError, match=f'"age" is "{code}" for "S3", "S40"'):
        build(study, clinical="age")


def test_a_cluster_and_a_checkpoint_give_the_same_panel(tmp_path):
    from distributed import Client

    with Client(processes=False, n_workers=1, dashboard_address=None) as client, ms.cluster(client):
        on_cluster = build(cohort(), checkpoint=tmp_path)
    assert on_cluster.to_json() == build(cohort(), checkpoint=tmp_path).to_json() == standard_panel().to_json()
