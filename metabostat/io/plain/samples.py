"""Which lines are samples, and which annotate the features.

Every sample repeats much the same profile of high and low features. An m/z, a score or a count does not.
"""

import re

import numpy as np
import pandas as pd

from metabostat.core.arrays import column_medians
from metabostat.io import vocabulary as words
from metabostat.io.plain.axis import Axis, Verdict, amid, comparable, correlation, decimal_places, mean, spread

_OF_A_FAMILY = 12
_PAIRWISE = 30


def judge_samples(axis: Axis, known: np.ndarray, listed: np.ndarray, *, placed: np.ndarray | bool = False) -> Verdict:
    """Judge lines that would otherwise be samples.

    Args:
        axis: The lines.
        known: Those of words, or with the name of an annotation.
        listed: Those that the sample sheet names.
        placed: Those that stand where the format has its samples. Odd values alone do not set them aside.
    """
    unsure = ~known
    if unsure.sum() < 2 or len(axis.across) < 2:
        return Verdict(known, np.zeros_like(known))
    like_sample = axis.where(words.like_sample)
    statistic = (axis.where(words.mentions_statistic) | axis.named("intensity|abundance|area|height")) & ~listed
    tried = ~axis.text & ((_rank_in_family(axis) < _OF_A_FAMILY) | (~listed & listed.any()))
    favoured = (listed if listed.any() else like_sample | axis.in_series) & ~statistic
    unlike = np.zeros_like(known)
    unlike[tried] = _unlike(axis.values(np.flatnonzero(tried)), unsure[tried], favoured[tried])
    alike = tried & ~unlike

    # A failed injection is still a sample, like those with which it shares a name. So is a blank.
    has_alike_kin = np.isin(axis.family, axis.family[alike & unsure])
    strange = unsure & ~listed & (unlike if listed.any() else ~has_alike_kin)
    blank = axis.where(words.names_a_blank, strange | ~axis.in_series) & ~statistic
    strange &= ~blank
    if strange.any() and not listed.any():
        starts = {name[:6] for name in axis.names_of(alike & unsure)}
        numbered_alike = axis.where(lambda name: name[-1:].isdigit() and name[:6] in starts, strange)
        # Samples of another tissue have another profile, but names of the same build: AO_WT_1f and PL_KO_2m.
        builds = {build for name in axis.names_of(alike & unsure) if (build := _build(name)).count(" ") > 1}
        numbered_alike |= axis.where(lambda name: _build(name) in builds, strange) & axis.has_digit
        strange &= ~(numbered_alike | (placed & axis.has_digit)) | statistic
    spared = like_sample | (amid(known | strange) & axis.has_digit) | placed
    spared &= ~statistic & ~listed.any()

    samples = unsure & ~strange
    summary = samples & statistic & ~axis.in_series & (_share(statistic, samples) <= 0.5)
    if (suspect := samples & ~listed & ~axis.in_series).any():
        summary |= suspect & _computed(axis, samples)
        if (samples & unlike).any():  # blanks may have been left out of a mean
            summary |= suspect & _computed(axis, samples & ~unlike)
    odd_name = _oddly_named(axis, samples) & ~(listed | like_sample | blank)

    # Among people's names and initials, "Max" and "RT" may be samples.
    could_be_sample = known & alike & (amid(known) | ((len(axis.across) >= 8) & ~statistic))
    if could_be_sample.any() and _share(axis.has_digit, samples) >= 0.6:
        could_be_sample &= amid(known) & ~axis.named(words.ONLY_FEATURES)
    return Verdict(known | (strange & ~spared) | summary, strange | summary | odd_name | could_be_sample)


