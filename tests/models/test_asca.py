from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm

import metabostat as ms

FACTORS = {"a": list("xyz"), "b": [0, 1, 5]}
FORMULA = "y ~ C(a, Sum) * C(b, Sum)"


def simulated(effects=None, drop=(), **settings):
    settings = {"n_features": 6, "n_markers": 2} | settings
    study = ms.datasets.simulate_design(FACTORS, {"a": 2, "b": 2} if effects is None else effects, **settings)
    X = np.log(study.intensities).drop(index=study.samples.index[list(drop)])
    return X, study.samples.loc[X.index]


def anova(values, sheet, ss_type, formula=FORMULA):
    return anova_lm(ols(formula, sheet.assign(y=values)).fit(), typ=ss_type).drop("Intercept", errors="ignore")


@pytest.mark.parametrize("ss_type", [2, 3])
@pytest.mark.parametrize("drop", [(), (0, 1, 5, 14, 30, 31)])
def test_sums_of_squares_are_those_of_statsmodels(ss_type, drop):
    X, sheet = simulated(drop=drop)
    fitted = ms.ASCA("a", "b", ss_type=ss_type, n_permutations=0).fit(X, sheet)
    tables = [anova(X[name], sheet, ss_type) for name in X]
    np.testing.assert_allclose(fitted.table_["sum_of_squares"], sum(table["sum_sq"] for table in tables), rtol=1e-10)
    np.testing.assert_array_equal(fitted.table_["df"], tables[0]["df"])
    squares = sum(table["sum_sq"] / table["df"] for table in tables).to_numpy()
    np.testing.assert_allclose(fitted.table_["f"][:3], squares[:3] / squares[3], rtol=1e-10)
    assert drop or fitted.table_["share"].sum() == pytest.approx(1)


def test_each_feature_has_the_test_of_fit_features():
    X, sheet = simulated(gaps=0.1, drop=(0, 7))
    fitted = ms.ASCA("a", "b", n_permutations=0).fit(X, sheet)
    study = ms.Study(X, sheet, intensity_scale="ln")
    terms = ms.fit_features(study, "a * factor(b)", recipe=ms.Recipe(normalisation=None)).terms
    for found, (_, expected) in zip(fitted.features_.values(), terms.groupby("term", sort=False), strict=True):
        np.testing.assert_allclose(found.loc[X.columns, ["p", "q"]], expected[["p", "q"]], rtol=1e-8)


def each_alone(model, X, *arguments):
    """The pseudo-F of a table of one feature is that feature's own F."""
    return {name: model.fit(X[[name]], *arguments).table_["f"].dropna() for name in X}


@pytest.mark.filterwarnings("ignore:.*rank")
def test_an_empty_cell_gives_type_2_by_model_comparison():
    X, sheet = simulated(drop=range(4))
    fitted = ms.ASCA("a", "b", n_permutations=0).fit(X, sheet)
    left = {
        f: sum(ols(f"y ~ {f}", sheet.assign(y=X[n])).fit().ssr for n in X) for f in ("C(b)", "a + C(b)", "a * C(b)")
    }
    assert (fitted.ss_type_, fitted.table_.loc["a × b", "df"]) == (2, 3)
    np.testing.assert_allclose(fitted.table_.loc[["a", "a × b"], "sum_of_squares"], -np.diff(list(left.values())))
    with pytest.raises(ms.InputError, match="empty cells"):
        ms.ASCA("a", "b", ss_type=3).fit(X, sheet)


def test_balanced_scores_and_loadings_are_the_pca_of_the_level_means():
    X, sheet = simulated()
    fitted = ms.ASCA("a", "b", n_permutations=0).fit(X.iloc[::-1], sheet)
    effect = X.groupby(sheet["a"]).transform("mean") - X.mean()
    residual = X - X.groupby([sheet["a"], sheet["b"]]).transform("mean")
    _, sizes, axes = np.linalg.svd(effect)
    loadings = fitted.loadings_["a"]
    np.testing.assert_allclose(np.abs(axes[:2] @ loadings), np.eye(2), atol=1e-10)
    np.testing.assert_allclose(fitted.explained_["a"], sizes[:2] ** 2 / (sizes**2).sum())
    pd.testing.assert_frame_equal(fitted.effect_scores_["a"].loc[X.index], effect @ loadings)
    pd.testing.assert_frame_equal(fitted.scores_["a"].loc[X.index], (effect + residual) @ loadings)


