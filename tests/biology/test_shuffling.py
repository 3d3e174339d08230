"""The scores and p-values under a test of sets, against least squares and algebra."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from metabostat.biology.set_test import pooled_p
from metabostat.biology.shuffling import Layout, ShuffledTerm
from metabostat.core.outcome import Classes
from metabostat.design.design import Design


def design_of(subjects):
    return Design.of_rows(pd.RangeIndex(len(subjects)), np.arange(len(subjects)), subjects)


@pytest.mark.parametrize("paired", [False, True])
def test_a_score_is_the_t_statistic_on_the_scale_of_a_correlation(paired):
    X, y = np.random.default_rng(0).normal(size=(24, 5)), np.repeat([0, 1], 12)
    layout = Layout.of_outcome(Classes.of(y, np.array(["a", "b"])), design_of(np.arange(24) % (12 if paired else 24)))
    test = (stats.ttest_rel if paired else stats.ttest_ind)(X[12:], X[:12])
    expected = test.statistic * np.sqrt((test.df + 1) / (test.statistic**2 + test.df))
    np.testing.assert_allclose(next(ShuffledTerm(layout.reduce(X), layout).batches(5, 0)).signed[0], expected)


def test_a_term_is_shuffled_in_its_own_stratum():
    subject, time = np.divmod(np.arange(60), 3)
    group, times = (subject % 2)[:, None] - 0.5, np.eye(3)[time][:, 1:] - 1 / 3
    between = Layout.of_term(group, np.hstack([times, group * times]), design_of(subject))
    drawn = between.draw(50, np.random.default_rng(0))
    assert drawn.shape == (50, 20, 1)
    np.testing.assert_allclose(np.sort(drawn, axis=1), np.broadcast_to(np.sort(between.columns, axis=0), drawn.shape))

    within = Layout.of_term(group * times, np.hstack([times, group]), design_of(subject))
    signs = (within.draw(50, np.random.default_rng(0)) / within.own).reshape(50, 20, 6)
    np.testing.assert_allclose(signs, np.broadcast_to(np.sign(signs[:, :, :1]), signs.shape))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), n_sets=st.integers(1, 12))
def test_pooled_p_is_exact_on_average_whichever_labelling_is_real(seed, n_sets):
    rng = np.random.default_rng(seed)
    statistics = rng.normal(size=(n_sets, 40)) * rng.uniform(0.3, 3, (n_sets, 1))
    p = np.concatenate([pooled_p(np.roll(statistics, turn, axis=1)) for turn in range(40)])
    for level in (0.05, 0.2, 0.5):
        assert (p <= level).mean() <= level + 0.5 / 40
    assert p.min() == pytest.approx(1 / (39 * n_sets + 1) if n_sets > 1 else 1 / 40)
