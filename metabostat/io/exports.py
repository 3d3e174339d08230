"""What the exports of peak pickers share: a row for each feature, and several quantities of which one is read."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from metabostat.core.aligning import distinct
from metabostat.core.arrays import column_medians
from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import plain
from metabostat.io.columns import annotations
from metabostat.io.grid import Grid, Positions
from metabostat.io.peaks import Peaks, position_names
from metabostat.io.plain.metadata import sample_columns
from metabostat.io.source import Source
from metabostat.io.table import TextTable
from metabostat.io.vocabulary import is_named, without_ending

AMOUNTS = (
    r"(light|sum)?(peak|total)?area(ms1|fragment)?|resp(onse)?",
    r"(peak|raw)?(intensity|abundance|signal)|into|values?",
    r"(peak|max)?height|maxo",
    r"(final|calc|calculated)?conc(entration)?|quantification|quantity|amount|measurement|result",
    r"normali[sz]ed(area|intensity|abundance)|areanormali[sz]ed",
)
"""The names of quantities that measure how much there is, those least processed first."""


def features_in_rows(
    table: TextTable, samples: Positions, name: str | None, *, ids: Sequence[str] | None = None, skip: Positions = ()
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
            "Export it again with them, or say where they are with start=."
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
    return Peaks(
        values,
        pd.DataFrame(index=injection_ids(ids, table.grid)),
        features.set_axis(names),
        orientation="samples_in_columns",
    )


def samples_beside(
    source: Source, table: TextTable, own: Iterable[int], name: str | None, *, by_layout: bool = False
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


def choose_quantity(offered: Iterable[str], grid: Grid, *, doubt: bool = False) -> str:
    """The quantity that the user named in `measured=`, or else the first. With `doubt`, that is a guess."""
    asked = grid.options.measured

    def misfit(name: str) -> list[bool]:
        return [spelled(name) not in map(spelled, asked) for spelled in (str, plain, _quantity_key)]

    chosen, *others = sorted(offered, key=misfit)
    grid.options.applied.update(name for name in asked if _quantity_key(name) == _quantity_key(chosen))
    if others:
        note = f'"{chosen}" was read, not {listed(others, 20)}. For another quantity, give measured=.'
        grid.notes.add(note, doubt=doubt and not asked)
    return chosen


def _quantity_key(name: str) -> str:
    """One spelling for "Norm. Area" and "normalised areas", and for "Peak height" and "heights"."""
    return re.sub(r"^peak|ali[sz]ed|(abundance)?s?$", "", plain(name))


def choose_amount(offered: Iterable[str], grid: Grid) -> str:
    """Of quantities that may be anything, the one in `measured=`, or else the least processed amount."""
    names = list(dict.fromkeys(offered))
    amounts = [name for pattern in AMOUNTS for name in names if is_named(name, pattern)]
    asked = [name for name in names if plain(name) in map(plain, grid.options.measured)]
    if not names:
        raise InputError(f"{grid.name} has no areas, heights or concentrations. Export it with one of them.")
    if not asked and (grid.options.measured or not amounts):
        raise InputError(f"{grid.name} gives {listed(names, 20)} for each peak. Name the one to read with measured=.")
    return choose_quantity(dict.fromkeys(asked[:1] + amounts), grid)


def read_measure(table: TextTable, measures: Mapping[str, str], per_sample: str, name: str) -> tuple[Peaks, str]:
    """Read an export whose headings name both a measure and a sample, and say which measure was read.

    Args:
        table: The export.
        measures: For each measure, the pattern of its headings, whose last group is the sample.
        per_sample: A pattern for all headings that have a value for each sample, such as a gap-filling status.
        name: A pattern for the column that names features.
    """
    blocks = {measure: block for measure, pattern in measures.items() if (block := _headed(table, pattern))}
    measure = choose_quantity(blocks, table.grid) if blocks else ""
    block = blocks.get(measure, {})
    if others := sorted(_headed(table, per_sample).keys() - block):
        table.grid.notes.add(f"Other columns per sample were left out: {listed((table.names[c] for c in others), 3)}.")
    return features_in_rows(table, list(block), name, ids=list(block.values()), skip=others), measure


def _headed(table: TextTable, pattern: str) -> dict[int, str]:
    """The columns whose headings match, and the sample that each names."""
    matches = {column: re.fullmatch(pattern, table.names[column], re.IGNORECASE) for column in table.columns.tolist()}
    return {column: without_ending(match[match.lastindex or 0]) for column, match in matches.items() if match}


def median_time(table: TextTable, columns: Positions) -> np.ndarray:
    """Each feature's retention time, from a column for each sample."""
    return column_medians(table.grid.glimpse(table.rows, columns).T)
