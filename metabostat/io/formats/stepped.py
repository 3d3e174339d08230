"""Any table with a block of labelled rows about the samples, above and to the right of the features' annotations."""

from collections import Counter

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.io import vocabulary as words
from metabostat.io.cells import Kind, parse
from metabostat.io.columns import typed
from metabostat.io.exports import features_in_rows
from metabostat.io.grid import Grid
from metabostat.io.ids import distinct
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import Table

_NAME = f"{words.FEATURE_ID}|{words.COMPOUND_NAME}|binbasename|identifier|id"


def _header(grid: Grid) -> int | None:
    """The first row that is full on the left, if the rows above it form a step."""
    rows = [[cell.strip() for cell in cells] for _, cells in grid.top[:-1]]
    header = next((at for at, cells in enumerate(rows) if len(cells) > 3 and all(cells[:2])), None)
    if header is None or (step := find_step(grid, header)) is None or len(rows[header]) < step + 3:
        return None
    above = [cells[step:] for cells in rows[:header] if any(cells[step:])]
    labelled = all(cells[0] and words.stem(cells[0]) not in map(words.stem, cells[1:]) for cells in above)
    filled = any(2 * sum(map(bool, cells[1:])) > len(rows[header]) - step for cells in above)
    left, below = rows[header][: step + 1], grid.top[header + 1][1]
    annotates = any(words.is_named(name, f"{words.ABOUT_FEATURES}|{_NAME}") for name in left if name)
    of_samples = any(words.is_named(name, f"{words.SAMPLE_ID}|{words.ONLY_SAMPLES}") for name in left[:-1])
    is_header = (
        annotates and not of_samples and not (left[-1] and words.stem(left[-1]) == words.stem(rows[header][step + 1]))
    )
    is_data = Kind.TEXT not in parse(below[step + 1 : step + 4]).present
    return header if labelled and filled and is_header and is_data else None


def _grids(source: Source) -> list[Grid]:
    if source.options.orientation == "samples_in_rows":
        return []
    return [grid for grid in source.candidates()[:1] if grid.top and not all(grid.top[0][1][:2]) and _header(grid)]


def recognises(source: Source) -> bool:
    return bool(_grids(source))


def read(source: Source) -> Peaks:
    source.only(_grids(source))
    grid = source.grid()
    source.join_parts(grid)
    table = Table(grid, _header(grid))
    return read_stepped(table, find_step(grid, table.header), _NAME)


def find_step(grid: Grid, header: int | None) -> int | None:
    """The column that labels the rows above the header. A title may stand in the first."""
    filled = [[at for at, cell in enumerate(cells) if at and cell.strip()] for _, cells in grid.top[: header or 0]]
    starts = Counter(columns[0] for columns in filled if len(columns) > 2)
    return starts.most_common(1)[0][0] if starts else None


def facts_above(table: Table, step: int, columns: list[int]) -> pd.DataFrame:
    """As text, what the rows above the header say about each of these columns."""
    rows = [row for row in table.grid.text(range(table.header)) if row[step] and row[columns].any()]
    cells = np.array([row[columns] for row in rows], dtype=object).reshape(len(rows), len(columns))
    return pd.DataFrame(cells.T, columns=distinct([row[step] for row in rows]), dtype=object)


def read_stepped(
    table: Table, step: int | None, name: str | None, *, ids: str | None = None, heading: str = ""
) -> Peaks:
    """Read the samples to the right of the step.

    Args:
        table: The export.
        step: The column that labels the rows above the header.
        name: A pattern for the column that names features.
        ids: A pattern for the row of sample IDs, if that goes before the header.
        heading: What the header's own cells say about the samples, if they are not the IDs.
    """
    if step is None:
        raise InputError(f'{table.grid.name} has no rows about samples above its header. Give format="table".')
    right = table.numeric(table.columns[table.columns > step])
    text = facts_above(table, step, right)
    # Statistics may follow the samples. They have nothing above them.
    described = np.logical_or.accumulate((text != "").any(axis=1).to_numpy()[::-1])[::-1]
    headings, options = np.array(table.names)[right], table.grid.options
    is_sample = (described | np.isin(headings, options.measured)) & ~np.isin(headings, options.metadata)
    is_sample |= [
        words.like_sample(name) and not words.mentions_statistic(name) and name not in options.metadata
        for name in headings
    ]
    columns, text = np.array(right)[is_sample].tolist(), text[is_sample]
    if trailing := [name for name in headings[~is_sample] if name and name not in options.metadata]:
        table.grid.notes.add(
            f"The columns {listed(trailing, 100)} have no sample details above them, and were read as feature "
            "annotations. Confirm that with metadata=, or list them in measured= if they are samples.",
            doubt=True,
        )
    heads = [table.names[column] for column in columns]
    if heading or len(set(heads)) > 1 or text.empty:  # and not "Peak Height" above every sample
        heading = distinct([*text, heading or table.names[step] or "Label"])[-1]
        text[heading] = heads
    chosen = _id_row(text, heading, ids, options.id_column)
    peaks = features_in_rows(table, columns, name, ids=text[chosen].tolist())
    peaks.samples = typed(text.drop(columns=chosen).set_axis(peaks.samples.index), table.grid)
    return peaks


def _id_row(text: pd.DataFrame, heading: str, preferred: str | None, asked: str | None) -> str:
    if asked in text:
        return str(asked)
    unique = [name for name, cells in text.items() if cells.all() and cells.is_unique]
    choices = [
        *(name for name in unique if preferred and words.is_named(name, preferred)),
        *(name for name in unique if name == heading),
        *(name for name in unique if words.is_named(name, f"{words.SAMPLE_ID}|(client|sample)identifier|label")),
        *(name for name in unique if not text[name].str.isdigit().all()),
    ]
    return choices[0] if choices else heading or str(text.columns[-1])