def test_a_planted_interaction_is_found_with_its_features():
    study = ms.datasets.simulate_design()
    fitted = ms.ASCA("strain", ["dose", "time"], n_permutations=199).fit(np.log(study.intensities), study.samples)
    assert fitted.table_.loc["strain × dose", "p"] == 1 / 200
    assert (fitted.table_.loc[["strain × time", "dose × time"], "p"] > 0.05).all()
    assert (study.features.loc[fitted.features_["strain × dose"].index[:10], "effect"] == "strain × dose").all()


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_additive_data_show_no_interaction(gaps):
    hits = 0
    for seed in range(40):
        X, sheet = simulated({"a": 3, "b": 3}, (0, 9), n_features=30, n_markers=10, gaps=gaps, random_state=seed)
        X += 0.3 * np.random.default_rng(seed).normal(size=(len(X), 1))
        hits += ms.ASCA("a", "b", n_permutations=39, random_state=seed).fit(X, sheet).table_.loc["a × b", "p"] <= 0.05
    assert hits <= 6  # the 99.5% point of Binomial(40, 0.05)


def uneven(seed, n_features):
    """Cells of 3, 5 and 8, in which the smallest vary twice as much."""
    rng, a = np.random.default_rng(seed), np.repeat([0, 1, 2], [6, 10, 16])
    X = pd.DataFrame(rng.normal(size=(32, n_features)) * np.where(a == 0, 2, 1)[:, None])
    return X, pd.DataFrame({"a": a, "b": np.arange(32) % 2})


def test_a_small_cell_with_a_wide_spread_is_no_effect():
    fits = [ms.ASCA(["a", "b"], n_permutations=39, random_state=seed).fit(*uneven(seed, 200)) for seed in range(40)]
    for name in ("a", "a × b"):
        assert min(fitted.table_.loc[name, "f"] for fitted in fits) > 1.2
        assert sum(fitted.table_.loc[name, "p"] <= 0.05 for fitted in fits) <= 6  # the 99.5% point
        assert sum((fitted.features_[name]["q"] < 0.05).any() for fitted in fits) <= 6


def test_a_wide_spread_of_some_features_in_a_small_group_is_no_effect():
    sheet, effects, markers = pd.DataFrame({"a": np.repeat([0, 1], [8, 24])}), 0, 0
    for seed in range(20):
        X = np.random.default_rng(seed).normal(size=(32, 500))
        X[:8, :100] *= 3
        fitted = ms.ASCA("a", n_permutations=19, random_state=seed).fit(X, sheet)
        effects += fitted.table_.loc["a", "p"] <= 0.05
        markers += (fitted.features_["a"]["q"] <= 0.05).any()
    assert max(effects, markers) <= 4  # the 99.5% point of Binomial(20, 0.05)


def test_covariates_are_adjusted_for_as_in_statsmodels():
    X, sheet = simulated(drop=(0, 7))
    rng = np.random.default_rng(0)
    sheet = sheet.assign(age=rng.normal(size=len(X)), site=rng.integers(1, 4, len(X)))
    model = ms.ASCA("a", "b", covariates=["age", "site"], n_permutations=0)
    for name, found in each_alone(model, X, sheet).items():
        table = anova(X[name], sheet, 3, f"{FORMULA} + age + C(site)").drop(["age", "C(site)", "Residual"])
        np.testing.assert_allclose(found, table["F"], rtol=1e-8)
    with pytest.raises(ms.InputError, match="cannot be a covariate"):
        ms.ASCA("a", "b", covariates="a").fit(X, sheet)


