"""One row for each feature, as peak-picking software writes it."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.io.columns import annotations
from metabostat.io.grid import Grid, Positions
from metabostat.io.ids import distinct
from metabostat.io.peaks import Peaks, position_names
from metabostat.io.plain.metadata import sample_columns
from metabostat.io.source import Source
from metabostat.io.table import Table


def features_in_rows(
    table: Table, samples: Positions, name: str | None, *, ids: Sequence[str] | None = None, skip: Positions = ()
) -> Peaks:
    """Read an export whose columns of intensities are known.

    Args:
        table: The export.
        samples: The columns of intensities.
        name: A pattern for the column that names features. Those without a name get their m/z and retention time.
        ids: The samples' IDs, if they are not the headings of their columns.
        skip: Columns that are neither intensities nor annotations.
    """
    if not len(samples):
        raise InputError(
            f"{table.grid.name} has no columns of intensities where its format keeps them. "
            'Export it again with them, or give format="table".'
        )
    others = np.setdiff1d(table.columns, [*samples, *skip]).tolist()
    text = table.frame(others)
    features = annotations(text, table.grid)
    found = [column for column in table.find(name) if column in others] if name is not None else []
    names = list(text.iloc[:, others.index(found[0])]) if found else [""] * len(text)
    if any(label in ("", "null") for label in names):
        names = [b if a in ("", "null") else a for a, b in zip(names, position_names(features), strict=True)]
    ids = [table.names[column] for column in samples] if ids is None else ids
    values = table.grid.numbers(table.rows, samples).T
    return Peaks(values, pd.DataFrame(index=injection_ids(ids, table.grid)), features.set_axis(names))


def samples_beside(
    source: Source, table: Table, own: Iterable[int], name: str | None, *, by_layout: bool = False
) -> Peaks:
    """Read an export whose samples are among the columns other than its format's `own`.

    With `by_layout`, the format has nothing else there, so that odd values alone set no column aside.
    """
    return features_in_rows(table, sample_columns(table, source.sample_cells, own, by_layout=by_layout), name)


def injection_ids(names: Sequence[str], grid: Grid) -> list[str]:
    """IDs for the injections of an instrument's export, where blanks and standards often share a name."""
    ids = distinct(names)
    if repeats := [new for name, new in zip(names, ids, strict=True) if name != new]:
        grid.notes.add(
            f"{grid.name} repeats sample names, and the later ones were numbered: {listed(repeats)}.", doubt=True
        )
    return ids
