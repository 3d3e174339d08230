"""The file that is being read, with its tables and the sheets that go with it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.core.paths import Location
from metabostat.io.books import Book, open_book
from metabostat.io.cells import Kind, parse, tidy
from metabostat.io.files import TableFile, TextFile
from metabostat.io.grid import Grid
from metabostat.io.joining import MetadataSheet
from metabostat.io.options import Notes, Options
from metabostat.io.table import TextTable
from metabostat.io.vocabulary import is_named

_PARTS = {
    "table": r"data(matrix)?|intensit(y|ies)|(peak|feature)table|compounds|(peak)?areas?",
    "samples": r"samples?(sheet|list|info|metadata)?|meta(data)?|design",
    "features": r"(feature|variable|metabolite)s?(info|metadata)?|peak|annotations?",
}


class Source:
    """The file that `read` hands to each format, with the user's options. A file is opened once for all of them.

    Attributes:
        sheets: The sheets of "samples" and "features" that the user gave, or that came with the table.
        companions: The other files that were read, each with its role.
    """

    def __init__(self, path: Location, options: Options | None = None, notes: Notes | None = None) -> None:
        self.path, self.options, self.notes = Path(path), options or Options(), notes or Notes()
        self.sheets: dict[str, MetadataSheet] = {}
        self.companions: list[tuple[str, Path]] = []
        self._grids: dict[str, Grid] = {}

    def turn_to(self, path: Path) -> None:
        """Read another file of the study in place of this one, which has no intensities."""
        self.notes.add(f"{self.path.name} holds no intensities, so {path.name} beside it was read.")
        self.path, self._grids = path, {}
        for opened in ("book", "text_file"):
            vars(self).pop(opened, None)

    @cached_property
    def book(self) -> Book | None:
        return open_book(self.path)

    @cached_property
    def text_file(self) -> TextFile:
        if self.options.sheet is not None:
            raise InputError(f'sheet="{self.options.sheet}" was given, but {self.path.name} is not a workbook.')
        return TextFile(self.path, self.options.encoding, self.options.delimiter)

    @property
    def opening(self) -> str:
        """The first lines of a text file."""
        return self.text_file.opening if self.book is None else ""

    @property
    def sample_cells(self) -> pd.DataFrame | None:
        """The sample sheet, with its IDs still in a column."""
        return self.sheets["samples"].cells if "samples" in self.sheets else None

    def grid_of(self, file: TableFile) -> Grid:
        return self._grids.setdefault(file.name, Grid(file, self.options, self.notes))

    def part(self, pattern: str) -> Grid | None:
        """The worksheet or R object whose name matches, in plain spelling."""
        if self.book is None:
            return None
        names = (name for name in self.book.tables if is_named(name.rpartition("$")[2], pattern))
        return next((self.grid_of(self.book.files[name]) for name in names), None)

    def candidates(self, role: str = "table") -> list[Grid]:
        """The tables that may be meant, likeliest first: the one asked for, one named for the role, the largest."""
        if self.book is None:
            return [self.grid_of(self.text_file)]
        names = self.book.tables or list(self.book.files)
        if self.options.sheet is not None:
            names = [name for name in [self.book.named(self.options.sheet)] if name in self.book.files]
        grids = [self.grid_of(self.book.files[name]) for name in names]
        named = self.part(_PARTS[role])
        return sorted(grids, key=lambda grid: grid is not named)

    def grid(self, role: str = "table") -> Grid:
        """The likeliest of the candidates."""
        if not (grids := self.candidates(role)):
            raise InputError(
                f"{self.path.name} holds no table, SummarizedExperiment or ExpressionSet there. Save one of those."
            )
        self.note_choice(grids, doubt=grids[0] is not self.part(_PARTS[role]))
        return grids[0]

    def note_choice(self, grids: list[Grid], *, doubt: bool = True) -> None:
        if len(grids) > 1:
            others = listed((grid.file.title for grid in grids[1:]), 20)
            self.notes.add(
                f"{grids[0].name} was read, not {others}. For another, give sheet=.",
                doubt=doubt and any(map(_has_numbers, grids[1:])),
            )

    def with_header(self, *names: str) -> list[Grid]:
        """The candidates that have, near the top, a row with a cell to match each pattern."""
        grids = self.candidates()
        if grids and grids[0] is self.part(_PARTS["table"]):  # the sheets beside "Data" only describe its two sides
            sides = [self.part(_PARTS[role]) for role in ("samples", "features")]
            grids = [grid for grid in grids if grid not in sides]
        return [grid for grid in grids if grid.find_row(*names) is not None]

    def has_heading(self, name: str) -> bool:
        return any(name in map(tidy, cells) for grid in self.candidates() for _, cells in grid.top)

    def only(self, grids: list[Grid]) -> Grid:
        """The first of the grids that a format has found its header in."""
        if not grids:
            raise InputError(f"{self.path.name} lacks the header of that format. Leave format= out to recognise it.")
        self.note_choice(grids)
        return grids[0]

    def table(self, *names: str) -> TextTable:
        """The table under the header that has a cell to match each pattern."""
        grid = self.only(self.with_header(*names))
        return TextTable(grid, grid.find_row(*names))

    def objects_with(self, *slots: str) -> list[str]:
        """The names of R's S4 objects that have these slots."""
        return [name for name, value in self.objects.items() if isinstance(value, dict) and set(slots) <= set(value)]

    @property
    def objects(self) -> Mapping[str, object]:
        """R's objects that are more than a table, or the one of them that was asked for."""
        if self.book is None:
            return {}
        asked = None if self.options.sheet is None else self.book.named(self.options.sheet)
        return {name: value for name, value in self.book.objects.items() if asked in (None, name)}

    def first_object(self, names: list[str]) -> Any:
        """The first of the objects that a format has recognised."""
        if not names:
            raise InputError(f"{self.path.name} holds no R object of that class. Leave format= out to recognise it.")
        if len(names) > 1:
            self.notes.add(f'"{names[0]}" was read, not {listed(names[1:])}. For another, give sheet=.', doubt=True)
        return self.objects[names[0]]

    def open(self, role: str, path: Path) -> Grid:
        """Another file of the study."""
        options = replace(self.options, sheet=None, delimiter=None, header=None, start=None)
        self.companions.append((role, path))
        return Source(path, options, self.notes).grid(role)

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
    """Whether a sheet could hold intensities, as one of explanations could not."""
    return any((parse(cells).kinds >= Kind.INTEGER).sum() > 1 for _, cells in grid.top[-3:])
