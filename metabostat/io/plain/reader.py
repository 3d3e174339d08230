"""A header and rows of numbers, with any columns and rows of metadata."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.io import vocabulary as words
from metabostat.io.cells import Kind
from metabostat.io.columns import annotations, typed
from metabostat.io.exports import injection_ids
from metabostat.io.grid import Grid, column_letters
from metabostat.io.joining import matched_ids
from metabostat.io.peaks import Peaks, position_names
from metabostat.io.plain import metadata
from metabostat.io.plain.axis import Axis
from metabostat.io.plain.layout import Layout, find_layout
from metabostat.io.plain.orientation import samples_are_rows
from metabostat.io.source import Source
from metabostat.io.table import TextTable


def read_plain(source: Source, grid: Grid, *, usually_in_rows: bool | None = None) -> Peaks:
    """Read one of a source's grids. `usually_in_rows` is the way that its format lies, if it has one."""
    source.join_parts(grid)
    sheet, options = source.sample_cells, grid.options
    layout = find_layout(grid, sheet)
    table = layout.table
    in_rows = samples_are_rows(layout, sheet, usually_in_rows)
    label = label_column(layout, sheet, in_rows=in_rows)
    side = [""] * len(table.rows) if label is None else layout.labels[label]
    kept = table.columns != label
    columns = table.columns[kept]
    header = [table.names[column] or _name_for_unnamed(layout, column) for column in columns.tolist()]
    if unknown := {*options.metadata, *options.measured}.difference(table.names, header, side):
        raise InputError(f"{grid.name} has no column or row called {listed(sorted(unknown))}. Check the spelling.")
    options.applied.update([*options.measured, "" if label is None else table.names[label]])

    across = Axis(grid, "columns", columns, table.rows[~layout.text_rows], header, layout.text_columns[kept])
    down = Axis(grid, "rows", table.rows, columns[~across.text], side, layout.text_rows)
    if layout.outside is not None:
        meta_rows = metadata.as_told(down, layout.text_rows)
        meta_columns = metadata.as_told(across, layout.outside[kept])
    else:
        _require_header(layout, label, side)
        _require_one_table(layout, label, side, in_rows=in_rows)
        if in_rows:
            meta_rows, meta_columns = _sort_lines(down, across, sheet)
        else:
            meta_columns, meta_rows = _sort_lines(across, down, sheet)
    rows, data = table.rows[~meta_rows], columns[~meta_columns]

    values = grid.numbers(rows, data)
    about_rows = table.frame(columns[meta_columns], rows).set_axis(np.array(side, dtype=object)[~meta_rows])
    facts = [side[row] or grid.row_name(table.rows[row]) for row in np.flatnonzero(meta_rows)]
    about_columns = table.about(table.rows[meta_rows], data, facts)
    grid.notes.add(
        f"{grid.name} has its samples in {down.kind if in_rows else across.kind}, and its header on "
        f'{grid.row_name(table.header)}. The columns of intensities run from "{table.names[data[0]]}" to '
        f'"{table.names[data[-1]]}", starting at cell {column_letters(data[0])}{grid.lines[rows[0]]}. '
        "To change that, give orientation=, header= and start=."
    )
    if layout.outside is not None and not in_rows and not about_columns.index.is_unique:  # headed by groups alone
        about_columns["heading"] = about_columns.index
        about_columns.index = injection_ids(list(about_columns.index), grid)
    ids = about_rows.index if in_rows else about_columns.index
    if len(repeats := ids[ids.duplicated() & (ids != "")]):
        raise InputError(
            f"{grid.name} repeats the sample IDs {listed(repeats.unique())}. Give each injection its own ID, and put "
            f"the subject in a column; or name the column of IDs with id_column=. {grid.remedy}"
        )
    corner = "" if label is None else table.names[label]
    if in_rows:
        samples = typed(about_rows, grid).set_axis(_sample_ids(about_rows.index, grid, rows, label))
        return Peaks(values, samples.rename_axis(corner or None), annotations(about_columns, grid))
    features = annotations(about_rows, grid)
    if "" in side:
        features.index = [a or b for a, b in zip(features.index, position_names(features), strict=True)]
    if corner and words.is_named(corner, f"{words.MZ}|{words.COMPOUND_NAME}"):
        features[corner] = annotations(about_rows.index.to_frame(), grid).to_numpy()[:, 0]
    return Peaks(values.T, typed(about_columns, grid), features, orientation="samples_in_columns")


