"""The overall level of each sample, and whether it is a dilution.

A dilution multiplies every feature of a sample by one factor. So it shows without labels: the samples' levels vary
widely, and each feature follows them with a slope of 1.
"""

import re

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from metabostat.core.aligning import columns_of, values_of
from metabostat.core.arrays import Array, column_medians, in_chunks, middle_values
from metabostat.core.names import compound_names
from metabostat.preprocess.censored import CensoredNormalizer
from metabostat.preprocess.normalise import natural_log

_ROUNDED_TOTAL = 0.005
FEWEST_FEATURES = 5
"""Fewer features than this say nothing about a sample as a whole."""
_FEWEST_TO_NORMALISE = 10
_FEWEST_SAMPLES = 6
_MOST_FEATURES = 2000
_MOST_SAMPLES = 400
"""More samples would hardly change the features' medians, or the SD of the levels."""
_MOST_CENSORED_FEATURES = 100
_LEAST_DILUTION = 0.4
"""The SD of the levels, in log2. It was 0.6 to 1.1 in raw urine, and under 0.4 in the public plasma tables."""
_MOST_SLOPE_SD = 0.45
"""Of the features' slopes on the level, beyond noise. It was about 0.35 in urine, and over 0.5 in most other tables."""
_FARTHEST_PAIR = 4.5
"""In robust SDs. Samples whose levels lie further apart are taken to differ by more than dilution."""
_VARIANCE_OF_NEAR_PAIRS = 0.984
"""What that cut leaves of the variance of normal levels."""
_MOST_OVER_QN = 1.3
"""Skew gave raw urine 1.2 times its Qn. More than this is a shift between groups."""
_REFERENCE_SHARE = 1 / 3
_CONCENTRATION_STEPS = 3
_LARGEST_LOG = 500
_QN_TO_SD = 2.2191
_NOT_AN_AMOUNT = re.compile(
    r"(?<![a-z])(ratio|pct|percent(age)?|size|diameter|unsat(uration)?)(?![a-z])|%|_by_"
    r"|/fa$|^tg/pg$|^apob/apoa1$|^(v?l|h)dl[-_]d$",
    re.MULTILINE,
)


def is_amount(features: pd.DataFrame) -> Array:
    """Which rows of a feature sheet dilution can act on: all but the ratios, percentages and sizes."""
    units = [features[name] for name in features if str(name).lower() in ("unit", "units")]
    derived = features["derived"].eq(True).to_numpy() if "derived" in features else np.zeros(len(features), dtype=bool)
    for column in (features.index, compound_names(features), *units):
        texts = [text.lower() if isinstance(text, str) else "" for text in column.tolist()]
        if _NOT_AN_AMOUNT.search("\n".join(filter(None, texts))):  # most tables have none
            derived = derived | np.array([_NOT_AN_AMOUNT.search(text) is not None for text in texts])
    return ~derived


def comparable_logs(values: Array, scale: str) -> Array:
    """Natural logs; on an unknown scale, the values themselves."""
    return values if scale == "unknown" else natural_log(values, scale)


def overall_levels(values: Array, scale: str) -> Array:
    """Each row's median log ratio to the columns' medians: natural logs, or the values' own unit on an unknown scale.

    Only features that at least half of the rows have are used, if there are any. A row that has none of them gets NaN.
    Of those, the ones with the fewest gaps give the level, as `censored_levels`.

    Examples:
        >>> import numpy as np
        >>> values = np.outer([0.5, 1, 2], [10.0, 20.0, 40.0])
        >>> np.exp(overall_levels(values, "raw")).round(6).tolist()
        [0.5, 1.0, 2.0]
    """
    if _is_complete(values, scale):
        return _levels_without_gaps(values, scale)
    ratios = log_ratios_to_medians(values, scale)
    return np.where(np.isnan(ratios).all(axis=1), np.nan, censored_levels(_fullest_features(ratios)))


def median_log_ratios(values: Array, scale: str) -> Array:
    """The same, from the observed values alone."""
    if _is_complete(values, scale):
        return _levels_without_gaps(values, scale)
    return column_medians(log_ratios_to_medians(values, scale).T)


