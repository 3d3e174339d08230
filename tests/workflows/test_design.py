import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import KNNImputer
from statsmodels.stats.multitest import multipletests

import metabostat as ms
from metabostat.resampling import parallel
from tests.plain_pls import decode, inner_errors, pls_path
from tests.studies import real_study

SMALL = {"a": ["x", "<y>"], "b": [0, 1, 4]}
REAL = {
    "nutrimouse": (["genotype", "diet"], []),
    "mtbls1892-tomato": (["genotype", "pollination"], ["flowering_day"]),
    "caldana-light-time": (["light"], ["time"]),
    "st000017-rat": (["feeding", "running_capacity"], []),
    "uch": ([], ["Hippurate", "Citrate"]),
}
# Percent right under the structured, cells and separate codings, from an independent implementation.
INDEPENDENT = {
    "nutrimouse": [[97.4, 94.2, 95.6], [96.5, 96.9, 97.1]],
    "mtbls1892-tomato": [[97.5, 93.2, 97.5], [94.3, 93.2, 91.3], [85.6, 87.3, 94.2]],
    "caldana-light-time": [[71.9, 61.9, 73.3], [30.8, 29.2, 30.3]],
}


def small(effects=None, **settings):
    return ms.datasets.simulate_design(SMALL, effects, **({"n_features": 30} | settings))


def analyse(study, **settings):
    return ms.analyse_design(
        study, **({"categorical": "a", "ordinal": "b", "n_splits": 20, "n_permutations": 0} | settings)
    )


def with_sheet(study, **columns):
    return ms.Study(study.intensities, study.samples.assign(**columns))


@cache
def full_result():
    return analyse(small({"a": 2, "b": 2}, gaps=0.05), n_splits=40, n_permutations=199)


def test_the_whole_procedure_equals_a_plain_loop_on_its_splits():
    study = small({"a": 0.6, "b": 0.6}, gaps=0.1)
    result = analyse(study, scaling="uv", max_components=6, n_splits=8, recipe=ms.Recipe(imputation="knn"))
    X, sheet = np.log2(study.intensities.to_numpy()), study.samples
    Y = np.column_stack([sheet["a"] == "<y>", sheet["a"] == "x", sheet["b"] / 4]).astype(float)
    blocks, counts = [(slice(0, 2), np.eye(2)), ([2], np.array([[0], [0.25], [1]]))], np.zeros((2, 3, 3))
    for split, test in enumerate(result.held_out.to_numpy()):
        filled = KNNImputer().fit(X[~test]).transform(X)
        filled /= filled[~test].std(axis=0, ddof=1)
        count = inner_errors(filled[~test], Y[~test], blocks, np.arange(18), 6).argmin() + 1
        found, true = (
            decode(pls_path(filled[~test], Y[~test], filled[test], count)[-1], blocks),
            decode(Y[test], blocks),
        )
        assert result.splits.loc[split, ("n_components", "a")] == count
        np.testing.assert_allclose(result.splits.loc[split, "accuracy"], (found == true).mean(axis=0))
        np.add.at(counts, (true[:, 0], true[:, 1], found[:, 1]), 1)
    np.testing.assert_allclose(result.confusion["b"], counts.sum(axis=0) / 16)
    np.testing.assert_allclose(result.conditional_confusion["b", "a"].loc["x"], counts[1] / 8)
    given = result.conditional_accuracy.set_index(["factor", "given", "level"])["accuracy"]
    assert given["b", "a", "x"] == pytest.approx(np.trace(counts[1]) / 24)
    assert result.summary.loc["b", "accuracy"] == pytest.approx(np.trace(counts.sum(axis=0)) / 48)
    assert result.wrong_blocks @ np.arange(3) == pytest.approx((1 - result.summary["accuracy"]).sum())