def _build(name: str) -> str:
    """The pattern of a name's words and numbers: "a a 0a" for AO_WT_1f."""
    return re.sub(r"[\W_]+", " ", re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", name)))


def _computed(axis: Axis, lines: np.ndarray) -> np.ndarray:
    found = np.zeros_like(lines)
    if lines.sum() > 3:
        found[lines] = find_summaries(axis.values(np.flatnonzero(lines)))
    return found


def _oddly_named(axis: Axis, samples: np.ndarray) -> np.ndarray:
    """A bare word among numbered samples, or a name that neither belongs to their series nor starts as they do."""
    if samples.sum() < (4 if axis.kind == "columns" else 8):
        return np.zeros_like(samples)
    odd = samples & ~axis.has_digit & (_share(axis.has_digit, samples) >= 0.6)
    odd |= samples & ~axis.in_series & (_share(axis.in_series, samples) >= 0.85)
    if not odd.any():
        return odd
    starts = {name[:4] for name in axis.names_of(samples & ~odd)}
    return axis.where(lambda name: name[:4] not in starts, odd)


def _share(mask: np.ndarray, of: np.ndarray) -> float:
    return float(mask[of].mean()) if of.any() else 0


def _rank_in_family(axis: Axis) -> np.ndarray:
    order = np.argsort(axis.family, kind="stable")
    rank = np.empty(len(order), dtype=int)
    rank[order] = np.arange(len(order)) - np.searchsorted(axis.family[order], axis.family[order])
    return rank


def _unlike(values: np.ndarray, eligible: np.ndarray, favoured: np.ndarray) -> np.ndarray:
    """Which lines are unlike the block of intensities, which is sought among the eligible ones."""
    empty = ~(np.abs(values) > 0).any(axis=1)
    eligible = eligible & ~empty
    if eligible.sum() < 2:
        return empty
    likeliest = eligible & favoured if (eligible & favoured).sum() > 1 else eligible
    lines = comparable(values, values[likeliest])
    block = _block(lines, eligible, favoured)
    profile = column_medians(lines[block])
    distance = mean(np.abs(lines - profile))
    contrast = mean(np.abs(profile - mean(profile)))
    shared = (~np.isnan(lines + profile)).sum(axis=1)
    # Lines that helped to make the profile lie closer to it than a new sample would.
    usual = np.median(distance[block]) * (1 + 1 / len(block))
    far = distance > max((2.5 + 6 / values.shape[1]) * usual, 0.6 * contrast)

    r = np.arctanh(np.clip(np.nan_to_num(correlation(lines, profile)), -0.999, 0.999))
    usual_r = np.median(r[block])
    unrelated = (r < 0.55) & (usual_r > 0.8) & ((usual_r - r) * np.sqrt(np.maximum(shared - 3, 0)) > 2.5)
    negative = (values < 0).any(axis=1)
    whole = (decimal_places(values) == 0) & ((np.abs(values) > 0).sum(axis=1) >= 5)
    return empty | far | unrelated | (negative & ~negative[block].any()) | (whole & ~whole[block].any())


def _block(lines: np.ndarray, eligible: np.ndarray, favoured: np.ndarray) -> np.ndarray:
    """The largest set of lines that lie close to one of them. Annotations may outnumber the samples, but not agree."""
    some = np.union1d(
        *(spread(np.flatnonzero(mask), _PAIRWISE // 2) for mask in (eligible & favoured, eligible & ~favoured))
    )
    distance = np.nan_to_num(mean(np.abs(lines[some, None] - lines[None, some])), nan=np.inf)
    contrast = mean(np.abs(lines[some] - mean(lines[some])[:, None]))
    # Close is within the contrast between features; or, where the features have been scaled, within a factor of 2.
    close = distance <= np.maximum(contrast, np.log(2))[:, None]
    np.fill_diagonal(close, True)
    weight = np.where(favoured[some], 3, 1)
    centre = np.lexsort([mean(lines[some]), close @ weight])[-1]
    return some[close[centre]] if close[centre].sum() > 1 else some


def find_summaries(values: np.ndarray) -> np.ndarray:
    """A mask of the rows that are the mean, sum, greatest or least of the others, or an odd number's median."""
    values = values[:, (values > 0).sum(axis=0) > 2][:, :20]
    if values.shape[1] < 3:
        return np.zeros(len(values), dtype=bool)
    # A summary may be there twice, and a copy of a sample is no summary.
    _, first, copy_of = np.unique(np.nan_to_num(values), axis=0, return_index=True, return_inverse=True)
    rows = values[first]
    picked = _are_picked(rows)
    highest = ~(rows < np.fmax.reduce(rows)).any(axis=1)
    averaged = _match(rows, mean(rows[~picked].T)) | _match(rows, mean(rows[~picked & ~highest].T))
    summed = _match(rows, np.nansum(rows[~(picked | averaged | highest)], axis=0)) & highest
    found = picked | averaged | summed
    return found[copy_of] if (~found).sum() > 2 else np.zeros(len(values), dtype=bool)


def _are_picked(rows: np.ndarray) -> np.ndarray:
    """The rows whose every value is also another row's, in a table where values seldom recur."""
    recurs = np.column_stack([pd.Index(column).duplicated(keep=False) for column in rows.T])
    share = mean(np.where(rows > 0, recurs, np.nan))
    return (share == 1) & ((rows > 0).sum(axis=1) > 2) & (np.nanmedian(share) < 0.5)


def _match(rows: np.ndarray, summary: np.ndarray) -> np.ndarray:
    """The rows that equal a summary, but for rounding."""
    rounding = np.where((np.nan_to_num(rows) % 1 == 0).all(axis=1), 0.5, 0)[:, None]
    differs = np.abs(rows - summary) > np.maximum(rounding, 1e-4 * np.abs(summary))
    return ~differs.any(axis=1) & ((rows > 0).sum(axis=1) > 2) & ((rows > 0).mean(axis=1) > 0.5)
