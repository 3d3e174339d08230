"""Files that hold typed tables under names: workbooks, Parquet, and R's .rds and .rda."""

import datetime
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from metabostat.core.errors import InputError
from metabostat.io.files import (
    MAX_LOADED_BYTES,
    IrregularError,
    Row,
    TableFile,
    contents,
    ending,
    open_bytes,
    require_size,
)
from metabostat.io.workbooks import load_sheets, rows_as_shown

MAX_WORKBOOK_BYTES = 200_000_000


class RowsFile(TableFile):
    """Rows of values, fetched when first needed."""

    def __init__(
        self,
        name: str,
        fetch: Callable[[], Iterable[Iterable[object]]],
        title: str = "",
        shape: tuple[int, int] = (0, 0),
    ) -> None:
        super().__init__(name, title)
        self._fetch, self.shape = fetch, shape

    def rows(self) -> Iterator[Row]:
        for line, values in enumerate(self._fetch(), 1):
            yield line, list(map(_as_text, values))


class FrameFile(RowsFile):
    """A DataFrame, with its row names as the first column."""

    def __init__(self, name: str, frame: pd.DataFrame, title: str) -> None:
        super().__init__(name, self._values, title, (len(frame) + 1, frame.shape[1] + 1))
        if frame.index.name is not None or not isinstance(frame.index, pd.RangeIndex):
            frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
        self._frame = frame
        self.levels = {str(name): kind for name, kind in frame.dtypes.items() if isinstance(kind, pd.CategoricalDtype)}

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


def open_book(path: Path) -> list[TableFile] | None:
    """The parts of a file, in its own order; None if its ending says that it is text."""
    if (opener := _OPENERS.get(ending(path))) is None:
        return None
    limit = MAX_WORKBOOK_BYTES if opener is _workbook else MAX_LOADED_BYTES
    with open_bytes(path) as (file, stored):
        return opener(path, contents(file, stored, path.name, limit))


def _workbook(path: Path, file: io.BytesIO) -> list[TableFile]:
    return [
        RowsFile(f'{path.name} (sheet "{title}")', partial(rows_as_shown, sheet), title, (sheet.height, sheet.width))
        for title, sheet in load_sheets(path, file).items()
    ]


def _parquet(path: Path, file: io.BytesIO) -> list[TableFile]:
    try:
        stored = pyarrow.parquet.read_metadata(file)
        require_size(path.name, stored.num_rows * stored.num_columns)
        size = sum(stored.row_group(group).total_byte_size for group in range(stored.num_row_groups))
        require_size(path.name, size, MAX_LOADED_BYTES, "bytes, unpacked")
        return [FrameFile(path.name, pd.read_parquet(file), path.stem)]
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path.name} cannot be opened as Parquet ({error}). Save it again.") from error


def _r_file(path: Path, file: io.BytesIO) -> list[TableFile]:
    """The objects that are more than a table come first."""
    from metabostat.io.r_files import r_objects

    parts: list[TableFile] = []
    for title, value in r_objects(file, path).items():
        name = f'{path.name} (object "{title}")'
        parts.append(
            FrameFile(name, value, title) if isinstance(value, pd.DataFrame) else TableFile(name, title, value)
        )
    return sorted(parts, key=lambda part: part.r_object is None)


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
