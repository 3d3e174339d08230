"""The scores and p-values under a test of sets, against least squares and algebra."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from metabostat.biology.permuted_scores import NullFit, Relabelling, permuted_scores
from metabostat.biology.set_test import pooled_p
from metabostat.design.design import Design
from metabostat.featurewise.robust.model import RobustModel

SUBJECT, TIME = np.divmod(np.arange(60), 3)
GROUP, TIMES = (SUBJECT % 2)[:, None] - 0.5, np.eye(3)[TIME][:, 1:] - 1 / 3
VISITS = np.hstack([np.ones((60, 1)), GROUP, TIMES, GROUP * TIMES])


def design_of(subjects):
    return Design.of_rows(pd.RangeIndex(len(subjects)), np.arange(len(subjects)), subjects)


def real_scores(values, x, *, are_groups):
    """The values must have no outlier."""
    matrix, slope = np.column_stack([np.ones(len(x)), x]), np.array([[0, 1.0]])
    null = NullFit.of(RobustModel(matrix).fit(values), slope, pd.RangeIndex(values.shape[1]))
    relabelling = Relabelling.of(matrix, slope, design_of(np.arange(len(x))), are_groups=are_groups)
    return next(permuted_scores([null], relabelling, 5, 0)).signed[0]


def test_the_score_of_a_quantity_is_its_correlation():
    x, *values = np.random.default_rng(0).permuted(np.tile(np.arange(24.0), (6, 1)), axis=1)
    expected = [stats.pearsonr(x, each).statistic * np.sqrt(23) for each in values]
    np.testing.assert_allclose(real_scores(np.transpose(values), x, are_groups=False), expected)


def test_the_score_of_two_groups_is_their_difference_over_its_sandwich_error():
    values = np.random.default_rng(0).permuted(np.tile(np.arange(24.0), (5, 1)), axis=1).T
    a, b = np.split(values - values.mean(axis=0), [8])
    expected = (b.mean(axis=0) - a.mean(axis=0)) / np.sqrt((a**2).mean(axis=0) / 8 + (b**2).mean(axis=0) / 16)
    np.testing.assert_allclose(real_scores(values, np.repeat([0, 1], [8, 16]), are_groups=True), expected)


def test_groups_are_permuted_among_whole_subjects():
    between = Relabelling.of(VISITS, np.eye(6)[[1]], design_of(SUBJECT), are_groups=True)
    drawn = between.draw(50, np.random.default_rng(0)).reshape(50, 20, 3)
    assert len(np.unique(drawn, axis=0)) > 45
    assert not np.ptp(drawn, axis=2).any()
    assert ((drawn > 0).sum(axis=1) == 10).all()


def test_a_contrast_within_subjects_is_flipped_in_whole_subjects():
    within = Relabelling.of(VISITS, np.eye(6)[4:], design_of(SUBJECT), are_groups=True)
    signs = (within.draw(50, np.random.default_rng(0)) / (GROUP * TIMES)).reshape(50, 20, 6)
    np.testing.assert_allclose(signs, np.broadcast_to(np.sign(signs[:, :, :1]), signs.shape))
    assert abs(signs.mean()) < 0.1


@given(seed=st.integers(0, 999), n_sets=st.integers(1, 12))
def test_pooled_p_is_exact_on_average_whichever_labelling_is_real(seed, n_sets):
    rng = np.random.default_rng(seed)
    statistics = rng.normal(size=(n_sets, 40)) * rng.uniform(0.3, 3, (n_sets, 1))
    p = np.concatenate([pooled_p(np.roll(statistics, turn, axis=1)) for turn in range(40)])
    for level in (0.05, 0.2, 0.5):
        assert (p <= level).mean() <= level + 0.5 / 40
    assert p.min() == pytest.approx(1 / (39 * n_sets + 1) if n_sets > 1 else 1 / 40)
