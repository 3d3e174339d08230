"""XCMS's peakTable, diffreport or feature definitions, with or without CAMERA's and GNPS's columns.

After `npeaks` comes one count for each class of samples, headed by the class's name.
"""

import numpy as np
import pandas as pd

from metabostat.io.exports import samples_beside
from metabostat.io.grid import Grid
from metabostat.io.joining import matched_ids
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable
from metabostat.io.vocabulary import like_sample

_HEADER = ("mz(med|min)?", "rt(med|min)?", "npeaks")
_OWN = (
    r"(mz|rt)(med|min|max)?|npeaks|mslevel|peakidx|featureidx|fold|log2fold|tstat|[pq]value|anova|updown|metlin"
    r"|maxint|(mean|sd)\d|isotopes|adducts?|pcgroup|peakgroup|usernotes"
    r"|rowid|annotationnetworknumber|bestion|identifiedbyn|partners|neutralmmass|correlationgroupid|automs2verify"
)


def find(source: Source) -> list[Grid]:
    return source.with_header(*_HEADER)


def read(source: Source, grid: Grid) -> Peaks:
    table = TextTable(grid, grid.find_row(*_HEADER))
    own = [*table.find(_OWN), *_class_counts(table, source.sample_cells)]
    peaks = samples_beside(source, table, own, None, by_layout=True)
    names = table.frame(table.find("name|feature(id)?", "|rownames?|x"))
    labels = [column for _, column in names.items() if column.all() and not column.str.isdigit().all()]
    if labels:
        peaks.features.index = list(labels[0])
    peaks.set_aside_rows_without_position(grid)
    return peaks


def _class_counts(table: TextTable, sheet: pd.DataFrame | None) -> list[int]:
    """Columns of whole numbers that never exceed `npeaks`. The one straight after it need only look like a count."""
    npeaks = table.find("npeaks")[0]
    others = np.setdiff1d(table.columns, table.find(_OWN))
    in_sheet = set(matched_ids(sheet, table.names))
    complete = others[table.grid.tally(table.rows, others, axis=0)[1] == len(table.rows)]
    nearest = sorted((c for c in complete if table.names[c] not in in_sheet), key=lambda c: abs(c - npeaks))[:50]
    values = table.grid.glimpse(table.rows, [npeaks, *nearest])
    return [
        int(column)
        for column, count in zip(nearest, values[:, 1:].T, strict=True)
        if (count % 1 == 0).all()
        and (count.max() < len(others) if column == npeaks + 1 else (count <= values[:, 0]).all())
        and (count.any() or not like_sample(table.names[column]) or column == npeaks + 1)
    ]
