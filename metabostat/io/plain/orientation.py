"""Which way a plain table lies."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from metabostat.core.arrays import column_medians
from metabostat.core.errors import InputError, listed
from metabostat.io import vocabulary as words
from metabostat.io.grid import Grid
from metabostat.io.joining import as_text, matched_ids
from metabostat.io.plain.layout import Layout

ORIENTATIONS = ("samples_in_rows", "samples_in_columns")


def samples_are_rows(layout: Layout, sheet: pd.DataFrame | None, usually: bool | None = None) -> bool:
    """Which way the table lies: as the user says, or the sample sheet, or the format, or the table itself."""
    table = layout.table
    if table.grid.options.orientation is not None:
        return table.grid.options.orientation == "samples_in_rows"
    header = [table.names[column] for column in table.columns.tolist()]
    if (known := _by_sheet(sheet, header, layout.labels)) is not None:
        return known
    if usually is not None:
        return usually
    variety = {column: len(set(cells)) / len(cells) for column, cells in layout.labels.items()}
    varied = (column for column in table.columns[layout.text_columns] if variety.get(column, 0) > 0.8)
    first = int(table.columns[0])
    recurs = variety.get(first, 1) < 0.5  # as a class does
    column = next(varied, first) if recurs or words.is_named(table.names[first], words.ROW_NUMBER) else first
    if table.grid.options.id_column is not None:
        column = table.names.index(table.grid.options.id_column)
    side = layout.labels.get(column, layout.first_labels)
    label_row = words.is_named(side[0], "class|label|groups?|factors?") or (
        bool(layout.text_rows[0])
        and words.is_named(table.names[column], "samples?")
        and not words.is_named(side[0], "|units?")
    )
    others = [table.names[other] for other in table.columns[table.columns != column].tolist()]
    score = _by_names(table.names[column], others, side, label_row)
    score += any(words.is_named(name, "class|label") for name in others[:3]) and not label_row

    columns = table.columns[~layout.text_columns & (table.columns != first) & (table.columns != column)]
    if abs(score) <= 3:
        spread = _by_spread(table.grid, table.rows[~layout.text_rows][:100], columns[:100])
        score += spread if spread * score >= 0 else 2 * spread  # a contradiction counts double
    return _decide(table.grid, [table.names[c] for c in columns.tolist()], side, score)


def _by_sheet(sheet: pd.DataFrame | None, header: Sequence[str], labels: dict[int, list[str]]) -> bool | None:
    """Whether samples are in rows, if the sample sheet's IDs are clearly on one side.

    Args:
        sheet: The sample sheet.
        header: The table's column names.
        labels: Its columns that could hold IDs.
    """
    if sheet is None:
        return None
    sides = [header, *labels.values()]
    given = {cell for _, column in sheet.items() for cell in as_text(column)}
    # Other spellings are slow to try, so a side without one exact match is passed over if another has a word.
    has_word = [any(not name.isdigit() for name in given.intersection(side) if name) for side in sides]
    is_clear = any(
        len(given.intersection(side)) > len(sheet) / 2 and word for side, word in zip(sides, has_word, strict=True)
    )
    across, *downs = (0 if is_clear and given.isdisjoint(side) else _matches(sheet, side) for side in sides)
    down = max(downs, default=0)
    # Numbered samples also match numbered features.
    if across and down and min(across, down) > 0.5 * max(across, down):
        return None
    return None if across == down else down > across


def _matches(sheet: pd.DataFrame, names: Sequence[str]) -> float:
    """Matched IDs as a share of all the IDs on both sides."""
    if len(names) > 100 * len(sheet):
        names = sorted(set(names).intersection(sheet.astype(str).to_numpy().ravel())) or names[:1]
    found = len(matched_ids(sheet, names))
    return found / (len(sheet) + len(names) - found)


def _by_names(corner: str, header: Sequence[str], side: Sequence[str], label_row: bool) -> float:
    """Evidence from the labels along both edges: positive for samples in rows, negative for samples in columns."""
    score = _speaks_of_samples(header) - _speaks_of_samples(side) + 2 * (_are_samples(side) - _are_samples(header))
    if words.is_named(corner, f"{words.FEATURE_ID}|{words.ONLY_FEATURES}"):
        score -= 3
    # "Sample" in the corner may head the first column or the first row.
    elif words.is_named(corner, f"{words.SAMPLE_ID}|{words.SUBJECT_ID}") and _are_samples(side) > -0.75:
        score += 0 if label_row else 1.5 if words.is_named(corner, "samples?") else 3
    return score - 2 * label_row


def _speaks_of_samples(names: Sequence[str]) -> float:
    """Whether the names at the two ends are facts about samples (age, batch) or about features (m/z)."""
    ends = {words.stem(name): name for name in [*names[:40], *names[40:][-40:]]}.values()
    about_samples = f"{words.ONLY_SAMPLES}|{words.SAMPLE_ID}"
    features = sum(words.is_named(name, words.ONLY_FEATURES) for name in ends)
    # Beside an m/z, "time" is a retention time.
    samples = sum(words.is_named(name, f"(?!time$)({about_samples})" if features else about_samples) for name in ends)
    return 3 * float(np.clip(samples - features, -2, 2))


def _are_samples(names: Sequence[str]) -> float:
    some = names[:: max(1, len(names) // 50)]
    share: float = sum(map(words.like_sample, some)) - sum(map(words.like_feature, some))
    share -= sum(re.fullmatch("(?i)[mfvx]_?[0-9]+", name) is not None for name in some) / 4  # or mouse 1, female 2
    return float(np.clip(2 * share / max(len(some), 1), -1, 1))


def _by_spread(grid: Grid, rows: np.ndarray, columns: np.ndarray) -> float:
    """Evidence from the numbers: features differ in abundance far more than samples do."""
    if min(len(rows), len(columns)) < 3:
        return 0
    values = grid.glimpse(rows, columns)
    if not (values > 0).any() or (values < 0).any():
        return 0
    logs = np.log(np.where(values > 0, values, np.nan))
    down, across = (_interquartile_range(column_medians(lines)) for lines in (logs.T, logs))
    if max(across, down) < np.log(2):
        return 0
    return 1 if across > 4 * down else -1 if down > 4 * across else 0


def _interquartile_range(values: np.ndarray) -> float:
    upper, lower = np.nanpercentile(values, [75, 25])
    return float(upper - lower)


def _decide(grid: Grid, header: Sequence[str], side: Sequence[str], score: float) -> bool:
    """Whether samples are in rows: an error if the evidence leaves it open, and a doubt if it is weak."""
    if abs(score) < 1:
        raise InputError(
            f"{grid.name}: the samples could be the rows ({listed(side, 3)}) or the columns ({listed(header, 3)}). "
            f"A sample sheet would tell. {grid.remedy}"
        )
    samples, features = (side, header) if score > 0 else (header, side)
    # Thousands of samples with a few features is more often a table that lies the other way.
    if abs(score) < (3 if len(samples) > max(500, 3 * len(features)) else 1.5):
        grid.notes.add(
            f"The samples were taken to be {listed(samples, 3)}. If those are features, give orientation=. "
            + grid.remedy,
            doubt=True,
        )
    return score > 0
