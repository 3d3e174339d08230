"""Sorting the lines of a table into intensities and metadata, and saying what was decided."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.io import vocabulary as words
from metabostat.io.grid import column_letters
from metabostat.io.joining import matched_ids
from metabostat.io.plain.axis import Axis, Verdict, amid, wordy
from metabostat.io.plain.features import judge_features
from metabostat.io.plain.samples import judge_samples
from metabostat.io.table import TextTable

_MOST_DOUBTS = 10


def known_annotations(axis: Axis) -> np.ndarray:
    """Among samples: the lines of words, and those that their names or the user declare to hold no intensities."""
    named = axis.named(words.ABOUT_FEATURES)
    single = axis.where(lambda name: len(name) == 1, named)
    if single.any() and 2 * axis.where(lambda name: len(name) == 1).sum() > len(named):  # samples called A to Z
        named &= ~single
    return as_told(axis, axis.text | named)


def known_facts(axis: Axis, sheet: pd.DataFrame | None) -> np.ndarray:
    """The same among features. A column of the sample sheet is such a line too."""
    in_sheet = [] if sheet is None else [name for name in map(str, sheet.columns[1:]) if not words.like_feature(name)]
    return as_told(axis, axis.text | axis.named(words.ABOUT_SAMPLES) | axis.among(in_sheet))


def as_told(axis: Axis, aside: np.ndarray) -> np.ndarray:
    """The lines to set aside, once `measured=` and `metadata=` have had their say."""
    return (aside & ~axis.among(axis.grid.options.measured)) | axis.among(axis.grid.options.metadata)


def find_annotations(
    axis: Axis, known: np.ndarray, sheet: pd.DataFrame | None, *, placed: np.ndarray | bool = False
) -> np.ndarray:
    """A mask of the lines that are not samples."""
    in_sheet = axis.among(matched_ids(sheet, axis.names)) & ~axis.text
    verdict = judge_samples(axis, as_told(axis, known & ~in_sheet), in_sheet, placed=placed)
    return _settled(axis, verdict, "feature annotations", "samples")


def find_facts(axis: Axis, known: np.ndarray) -> np.ndarray:
    """A mask of the lines that are not features."""
    verdict = judge_features(axis, known)
    _require_boundary(axis, verdict)
    return _settled(axis, verdict, "sample metadata", "features")


def _require_boundary(axis: Axis, verdict: Verdict) -> None:
    """Refuse many doubtful lines, with clinical tests, among the features. A glucose between them could be either."""
    options = axis.grid.options
    aside = as_told(axis, verdict.aside)
    doubtful = verdict.doubtful & ~axis.among([*options.metadata, *options.measured])
    mixed = doubtful & (~aside | amid(aside))
    if mixed.sum() <= _MOST_DOUBTS or axis.where(words.mentions_clinical_test, mixed).sum() < 2:
        return
    run, certain = np.cumsum(aside | doubtful), ~(aside | doubtful)
    longest = certain & (run == np.bincount(run, certain).argmax())
    example = f', as in start="{_cell_range(axis, longest)}"' if longest.any() else ""
    raise InputError(
        f"{axis.grid.name} has clinical measurements among its features, and it is unclear where the features end: "
        f"see the {axis.kind} {listed(axis.names_of(mixed), 100)}. Give the range of intensities in start={example}, "
        "and check it against the sheet. Or list each of these in metadata= or measured=."
    )


def _cell_range(axis: Axis, lines: np.ndarray) -> str:
    """The cells of neighbouring lines, as in "E2:K90"."""
    own, across = axis.positions[lines], axis.across
    rows, columns = (own, across) if axis.kind == "rows" else (across, own)
    return ":".join(f"{column_letters(columns[end])}{axis.grid.lines[rows[end]]}" for end in (0, -1))


def _settled(axis: Axis, verdict: Verdict, metadata: str, measured: str) -> np.ndarray:
    """The lines to set aside once the user has had the last word. Each is noted, and each guess is a doubt."""
    options, notes = axis.grid.options, axis.grid.notes
    aside = as_told(axis, verdict.aside)
    options.applied.update(axis.names_of(axis.among(options.measured)))
    told = axis.among([*options.metadata, *options.measured])
    doubtful = verdict.doubtful & ~told
    if certain := axis.names_of(aside & ~doubtful):
        notes.add(f"These {axis.kind} were read as {metadata}: {listed(certain, 40)}.")
    if guessed := axis.names_of(aside & doubtful):
        notes.add(
            f"The numeric {axis.kind} {listed(guessed, 100)} look like {metadata} and were read as such. "
            "Confirm that with metadata= or start=, or list them in measured= if they hold intensities.",
            doubt=True,
        )
    if kept := axis.names_of(~aside & doubtful):
        notes.add(
            f"The {axis.kind} {listed(kept, 100)} were read as {measured}, but are unlike the others in name or "
            f"values. Confirm that with measured= or start=, or list them in metadata= if they are {metadata}.",
            doubt=True,
        )
    if by_values := axis.names_of(verdict.unfamiliar & ~(aside | doubtful | told)):
        notes.add(
            f"The {axis.kind} {listed(by_values, 100)} were read as {measured} for their place and values alone. "
            f"List any that are {metadata} in metadata=."
        )
    typical = words.like_sample if measured == "samples" else words.like_feature
    unread = axis.where(lambda name: typical(name) and not _is_known(name), axis.text & aside & ~told)
    for name, cells in zip(axis.names_of(unread), axis.cells(np.flatnonzero(unread)), strict=True):
        if any(re.fullmatch(r"[\d.,]+( ?\D{1,8})?", cell) for cell in cells):
            notes.add(f'"{name}" holds {listed(dict.fromkeys(cells), 3)}, so it was read as {metadata}.', doubt=True)
    return aside


def _is_known(name: str) -> bool:
    return words.is_named(name, f"{words.ABOUT_FEATURES}|{words.ABOUT_SAMPLES}")


def sample_columns(
    table: TextTable, sheet: pd.DataFrame | None, others: Iterable[int], *, by_layout: bool = False
) -> list[int]:
    """The columns of an export that hold intensities, given those that its format has for other things."""
    others = sorted(others)
    columns = np.setdiff1d(table.columns, others)
    if not len(columns):
        return []
    names = [table.names[column] for column in columns]
    text = wordy(*table.grid.tally(table.rows, columns, axis=0)) | np.array([not name for name in names])
    axis = Axis(table.grid, "columns", columns, table.rows, names, text)
    run = np.searchsorted(others, columns)  # the samples are the longest run between the format's own columns
    placed = by_layout & (run == np.bincount(run).argmax())
    return columns[~find_annotations(axis, known_annotations(axis), sheet, placed=placed)].tolist()
