"""Models and tables that were made by themselves are drawn and saved like a workflow's results."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.patches import Ellipse
from sklearn.pipeline import make_pipeline

import metabostat as ms
from tests.reports import assert_shows, draw, page_table, saved_table, several
from tests.studies import gaussian_study

RNG = np.random.default_rng(0)
Y = pd.Series(np.repeat(["a", "b"], 10), [f"s{number}" for number in range(20)])
X = pd.DataFrame(RNG.normal(size=(20, 8)) + np.outer(Y == "b", [3, 2, 0, 0, 0, 0, 0, 0]), Y.index, list("ABCDEFGH"))
FACTORS = pd.DataFrame({"g": Y, "t": ["x", "y"] * 10})
MODELS = {
    "pca": (lambda: ms.PCA(2).fit(X), {"fitted_scores", "loadings"}),
    "opls": (lambda: ms.OPLS(0).fit(X, X["A"]), {"fitted_scores", "loadings", "vip", "s_plot"}),
    "lasso": (
        lambda: make_pipeline(ms.LassoLogistic(engine="native")).fit(X, Y),
        {"coefficients", "lasso_path"},
    ),
    "ropls": (lambda: ms.ropls_table(X, Y, n_components=2, n_permutations=0), {"fitted_scores", "loadings", "vip"}),
    "structured": (
        lambda: ms.StructuredPLS(["g", "t"], n_components=2).fit(X, FACTORS),
        {"fitted_scores", "loadings", "vip"},
    ),
    "asca": (lambda: ms.ASCA(["g", "t"], n_permutations=9).fit(X, FACTORS), {"asca_1", "asca_2", "asca_3"}),
    "arm": (lambda: several().models["lasso"], {"coefficients", "lasso_path"}),
    "classes": (
        lambda: ms.validate(ms.PLSDA(1), X, Y, n_permutations=19, n_repeats=1, n_jobs=1),
        {"roc", "confusion", "opls_scores", "permutation_null"},
    ),
    "quantities": (
        lambda: ms.validate(ms.PLS(1), X, X[["A", "B"]], n_permutations=0, n_repeats=1, n_jobs=1),
        {"predicted", "predicted_2"},
    ),
    "vip_test": (lambda: ms.vip_test(ms.PLSDA(1), X, Y, n_permutations=19, n_jobs=1), {"volcano"}),
    "stability": (lambda: ms.stability_selection(ms.LassoLogistic(), X, Y, n_jobs=1), {"selection_frequency"}),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_saved_with_the_figures_that_apply(name, tmp_path):
    fit, figures = MODELS[name]
    ms.save(fit(), tmp_path)
    assert {path.stem for path in tmp_path.glob("figures/*.svg")} == figures


def test_a_saved_model_holds_its_own_numbers_and_says_that_it_is_not_validated(tmp_path):
    model = ms.PLSDA(2).fit(X, Y)
    ms.save(model, tmp_path)
    np.testing.assert_array_equal(saved_table(tmp_path, "scores"), model.scores_)
    assert page_table(tmp_path, "features").index.tolist() == model.vip_.sort_values(ascending=False).index.tolist()
    assert "looks good even in noise" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(ms.InputError, match="PLS-DA has not been fitted"):
        ms.save(ms.PLSDA(2), tmp_path)


def test_an_opls_score_plot_has_the_predictive_and_the_orthogonal_score():
    model = ms.OPLSDA(1).fit(X, Y)
    ax = draw("fitted_scores", model, labels=Y.iloc[::-1])
    assert_shows(ax, model.scores_["p1"], model.orthogonal_scores_["o1"])
    np.testing.assert_array_equal(ax.collections[1].get_offsets()[:, 0], model.scores_.loc[Y == "b", "p1"])


def test_the_s_plot_of_a_uv_model_has_the_covariances_of_pareto_scaled_features():
    model = ms.OPLSDA(1).fit(X, Y)
    covariances = (X / np.sqrt(X.std())).apply(model.scores_["p1"].cov)
    drawn = np.vstack([each.get_offsets() for each in draw("s_plot", model).collections])
    np.testing.assert_allclose(np.sort(drawn[:, 0]), np.sort(covariances))


def test_a_ropls_table_has_class_colours_and_a_permutation_plot():
    table = ms.ropls_table(X, Y, n_components=2, n_permutations=10)
    np.testing.assert_array_equal(draw("fitted_scores", table).collections[1].get_offsets(), table.scores[Y == "b"])
    ax, rows = draw("permutations", table), table.permutations
    correlation = (2 * rows["similarity"] - 1).abs()  # of two classes of one size
    np.testing.assert_allclose(ax.collections[0].get_offsets(), np.c_[correlation, rows["q2_ropls"]], atol=1e-12)
    on_the_line = np.interp([correlation[1:].mean(), 1], *ax.lines[1].get_data())
    np.testing.assert_allclose(on_the_line, [rows["r2y"][1:].mean(), rows["r2y"][0]])


def test_a_class_ellipse_holds_95_percent_of_its_class():
    labels = np.repeat(["a", "b"], 2000)
    values = RNG.normal(size=(4000, 2)) @ [[3, 1], [0, 1]]
    values[labels == "b"] = values[labels == "b"] @ [[0, 1], [-2, 0]] + 5
    model = ms.PCA(2).fit(values)
    ellipses = [patch for patch in draw("fitted_scores", model, labels=labels).patches if isinstance(patch, Ellipse)]
    for ellipse, level in zip(ellipses, "ab", strict=True):
        on_unit_circle = ellipse.get_patch_transform().inverted().transform(model.scores_[labels == level])
        assert np.mean(np.hypot(*on_unit_circle.T) <= 1) == pytest.approx(0.95, abs=0.015)  # 3 standard errors


def test_a_table_of_tests_has_a_volcano_and_an_answer(tmp_path):
    study = gaussian_study(10, 10, 12)
    study.intensities.iloc[10:, 0] *= 50
    table = ms.univariate_tests(study, "group")
    measure = "log2_fold_change" if table["log2_fold_change"].notna().any() else "effect_size"
    assert_shows(draw("volcano", table), table[measure], -np.log10(table["p"]))
    ms.save(table, tmp_path)
    assert f"Of 12 features, {(table['q'] < 0.05).sum()} ha" in (tmp_path / "report.html").read_text("utf-8")
    assert f"Higher in &#34;{table['higher_in'].iloc[0]}&#34;" in (tmp_path / "report.html").read_text("utf-8")
    assert page_table(tmp_path, "table").index[0] == table.index[0]
    ms.save(table.head(3), tmp_path)
    assert "This table holds 3 of the 12 features" in (tmp_path / "report.html").read_text("utf-8")
    plain = pd.DataFrame({"feature": list("abc"), "estimate": [2, -1, 0], "p": [1e-4, 0.1, 1], "q": [3e-4, 0.15, 1]})
    assert_shows(ax := draw("volcano", plain), plain["estimate"], [4, 1, 0])
    assert [text.get_text() for text in ax.texts if text.get_text()] == ["a"]
    with pytest.raises(ms.InputError, match='needs the columns "p", "q"'):
        draw("volcano", X)
