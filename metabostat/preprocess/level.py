"""The overall level of each sample."""

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.preprocess.normalise import column_medians, natural_log

FEWEST_FEATURES = 5
"""Fewer features than this say nothing about a sample as a whole."""
_MOST_FEATURES = 2000
_PANEL_BELOW, _SCALED_PANEL_BELOW, _EQUAL_SPREADS = 20, 50, 1.02
_UNLOGGED_SKEW = 1.5


def is_small_panel(table: pd.DataFrame) -> bool:
    """Whether a table has too few features for its commonest change to be taken for dilution.

    The features of a targeted panel are often chosen because they respond together. More are needed once each has been
    scaled to one SD without a log, since dilution is then neither a common factor nor a common shift.
    """
    if table.shape[1] >= _SCALED_PANEL_BELOW:
        return False
    common = table.loc[:, 2 * table.count() >= len(table)]
    if common.shape[1] < _PANEL_BELOW:
        return True
    spreads = common.std()
    is_scaled = spreads.quantile(0.9) < _EQUAL_SPREADS * spreads.quantile(0.1)
    return bool(is_scaled and common.skew().median() > _UNLOGGED_SKEW)


def overall_levels(values: Array, scale: str) -> Array:
    """Each row's median log ratio to the columns' medians: natural logs, or the values' own unit on an unknown scale.

    Only features that at least half of the rows have are used, if there are any. A row that has none of them gets NaN.

    Returns:
        A number for each row.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> values = np.outer([0.5, 1, 2], [10.0, 20.0, 40.0])
        >>> np.exp(ms.preprocess.level.overall_levels(values, "raw")).round(6).tolist()
        [0.5, 1.0, 2.0]
    """
    return column_medians(_log_ratios(values, scale).T)


def comparable_logs(values: Array, scale: str) -> Array:
    """Natural logs; on an unknown scale, the values themselves."""
    return values if scale == "unknown" else natural_log(values, scale)


def _log_ratios(values: Array, scale: str) -> Array:
    logs = comparable_logs(values, scale)
    common = np.isnan(logs).mean(axis=0) <= 0.5
    logs = logs[:, common] if common.any() else logs
    return logs - column_medians(logs)


def some_features(table: pd.DataFrame, most: int = _MOST_FEATURES) -> Array:
    """Enough columns to judge whole injections by, taken by name so that their order cannot matter."""
    return table.to_numpy()[:, table.columns.argsort()[:: 1 + table.shape[1] // most]]
