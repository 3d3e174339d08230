"""Any table with a block of labelled rows about the samples, above and to the right of the features' annotations."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np
import pandas as pd

from metabostat.core.aligning import distinct
from metabostat.core.errors import InputError, listed
from metabostat.io import vocabulary as words
from metabostat.io.cells import Kind, parse
from metabostat.io.columns import typed
from metabostat.io.exports import AMOUNTS, choose_amount, features_in_rows
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.plain.axis import amid
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_NAME = f"{words.FEATURE_ID}|{words.COMPOUND_NAME}|binbasename|identifier|id"


def find(source: Source) -> list[Grid]:
    grids = source.candidates()
    return grids if source.options.orientation != "samples_in_rows" and grids and _header(grids[0]) else []


def read(source: Source, grid: Grid) -> Peaks:
    header = _header(grid)
    source.join_parts(grid)
    peaks = read_stepped(TextTable(grid, header), find_step(grid, header), _NAME)
    peaks.set_aside_subtotals(grid)
    return peaks


def _header(grid: Grid) -> int | None:
    """The first row that is full on the left, and has a step above it."""
    is_full = [len(cells) > 3 and all(cell.strip() for cell in cells[:2]) for _, cells in grid.top[:-1]]
    return next((at for at in range(1, len(is_full)) if is_full[at] > is_full[at - 1] and _heads_step(grid, at)), None)


def _heads_step(grid: Grid, row: int) -> bool:
    """Whether a row names annotations on its left, and has labelled rows above its right, and numbers below it."""
    if (step := find_step(grid, row)) is None or len(grid.top[row][1]) < step + 3:
        return False
    left = [cell.strip() for cell in grid.top[row][1][: step + 1]]
    if not any(words.is_named(name, f"{words.ABOUT_FEATURES}|{_NAME}") for name in left if name):
        return False
    *above, header, below = ([cell.strip() for cell in cells] for _, cells in grid.top[: row + 2])
    facts = [cells[step:] for cells in above if any(cells[step:]) and not _is_title(cells, step, len(header))]
    labelled = all(cells[0] and words.stem(cells[0]) not in map(words.stem, cells[1:]) for cells in facts)
    filled = [cells for cells in facts if 2 * sum(map(bool, cells[1:])) > len(cells) - _first_filled(cells) + 1]
    if not (labelled and filled):
        return False
    first = step + _first_filled(filled[0])
    of_samples = any(words.is_named(name, f"{words.SAMPLE_ID}|{words.ONLY_SAMPLES}") for name in left[:-1])
    cuts_series = bool(left[-1]) and words.stem(left[-1]) == words.stem(header[step + 1])
    is_data = Kind.TEXT not in parse(below[first : first + 3]).present
    return is_data and not (of_samples or cuts_series)


def _first_filled(fact: list[str]) -> int:
    """Where the cells of a row about samples start, counted from its label."""
    return next((at for at, cell in enumerate(fact) if at and cell), len(fact))


def _is_title(cells: Sequence[str], step: int, width: int) -> bool:
    """Whether a row starts left of the step and says nothing about most samples."""
    return bool(cells[0]) and 2 * sum(map(bool, cells[step + 1 :])) < width - step - 1


def find_step(grid: Grid, header: int | None) -> int | None:
    """The column that labels the rows above the header. A title may stand in the first."""
    filled = ((at for at, cell in enumerate(cells) if at and cell.strip()) for _, cells in grid.top[: header or 0])
    starts = Counter(first[0] for columns in filled if len(first := list(islice(columns, 3))) == 3)
    return starts.most_common(1)[0][0] if starts else None


def facts_above(table: TextTable, step: int, columns: list[int]) -> pd.DataFrame:
    """As text, what the rows above the header say about each of these columns."""
    above = table.grid.text(range(table.header))
    width = step + len(columns)
    rows = [at for at, row in enumerate(above) if row[step] and row[columns].any() and not _is_title(row, step, width)]
    return table.about(rows, columns, above[rows, step]).set_axis(columns)


def other_quantities(table: TextTable, facts: pd.DataFrame) -> list[int]:
    """The columns not to read, where a row such as "Unit" lists the same samples again for each quantity."""
    headings = pd.Series(table.names)[facts.index]
    for name, row in facts.items() if not headings.is_unique else ():
        blocks = headings.groupby(row, sort=False).agg(tuple)
        about_units = words.is_named(str(name), "units?|quantity|measure") or any(
            words.is_named(level, "|".join(AMOUNTS)) for level in blocks.index
        )
        if about_units and len(blocks) > 1 and blocks.nunique() == 1:
            chosen = choose_amount(blocks.index, table.grid)
            table.grid.notes.add(f'Of {listed(blocks.index)}, "{chosen}" was read. For another, give measured=.')
            return row.index[row != chosen].tolist()
    return []


def read_stepped(
    table: TextTable, step: int | None, name: str | None, *, ids: str | None = None, heading: str = ""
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
        raise InputError(f"{table.grid.name} has no rows about samples above its header. {table.grid.remedy}")
    if min(table.find(f"(?=.)({words.ABOUT_FEATURES}|{_NAME}|label)"), default=0) > step:
        raise InputError(f"{table.grid.name} has its annotations to the right of its samples. {table.grid.remedy}")
    right = table.numeric(table.columns[table.columns > step])
    text = facts_above(table, step, right)
    unread = other_quantities(table, text)
    text = text.drop(index=unread)
    headings, options = np.array(table.names)[text.index], table.grid.options
    # Annotations may come before the samples, and statistics after them. They have nothing above them.
    described = (text != "").any(axis=1).to_numpy()
    is_sample = described | amid(~described) | np.isin(headings, options.measured)
    stems = set(map(words.stem, headings[described]))
    is_sample |= [
        (words.like_sample(name) or (name != "" and words.stem(name) in stems)) and not words.mentions_statistic(name)
        for name in headings
    ]
    is_sample &= ~np.isin(headings, options.metadata)
    options.applied.update(headings[is_sample].tolist())
    columns, text = text.index[is_sample].tolist(), text[is_sample]
    unknown = [name for name in headings[~is_sample] if name and not words.is_named(name, words.ONLY_FEATURES)]
    if doubtful := [name for name in unknown if name not in options.metadata]:
        table.grid.notes.add(
            f"The columns {listed(doubtful, 100)} have no sample details above them, and were read as feature "
            "annotations. Confirm that with metadata=, or list them in measured= if they are samples.",
            doubt=True,
        )
    heads = [table.names[column] for column in columns]
    if heading or len(set(heads)) > 1 or text.empty:  # and not "Peak Height" above every sample
        heading = distinct([*text, heading or table.names[step] or "Label"])[-1]
        text[heading] = heads
    chosen = _id_row(text, heading, ids, options.id_column)
    options.applied.add(chosen)
    peaks = features_in_rows(table, columns, name, ids=text[chosen].tolist(), skip=unread)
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
        *(name for name in unique if not all(map(str.isdigit, text[name]))),
    ]
    return choices[0] if choices else heading or str(text.columns[-1])
