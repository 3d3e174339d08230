"""The array type used in annotations, and the one NaN that marks a gap."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def quiet_gaps(values: Array) -> Array:
    """The values with every gap as NumPy's own NaN. R's NA is a signalling NaN, which `np.fmin` does not skip."""
    gaps = np.isnan(values)
    return np.where(gaps, np.nan, values) if gaps.any() else values
