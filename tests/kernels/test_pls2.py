import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from metabostat.kernels.pls2 import tune_and_fit
from tests.plain_pls import inner_errors, pls_path


def run(X, Y, folds, count, tall=False):
    """Y's columns form one block of classes."""
    m = Y.shape[1]
    decoder, truth = np.vstack([np.eye(m), np.zeros(m)]), Y.argmax(axis=1)[:, None]
    X = X - X.mean(axis=0)
    data, decoding = X if tall else X @ X.T, (decoder, np.array([m]), truth[None])
    errors, T, Q, _, mean = (
        each[0] for each in tune_and_fit(data, tall, (X**2).sum(), Y[None], folds[None], count, decoding)
    )
    return errors, np.cumsum(T[:, :, None] * Q[:, None], axis=0) + mean


def test_problems_that_share_passes_get_what_each_gets_alone():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(30, 40)), np.eye(3)[rng.integers(3, size=(6, 30))]
    folds = np.array([rng.permutation(np.r_[np.arange(25) % count, [-1] * 5]) for count in (1, 3, 8, 11, 16, 25)])
    X, decoding = X - X.mean(axis=0), (np.eye(4)[:, :3].copy(), np.array([3]), Y.argmax(axis=2)[:, :, None])
    errors, T, Q, _, mean = tune_and_fit(X @ X.T, False, (X**2).sum(), Y, folds, 4, decoding)
    for problem in range(6):
        alone = run(X, Y[problem], folds[problem], 4)
        np.testing.assert_array_equal(errors[problem], alone[0])
        np.testing.assert_allclose(T[problem].T @ Q[problem] + mean[problem], alone[1][-1], atol=1e-10)


@given(
    st.integers(12, 37), st.integers(6, 60), st.integers(2, 6), st.integers(2, 20), st.booleans(), st.integers(0, 99)
)
def test_errors_and_predictions_equal_a_plain_refit_loop(n, p, m, n_folds, tall, seed):
    rng = np.random.default_rng(seed)
    Y = np.eye(m)[np.arange(n + 18) % m] + 0.01 * rng.normal(size=(n + 18, m))
    X = rng.normal(size=(n + 18, p)) + Y @ rng.normal(size=(m, p)) + 50
    folds = rng.permutation(np.r_[np.arange(n + 13) % n_folds, [-1] * 5])
    train = folds >= 0
    errors, path = run(X, Y, folds, 5, tall)
    np.testing.assert_array_equal(errors, inner_errors(X[train], Y[train], [(slice(None), np.eye(m))], folds[train], 5))
    assert len(path) > errors.argmin()
    np.testing.assert_allclose(path, pls_path(X[train], Y[train], X, len(path)), atol=1e-8)


@pytest.mark.parametrize(("p", "m", "spread"), [(2000, 1, 0), (2000, 3, 0), (20_000, 2, 0), (100, 4, 3)])
def test_precision_holds_when_y_is_soon_fitted_or_features_differ_in_size(p, m, spread):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(50, p)) * 10 ** rng.uniform(0, spread, p), rng.normal(size=(50, m))
    path = run(X, Y, np.r_[[0] * 40, [-1] * 10], 15)[1]
    np.testing.assert_allclose(path, pls_path(X[:40], Y[:40], X, 15), atol=1e-8)


@pytest.mark.parametrize("tall", [False, True])
def test_components_beyond_the_rank_leave_the_least_squares_fit(tall):
    rng = np.random.default_rng(1)
    scores, Y = rng.normal(size=(30, 3)), rng.normal(size=(30, 2))
    path = run(scores @ rng.normal(size=(3, 40)), Y, np.r_[[0] * 25, [-1] * 5], 10, tall)[1]
    design = np.column_stack([scores, np.ones(30)])
    np.testing.assert_allclose(path[2:], [design @ np.linalg.lstsq(design[:25], Y[:25])[0]] * 8, atol=1e-8)


def test_a_constant_y_is_predicted_as_it_is():
    path = run(np.random.default_rng(0).normal(size=(9, 5)), np.tile([1.0, 0.0], (9, 1)), np.arange(9), 3)[1]
    np.testing.assert_array_equal(path, np.broadcast_to([1.0, 0.0], path.shape))