def test_the_summary_follows_from_the_stored_nulls():
    result = full_result()
    summary = result.summary
    tests = result.asca.table_.loc[summary.index]
    np.testing.assert_allclose(summary["p"], ((result.asca.null_[summary.index] >= tests["statistic"]).sum() + 1) / 200)
    np.testing.assert_allclose(summary["p_adjusted"], multipletests(summary["p"], method="holm")[1])
    np.testing.assert_allclose(summary["chance"], [1 / 2, 1 / 3], atol=0.05)
    np.testing.assert_allclose(
        summary["p_paired"], (result.splits["accuracy"] < result.splits["accuracy_permuted"]).mean()
    )
    assert result.headline[0].startswith('"a" has an effect')
    assert result.interactions.loc["a × b", "scale"] == "log2"
    assert (
        result.study.features.loc[result.top_features.query("rank <= 3")["feature"], "effect"] == list("aaabbb")
    ).all()


def test_results_print_and_can_be_repeated_from_their_settings():
    study = with_sheet(small(), **{"<c>": lambda sheet: sheet["a"]})
    ordinal, recipe = {"b": {np.int64(0): 0, 1: np.float32(2), 4: 3}}, ms.Recipe(normalisation="pqn")
    result = analyse(study, categorical="<c>", ordinal=ordinal, recipe=recipe, n_splits=np.int64(5))
    settings = json.loads(json.dumps(result.settings))
    again = ms.analyse_design(result.study, **settings | {"recipe": ms.Recipe(**settings["recipe"])})
    pd.testing.assert_frame_equal(again.summary, result.summary)
    assert "<c>" in repr(result)
    assert "<c>" not in result._repr_html_()
    assert "not yet evidence" in result.headline[0]


def test_order_and_workers_change_nothing(monkeypatch):
    first = full_result()
    mixed = ms.Study(first.study.intensities.sample(frac=1, random_state=0).iloc[:, ::-1], first.study.samples[::-1])
    monkeypatch.setattr(parallel, "PROCESSES_REPAY", 0.0)
    monkeypatch.setattr(parallel, "PROCESSES_START", 0.0)
    second = analyse(mixed, n_splits=40, n_permutations=199, n_jobs=2)
    for name in ("summary", "null", "splits", "vip", "interactions"):
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)


def test_no_signal_is_a_result():
    result = analyse(small({}), n_permutations=59)
    assert result.headline[0].startswith("There is no evidence")
    assert np.isfinite(result.vip).all(axis=None)


def test_a_strong_factor_lends_nothing_to_an_idle_one_that_it_predicts():
    found = []
    for seed in range(20):
        factors = {"a": ["x", "y", "z"], "b": ["p", "q"]}
        study = ms.datasets.simulate_design(factors, {"a": 3}, n_replicates=5, n_features=20, random_state=seed)
        study = study.subset(study.samples.index[5:-5])  # x always has q, and z always p
        settings = {"max_components": 4, "n_permutations": 19, "random_state": seed}
        found.append(analyse(study, categorical=["a", "b"], ordinal=(), **settings).summary)
    strong, idle = (pd.DataFrame([summary.loc[name] for summary in found]) for name in "ab")
    assert (strong["p"] == 0.05).all()
    assert (idle["p"] == 0.05).sum() <= 4  # the 99.5% point of Binomial(20, 0.05)
    np.testing.assert_allclose(idle[["accuracy", "chance"]].mean(), 0.75, atol=0.05)


def test_subjects_measured_over_time_do_not_make_a_group_effect():
    study = small({}, n_replicates=10, n_features=100)
    subject = study.samples["a"] + (np.arange(60) % 10).astype(str)
    own = np.exp(np.random.default_rng(0).normal(size=(20, 100)))[pd.factorize(subject)[0]]
    study = ms.Study(study.intensities * own, study.samples.assign(mouse=subject))
    ignored, respected = analyse(study, subject=False, n_splits=100), analyse(study, n_splits=100)
    assert ignored.summary.loc["a", "accuracy"] > 0.9
    assert any('By "mouse"' in sentence for sentence in respected.headline)
    assert respected.summary.loc["a", "accuracy"] < 0.75
    assert respected.scheme == "subject"


