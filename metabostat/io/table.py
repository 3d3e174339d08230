"""A header and its rows, among the other lines of a file."""

import re
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from metabostat.core.aligning import distinct
from metabostat.core.errors import InputError
from metabostat.core.sheet import plain
from metabostat.io.cells import Kind
from metabostat.io.grid import Grid, Positions, as_slice
from metabostat.io.vocabulary import FEATURE_ID, ONLY_SAMPLES, SAMPLE_ID, SUBJECT_ID, TOTALS, is_named

_UNIT = re.compile(r"[(\[].+[)\]]|[munpµμ](M|mol|g)(/\w+)?|min|a\.?u\.?|counts|%|Da")


class TextTable:
    """A header and the rows below it. Titles, comments, units, totals and repeated headers are left out.

    Args:
        grid: The file.
        header: The header's row. Left out, it is found.
        rows: The rows of data. Left out, they are all that follow the header.
        ragged: Whether a row may stop short of the header.
        labels_above: Whether rows of labels above the header count among the rows.
        columns: The columns to read, whatever lies beyond them. Left out, they are all that hold anything.
    """

    def __init__(
        self,
        grid: Grid,
        header: int | None = None,
        rows: Positions | None = None,
        ragged: bool = False,
        labels_above: bool = False,
        columns: np.ndarray | None = None,
    ) -> None:
        self.grid = grid
        self.header, above = _find_header(grid) if header is None else (header, [])
        if header is not None and labels_above:
            filled = np.count_nonzero(grid.kinds[: header + 1], axis=1)
            above = np.flatnonzero(2 * filled[:-1] > filled[-1]).tolist()
        if header is None and self.header > len(above):
            grid.notes.add(f"The header of {grid.name} is on {grid.row_name(self.header)}, below a title.")
        self.names: list[str] = list(grid.text([self.header])[0])
        self.rows = self._body(ragged) if rows is None else np.asarray(rows, dtype=int)
        if not len(self.rows):
            raise InputError(f"{grid.name} has no rows below its header on {grid.row_name(self.header)}.")
        if labels_above:
            self.rows = np.array([*above, *self.rows])
        used = grid.kinds[as_slice(self.rows)].any(axis=0) | (grid.kinds[self.header] != Kind.EMPTY)
        self.columns = np.flatnonzero(used) if columns is None else columns
        self._check_lengths(ragged, stepped=header is not None and rows is None, may_run_on=columns is not None)

    def _body(self, ragged: bool) -> np.ndarray:
        grid = self.grid
        rows = np.arange(self.header + 1, len(grid.kinds))
        kinds = grid.kinds[self.header + 1 :]
        no_numbers = kinds[:, 1:].max(axis=1, initial=Kind.EMPTY) < Kind.INTEGER
        suspects = rows[no_numbers | (kinds == grid.kinds[self.header]).all(axis=1) | (rows >= len(grid.kinds) - 6)]
        start = int(grid.kinds[self.header :].any(axis=0).argmax())
        firsts = grid.text(suspects, [start])[:, 0]
        alike = suspects[firsts == self.names[start]]
        skipped = [row for row, cells in zip(alike, grid.text(alike), strict=True) if list(cells) == self.names]
        labels = {first for first in set(firsts) if re.match(r"#\s", first) or (not ragged and is_named(first, TOTALS))}
        is_remark = ~grid.kinds[suspects, 1:].any(axis=1) & (grid.lengths[suspects] < grid.lengths[self.header])
        skipped += suspects[pd.Index(firsts, dtype=object).isin(labels) | (is_remark & (not ragged))].tolist()
        if not ragged and no_numbers[:1].any() and _holds_units(firsts[0], grid, rows[0]):
            skipped.append(rows[0])
        if skipped := sorted(set(skipped)):
            places = "; ".join(f'{grid.row_name(row)} ("{_start(grid, row)}")' for row in skipped[:5])
            grid.notes.add(f"{grid.name}: skipped {len(skipped)} of its rows as not data: {places}.", doubt=True)
        return np.delete(rows, np.searchsorted(rows, skipped))

    def _check_lengths(self, ragged: bool, *, stepped: bool, may_run_on: bool) -> None:
        """Refuse rows that are longer or shorter than the header, which in an export the rows above it may extend."""
        grid = self.grid
        heading = grid.kinds[0 if stepped else self.header : self.header + 1]
        width = np.flatnonzero(heading.any(axis=0))[-1] + 1
        written = grid.kinds[self.rows, width : grid.lengths[self.header]]
        width += int(np.logical_and.accumulate(written.all(axis=0)).sum())  # a full column with an empty heading
        if not may_run_on and (beyond := np.argwhere(grid.kinds[self.rows, width:])).size:
            raise InputError(
                f"{grid.name}: {grid.place(self.rows[beyond[0, 0]], width + beyond[0, 1])}, beyond the header's "
                f"{width} columns. Name that column, or put quotes around any cell that contains the delimiter. "
                + grid.remedy
            )
        short = self.rows[grid.lengths[self.rows] < width]
        if ragged and list(short) == [len(grid.kinds) - 1]:
            grid.notes.add(
                f"{grid.name}: line {grid.lines[-1]}, the last, ends early. Is the file cut short?", doubt=True
            )
        if ragged or not len(short):
            return
        # Some programs never write the empty cells at the end of a row.
        if len(short) > 1 and grid.kinds[self.rows, grid.lengths[self.rows] - 1].all():
            grid.notes.add(f"{len(short)} rows of {grid.name} end early; their last cells are gaps.", doubt=True)
            return
        raise InputError(
            f"{grid.name}: line {grid.lines[short[0]]} has {grid.lengths[short[0]]} cells, but the header has {width}. "
            "The file may be cut short. Export it again, or complete the line."
        )

    def find(self, *patterns: str) -> list[int]:
        """The columns whose name, in plain spelling, matches: those of each pattern in turn."""
        columns = self.columns.tolist()
        return [
            at for pattern in map(re.compile, patterns) for at in columns if pattern.fullmatch(self._plain_names[at])
        ]

    @cached_property
    def _plain_names(self) -> list[str]:
        return list(map(plain, self.names))

    def first(self, *patterns: str) -> int | None:
        """The first column to match the first of the patterns that any matches."""
        return next(iter(self.find(*patterns)), None)

    def require(self, pattern: str, heading: str) -> int:
        """The first column to match, which the format calls `heading`."""
        if (column := self.first(pattern)) is None:
            raise InputError(
                f'{self.grid.name} lacks the heading "{heading}" of its format. Restore it. {self.grid.remedy}'
            )
        return column

    def numeric(self, columns: Iterable[int]) -> list[int]:
        """These columns, less those with words and no numbers, which someone has added to an export."""
        positions = np.fromiter(columns, dtype=int)
        words, numbers = self.grid.tally(self.rows, positions, axis=0)
        return positions[(words == 0) | (numbers > 0)].tolist()

    def column(self, position: int) -> list[str]:
        """The cells of one column."""
        return list(self.grid.text(self.rows, [position])[:, 0])

    def frame(self, columns: Positions | None = None, rows: Positions | None = None) -> pd.DataFrame:
        """Some columns as text under their names."""
        columns = self.columns if columns is None else columns
        cells = self.grid.text(self.rows if rows is None else rows, columns)
        return pd.DataFrame(cells, columns=[self.names[c] or f"column {c + 1}" for c in columns], dtype=object)

    def about(self, rows: Positions, columns: Positions, labels: Iterable[str]) -> pd.DataFrame:
        """Rows that describe some columns, as text: a row under each column's name, and a column under each label."""
        names = np.array(self.names, dtype=object)[np.asarray(columns, dtype=int)]
        return pd.DataFrame(self.grid.text(rows, columns).T, names, distinct(labels), dtype=object)


