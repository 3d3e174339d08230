"""An entity list of Agilent's Mass Profiler Professional, in which a raw abundance of 1 means not found."""

import numpy as np

from metabostat.io.exports import features_in_rows, left_out, measure_columns, samples_beside
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_OWN = (
    r"compound(name|algo)?|alignmentvalue|annotations|casnumber|(ms1)?compositespectrum|ionizationmode|frequency"
    r"|score\w*|\w+id|ms1ioncount|numberpassed|p(corr)?|regulation\w*|(log)?fc\w*"
)
_MARKS = "(ms1)?compositespectrum|compoundalgo|alignmentvalue"
_MEASURES = {"raw abundances": r"(.+?) *\(raw\)", "normalised abundances": r"(.+?) *\(normalized\)"}


def _grids(source: Source) -> list[Grid]:
    titled = source.with_header("technologymasshunter.*")
    return [
        grid
        for grid in source.with_header("compound")
        if grid in titled or grid.find_row("compound", _MARKS) is not None
    ]


def recognises(source: Source) -> bool:
    return bool(_grids(source))


def read(source: Source) -> Peaks:
    grid = source.only(_grids(source))
    table = TextTable(grid, grid.find_row("compound"))
    columns, ids = measure_columns(table, _MEASURES)
    if columns:
        skip = left_out(table, "|".join(_MEASURES.values()), columns)
        peaks = features_in_rows(table, columns, "compound", ids=ids, skip=skip)
    else:
        peaks = samples_beside(source, table, table.find(_OWN), "compound", by_layout=True)
    if columns and table.names[columns[0]].lower().endswith("(normalized)"):
        peaks.settings["intensity_scale"] = "log2"
    elif np.nanmin(peaks.values, initial=np.inf) == 1:
        absent = peaks.values == 1
        peaks.values = np.where(absent, np.nan, peaks.values)
        grid.notes.add(f"{absent.sum()} abundances of 1, which Mass Profiler writes for not found, were read as gaps.")
    return peaks
