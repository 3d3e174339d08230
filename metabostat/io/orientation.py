"""Which way a plain table lies."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from metabostat.errors import InputError, listed
from metabostat.io import vocabulary as words
from metabostat.io.sheets import best_match

ORIENTATIONS = ("samples_in_rows", "samples_in_columns")


def by_sheet(sheet: pd.DataFrame | None, header: Sequence[str], labels: pd.DataFrame) -> bool | None:
    """Whether samples are in rows, if the sample sheet's IDs are clearly on one side.

    Args:
        sheet: The sample sheet.
        header: The table's column names.
        labels: Its columns that could hold IDs.
    """
    if sheet is None:
        return None
    across = _matches(sheet, header)
    down = max((_matches(sheet, list(labels.iloc[:, position])) for position in range(labels.shape[1])), default=0)
    # Numbered samples also match numbered features, so numbers count only where the other side has none.
    if across and down and min(across, down) > 0.5 * max(across, down):
        return None
    return None if across == down else down > across


def _matches(sheet: pd.DataFrame, names: Sequence[str]) -> float:
    """Matched IDs as a share of all the IDs on both sides."""
    if len(names) > 100 * len(sheet):
        names = sorted(set(names).intersection(sheet.astype(str).to_numpy().ravel())) or names[:1]
    found = len(best_match(sheet, names)[1])
    return found / (len(sheet) + len(names) - found)


def by_names(corner: str, header: Sequence[str], side: Sequence[str], label_row: bool) -> float:
    """Evidence from the labels along both edges: positive for samples in rows, negative for samples in columns."""
    score = _speaks_of_samples(header) - _speaks_of_samples(side) + 2 * (_are_samples(side) - _are_samples(header))
    if words.is_named(corner, f"{words.FEATURE_ID}|{words.ONLY_FEATURES}"):
        score -= 3
    elif words.is_named(corner, f"{words.SAMPLE_ID}|{words.SUBJECT_ID}"):
        # "Sample" in the corner may head the first column or the first row.
        score += 0 if label_row else 1.5 if words.is_named(corner, "samples?") else 3
    return score - 2 * label_row


def _speaks_of_samples(names: Sequence[str]) -> float:
    """Whether the names at the two ends are facts about samples (age, batch) or about features (m/z)."""
    ends = [*names[:40], *names[40:][-40:]]
    samples = sum(words.is_named(name, f"{words.ONLY_SAMPLES}|{words.SAMPLE_ID}") for name in ends)
    features = sum(words.is_named(name, words.ONLY_FEATURES) for name in ends)
    return 3 * float(np.clip(samples - features, -2, 2))


def _are_samples(names: Sequence[str]) -> float:
    some = names[:: max(1, len(names) // 200)]
    share = sum(map(words.like_sample, some)) - sum(map(words.like_feature, some))
    return float(np.clip(2 * share / max(len(some), 1), -1, 1))


def by_spread(values: np.ndarray) -> float:
    """Evidence from the numbers: features differ in abundance far more than samples do."""
    if min(values.shape) < 3 or not (values > 0).any() or (values < 0).any():
        return 0
    logs = pd.DataFrame(np.log(np.where(values > 0, values, np.nan)))
    down, across = (float(np.subtract(*logs.median(axis=axis).quantile([0.75, 0.25]))) for axis in (1, 0))
    return 1 if across > 4 * down else -1 if down > 4 * across else 0


def decide(name: str, header: Sequence[str], side: Sequence[str], score: float, spread: Callable[[], float]) -> bool:
    """Whether samples are in rows, or an error if the evidence is weak."""
    if abs(score) < 2:
        score += spread()
    if abs(score) < 1:
        raise InputError(
            f"{name}: the samples could be the rows ({listed(side, 3)}) or the columns ({listed(header, 3)}). "
            'Give a sample sheet, or orientation="samples_in_rows" or "samples_in_columns".'
        )
    return score > 0
