"""The rule that picks a number of components from cross-validated Q2."""

import numpy as np

from metabostat.core.arrays import Array

Q2_MARGIN = 0.01


def simplest_near_best(q2: Array) -> Array:
    """The first position along axis 0 whose Q2 is within 0.01 of the best."""
    return np.argmax(q2 >= q2.max(axis=0) - Q2_MARGIN, axis=0)
