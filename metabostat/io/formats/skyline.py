"""Skyline's reports, long or pivoted by replicate. Each transition is a feature."""

import re

import numpy as np
import pandas as pd

from metabostat.core.aligning import distinct
from metabostat.core.errors import InputError, listed
from metabostat.io.cells import Kind
from metabostat.io.exports import choose_amount
from metabostat.io.formats.long import Keys, read_long
from metabostat.io.formats.pivoted import read_pivoted
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable
from metabostat.io.vocabulary import is_named

_MOLECULE = "molecule(name)?|peptide(sequence|modifiedsequence)?|precursorionname"
_LIST = "moleculelist(name)?|protein(name)?"
_REPLICATE = "replicate(name)?"
_HEADER = (_MOLECULE, f"{_LIST}|precursor(mz|adduct)|{_REPLICATE}", r".*(area(ms1|fragment)?|height|concentration)")
_LONG_HEADER = (_MOLECULE, _REPLICATE, "(precursor|product)mz")
_LABEL = re.compile(r"(?<!\S)(light|heavy) ")
_TRANSITION = "precursormz|productmz|isotopelabeltype"
_ROLES = {"qc": "qualitycontrol", "blank": "(double)?blank|solvent", "standard": "standard"}


def find(source: Source) -> list[Grid]:
    return source.with_header(*_HEADER) or source.with_header(*_LONG_HEADER)


def read(source: Source, grid: Grid) -> Peaks:
    table = TextTable(grid, grid.find_row(*_HEADER) or grid.find_row(*_LONG_HEADER) or 0)
    # A small molecule has no peptide sequence, and is then named by its list.
    named = table.find(_MOLECULE, _LIST)
    molecule = next((at for at in named if (table.grid.kinds[table.rows, at] > Kind.GAP).any()), named[0])
    replicate = table.first(_REPLICATE, "filename")
    peaks = _read_pivot(table) if replicate is None else _read_long(table, molecule, replicate)
    features = peaks.features
    features["name"] = features.index
    for name, column in list(features.items()):
        if is_named(str(name), _LIST):
            features["class"] = column
        elif is_named(str(name), "precursorcharge") and pd.api.types.is_numeric_dtype(column):
            features["polarity"] = np.sign(column).map({1: "positive", -1: "negative"})
    features.index = _names(features)
    for name, column in list(peaks.samples.items()):
        if is_named(str(name), "sampletype"):
            peaks.add_roles(column.astype(str).tolist(), _ROLES)
    peaks.declare_raw()
    return peaks


def _read_pivot(table: TextTable) -> Peaks:
    # A report that is also pivoted by isotope label has "light S1 Area" or "S1 light Area". The label is no sample's.
    labelled = {at: match for at, name in enumerate(table.names) if (match := _LABEL.search(name))}
    heavy = {_LABEL.sub("", table.names[at]): at for at, match in labelled.items() if match[1] == "heavy"}
    light = {_LABEL.sub("", table.names[at]): at for at, match in labelled.items() if match[1] == "light"}
    if not heavy.keys() & light.keys():
        heavy = light = {}
    for name, column in light.items():
        table.names[column] = name
    for column in heavy.values():
        table.names[column] = ""
    table.columns = np.setdiff1d(table.columns, list(heavy.values()))
    peaks, quantities = read_pivoted(table, _MOLECULE)
    if heavy:
        read = quantities[choose_amount(quantities, table.grid)].values()
        _add_standards(peaks, table, [heavy.get(table.names[column], -1) for column in read])
    for quantity, columns in quantities.items():
        if is_named(quantity, "sampletype|batchname|acquiredtime|condition|bioreplicate"):
            peaks.samples[quantity] = table.grid.text(table.rows[:1], list(columns.values()))[0]
    return peaks


def _add_standards(peaks: Peaks, table: TextTable, columns: list[int]) -> None:
    """Keep the heavy internal standards as sample columns."""
    if -1 in columns:
        raise InputError(f"{table.grid.name} has heavy standards for only some replicates. Export it again.")
    names = [f"{name} (heavy)" for name in distinct(list(peaks.features.index))]
    standards = pd.DataFrame(table.grid.numbers(table.rows, columns).T, peaks.samples.index, names)
    peaks.samples = standards.dropna(axis=1, how="all")
    table.grid.notes.add(f"The light peaks were read. The heavy standards are the sample columns {listed(names, 3)}.")


def _read_long(table: TextTable, molecule: int, replicate: int) -> Peaks:
    amount = table.names.index(choose_amount(table.names, table.grid))
    samples, transitions = Keys.of(table, replicate), Keys.of(table, molecule)
    for column in table.find(_TRANSITION):
        transitions = transitions.split_by(column)
    # A report need not have the columns that tell a molecule's transitions apart, but it keeps their order.
    transitions = Keys(table, (molecule,), transitions.by_occurrence(samples).codes)
    return read_long(samples, transitions, amount, used=[molecule, replicate])


def _names(features: pd.DataFrame) -> list[str]:
    """A molecule's name, with the transition if it has several: "PG 34:1 747.5>281.2"."""
    masses = features.loc[:, [is_named(str(name), "(precursor|product)mz") for name in features]]
    transitions = [">".join(f"{mz:g}" for mz in row) for row in masses.select_dtypes("number").to_numpy()]
    repeated = features.index.duplicated(keep=False)
    return [
        f"{name} {mz}".strip() if shared else name
        for name, mz, shared in zip(features.index, transitions, repeated, strict=True)
    ]
