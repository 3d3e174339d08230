"""Empirical Bayes priors that are mixtures on a grid, and shrinkage against the winner's curse."""

import numpy as np
from scipy.optimize import nnls

from metabostat.core.arrays import Array

_FEWEST_FEATURES = 20
"""A handful of features is no lottery, and says nothing of how effects are distributed."""
_N_SCALES = 16
_MOST_ITERATIONS = 100
_TOLERANCE = 1e-6
_STEP_LENGTHS = 0.5 ** np.arange(12)


def mixture_weights(likelihood: Array, counts: Array) -> Array:
    """The nonparametric maximum likelihood estimate (NPMLE) of a mixing distribution on a fixed grid.

    Kiefer and Wolfowitz 1956, by the constrained Newton method of Wang 2007 (J R Stat Soc B 69:185).

    Args:
        likelihood: Observations × components.
        counts: How often each observation was made.
    """
    likelihood, shares = likelihood[counts > 0], counts[counts > 0] / counts.sum()
    n_components = likelihood.shape[1]
    weights = np.full(n_components, 1 / n_components)
    sum_to_one = np.append(np.zeros(len(shares)), 1)
    for _ in range(_MOST_ITERATIONS):
        scores = likelihood / (likelihood @ weights)[:, None]
        if (shares @ scores).max() < 1 + _TOLERANCE:
            break
        quadratic = np.vstack([np.sqrt(shares)[:, None] * (scores - 2), np.ones(n_components)])
        newton = nnls(quadratic, sum_to_one, maxiter=50 * n_components)[0]
        candidates = weights + np.outer(_STEP_LENGTHS, newton / newton.sum() - weights)
        log_likelihood = np.log(candidates @ likelihood.T + 1e-300) @ shares
        weights = candidates[log_likelihood.argmax()]
    return weights


def penalised_mixture_weights(likelihood: Array, pseudocounts: Array) -> Array:
    """The same under a Dirichlet prior, by EM, up to a factor. Here `likelihood` is components × observations."""
    weights = np.ones(len(likelihood))
    for _ in range(_MOST_ITERATIONS):
        weights = weights * (likelihood @ (1 / (weights @ likelihood))) + pseudocounts
    return weights


def shrunk(estimates: Array, errors: Array) -> Array:
    """Each estimate's posterior mean by adaptive shrinkage (Stephens 2017, Biostatistics 18:275).

    The true values are taken to come from a mixture of normal distributions about zero.
    """
    known = np.isfinite(estimates) & (errors > 0)
    if known.sum() < _FEWEST_FEATURES:
        return estimates
    values, variances = estimates[known, None], errors[known, None] ** 2
    typical = np.median(errors[known])
    widest = 2 * max(np.abs(values).max(), typical)
    priors = np.append(0, np.geomspace(typical, widest, _N_SCALES) ** 2)
    logs = -(values**2 / (priors + variances) + np.log(priors + variances)) / 2
    likelihood = np.exp(logs - logs.max(axis=1, keepdims=True))
    joint = likelihood * mixture_weights(likelihood, np.ones(len(values)))
    posterior = joint / joint.sum(axis=1, keepdims=True)
    result = np.full(len(estimates), np.nan)
    result[known] = values[:, 0] * (posterior * priors / (priors + variances)).sum(axis=1)
    return result
