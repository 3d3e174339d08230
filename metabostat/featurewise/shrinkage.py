"""Undo the winner's curse: the largest of many estimates owe part of their size to luck."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.featurewise.guard import MIN_FEATURES

_STEPS, _N_SCALES = 300, 16


def shrunk(estimates: Array, errors: Array) -> Array:
    """Each estimate's expected true value, given its standard error and the estimates of all the features.

    The true values are taken to come from a mixture of normal distributions about zero, whose weights are fitted by
    maximum likelihood. A handful of features is no lottery and says nothing of that mixture, so it is left alone.
    """
    known = np.isfinite(estimates) & (errors > 0)
    if known.sum() < MIN_FEATURES:
        return estimates
    values, variances = estimates[known, None], errors[known, None] ** 2
    typical = np.median(errors[known])
    priors = np.append(0, np.geomspace(typical, 2 * max(np.abs(values).max(), typical), _N_SCALES) ** 2)
    logs = -(values**2 / (priors + variances) + np.log(priors + variances)) / 2
    likelihood = np.exp(logs - logs.max(axis=1, keepdims=True))
    weights = np.full(len(priors), 1 / len(priors))
    for _ in range(_STEPS):
        weights *= (1 / (likelihood @ weights)) @ likelihood / len(likelihood)
    posterior = likelihood * weights / (likelihood @ weights)[:, None]
    result = np.full(len(estimates), np.nan)
    result[known] = values[:, 0] * (posterior * priors / (priors + variances)).sum(axis=1)
    return result
