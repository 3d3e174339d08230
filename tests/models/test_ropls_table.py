import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from metabostat.models.ropls.rules import r_shuffles
from tests.ropls_cases import CASES, difference, inputs, load, signs_like

COMPONENTS = {"R2X": "r2x", "R2X(cum)": "r2x_cum", "R2Y": "r2y", "R2Y(cum)": "r2y_cum", "Iter.": "passes"}
COMPONENTS |= {"Q2": "q2_ropls", "Q2(cum)": "q2_ropls_cum"}
SUMMARY = {"R2X(cum)": "r2x", "R2Y(cum)": "r2y", "Q2(cum)": "q2_ropls", "RMSEE": "rmsee", "RMSEP": "rmsep"}
SUMMARY |= {"pre": "n_predictive", "ort": "n_orthogonal", "pR2Y": "p_r2y_ropls", "pQ2": "p_q2_ropls"}
SUMMARY |= {"sim": "similarity"}


def slots(table, run):
    found = {"xMeanVn": table.features["center"], "xSdVn": table.features["scale"]}
    if table.kind == "PCA":
        by_svd = not table.components["passes"].any()
        signs = signs_like(table.loadings, run["loadingMN"]) if by_svd else 1
        found |= {"scoreMN": table.scores * signs, "loadingMN": table.loadings * signs}
        return found | {"pcaVarVn": table.components["variance"]}
    for slot, values in {"Score": table.scores, "Loading": table.loadings, "Weight": table.weights}.items():
        found |= {f"{slot.lower()}MN": values.filter(like="p"), f"ortho{slot}MN": values.filter(like="o")}
    found |= {"cMN": table.y_loadings.filter(like="p"), "uMN": table.y_scores, "weightStarMN": table.rotations}
    found |= {"yMeanVn": table.responses["center"], "ySdVn": table.responses["scale"]}
    found |= {"vipVn": table.features["vip"], "orthoVipVn": table.features.get("orthogonal_vip")}
    found |= {"coefficientMN": table.coefficients, "yPreMN": table.fitted[table.responses.index]}
    found |= {"subsetVi": table.predicted.index.get_indexer(table.fitted.index) + 1}
    return found | {"yTesMN": table.predicted.drop(table.fitted.index)[table.responses.index]}


def differences(name):
    run, X, y, settings = load(name)
    table = ms.ropls_table(X, y, **settings)
    assert (table.kind, table.has_model) == (run["typeC"], not run["empty"])
    if run["empty"]:
        return {"components": table.summary["n_predictive"].item()}
    ours = slots(table, run)
    keys = [key for key in run if key[-2:] in ("MN", "Vn", "Vi") and key not in ("coMN", "permMN")]
    found = {key: difference(ours[key], run[key]) for key in keys}
    if "coMN" in run:  # rounding noise on complete data
        found["coMN"] = np.abs(table.y_loadings.filter(like="o").to_numpy() - run["coMN"]).max()
    components, summary = run["unrounded"]["modelDF"], run["unrounded"]["summaryDF"]
    assert list(table.components.index) == components.pop("rows")
    if "Signif." in components:
        assert list(table.components["significance"].dropna()) == list(filter(None, components.pop("Signif.")))
    del summary["rows"]
    found |= {f"model {key}": difference(table.components[COMPONENTS[key]], components[key]) for key in components}
    found |= {f"summary {key}": difference(table.summary[SUMMARY[key]], summary[key]) for key in summary}
    for key, values in run.get("permMN", {}).items():
        column = table.permutations[SUMMARY[key]]
        found[f"permutations {key}"] = difference(column if key == "sim" else [f"{v:.3g}" for v in column], values)
    if y is not None:
        shown = {
            "fitted": table.fitted,
            "predict_all": table.predicted,
            "tested": table.predicted.drop(table.fitted.index),
        }
        for key in shown.keys() & run.keys():
            if table.kind.endswith("DA"):
                assert list(shown[key]["class"]) == run[key]
            else:
                found[key] = difference(shown[key], run[key])
    return found


def test_all_recorded_cases_are_listed():
    assert len(CASES) == 56


@pytest.mark.parametrize("name", CASES)
def test_recorded_case_is_reproduced(name):
    assert {key: value for key, value in differences(name).items() if not value < 1e-8} == {}


def test_shuffles_are_those_of_r():
    run = load("two_class_oplsda_1_perm20")[0]
    for expected, found in zip(run["permutations"], r_shuffles(run["seed"], 40), strict=False):
        assert list(found + 1) == expected


@pytest.mark.realdata
@pytest.mark.parametrize(
    ("settings", "theirs", "leak_free"),
    [
        ({"n_orthogonal": 2}, 0.602, 0.591),
        ({"n_components": 3}, 0.584, 0.591),
        ({"n_components": 5, "scaling": "pareto"}, 0.470, 0.586),
    ],
)
def test_leak_free_q2_stands_beside_that_of_ropls(settings, theirs, leak_free):
    X, sheet = inputs("sacurine")
    summary = ms.ropls_table(X, sheet["gender"], **settings).summary.iloc[0]
    assert summary[["q2_ropls", "q2_leak_free"]].tolist() == pytest.approx([theirs, leak_free], abs=5e-4)


