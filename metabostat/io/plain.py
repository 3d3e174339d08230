"""Plain tables in either orientation, MetaboAnalyst's among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.io import orientation
from metabostat.io import vocabulary as words
from metabostat.io.cells import Kind
from metabostat.io.grid import Grid
from metabostat.io.metadata import Axis, find_metadata, wordy
from metabostat.io.peaks import Hints, Peaks, annotations, position_names
from metabostat.io.sheets import best_match, typed
from metabostat.io.table import Table


@dataclass(frozen=True)
class _Layout:
    """Where a table has words: `text_rows` and `text_columns` are masks over its rows and columns."""

    table: Table
    text_rows: np.ndarray
    text_columns: np.ndarray
    labels: pd.DataFrame
    """The columns that could name the rows, as text, headed by their positions."""


def read_metaboanalyst(grid: Grid, hints: Hints) -> Peaks:
    """Read a table whose second column or row is the class, even if that is a number under an unusual name."""
    layout = _survey(Table(grid, labels_above=True), hints)
    table, in_rows = layout.table, _samples_in_rows(layout, hints, None)
    label = table.names[table.columns[1]] if in_rows else layout.labels.iloc[0, 0]
    way = "samples_in_rows" if in_rows else "samples_in_columns"
    return read_table(grid, replace(hints, orientation=way, metadata=[*hints.metadata, label]))


def read_table(grid: Grid, hints: Hints, usually_in_rows: bool | None = None) -> Peaks:
    """Read a header and rows of numbers, with any metadata columns and rows."""
    layout = _survey(Table(grid, labels_above=True), hints)
    table = layout.table
    in_rows = _samples_in_rows(layout, hints, usually_in_rows)
    label = _label_column(layout, hints, in_rows)
    side = [""] * len(table.rows) if label is None else list(layout.labels[label])
    kept = table.columns != label
    columns = table.columns[kept]
    header = [table.names[column] or _unnamed(layout, column) for column in columns]
    _require_header(layout, label, side)
    _require_wide(layout)
    _require_one_table(layout, label, side, in_rows)
    if unknown := {*hints.metadata, *hints.measured}.difference(table.names, side):
        raise InputError(f"{grid.name} has no column or row called {listed(sorted(unknown))}. Check the spelling.")

    body = table.rows[~layout.text_rows]
    across = Axis("columns", header, layout.text_columns[kept], not in_rows, lambda at: grid.text(body, columns[at]).T)
    meta_columns = find_metadata(across, hints, grid.notes)
    data = columns[~meta_columns]
    down = Axis("rows", side, layout.text_rows, in_rows, lambda at: grid.text(table.rows[at], data))
    meta_rows = find_metadata(down, hints, grid.notes)
    rows = table.rows[~meta_rows]

    values = grid.numbers(rows, data)
    about_rows = table.frame(columns[meta_columns], rows).set_axis(np.array(side, dtype=object)[~meta_rows])
    about_columns = pd.DataFrame(
        grid.text(table.rows[meta_rows], data).T,
        index=[table.names[column] for column in data],
        columns=[side[row] or f"line {grid.lines[table.rows[row]]}" for row in np.flatnonzero(meta_rows)],
        dtype=object,
    )
    ends = about_columns.index[[0, -1]]
    grid.notes.add(
        f"{grid.name} has its samples in {'rows' if in_rows else 'columns'}. "
        f'The columns of intensities run from "{ends[0]}" to "{ends[1]}".'
    )
    if in_rows:
        samples = typed(about_rows, grid).set_axis(_sample_ids(about_rows.index, grid, rows, label))
        return Peaks(
            values,
            samples.rename_axis(table.names[label] or None if label is not None else None),
            annotations(about_columns, grid),
        )
    features = annotations(about_rows, grid)
    if "" in features.index:
        features.index = [a or b for a, b in zip(features.index, position_names(features), strict=True)]
    if label is not None and words.is_named(table.names[label], f"{words.MZ}|{words.COMPOUND_NAME}"):
        features[table.names[label]] = annotations(about_rows.index.to_frame(), grid).to_numpy()[:, 0]
    return Peaks(values.T, typed(about_columns, grid), features)


def _survey(table: Table, hints: Hints) -> _Layout:
    text, numbers = table.grid.tally(table.rows, table.columns, axis=0)
    numeric = numbers > text
    numeric[0] = False
    if not numeric.any():
        example = table.grid.place(table.rows[-1], table.columns[-1])
        raise InputError(
            f"{table.grid.name} has no columns of numbers; {example}. Give the peak table, with cells separated by "
            "commas, semicolons or tabs. A sample sheet goes in samples=."
        )
    text_rows = wordy(*table.grid.tally(table.rows, table.columns[numeric], axis=1))
    text_columns = wordy(*table.grid.tally(table.rows[~text_rows], table.columns, axis=0))
    ids = f"{words.SAMPLE_ID}|{words.SUBJECT_ID}|{words.FEATURE_ID}|{words.ROW_NUMBER}|name"
    named = [column for column in table.columns[:20] if words.is_named(table.names[column], ids)]
    if hints.id_column is not None:
        if hints.id_column not in table.names:
            raise InputError(f'{table.grid.name} has no column "{hints.id_column}". It has {listed(table.names)}.')
        named.append(table.names.index(hints.id_column))
    candidates = sorted({table.columns[0], *named, *table.columns[text_columns][:20]})
    return _Layout(table, text_rows, text_columns, table.frame(candidates).set_axis(candidates, axis=1))


def _samples_in_rows(layout: _Layout, hints: Hints, usually: bool | None) -> bool:
    if hints.orientation is not None:
        return hints.orientation == "samples_in_rows"
    table = layout.table
    header = [table.names[column] for column in table.columns]
    if (known := orientation.by_sheet(hints.sheet, header, layout.labels)) is not None:
        return known
    if usually is not None:
        return usually
    texts = [column for column in table.columns[layout.text_columns] if column in layout.labels]
    varied = [column for column in texts if layout.labels[column].nunique() > 0.8 * len(layout.labels)]
    first = int(table.columns[0])
    column = varied[0] if varied and words.is_named(table.names[first], words.ROW_NUMBER) else first
    side = list(layout.labels[column])
    label_row = words.is_named(side[0], "class|label|groups?|factors?") or (
        bool(layout.text_rows[0])
        and words.is_named(table.names[column], "samples?")
        and not words.is_named(side[0], "|units?")
    )
    others = [table.names[other] for other in table.columns if other != column]
    score = orientation.by_names(table.names[column], others, side, label_row)
    score += any(words.is_named(name, "class|label") for name in others[:3]) and not label_row

    columns = np.setdiff1d(table.columns[~layout.text_columns], [first, column])
    if abs(score) <= 3:
        spread = orientation.by_spread(table.grid, table.rows[~layout.text_rows][:300], columns[:300])
        score += spread if spread * score >= 0 else 2 * spread  # a contradiction counts double
    return orientation.decide(table.grid, [table.names[c] for c in columns], side, score)


def _label_column(layout: _Layout, hints: Hints, in_rows: bool) -> int | None:
    """The column that names the rows, if there is one."""
    table, labels = layout.table, layout.labels[~layout.text_rows]
    if hints.id_column is not None:
        return table.names.index(hints.id_column)
    if in_rows and hints.sheet is not None:
        counts = {column: len(best_match(hints.sheet, list(labels[column]))[1]) for column in labels}
        if most := max(counts.values()):
            labels = labels[[column for column in labels if counts[column] == most]]
            if labels.shape[1] == 1:
                return int(labels.columns[0])
    text = set(table.columns[layout.text_columns])
    first = table.columns[0]
    own = words.SAMPLE_ID if in_rows else words.FEATURE_ID

    def named(column: int, pattern: str) -> bool:
        return words.is_named(table.names[column], pattern)

    unique = [column for column in labels if labels[column].is_unique and labels[column].all()]
    facts = f"{words.ONLY_SAMPLES}|class|label" if in_rows else words.ONLY_FEATURES
    names = [column for column in labels if column in text and not named(column, facts)]
    choices: list[Sequence[int]] = [
        [first] if first in names and first in unique else [],
        [column for column in unique if named(column, own)],
        [column for column in unique if named(column, f"{words.SUBJECT_ID}|name")],
        [column for column in labels if named(column, f"{own}|name") and labels[column].all()],
        [column for column in unique if named(column, words.ROW_NUMBER) and table.names[column]],
        [column for column in names if column == first or (column in unique and column == table.columns[1])],
        [column for column in labels if named(column, f"{own}|{words.ROW_NUMBER}|name")],
        [column for column in names if column in unique and not (in_rows and named(column, words.ABOUT_SAMPLES))],
    ]
    chosen = next((int(columns[0]) for columns in choices if len(columns)), None)
    # An NMR table's rows are named by their shifts, and a direct-infusion table's by their m/z alone.
    if chosen is None and not in_rows and named(first, "ppm|chemicalshift|mz") and not table.find(words.RT):
        return int(first)
    free = first in unique and table.names[first] not in hints.measured and not named(first, facts)
    if chosen is None and free and _is_numbering(table, in_rows):
        table.grid.notes.add(f'The numbers in "{table.names[first]}" were read as IDs. If not, give measured=.', True)
        return int(first)
    return chosen


def _is_numbering(table: Table, in_rows: bool) -> bool:
    """Whether the first column holds whole numbers or words, under a name unlike those of the other columns."""
    first, *others = (table.names[column] for column in table.columns)
    typical = words.like_feature if in_rows else words.like_sample
    alike = typical(first) or words.stem(first) in map(words.stem, others) or len(first) == 1
    return not alike and bool((table.grid.kinds[table.rows, table.columns[0]] <= Kind.INTEGER).all())


def _require_header(layout: _Layout, label: int | None, side: list[str]) -> None:
    """Refuse a first line that is a row of data like the next."""
    table, grid = layout.table, layout.table.grid
    heads = grid.kinds[table.header, table.columns[~layout.text_columns][1:]]
    if (heads == Kind.TEXT).any():
        return
    corner = table.names[table.columns[0] if label is None else label]
    known = f"{words.ABOUT_SAMPLES}|{words.ABOUT_FEATURES}|name"
    stems = set(map(words.stem, side))
    if not words.is_named(corner, known) and (
        label is None or words.stem(corner) in stems or words.like_feature(corner) or words.like_sample(corner)
    ):
        raise InputError(
            f'{grid.name}: line {grid.lines[table.header]} starts with "{corner}" and holds numbers, so the header '
            'seems to be missing. Add one, with "sample" or "feature" in its first cell.'
        )


def _unnamed(layout: _Layout, column: int) -> str:
    """A name for a column that has none, which only words and the row numbers that R and pandas write may lack."""
    table = layout.table
    if column == table.columns[0] and (table.grid.kinds[table.rows, column] == Kind.INTEGER).all():
        return "row number"
    if not layout.text_columns[table.columns == column].all():
        raise InputError(f"{table.grid.name}: column {column + 1} has numbers but no name. Name it in the header.")
    return f"column {column + 1}"


def _require_wide(layout: _Layout) -> None:
    """Refuse a table with one row for each pair of sample and feature."""
    table, labels = layout.table, layout.labels
    samples, features = table.find(words.SAMPLE_ID), table.find(words.FEATURE_ID)
    pairs = [column for column in (*samples[:1], *features[:1]) if column in labels]
    if len(pairs) == 2 and all(labels[column].duplicated().mean() >= 0.5 for column in pairs):
        raise InputError(
            f"{table.grid.name} has one row for each {' and '.join(table.names[column] for column in pairs)}. "
            "First pivot it to one row per sample and one column per feature."
        )


def _require_one_table(layout: _Layout, label: int | None, side: list[str], in_rows: bool) -> None:
    """Refuse a row of words among the samples, and a second header."""
    table, data = layout.table, np.flatnonzero(~layout.text_rows)
    for row in np.flatnonzero(layout.text_rows):
        if (
            len(data)
            and data[0] < row < data[-1]
            and (in_rows or (label is not None and side[row] == table.names[label]))
        ):
            column = table.columns[(table.grid.kinds[table.rows[row], table.columns] == Kind.TEXT)][-1]
            raise InputError(
                f"{table.grid.name}: {table.grid.place(table.rows[row], column)}, in a row of words among the "
                "intensities. Remove the row; if a second table starts there, save each in its own file."
            )


def _sample_ids(ids: pd.Index, grid: Grid, rows: np.ndarray, label: int | None) -> list[str]:
    if label is None:
        grid.notes.add("No column holds sample IDs, so the rows were numbered. Name one with id_column=.", doubt=True)
        return [str(row + 1) for row in range(len(ids))]
    if "" in ids:
        raise InputError(f"{grid.name}: line {grid.lines[rows[list(ids).index('')]]} has no sample ID. Give it one.")
    return list(ids)
