"""A header and rows of numbers, with any columns and rows of metadata."""

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.io import vocabulary as words
from metabostat.io.columns import annotations, typed
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks, position_names
from metabostat.io.plain import checks, metadata
from metabostat.io.plain.axis import Axis
from metabostat.io.plain.layout import label_column, samples_are_rows, survey
from metabostat.io.source import Source
from metabostat.io.table import Table


def read_plain(source: Source, grid: Grid, *, usually_in_rows: bool | None = None) -> Peaks:
    """Read one of a source's grids. `usually_in_rows` is the way that its format lies, if it has one."""
    source.join_parts(grid)
    sheet = source.sample_cells
    layout = survey(Table(grid, labels_above=True))
    table = layout.table
    in_rows = samples_are_rows(layout, sheet, usually_in_rows)
    label = label_column(layout, sheet, in_rows=in_rows)
    side = [""] * len(table.rows) if label is None else layout.labels[label].tolist()
    kept = table.columns != label
    columns = table.columns[kept]
    header = [table.names[column] or checks.name_for_unnamed(layout, column) for column in columns.tolist()]
    checks.require_header(layout, label, side)
    checks.require_one_table(layout, label, side, in_rows=in_rows)
    if unknown := {*grid.options.metadata, *grid.options.measured}.difference(table.names, header, side):
        raise InputError(f"{grid.name} has no column or row called {listed(sorted(unknown))}. Check the spelling.")

    across = Axis(grid, "columns", columns, table.rows[~layout.text_rows], header, layout.text_columns[kept])
    down = Axis(grid, "rows", table.rows, columns[~across.text], side, layout.text_rows)
    if in_rows:
        meta_rows, meta_columns = _sort_lines(down, across, sheet)
    else:
        meta_columns, meta_rows = _sort_lines(across, down, sheet)
    rows, data = table.rows[~meta_rows], columns[~meta_columns]

    values = grid.numbers(rows, data)
    about_rows = table.frame(columns[meta_columns], rows).set_axis(np.array(side, dtype=object)[~meta_rows])
    about_columns = pd.DataFrame(
        grid.text(table.rows[meta_rows], data).T,
        index=np.array(table.names, dtype=object)[data],
        columns=[side[row] or f"line {grid.lines[table.rows[row]]}" for row in np.flatnonzero(meta_rows)],
        dtype=object,
    )
    grid.notes.add(
        f"{grid.name} has its samples in {down.kind if in_rows else across.kind}. "
        f'The columns of intensities run from "{table.names[data[0]]}" to "{table.names[data[-1]]}".'
    )
    corner = "" if label is None else table.names[label]
    if in_rows:
        samples = typed(about_rows, grid).set_axis(checks.sample_ids(about_rows.index, grid, rows, label))
        return Peaks(values, samples.rename_axis(corner or None), annotations(about_columns, grid))
    features = annotations(about_rows, grid)
    if "" in side:
        features.index = [a or b for a, b in zip(features.index, position_names(features), strict=True)]
    if corner and words.is_named(corner, f"{words.MZ}|{words.COMPOUND_NAME}"):
        features[corner] = annotations(about_rows.index.to_frame(), grid).to_numpy()[:, 0]
    return Peaks(values.T, typed(about_columns, grid), features)


def _sort_lines(samples: Axis, features: Axis, sheet: pd.DataFrame | None) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the metadata on both axes. Each is judged on the lines of the other that seem to be intensities."""
    known_annotations = metadata.known_annotations(samples)
    known_facts = metadata.known_facts(features, sheet)
    samples.across = features.positions[~known_facts]
    not_samples = metadata.find_annotations(samples, known_annotations, sheet)
    features.across = samples.positions[~not_samples]
    return not_samples, metadata.find_facts(features, known_facts)