def test_centring_before_the_folds_flatters_noise_and_the_leak_free_q2_does_not():
    rng = np.random.default_rng(0)
    tables = [ms.ropls_table(rng.normal(size=(6, 500)), list("aaabbb"), n_orthogonal=1, cv=6) for _ in range(20)]
    median = pd.concat([table.summary for table in tables]).median()
    assert median["q2_ropls"] > 0.5
    assert median["q2_leak_free"] < 0


def test_leak_free_q2_keeps_subjects_together():
    rng = np.random.default_rng(1)
    subjects = np.repeat(np.arange(16), 3)
    X = rng.normal(size=(16, 300))[subjects] + rng.normal(0, 0.1, (48, 300))
    summary = ms.ropls_table(X, np.where(subjects < 8, "a", "b"), n_components=2, subject=subjects).summary.iloc[0]
    assert summary["q2_ropls"] > 0.9
    assert summary["q2_leak_free"] < 0.2


def test_outlier_distances_follow_from_the_recorded_components():
    run, X, y, settings = load("missing_oplsda_2")
    T = np.c_[run["scoreMN"], np.array(run["orthoScoreMN"])[:, 0]]
    P = np.c_[run["loadingMN"], np.array(run["orthoLoadingMN"])[:, 0]]
    distance = np.sqrt((((X - run["xMeanVn"]) / run["xSdVn"] - T @ P.T) ** 2).sum(axis=1))
    z = distance ** (2 / 3)
    found = ms.ropls_table(X, y, **settings).outliers
    assert difference(found["score_distance"], [np.sqrt(t @ np.linalg.solve(np.cov(T.T), t)) for t in T]) < 1e-10
    assert difference(found["orthogonal_distance"], distance) < 1e-10
    first = found.iloc[0]
    assert first["score_limit"] == pytest.approx(2.716, abs=5e-4)
    assert first["orthogonal_limit"] == pytest.approx((z.mean() + 1.959964 * z.std()) ** 1.5)
    # qf(0.95, 2, 38) is 3.244818
    assert first["ellipse_x"] ** 2 == pytest.approx(T[:, 0].var(ddof=1) * 2 * 39 * 1599 / (1600 * 38) * 3.244818)


def test_no_model_is_a_result_that_says_why():
    _, X, y, settings = load("two_class_random_oplsda_auto_empty")
    table = ms.ropls_table(X, y, **settings)
    assert 'no model, because "p1" is not significant' in repr(table)
    assert table.components["q2_leak_free"].notna().all()


def test_dropped_features_are_listed_and_change_nothing():
    run, X, y, settings = load("two_class_oplsda_2_standard")
    table = ms.ropls_table(X.assign(**{"<b>": 3.0, "tiny": X["M01"] * 1e-13}), y, **settings)
    assert list(table.features.index[table.features["dropped"]]) == ["<b>", "tiny"]
    assert difference(table.features["vip"].dropna(), run["vipVn"]) < 1e-10
    assert "&lt;b&gt;" in table._repr_html_()


def test_components_past_the_rank_are_capped_and_recorded():
    X, sheet = inputs("two_class")
    for y in (None, sheet[["group"]]):
        table = ms.ropls_table(X.iloc[:, [0, 1, 0, 1]], y, n_components=4)
        assert table.summary["n_predictive"].item() == 2
        assert "Only 2 of 4" in table.notes[0]


def test_a_categorical_keeps_its_level_order_and_loses_unused_levels():
    run, X, y, settings = load("two_class_oplsda_2_standard")
    table = ms.ropls_table(X, y.astype(pd.CategoricalDtype(["control", "unused", "case"])), **settings)
    assert difference(-table.scores["p1"], run["scoreMN"]) < 1e-10
    assert list(table.fitted["class"]) == run["fitted"]


def test_a_feature_seen_in_one_fold_does_not_inflate_q2():
    _, X, y, _ = load("two_class_plsda_auto")
    patchy = X.assign(M01=X["M01"].where(np.arange(40) % 7 == 0))
    found, without = (ms.ropls_table(x, y, n_components=1).summary for x in (patchy, X.drop(columns="M01")))
    # No fold can use it for its held-out rows, so Q2 is that of the other features. ropls reports about twice that.
    assert found["q2_ropls"].item() == pytest.approx(without["q2_ropls"].item(), abs=0.02)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_orthogonal": 1}, "two classes or one response"),
        ({"n_components": 31}, "cannot give 31"),
        ({"cv": 1}, "at least 2"),
        ({"cv": "seven"}, "number of folds"),
        ({"subset": ["nobody"]}, "nobody"),
        ({"subset": "odd", "n_permutations": 5}, "without a subset"),
        ({"scaling": "standard"}, "'uv'"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    X, sheet = inputs("three_class")
    with pytest.raises(ms.InputError, match=message):
        ms.ropls_table(X, sheet["group"], **settings)