def test_few_replicates_get_each_arrangement_once():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 30))).rename(index=str)
    splits = [np.isin(range(8), [0, *others]) for others in combinations(range(1, 8), 3)]
    fits = [ms.ASCA("a").fit(X, pd.DataFrame({"a": labels}, X.index)) for labels in splits]
    np.testing.assert_allclose(sorted(fit.table_.loc["a", "p"] for fit in fits), np.arange(1, 36) / 35)
    assert fits[0].table_.loc["a", "p_floor"] == pytest.approx(1 / 35)


def test_labels_are_shuffled_inside_the_batches():
    sheet = pd.DataFrame({"a": [0, 1] * 4, "site": np.repeat(list("pqrs"), 2)})
    X = np.random.default_rng(0).normal(size=(8, 30))
    fitted = ms.ASCA("a", covariates="site").fit(X, sheet)
    assert fitted.null_["a"].count() == 2**4 - 1


def crossover(seed=0, n_features=3, n_subjects=10):
    """Two treatments × four times in two groups of subjects, with variation from visit to visit."""
    sheet = pd.DataFrame(product(range(n_subjects), (0, 1), range(4)), columns=["subject", "treatment", "time"])
    sheet = sheet.assign(sex=sheet["subject"] // 2 % 2, period=(sheet["subject"] + sheet["treatment"]) % 2)
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n_subjects, 2, 4, n_features)).cumsum(axis=2)
    values += 2 * rng.normal(size=(n_subjects, 2, 1, n_features)) + rng.normal(size=(n_subjects, 1, 1, n_features))
    sheet = sheet.rename(index="s{:03d}".format)
    return pd.DataFrame(values.reshape(len(sheet), -1), sheet.index).add_prefix("m"), sheet


AOV = """
strata <- function(d) {
  for (name in c("subject", "treatment", "time", "sex", "period")) d[[name]] <- factor(d[[name]])
  fit <- aov(y ~ period + (sex + treatment + time)^2 + Error(subject / (treatment * time)), d)
  rows <- do.call(rbind, unname(lapply(summary(fit), function(s) data.frame(term = trimws(rownames(s[[1]])), s[[1]]))))
  rows[!is.na(rows$F.value) & rows$term != "period", c("term", "F.value")]
}
"""


@pytest.mark.r
def test_each_term_has_the_error_stratum_of_aov(tmp_path):
    (script := tmp_path / "aov.R").write_text(AOV)
    X, sheet = crossover(n_subjects=12)
    model = ms.ASCA(["sex", "treatment"], "time", covariates="period", n_permutations=0)
    for name, found in each_alone(model, X, sheet, sheet["subject"]).items():
        expected = ms.r.source(script).strata(sheet.assign(y=X[name]))
        assert len(expected) == 6
        for term, f in expected.to_numpy():
            assert found[term.replace(":", " × ")] == pytest.approx(f, rel=1e-9)


@pytest.mark.filterwarnings("ignore:.*rank")
def test_missing_visits_in_a_crossover_are_fitted_exactly():
    X, sheet = crossover(n_subjects=6)
    X = X.sample(frac=0.9, random_state=0)
    sheet = sheet.loc[X.index]
    found = each_alone(ms.ASCA("treatment", "time", n_permutations=0), X, sheet, sheet["subject"])
    lower = "y ~ C(subject) * (C(treatment) + C(time))"
    for name in X:
        fits = [ols(f, sheet.assign(y=X[name])).fit() for f in (lower, f"{lower} + C(treatment):C(time)")]
        assert found[name]["treatment × time"] == pytest.approx(anova_lm(*fits)["F"][1])


