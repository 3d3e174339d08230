"""A workbook with the sheets "Data" and "Peak". The features are the columns of Data that Peak names."""

from dataclasses import replace

from metabostat.core.errors import InputError
from metabostat.io.joining import match_ids
from metabostat.io.peaks import Peaks
from metabostat.io.plain.reader import read_plain
from metabostat.io.source import Source
from metabostat.io.table import TextTable


def recognises(source: Source) -> bool:
    return source.part("peak") is not None and source.part("data") in source.candidates()[:1]


def read(source: Source) -> Peaks:
    if (sheet := source.part("peak")) is None:
        raise InputError(f'{source.path.name} is not a workbook with the sheets "Data" and "Peak".')
    grid, peak = source.grid(), TextTable(sheet, ragged=True)
    if (column := peak.first("name")) is None:
        raise InputError(f'{sheet.name} needs a column "Name" that lists the features of the Data sheet.')
    header = TextTable(grid).names
    features = set(match_ids(peak.column(column), header).values())
    grid.options = replace(
        grid.options,
        orientation="samples_in_rows",
        metadata=[*grid.options.metadata, *(name for name in header if name and name not in features)],
        measured=[name for name in header if name in features],
    )
    return read_plain(source, grid)
