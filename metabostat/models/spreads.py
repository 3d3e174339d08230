"""Make samples exchangeable where groups differ in spread.

A permutation test asks whether the groups are alike in every way. If a small group merely varies more, a model fits
its labels better than shuffled ones, and the test reports a difference although no feature is higher or lower.
"""

import numpy as np
import pandas as pd
from scipy.stats import kruskal

from metabostat.core.arrays import Array

_FEWEST_FEATURES, _EVIDENT_P, _N_ROUNDS = 10, 0.01, 3


def spreads_differ(X: Array, classes: Array) -> bool:
    """Whether samples lie further from their group's mean in some groups, over all features."""
    residuals = X - pd.DataFrame(X).groupby(classes).transform("mean").to_numpy()
    sd = residuals.std(axis=0)
    if (sd > 0).sum() < _FEWEST_FEATURES:
        return False
    sizes = np.bincount(classes)[classes]
    spread = ((residuals[:, sd > 0] / sd[sd > 0]) ** 2).mean(axis=1) * sizes / np.maximum(sizes - 1, 1)
    return bool(kruskal(*(spread[classes == code] for code in np.unique(classes))).pvalue < _EVIDENT_P)


def with_equal_spreads(X: Array, n_train: int) -> Array:
    """Every row at the same distance from the centre of the first `n_train`. It reads no label.

    The centre weighs each row by its precision. The plain mean would be mostly the noise of the widest rows, which
    the others would then all share.
    """
    varies = np.ptp(X[:n_train], axis=0) > 0
    values, spread = X[:, varies], np.ones((len(X), 1))
    for _ in range(_N_ROUNDS):
        centre = np.average(values[:n_train], axis=0, weights=spread[:n_train, 0] ** -2)
        deviations = values - centre
        sd = np.sqrt(((deviations / spread)[:n_train] ** 2).mean(axis=0))
        spread = np.sqrt(((deviations / sd) ** 2).mean(axis=1, keepdims=True)).clip(1e-3)
    equalised = X.copy()
    equalised[:, varies] = centre + deviations / spread
    return equalised
