"""Where a plain table has words, which way it lies, and which column names its rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.io import vocabulary as words
from metabostat.io.cells import Kind
from metabostat.io.ids import best_match
from metabostat.io.plain import orientation
from metabostat.io.plain.axis import wordy
from metabostat.io.table import Table


@dataclass(frozen=True)
class Layout:
    """Where a table has words: `text_rows` and `text_columns` are masks over its rows and columns."""

    table: Table
    text_rows: np.ndarray
    text_columns: np.ndarray
    labels: pd.DataFrame
    """The columns that could name the rows, as text, headed by their positions."""


def survey(table: Table) -> Layout:
    """Find the words of a table."""
    id_column = table.grid.options.id_column
    text, numbers = table.grid.tally(table.rows, table.columns, axis=0)
    numeric = numbers > text
    numeric[0] = False
    if not numeric.any():
        example = table.grid.place(table.rows[-1], table.columns[-1])
        raise InputError(
            f"{table.grid.name} has no columns of numbers; {example}. Give the peak table, and delimiter= if its "
            "cells were not split. A sample sheet goes in samples=."
        )
    text_rows = wordy(*table.grid.tally(table.rows, table.columns[numeric], axis=1))
    text_columns = wordy(*table.grid.tally(table.rows[~text_rows], table.columns, axis=0))
    ids = f"{words.SAMPLE_ID}|{words.SUBJECT_ID}|{words.FEATURE_ID}|{words.ROW_NUMBER}|name"
    named = [column for column in table.columns[:20] if words.is_named(table.names[column], ids)]
    if id_column is not None:
        if id_column not in table.names:
            raise InputError(f'{table.grid.name} has no column "{id_column}". It has {listed(table.names)}.')
        named.append(table.names.index(id_column))
    candidates = sorted({table.columns[0], *named, *table.columns[text_columns][:20]})
    return Layout(table, text_rows, text_columns, table.frame(candidates).set_axis(candidates, axis=1))


def samples_are_rows(layout: Layout, sheet: pd.DataFrame | None, usually: bool | None = None) -> bool:
    """Which way the table lies: as the user says, or the sample sheet, or the format, or the table itself."""
    table = layout.table
    if table.grid.options.orientation is not None:
        return table.grid.options.orientation == "samples_in_rows"
    header = [table.names[column] for column in table.columns.tolist()]
    if (known := orientation.by_sheet(sheet, header, layout.labels)) is not None:
        return known
    if usually is not None:
        return usually
    texts = (column for column in table.columns[layout.text_columns] if column in layout.labels)
    varied = (column for column in texts if layout.labels[column].nunique() > 0.8 * len(layout.labels))
    first = int(table.columns[0])
    column = next(varied, first) if words.is_named(table.names[first], words.ROW_NUMBER) else first
    if table.grid.options.id_column is not None:
        column = table.names.index(table.grid.options.id_column)
    side = layout.labels[column].tolist()
    label_row = words.is_named(side[0], "class|label|groups?|factors?") or (
        bool(layout.text_rows[0])
        and words.is_named(table.names[column], "samples?")
        and not words.is_named(side[0], "|units?")
    )
    others = [table.names[other] for other in table.columns[table.columns != column].tolist()]
    score = orientation.by_names(table.names[column], others, side, label_row)
    score += any(words.is_named(name, "class|label") for name in others[:3]) and not label_row

    columns = table.columns[~layout.text_columns & (table.columns != first) & (table.columns != column)]
    if abs(score) <= 3:
        spread = orientation.by_spread(table.grid, table.rows[~layout.text_rows][:100], columns[:100])
        score += spread if spread * score >= 0 else 2 * spread  # a contradiction counts double
    return orientation.decide(table.grid, [table.names[c] for c in columns.tolist()], side, score)


def label_column(layout: Layout, sheet: pd.DataFrame | None, *, in_rows: bool) -> int | None:
    """The column that names the rows, if there is one."""
    table, labels = layout.table, layout.labels[~layout.text_rows]
    if table.grid.options.id_column is not None:
        return table.names.index(table.grid.options.id_column)
    if in_rows and sheet is not None:
        counts = {column: len(best_match(sheet, labels[column].tolist())[1]) for column in labels}
        if most := max(counts.values()):
            labels = labels[[column for column in labels if counts[column] == most]]
            if labels.shape[1] == 1:
                return int(labels.columns[0])
    text = set(table.columns[layout.text_columns])
    first = table.columns[0]
    own = words.SAMPLE_ID if in_rows else words.FEATURE_ID

    def named(column: int, pattern: str) -> bool:
        return words.is_named(table.names[column], pattern)

    unique = [column for column, cells in labels.items() if len(set(cells.tolist()) - {""}) == len(cells)]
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
    free = first in unique and table.names[first] not in table.grid.options.measured and not named(first, facts)
    if chosen is None and free and _is_numbering(table, in_rows):
        table.grid.notes.add(
            f'The numbers in "{table.names[first]}" were read as IDs. If not, give measured=.', doubt=True
        )
        return int(first)
    return chosen


def _is_numbering(table: Table, in_rows: bool) -> bool:
    """Whether the first column holds whole numbers or words, under a name unlike those of the other columns."""
    first, *others = (table.names[column] for column in table.columns)
    typical = words.like_feature if in_rows else words.like_sample
    alike = typical(first) or words.stem(first) in map(words.stem, others) or len(first) == 1
    return not alike and bool((table.grid.kinds[table.rows, table.columns[0]] <= Kind.INTEGER).all())