def _levels_without_gaps(values: Array, scale: str) -> Array:
    """The medians are those of enough of the rows. Logs keep the order, so that only the middle values need them."""

    lower, upper = middle_values(np.array(values[:: 1 + len(values) // _MOST_SAMPLES].T, order="C"))
    medians = np.sqrt(lower) * np.sqrt(upper) if scale == "raw" else (lower + upper) / 2
    compare = np.divide if scale == "raw" else np.subtract

    def levels(columns: Array) -> tuple[Array]:
        ratios = np.array(middle_values(compare(columns.T, medians, order="C")))
        return (comparable_logs(ratios, scale).mean(axis=0),)

    return in_chunks(levels, values.T)[0]


def _is_complete(values: Array, scale: str) -> bool:
    """Whether there are values, and every one is there and has a logarithm."""
    return bool(values.size and values.min() > (0 if scale == "raw" else -np.inf))


def some_amounts(table: pd.DataFrame, amounts: pd.Series) -> Array:
    """`some_features` of those columns that dilution can act on. `amounts` has `is_amount` by feature."""
    return some_features(columns_of(table, values_of(amounts, table.columns)))


def levels_of_amounts(table: pd.DataFrame, amounts: pd.Series, scale: str) -> pd.Series:
    """The `overall_levels` of `some_amounts`."""
    return pd.Series(overall_levels(some_amounts(table, amounts), scale), table.index)


def censored_levels(logs: Array) -> Array:
    """Each row's median log ratio, with gaps as in the Tobit model: a dilute sample keeps only its highest values."""
    ratios = logs - column_medians(logs)
    unit = np.nanmax(np.abs(ratios), initial=0)  # any unit gives the same model, and this one cannot overflow
    if not (unit > 0 and np.isnan(ratios).any()):
        return np.nan_to_num(column_medians(ratios.T))
    quotients = np.exp(ratios / unit)
    return np.asarray(unit * np.log(CensoredNormalizer().fit(quotients).dilutions(quotients)))


def _fullest_features(logs: Array) -> Array:
    """The columns with no more gaps than the typical one; of those with any, only as many as are quickly fitted."""
    n_gaps = np.isnan(logs).sum(axis=0)
    is_among_first = n_gaps.argsort(kind="stable").argsort() < _MOST_CENSORED_FEATURES
    return logs[:, (n_gaps == 0) | (is_among_first & (n_gaps <= column_medians(n_gaps[:, None])))]


def common_features(values: Array, scale: str) -> Array:
    """A mask of the features that half of the rows have; of all, if there are none."""
    if _is_complete(values, scale):
        return np.ones(values.shape[1], dtype=bool)
    common = np.count_nonzero(values > 0 if scale == "raw" else ~np.isnan(values), axis=0) >= len(values) / 2
    return common if common.any() else ~common


def log_ratios_to_medians(values: Array, scale: str) -> Array:
    """Each value against its feature's median, for the `common_features`."""
    common = common_features(values, scale)
    logs = comparable_logs(values if common.all() else values[:, common], scale)
    return logs - column_medians(logs)


def some_features(table: pd.DataFrame, most: int = _MOST_FEATURES) -> Array:
    """Enough columns to judge whole injections by, taken by name so that their order cannot matter."""
    step, values = 1 + table.shape[1] // most, table.to_numpy()
    return values[
        :, slice(None, None, step) if table.columns.is_monotonic_increasing else table.columns.argsort()[::step]
    ]


def evident_dilution(table: pd.DataFrame, scale: str, batches: pd.Series | None = None) -> float | None:
    """The SD of the samples' dilutions, in log2 or in the unit of an unknown scale; None unless they evidently differ.

    The one-sided 95% limit of the SD has to be large, and the features' slopes on the level alike.
    """
    step = 1 + len(table) // _MOST_SAMPLES
    rows = slice(None, None, step) if table.index.is_monotonic_increasing else table.index.argsort()[::step]
    values = np.array(some_features(table, _MOST_FEATURES // 4)[rows])
    if len(values) < _FEWEST_SAMPLES or (scale == "unknown" and not np.nanmax(np.abs(values)) < _LARGEST_LOG):
        return None
    if scale != "unknown" and comparable_logs(values, scale).mean(axis=1).std() < _LEAST_DILUTION * np.log(2) / 2:
        return None  # a dilution would move the samples' means as much as their medians
    ratios = log_ratios_to_medians(values, scale) / (1 if scale == "unknown" else np.log(2))
    fullest, shift_for_gaps = ratios, np.zeros((len(ratios), 1))
    if np.isnan(ratios).any():
        fullest = _fullest_features(ratios)
        shift_for_gaps[:, 0] = censored_levels(fullest) - column_medians(ratios.T)
    if batches is not None:
        codes = pd.factorize(batches.iloc[rows])[0]
        ratios, shift_for_gaps = (
            each - pd.DataFrame(each).groupby(codes).transform("mean").to_numpy() for each in (ratios, shift_for_gaps)
        )
    ratios = ratios[:, np.fmax.reduce(ratios) > np.fmin.reduce(ratios)]
    if ratios.shape[1] < _FEWEST_TO_NORMALISE:
        return None
    levels = column_medians(ratios.T) + shift_for_gaps[:, 0]
    levels = levels[has_level := ~np.isnan(levels)]
    if scale != "unknown" and not levels.std() > _LEAST_DILUTION:
        return None

    slopes, slope_variances, residual_sd = _regress_on_levels(ratios[has_level], levels)
    variance_of_median = np.pi / 2 * residual_sd**2 / min(ratios.shape[1], fullest.shape[1])
    slope_variance = _variance_beyond_noise(slopes, slope_variances)
    unit = residual_sd if scale == "unknown" else 1  # about what a log2 is, in a table whose base is not known
    variance, qn = _variance_of_near_pairs(levels)
    shrinkage = np.exp(-1.645 / np.sqrt(2 * (len(levels) - 1)))
    lower_limit = _sd_beyond_noise(shrinkage**2 * variance, shrinkage * qn, variance_of_median)
    if lower_limit > _LEAST_DILUTION * unit and slope_variance < _MOST_SLOPE_SD**2:
        return _sd_beyond_noise(variance, qn, variance_of_median)
    return None


def _variance_of_near_pairs(levels: Array) -> tuple[float, float]:
    """The variance from the differences that Rousseeuw and Croux's (1993) Qn finds ordinary; and Qn.

    So it leaves out a shift in a few samples, or a large one between groups, yet sees the long tail of dilute urines.
    """
    distances = pdist(levels[:, None], "cityblock")
    qn = _QN_TO_SD * np.quantile(distances, 0.25)
    return np.mean(distances[distances <= _FARTHEST_PAIR * qn] ** 2) / 2 / _VARIANCE_OF_NEAR_PAIRS, qn


def _sd_beyond_noise(variance: float, qn: float, noise: float) -> float:
    qn_variance = qn**2 - 4 * noise  # two shifted groups can double Qn
    return float(np.sqrt(max(min(variance - noise, _MOST_OVER_QN**2 * qn_variance), 0)))


def _variance_beyond_noise(estimates: Array, variances: Array) -> float:
    """The variance of the true values, by moments. An estimate that is noisier than most counts for less."""
    weights = 1 / (variances + np.median(variances) + 1e-100)
    deviations = estimates - np.average(estimates, weights=weights)
    return float(np.average(deviations**2 - variances, weights=weights))


def _regress_on_levels(ratios: Array, levels: Array) -> tuple[Array, Array, float]:
    """Each feature's slope and its variance, and the typical residual SD."""
    seen = ~np.isnan(ratios)
    x = np.where(seen, levels[:, None] - levels @ seen / seen.sum(axis=0), 0)
    y = np.where(seen, ratios - np.nanmean(ratios, axis=0), 0)
    squares = np.maximum((x * x).sum(axis=0), 1e-100)
    slopes = (x * y).sum(axis=0) / squares
    variances = ((y - slopes * x) ** 2).sum(axis=0) / np.maximum(seen.sum(axis=0) - 2, 1)
    return slopes, variances / squares, float(np.sqrt(np.median(variances)))


def least_variant_set(logs: Array) -> Array:
    """A mask of the third of the features that vary least about the level (Calza et al. 2008, BMC Bioinf 9:140).

    A feature that truly changes varies more, so the median quotient of these is pulled less than that of all. Features
    with more gaps than the typical one take no part, since a dilute sample loses its lowest values.
    """
    n_gaps = np.isnan(logs).sum(axis=0)
    varies = np.fmax.reduce(logs) > np.fmin.reduce(logs)
    usable = varies & (n_gaps <= np.median(n_gaps[varies])) if varies.any() else ~varies
    ratios = logs[:, usable] - column_medians(logs[:, usable])
    size = max(round(_REFERENCE_SHARE * usable.sum()), min(FEWEST_FEATURES, usable.sum()))
    chosen = np.arange(usable.sum())
    for _ in range(_CONCENTRATION_STEPS):
        levels = np.nan_to_num(column_medians(ratios[:, chosen].T))
        chosen = np.argsort(np.nanvar(ratios - levels[:, None], axis=0), kind="stable")[:size]
    return np.isin(np.arange(len(usable)), np.flatnonzero(usable)[chosen])


def is_composition(table: pd.DataFrame) -> bool:
    """Whether raw values add up to one total in every sample, as relative abundances do, but for rounding."""
    totals = np.nansum(table.to_numpy(), axis=1)
    is_closed = np.ptp(totals) < _ROUNDED_TOTAL * totals.mean()
    return bool(is_closed and table.shape[1] > 2 and not (table <= 0).any(axis=None))
