"""Files that hold typed tables under names: workbooks, Parquet, and R's .rds and .rda."""

import datetime
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from metabostat.core.errors import InputError, listed
from metabostat.io.files import (
    MAX_LOADED_BYTES,
    IrregularError,
    Row,
    TableFile,
    blocks,
    ending,
    open_bytes,
    require_size,
)
from metabostat.io.workbooks import load_sheets, rows_as_shown

MAX_WORKBOOK_BYTES = 200_000_000


class RowsFile(TableFile):
    """Rows of values, fetched when first needed."""

    def __init__(self, path: Path, name: str, fetch: Callable[[], Iterable[Iterable[object]]], title: str = "") -> None:
        self.path, self.name, self.title, self._fetch = path, name, title, fetch

    def rows(self) -> Iterator[Row]:
        for line, values in enumerate(self._fetch(), 1):
            yield line, list(map(_as_text, values))


class FrameFile(RowsFile):
    """A DataFrame, with its row names as the first column."""

    def __init__(self, path: Path, name: str, frame: pd.DataFrame, title: str = "") -> None:
        if frame.index.name is not None or not isinstance(frame.index, pd.RangeIndex):
            names = [name or "" for name in frame.index.names]
            frame = pd.concat(
                [frame.index.to_frame(index=False).set_axis(names, axis=1), frame.reset_index(drop=True)], axis=1
            )
        self._frame = frame
        self.levels = {str(name): kind for name, kind in frame.dtypes.items() if isinstance(kind, pd.CategoricalDtype)}
        super().__init__(path, name, self._values, title)

    def _values(self) -> Iterator[Iterable[object]]:
        yield self._frame.columns
        for start in range(0, len(self._frame), 64):
            yield from self._frame.iloc[start : start + 64].to_numpy(dtype=object)

    def batches(self, first_line: int, as_numbers: Sequence[bool]) -> Iterator[pa.RecordBatch]:
        body = self._frame.iloc[first_line - 2 :]
        if any(number and dtype.kind not in "fiu" for number, dtype in zip(as_numbers, body.dtypes, strict=True)):
            raise IrregularError
        numbers = iter(body.iloc[:, np.flatnonzero(as_numbers)].to_numpy(float, na_value=np.nan).T)
        columns = [
            pa.array(next(numbers) if number else list(map(_as_text, body.iloc[:, position])))
            for position, number in enumerate(as_numbers)
        ]
        yield pa.record_batch(columns, names=list(map(str, range(len(columns)))))


@dataclass
class Book:
    """The parts of one file.

    Attributes:
        files: Its tables, in the file's order.
        sizes: Their rows and columns.
        objects: R's objects that are more than a table.
    """

    path: Path
    files: dict[str, TableFile]
    sizes: dict[str, tuple[int, int]]
    objects: dict[str, object] = field(default_factory=dict)

    @cached_property
    def tables(self) -> list[str]:
        """The parts with at least two columns, largest first."""
        names = [name for name, size in self.sizes.items() if size[1] > 1]
        return sorted(names, key=lambda name: -self.sizes[name][0] * self.sizes[name][1])

    def named(self, sheet: str | int) -> str:
        """The part with this name, or else at this position, counted from 0."""
        names = [*self.objects, *self.files]
        if isinstance(sheet, str) and sheet in names:
            return sheet
        if str(sheet).isdecimal() and int(sheet) < len(names):
            return names[int(sheet)]
        raise InputError(f'{self.path.name} has no sheet "{sheet}". It has {listed(names, 20)}; the first is number 0.')


def open_book(path: Path) -> Book | None:
    """The tables of a file, or None if its ending says that it is text."""
    opener = _OPENERS.get(ending(path))
    if opener is None:
        return None
    limit = MAX_WORKBOOK_BYTES if opener is _workbook else MAX_LOADED_BYTES
    with open_bytes(path) as file:
        size = sum(map(len, blocks(file, path.name, limit)))
    with open_bytes(path) as file:
        return opener(path, io.BytesIO(file.read(size)))


def _workbook(path: Path, contents: io.BytesIO) -> Book:
    sheets = load_sheets(path, contents)
    files: dict[str, TableFile] = {
        name: RowsFile(path, f'{path.name} (sheet "{name}")', partial(rows_as_shown, cells), title=name)
        for name, cells in sheets.items()
    }
    return Book(path, files, {name: (cells.height, cells.width) for name, cells in sheets.items()})


def _parquet(path: Path, contents: io.BytesIO) -> Book:
    try:
        stored = pyarrow.parquet.read_metadata(contents)
        require_size(path.name, stored.num_rows * stored.num_columns)
        size = sum(stored.row_group(group).total_byte_size for group in range(stored.num_row_groups))
        require_size(path.name, size, MAX_LOADED_BYTES, "bytes, unpacked")
        frame = pd.read_parquet(contents)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path.name} cannot be opened as Parquet ({error}). Save it again.") from error
    return Book(path, {path.stem: FrameFile(path, path.name, frame)}, {path.stem: (len(frame) + 1, frame.shape[1] + 1)})


def _r_file(path: Path, contents: io.BytesIO) -> Book:
    from metabostat.io.r_files import r_objects

    found = r_objects(contents.getvalue(), path)
    frames = {name: value for name, value in found.items() if isinstance(value, pd.DataFrame)}
    return Book(
        path,
        {name: FrameFile(path, f'{path.name} (object "{name}")', frame, name) for name, frame in frames.items()},
        {name: (len(frame) + 1, frame.shape[1] + 1) for name, frame in frames.items()},
        {name: value for name, value in found.items() if name not in frames},
    )


_OPENERS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], _workbook),
    **dict.fromkeys([".parquet", ".pq"], _parquet),
    **dict.fromkeys([".rds", ".rda", ".rdata"], _r_file),
}


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return "" if value != value else float.__repr__(value).removesuffix(".0")
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    return value.isoformat(" ") if isinstance(value, datetime.datetime) else str(value)
