"""Any method on any outcome, and models that take new samples as measured."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import confusion_matrix, r2_score
from sklearn.model_selection import GroupKFold, PredefinedSplit, StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB

import metabostat as ms
from metabostat.arms import builtin
from metabostat.arms.base import FDRHits, MarkerColumn
from tests.studies import gaussian_study

QUICK = {"n_permutations": 0, "n_bootstraps": 0, "n_repeats": 1, "engine": "native"}
ALL_OUTCOMES = ["ridge", "elastic_net", "blend", "svm", "lasso", "opls_uv", "fdr_opls_uv"]


def compare(study, group="group", **options):
    return ms.compare_methods(study, group, **QUICK | options)


def with_columns(study, values=None, **columns):
    values = study.intensities if values is None else values
    return ms.Study(values, study.samples.assign(**columns), intensity_scale=study.intensity_scale)


def three_groups():
    study, level = gaussian_study(24, 24, 40), np.arange(48) // 16
    values = study.intensities + 2 * np.outer(level, np.arange(40) < 6)
    return with_columns(study, values, group=np.array(["low", "mid", "top"])[level])


def quantity():
    study = gaussian_study(25, 25, 40)
    dose = np.random.default_rng(1).uniform(0, 10, 50)
    return with_columns(study, study.intensities + 0.5 * np.outer(dose, np.arange(40) < 5), dose=dose)


def test_three_groups_are_compared_at_once():
    study = three_groups()
    result = compare(study, extra_arms={"bayes": GaussianNB()}, n_permutations=19)
    assert result.evidence
    assert list(result.summary.index[:5]) == ["pls_pareto", "pls_uv", "fdr_pls_pareto", "fdr_pls_uv", "lasso"]
    assert set(result.markers.query("q < 0.01").index) == set(study.intensities.columns[:6])
    y = study.samples["group"]
    called = cross_val_predict(GaussianNB(), study.intensities, y, cv=PredefinedSplit(result.folds[0]))
    np.testing.assert_array_equal(result.validation["bayes"].confusion, confusion_matrix(y, called))
    assert list(result.validation["lasso"].rocs) == ["low", "mid", "top"]


def test_a_quantity_is_predicted_as_scikit_learn_would():
    study = quantity()
    result = compare(study, None, outcome="dose", n_orthogonal=1, n_permutations=19)
    X, y = study.intensities, study.samples["dose"]
    plain = cross_val_predict(PLSRegression(2), X, y, cv=PredefinedSplit(result.folds[0]))
    np.testing.assert_allclose(result.predictions["opls_uv"], plain)
    assert result.summary.loc["opls_uv", "q2"] == pytest.approx(r2_score(y, plain))
    markers = result.markers.loc[X.columns[:5]]
    assert markers["hit"].all()
    assert ((markers["slope"] - 0.5).abs() < 3 * markers["se"]).all()
    assert result.evidence
    assert 'Rising with "dose"' in " ".join(result.headline)


def test_a_quantity_that_varies_mostly_between_subjects_is_found():
    study, rng = gaussian_study(30, 30, 30), np.random.default_rng(0)
    level = np.repeat(rng.normal(size=30), 2)
    values = study.intensities + 2 * np.outer(level, np.arange(30) < 5)
    study = with_columns(study, values, dose=level + 0.1 * rng.normal(size=60), who=np.arange(60) // 2)
    result = compare(study, None, outcome="dose", subject="who", arms=["opls_uv"], n_permutations=19)
    assert result.p == 0.05
    assert (result.folds[0].groupby(study.samples["who"]).nunique() == 1).all()


@pytest.mark.parametrize("asked", [{"group": "group"}, {"group": None, "outcome": "dose"}], ids=["groups", "quantity"])
def test_every_built_in_arm_finds_a_clear_signal(asked):
    study = three_groups() if asked["group"] else quantity()
    summary = compare(study, **asked, arms=[*ALL_OUTCOMES, "random_forest"], n_folds=3).summary
    assert (summary["q2"] > 0.25).all(), summary["q2"]


def test_models_take_raw_samples_and_give_the_users_labels():
    logged = gaussian_study(30, 30, 40, n_markers=6, shift=3)
    sheet = logged.samples.assign(group=np.repeat([7, 3], 30), age=np.arange(60) % 13 + 0.5)
    raw, is_new = 2**logged.intensities, np.arange(60) % 5 == 0
    result = compare(ms.Study(raw[~is_new], sheet[~is_new]), reference=7, covariates="age")
    new = ms.Study(raw[is_new].iloc[:, ::-1], sheet[is_new])
    for model in result.models.values():
        assert model.predict(new).tolist() == sheet["group"][is_new].tolist()
    lasso = result.models["lasso"]
    one = raw[is_new].assign(age=sheet["age"]).iloc[:1]
    pd.testing.assert_frame_equal(lasso.predict_proba(one), lasso.predict_proba(new).iloc[:1], check_index_type=False)
    assert list(lasso.classes_) == [7, 3]
    with pytest.raises(ms.InputError, match='"age"'):
        lasso.predict(raw)


def test_a_model_gives_its_training_samples_their_fitted_scores():
    study = ms.datasets.simulate_study(15, 15, 60, 6, missing=0.1)
    model = compare(study, arms=["opls_uv"]).models["opls_uv"]
    scores = pd.Series(model.transform(study)[:, 0], model.predict(study).index)
    np.testing.assert_allclose(scores[model.scores_.index], model.scores_["p1"], atol=1e-9)


def test_validate_and_compare_agree_on_the_positive_class():
    study = gaussian_study(n_markers=4)
    result = compare(study, reference="b", arms=["opls_uv"])
    alone = ms.validate(
        ms.OPLSDA(), study.intensities, study.samples["group"], reference="b", n_permutations=0, n_repeats=1
    )
    np.testing.assert_allclose(alone.predictions["predicted"], result.predictions["opls_uv"])
    assert alone.predictions.groupby("observed")["predicted"].mean().idxmax() == "a"


def test_an_arm_with_its_own_recipe_is_that_recipes_comparison():
    study, recipe = (
        ms.datasets.simulate_study(15, 15, 60, 6),
        ms.Recipe(normalisation="pqn", max_qc_cv=None, adjust_batch=False),
    )
    both = compare(study, arms={"plain": "opls_uv", "pqn": ms.Arm(ms.OPLSDA(), recipe=recipe)})
    alone = compare(study, arms=["opls_uv"], recipe=recipe)
    np.testing.assert_allclose(both.predictions["pqn"], alone.predictions["opls_uv"])
    assert both.selected["pqn"].sum() == alone.selected["opls_uv"].sum()
    assert not np.allclose(both.predictions["pqn"], both.predictions["plain"])


def test_folds_come_from_a_column_or_a_splitter():
    study = with_columns(gaussian_study(n_markers=4), site=np.tile([*"wxyz"], 10))
    by_site = compare(study, cv="site", arms=["ridge"], n_permutations=19)
    assert by_site.folds[0].tolist() == [0, 1, 2, 3] * 10
    assert by_site.evidence
    expected = [test.tolist() for _, test in StratifiedKFold(4).split(study.intensities, study.samples["group"])]
    folds = compare(study, cv=StratifiedKFold(4), arms=["ridge"]).folds[0]
    assert [np.flatnonzero(folds == fold).tolist() for fold in range(4)] == expected
    assert compare(study, cv=GroupKFold(2), arms=["ridge"]).folds[0].nunique() == 2


def test_a_classifier_without_probabilities_gets_the_q2_of_its_twin_with_them():
    arms = {"calls": RidgeClassifier(1e-6), "probabilities": LinearDiscriminantAnalysis()}  # the same direction
    summary = compare(gaussian_study(60, 60, 10, n_markers=2, shift=1), arms=arms).summary
    assert summary.loc["calls", "auc"] == pytest.approx(summary.loc["probabilities", "auc"])
    assert summary.loc["calls", "q2"] == pytest.approx(summary.loc["probabilities", "q2"], abs=0.05)


def test_a_best_method_is_named_only_if_it_beats_the_others():
    study = gaussian_study(40, 40, 400, n_markers=1, shift=6)
    assert compare(study, arms=["lasso", "ridge"]).best == "lasso"
    alike = compare(study, arms=["opls_uv", "ridge"])
    assert alike.best is None
    assert "No method is clearly the best" in " ".join(alike.headline)


def test_missing_visits_and_covariates_are_not_refused():
    study = gaussian_study(14, 14, 30, n_markers=6, shift=2)
    values = study.intensities + np.tile(np.random.default_rng(1).normal(0, 3, (14, 30)), (2, 1))
    study = with_columns(study, values, who=[*range(14)] * 2, period=["x", "y"] * 7 + ["y", "x"] * 7)
    result = compare(study.subset(values.index[2:]), subject="who", covariates="period", n_permutations=19)
    assert (result.evidence, len(result.values), len(result.predictions)) == (True, 26, 24)
    assert "AUC within pairs" in " ".join(result.headline)
    paired = study.subset(result.predictions.index)
    assert (result.models["opls_uv"].predict(paired) == paired.samples["group"]).all()


@dataclass(frozen=True)
class BayesArm(ms.Arm):
    def marker_columns(self, name, model):
        return [
            MarkerColumn(
                f"{name}_gap", "Gap of means", pd.Series(np.ptp(model.theta_, axis=0), model.feature_names_in_)
            )
        ]

    def describe(self, model):
        return f"Naive Bayes had {model.theta_.size} means."


def test_a_new_arm_is_one_class_and_one_line(monkeypatch, tmp_path):
    monkeypatch.setitem(builtin.BUILT_IN, "bayes", lambda settings: BayesArm(GaussianNB(), title="Naive Bayes"))
    result = compare(gaussian_study(n_markers=3), arms=["bayes", "ridge"])
    folder = ms.save(result, tmp_path / "out")
    assert "bayes" in result.summary.index
    assert result.markers["bayes_gap"].idxmax() < "m0003"
    assert "Naive Bayes had 100 means." in (folder / "methods.txt").read_text()
    assert "Naive Bayes" in (folder / "figures" / "q2.svg").read_text()


def test_an_interrupted_job_carries_on_from_its_checkpoint(tmp_path, monkeypatch):
    from metabostat.resampling.procedure import JointProcedure

    study, options = gaussian_study(n_markers=2), {"arms": ["opls_uv", "lasso"], "n_permutations": 5, "n_jobs": 1}
    run, calls = JointProcedure.run, []

    def counted(procedure, split):
        calls.append(split)
        if len(calls) == stop_at:
            raise KeyboardInterrupt
        return run(procedure, split)

    monkeypatch.setattr(JointProcedure, "run", counted)
    stop_at = 0
    whole, n_splits = compare(study, **options), len(calls)
    stop_at = n_splits + 10
    with pytest.raises(KeyboardInterrupt):
        compare(study, checkpoint=tmp_path, **options)
    resumed = compare(study, checkpoint=tmp_path, **options)
    assert len(calls) == 2 * n_splits + 1
    pd.testing.assert_frame_equal(resumed.summary, whole.summary, check_exact=True)
    other = compare(gaussian_study(seed=1), checkpoint=tmp_path, **options)
    assert not np.allclose(other.summary["q2"], whole.summary["q2"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": None}, "Name one column"),
        ({"outcome": "group"}, "Name one column"),
        ({"group": None, "outcome": "group"}, "must hold numbers"),
        ({"group": "dose"}, 'outcome="dose"'),
        ({"group": None, "outcome": "dose", "arms": {"mine": GaussianNB()}}, "is a classifier"),
        ({"arms": []}, "arms is empty"),
        ({"arms": ["laso"]}, '"lasso"'),
        ({"cv": "nowhere"}, '"nowhere" is not in the sample sheet'),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ms.InputError, match=message):
        compare(quantity(), extra_arms=None, **options)


def test_a_built_in_arm_keeps_the_preselection_that_it_is_given():
    study, arms = ms.datasets.simulate_study(n_features=40), {"ridge": ms.Arm("ridge", preselection=FDRHits())}
    result = ms.compare_methods(study, "group", arms=arms, n_permutations=0, n_repeats=1, n_folds=3)
    assert set(result.selected.query("ridge").index) == set(result.univariate.query("q < 0.05").index)
    assert "passed the FDR" in result.arm_sentences["ridge"]


def test_an_fdr_given_as_text_is_refused():
    with pytest.raises(ms.InputError, match="fdr must lie between 0 and 1"):
        ms.compare_methods(ms.datasets.simulate_study(n_features=40), "group", fdr="0.05")


def test_an_opls_da_of_three_groups_is_an_arm_without_an_apparent_q2():
    study = with_columns(gaussian_study(), group=np.arange(40) % 3)
    row = compare(study, arms={"own": ms.OPLSDA(1)}).summary.loc["own"]
    assert np.isfinite(row["q2"])
    assert np.isnan(row["q2_apparent"])  # ropls, whose way that is, has no such model
