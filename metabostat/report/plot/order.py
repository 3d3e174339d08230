"""The order in time of a factor's levels."""

import pandas as pd

from metabostat.core.arrays import Array


def natural_ranks(levels: pd.Index) -> Array | None:
    """The rank of the number in each level, as in "day 2" and "day 14"; None unless each has one of its own."""
    numbers = pd.to_numeric(pd.Series(levels).astype(str).str.extract(r"((?<!\w)-?[\d.]+|[\d.]+)")[0], "coerce")
    return numbers.to_numpy().argsort().argsort() if numbers.notna().all() and numbers.is_unique else None
