"""The batch table of Agilent's MassHunter Quantitative Analysis, by sample or by compound.

Its header has two rows. The upper one names a block, such as "Cortisol Results", above the block's first quantity.
"""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from metabostat.core.arrays import column_medians
from metabostat.core.errors import InputError
from metabostat.core.sheet import plain
from metabostat.io.books import RowsFile
from metabostat.io.columns import annotations, typed
from metabostat.io.exports import choose_amount, features_in_rows, injection_ids, median_time
from metabostat.io.files import TableFile
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable
from metabostat.io.vocabulary import without_ending

_QUANTITIES = ("name|datafile", "area|resp|height|(final|calc)conc")
_BLOCKS = ".+results|compoundmethod"
_MESSAGE = "Quantitation Message"
_METHOD = {"Precursor Ion": "mz", "Product Ion": "product_mz", "Transition": "transition", "Ion Polarity": "polarity"}
_ROLES = {"qc": "qc", "blank": r"\w*blank", "standard": "cal(ibration)?|cc|(response|tune)check|matrixspike(dup)?"}
_SPELLINGS = {plain(name): name for name in ("Name", "Data File", "Type", "RT", *_METHOD)}

Blocks = list[tuple[str, dict[str, int]]]
"""Each block's title, and the column of each of its quantities."""


def find(source: Source) -> list[Grid]:
    return [grid for grid in source.with_header(_BLOCKS) if grid.is_above(_BLOCKS, *_QUANTITIES)]


def read(source: Source, grid: Grid) -> Peaks:
    header = grid.find_row(*_QUANTITIES) or 0
    names, file = grid.top[header][1], grid.file
    if _MESSAGE in names[:3]:
        rows = partial(_mended, file, names.index(_MESSAGE), grid.top[header][0])
        grid = Grid(RowsFile(file.name, rows), grid.options, grid.notes)
    table = TextTable(grid, header)
    table.names = [_SPELLINGS.get(plain(name), name) for name in table.names]
    blocks = _blocks(table)
    peaks = _by_compound(table, blocks) if "Compound Method" in dict(blocks) else _by_sample(table, blocks)
    peaks.declare_raw()
    return peaks


def _mended(file: TableFile, message: int, header_line: int) -> Iterator[list[str]]:
    """A message may end in a line break without quotes, which pushes the rest of its row to the start of the next."""
    is_broken = False
    for line, cells in file.rows():
        whole = [""] * message + cells if is_broken else cells
        is_broken = line > header_line and any(whole) and not any(whole[message + 1 :])
        yield [] if is_broken else whole


def _titles(table: TextTable) -> np.ndarray:
    return table.grid.text([table.grid.find_row(_BLOCKS) or 0])[0]


def _blocks(table: TextTable) -> Blocks:
    blocks: Blocks = [("Sample", {})]
    for column, (title, quantity) in enumerate(zip(_titles(table), table.names, strict=True)):
        if title and (title != blocks[-1][0] or quantity in blocks[-1][1]):
            blocks.append((title, {}))
        if quantity:
            blocks[-1][1].setdefault(quantity, column)
    return blocks


def _by_sample(table: TextTable, blocks: Blocks) -> Peaks:
    grid, titled = table.grid, dict(reversed(blocks))
    results = [(title[:-7].rstrip(), block) for title, block in blocks if title.lower().endswith("results")]
    compounds = [(name, block) for name, block in results if not re.match(r"(ISTD )?Qualifier\b", name)]
    if len(compounds) < len(results):
        grid.notes.add("The qualifier transitions were left out.")
    amount = choose_amount((quantity for _, block in compounds for quantity in block), grid)
    # An internal standard is repeated after each compound that it serves. Isomers may share a name, but not values.
    distinct = {
        (name, grid.glimpse(table.rows, [block[amount]]).tobytes()): block
        for name, block in compounds
        if amount in block
    }
    names, kept = [name for name, _ in distinct], list(distinct.values())
    text = table.frame([at for title, block in blocks if plain(title) == "sample" for at in block.values()])
    ids = _sample_ids(text, grid)
    samples = typed(text.set_axis(ids).drop(columns=_MESSAGE, errors="ignore"), grid)
    methods = [titled.get(f"{name} Method", {}) for name in names]
    first = grid.text(table.rows[:1])[0]
    about = [{_METHOD[name]: first[at] for name, at in method.items() if name in _METHOD} for method in methods]
    features = annotations(pd.DataFrame(about, names, dtype=object).fillna(""), grid)
    if all("RT" in block for block in kept):
        features["rt"] = column_medians(grid.glimpse(table.rows, [block["RT"] for block in kept]))
    peaks = Peaks(
        grid.numbers(table.rows, [block[amount] for block in kept]),
        samples.dropna(axis=1, how="all"),
        features,
    )
    if "Type" in text:
        peaks.add_roles(text["Type"].tolist(), _ROLES)
    return peaks


def _sample_ids(text: pd.DataFrame, grid: Grid) -> list[str]:
    """The samples' names, or their files' where names repeat."""
    columns = [
        list(map(without_ending, text[name])) for name in (grid.options.id_column, "Name", "Data File") if name in text
    ]
    grid.options.applied.update(name for name in text if name == grid.options.id_column)
    if not columns:
        raise InputError(f'{grid.name} has no "Name" or "Data File" of the samples. Export it with one of them.')
    return injection_ids(next((ids for ids in columns if len(set(ids) - {""}) == len(ids)), columns[-1]), grid)


def _by_compound(table: TextTable, blocks: Blocks) -> Peaks:
    """Injections may share a title, and each may be followed by blocks about its qualifiers and standards."""
    titles = pd.Series(_titles(table)).replace("", None).ffill().fillna("")
    quantities = pd.Series(table.names)[~titles.str.fullmatch("(?i)(.*(method|results))?")]
    columns = quantities.index[quantities == choose_amount(quantities, table.grid)].tolist()
    text = pd.DataFrame({"Name": titles[columns].tolist()})
    if len(files := quantities.index[quantities == "Data File"]) == len(columns):
        text["Data File"] = table.grid.text(table.rows[:1], files.to_numpy())[0]
    skip = np.setdiff1d(table.columns, list(dict(blocks)["Compound Method"].values()))
    peaks = features_in_rows(table, columns, "name", ids=_sample_ids(text, table.grid), skip=skip)
    if len(times := quantities.index[quantities == "RT"]):
        peaks.features["rt"] = median_time(table, times.to_numpy())
    return peaks
