"""Whether the values of a line could be those of a feature, judged by lines that are features."""

import numpy as np

from metabostat.io.plain.axis import Axis, comparable, correlation, decimal_places, mean, median


def unlike_features(axis: Axis, tried: np.ndarray, references: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In how many ways the values of each tried line stand out from the references', and which lines hold codes."""
    values, usual = axis.values(tried), axis.values(references)
    both = np.vstack([values, usual])
    lines = comparable(both, usual)
    counts = (np.abs(both) > 0).sum(axis=1)
    level = median(lines)
    deviation = mean(np.abs(lines - level[:, None]))
    places = decimal_places(both).astype(float)
    digits = places + np.floor(np.log10(np.fmax.reduce(np.abs(both), axis=1, initial=1e-300)))
    common = median((lines - level[:, None])[len(tried) :].T)
    is_own = tried[:, None] == references

    def beyond(trait: np.ndarray, enough: int) -> tuple[np.ndarray, np.ndarray]:
        """How far each tried line is below the least, and above the greatest, of the other references."""
        trait = np.where(counts >= enough, trait, np.nan)
        own, others = trait[: len(tried)], np.where(is_own, np.nan, trait[len(tried) :])
        return np.fmin.reduce(others, axis=1) - own, own - np.fmax.reduce(others, axis=1)

    below, above = beyond(level, 1)
    width = -(below + above)
    margin = np.maximum(np.clip(width, np.log(1.5), np.log(10)), 1.5 * width / max(len(references) - 1, 1))
    fewer_places, more_places = beyond(places, 3)
    like_ages = (places == 0) & (digits < 2) & (counts >= 8)  # whole numbers below 100
    in_precision = (more_places > 0) & (places[len(tried) :].max() == 0)
    in_precision |= (fewer_places > 0) & (beyond(digits, 3)[0] > 0)
    in_precision |= like_ages[: len(tried)] & ~like_ages[len(tried) :].any()
    in_level, in_pattern = np.maximum(below, above) > margin, np.zeros(len(tried), dtype=bool)
    if len(references) >= 10:
        narrow, wide = np.greater(beyond(np.log(np.maximum(deviation, 1e-9)), 8), np.log(3))
        in_gaps = beyond(counts / both.shape[1], 20)[1] > 0.15
        # A drug that only some people took is low, wide and unrelated to the rest, all for that one reason.
        in_level |= wide
        in_pattern = (narrow | in_gaps | (beyond(correlation(lines, common), 20)[0] > 0.4)) & ~wide
    in_sign = (values < 0).any(axis=1) & ~(usual < 0).any()
    coded = _are_codes(values)
    if coded.any() and _are_codes(usual).mean() > 0.25:
        coded[:] = False
    return np.sum([in_level, in_precision, in_pattern, in_sign, coded], axis=0), coded


def _are_codes(lines: np.ndarray) -> np.ndarray:
    coded = ~(lines % 1 > 0).any(axis=1)
    coded[coded] = list(map(_is_code, lines[coded]))
    return coded


def _is_code(values: np.ndarray) -> bool:
    """Whether whole numbers are a running number, perhaps with gaps, or a few small ones that each recur."""
    given = values[~np.isnan(values)]
    if len(given) < max(4, len(values) / 2):
        return False
    levels, counts = np.unique(given, return_counts=True)
    if len(levels) == len(given):
        return bool(levels[0] >= 0 and levels[-1] <= len(given) * (2 if len(given) >= 10 else 1))
    return bool(len(levels) > 1 and np.abs(levels).max() <= 12 and np.median(counts) >= 2)
