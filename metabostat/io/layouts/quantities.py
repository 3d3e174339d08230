"""Exports that give several quantities for each peak, of which one is read."""

import re
from collections.abc import Iterable, Mapping, Sequence

from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import plain
from metabostat.io.grid import Grid
from metabostat.io.table import Table
from metabostat.io.vocabulary import is_named, without_ending

AMOUNTS = (
    r"(peak|total)?area(ms1|fragment)?|resp(onse)?",
    r"(peak|raw)?(intensity|abundance|signal)|into|values?",
    r"(peak|max)?height|maxo",
    r"(final|calc|calculated)?conc(entration)?|quantification|quantity|amount|measurement|result",
    r"normali[sz]ed(area|intensity|abundance)|areanormali[sz]ed",
)
"""The names of quantities that measure how much there is, those least processed first."""


def choose_amount(offered: Iterable[str], grid: Grid) -> str:
    """The quantity that the user named in `measured=`, or else the least processed."""
    names = list(dict.fromkeys(offered))
    amounts = [name for pattern in AMOUNTS for name in names if is_named(name, pattern)]
    asked = [name for name in names if plain(name) in map(plain, grid.options.measured)]
    if not names:
        raise InputError(f"{grid.name} has no areas, heights or concentrations. Export it with one of them.")
    if not asked and (grid.options.measured or not amounts):
        raise InputError(f"{grid.name} gives {listed(names, 20)} for each peak. Name the one to read with measured=.")
    chosen = (asked or amounts)[0]
    if others := [name for name in amounts if name != chosen]:
        grid.notes.add(f'"{chosen}" was read, not {listed(others)}. For another quantity, give measured=.')
    return chosen


def measure_columns(table: Table, patterns: Mapping[str, str]) -> tuple[list[int], list[str]]:
    """The columns of the first measure that the export has, or the one in `measured=`, and the sample that each names.

    Args:
        table: The export.
        patterns: For each measure, the pattern of its headings, whose last group is the sample.
    """
    blocks = {
        measure: {
            int(column): without_ending(match[match.lastindex or 0])
            for column in table.columns
            if (match := re.fullmatch(pattern, table.names[column], re.IGNORECASE))
        }
        for measure, pattern in patterns.items()
    }
    asked = [plain(name).removesuffix("s") for name in table.grid.options.measured]
    present = [measure for measure, block in blocks.items() if block]
    present.sort(key=lambda measure: plain(measure).removesuffix("s") not in asked)
    if len(present) > 1:
        table.grid.notes.add(f'The {present[0]} were read. For the others, give measured="{present[1]}".')
    block = blocks[present[0]] if present else {}
    return list(block), list(block.values())


def left_out(table: Table, pattern: str, samples: Sequence[int]) -> list[int]:
    """Further columns with a value per sample, such as a gap-filling status. They describe no feature as a whole."""
    matching = [at for at in table.columns.tolist() if re.fullmatch(pattern, table.names[at], re.IGNORECASE)]
    if columns := sorted(set(matching) - set(samples)):
        table.grid.notes.add(f"Other columns per sample were left out: {listed((table.names[c] for c in columns), 3)}.")
    return columns
