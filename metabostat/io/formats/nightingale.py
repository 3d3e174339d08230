"""Nightingale Health's NMR results: the workbook, new or old, and the CSV. Quality tags become sample columns."""

import numpy as np
import pandas as pd

from metabostat.core.sheet import plain
from metabostat.io.columns import annotations, typed
from metabostat.io.exports import injection_ids
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.plain.reader import read_plain
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_ID = "sampleid"
_CSV_HEADER = ("(sample)?id", r"xxlvldlp", r"(total|serum)c")
_GAPS = ("TAG", "NDEF")
_ROWS = {"unit": "unit", "": "unit", "success": "success", "group": "class", "subgroup": "subclass", "occurrences": ""}
_LIPOPROTEINS = r"((x*[lms])?(v?l|h|i)dl|total|serum|remnant|nonhdl|clinicalldl)(p|l|pl|c|ce|fc|tg|fa|size|d)(pct)?"
_TAGS = (
    r"(edta|citrate)plasma|plasmasample|(low|medium|high)(ethanol|glucose|lactate|pyruvate|protein|glutamine\w+)"
    r"|isopropylalcohol|[n1]methyl2pyrrolidone|polysaccharides|aminocaproicacid|gluconolactone|unexpected\w+"
    r"|unidentified\w+|belowlimit\w+|sample(excluded|notes)|informedsampletype"
)


def _results(source: Source) -> list[Grid]:
    tags = source.part("tagsperbiomarker")
    return [grid for grid in source.with_header(_ID) if grid.find_row("success") is not None and grid is not tags]


def find(source: Source) -> list[Grid]:
    return _results(source) or source.with_header(*_CSV_HEADER)


def read(source: Source, grid: Grid) -> Peaks:
    grid = grid.with_gaps(*_GAPS)
    peaks = _read_workbook(source, grid) if _results(source) else _read_csv(source, grid)
    peaks.declare_raw()
    return peaks


def _read_csv(source: Source, grid: Grid) -> Peaks:
    table = TextTable(grid)
    tags = [table.names[column] for column in table.find(_TAGS) if table.names[column] not in grid.options.measured]
    lipoproteins = [table.names[at] for at in table.find(_LIPOPROTEINS) if table.names[at] not in grid.options.metadata]
    grid.declare(metadata=tags, measured=lipoproteins)
    return read_plain(source, grid, usually_in_rows=True)


def _samples_of(grid: Grid, *, titled_above: bool = False) -> tuple[TextTable, int, dict[str, int]]:
    """A sheet's samples, its column of IDs, and the rows above the samples by their meaning."""
    header = grid.find_row(_ID) or 0
    below = np.arange(header + 1, len(grid.kinds))
    label = list(map(plain, grid.text([header])[0])).index(_ID)
    ids = list(map(plain, grid.text(below, [label])[:, 0]))
    count = next((at for at, name in enumerate(ids) if name not in _ROWS), len(ids))
    rows = [row for row, name in zip(below[count:], ids[count:], strict=True) if name]
    table = TextTable(grid, header - 1 if titled_above else header, rows)
    return table, label, {_ROWS[name]: int(row) for name, row in zip(ids[:count], below, strict=False)}


def _tags(grid: Grid, *, on_left: bool) -> pd.DataFrame:
    """The columns on one side of the IDs, whose titles are in the row above "Sample id"."""
    table, label, _ = _samples_of(grid, titled_above=True)
    columns = list(range(label) if on_left else range(label + 1, len(table.names)))
    ids, titles = injection_ids(table.column(label), grid), [table.names[column] for column in columns]
    text = pd.DataFrame(table.grid.text(table.rows, columns), ids, titles, dtype=object)
    return typed(text.loc[:, [bool(title) and "remarks" not in title.lower() for title in titles]], table.grid)


def _read_workbook(source: Source, grid: Grid) -> Peaks:
    table, label, described = _samples_of(grid)
    columns = table.numeric(column for column in table.columns.tolist() if column > label and table.names[column])
    ids = injection_ids(table.column(label), grid)
    if table.header:
        described = {"name": table.header - 1} | described
    features = annotations(table.about(list(described.values()), columns, described), grid)
    if "class" in features:
        features["class"] = features["class"].ffill()  # merged cells
    samples = _tags(grid, on_left=True) if table.header else pd.DataFrame(index=ids)
    if added := [at for at in table.columns.tolist() if at > label and table.names[at] and at not in columns]:
        samples = samples.join(typed(table.frame(added).set_axis(ids), grid), rsuffix=" (2)")
    if (sheet := source.part(r"qualitycontroltags\w*")) is not None and sheet.find_row(_ID):
        samples = pd.concat([samples, _tags(sheet, on_left=False).reindex(ids).dropna(axis=1, how="all")], axis=1)
    peaks = Peaks(grid.numbers(table.rows, columns), samples, features)
    if (sheet := source.part("tagsperbiomarker")) is not None and sheet.find_row(_ID) is not None:
        tags, at, _ = _samples_of(sheet)
        text = tags.frame().set_axis(injection_ids(tags.column(at), sheet))
        text = text.loc[:, ~text.columns.duplicated()].reindex(index=ids, columns=features.index, fill_value="")
        peaks.flag_below_limit(
            text.map(lambda cell: "belowlimit" in plain(cell)).to_numpy(dtype=bool), grid, usually="keep"
        )
    return peaks
