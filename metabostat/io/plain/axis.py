"""The columns or the rows of a table, as lines to be judged."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from metabostat.core.arrays import first_rows
from metabostat.io.grid import Grid
from metabostat.io.vocabulary import is_named, plain_spellings

_GLIMPSE = 100


@dataclass
class Axis:
    """The columns or the rows of a table.

    Attributes:
        kind: "columns" or "rows".
        positions: Where they are in the grid.
        across: The rows or columns that cross them and are thought to hold intensities.
        names: Their labels.
        text: Which of them hold words.
    """

    grid: Grid
    kind: str
    positions: np.ndarray
    across: np.ndarray
    names: list[str]
    text: np.ndarray

    def _fetch(self, fetch: Callable[[np.ndarray, np.ndarray], np.ndarray], lines: np.ndarray) -> np.ndarray:
        crossing = spread(self.across, _GLIMPSE)
        if self.kind == "rows":
            return fetch(self.positions[lines], crossing)
        return fetch(crossing, self.positions[lines]).T

    def values(self, lines: np.ndarray) -> np.ndarray:
        """Some numbers of each of these lines, one row for each."""
        return self._fetch(self.grid.glimpse, lines)

    def cells(self, lines: np.ndarray) -> np.ndarray:
        """The same as text."""
        return self._fetch(self.grid.text, lines)

    @cached_property
    def family(self) -> np.ndarray:
        """A number that is shared by names that differ only in their digits, as S1 and S23 do."""
        stems = re.sub(r"\d+", "0", "\n".join(self.names)).split("\n")[: len(self.names)]
        return pd.factorize(np.array(stems, dtype=object))[0]

    @cached_property
    def family_size(self) -> np.ndarray:
        return np.bincount(self.family)[self.family]

    @cached_property
    def has_digit(self) -> np.ndarray:
        return self.where(re.compile(r"\d").search)

    @cached_property
    def in_series(self) -> np.ndarray:
        """A mask of the names that differ from another only in their digits."""
        return self.has_digit & (self.family_size > 1)

    def where(self, test: Callable[[str], object], among: np.ndarray | None = None) -> np.ndarray:
        """A mask of the names that pass a test. One name stands for its family; `among` saves trying them all."""
        lines = np.arange(len(self.names)) if among is None else np.flatnonzero(among)
        member = np.full(len(self._first_of_family), -1)
        member[self.family[lines[::-1]]] = lines[::-1]
        passed = member >= 0
        passed[passed] = [bool(test(self.names[at])) for at in member[passed].tolist()]
        return passed[self.family] if among is None else passed[self.family] & among

    def named(self, pattern: str) -> np.ndarray:
        """A mask of the names that match a pattern in plain spelling."""
        matches = re.compile(pattern).fullmatch
        passed = [
            spelling and (is_named(name, pattern) if name.endswith((")", "]")) else matches(spelling))
            for name, spelling in self._first_of_family
        ]
        return np.array(passed, dtype=bool)[self.family]

    @cached_property
    def _first_of_family(self) -> list[tuple[str, str]]:
        """The name that stands for each family, and its plain spelling."""
        names = [self.names[at] for at in first_rows(self.family).tolist()]
        return list(zip(names, plain_spellings(names), strict=True))

    def among(self, names: Collection[str]) -> np.ndarray:
        wanted = set(names)
        if not wanted:
            return np.zeros(len(self.names), dtype=bool)
        return np.array([name in wanted for name in self.names], dtype=bool)

    def names_of(self, mask: np.ndarray) -> list[str]:
        return [self.names[at] for at in np.flatnonzero(mask)]


@dataclass(frozen=True)
class Verdict:
    """Masks over an axis.

    Attributes:
        aside: The lines that hold no intensities.
        doubtful: Those, set aside or not, for which the evidence is mixed.
        unfamiliar: Those whose names give no evidence, where most names do.
    """

    aside: np.ndarray
    doubtful: np.ndarray
    unfamiliar: np.ndarray | bool = False


def spread(positions: np.ndarray, limit: int) -> np.ndarray:
    """At most this many of the positions, evenly spaced."""
    return positions[:: max(1, -(-len(positions) // limit))]


def amid(marked: np.ndarray) -> np.ndarray:
    """The marked ones that have unmarked ones on both sides."""
    return marked & np.logical_or.accumulate(~marked) & np.logical_or.accumulate(~marked[::-1])[::-1]


def mean(lines: np.ndarray) -> np.ndarray:
    """The mean along the last axis, gaps aside; NaN where all are gaps."""
    counts = (~np.isnan(lines)).sum(axis=-1)
    return np.nansum(lines, axis=-1) / np.where(counts > 0, counts, np.nan)


def comparable(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Logs, with zeros as gaps; or the values themselves if the lines that they are compared with go below zero."""
    if np.median((like < 0).mean(axis=1)) > 0.15:
        return values
    return np.log(np.where(values != 0, np.abs(values), np.nan))


def correlation(lines: np.ndarray, profile: np.ndarray) -> np.ndarray:
    """Each row's correlation with the profile where both have values; NaN if either is constant there."""
    x, y = lines + 0 * profile, profile + 0 * lines
    x, y = x - mean(x)[:, None], y - mean(y)[:, None]
    scale = np.sqrt(mean(x * x) * mean(y * y))
    return mean(x * y) / np.where(scale > 1e-12, scale, np.nan)


def decimal_places(lines: np.ndarray) -> np.ndarray:
    """How many decimals each row needs, up to 5."""
    places = np.zeros(len(lines), dtype=int)
    for _ in range(5):
        places += (np.abs(lines - np.round(lines)) > 1e-6).any(axis=1)
        lines = 10 * lines
    return places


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
