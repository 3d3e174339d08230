"""The default model's passes over a table of samples × features, for which NumPy would take several."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import compiled


@compiled(error_model="numpy")
def draw_in(
    values: Array, last: Array, residuals: Array, relative_sds: Array, bounds: Array, spared: Array | None
) -> Array:
    """Each value, clipped to the fit of the `last` ones ± its sample's relative SD × its feature's bound.

    No value is drawn in beyond its own one of `spared`, unless that is NaN.
    """
    clipped = np.empty(values.shape)
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            fitted, bound = last[i, j] - residuals[i, j], relative_sds[i] * bounds[j]
            low, high = fitted - bound, fitted + bound
            if spared is not None:
                low = spared[i, j] if spared[i, j] < low else low
                high = spared[i, j] if spared[i, j] > high else high
            clipped[i, j] = min(max(values[i, j], low), high)
    return clipped


@compiled(error_model="numpy")
def observed_moments(values: Array) -> tuple[Array, Array]:
    """Each feature's mean and variance without its gaps; 0 where it has no value."""
    n_features = values.shape[1]
    counts, means, variances = np.zeros(n_features), np.zeros(n_features), np.zeros(n_features)
    for row in values:
        for j in range(n_features):
            counts[j] += 0.0 if np.isnan(row[j]) else 1.0
            means[j] += 0.0 if np.isnan(row[j]) else row[j]
    for j in range(n_features):
        means[j] /= max(counts[j], 1)
    for row in values:
        for j in range(n_features):
            variances[j] += 0.0 if np.isnan(row[j]) else (row[j] - means[j]) ** 2
    for j in range(n_features):
        variances[j] /= max(counts[j], 1)
    return means, variances