def _holds_units(label: str, grid: Grid, row: int) -> bool:
    """Whether a row of words holds units. One without a label may instead give each sample's group."""
    said = set(grid.text([row], np.flatnonzero(grid.kinds[row] == Kind.TEXT))[0])
    return is_named(label, "units?") or (not label.strip("-") and (len(said) < 2 or any(map(_UNIT.fullmatch, said))))


def _start(grid: Grid, row: int) -> str:
    return grid.text([row], [np.flatnonzero(grid.kinds[row])[0]])[0, 0][:40]


def _find_header(grid: Grid) -> tuple[int, list[int]]:
    """The header, and the full rows above it, which hold labels such as each sample's group.

    The header is the most varied row of words above the first full row of data, or else that row.
    """
    kinds = grid.kinds[:200]
    used = np.flatnonzero(kinds.any(axis=0))[:500]
    filled = (kinds[:, used[1:]] != Kind.EMPTY).sum(axis=1) * (kinds > Kind.GAP).any(axis=1)
    full = np.flatnonzero(2 * filled > filled.max())[:40]
    variety: dict[int, tuple[int, bool]] = {}
    seen, labels = [], []
    for row in full.tolist():
        first, *others = grid.text([row], used)[0]
        if re.match(r"#\s", first):
            continue
        seen.append(row)
        distinct = len(set(others) - {""})
        is_fact = is_named(first, f"{ONLY_SAMPLES}|class|label") and not is_named(first, SUBJECT_ID)
        if not (kinds[row, used[1:]] >= Kind.INTEGER).any():
            variety[row] = distinct, is_named(first, f"{SAMPLE_ID}|{FEATURE_ID}|id")
        elif not is_fact:
            break
        if is_fact or filled[row] > distinct:
            labels.append(row)
    header = max(variety, key=variety.__getitem__, default=min(seen, default=0))
    return header, [row for row in labels if row < header]
