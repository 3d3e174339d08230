"""The conditions that any solution of a penalised logistic regression meets, whichever engine found it."""

import numpy as np

from metabostat.kernels import lasso


def assert_stationary(Z, residuals, coef, lambda1, lambda2, tolerance):
    slope = Z.T @ residuals - lambda2 * coef
    assert abs(residuals.sum()) < tolerance  # the intercept is not penalised
    assert np.abs(slope).max() < lambda1 + tolerance
    np.testing.assert_allclose(slope[coef != 0], lambda1 * np.sign(coef[coef != 0]), atol=tolerance)


def logistic_problem(X, y, copies=None, merge_twins=True):
    return lasso.Problem.of(lasso.StandardisedFeatures.of(X, copies, merge_twins), y, lasso.Family.LOGISTIC)
