"""R functions as arms."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import metabostat as ms
from metabostat.resampling import parallel
from tests.rscript import rscript
from tests.studies import gaussian_study

pytestmark = pytest.mark.r
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
QUICK = {"n_permutations": 0, "n_bootstraps": 0, "n_repeats": 1, "n_folds": 3}
PLAIN_R = """
source("{methods}")
x <- as.matrix(read.csv("values.csv", row.names = 1, check.names = FALSE))
sheet <- read.csv("folds.csv", row.names = 1)
y <- factor(sheet$group, c("b", "a"))
predicted <- numeric(nrow(x))
for (fold in unique(sheet$fold)) {{
  held <- sheet$fold == fold
  set.seed(0)
  predicted[held] <- predict_glmnet(fit_glmnet(x[!held, ], y[!held]), x[held, ])
}}
cat(sprintf("%.17g", predicted))
"""


@pytest.fixture(scope="module")
def methods():
    return ms.r.source(EXAMPLES / "r_arms.R")


def test_a_glmnet_arm_predicts_as_a_plain_r_script_on_the_saved_folds(methods, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = gaussian_study(n_markers=3)
    arm = ms.r.Classifier(methods.fit_glmnet, methods.predict_glmnet, methods.selected_glmnet)
    result = ms.compare_methods(study, "group", reference="b", arms={"glmnet": arm}, **QUICK)
    study.intensities.to_csv("values.csv")
    study.samples.assign(fold=result.folds[0]).to_csv("folds.csv")
    Path("plain.R").write_text(PLAIN_R.format(methods=(EXAMPLES / "r_arms.R").as_posix()))
    expected = np.array(rscript("plain.R").stdout.split(), dtype=float)
    np.testing.assert_allclose(result.predictions["glmnet"], expected, atol=1e-9)
    assert result.summary.loc["glmnet", "engine"] == result.engines["glmnet"] == "r"
    assert result.selected["glmnet"][:3].all()
    assert result.selected["glmnet"].sum() < 50
    assert "fitted in R 4" in result.arm_sentences["glmnet"]


def test_a_seeded_forest_is_the_same_in_workers_without_its_file_and_after_a_restart(tmp_path, monkeypatch):
    (file := tmp_path / "forest.R").write_text((EXAMPLES / "r_arms.R").read_text())
    methods, study = ms.r.source(file), gaussian_study(12, 12, 10, n_markers=3, shift=3)
    study = ms.Study(study.intensities, study.samples.assign(group=[*"zzzzzzyyyyyy", *"x" * 12]))
    arms = {"forest": ms.r.Classifier(methods.fit_forest, methods.predict_forest)}
    file.unlink()
    monkeypatch.setattr(parallel, "PROCESSES_REPAY", 0)
    monkeypatch.setattr(parallel, "PROCESSES_START", 0)
    here, in_workers = (ms.compare_methods(study, "group", arms=arms, n_jobs=n, **QUICK) for n in (1, 2))
    pd.testing.assert_frame_equal(here.validation["forest"].predictions, in_workers.validation["forest"].predictions)
    ms.r.restart()
    assert (pickle.loads(pickle.dumps(here.models["forest"])).predict(study) == study.samples["group"]).all()


def test_r_sees_the_users_levels_and_names():
    study = gaussian_study(n_markers=1, shift=5)
    study = ms.Study(study.intensities.rename(columns={"m0000": "1-β`x"}), study.samples)
    fit = 'function(x, y) tapply(x[, "1-β`x"], y, mean)'
    predict = 'function(means, x) { p <- plogis(x[, "1-β`x"] - mean(means)); cbind(b = p, a = 1 - p) }'
    arm = ms.r.Classifier(fit + '[c("a", "b")]', predict, 'function(model) "1-β`x"')
    result = ms.compare_methods(study, "group", arms={"mine": arm}, **QUICK)
    assert result.summary.loc["mine", "auc"] == 1
    assert list(result.selected.query("mine").index) == ["1-β`x"]


def test_a_regressor_is_least_squares():
    X = gaussian_study(n_features=4).intensities
    y = X.sum(axis=1) + np.sin(np.arange(40))
    model = ms.r.Regressor("function(x, y) lm.fit(cbind(1, x), y)", "function(m, x) cbind(1, x) %*% coef(m)")
    found = ms.validate(model, X, y, cv=4, n_permutations=0, n_repeats=1)
    expected = cross_val_predict(LinearRegression(), X, y, cv=PredefinedSplit(found.folds[0]))
    np.testing.assert_allclose(found.predictions["predicted"], expected)


@pytest.mark.parametrize(
    ("predict", "selected", "message"),
    [
        ("function(m, x) x[, 1]", None, "must give probabilities"),
        ("function(m, x) 0.5", None, "gave 1 values"),
        ("function(m, x) factor(x[, 1])", None, "gave a factor"),
        ("42", None, "must be a function"),
        (print, None, "must be an R function"),
        ("function(m, x) 0.5", "function(m) '(Intercept)'", "must give names of features"),
    ],
)
def test_a_wrong_answer_from_r_is_named(predict, selected, message):
    study = gaussian_study()
    with pytest.raises(ms.InputError, match=message):
        ms.r.Classifier("function(x, y) 1", predict, selected).fit(study.intensities, study.samples["group"]).predict(
            study.intensities
        )


def test_the_example_runs():
    summary = runpy.run_path(str(EXAMPLES / "r_arms.py"))["result"].summary
    assert (summary.loc[["ranger", "glmnet"], "auc"] > 0.75).all()


def test_a_result_reaches_r_as_data_frames():
    result = ms.compare_methods(gaussian_study(n_markers=3), "group", arms=["opls_uv"], **QUICK)
    assert set(ms.r.call("sapply", result, "class")) == {"data.frame"}
    pd.testing.assert_frame_equal(
        ms.r.call("getElement", result, "univariate")[["p", "q"]], result.univariate[["p", "q"]]
    )


@pytest.mark.parametrize(
    "answer",
    [
        "p",
        "cbind(s1 = p)",
        "cbind(`2 b` = p)",
        "cbind(`1 a` = 1 - p)",
        "data.frame(`1 a` = 1 - p)",
        "cbind(p, `1 a` = 1 - p)",
        "data.frame(`2 b` = p, `1 a` = 1 - p)",
        "cbind(`.pred_2 b` = p, `.pred_1 a` = 1 - p)",
    ],
)
def test_predicted_columns_are_matched_to_the_levels_by_name(answer):
    model = ms.r.Classifier("function(x, y) NULL", f"function(model, x) {{ p <- x[, 1]; {answer} }}")
    X = np.array([[0.1], [0.2], [0.9]])
    np.testing.assert_allclose(model.fit(X, ["1 a", "1 a", "2 b"]).predict_proba(X), np.hstack([1 - X, X]))


def test_columns_that_name_only_some_levels_are_refused():
    model = ms.r.Classifier("function(x, y) NULL", "function(model, x) cbind(c = x[, 1], u = 0, v = 1 - x[, 1])")
    with pytest.raises(ms.InputError, match="Name a column for each level"):
        model.fit([[0.1], [0.2], [0.9]], list("abc")).predict([[0.5], [0.6]])


def test_an_error_in_r_names_the_arm():
    arms = {"ridge": "ridge", "mine": ms.r.Classifier("function(x, y) stop('no luck')", "function(model, x) 0")}
    with pytest.raises(ms.r.RError, match=r'(?s)In the arm "mine": .*no luck'):
        ms.compare_methods(gaussian_study(), "group", arms=arms, **QUICK)
