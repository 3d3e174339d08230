"""Skyline's reports, long or pivoted by replicate. Each transition is a feature."""

import numpy as np
import pandas as pd

from metabostat.io.cells import Kind
from metabostat.io.exports import choose_amount
from metabostat.io.formats.long import Keys, read_long
from metabostat.io.formats.pivoted import read_pivoted
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import Table
from metabostat.io.vocabulary import is_named

_MOLECULE = "molecule(name)?|peptide(sequence|modifiedsequence)?|precursorionname"
_LIST = "moleculelist(name)?|protein(name)?"
_REPLICATE = "replicate(name)?"
_HEADER = (_MOLECULE, f"{_LIST}|precursor(mz|adduct)|{_REPLICATE}", r".*(area(ms1|fragment)?|height|concentration)")
_TRANSITION = "precursormz|productmz|isotopelabeltype"
_ROLES = {"qc": "qualitycontrol", "blank": "(double)?blank|solvent", "standard": "standard"}


def recognises(source: Source) -> bool:
    return bool(source.with_header(*_HEADER))


def read(source: Source) -> Peaks:
    table = source.table(*_HEADER)
    # A small molecule has no peptide sequence, and is then named by its list.
    named = table.find(_MOLECULE) + table.find(_LIST)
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


def _read_pivot(table: Table) -> Peaks:
    peaks, quantities = read_pivoted(table, _MOLECULE)
    for quantity, columns in quantities.items():
        if is_named(quantity, "sampletype|batchname|acquiredtime|condition|bioreplicate"):
            peaks.samples[quantity] = table.grid.text(table.rows[:1], list(columns.values()))[0]
    return peaks


def _read_long(table: Table, molecule: int, replicate: int) -> Peaks:
    amount = table.names.index(choose_amount(table.names, table.grid))
    samples = Keys.of(table, [replicate])
    transitions = Keys.of(table, [molecule, *table.find(_TRANSITION)])
    # A report need not have the columns that tell a molecule's transitions apart, but it keeps their order.
    repeat = pd.Series(0, range(len(table.rows))).groupby([samples.codes, transitions.codes]).cumcount().to_numpy()
    codes = pd.factorize(transitions.codes * (repeat.max() + 1) + repeat)[0]
    names = np.array(table.column(molecule), dtype=object)[np.unique(codes, return_index=True)[1]]
    return read_long(table, samples, Keys(codes, list(names)), amount, used=[molecule, replicate])


def _names(features: pd.DataFrame) -> list[str]:
    """A molecule's name, with the transition if it has several: "PG 34:1 747.5>281.2"."""
    masses = features.loc[:, [is_named(str(name), "(precursor|product)mz") for name in features]]
    transitions = [">".join(f"{mz:g}" for mz in row) for row in masses.select_dtypes("number").to_numpy()]
    repeated = features.index.duplicated(keep=False)
    return [
        f"{name} {mz}".strip() if shared else name
        for name, mz, shared in zip(features.index, transitions, repeated, strict=True)
    ]
