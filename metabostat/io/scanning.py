"""One pass over a file, for the kind and number of every cell."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metabostat.io.cells import Cells, Kind, decimal_mark, parse
from metabostat.io.files import IrregularError, Row, TableFile, require_size
from metabostat.io.vocabulary import stem

_LEADING = 16
_CHUNK = 100_000
_FIRST_CELLS = 1 << 22  # room that costs nothing until it is filled, and is filled faster than room that grows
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
    opening = _scan_rows(file, top, gaps, ())
    last = Cells(opening.kinds[-3:], opening.values[-3:])
    numeric = _only_numbers(opening.kinds, top[0][1])
    has_points = not may_be_grouped and decimal_mark(last, file.delimiter) == "."
    is_safe = has_points and (file.delimiter != ";" or Kind.POINT in last.present)
    if is_safe and len(top) > 3:
        as_numbers = numeric[: len(top[-1][1])]
        kept = np.flatnonzero(~as_numbers).tolist()
        kept_as_words = {at: Kind.TEXT in last.kinds[:, at] for at in kept}
        with suppress(IrregularError):
            batches = file.batches(top[-1][0], as_numbers.tolist())
            opening.text = _text_columns(top, kept)
            return _stacked(file, chain([opening], _scan_batches(batches, top[-1][0], gaps, kept_as_words)), kept)
    kept = sorted({*range(_LEADING), *np.flatnonzero((last.kinds == Kind.TEXT).all(axis=0)).tolist()})
    return _stacked(file, (_scan_rows(file, rows, gaps, kept) for rows in _chunks(file, len(numeric))), kept)


def _only_numbers(kinds: np.ndarray, headings: list[str]) -> np.ndarray:
    """A mask of the columns whose text is not needed. IDs such as 007 are usually among the first, headed unlike S1."""
    numeric = np.isin(kinds[-3:], _AS_ARROW_READS).all(axis=0) & (kinds[1:] >= Kind.INTEGER).any(axis=0)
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


def _scan_rows(file: TableFile, rows: Sequence[Row], gaps: Collection[str], kept: Iterable[int]) -> Scan:
    lengths = np.array([len(cells) for _, cells in rows])
    require_size(file.name, len(rows) * lengths.max())
    written = np.arange(lengths.max()) < lengths[:, None]
    kinds, values = np.zeros(written.shape, dtype=np.uint8), np.full(written.shape, np.nan)
    kinds[written], values[written] = parse(list(chain.from_iterable(cells for _, cells in rows)), gaps)
    return Scan(np.array([line for line, _ in rows]), lengths, kinds, values, _text_columns(rows, kept))


def _text_columns(rows: Sequence[Row], columns: Iterable[int]) -> dict[int, pa.Array]:
    return {at: pa.array([cells[at] if at < len(cells) else "" for _, cells in rows], pa.string()) for at in columns}


def _scan_batches(
    batches: Iterator[pa.RecordBatch], line: int, gaps: Collection[str], kept: Mapping[int, bool]
) -> Iterator[Scan]:
    """The rows after the one on this line, with which the batches start."""
    for number, batch in enumerate(batches):
        if len(rows := batch.slice(0 if number else 1)):
            yield _scan_batch(rows, line + 1, gaps, kept)
            line += len(rows)


def _scan_batch(batch: pa.RecordBatch, first_line: int, gaps: Collection[str], kept: Mapping[int, bool]) -> Scan:
    """`kept` has the columns that were read as text, and whether each starts with words."""
    text, parsed = {at: batch.column(at) for at in kept}, {}
    for at, cells in text.items():
        if kept[at] or (numbers := _as_floats(cells)) is None:
            # Only the slower reader places and checks cells that span lines or hold quotation marks.
            characters = cells.buffers()[2].to_pybytes()
            if any(mark in characters for mark in (b'"', b"\n", b"\r")):
                raise IrregularError
            distinct = cells.dictionary_encode()  # a long table repeats each name hundreds of times
            parsed[at] = Cells(*(part[distinct.indices.to_numpy()] for part in parse(distinct.dictionary, gaps)))
            numbers = pa.array(parsed[at].values)
        batch = batch.set_column(at, "", numbers)
    values = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
    kinds = ~np.isnan(values) * np.uint8(Kind.INTEGER) + (values > np.floor(values))  # POINT follows INTEGER
    for at, cells in parsed.items():
        kinds[:, at] = cells.kinds
    return Scan(first_line + np.arange(len(values)), np.full(len(values), batch.num_columns), kinds, values, text)


def _as_floats(cells: pa.Array) -> pa.Array | None:
    try:
        return pc.if_else(pc.is_in(cells, pa.array(["", "NA"])), None, cells).cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _stacked(file: TableFile, parts: Iterable[Scan], kept: list[int]) -> Scan:
    """The parts' rows that are not empty. The whole grows in place, so that the table is never held twice."""
    kinds, values = np.zeros((0, 0), dtype=np.uint8), np.zeros((0, 0))
    lines, lengths, texts = [], [], []
    end = 0
    for part in parts:
        filled, start, width = part.kinds.any(axis=1), end, part.kinds.shape[1]
        end += int(filled.sum())
        require_size(file.name, end * max(width, kinds.shape[1]))
        if width > kinds.shape[1]:
            kinds, values = _widened(kinds[:start], width, Kind.EMPTY), _widened(values[:start], width, np.nan)
        if end > len(kinds):
            for whole in (kinds, values):
                whole.resize((end, whole.shape[1]), refcheck=False)
        rows = slice(None) if filled.all() else filled
        kinds[start:end, :width], values[start:end, :width] = part.kinds[rows], part.values[rows]
        kinds[start:end, width:], values[start:end, width:] = Kind.EMPTY, np.nan
        lines.append(part.lines[rows])
        lengths.append(part.lengths[rows])
        texts.append({at: cells if filled.all() else cells.filter(filled) for at, cells in part.text.items()})
    text = {at: pa.concat_arrays([each[at] for each in texts]) for at in kept}
    # NumPy is slow to count along rows as short as a long table's.
    kinds = np.asfortranarray(kinds[:end]) if kinds.shape[1] < _LEADING else kinds[:end]
    return Scan(np.concatenate(lines), np.concatenate(lengths), kinds, values[:end], text)


def _widened(block: np.ndarray, width: int, filler: float) -> np.ndarray:
    """The block with more columns, and room for more rows."""
    wider = np.empty((max(len(block), _FIRST_CELLS // width), width), dtype=block.dtype)
    wider[: len(block), : block.shape[1]], wider[: len(block), block.shape[1] :] = block, filler
    return wider
