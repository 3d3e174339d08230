"""The false discovery rate."""

import numpy as np
from scipy.stats import false_discovery_control

from metabostat.arrays import Array


def benjamini_hochberg(p: Array) -> Array:
    """q-values. A missing p-value stays missing and is not counted, as in R's `p.adjust`."""
    q, known = np.full(len(p), np.nan), ~np.isnan(p)
    if known.any():
        q[known] = false_discovery_control(np.minimum(p[known], 1))
    return q
