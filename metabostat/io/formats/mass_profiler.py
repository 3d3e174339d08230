"""An entity list of Agilent's Mass Profiler Professional, in which a raw abundance of 1 means not found."""

import re

import numpy as np

from metabostat.io.exports import read_measure, samples_beside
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


def find(source: Source) -> list[Grid]:
    """It has two of these three: its title, the column of compounds, and a column of its own."""
    signs = [source.with_header(name) for name in ("technologymasshunter.*", "compound", _MARKS)]
    return [grid for grid in source.candidates() if sum(grid in found for found in signs) > 1]


def read(source: Source, grid: Grid) -> Peaks:
    table = TextTable(grid, grid.find_row(f"compound|{_MARKS}"))
    table.require("compound", "Compound")
    per_sample = "|".join(_MEASURES.values())
    if any(re.fullmatch(per_sample, name, re.IGNORECASE) for name in table.names):
        peaks, measure = read_measure(table, _MEASURES, per_sample, "compound")
    else:
        peaks, measure = samples_beside(source, table, table.find(_OWN), "compound", by_layout=True), ""
    if measure == "normalised abundances":
        peaks.settings["intensity_scale"] = "log2"
    elif np.nanmin(peaks.values, initial=np.inf) == 1:
        absent = peaks.values == 1
        peaks.values = np.where(absent, np.nan, peaks.values)
        grid.notes.add(f"{absent.sum()} abundances of 1, which Mass Profiler writes for not found, were read as gaps.")
    return peaks
