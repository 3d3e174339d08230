import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import metabostat as ms

RUNS = json.loads((Path(__file__).parents[1] / "reference/omicspls/o2m.json").read_text())["runs"]
PARTS = {
    "scores_": "Tt",
    "loadings_": "W.",
    "y_scores_": "U",
    "y_loadings_": "C.",
    "orthogonal_scores_": "T_Yosc",
    "orthogonal_loadings_": "P_Yosc.",
    "y_orthogonal_scores_": "U_Xosc",
    "y_orthogonal_loadings_": "P_Xosc.",
}


def blocks(seed, n_joint=2, n_x_own=1, n=100):
    rng = np.random.default_rng(seed)
    joint = rng.normal(size=(n, n_joint))
    latent = (np.hstack([joint, 2 * rng.normal(size=(n, n_x_own))]), joint)
    return [
        each @ rng.normal(size=(each.shape[1], p)) + rng.normal(size=(n, p))
        for each, p in zip(latent, (20, 15), strict=True)
    ]


@pytest.mark.parametrize("run", RUNS, ids=lambda run: str(run["counts"]))
def test_it_equals_omicspls(run):
    X, Y = np.array(run["X"]), np.array(run["Y"])
    model = ms.O2PLS(*run["counts"]).fit(X, Y)
    assert [model.n_components_, model.n_x_orthogonal_, model.n_y_orthogonal_] == run["counts"]
    for ours, theirs in PARTS.items():
        if (found := getattr(model, ours).to_numpy()).size:  # OmicsPLS has a column of zeros for no component
            assert_allclose(found * np.sign((found * run[theirs]).sum(axis=0)), run[theirs], atol=1e-8)
    expected = [[run["R2Xcorr"], run["R2X_YO"]], [run["R2Ycorr"], run["R2Y_XO"]]]
    assert_allclose(model.variation_[["joint", "own"]], expected, atol=1e-8)
    assert_allclose((model.predict(X) - Y.mean(axis=0)) / Y.std(axis=0, ddof=1), run["Y_hat"], atol=1e-8)


def test_held_out_samples_mostly_choose_the_planted_counts():
    models = [ms.O2PLS(max_components=3, max_orthogonal=2).fit(*blocks(seed)) for seed in range(5)]
    assert sum(model.n_components_ == 2 and model.n_x_orthogonal_ > 0 for model in models) >= 4


def test_q2_is_that_of_refitting_without_each_fold():
    (X, Y), folds = blocks(0), np.arange(100) % 4
    q2 = ms.O2PLS(2, None, 0, scaling="center", cv=folds).fit(X, Y).q2_curve_.loc[(2, 1, 0), "q2y"]
    press = total = 0
    for held in (folds == fold for fold in range(4)):
        press += np.sum((Y[held] - ms.O2PLS(2, 1, 0, scaling="center").fit(X[~held], Y[~held]).predict(X[held])) ** 2)
        total += np.sum((Y[held] - Y[~held].mean(axis=0)) ** 2)
    assert q2 == pytest.approx(1 - press / total)


def test_unrelated_blocks_are_said_to_be():
    model = ms.O2PLS(max_components=2, max_orthogonal=1).fit(blocks(0)[0], blocks(1)[1])
    assert "chance" in model.notes_[0]


def test_rows_are_matched_by_id_and_the_model_is_saved(tmp_path):
    X, Y = (pd.DataFrame(block).rename(index=str).add_prefix("f") for block in blocks(0))
    model = ms.O2PLS(2, 1, 0).fit(X, Y[::-1])
    assert_allclose(model.y_scores_, ms.O2PLS(2, 1, 0).fit(X, Y).y_scores_)
    assert (ms.save(model, tmp_path) / "tables/variation.csv").is_file()
    with pytest.raises(ms.InputError, match="do not covary"):
        ms.O2PLS().fit(X, Y * 0)