def _sort_lines(samples: Axis, features: Axis, sheet: pd.DataFrame | None) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the metadata on both axes. Each is judged on the lines of the other that seem to be intensities."""
    known_annotations = metadata.known_annotations(samples)
    known_facts = metadata.known_facts(features, sheet)
    samples.across = features.positions[~known_facts]
    not_samples = metadata.find_annotations(samples, known_annotations, sheet)
    features.across = samples.positions[~not_samples]
    return not_samples, metadata.find_facts(features, known_facts)


def label_column(layout: Layout, sheet: pd.DataFrame | None, *, in_rows: bool) -> int | None:
    """The column that names the rows, if there is one."""
    table, is_data = layout.table, (~layout.text_rows).tolist()
    labels = {column: list(compress(cells, is_data)) for column, cells in layout.labels.items()}
    if table.grid.options.id_column is not None:
        return table.names.index(table.grid.options.id_column)
    if layout.outside is not None and not layout.outside.any():
        return None
    if in_rows and sheet is not None:
        counts = {column: len(matched_ids(sheet, cells)) for column, cells in labels.items()}
        if most := max(counts.values()):
            labels = {column: cells for column, cells in labels.items() if counts[column] == most}
            if len(labels) == 1:
                return min(labels)
    text = set(table.columns[layout.text_columns])
    first = table.columns[0]
    own = words.SAMPLE_ID if in_rows else words.FEATURE_ID

    def named(column: int, pattern: str) -> bool:
        return words.is_named(table.names[column], pattern)

    unique = [column for column, cells in labels.items() if len(set(cells) - {""}) == len(cells)]
    facts = f"{words.ONLY_SAMPLES}|class|label" if in_rows else words.ONLY_FEATURES
    names = [column for column in labels if column in text and not named(column, facts)]
    choices: list[Sequence[int]] = [
        [first] if first in names and first in unique else [],
        [column for column in unique if named(column, own)],
        [column for column in unique if named(column, f"{words.SUBJECT_ID}|name")],
        [column for column in labels if named(column, f"{own}|name") and all(labels[column])],
        [column for column in unique if named(column, words.ROW_NUMBER) and table.names[column]],
        [column for column in names if column == first or (column in unique and column == table.columns[1])],
        [column for column in labels if named(column, f"{own}|{words.ROW_NUMBER}|name")],
        [column for column in unique if words.mentions_id(table.names[column])],
        [column for column in names if column in unique and not (in_rows and named(column, words.ABOUT_SAMPLES))],
    ]
    chosen = next((int(columns[0]) for columns in choices if len(columns)), None)
    # An NMR table's rows are named by their shifts, and a direct-infusion table's by their m/z alone.
    if chosen is None and not in_rows and named(first, "ppm|chemicalshift|mz") and not table.find(words.RT):
        return int(first)
    free = first in unique and table.names[first] not in table.grid.options.measured and not named(first, facts)
    if chosen is None and free and _is_numbering(table, in_rows):
        table.grid.notes.add(
            f'The numbers in "{table.names[first]}" were read as IDs. If not, give measured=.', doubt=True
        )
        return int(first)
    return chosen


def _is_numbering(table: TextTable, in_rows: bool) -> bool:
    """Whether the first column holds whole numbers or words, under a name unlike those of the other columns."""
    first, *others = (table.names[column] for column in table.columns)
    typical = words.like_feature if in_rows else words.like_sample
    alike = typical(first) or words.stem(first) in map(words.stem, others) or len(first) == 1
    return not alike and bool((table.grid.kinds[table.rows, table.columns[0]] <= Kind.INTEGER).all())


def _require_header(layout: Layout, label: int | None, side: list[str]) -> None:
    """Refuse a first line that is a row of data like the next."""
    table, grid = layout.table, layout.table.grid
    heads = grid.kinds[table.header, table.columns[1:][~layout.text_columns[1:]]]
    if (heads == Kind.TEXT).any() or grid.options.header is not None:
        return
    corner = table.names[table.columns[0] if label is None else label]
    known = f"{words.ABOUT_SAMPLES}|{words.ABOUT_FEATURES}|name"
    stems = set(map(words.stem, side))
    if not words.is_named(corner, known) and (
        label is None or words.stem(corner) in stems or words.like_feature(corner) or words.like_sample(corner)
    ):
        raise InputError(
            f'{grid.name}: {grid.row_name(table.header)} starts with "{corner}" and holds numbers, so the header '
            f'seems to be missing. Add one, with "sample" or "feature" in its first cell. {grid.remedy}'
        )


def _name_for_unnamed(layout: Layout, column: int) -> str:
    """A name for a column that has none, which only words and the row numbers that R and pandas write may lack."""
    table = layout.table
    if column == table.columns[0] and (table.grid.kinds[table.rows, column] == Kind.INTEGER).all():
        return "row number"
    if not (layout.text_columns if layout.outside is None else layout.outside)[table.columns == column].all():
        raise InputError(
            f"{table.grid.name}: column {column_letters(column)} has numbers but no name on "
            f"{table.grid.row_name(table.header)}. Name it in the header. {table.grid.remedy}"
        )
    return f"column {column + 1}"


def _require_one_table(layout: Layout, label: int | None, side: list[str], *, in_rows: bool) -> None:
    """Refuse a row of words among the samples, and a second header."""
    table, data = layout.table, np.flatnonzero(~layout.text_rows)
    last = table.columns[~layout.text_columns][-1]
    for row in np.flatnonzero(layout.text_rows):
        if not (len(data) and data[0] < row < data[-1]):
            continue
        repeats_corner = label is not None and side[row] == table.names[label]
        if in_rows or repeats_corner or table.grid.text([table.rows[row]], [last])[0, 0] == table.names[last]:
            column = table.columns[(table.grid.kinds[table.rows[row], table.columns] == Kind.TEXT)][-1]
            raise InputError(
                f"{table.grid.name}: {table.grid.place(table.rows[row], column)}, in a row of words among the "
                "intensities. Remove the row; if a second table starts there, save each in its own file. "
                + table.grid.remedy
            )


def _sample_ids(ids: pd.Index, grid: Grid, rows: np.ndarray, label: int | None) -> list[str]:
    """The IDs of samples in rows, none of which may be empty."""
    if label is None:
        grid.notes.add("No column holds sample IDs, so the rows were numbered. Name one with id_column=.", doubt=True)
        return [str(row + 1) for row in range(len(ids))]
    if "" in ids:
        raise InputError(f"{grid.name}: {grid.row_name(rows[list(ids).index('')])} has no sample ID. Give it one.")
    return list(ids)
