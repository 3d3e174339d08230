"""Which columns or rows of a plain table describe the others, and which hold intensities."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from metabostat.errors import listed
from metabostat.io import vocabulary as words
from metabostat.io.cells import Kind
from metabostat.io.grid import Notes, Table
from metabostat.io.peaks import Hints
from metabostat.io.sheets import best_match
from metabostat.sheet import plain

_EDGE = 30


@dataclass(frozen=True)
class Axis:
    """The columns or the rows of a table.

    Attributes:
        names: Their labels.
        text: Which of them hold words.
        of_samples: Whether those with intensities are samples rather than features.
        cells: Fetches the cells at some positions, one row for each.
    """

    names: list[str]
    text: np.ndarray
    of_samples: bool
    cells: Callable[[np.ndarray], np.ndarray]


def find_metadata(axis: Axis, hints: Hints, notes: Notes, kind: str) -> np.ndarray:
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
    if axis.of_samples:
        named &= ~_like_the_rest(axis.names, named)
    certain = ((axis.text | named) & ~measured) | _among(axis.names, set(hints.metadata))
    guessed = _guess(axis, certain, measured, kind)
    home = "feature annotations" if axis.of_samples else "sample metadata"
    if certain.any():
        notes.add(f"These {kind} were read as {home}: {listed(names[certain], 40)}.")
    if guessed.any():
        notes.add(
            f"The numeric {kind} {listed(names[guessed], 40)} look like {home} and were read as such. "
            "Confirm that with metadata=, or list them in measured= if they hold intensities.",
            doubt=True,
        )
    return certain | guessed


def sample_columns(table: Table, hints: Hints, also: Iterable[int]) -> list[int]:
    """The columns of an export that hold intensities, given those that its format has for other things."""
    columns = np.setdiff1d(table.columns, list(also))
    kinds = table.grid.kinds[np.ix_(table.rows, columns)]
    text = wordy((kinds == Kind.TEXT).sum(axis=0), (kinds >= Kind.INTEGER).sum(axis=0))
    names = [table.names[column] for column in columns]
    text |= np.array([not name for name in names], dtype=bool)
    axis = Axis(names, text, True, lambda at: table.grid.text(table.rows, columns[at]).T)
    return columns[~find_metadata(axis, hints, table.grid.notes, "columns")].tolist() if len(columns) else []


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


def _like_the_rest(names: list[str], named: np.ndarray) -> np.ndarray:
    """Samples called A to Z include N, P and Z, which are then no annotations."""
    single = np.array([len(name) == 1 for name in names])
    return single & (2 * (single & ~named).sum() > len(names))


def _guess(axis: Axis, certain: np.ndarray, measured: np.ndarray, kind: str) -> np.ndarray:
    """Numeric metadata under unknown names: near an end, and unlike the rest in place, name or values."""
    guessed = np.zeros(len(certain), dtype=bool)
    data = np.flatnonzero(~certain)
    if len(data) < 3:
        return guessed
    typical = words.like_sample if axis.of_samples else words.like_feature
    stems = np.array([re.sub(r"\d+", "0", axis.names[position]) for position in data], dtype=object)
    ends = np.unique([*range(min(_EDGE, len(data))), *range(max(len(data) - _EDGE, 0), len(data))])
    odd = np.zeros(len(certain), dtype=bool)
    for end in ends:
        name = axis.names[data[end]]
        odd[data[end]] = bool(name) and not typical(name) and (stems == stems[end]).sum() == 1
    odd &= ~measured
    if not odd.any() or (axis.of_samples and kind == "rows"):
        return guessed

    # Metadata come in a block, so a few numeric columns ahead of known metadata belong to it.
    for anchor in np.flatnonzero(certain[:_EDGE]):
        ahead = data[data < anchor]
        if odd[ahead].all() and len(ahead) <= min(10, len(data) // 4):
            guessed[ahead] = True

    stands_out = np.zeros(len(certain), dtype=bool)
    numbered = np.array(["0" in stem for stem in stems])
    if numbered.sum() >= max(3, 0.75 * len(data)) and len(set(stems[numbered])) <= numbered.sum() / 3:
        stands_out[data[~numbered]] = [axis.of_samples or not stem.isupper() for stem in stems[~numbered]]
    if not axis.of_samples:
        coded = np.array([_is_code(cells) for cells in axis.cells(data[ends])])
        if coded.mean() <= 0.5:
            guessed[data[ends]] |= coded & odd[data[ends]]
    for order in (data, data[::-1]):
        guessed[order] |= np.logical_and.accumulate((guessed | (stands_out & odd))[order])
    return guessed


def _is_code(cells: np.ndarray) -> bool:
    """Whether the values are a running number, or a few small whole numbers that each recur."""
    given = [cell for cell in cells if re.search(r"\d", cell)]
    if len(given) < max(4, len(cells) / 2) or not all(re.fullmatch(r"-?\d{1,4}([.,]0+)?", cell) for cell in given):
        return False
    values = [int(re.split("[.,]", cell)[0]) for cell in given]
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) == len(values):
        return bool(levels[0] <= 1 and levels[-1] - levels[0] == len(values) - 1)
    return bool(len(levels) > 1 and np.abs(levels).max() <= 12 and np.median(counts) >= 2)
