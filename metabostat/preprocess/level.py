"""The overall level of each sample, and the injections in which it collapsed."""

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.preprocess.normalise import column_medians, natural_log

FEWEST_FEATURES = 5
"""Fewer features than this say nothing about a sample as a whole."""
_MOST_FEATURES, _FEWEST_SAMPLES = 2000, 5
_FOLD, _SPREADS = 4.0, 2.5
"""A failed injection is this many times lower than the sample that is this many SDs below the median one."""
_MOST_FAILED, _ENOUGH_FOR_A_FAILURE = 0.15, 500
_MAD_TO_SD = 1.4826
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


def failed_injections(table: pd.DataFrame, scale: str, sheet: pd.DataFrame, batch: str | None) -> pd.Series:
    """The samples whose whole signal is far below that of all the others, each with its level.

    Samples that are low together with their peers in the sheet, such as a dilute group, have not failed.
    """
    ratios = _log_ratios(some_features(table, _ENOUGH_FOR_A_FAILURE), scale)
    if len(ratios) < _FEWEST_SAMPLES or ratios.shape[1] < FEWEST_FEATURES:
        return pd.Series(index=table.index[:0], dtype=float)
    levels = pd.Series(column_medians(ratios.T), table.index)
    if batch is not None:
        batches = levels.groupby(sheet[batch], observed=True, dropna=False)
        levels -= batches.transform("median").where(batches.transform("size") >= _FEWEST_SAMPLES, 0)
    levels -= levels.median()
    floor = np.log(_FOLD)
    if scale == "unknown":  # with no base to go by, the features' own spread sets the size of a large drop
        floor = max(np.log10(_FOLD), _SPREADS * _MAD_TO_SD * float(np.nanmedian(np.abs(ratios))))
    low = levels[levels < -floor - _SPREADS * _MAD_TO_SD * levels.abs().median()]
    failed = low[~_low_with_peers(low.index, levels, sheet)]
    return failed if len(failed) <= max(2, _MOST_FAILED * len(levels)) else failed.iloc[:0]


def _low_with_peers(low: pd.Index, levels: pd.Series, sheet: pd.DataFrame) -> Array:
    """Whether the others with a sample's value in some column, or in all that the low samples share, are low too."""
    spared = np.zeros(len(low), dtype=bool)
    if not len(low):
        return spared
    codes = pd.DataFrame({name: pd.factorize(column)[0] for name, column in sheet.items()}, sheet.index)
    shared = codes.columns[codes.loc[low].nunique() == 1]
    for position, sample in enumerate(low):
        others = codes.drop(index=sample)
        alike = (others == codes.loc[sample]) & (others >= 0)
        peers = [column for _, column in alike.items()]
        if len(low) > 1:
            peers.append((others[shared] == codes.loc[sample, shared]).all(axis=1))
        spared[position] = any(levels[others.index[rows]].median() < levels[sample] / 2 for rows in peers)
    return spared
