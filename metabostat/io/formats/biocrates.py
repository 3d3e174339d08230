"""Biocrates' MetIDQ and WebIDQ exports: samples in rows, below rows that give each metabolite's class and limits."""

import re

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import plain
from metabostat.io.cells import Kind
from metabostat.io.columns import annotations, typed
from metabostat.io.ids import distinct
from metabostat.io.peaks import Peaks
from metabostat.io.source import Location, Source
from metabostat.io.table import Table

_HEADER = ("(plate|sample)barcode", "sample(type|identification)", "measurementtime|platebarcode")
_GAPS = ("∞", "No Interception", "Invalid")
_ROLES = {"qc": r"qc\w*", "blank": r"blank\w*|zero\w*", "standard": r"(standard|cal)\w*"}


def recognises(path: Location) -> bool:
    return any(
        grid.find_row("class") is not None or grid.find_row("measurementtime") is not None
        for grid in Source.of(path).with_header(*_HEADER)
    )


def read(path: Location) -> Peaks:
    source = Source.of(path)
    grid = source.only(source.with_header(*_HEADER)).with_gaps(*_GAPS)
    header = grid.find_row(*_HEADER) or 0
    whole = Table(grid, header, range(header + 1, len(grid.kinds)), ragged=True)
    step = _last_fact(whole)
    key = whole.first("samplebarcode", "sampleidentification", "sampletype")
    is_sample = grid.kinds[whole.rows, key] != Kind.EMPTY
    table = Table(grid, header, whole.rows[is_sample])
    right = [column for column in table.columns.tolist() if column > step and table.names[column]]
    statuses = [column for column in right if re.search(r"(?i)(^|[ _.])status$", table.names[column])]
    columns = sorted(set(right) - set(statuses))

    text = table.frame([column for column in table.columns.tolist() if column <= step and table.names[column]])
    samples = typed(text.set_axis(_sample_ids(table)), grid).dropna(axis=1, how="all")
    described = [row for row in [*range(header), *whole.rows[~is_sample]] if grid.kinds[row, step] == Kind.TEXT]
    about = pd.DataFrame(
        grid.text(described, columns).T,
        [table.names[column] for column in columns],
        distinct(list(grid.text(described, [step])[:, 0])),
        dtype=object,
    )
    peaks = Peaks(
        grid.numbers(table.rows, columns), samples, annotations(about, grid).rename(columns={"Bio ID": "HMDB"})
    )
    if "Class" in about and (derived := about["Class"].str.contains("(?i)indicator|ratio|sum")).any():
        peaks.features["derived"] = derived
        grid.notes.add(
            f'{derived.sum()} features are sums and ratios of the others; the feature column "derived" marks them.'
        )
    if (kind := table.first("sampletype")) is not None:
        peaks.add_roles(table.column(kind), _ROLES)
    if statuses:
        peaks.flag_below_limit(_flagged(table, columns, statuses), grid, usually="gap")
    elif (limits := _limits(table, peaks.features)) is not None:
        peaks.flag_below_limit(peaks.values < limits, grid, usually="keep")
    peaks.declare_raw()
    return peaks


def _last_fact(table: Table) -> int:
    """The last column about samples. It also labels the rows about metabolites, of which "Class" is the first."""
    row = table.grid.find_row("class")
    if row is not None and row != table.header:
        return list(map(plain, table.grid.text([row])[0])).index("class")
    if (column := table.first("measurementtime")) is None:
        raise InputError(f'{table.grid.name} has no "Class" row and no "Measurement Time". Give format="table".')
    return column


def _sample_ids(table: Table) -> list[str]:
    """The laboratory's own names, or else bar codes. Blanks and QCs repeat theirs, and are numbered."""
    columns = [
        table.column(column) for pattern in ("sampleidentification", "samplebarcode") for column in table.find(pattern)
    ]
    return distinct([next(filter(None, names), "sample") for names in zip(*columns, strict=True)])


def _flagged(table: Table, columns: list[int], statuses: list[int]) -> np.ndarray:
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


def _limits(table: Table, features: pd.DataFrame) -> np.ndarray | None:
    """Each value's limit of detection, from rows such as "LOD (calc.) 1030423581/1" for its sample's plates."""
    if (column := table.first("platebarcode")) is None:
        return None
    plates, limits = table.column(column), None
    for name, row in features.select_dtypes("number").items():
        if plate := re.match(r"LOD\D*(\d{5,})", str(name)):
            own = np.outer([plate[1] in codes for codes in plates], row.fillna(0))
            limits = own if limits is None else np.maximum(limits, own)
    return limits
