"""Which columns or rows of a plain table describe the others, and which hold intensities."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from metabostat.core.errors import listed
from metabostat.core.sheet import plain
from metabostat.io import vocabulary as words
from metabostat.io.grid import Notes
from metabostat.io.peaks import Hints
from metabostat.io.sheets import best_match
from metabostat.io.table import Table

_EDGE = 30


@dataclass(frozen=True)
class Axis:
    """The columns or the rows of a table.

    Attributes:
        kind: "columns" or "rows".
        names: Their labels.
        text: Which of them hold words.
        of_samples: Whether those with intensities are samples rather than features.
        cells: Fetches the cells at some positions, one row for each.
    """

    kind: str
    names: list[str]
    text: np.ndarray
    of_samples: bool
    cells: Callable[[np.ndarray], np.ndarray]


def find_metadata(axis: Axis, hints: Hints, notes: Notes) -> np.ndarray:
    """A mask of the columns or rows that hold no intensities. Each is noted, and each guess is a doubt."""
    names = np.array(axis.names, dtype=object)
    measured = _among(axis.names, set(hints.measured))
    if axis.of_samples and hints.sheet is not None:
        measured |= _among(axis.names, set(best_match(hints.sheet, axis.names)[1].values())) & ~axis.text
    known = words.ABOUT_FEATURES if axis.of_samples else words.ABOUT_SAMPLES
    named = np.array([bool(plain(name)) and words.is_named(name, known) for name in axis.names])
    if hints.sheet is not None and not axis.of_samples:
        named |= _among(
            axis.names, {name for name in map(str, hints.sheet.columns[1:]) if not words.like_feature(name)}
        )
    named &= ~_only_letters(axis.names, named, axis.text)
    certain = ((axis.text | named) & ~measured) | _among(axis.names, set(hints.metadata))
    # Amid the samples, "Max" may as well be one of them.
    amid = _amid(certain) & axis.of_samples & ~axis.text & ~_among(axis.names, set(hints.metadata))
    amid[amid] = [not words.is_named(name, words.ONLY_FEATURES) for name in names[amid]]
    certain &= ~amid
    guessed = amid | _guess(axis, certain | amid, measured)
    home = "feature annotations" if axis.of_samples else "sample metadata"
    if certain.any():
        notes.add(f"These {axis.kind} were read as {home}: {listed(names[certain], 40)}.")
    if guessed.any():
        notes.add(
            f"The numeric {axis.kind} {listed(names[guessed], 40)} look like {home} and were read as such. "
            "Confirm that with metadata=, or list them in measured= if they hold intensities.",
            doubt=True,
        )
    typical = words.like_sample if axis.of_samples else words.like_feature
    unread = [at for at in np.flatnonzero(axis.text & ~named) if typical(names[at]) and names[at] not in hints.metadata]
    for at, cells in zip(unread, axis.cells(np.array(unread, dtype=int)), strict=True):
        if any(cell[:1].isdigit() for cell in cells):
            notes.add(f'"{names[at]}" holds {listed(dict.fromkeys(cells), 3)}, so it was read as {home}.', doubt=True)
    return certain | guessed


def sample_columns(table: Table, hints: Hints, also: Iterable[int]) -> list[int]:
    """The columns of an export that hold intensities, given those that its format has for other things."""
    columns = np.setdiff1d(table.columns, list(also))
    text = wordy(*table.grid.tally(table.rows, columns, axis=0))
    names = [table.names[column] for column in columns]
    text |= np.array([not name for name in names], dtype=bool)
    axis = Axis("columns", names, text, True, lambda at: table.grid.text(table.rows, columns[at]).T)
    return columns[~find_metadata(axis, hints, table.grid.notes)].tolist() if len(columns) else []


def wordy(text: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Which columns or rows hold words, from their counts of each kind of cell.

    One with some numbers, in the midst of the intensities, is a damaged line of intensities.
    """
    mask = text > numbers
    data = np.flatnonzero(~mask & (numbers > 0))
    if len(data):
        inside = slice(data[min(1, len(data) - 1)], data[-1])
        mask[inside] &= numbers[inside] == 0
    return mask


def _among(names: list[str], wanted: set[str]) -> np.ndarray:
    return np.array([name in wanted for name in names], dtype=bool)


