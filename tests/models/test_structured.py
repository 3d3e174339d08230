import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.impute import KNNImputer
from sklearn.model_selection import KFold, cross_val_score

import metabostat as ms
from metabostat.models.structured.coding import CODINGS
from tests.plain_pls import inner_errors

STUDY = ms.datasets.simulate_design(n_replicates=2, n_features=45)
X, SHEET = np.log2(STUDY.intensities), STUDY.samples
Y = np.column_stack([pd.get_dummies(SHEET["strain"]), SHEET["dose"] / 0.6, SHEET["time"] / 60]).astype(float)


def model(**settings):
    return ms.StructuredPLS(["strain"], ["dose", "time"], **settings)


@pytest.mark.parametrize("scaling", ["center", "uv"])
def test_it_is_converged_nipals(scaling):
    scaled = (X - X.mean()) / (X.std() if scaling == "uv" else 1)
    ours = model(n_components=6, scaling=scaling).fit(X, SHEET)
    theirs = PLSRegression(6, scale=False, tol=1e-26, max_iter=100_000).fit(scaled, Y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.predict(scaled), atol=1e-8)
    np.testing.assert_allclose(X @ ours.coef_ + ours.intercept_, theirs.predict(scaled), atol=1e-8)
    np.testing.assert_allclose(ours.weights_, theirs.x_weights_, atol=1e-8)
    np.testing.assert_allclose(ours.loadings_, theirs.x_loadings_, atol=1e-8)
    np.testing.assert_allclose(ours.y_loadings_, theirs.y_loadings_, atol=1e-8)
    np.testing.assert_allclose([ours.scores_, ours.transform(X)], [theirs.x_scores_] * 2, atol=1e-8)
    explained = theirs.y_loadings_**2 * (theirs.x_scores_**2).sum(axis=0)
    vip = np.sqrt(45 * theirs.x_weights_**2 @ explained.T / explained.sum(axis=1))
    np.testing.assert_allclose(ours.column_vip_, vip, atol=1e-8)
    np.testing.assert_allclose(ours.vip_, np.column_stack([vip[:, :3].max(axis=1), vip[:, 3:]]), atol=1e-8)


def test_the_count_is_the_first_with_fewest_wrong_blocks_and_subjects_stay_together():
    blocks = [(slice(0, 3), np.eye(3)), ([3], np.arange(4)[:, None] / 3), ([4], np.array([[0], [1 / 6], [1]]))]
    subjects = np.arange(54) % 18
    expected = inner_errors(X.to_numpy(), Y, blocks, subjects, 15)
    fitted = model().fit(X, SHEET, subjects)
    np.testing.assert_array_equal(fitted.cv_errors_["structured"], expected)
    assert fitted.n_components_ == expected.argmin() + 1


@pytest.mark.parametrize("coding", CODINGS)
def test_every_coding_labels_its_output_in_any_order(coding):
    fitted = model(coding=coding).fit(X, SHEET)
    mixed = clone(fitted).fit(X.iloc[::-1, ::-1], SHEET.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(mixed.predict(X), fitted.predict(X))
    pd.testing.assert_frame_equal(mixed.vip_.loc[X.columns], fitted.vip_, atol=1e-6)
    assert (fitted.predict(X).dtypes == SHEET.dtypes).all()
    assert fitted.score(X, SHEET) == pytest.approx((fitted.predict(X) == SHEET).mean(axis=None))
    assert fitted.score(X, SHEET) > 0.6
    np.testing.assert_allclose((fitted.column_vip_**2).mean(), 1)


def test_gaps_are_filled_from_the_training_rows():
    gappy = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    train, new = gappy.iloc[::2], gappy.iloc[1::2]
    imputer = KNNImputer().set_output(transform="pandas").fit(train)
    expected = model(n_components=4).fit(imputer.transform(train), SHEET).decision_function(imputer.transform(new))
    pd.testing.assert_frame_equal(model(n_components=4).fit(train, SHEET).decision_function(new), expected, atol=1e-8)


def test_constant_features_and_too_many_components_are_recorded():
    fitted = model(n_components=9, scaling="uv").fit(X.iloc[:, :3].assign(flat=2.0, twin=X.iloc[:, 0]), SHEET)
    assert fitted.n_components_ == 3
    assert (fitted.vip_.loc["flat"] == 0).all()
    assert ["flat" in fitted.notes_[0], "capped at 3" in fitted.notes_[1]] == [True, True]


def test_it_works_inside_scikit_learn_and_on_arrays():
    assert cross_val_score(model(), X, SHEET, cv=KFold(5, shuffle=True, random_state=0)).mean() > 0.7
    np.testing.assert_allclose(model().fit(X.to_numpy(), SHEET).vip_, model().fit(X, SHEET).vip_, atol=1e-8)


@pytest.mark.parametrize(
    ("estimator", "sheet", "message"),
    [
        (ms.StructuredPLS(), SHEET, "at least one factor"),
        (ms.StructuredPLS("strain", "strain"), SHEET, "named twice"),
        (ms.StructuredPLS("Strain"), SHEET, "not in the sample sheet"),
        (model(), SHEET.to_numpy(), "must be the sample sheet"),
        (model(), SHEET.iloc[1:], "s0001"),
        (model(), SHEET.assign(strain=["S9", *SHEET["strain"][1:]]), 'Level "S9"'),
        (model(coding="binary"), SHEET, "not known"),
        (model(block_weights={"dos": 2}), SHEET, "the blocks are"),
        (model(block_weights={"dose": 0}), SHEET, "positive number"),
        (model(coding="cells", block_weights={"dose": 2}), SHEET, "cannot act"),
        (model(max_components=0), SHEET, "at least 1"),
    ],
)
def test_mistakes_are_explained(estimator, sheet, message):
    with pytest.raises(ms.InputError, match=message):
        estimator.fit(X, sheet)
