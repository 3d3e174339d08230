"""Several columns for each sample, headed "S1 Area", "S1 Retention Time" and so on."""

import re

import numpy as np

from metabostat.io.layouts.quantities import AMOUNTS, choose_amount
from metabostat.io.layouts.rows import features_in_rows
from metabostat.io.peaks import Peaks
from metabostat.io.plain.axis import median
from metabostat.io.table import Table
from metabostat.io.vocabulary import RT, is_named, without_ending

_AMOUNT = re.compile(
    r"(?i)(.+?)[ ._:]+((?:total|peak|normali[sz]ed|max|calculated)?[ ._]?"
    r"(?:area(?:[ .]ms1|[ .]fragment)?|height|intensity|concentration))"
)
_OWN = "total|peak|max|mean|average|median|min|normali[sz]ed|sum"


def pivoted_samples(names: list[str]) -> list[str]:
    """The samples that the headings give an amount for."""
    found = dict.fromkeys(match[1] for name in names if (match := _AMOUNT.fullmatch(name)))
    return [sample for sample in found if not is_named(sample, _OWN)]


def quantities_of(names: list[str], samples: list[str]) -> dict[str, dict[str, int]]:
    """For each quantity that all the samples have, each sample's column."""
    heading = re.compile(f"({'|'.join(map(re.escape, sorted(samples, key=len, reverse=True)))})[ ._:]+(.+)")
    quantities: dict[str, dict[str, int]] = {}
    for column, name in enumerate(names):
        if match := heading.fullmatch(name):
            quantities.setdefault(match[2], {})[match[1]] = column
    return {name: columns for name, columns in quantities.items() if len(columns) == len(samples)}


def has_amount(quantities: dict[str, dict[str, int]]) -> bool:
    return any(is_named(name, "|".join(AMOUNTS)) for name in quantities)


def read_pivoted(table: Table, name: str) -> tuple[Peaks, dict[str, dict[str, int]]]:
    """The peaks, and the columns of every quantity. `name` is a pattern for the column that names features."""
    quantities = quantities_of(table.names, pivoted_samples(table.names))
    chosen = quantities[choose_amount(quantities, table.grid)]
    per_sample = [column for columns in quantities.values() for column in columns.values()]
    ids = list(map(without_ending, chosen))
    peaks = features_in_rows(table, list(chosen.values()), name, ids=ids, skip=per_sample)
    times = [list(columns.values()) for quantity, columns in quantities.items() if is_named(quantity, f"(best)?({RT})")]
    if times:
        peaks.features["rt"] = median(table.grid.glimpse(table.rows, np.array(times[0])))
    return peaks, quantities