def test_awkward_cells_factors_and_features_are_named():
    study = with_sheet(
        small(), twin=lambda sheet: sheet["a"] == "x", b=lambda sheet: sheet["b"].mask(np.arange(24) < 3)
    )
    study.intensities.iloc[5:, 0] = np.nan
    result = analyse(study, categorical=["a", "twin"], n_permutations=19)
    assert result.summary["p"].isna().tolist() == [True, True, False]
    assert any('"a" cannot be told apart from "twin"' in sentence for sentence in result.headline)
    assert any('one replicate: "x / True / 0"' in note for note in result.notes)
    assert result.ledger["name"].tolist() == ["s0001", "s0002", "s0003", "m0001"]
    assert result.sample_accuracy.loc["s0004"].isna().all()


@pytest.mark.parametrize("coding", ["structured", "cells", "separate", "joint"])
def test_a_design_without_replicates_uses_folds(coding):
    study = ms.datasets.simulate_design(
        {"a": list("wxyz"), "b": [0, 1, 2, 3]}, {"a": 4, "b": 4}, n_replicates=1, n_features=30
    )
    result = analyse(study, coding=coding, n_permutations=2)
    assert any("grouped 5-fold" in note for note in result.notes)
    assert result.interactions["p"].isna().all()
    assert coding == "cells" or result.summary.loc["a", "accuracy"] > 0.8


def test_a_tall_study_uses_inner_folds():
    result = analyse(small({"a": 2, "b": 2}, n_replicates=40, gaps=0.02))
    assert any("7 folds" in note for note in result.notes)
    assert (result.summary["accuracy"] > 0.8).all()


def test_codings_are_compared_on_the_same_splits():
    study = small({"a": 0.7, "b": 0.7})
    table = ms.compare_codings(study, "a", "b", n_splits=20)
    for coding in table:
        np.testing.assert_array_equal(table[coding], analyse(study, coding=coding).summary["accuracy"])


def test_the_joint_coding_decodes_a_pure_interaction():
    study = ms.datasets.simulate_design({"a": list("wxyz"), "b": list("pqrs")}, {"a × b": 2}, n_features=12)
    table = ms.compare_codings(study, ["a", "b"], codings=["structured", "joint"], n_splits=40)
    assert (table["joint"] > table["structured"] + 0.2).all()


@pytest.mark.parametrize(
    ("study", "settings", "message"),
    [
        (small().intensities, {}, "Expected a Study"),
        (small(), {"n_splits": 0}, "n_splits"),
        (small(), {"scaling": "auto"}, "not known"),
        (small(), {"subject": "a"}, "only 2 independent"),
        (with_sheet(small(), who=[None, *range(23)]), {"subject": "who"}, "s0001"),
        (with_sheet(small(), batch=lambda sheet: sheet["a"]), {}, "fully confounded with the batch"),
    ],
)
def test_mistakes_are_explained(study, settings, message):
    with pytest.raises(ms.InputError, match=message):
        analyse(study, **settings)


@pytest.mark.realdata
@pytest.mark.parametrize("name", INDEPENDENT)
def test_accuracies_match_an_independent_implementation_and_joint_improves_on_them(name):
    study = real_study(name, zeros="measured")
    if "time" in study.samples:
        study = study.subset(study.samples.index[study.samples["time"] > 0])
    table = 100 * ms.compare_codings(study, *REAL[name], transform=None, n_splits=300)
    np.testing.assert_allclose(table[["structured", "cells", "separate"]], INDEPENDENT[name], atol=3)
    gain = table["joint"] - table["structured"]
    assert (gain >= -2).all()
    assert (gain[REAL[name][1]] >= 6).all()


@pytest.mark.realdata
@pytest.mark.parametrize("name", REAL)
def test_real_studies_run_with_default_preprocessing(name):
    result = ms.analyse_design(real_study(name), *REAL[name], n_splits=20, n_permutations=199)
    assert (result.summary["accuracy"] > result.summary["chance"]).all()
    if name == "mtbls1892-tomato":
        assert result.summary.loc["pollination", "chance"] == pytest.approx(0.63, abs=0.03)
    if name == "caldana-light-time":
        twins = result.held_out.loc[:, result.factors["time"] == "0"].to_numpy().reshape(20, 4, 5)
        assert (twins == twins[:, :1]).all()


def test_a_result_can_be_pickled():
    result = full_result()
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).markers, result.markers)
