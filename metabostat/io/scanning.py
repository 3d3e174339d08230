"""One pass over a file, for the kind and number of every cell."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metabostat.io.cells import Cells, Kind, decimal_mark, parse
from metabostat.io.files import Row, TableFile
from metabostat.io.vocabulary import stem

_LEADING = 16
_CHUNK = 100_000
_AS_ARROW_READS = [Kind.GAP, Kind.EMPTY, Kind.INTEGER, Kind.POINT, Kind.POINT_OR_GROUP]


@dataclass
class Scan:
    """Rows of a file, padded to one length.

    Attributes:
        lines: Each row's line number.
        lengths: How many cells each was written with.
        text: The cells of those columns that are likely to be wanted as text.
    """

    lines: np.ndarray
    lengths: np.ndarray
    kinds: np.ndarray
    values: np.ndarray
    text: dict[int, pa.Array]


def scan(file: TableFile, top: list[Row], gaps: Collection[str], *, may_be_grouped: bool) -> Scan:
    """The rows of a file that are not empty.

    Args:
        file: The file.
        top: Its first rows, which show what its columns hold.
        gaps: Further words for a gap.
        may_be_grouped: Whether the user said that 1.234 is a thousand.
    """
    opening = _scan_rows(top, gaps, ())
    last = Cells(opening.kinds[-3:], opening.values[-3:])
    numeric = _only_numbers(last, top[0][1])
    has_points = not may_be_grouped and decimal_mark(last, file.delimiter) == "."
    is_safe = has_points and (file.delimiter != ";" or Kind.POINT in last.present)
    body = file.columns(top[-1][0], numeric[: len(top[-1][1])].tolist()) if is_safe and len(top) > 3 else None
    kept = np.flatnonzero(~numeric[: len(top[-1][1])]).tolist()
    if body is not None and not _has_odd_quoting(body, kept):
        opening.text = _text_columns(top, kept)
        parts = [opening, *_scan_columns(body.slice(1), top[-1][0] + 1, gaps, kept)]
        del body  # as large as the table
        return _stacked(parts, kept)
    kept = sorted({*range(_LEADING), *np.flatnonzero((last.kinds == Kind.TEXT).all(axis=0)).tolist()})
    return _stacked([_scan_rows(rows, gaps, kept) for rows in _chunks(file, len(numeric))], kept)


def _only_numbers(last: Cells, headings: list[str]) -> np.ndarray:
    """A mask of the columns whose text is not needed. IDs such as 007 are usually among the first, headed unlike S1."""
    numeric = np.isin(last.kinds, _AS_ARROW_READS).all(axis=0) & (last.kinds >= Kind.INTEGER).any(axis=0)
    stems = list(map(stem, headings[:_LEADING]))
    in_series = [at for at, heading in enumerate(stems) if heading and stems.count(heading) > 2]
    numeric[np.setdiff1d(np.arange(len(numeric))[:_LEADING], in_series)] = False
    return numeric


def _chunks(file: TableFile, width: int) -> Iterator[list[Row]]:
    chunk: list[Row] = []
    for line, cells in file.rows():
        chunk.append((line, cells))
        if len(chunk) * max(width, len(cells)) > _CHUNK:
            yield chunk
            chunk = []
    if chunk:
        yield chunk


def _scan_rows(rows: Sequence[Row], gaps: Collection[str], kept: Iterable[int]) -> Scan:
    lengths = np.array([len(cells) for _, cells in rows])
    written = np.arange(lengths.max()) < lengths[:, None]
    kinds, values = np.zeros(written.shape, dtype=np.uint8), np.full(written.shape, np.nan)
    kinds[written], values[written] = parse(list(chain.from_iterable(cells for _, cells in rows)), gaps)
    return Scan(np.array([line for line, _ in rows]), lengths, kinds, values, _text_columns(rows, kept))


def _text_columns(rows: Sequence[Row], columns: Iterable[int]) -> dict[int, pa.Array]:
    return {at: pa.array([cells[at] if at < len(cells) else "" for _, cells in rows], pa.string()) for at in columns}


def _has_odd_quoting(body: pa.Table, kept: list[int]) -> bool:
    """Whether cells span lines or hold quotation marks, which only the slower reader places and checks."""
    chunks = [chunk for at in kept for chunk in body.column(at).chunks]
    texts = (chunk.buffers()[2].to_pybytes() for chunk in chunks)
    return any(b'"' in text or b"\n" in text or b"\r" in text for text in texts)


def _scan_columns(body: pa.Table, first_line: int, gaps: Collection[str], kept: list[int]) -> Iterator[Scan]:
    columns = body.columns
    text = {at: columns[at].combine_chunks() for at in kept}
    parsed = {}
    for at, cells in text.items():
        try:
            columns[at] = pc.if_else(pc.is_in(cells, pa.array(["", "NA"])), None, cells).cast(pa.float64())
        except pa.ArrowInvalid:
            parsed[at] = parse(cells, gaps)
            columns[at] = pa.array(parsed[at].values)
    start = 0
    for batch in filter(len, pa.table(columns, names=body.column_names).to_batches()):
        rows = slice(start, start := start + batch.num_rows)
        values = batch.to_tensor(null_to_nan=True).to_numpy()
        kinds = ~np.isnan(values) * np.uint8(Kind.INTEGER) + (values > np.floor(values))  # POINT follows INTEGER
        for at, cells in parsed.items():
            kinds[:, at] = cells.kinds[rows]
        lines, lengths = first_line + np.arange(rows.start, rows.stop), np.full(len(values), len(columns))
        yield Scan(lines, lengths, kinds, values, {at: cells[rows] for at, cells in text.items()})


def _stacked(parts: list[Scan], kept: list[int]) -> Scan:
    filled = [part.kinds.any(axis=1) for part in parts]
    shape = sum(map(np.count_nonzero, filled)), max(part.kinds.shape[1] for part in parts)
    kinds, values = np.zeros(shape, dtype=np.uint8), np.empty(shape)
    start = 0
    for part, rows in zip(parts, filled, strict=True):
        stop, width = start + int(rows.sum()), part.kinds.shape[1]
        wanted = slice(None) if rows.all() else rows
        kinds[start:stop, :width], values[start:stop, :width] = part.kinds[wanted], part.values[wanted]
        values[start:stop, width:] = np.nan
        start = stop
    used = np.concatenate(filled)
    whole = [at for at in kept if all(at in part.text for part in parts)]
    text = {at: pa.concat_arrays([part.text[at] for part in parts]) for at in whole}
    return Scan(
        np.concatenate([part.lines for part in parts])[used],
        np.concatenate([part.lengths for part in parts])[used],
        kinds,
        values,
        text if used.all() else {at: cells.filter(used) for at, cells in text.items()},
    )
