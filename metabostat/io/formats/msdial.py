"""An MS-DIAL alignment result, LC or GC. The rows above the header describe the samples; class averages follow them."""

from metabostat.core.sheet import plain
from metabostat.io.columns import typed
from metabostat.io.exports import features_in_rows, samples_beside
from metabostat.io.formats.stepped import facts_above, other_quantities
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_SPECTRUM = "(msms|ei)spectrum"
_HEADER = ("alignmentid", r"average(rt|mz|ri).*", _SPECTRUM)
_LABELS = ("class", "filetype", "type", "injectionorder", "batchid")


def find(source: Source) -> list[Grid]:
    return source.with_header(*_HEADER, spare=1)


def read(source: Source, grid: Grid) -> Peaks:
    table = TextTable(grid, grid.find_row(*_HEADER, spare=1))
    above = grid.text(range(table.header))
    step = next((column for row in above for column, cell in enumerate(row) if plain(cell) in _LABELS), None)
    last_own = max(table.find(_SPECTRUM), default=0)
    if step is None and last_own and above[:, last_own].any():  # under labels of the user's own
        step = last_own
    if step is None:
        return samples_beside(source, table, range(last_own + 1), "alignmentid", by_layout=last_own > 0)
    right = table.numeric(table.columns[table.columns > max(step, last_own)])
    text = facts_above(table, step, right)
    summaries = {at: cell for at, cells in text.iterrows() for cell in cells if plain(cell) in ("average", "stdev")}
    for column, summary in summaries.items():
        table.names[column] = f"{summary} {table.names[column]}"
    text = text[(text != "").any(axis=1)].drop(index=list(summaries))
    unread = other_quantities(table, text)
    text = text.drop(index=unread)
    peaks = features_in_rows(table, text.index.tolist(), "alignmentid", skip=unread)
    peaks.samples = typed(text.set_axis(peaks.samples.index), grid)
    types: list[str] = next(
        (column.tolist() for name, column in text.items() if plain(name) in ("filetype", "type")), []
    )
    if "Standard" in types:
        peaks.add_roles(types, {"standard": "standard", "qc": "qc", "blank": "blank"})
    return peaks
