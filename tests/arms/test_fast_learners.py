"""Each fast learner gives what a fresh estimator gives for every labelling."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import metabostat as ms
from metabostat.arms.estimator import EstimatorLearner
from metabostat.arms.fold import Fold, Split
from metabostat.arms.lasso import LassoLearner
from metabostat.arms.pls import PLSLearner
from metabostat.kernels import lasso
from metabostat.resampling.arguments import read_dataset
from tests.optimality import logistic_problem

N = 36
SEEDS, WIDTHS, SHARES = st.integers(0, 999), st.sampled_from([5, 60]), st.sampled_from([0.7, 1.0])


def batch(model, response, seed, p, share, gaps=0.0):
    """A fold with the real labels and two shuffles inside its folds, and the features of each."""
    rng, order = np.random.default_rng(seed), np.arange(N)
    y = {"two": order < 12, "three": order // 12, "four": np.searchsorted([6, 12, 24], order, side="right")}.get(
        response
    )
    X = rng.normal(size=(N, p)) * rng.uniform(0.5, 3, p) + 10
    if y is None:
        y = X[:, : 1 if response == "quantity" else 3] + rng.normal(size=(N, 1))
        y = y[:, 0] if response == "quantity" else y
    else:
        X[:, :3] += 2 * y[:, None]
    X[:, 1:][rng.random((N, p - 1)) < gaps] = np.nan
    data, back = read_dataset(model, pd.DataFrame(X).rename("s{:02d}".format), y, None)
    inner, labellings = back % 6, np.array([data.y] * 3)
    for labels in labellings[1:]:
        for fold in range(6):
            labels[inner == fold] = rng.permutation(labels[inner == fold])
    masks = (rng.random((3, p)) < share) | (np.arange(p) == 0)
    return Fold.of(data, Split(inner == 0, labellings, inner, select=True)), masks


def assert_same(fast, plain):
    np.testing.assert_allclose(fast.predicted, plain.predicted, atol=1e-7)
    np.testing.assert_array_equal(fast.selected, plain.selected)
    np.testing.assert_array_equal(fast.classes, plain.classes)


@pytest.mark.parametrize(
    ("kind", "response", "gaps"),
    [
        (ms.PLSDA, "three", 0),
        (ms.PLSDA, "four", 0),
        (ms.PLS, "quantities", 0),
        (ms.OPLSDA, "two", 0),
        (ms.OPLSDA, "two", 0.3),
        (ms.PLSDA, "two", 0.05),
        (ms.OPLS, "quantity", 0.1),
    ],
)
@given(SEEDS, WIDTHS, SHARES, st.sampled_from([None, 2, 7]), st.sampled_from(["uv", "pareto", "vast", "range"]))
@settings(max_examples=8)
def test_pls(kind, response, gaps, seed, p, share, count, scaling):
    model = kind(count, scaling=scaling)
    fold, masks = batch(model, response, seed, p, share, gaps)
    plain = EstimatorLearner(clone(model).set_params(cv=fold.inner), 0)
    for some in (slice(None), slice(1)):  # one labelling takes another route
        part = replace(fold, y=fold.y[some])
        assert_same(PLSLearner(model).fit(part, masks[some]), plain.fit(replace(part, inner=None), masks[some]))


@pytest.mark.parametrize(
    ("kind", "response"), [(ms.LassoLogistic, "two"), (ms.LassoMultinomial, "three"), (ms.LassoLinear, "quantity")]
)
@given(SEEDS, WIDTHS, SHARES)
@settings(max_examples=5)
def test_the_lasso(kind, response, seed, p, share):
    fold, masks = batch(kind(), response, seed, p, share)
    assert_same(LassoLearner(kind()).fit(fold, masks), EstimatorLearner(kind(), 0).fit(fold, masks))


@given(SEEDS, st.sampled_from([0.0, 3.0]), st.booleans())
def test_subsets_fitted_together_select_what_each_does_alone(seed, ridge, awkward):
    rng, y = np.random.default_rng(seed), np.arange(40) % 2
    X = rng.normal(size=(40, 50)) + np.outer(y, np.arange(50) < 4)
    if awkward:  # constant in some subsets, twins in some, and one sample far out
        X[:, 5], X[:, 6], X[0, 1] = np.arange(40) == 3, X[:, 0] + (np.arange(40) == 7), 1e4
    subsets = rng.random((8, 40)) < 0.6
    alone = [lasso.first_to_enter(logistic_problem(X[rows], y[rows], None, ridge == 0), 6, ridge) for rows in subsets]
    np.testing.assert_array_equal(lasso.first_to_enter_each(X, y, lasso.Family.LOGISTIC, subsets, 6, ridge), alone)


@pytest.mark.parametrize(("kind", "response"), [(ms.OPLSDA, "two"), (ms.PLSDA, "three")])
@pytest.mark.parametrize(("p", "count"), [(60, 3), (60, None), (20, 25)])
def test_a_batch_long_enough_for_the_tridiagonal_gram_matrix(kind, response, p, count):
    model = kind(count)
    fold = batch(model, response, 0, p, 1.0)[0]
    plain = EstimatorLearner(clone(model).set_params(cv=fold.inner), 0).fit(replace(fold, inner=None), None)
    fast = PLSLearner(model).fit(replace(fold, y=np.tile(fold.y, (60, 1)), classify=False), None)
    np.testing.assert_allclose(fast.predicted, np.tile(plain.predicted, (60, 1, 1)), atol=1e-7)
    np.testing.assert_array_equal(fast.selected, np.tile(plain.selected, (60, 1)))


@pytest.mark.parametrize(("kind", "response"), [(ms.PLSDA, "three"), (ms.PLS, "quantity")])
def test_few_labellings_with_features_of_their_own_are_tuned_as_each_alone(kind, response):
    model = kind(max_components=4)
    fold, masks = batch(model, response, 1, 60, 0.7)
    plain = EstimatorLearner(clone(model).set_params(cv=fold.inner), 0).fit(replace(fold, inner=None), masks)
    assert_same(PLSLearner(model).fit(fold, masks), plain)
