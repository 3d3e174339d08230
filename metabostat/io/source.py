"""The file that is being read, with its tables and the sheets that go with it."""

import math
from dataclasses import replace
from pathlib import Path

import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.io.books import open_book
from metabostat.io.cells import Kind, parse
from metabostat.io.files import TextFile
from metabostat.io.grid import Grid
from metabostat.io.joining import MetadataSheet
from metabostat.io.options import Notes, Options
from metabostat.io.vocabulary import is_named

_PARTS = {
    "table": r"data(matrix)?|intensit(y|ies)|(peak|feature)table|compounds|(peak)?areas?",
    "samples": r"samples?(sheet|list|info|metadata)?|meta(data)?|design",
    "features": r"(feature|variable|metabolite)s?(info|metadata)?|peak|annotations?",
}
AS_MEASURED = r"peakarea\w*|origscale\w*"
"""Metabolon's names for the sheet that it has not processed."""


class Source:
    """The file that `read` hands to each format, with the user's options. A file is opened once for all of them.

    Attributes:
        is_text: Whether it is a text file, and so its own only part.
        tables: Its parts that have at least two columns, largest first.
        parts: The part that the user asked for, or else all of them.
        sheets: The sheets of "samples" and "features" that the user gave, or that came with the table.
        companions: The other files that were read, each with its role.
    """

    def __init__(self, path: Path, options: Options, notes: Notes) -> None:
        self.options, self.notes = options, notes
        self.sheets: dict[str, MetadataSheet] = {}
        self.companions: list[tuple[str, Path]] = []
        self._open(path)

    def _open(self, path: Path) -> None:
        options, book = self.options, open_book(path)
        if book is None and options.sheet is not None:
            raise InputError(f'sheet="{options.sheet}" was given, but {path.name} is not a workbook.')
        files = [TextFile(path, options.encoding, options.delimiter)] if book is None else book
        self.path, self.is_text = path, book is None
        self.parts = [Grid(file, options, self.notes) for file in files]
        wide = (grid for grid in self.parts if grid.file.shape[1] > 1)
        self.tables = sorted(wide, key=lambda grid: -math.prod(grid.file.shape))
        if options.sheet is not None:
            self.parts = [self.parts[self._position(options.sheet)]]

    def _position(self, sheet: str | int) -> int:
        titles = [grid.file.title for grid in self.parts]
        if isinstance(sheet, str) and sheet in titles:
            return titles.index(sheet)
        if str(sheet).isdecimal() and int(sheet) < len(titles):
            return int(sheet)
        raise InputError(
            f'{self.path.name} has no sheet "{sheet}". It has {listed(titles, 20)}; the first is number 0.'
        )

    def turn_to(self, path: Path) -> None:
        """Read another file of the study in place of this one, which has no intensities."""
        self.notes.add(f"{self.path.name} holds no intensities, so {path.name} beside it was read.")
        self._open(path)

    @property
    def sample_cells(self) -> pd.DataFrame | None:
        """The sample sheet, with its IDs still in a column."""
        return self.sheets["samples"].cells if "samples" in self.sheets else None

    def part(self, pattern: str) -> Grid | None:
        """The worksheet or R table whose name matches, in plain spelling."""
        return next((grid for grid in self.tables if is_named(grid.file.title.rpartition("$")[2], pattern)), None)

    def candidates(self, role: str = "table") -> list[Grid]:
        """The tables that may be meant, likeliest first: the one asked for, one named for the role, the largest."""
        grids = self.tables if self.tables and self.options.sheet is None else self.parts
        named = self.part(_PARTS[role])
        return sorted((grid for grid in grids if grid.file.r_object is None), key=lambda grid: grid is not named)

    def with_header(self, *names: str, spare: int = 0) -> list[Grid]:
        """The candidates that have, near the top, a row with a cell to match all but `spare` of the patterns."""
        grids = self.candidates()
        if grids and grids[0] is self.part(_PARTS["table"]):  # the sheets beside "Data" only describe its two sides
            sides = [self.part(_PARTS[role]) for role in ("samples", "features")]
            grids = [grid for grid in grids if grid not in sides]
        return [grid for grid in grids if grid.find_row(*names, spare=spare) is not None]

    def with_slots(self, *slots: str) -> list[Grid]:
        """R's S4 objects that have these slots."""
        found = (grid for grid in self.parts if isinstance(grid.file.r_object, dict))
        return [grid for grid in found if set(slots) <= set(grid.file.r_object)]

    def choose(self, grids: list[Grid], role: str = "table") -> Grid:
        """The first of some parts. That is a doubt if another could hold intensities, unless their names tell."""
        if not grids:
            raise InputError(
                f"{self.path.name} holds no table, SummarizedExperiment or ExpressionSet there. Save one of those."
            )
        first, *others = grids
        named = [
            grid for grid in grids if is_named(grid.file.title.rpartition("$")[2], f"{_PARTS[role]}|{AS_MEASURED}")
        ]
        if others:
            self.notes.add(
                f"{first.name} was read, not {listed((grid.file.title for grid in others), 20)}. "
                "For another, give sheet=.",
                doubt=named != [first] and any(map(_has_numbers, others)),
            )
        return first

    def open(self, role: str, path: Path) -> Grid:
        """Another file of the study."""
        self.companions.append((role, path))
        other = Source(path, replace(self.options, sheet=None, delimiter=None, header=None, start=None), self.notes)
        return other.choose(other.candidates(role), role)

    def join_file(self, role: str, path: Path) -> None:
        """Use a sheet that lies beside the table, unless the user gave one."""
        if role not in self.sheets:
            self.sheets[role] = MetadataSheet.of_grid(self.open(role, path), found=True)

    def join_parts(self, table: Grid) -> None:
        """Use the worksheets named like Samples and Features, where the user gave no such sheet."""
        for role in ("samples", "features"):
            part = self.part(_PARTS[role])
            if role not in self.sheets and part and part.file is not table.file and len(part.top) > 1:
                self.sheets[role] = MetadataSheet.of_grid(part, found=True)
                self.companions.append((role, self.path))


def _has_numbers(grid: Grid) -> bool:
    """Whether a part could hold intensities, as a sheet of explanations could not."""
    last_rows = (parse(cells).kinds for _, cells in grid.top[-3:])
    return grid.file.r_object is not None or any((kinds >= Kind.INTEGER).sum() > 1 for kinds in last_rows)
