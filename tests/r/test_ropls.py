"""The ropls engine, against the real package."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import metabostat as ms
from metabostat import r
from metabostat.r import ropls
from tests.ropls_cases import CASES, MODELS, difference, estimator_differences, inputs, load, signs_like, stops_early

KINDS = [ms.PCA, ms.PLS, ms.PLSDA, ms.OPLS, ms.OPLSDA]


def script_differences(name):
    run, X, y, settings = load(name)
    settings |= {"subset": run["args"]["subset"], "algorithm": run["args"]["algoC"], "seed": settings["random_state"]}
    del settings["random_state"]
    found = ropls.run(X.to_numpy(), None if y is None else y.to_numpy(), **settings)
    assert (found["kind"][0], found["empty"][0]) == (run["typeC"], run["empty"])
    if run["typeC"] == "PCA":
        signs = signs_like(found["loadingMN"], run["loadingMN"])
        found |= {key: found[key] * signs for key in ("scoreMN", "loadingMN")}
    keys = [key for key in run if key[-2:] in ("MN", "Vn", "Vi") and key not in ("coMN", "permMN")]
    gaps = {key: difference(found[key], run[key]) for key in keys}
    if "permMN" in run:
        gaps["permMN"] = difference(found["permMN"].T, list(run["permMN"].values()))
    for table in {"modelDF", "summaryDF"} & run.keys():
        gaps |= {key: difference(found[table][key], run[table][key]) for key in run[table].keys() - {"rows", "Signif."}}
    return gaps


def assert_same_attributes(theirs, ours):
    assert vars(theirs).keys() - vars(ours).keys() == {"r_object_"}
    assert (theirs.engine_, ours.engine_) == ("r", "native")
    for name, expected in vars(ours).items():
        if isinstance(expected, pd.Series) and not pd.api.types.is_numeric_dtype(expected):
            pd.testing.assert_series_equal(getattr(theirs, name), expected)
        elif isinstance(expected, pd.Series | pd.DataFrame):
            assert all(a.equals(b) for a, b in zip(getattr(theirs, name).axes, expected.axes, strict=True)), name
            assert not expected.size or difference(getattr(theirs, name), expected) < 1e-8, name
        elif isinstance(expected, float | int):
            assert getattr(theirs, name) == pytest.approx(expected, abs=1e-8), name


@pytest.mark.ropls
@pytest.mark.parametrize("name", CASES)
def test_script_repeats_the_recorded_run(name):
    assert {key: value for key, value in script_differences(name).items() if not value < 1e-10} == {}


@pytest.mark.ropls
@pytest.mark.parametrize("name", MODELS)
def test_estimator_repeats_the_recorded_model(name):
    # NIPALS PCA stops at 1e-6. The estimator starts it from another column, and gives complete data to SVD.
    tolerance = 1e-5 if "pca" in name and stops_early(name) else 1e-10
    assert {key: value for key, value in estimator_differences(name, "r").items() if not value < tolerance} == {}


@pytest.mark.ropls
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scaling", ["uv", "none", "vast"])
def test_engines_agree_with_constant_twin_and_oddly_named_features(kind, scaling):
    X, sheet = inputs("two_class")
    X = X.assign(**{"flat": 2.0, 'β "); stop("': X["M01"]}).iloc[:, ::-1]
    y = (sheet["group"] == "case").astype(int)
    theirs, ours = (kind(scaling=scaling, engine=engine).fit(X, y) for engine in ("r", "native"))
    assert_same_attributes(theirs, ours)
    assert difference(theirs.transform(X.iloc[:, ::-1]), ours.transform(X)) < 1e-8


@pytest.mark.ropls
@pytest.mark.parametrize(
    ("model", "column", "rows"),
    [
        (ms.OPLSDA(), "random_group", 40),
        (ms.OPLSDA(0), "group", 40),
        (ms.OPLSDA(1), "group", 6),
        (ms.PLSDA(9), "group", 6),
    ],
    ids=["no signal", "no orthogonal component", "fewer rows than folds", "past the rank"],
)
def test_there_is_a_model_where_ropls_alone_gives_none(model, column, rows):
    X, sheet = inputs("two_class")
    y = sheet[column].astype("category").cat.add_categories("unused")
    assert_same_attributes(type(model)(**model.get_params() | {"engine": "r"}).fit(X[:rows], y), model.fit(X[:rows], y))


@pytest.mark.ropls
def test_pca_works_when_the_first_two_features_are_never_observed_together():
    X = inputs("two_class")[0].copy()
    X.iloc[:20, 0] = X.iloc[20:, 1] = np.nan
    assert difference(ms.PCA(2, engine="r").fit(X).loadings_, ms.PCA(2).fit(X).loadings_) < 1e-5


@pytest.mark.ropls
def test_features_that_ropls_would_drop_are_named():
    X, sheet = inputs("two_class")
    with pytest.raises(ms.InputError, match='would drop "tiny"'):
        ms.PLSDA(1, engine="r").fit(X.assign(tiny=X["M01"] * 1e-13), sheet["group"])


@pytest.mark.ropls
def test_the_r_object_has_the_labels_and_nothing_else_is_left_behind(tmp_path, capfd):
    X, sheet = inputs("two_class_missing")
    folder = r.call("setwd", tmp_path)
    r.call("set.seed", 1)
    expected = r.call("runif", 1)
    r.call("set.seed", 1)
    model = pickle.loads(pickle.dumps(ms.OPLSDA(1, engine="r").fit(X, sheet["group"])))
    r.call("setwd", folder)
    assert r.call("runif", 1) == expected
    assert (list(tmp_path.iterdir()), r.call("sink.number"), r.call("grDevices::dev.list")) == ([], 0, None)
    assert capfd.readouterr() == ("", "")
    assert_allclose(r.call("ropls::getVipVn", model.r_object_)[X.columns], model.vip_)


@pytest.mark.ropls
def test_table_follows_ropls_on_gaps_in_several_responses():
    X, sheet = inputs("three_class")
    Y = sheet[["y1", "y2"]].mask(np.eye(45, 2, dtype=bool))
    theirs, ours = ropls.run(X.to_numpy(), Y.to_numpy(), n_components=2), ms.ropls_table(X, Y, n_components=2)
    assert difference(ours.coefficients, theirs["coefficientMN"]) < 1e-8
    for column, key in (("q2_ropls", "Q2(cum)"), ("r2y", "R2Y(cum)"), ("rmsee", "RMSEE")):
        assert float(f"{ours.summary[column].item():.3g}") == theirs["summaryDF"][key][0]


@pytest.mark.parametrize("kind", KINDS)
def test_without_r_the_error_gives_the_install_line(kind, monkeypatch, tmp_path):
    monkeypatch.setenv("R_HOME", str(tmp_path / "absent"))
    with pytest.raises(r.RUnavailableError, match=r'BiocManager::install\("ropls"\)'):
        kind(1, engine="r").fit(np.eye(4), [0, 0, 1, 1])
