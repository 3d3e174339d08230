"""Any table with several columns for each sample, such as "S1 Area", "S1 Height" and "S1 RT"."""

import re

import numpy as np

from metabostat.core.arrays import column_medians
from metabostat.core.errors import InputError
from metabostat.io import vocabulary as words
from metabostat.io.exports import AMOUNTS, choose_amount, features_in_rows
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_AMOUNT = re.compile(
    r"(?i)(.+?)[ ._:]+((?:(?:sum[ .])?total|peak|normali[sz]ed|max|calculated)?[ ._]?"
    r"(?:area(?:[ .]ms1|[ .]fragment)?|height|intensity|concentration))"
)
_OWN = "total|peak|max|mean|average|median|min|normali[sz]ed|sum|sd|stdev|cv|rsd"


def recognises(source: Source) -> bool:
    grids = source.candidates()
    if source.options.orientation == "samples_in_rows" or not grids or (header := _header(grids[0])) is None:
        return False
    names = [name.strip() for name in grids[0].top[header][1]]
    samples = pivoted_samples(names)
    # Where the headings are compounds, and the first column samples, it is a plain table.
    if (
        len(samples) < 2
        or words.is_named(names[0], words.SAMPLE_ID)
        or 2 * sum(map(words.like_feature, samples)) > len(samples)
    ):
        return False
    quantities = quantities_of(names, samples)
    return len(quantities) > 1 and has_amount(quantities)


def read(source: Source) -> Peaks:
    grid = source.grid()
    table = TextTable(grid, _header(grid))
    if not pivoted_samples(table.names):
        raise InputError(f'{table.grid.name} has no headings such as "S1 Area". Leave format= out to recognise it.')
    return read_pivoted(table, f"{words.FEATURE_ID}|{words.COMPOUND_NAME}|id")[0]


def _header(grid: Grid) -> int | None:
    """The first row with two amounts. A title may name one."""
    return grid.find_row(r".+(area|height|intensity)\n(.*\n)*.+(area|height|intensity)")


def pivoted_samples(names: list[str]) -> list[str]:
    """The samples that the headings give an amount for."""
    found = dict.fromkeys(match[1] for name in names if (match := _AMOUNT.fullmatch(name)))
    return [sample for sample in found if not words.is_named(sample, _OWN) and not _AMOUNT.fullmatch(sample)]


def quantities_of(names: list[str], samples: list[str]) -> dict[str, dict[str, int]]:
    """For each quantity that all the samples have, each sample's column."""
    heading = re.compile(f"(?i)({'|'.join(map(re.escape, sorted(samples, key=len, reverse=True)))})[ ._:]+(.+)")
    spellings = {sample.lower(): sample for sample in samples}
    quantities: dict[str, dict[str, int]] = {}
    for column, name in enumerate(names):
        if match := heading.fullmatch(name):
            sample = match[1] if match[1] in samples else spellings.get(match[1].lower(), match[1])
            quantities.setdefault(match[2], {})[sample] = column
    return {name: columns for name, columns in quantities.items() if len(columns) == len(samples)}


def has_amount(quantities: dict[str, dict[str, int]]) -> bool:
    return any(words.is_named(name, "|".join(AMOUNTS)) for name in quantities)


def read_pivoted(table: TextTable, name: str) -> tuple[Peaks, dict[str, dict[str, int]]]:
    """The peaks, and the columns of every quantity. `name` is a pattern for the column that names features."""
    quantities = quantities_of(table.names, pivoted_samples(table.names))
    chosen = quantities[choose_amount(quantities, table.grid)]
    per_sample = [column for columns in quantities.values() for column in columns.values()]
    ids = list(map(words.without_ending, chosen))
    peaks = features_in_rows(table, list(chosen.values()), name, ids=ids, skip=per_sample)
    times = [
        list(columns.values())
        for quantity, columns in quantities.items()
        if words.is_named(quantity, f"(best)?({words.RT})")
    ]
    if times:
        peaks.features["rt"] = column_medians(table.grid.glimpse(table.rows, np.array(times[0])).T)
    return peaks, quantities
