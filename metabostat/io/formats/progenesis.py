"""Progenesis QI's compound measurements. A row names the blocks of abundances, and the next the conditions."""

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError
from metabostat.core.sheet import plain
from metabostat.io.columns import typed
from metabostat.io.exports import choose_quantity, features_in_rows
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.plain.metadata import sample_columns
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_BLOCKS = "(raw|normali[sz]ed)abundance"


def find(source: Source) -> list[Grid]:
    return [grid for grid in source.with_header(_BLOCKS) if grid.is_above(_BLOCKS, "compound")]


def read(source: Source, grid: Grid) -> Peaks:
    table = TextTable(grid, grid.find_row("compound"))
    top = grid.find_row(_BLOCKS) or 0
    titles, conditions = grid.text([top])[0], grid.text([top + 1])[0]
    starts = np.flatnonzero((titles != "") & (titles != np.roll(titles, 1)))  # a merged cell repeats its title
    text, numbers = grid.tally(table.rows, np.arange(len(titles)), axis=0)
    words_in = (text > 0) & (numbers == 0)
    blocks = {}
    for start, end in zip(starts, [*starts[1:], len(titles)], strict=True):
        ends = [
            column
            for column in range(start, end)
            if words_in[column]
            or plain(conditions[column]) == "tags"
            or plain(table.names[column]).startswith("accepted")
        ]
        blocks[plain(titles[start])[:3]] = [c for c in range(start, min(ends, default=end)) if table.names[c]]
    if starts[0] <= table.find("compound")[0]:
        raise InputError(f"{grid.name}: the columns are not in Progenesis QI's order, Compound first. Export it again.")
    measures = {name: blocks[name[:3]] for name in ("raw abundances", "normalised abundances") if name[:3] in blocks}
    chosen = measures.pop(choose_quantity(measures, grid))
    # Nothing marks the end of the last block, and a score may follow it.
    columns = sample_columns(table, source.sample_cells, np.setdiff1d(table.columns, chosen), by_layout=True)
    unread = [column for block in measures.values() for column in block]
    peaks = features_in_rows(table, columns, "compound", skip=unread)
    if table.header - 1 > top:
        condition = (
            pd.Series(conditions[columns], peaks.samples.index).mask(lambda cells: cells == "").ffill().fillna("")
        )
        peaks.samples = typed(condition.to_frame("Condition"), grid)
    if "Accepted Description" in peaks.features:
        peaks.features["name"] = peaks.features["Accepted Description"]
    return peaks
