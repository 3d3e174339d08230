"""Any table with several columns for each sample, such as "S1 Area", "S1 Height" and "S1 RT"."""

import re

from metabostat.io import vocabulary as words
from metabostat.io.exports import AMOUNTS, choose_amount, features_in_rows, median_time
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_AMOUNT = re.compile(
    r"(?i)(.+?)[ ._:]+((?:(?:sum[ .])?total|peak|normali[sz]ed|max|calculated)?[ ._]?"
    r"(?:area(?:[ .]ms1|[ .]fragment)?|height|intensity|concentration))"
)
_OWN = "total|peak|max|mean|average|median|min|normali[sz]ed|sum|sd|stdev|cv|rsd"


def find(source: Source) -> list[Grid]:
    grids = source.candidates()
    return grids if grids and (source.options.format or _is_pivoted(grids[0])) else []


def _is_pivoted(grid: Grid) -> bool:
    if grid.options.orientation == "samples_in_rows" or (header := _header(grid)) is None:
        return False
    names = [name.strip() for name in grid.top[header][1]]
    samples = _samples(names)
    # Where the headings are compounds, and the first column samples, it is a plain table.
    if len(samples) < 2 or words.is_named(names[0], words.SAMPLE_ID):
        return False
    usual = [name for name, columns in _quantities(names, samples).items() if 2 * len(columns) > len(samples)]
    has_amount = any(words.is_named(name, "|".join(AMOUNTS)) for name in usual)
    return len(usual) > 1 and has_amount and 2 * sum(map(words.like_feature, samples)) <= len(samples)


def read(source: Source, grid: Grid) -> Peaks:
    return read_pivoted(TextTable(grid, _header(grid)), f"{words.FEATURE_ID}|{words.COMPOUND_NAME}|id")[0]


def _header(grid: Grid) -> int | None:
    """The first row with two amounts. A title may name one."""
    return grid.find_row(r".+(area|height|intensity)\n(.*\n)*.+(area|height|intensity)")


def _samples(names: list[str]) -> list[str]:
    """The samples that the headings give an amount for."""
    found = dict.fromkeys(match[1] for name in names if (match := _AMOUNT.fullmatch(name)))
    return [sample for sample in found if not words.is_named(sample, _OWN) and not _AMOUNT.fullmatch(sample)]


def _quantities(names: list[str], samples: list[str]) -> dict[str, dict[str, int]]:
    """For each quantity, each sample's column."""
    heading = re.compile(f"(?i)({'|'.join(map(re.escape, sorted(samples, key=len, reverse=True)))})[ ._:]+(.+)")
    spellings = {sample.lower(): sample for sample in samples}
    quantities: dict[str, dict[str, int]] = {}
    for column, name in enumerate(names):
        if match := heading.fullmatch(name):
            sample = match[1] if match[1] in samples else spellings.get(match[1].lower(), match[1])
            quantities.setdefault(match[2], {})[sample] = column
    return quantities


def read_pivoted(table: TextTable, name: str) -> tuple[Peaks, dict[str, dict[str, int]]]:
    """The peaks, and the columns of every quantity. `name` is a pattern for the column that names features."""
    samples = _samples(table.names)
    quantities = {name: own for name, own in _quantities(table.names, samples).items() if len(own) == len(samples)}
    chosen = quantities[choose_amount(quantities, table.grid)]
    per_sample = [column for columns in quantities.values() for column in columns.values()]
    ids = list(map(words.without_ending, chosen))
    peaks = features_in_rows(table, list(chosen.values()), name, ids=ids, skip=per_sample)
    if times := [own for quantity, own in quantities.items() if words.is_named(quantity, f"(best)?({words.RT})")]:
        peaks.features["rt"] = median_time(table, list(times[0].values()))
    return peaks, quantities