def _amid(marked: np.ndarray) -> np.ndarray:
    """The marked ones that have unmarked ones on both sides."""
    return marked & np.logical_or.accumulate(~marked) & np.logical_or.accumulate(~marked[::-1])[::-1]


def _only_letters(names: list[str], named: np.ndarray, text: np.ndarray) -> np.ndarray:
    """N, P and Y are no metadata among samples or amino acids called A to Z, or amid the intensities; nor is $x^$."""
    single, letter = (np.array([len(spell(name)) == 1 for name in names]) for spell in (str, plain))
    dressed = np.array([not re.fullmatch(r"[\w .%-]*", name) for name in names])
    return letter & (dressed | _amid(named | text) | (single & (2 * (single & ~named).sum() >= len(names))))


def _guess(axis: Axis, certain: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Numeric metadata under unknown names: near an end, and unlike the rest in place, name or values."""
    guessed = np.zeros(len(certain), dtype=bool)
    data = np.flatnonzero(~certain)
    if len(data) < 2:
        return guessed
    typical = words.like_sample if axis.of_samples else words.like_feature
    stems = list(map(words.stem, axis.names))
    counts = Counter(stems[position] for position in data)
    ends = np.union1d(data[:_EDGE], data[-_EDGE:])
    odd = np.zeros(len(certain), dtype=bool)
    odd[ends] = [bool(axis.names[at]) and not typical(axis.names[at]) and counts[stems[at]] == 1 for at in ends]
    odd &= ~measured
    if axis.of_samples and axis.kind == "rows":
        return guessed

    # Metadata come in a block, so a few numeric columns ahead of known metadata belong to it.
    for anchor in np.flatnonzero(certain[:_EDGE]):
        ahead = data[data < anchor]
        if odd[ahead].all() and len(ahead) <= min(10, len(data) // 4):
            guessed[ahead] = True

    stands_out = np.zeros(len(certain), dtype=bool)
    numbered = {stem: count for stem, count in counts.items() if "0" in stem}
    if sum(numbered.values()) >= max(3 * len(numbered), 0.75 * len(data)):
        stands_out[ends] = ["0" not in stems[at] and (axis.of_samples or not stems[at].isupper()) for at in ends]
    if not axis.of_samples:
        guessed[ends] |= odd[ends] & [words.mentions_sample_fact(axis.names[at]) for at in ends]
        cells = axis.cells(ends)
        whole = list(map(_whole_numbers, cells))
        coded, binary, small = np.array([[_is_code(some), set(some) == {0, 1}, bool(some)] for some in whole]).T
        levels = np.array(["None" in column or not re.search(r"\d", "".join(column)) for column in cells])
        levels &= [any(column) for column in cells]
        guessed[ends] |= odd[ends] & ((coded & (coded.mean() <= 0.5)) | (binary & (binary.mean() <= 0.5)))
        stands_out[ends] |= (small & (small.mean() <= 0.25)) | (levels & (levels.mean() <= 0.5))
        # The dose of a spiked compound is headed by the compound's name.
        dose = coded & (coded.mean() <= 0.1) & [counts[stems[at]] == 1 for at in ends] & ~measured[ends]
        odd[ends] |= dose
    for order in (data, data[::-1]):
        guessed[order] |= np.logical_and.accumulate((guessed | (stands_out & odd))[order])
    return guessed


def _whole_numbers(cells: np.ndarray) -> list[int]:
    """The values, if they are mostly present and all whole numbers below 1000; otherwise none."""
    given = [re.fullmatch(r"(-?\d{1,3})([.,]0{1,2})?", cell) for cell in cells if re.search(r"\d", cell)]
    values = [int(match[1]) for match in given if match]
    return values if len(values) == len(given) >= max(4, len(cells) / 2) else []


def _is_code(values: list[int]) -> bool:
    """Whether the values are a running number, perhaps with gaps, or a few small numbers that each recur."""
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) < 2:
        return False
    if len(levels) == len(values):
        return bool(levels[0] >= 0 and levels[-1] <= len(values) * (2 if len(values) >= 10 else 1))
    return bool(np.abs(levels).max() <= 12 and np.median(counts) >= 2)
