"""Judge from its values whether a table is raw or logged, and whether its zeros are gaps.

No rule here that calls a table raw by its shape depends on the unit. A table that is not called raw is left as it is.
"""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError

LOG_BASES = {"log2": 2.0, "log10": 10.0, "ln": float(np.e)}
DECLARE_SCALE = (
    'Declare it with intensity_scale="raw", "log2", "log10" or "ln" (--intensity-scale on the command line).'
)
TOO_LARGE_FOR_LOGS = "The values are too large to be logs"
_MOST_FEATURES = 300
_FEWEST_VALUES = 3
_RAW_SLOPE = 0.45
"""Of log SD on log mean. Raw tables have slopes from 0.6 up, and logged ones up to 0.3."""
_LOGGED_SLOPE = 0.2
"""What the slope's lower confidence limit must exceed."""
_LEVELS_SPAN = np.log(2.2)
"""The slope counts only if the features' means span this much, which logs seldom do."""
_WIDE_LEVELS_SPAN = np.log(4.0)
"""Past this, even a rough estimate of the slope counts."""
_VALUES_SPAN = np.log(1.5)
"""Skew counts only if the middle 80% of the values span this much around their feature's median."""


def check_declared_scale(scale: str, values: Array) -> None:
    """Refuse a log scale on which the values would stand for more than a float can hold."""
    largest = np.fmax.reduce(values, axis=None)
    if scale in LOG_BASES and largest * np.log2(LOG_BASES[scale]) > np.finfo(float).maxexp:
        raise InputError(f'The values reach {largest:g}, so they cannot be on the {scale} scale. Declare "raw".')


def judge_scale(values: Array, rows: Array) -> tuple[str, str]:
    """The scale of these rows of samples × features, "raw" or "unknown", and the reason as the start of a sentence."""
    few = values[rows[:: 1 + len(rows) // 10]]
    if not (few < 0).any() and np.mean(few > 1000) > 0.5:  # plain from a few rows, which saves copying the table
        return "raw", TOO_LARGE_FOR_LOGS
    values = values[rows]
    if is_centred(values):
        return "unknown", "The values lie on both sides of zero, so they were logged or centred already"
    values = np.where(values == 0, np.nan, values)
    values = values[:, ~np.isnan(values).all(axis=0)]
    if values.size and _too_large_for_logs(np.nanmean(values, axis=0)):
        return "raw", TOO_LARGE_FOR_LOGS
    varied = np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
    values = values[:, varied & ((values > 0).sum(axis=0) >= _FEWEST_VALUES) & (np.nanmean(values, axis=0) > 0)]
    if not values.size:
        return "unknown", "The table is too small to show whether it is logged"
    by_level = np.argsort(np.nanmean(values, axis=0))
    return _judge_by_shape(values[:, by_level[:: 1 + len(by_level) // _MOST_FEATURES]])


def _too_large_for_logs(means: Array) -> bool:
    """One stray value or column, such as a blood pressure, does not decide."""
    return bool((means > 100).mean() > 1 / 3 or (means > 1000).mean() > 1 / 8)


def _judge_by_shape(values: Array) -> tuple[str, str]:
    from scipy.stats import theilslopes

    log_mean, log_sd = np.log(np.nanmean(values, axis=0)), np.log(np.nanstd(values, axis=0))
    positive = bool(np.nanmin(values) > 0)
    slope, lowest, highest = np.nan, -np.inf, np.inf
    if len(np.unique(log_mean)) >= 3:
        slope, _, lowest, highest = theilslopes(log_sd, log_mean, alpha=0.9 if positive else 0.99)
    figure = f"(the slope of log SD on log mean is {slope:.2f})"
    span = _span(log_mean)
    certain = lowest > _LOGGED_SLOPE or (positive and span > _WIDE_LEVELS_SPAN)
    if slope > _RAW_SLOPE and span > _LEVELS_SPAN and certain:
        return "raw", f"The values spread more widely the higher their mean {figure}"
    if highest < _RAW_SLOPE:
        return "unknown", f"The values look logged already {figure}, to a base that is not known"
    if _logs_are_more_symmetric(values):
        return "raw", "The values are skewed and their logs are not"
    if np.nanmax(values) < 0.5 and positive:
        return "raw", "The values are too small to be logs"
    return "unknown", "The values do not show whether they are logged"


def _span(ordered: Array) -> float:
    """The range of the middle 80%, and never that of the two ends, one of which may be a stray column."""
    if len(ordered) <= 4:
        return float(np.ptp(ordered)) / 2.5
    return float(np.ptp(np.quantile(ordered[1:-1], [0.1, 0.9])))


def _logs_are_more_symmetric(values: Array) -> bool:
    """This decides tables whose features were brought to one level, as by dividing each by its median."""
    if np.nanmin(values) < 0:
        return False
    ratios = (values / np.nanmedian(values, axis=0))[~np.isnan(values)]
    low, high = np.quantile(ratios, [0.1, 0.9])
    if np.log(high / low) < _VALUES_SPAN:
        return False
    skew, log_skew = (high + low - 2) / (high - low), np.log(high * low) / np.log(high / low)
    return bool(skew > max(3 / np.sqrt(len(ratios)), -log_skew, 1.5 * log_skew))


def is_centred(values: Array) -> bool:
    """Whether most features have a good share of their values below zero."""
    negative, present = (values < 0).sum(axis=0), (np.abs(values) > 0).sum(axis=0)
    return bool((negative > 0.15 * present).sum() > 0.5 * (present > 0).sum())


def zeros_are_values(values: Array, scale: str) -> bool:
    """Whether the zeros of a table lie among its other values, as in logs that were centred, and so are not gaps."""
    if scale == "raw" or not (zeros := (values == 0).sum(axis=0)).any():
        return False
    negative, present = (values < 0).sum(axis=0), (np.abs(values) > 0).sum(axis=0)
    return is_centred(values) or bool(zeros[negative > 0.15 * present].sum() > 0.8 * zeros.sum())