def test_a_null_crossover_with_missing_visits_keeps_its_rate():
    found = []
    for seed in range(40):
        X, sheet = crossover(seed, 60)
        X += 5 * np.sin(sheet[["time"]].to_numpy() * np.arange(60))
        X = X.sample(frac=0.85, random_state=seed)
        model = ms.ASCA("treatment", "time", n_permutations=19, random_state=seed)
        found.append(model.fit(X, sheet, sheet["subject"]).table_["p"] <= 0.05)
    counts = sum(found)
    assert counts["time"] == 40
    assert counts[["treatment", "treatment × time"]].max() <= 6  # the 99.5% point of Binomial(40, 0.05)


@settings(max_examples=10)
@given(st.integers(0, 999), st.floats(0.5, 1), st.sampled_from(["center", "uv"]))
def test_order_unit_and_scaling_change_no_p(seed, share, scaling):
    X, sheet = crossover(seed, 25, 6)
    X = X.sample(frac=share, random_state=seed)
    first, second = (
        ms.ASCA(["sex", "treatment"], "time", scaling=name, n_permutations=19).fit(table, sheet, sheet["subject"])
        for table, name in ((X, "center"), ((X * 1e3 + 5).iloc[::-1, ::-1], scaling))
    )
    pd.testing.assert_series_equal(first.table_["p"], second.table_["p"])


def test_shuffled_scores_are_likelihood_ratios_that_respect_the_subjects():
    X, sheet = crossover(n_features=200)
    X["m0"] += 12 * sheet["treatment"]
    fitted = ms.ASCA("treatment", "time", n_permutations=0).fit(X, sheet, sheet["subject"])
    scores = fitted.shuffled_scores("treatment", 99)
    assert scores.shape == (100, 200)
    assert scores.loc[0].idxmax() == "m0"
    assert scores.loc[0].drop("m0").mean() == pytest.approx(scores.loc[1:].mean(axis=None), rel=0.25)


def test_repeated_measures_are_tested_in_their_own_strata():
    X, sheet = simulated()
    sheet = sheet.assign(subject=sheet["a"] + (np.arange(36) % 4).astype(str))
    X += np.random.default_rng(0).normal(size=(12, 6))[pd.factorize(sheet["subject"])[0]]
    twice = pd.concat([X + 0.1, (X - 0.1).rename(index="{} again".format)])
    both = pd.concat([sheet, sheet.rename(index="{} again".format)])
    found = each_alone(ms.ASCA("a", "b", n_permutations=0), twice, both, both["subject"])
    for name in X:
        means = sheet.assign(y=X[name]).groupby(["subject", "a"], as_index=False)["y"].mean()
        between = anova(means["y"], means, 2, "y ~ a").loc["a", "F"]
        additive = ols("y ~ subject + C(b)", sheet.assign(y=X[name])).fit().ssr
        assert found[name]["a"] == pytest.approx(between)
        cells = X[name].groupby([sheet["a"], sheet["b"]]).transform("mean") - X[name].groupby(sheet["a"]).transform(
            "mean"
        )
        error = ((X[name] - X[name].groupby(sheet["subject"]).transform("mean") - cells) ** 2).sum()
        assert found[name]["a × b"] == pytest.approx((additive - error) / 4 / (error / 18))


@pytest.mark.filterwarnings("ignore:.*rank")
def test_a_baseline_copied_under_every_label_counts_once():
    X, sheet = simulated()
    later = sheet["b"] != 0
    X.loc[~later] = np.tile(X[~later][:4], (3, 1))
    effect = error = 0
    for name in X:
        once = sheet.assign(y=X[name])[~X.duplicated()]
        without, additive, full = (ols(f"y ~ {f}", once).fit() for f in ("C(b)", "a + C(b)", "a * C(b)"))
        effect, error = effect + (without.ssr - additive.ssr) / 2, error + full.scale
    assert ms.ASCA("a", "b", n_permutations=0).fit(X, sheet).table_.loc["a", "f"] == pytest.approx(effect / error)


def test_without_replicates_only_main_effects_are_fitted():
    fitted = ms.ASCA("a", "b", n_permutations=19).fit(*simulated(n_replicates=1))
    assert list(fitted.table_.index) == ["a", "b", "residual"]
    assert "Without replicates" in fitted.notes_[0]
