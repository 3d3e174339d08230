"""The comparison of methods, end to end."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import metabostat as ms
from tests.studies import SHARED, gaussian_study, real_study

ARMS = ["opls_pareto", "opls_uv", "fdr_opls_pareto", "fdr_opls_uv", "lasso"]
QUICK = {"n_permutations": 0, "n_bootstraps": 0, "n_repeats": 1, "engine": "native"}


def compare(study, group="group", **options):
    return ms.compare_methods(study, group, **QUICK | options)


@pytest.fixture(scope="module")
def study():
    return ms.datasets.simulate_study(20, 20, 120, 6, shift=2.0, missing=0.1)


@pytest.fixture(scope="module")
def result(study):
    return compare(study, reference="control", n_permutations=19, n_bootstraps=20)


def test_planted_markers_are_found_with_their_direction(study, result):
    assert (result.summary.index.tolist(), result.evidence, result.p) == (ARMS, True, 0.05)
    truth = study.features.loc[result.consensus.index, "true_log2_fold_change"]
    assert len(truth) >= 3
    np.testing.assert_allclose(result.consensus["log2_fold_change"], truth, atol=0.6)
    assert (result.consensus["higher_in"] == np.where(truth > 0, "case", "control")).all()
    assert set(result.consensus.index) == set(result.selected.query("opls_uv and fdr_opls_uv and lasso").index)
    assert result.summary["n_selected"].tolist() == np.diag(result.overlap).tolist()
    assert result.summary.loc["opls_uv", "n_selected_null"] > 20 > result.summary.loc["fdr_opls_uv", "n_selected_null"]


def test_nothing_disappears(study, result):
    dropped = result.ledger.query("kind == 'feature'")
    assert sorted([*dropped["name"], *result.selected.index]) == sorted(study.intensities.columns)
    assert "QC CV" in set(dropped["rule"])


def test_the_markers_are_the_table_of_univariate_tests(study, result):
    alone, columns = ms.univariate_tests(study, "group", "control"), ["estimate", "se", "p", "q", "hit"]
    alone = alone.dropna(subset="p")
    pd.testing.assert_frame_equal(result.markers.loc[alone.index, columns], alone[columns], check_exact=True)


@pytest.mark.parametrize(("imputation", "presence"), [("half_minimum", 0.8), ("knn", "auto")])
def test_held_out_predictions_are_those_of_the_protocol_written_out(study, imputation, presence):
    pp, recipe = ms.preprocess, ms.Recipe(imputation=imputation, min_group_presence=presence)
    result = compare(study, reference="control", recipe=recipe, test="linear-model")
    X, y = np.log2(result.prepared.study.intensities.sort_index()), result.groups.codes
    folds = result.validation["lasso"].folds[0]
    for fold in range(7):
        train, test = folds.index[folds != fold], folds.index[folds == fold]
        kept = X.columns[X.loc[train].notna().groupby(y).mean().max() >= 0.8]
        if presence == "auto":  # as many values as half of a group
            kept = X.columns[X.loc[train].count() >= len(train) / 4]
        sheet = study.samples.loc[train, ["batch"]].assign(y=y)
        training = ms.Study(X.loc[train, kept], sheet, intensity_scale="log2")
        hits = ms.univariate_tests(training, "y", recipe=recipe, test="linear-model").query("hit").index
        imputer = pp.KNNImputer() if imputation == "knn" else pp.HalfMinimumImputer("log2")
        filled = imputer.fit(X.loc[train]).transform(X)
        batch = study.samples["batch"]
        batch_means = filled.loc[train].groupby(batch).mean() - filled.loc[train].mean()
        filled -= batch_means.loc[batch[filled.index]].to_numpy()
        for arm, names in {"opls_pareto": kept, "fdr_opls_uv": hits}.items():
            model = ms.OPLSDA(scaling=arm.rpartition("_")[2]).fit(filled.loc[train, names], y[train])
            np.testing.assert_allclose(
                result.predictions.loc[test, arm], model.decision_function(filled.loc[test]) + 0.5
            )
        model = ms.LassoLogistic(engine="native").fit(filled.loc[train, kept], y[train])
        np.testing.assert_allclose(
            result.predictions.loc[test, "lasso"], model.predict_proba(filled.loc[test])[:, 1], atol=1e-7
        )


def test_a_held_out_sample_cannot_change_its_neighbours_predictions(study):
    recipe = ms.Recipe(normalisation="total", imputation="knn", transform="glog", max_d_ratio=0.3)
    sheet = study.samples.assign(age=np.arange(len(study.samples)) % 7)
    table = study.intensities.copy()
    table.loc["S001"] = table.loc["S001"].to_numpy()[::-1] * 30
    before, after = (
        compare(ms.Study(each, sheet), recipe=recipe, covariates="age") for each in (study.intensities, table)
    )
    folds = before.validation["lasso"].folds[0]
    neighbours = folds.index[folds == folds["S001"]].drop("S001")
    pd.testing.assert_frame_equal(before.predictions.loc[neighbours], after.predictions.loc[neighbours], rtol=1e-10)
    assert not np.allclose(before.predictions["opls_uv"], after.predictions["opls_uv"])


def test_copies_stay_together_after_a_correction_tells_them_apart():
    study = gaussian_study(10, 10, 200)
    table, sheet = (pd.concat([part, part.add_suffix("b", axis=0)]) for part in (2**study.intensities, study.samples))
    result = compare(ms.Study(table, sheet.assign(w=np.linspace(1, 1.1, 40))), recipe=ms.Recipe(sample_factor="w"))
    folds = result.validation["lasso"].folds[0]
    assert (folds.groupby(folds.index.str[:4]).nunique() == 1).all()
    assert (result.univariate["n_case"] == 10).all()


def test_order_changes_nothing(study, result):
    table = study.intensities.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=1)
    shuffled = ms.Study(table, study.samples.iloc[::-1], study.features)
    other = compare(shuffled, reference="control", n_permutations=19, n_bootstraps=20)
    for name in ("summary", "markers", "predictions", "ledger"):
        pd.testing.assert_frame_equal(getattr(other, name), getattr(result, name), rtol=1e-9)
    pd.testing.assert_frame_equal(other.selected, result.selected, check_like=True)


def test_noise_is_a_result_without_evidence():
    results = [compare(gaussian_study(20, 20, 838, seed)) for seed in range(12)]
    mean = pd.concat(result.summary[["q2", "auc"]] for result in results).groupby("method").mean()
    assert (mean["q2"] < 0.02).all()
    assert mean["auc"].between(0.4, 0.6).all()
    assert sum(len(result.consensus) > 0 for result in results) <= 2
    tested = compare(gaussian_study(20, 20, 838), n_permutations=19)
    assert tested.evidence is False
    assert repr(tested).startswith("There is no evidence")
    assert set(tested.summary["verdict"]) == {"no evidence"}


def test_a_declared_log_scale_gives_the_result_of_raw_values():
    logged = gaussian_study(n_markers=4)
    table = logged.intensities.mask(logged.intensities < 10.5)
    as_raw, as_log = (
        compare(ms.Study(t, logged.samples, intensity_scale=s)) for t, s in ((2**table, None), (table, "log2"))
    )
    pd.testing.assert_frame_equal(as_raw.markers, as_log.markers, rtol=1e-6)
    assert compare(ms.Study(2**table, logged.samples), transform=None).scale == "raw"


def test_constant_and_identical_features():
    study = gaussian_study(n_markers=1, shift=4)
    table = study.intensities.assign(twin=study.intensities["m0000"], flat=3.0, almost=[9.0] + [3.0] * 39)
    result = compare(ms.Study(table, study.samples), n_permutations=3, n_bootstraps=5)
    assert result.markers.loc["flat", "test"] == "constant"
    assert result.consensus["identical_to"].to_dict() == {"m0000": "twin", "twin": "m0000"}
    assert np.isfinite(result.summary[["r2y", "q2", "q2_apparent", "auc", "p"]]).all(axis=None)


@pytest.mark.parametrize(("n_a", "n_b", "p"), [(2, 2, 30), (3, 3, 30), (4, 9, 1), (3, 4, 2)])
def test_tiny_studies_run_and_state_their_limits(n_a, n_b, p):
    result = compare(gaussian_study(n_a, n_b, p, n_markers=p, shift=5), n_permutations=19, n_bootstraps=5)
    assert f"allows {n_a} folds" in repr(result)
    assert (result.summary["p"] >= 1 / stats.binom.pmf(n_a, n_a + n_b, 0.5) / 2 ** (n_a + n_b) - 1e-12).all()
    assert ("smallest attainable p" in " ".join(result.headline)) == (n_a + n_b < 7)


def test_the_user_names_a_pair_and_the_rest_are_listed():
    study = gaussian_study()
    study = ms.Study(study.intensities, study.samples.assign(group=[None, *["a", "b", "c"] * 13]))
    with pytest.raises(ms.InputError, match=r"3 groups.*reference= and case="):
        compare(study, case="a")
    ledger = compare(study, reference="c", case="a").ledger
    assert ledger["rule"].value_counts().to_dict() == {'group is "b"': 13, "no group label": 1}


def test_paired_groups_get_paired_tests_and_multilevel_models():
    study = gaussian_study(12, 12, 60, n_markers=10, shift=2)
    table = study.intensities + np.tile(np.random.default_rng(1).normal(0, 6, (12, 60)), (2, 1))
    study = ms.Study(table, study.samples.assign(who=[*range(12)] * 2))
    result = compare(study, subject="who", test="paired-t", n_permutations=19)
    np.testing.assert_allclose(result.univariate["p"], stats.ttest_rel(table[12:], table[:12]).pvalue)
    assert result.evidence
    assert result.summary.loc["opls_uv", "q2"] > 0.6


def test_an_effect_of_age_is_not_taken_for_one_of_group():
    study, rng = gaussian_study(25, 25, 60), np.random.default_rng(0)
    age = rng.normal(size=50) + np.repeat([0, 2], 25)
    study = ms.Study(study.intensities + np.outer(age, rng.normal(size=60)), study.samples.assign(age=age))
    plain, adjusted = (compare(study, covariates=names, n_permutations=19) for names in ([], ["age"]))
    assert (plain.evidence, adjusted.evidence) == (True, False)
    assert adjusted.consensus.empty


def test_extra_arms_are_the_functions_that_stand_alone():
    study = gaussian_study(20, 20, 60, n_markers=3, shift=2.5)
    own = make_pipeline(SelectKBest(k=3), LogisticRegression())
    names = {name: name for name in ("vip_q", "stability", "sparse_plsda")}
    result = compare(study, extra_arms=names | {"mine": own}, n_permutations=1)
    X, y = study.intensities, study.samples["group"]
    alone = {
        "vip_q": ms.vip_test(ms.OPLSDA(), X, y, n_bootstraps=0)["selected"],
        "stability": ms.stability_selection(ms.LassoLogistic(), X, y).selected,
        "sparse_plsda": ms.SparsePLSDA().fit(X, y).get_support(),
        "mine": np.arange(60) < 3,
    }
    for name, expected in alone.items():
        assert result.selected[name].tolist() == list(expected), name
    assert result.summary.loc["mine", "q2"] == pytest.approx(ms.validate(own, X, y, n_permutations=0, n_repeats=1).q2)
    assert len(result.pairwise) == 2 * 36


def test_each_sensitivity_variant_is_the_analysis_with_that_choice(study, result):
    table = result.sensitivity.selected
    assert {"scaling: vast", "transform: none", "imputation: knn", "normalisation: pqn"} <= set(table["lasso"].columns)
    changed = compare(study, recipe=ms.Recipe(normalisation="pqn")).selected
    expected = {
        ("opls", "as reported"): result.selected["opls_uv"],
        ("fdr_opls", "scaling: pareto"): result.selected["fdr_opls_pareto"],
        ("lasso", "normalisation: pqn"): changed["lasso"],
    }
    for column, chosen in expected.items():
        assert set(table.index[table[column]]) == set(chosen.index[chosen])
    pd.testing.assert_frame_equal(ms.sensitivity(study, "group").counts, result.sensitivity.counts)


def test_markers_are_annotated_from_the_users_compounds(study, result):
    best = result.consensus.index[0]
    compounds = pd.DataFrame({"name": ["x"], "mass": [study.features.loc[best, "mz"] - 22.989221]})
    assert compare(study, compounds=compounds).consensus.loc[best, "putative"] == "x [M+Na]"


def test_qcs_cluster_and_an_outlier_is_flagged_but_kept(study):
    table = study.intensities.copy()
    table.loc["S007"] *= np.exp(np.random.default_rng(0).normal(0, 2, 120))
    result = compare(ms.Study(table, study.samples))
    assert result.pca.qc_spread < 0.4
    assert "S007" in result.pca.outliers
    assert "S007" in result.predictions.index


def test_a_result_pickles_and_prints_names_as_text():
    study = gaussian_study(n_markers=1, shift=4)
    result = pickle.loads(
        pickle.dumps(compare(ms.Study(study.intensities.rename(columns={"m0000": "<b>x</b>"}), study.samples)))
    )
    assert "<b>x</b>" in repr(result)
    assert "<b>" not in result._repr_html_()


def test_when_no_feature_is_left_the_rule_is_named():
    study = gaussian_study()
    with pytest.raises(ms.InputError, match='"group presence" removed 50'):
        compare(ms.Study(study.intensities.mask(np.add.outer(range(40), range(50)) % 8 > 0), study.samples))


@pytest.mark.r
def test_the_reported_lasso_is_rs_and_changes_nothing(study):
    in_r, native = compare(study, engine="auto"), compare(study)
    assert (in_r.engines["lasso"], native.engines["lasso"]) == ("r", "native")
    assert 'R ran "lasso"' in repr(in_r)
    pd.testing.assert_frame_equal(in_r.selected, native.selected)


@pytest.mark.ropls
def test_the_whole_analysis_in_r_is_the_native_one():
    study = gaussian_study(10, 10, 30, n_markers=4, shift=2.5)
    in_r, native = (
        compare(study, engine=engine, n_folds=3, n_bootstraps=3, n_permutations=1, n_orthogonal=1)
        for engine in ("r", "native")
    )
    assert set(in_r.summary["engine"]) == {"r"}
    pd.testing.assert_frame_equal(in_r.summary.drop(columns="engine"), native.summary.drop(columns="engine"), atol=1e-6)
    pd.testing.assert_frame_equal(in_r.markers, native.markers, atol=1e-6)


@pytest.mark.realdata
def test_the_published_figures_of_sacurine_stand_beside_the_leak_free_ones():
    row = compare(real_study("sacurine"), "gender", n_orthogonal=2, recipe=ms.Recipe.published()).summary.loc["opls_uv"]
    assert (row["n_selected"], round(row["q2_apparent"], 3)) == (35, 0.602)


@pytest.mark.realdata
def test_raw_w4m_files_run_with_the_default_recipe():
    result = compare(ms.read(SHARED / "formats/w4m/Galaxy1_dataMatrix.tabular"), "gender")
    assert len(result.selected) >= 100
    assert "Testosterone glucuronide" in result.consensus.index


@pytest.mark.r
@pytest.mark.realdata
def test_penalized_fits_a_study_with_features_that_nearly_coincide():
    options = {"case": "SG-2", "arms": "lasso", "n_permutations": 0, "n_bootstraps": 0, "n_repeats": 1}
    study = real_study("pimqc-demo")
    in_r, native = (ms.compare_methods(study, "Bio Group", "SG-0", engine=e, **options) for e in ("auto", "native"))
    assert in_r.engines["lasso"] == "r"
    pd.testing.assert_frame_equal(in_r.selected, native.selected)
    stalling = ms.Recipe(normalisation=None, adjust_batch=False, keep_failed_injections=True, keep_below_pool=False)
    with pytest.raises(ms.r.RError, match="optL1 did not converge"):
        ms.compare_methods(
            study, "Bio Group", "SG-0", lasso=ms.LassoLogistic(criterion="optl1"), recipe=stalling, **options
        )


def test_inspection_reports_qcs_before_and_after(study):
    found = ms.inspect(study, "group")
    qcs = study.observed[study.roles == "qc"]
    assert found.qc.iloc[0, 0] == pytest.approx((qcs.std() / qcs.mean()).median())
    assert found.qc.iloc[1, 0] < found.qc.iloc[0, 0]
    assert found.pca_after.qc_spread < found.pca_before.qc_spread
    assert "40 samples, 10 QCs" in repr(found)
