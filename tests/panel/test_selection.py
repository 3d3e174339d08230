"""The selection and the logistic step, against independent implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_curve

from metabostat.kernels.forward import forward_path
from metabostat.models.panel import Aim, LogOdds


@given(st.integers(0, 10_000), st.floats(0.05, 5))
def test_each_step_adds_the_column_that_a_search_of_ridge_fits_finds(seed, ridge):
    rng = np.random.default_rng(seed)
    Z, targets = rng.normal(size=(15, 7)), rng.normal(size=(2, 15))
    Z /= np.linalg.norm(Z, axis=0)
    order, coef = forward_path(Z, targets, np.ones((2, 7), dtype=bool), 3, ridge, 0.999)

    def loss(columns, y):
        own = Z[:, columns]
        return y @ y - y @ own @ np.linalg.solve(own.T @ own + ridge * np.eye(len(columns)), own.T @ y)

    for y, found, path in zip(targets, order, coef, strict=True):
        chosen = []
        for _ in range(3):
            chosen.append(min(set(range(7)) - set(chosen), key=lambda j, y=y, chosen=chosen: loss([*chosen, j], y)))
        assert found.tolist() == chosen
        assert path[1] == pytest.approx([*Ridge(ridge, fit_intercept=False).fit(Z[:, chosen[:2]], y).coef_, 0])


def test_the_path_ends_when_only_twins_are_left():
    column = np.array([[1.0], [-1.0]]) / np.sqrt(2)
    order, coef = forward_path(np.hstack([column, -column]), column.T, np.ones((1, 2), dtype=bool), 2, 1.0, 0.9)
    assert order.tolist() == [[0, -1]]
    assert coef[0] == pytest.approx(np.array([[0.5, 0], [0.5, 0]]))


def test_clinical_columns_are_not_penalised():
    from statsmodels.discrete.discrete_model import Logit

    rng = np.random.default_rng(0)
    clinical = rng.normal(size=(80, 2)) * [1000, 0.01]
    y = (rng.random(80) < 1 / (1 + np.exp(-clinical[:, 0] / 1000))).astype(int)
    fit = LogOdds.learn(clinical, None, y, np.ones(80))
    expected = Logit(y, np.column_stack([np.ones(80), clinical])).fit(disp=0).params
    assert [fit.intercept, *fit.clinical] == pytest.approx(expected, rel=1e-5)


@given(st.integers(0, 10_000), st.sampled_from([0.5, 0.9, 1.0]))
def test_the_cutoff_is_the_best_point_of_the_roc_curve_for_its_aim(seed, least):
    y = np.repeat([0, 1], 20)
    score = (np.random.default_rng(seed).normal(size=40) + y).round(1)
    false_rate, true_rate, _ = roc_curve(y, score, drop_intermediate=False)

    def rates(aim):
        called = score >= aim.cutoff(score, y, np.ones(40))
        return called[y == 1].mean(), 1 - called[y == 0].mean()

    assert sum(rates(Aim())) - 1 == pytest.approx((true_rate - false_rate).max())
    sensitivity, specificity = rates(Aim(sensitivity=least))
    assert sensitivity >= least
    assert specificity == pytest.approx(1 - false_rate[true_rate >= least].min())
    sensitivity, specificity = rates(Aim(specificity=least))
    assert specificity >= least - 1e-9
    assert sensitivity == pytest.approx(true_rate[1 - false_rate >= least - 1e-9].max())
