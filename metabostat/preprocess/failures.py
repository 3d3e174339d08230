"""Failed injections: samples whose whole signal collapsed, for no reason that the sample sheet gives."""

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array, column_medians
from metabostat.core.study import Study
from metabostat.preprocess.level import (
    FEWEST_FEATURES,
    common_features,
    log_ratios_to_medians,
    median_log_ratios,
    some_features,
)

_FOLD = 4.0
"""A failed injection is this many times lower than a sample that is `_SPREADS` robust SDs below the median one."""
_SPREADS = 2.5
_FEWEST_SAMPLES = 5
_MAD_TO_SD = 1.4826
_ENOUGH_FEATURES = 500
_ENOUGH_VALUES = 100_000
_FEWEST_IN_LARGE_STUDY = 50
"""Many samples are judged on fewer features. The median of a few dozen log ratios is good to about 10%."""
_MOST_FAILED = 0.15
_PANEL_BELOW = 100
"""Fewer features may have been chosen because they respond together, so that a responder looks like a failure."""
_MOST_IN_RESPONDING_GROUPS = 0.8
_NONE = pd.Series(dtype=float)


def failed_injections(study: Study) -> pd.Series:
    """The samples whose median log ratio to the others is far below the rest's, each with that ratio.

    Samples that are low with their peers in the sheet, such as a dilute group or a panel's responders, have not failed.
    """
    table, sheet, scale = study.intensities, study.samples, study.intensity_scale
    most = int(np.clip(_ENOUGH_VALUES // len(table), _FEWEST_IN_LARGE_STUDY, _ENOUGH_FEATURES))
    values = some_features(table, most)
    if len(values) < _FEWEST_SAMPLES or common_features(values, scale).sum() < FEWEST_FEATURES:
        return _NONE
    levels = median_log_ratios(values, scale)
    if study.batch is not None:
        batches = pd.Series(levels, table.index).groupby(sheet[study.batch], observed=True, dropna=False)
        levels = levels - batches.transform("median").where(batches.transform("size") >= _FEWEST_SAMPLES, 0).to_numpy()
    levels -= column_medians(levels[:, None])

    least_drop = np.log(_FOLD)
    if scale == "unknown":  # with no base to go by, the features' own spread sets the size of a large drop
        spread = _MAD_TO_SD * float(np.nanmedian(np.abs(log_ratios_to_medians(values, scale))))
        least_drop = max(np.log10(_FOLD), _SPREADS * spread)
    is_low = levels < -least_drop - _SPREADS * _MAD_TO_SD * column_medians(np.abs(levels)[:, None])
    if not is_low.any():
        return _NONE
    codes = pd.DataFrame({name: pd.factorize(column)[0] for name, column in sheet.items()}, sheet.index)
    biology = codes.drop(columns=list(study.batches))
    if table.shape[1] < _PANEL_BELOW and _are_responders(levels < -least_drop, biology):
        return _NONE
    by_sample = pd.Series(levels, table.index)
    failed = by_sample[is_low][~_low_with_peers(is_low, by_sample, codes)]
    return failed if len(failed) <= max(2, _MOST_FAILED * len(levels)) else _NONE


def _are_responders(is_low: Array, codes: pd.DataFrame) -> bool:
    """Whether several samples are low, and a factor has groups that hold them all and a group that is spared."""
    for _, column in codes.items():
        holds_low = column.isin(column[is_low])
        share_groups = column[is_low].nunique() < is_low.sum()
        if share_groups and is_low.sum() < holds_low.sum() <= _MOST_IN_RESPONDING_GROUPS * len(column):
            return True
    return False


def _low_with_peers(is_low: Array, levels: pd.Series, codes: pd.DataFrame) -> Array:
    """For each low sample, whether those that share a value with it, or all that the low ones share, are low too."""
    peer_groups = [column for _, column in codes.items()]
    if is_low.sum() > 1:
        shared = codes.loc[:, codes[is_low].nunique() == 1]
        peer_groups.append((shared == shared[is_low].iloc[0]).all(axis=1).astype(int))
    spared = np.zeros(len(levels), dtype=bool)
    for groups in peer_groups:
        known = groups.isin(groups[is_low]) & (groups >= 0) & levels.notna()
        peers = levels[known].groupby(groups[known]).transform(_median_of_others)
        spared |= (peers.reindex(levels.index) < levels / 2).to_numpy()
    return spared[is_low]


def _median_of_others(values: pd.Series) -> Array:
    """For each value, the median of the rest."""
    if len(values) < 2:
        return np.full(len(values), np.nan)
    ordered, rank = np.sort(values), values.rank(method="first").to_numpy() - 1
    lower, upper = (len(values) - 2) // 2, (len(values) - 1) // 2
    return (ordered[lower + (rank <= lower)] + ordered[upper + (rank <= upper)]) / 2
