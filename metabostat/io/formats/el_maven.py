"""The groups summary of El-MAVEN and MAVEN. Each isotopologue is a feature, and the samples follow `parent`."""

import numpy as np
import pandas as pd

from metabostat.core.aligning import distinct
from metabostat.io.columns import typed
from metabostat.io.exports import samples_beside
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_HEADER = ("medmz", "medrt", "(meta)?groupid|goodpeakcount|maxquality")
_OWN = (
    r"label|(meta)?groupid|goodpeakcount|med(mz|rt)|maxquality|adductname|isotopelabel|note|compound(id)?|formula"
    r"|category|database|expectedrtdiff|ppmdiff|parent|ms2\w+|\w*score|\w+(matched|match|fraction)|mzfragerror"
)


def find(source: Source) -> list[Grid]:
    return source.with_header(*_HEADER)


def read(source: Source, grid: Grid) -> Peaks:
    table = TextTable(grid, grid.find_row(*_HEADER))
    own = table.find(_OWN)
    # The samples' set names may follow the header, in a row that describes no group.
    sets = [row for row in range(table.header + 1, len(grid.top))[:2] if not grid.kinds[row, own].any()][-1:]
    table.rows = np.setdiff1d(table.rows, sets)
    peaks = samples_beside(source, table, own, "compound", by_layout=True)
    if sets:
        names = pd.Series(grid.text(sets)[0], distinct(table.names), dtype=object)
        peaks.samples = typed(names[peaks.samples.index].to_frame("set"), grid)
    if (isotopes := table.first("isotopelabel", "note")) is not None:
        labels = ["" if "PARENT" in label.upper() else label for label in table.column(isotopes)]
        peaks.features.index = [
            f"{name} {label}".strip() for name, label in zip(peaks.features.index, labels, strict=True)
        ]
    peaks.features = peaks.features.rename(columns={"label": "curation"})  # "g" or "b", for good or bad
    if (compound := table.first("compound")) is not None:
        peaks.features["name"] = peaks.features[table.names[compound]]
        if (marks := table.first("label")) is not None and (bad := table.column(marks).count("b")):
            source.notes.add(f'{bad} groups are marked as bad, with "b" in the feature column "curation".', doubt=True)
    return peaks
