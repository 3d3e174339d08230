import numpy as np
import pandas as pd
import pytest
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm

import metabostat as ms
from metabostat.core import splits
from metabostat.core.factor_splits import shuffles_within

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


@pytest.mark.parametrize("ss_type", [2, 3])
def test_each_feature_is_tested_on_its_observed_values(ss_type):
    X, sheet = simulated(gaps=0.1)
    fitted = ms.ASCA("a", "b", ss_type=ss_type, n_permutations=0).fit(X, sheet)
    for name in X:
        found = [table.loc[name, "p"] for table in fitted.features_.values()]
        np.testing.assert_allclose(found, anova(X[name], sheet, ss_type)["PR(>F)"][:3], rtol=1e-8)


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
    for seed in range(100):
        X, sheet = simulated({"a": 3, "b": 3}, (0, 9), n_features=30, n_markers=10, gaps=gaps, random_state=seed)
        X += 0.3 * np.random.default_rng(seed).normal(size=(len(X), 1))
        hits += ms.ASCA("a", "b", n_permutations=39, random_state=seed).fit(X, sheet).table_.loc["a × b", "p"] <= 0.05
    assert hits <= 11  # the 99.5% point of Binomial(100, 0.05)


def uneven(seed, n_features):
    """Cells of 3, 5 and 8, in which the smallest vary twice as much."""
    rng, a = np.random.default_rng(seed), np.repeat([0, 1, 2], [6, 10, 16])
    X = pd.DataFrame(rng.normal(size=(32, n_features)) * np.where(a == 0, 2, 1)[:, None])
    return X, pd.DataFrame({"a": a, "b": np.arange(32) % 2})


def test_a_small_cell_with_a_wide_spread_is_no_effect():
    fits = [ms.ASCA(["a", "b"], n_permutations=39, random_state=seed).fit(*uneven(seed, 40)) for seed in range(100)]
    for name in ("a", "a × b"):
        assert sum(fitted.table_.loc[name, "p_pseudo_f"] <= 0.05 for fitted in fits) > 40
        assert sum(fitted.table_.loc[name, "p"] <= 0.05 for fitted in fits) <= 11
        assert sum((fitted.features_[name]["q"] < 0.05).any() for fitted in fits) <= 11


def test_the_test_for_unequal_spreads_is_a_plain_loop_over_the_same_shuffles():
    X, sheet = uneven(1, 50)
    cell = (2 * sheet["a"] + sheet["b"]).to_numpy()
    full, additive = (ols(f"y ~ {f}", sheet.assign(y=0.0)).exog for f in ("C(a) * C(b)", "C(a) + C(b)"))
    hat, reduced = (model @ np.linalg.pinv(model) for model in (full, additive))
    H, df = hat - reduced, np.bincount(cell) - 1

    def statistic(E):
        v = np.bincount(cell, ((E - hat @ E) ** 2).sum(axis=1)) / df
        expected = np.bincount(cell, H.diagonal()) * v
        return (((H @ E) ** 2).sum() - expected.sum()) / np.sqrt(v[cell] @ H**2 @ v[cell] + (expected**2 / df).sum())

    E = X.to_numpy() - reduced @ X.to_numpy()
    orders = shuffles_within(np.zeros(32, dtype=int), 199, splits.generator(0, "residuals (0, 1)", 0))
    expected = (1 + sum(statistic(E[np.argsort(order)]) >= statistic(E) for order in orders)) / 200
    fitted = ms.ASCA(["a", "b"], n_permutations=199).fit(*(part.rename(index="{:02d}".format) for part in (X, sheet)))
    assert fitted.table_.loc["a × b", "p_unequal_spreads"] == pytest.approx(expected)


def test_repeated_measures_are_tested_in_their_own_strata():
    X, sheet = simulated()
    sheet = sheet.assign(subject=sheet["a"] + (np.arange(36) % 4).astype(str))
    X += np.random.default_rng(0).normal(size=(12, 6))[pd.factorize(sheet["subject"])[0]]
    twice = pd.concat([X + 0.1, (X - 0.1).rename(index="{} again".format)])
    both = pd.concat([sheet, sheet.rename(index="{} again".format)])
    fitted = ms.ASCA("a", "b", n_permutations=0).fit(twice, both, both["subject"])
    for name in X:
        means = sheet.assign(y=X[name]).groupby(["subject", "a"], as_index=False)["y"].mean()
        between = anova(means["y"], means, 2, "y ~ a").loc["a", "PR(>F)"]
        additive = ols("y ~ subject + C(b)", sheet.assign(y=X[name])).fit().ssr
        assert fitted.features_["a"].loc[name, "p"] == pytest.approx(between)
        cells = X[name].groupby([sheet["a"], sheet["b"]]).transform("mean") - X[name].groupby(sheet["a"]).transform(
            "mean"
        )
        error = ((X[name] - X[name].groupby(sheet["subject"]).transform("mean") - cells) ** 2).sum()
        assert fitted.features_["a × b"].loc[name, "f"] == pytest.approx((additive - error) / 4 / (error / 18))


def test_a_baseline_copied_under_every_label_leaves_the_factor_a_test():
    X, sheet = simulated()
    later = sheet["b"] != 0
    X.loc[~later] = np.tile(X[~later][:4], (3, 1))
    fitted = ms.ASCA("a", "b", n_permutations=0).fit(X, sheet)
    for name in X:
        expected = anova(X.loc[later, name], sheet[later].astype({"b": int}), 2)["PR(>F)"].iloc[0]
        assert fitted.features_["a"].loc[name, "p"] == pytest.approx(expected)


def test_without_replicates_only_main_effects_are_fitted():
    fitted = ms.ASCA("a", "b", n_permutations=19).fit(*simulated(n_replicates=1))
    assert list(fitted.table_.index) == ["a", "b", "residual"]
    assert "Without replicates" in fitted.notes_[0]
