"""MetaboLights: a metabolite assignment file (MAF), joined through the ISA-Tab assay file to the sample file."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.core.run_columns import BATCH_NAMES, RUN_ORDER_NAMES
from metabostat.io.columns import typed
from metabostat.io.exports import features_in_rows
from metabostat.io.grid import Grid
from metabostat.io.joining import ISA_KEY, MetadataSheet, match_ids
from metabostat.io.peaks import Peaks
from metabostat.io.plain.metadata import sample_columns
from metabostat.io.source import Source
from metabostat.io.table import TextTable
from metabostat.io.vocabulary import is_named

_HEADER = ("databaseidentifier", "metaboliteidentification")
_OWN = (
    r"databaseidentifier|chemicalformula|smiles|inchi|metaboliteidentification|masstocharge|fragmentation"
    r"|modifications|charge|retentiontime|chemicalshift|multiplicity|taxid|species|database(version)?|reliability"
    r"|uri|searchengine(score)?|smallmoleculeabundance\w*"
)
# The columns of an assay file after which a MAF's columns may be named, the usual ones first.
_HEADINGS = (r"(ms|nmr)?assayname", "samplename", r"\w+name", r"\w+datafile")


def find(source: Source) -> list[Grid]:
    if len(tables := _tables_of(source.path)) > 1:
        raise InputError(
            f"{source.path.name} holds no intensities. Read one of {listed(file.name for file in tables)}."
        )
    if tables:
        source.turn_to(tables[0])
    return source.with_header(*_HEADER)


def read(source: Source, grid: Grid) -> Peaks:
    table = TextTable(grid, grid.find_row(*_HEADER))
    sheets = sorted(source.path.parent.glob("s_*.txt"))
    sheets = [sheet for sheet in sheets if f"_{sheet.stem[2:]}_" in source.path.name] or sheets
    if len(sheets) == 1:
        source.join_file("samples", sheets[0])
    own = table.find(_OWN)
    assays = _assays(source, [name for column, name in enumerate(table.names) if column not in own])
    listing = source.sample_cells if assays is None else assays.index.to_frame()
    columns = sample_columns(table, listing, own, by_layout=True)
    if not grid.tally(table.rows, np.array(columns, dtype=int), axis=0)[1].any():
        raise InputError(
            f"{grid.name} lists metabolites but no abundances, which the study's authors left out of it. "
            "Look for their table among the study's other files."
        )
    peaks = features_in_rows(table, columns, "metaboliteidentification")
    if assays is not None:
        assays = assays.reindex(peaks.samples.index, fill_value="")
        peaks.samples = typed(assays.drop(columns=ISA_KEY), grid)
        if not assays.index.equals(pd.Index(assays[ISA_KEY])):
            peaks.samples[ISA_KEY] = assays[ISA_KEY].mask(assays[ISA_KEY] == "").infer_objects()
    return peaks


def _tables_of(path: Path) -> list[Path]:
    """The MAFs beside an ISA-Tab file; for an assay file, those that it names."""
    if not re.fullmatch(r"[sai]_.*\.txt", path.name) or not path.is_file():
        return []
    tables, text = sorted(path.parent.glob("m_*.tsv")), path.read_bytes()
    return [table for table in tables if table.name.encode() in text] or tables


def _assays(source: Source, headings: list[str]) -> pd.DataFrame | None:
    """For each heading of the MAF that an assay file lists: its sample's name, and its batch and run order if given."""
    files = sorted(source.path.parent.glob("a_*.txt"))
    naming = [file for file in files if source.path.name.encode() in file.read_bytes()]
    if not naming and len(files) == 1:
        naming = files
    sheets = [MetadataSheet.of_grid(source.open("samples", file)) for file in naming]
    if not (tables := [sheet.cells for sheet in sheets if sheet.key]):
        return None
    rows = pd.concat(tables).fillna("")
    for name in rows:
        if is_named(name, "metaboliteassignmentfile") and (rows[name] == source.path.name).any():
            rows = rows[rows[name] == source.path.name]
    matches = {
        name: match_ids(rows[name].tolist(), headings)
        for pattern in _HEADINGS
        for name in rows
        if is_named(name, pattern)
    }
    best = max(matches, key=lambda name: len(matches[name]))
    if not matches[best]:
        return None
    rows = rows.set_axis(rows[best].map(matches[best]).to_numpy())
    rows = rows[rows.index.notna()]
    if len(matches[ISA_KEY]) == len(matches[best]) and (rows[ISA_KEY].map(matches[ISA_KEY]) != rows.index).any():
        source.notes.add(
            f'The headings of {source.path.name} were taken as "{best}", but they are also sample names, in another '
            "order. If they are sample names, move the assay file out of the folder.",
            doubt=True,
        )
    pairs = rows[ISA_KEY].groupby(level=0).nunique()
    if (pairs > 1).any():
        raise InputError(
            f'The assay file gives several samples for the "{best}" {listed(pairs.index[pairs > 1])}. Correct it.'
        )
    rows = rows.rename(columns=lambda name: re.sub(r"(?i)Parameter Value *\[(.+)\]", r"\1", name))
    about_run = [name for name in rows if is_named(name, f"{BATCH_NAMES}|{RUN_ORDER_NAMES}") and rows[name].any()]
    return rows.loc[~rows.index.duplicated(), [ISA_KEY, *about_run]]
