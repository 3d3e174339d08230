"""Biocrates' MetIDQ and WebIDQ exports: samples in rows, below rows that give each metabolite's class and limits."""

import re

import numpy as np
import pandas as pd

from metabostat.core.aligning import distinct
from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import plain
from metabostat.io.cells import Kind
from metabostat.io.columns import annotations, typed
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_HEADER = ("(plate|sample)barcode", "sample(type|identification)", "measurementtime|platebarcode")
_GAPS = ("∞", "No Interception", "Invalid")
_ROLES = {"qc": r"qc\w*", "blank": r"blank\w*|zero\w*", "standard": r"(standard|cal)\w*"}


def find(source: Source) -> list[Grid]:
    return [grid for grid in source.with_header(*_HEADER) if grid.find_row("class|measurementtime") is not None]


def read(source: Source, grid: Grid) -> Peaks:
    grid = grid.with_gaps(*_GAPS)
    header = grid.find_row(*_HEADER) or 0
    whole = TextTable(grid, header, range(header + 1, len(grid.kinds)), ragged=True)
    step = _last_fact(whole)
    if max(whole.find(_HEADER[0])) > step:
        raise InputError(f"{grid.name}: the columns are not in Biocrates' order, bar codes first. Export it again.")
    is_sample = grid.kinds[whole.rows, whole.first("samplebarcode", "sampleidentification", "sampletype")] != Kind.EMPTY
    table = TextTable(grid, header, whole.rows[is_sample & _in_section(whole)])
    named = [column for column in table.columns.tolist() if table.names[column]]
    statuses = [at for at in named if at > step and re.search(r"(?i)(^|[ _.])status$", table.names[at])]
    columns = table.numeric(at for at in named if at > step and at not in statuses)

    samples = _samples(table, sorted(set(named) - {*columns, *statuses}))
    described = [row for row in [*range(header), *whole.rows[~is_sample]] if grid.kinds[row, step] == Kind.TEXT]
    values = grid.numbers(table.rows, columns)
    # A concentration is infinite where its internal standard was not found.
    peaks = Peaks(np.where(np.isinf(values), np.nan, values), samples, _features(table, described, step, columns))
    if (kind := table.first("sampletype")) is not None:
        peaks.add_roles(table.column(kind), _ROLES)
    if statuses:
        peaks.flag_below_limit(_flagged(table, columns, statuses), grid, usually="gap")
    else:
        grid.notes.add(
            "No value was flagged as below its limit of detection, since cell colours are not read. "
            "Export the table with its status columns to have those values read as gaps."
        )
    peaks.declare_raw()
    return peaks


def _in_section(table: TextTable) -> np.ndarray:
    """A mask of the rows of one quantity. A text export lists the samples again for each, below a "#" line."""
    grid = table.grid
    starts = grid.text(range(len(grid.kinds)), table.columns[:1])[:, 0]
    is_title = np.array([cell.startswith("#") for cell in starts])
    is_title[: table.header] = np.arange(table.header) == table.header - 1
    titles = [re.sub(r"^#\S+ | Target Norm.*", "", title) for title in starts[is_title]]
    asked = [at for name in grid.options.measured for at, title in enumerate(titles) if plain(name) in plain(title)]
    if grid.options.measured and not asked:
        raise InputError(f"{grid.name} gives {listed(titles, 20) or 'one quantity'}. Leave measured= out, or name one.")
    if len(titles) > 1 and not asked:
        grid.notes.add(f'"{titles[0]}" was read, not {listed(titles[1:], 20)}. For another quantity, give measured=.')
    grid.options.applied.update(grid.options.measured[:1])
    section = np.cumsum(is_title)
    chosen = asked[0] + 1 if asked else section[table.header]
    return ((section == chosen) & (starts != starts[table.header]))[table.rows]


def _samples(table: TextTable, columns: list[int]) -> pd.DataFrame:
    samples = typed(table.frame(columns).set_axis(_sample_ids(table)), table.grid).dropna(axis=1, how="all")
    # These count the injections from one well, and are no run order.
    return samples.rename(columns=lambda name: re.sub(r"(?i)^(run|injection) number$", r"\g<0> (well)", name))


def _features(table: TextTable, rows: list[int], step: int, columns: list[int]) -> pd.DataFrame:
    grid = table.grid
    text = table.about(rows, columns, grid.text(rows, [step])[:, 0])
    features = annotations(text, grid).rename(columns={"Bio ID": "HMDB"})
    if "Class" in text and (derived := text["Class"].str.contains(r"(?i)indicator|\b(?:ratio|sum)s?\b")).any():
        features["derived"] = derived.to_numpy()
        grid.notes.add(f'{derived.sum()} features are sums and ratios of others; the column "derived" marks them.')
    return features


def _last_fact(table: TextTable) -> int:
    """The last column about samples. It also labels the rows about metabolites, of which "Class" is the first."""
    row = table.grid.find_row("class")
    if row is not None and not table.find("class"):
        return list(map(plain, table.grid.text([row])[0])).index("class")
    return table.require("measurementtime", "Measurement Time")


def _sample_ids(table: TextTable) -> list[str]:
    """The laboratory's own names, or else bar codes. Blanks and QCs repeat theirs, and are numbered."""
    columns = map(table.column, table.find("sampleidentification", "samplebarcode"))
    return distinct([next(filter(None, names), "sample") for names in zip(*columns, strict=True)])


def _flagged(table: TextTable, columns: list[int], statuses: list[int]) -> np.ndarray:
    """Where the status that follows a metabolite's column says "< LOD"."""
    text = pd.DataFrame(table.grid.text(table.rows, statuses), columns=[column - 1 for column in statuses])
    cells = text.reindex(columns=columns, fill_value="")
    flawed = cells.map(lambda cell: not re.match(r"(?i)valid|semi|< ?L|$", cell)).to_numpy(dtype=bool)
    if flawed.any():
        table.grid.notes.add(
            f"{flawed.sum()} values have the status {listed(dict.fromkeys(cells.to_numpy()[flawed]))}, and were kept.",
            doubt=True,
        )
    return cells.map(lambda cell: re.match(r"(?i)< ?LOD", cell) is not None).to_numpy(dtype=bool)
