"""The exchange formats of the public archives: MetaboLights MAF, mwTab and mzTab-M."""

import csv
import re

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import plain
from metabostat.io.grid import Grid
from metabostat.io.metadata import sample_columns
from metabostat.io.peaks import Hints, Peaks, annotations, features_in_rows
from metabostat.io.sheets import by_occurrence, typed
from metabostat.io.table import Table

_MAF = (
    r"databaseidentifier|chemicalformula|smiles|inchi|metaboliteidentification|masstocharge|fragmentation"
    r"|modifications|charge|retentiontime|chemicalshift|multiplicity|taxid|species|database(version)?|reliability"
    r"|uri|searchengine(score)?|smallmoleculeabundance\w*"
)
_MZTAB_PREFIXES = ("MTD", "COM", "SMH", "SML", "SFH", "SMF", "SEH", "SME")
_MWTAB_DATA = r"(?!EXTENDED)\w*(METABOLITE|BINNED)_DATA"


def is_maf(grid: Grid) -> bool:
    """Whether this is a metabolite assignment file, MS or NMR."""
    return grid.find_row("databaseidentifier", "metaboliteidentification") is not None


def read_maf(grid: Grid, hints: Hints) -> Peaks:
    """Read a metabolite assignment file, whose columns are named after samples or after their assays."""
    table = Table.of_format(grid, grid.find_row("metaboliteidentification"))
    columns = sample_columns(table, hints, also=table.find(_MAF))
    peaks = features_in_rows(table, columns, [table.names[column] for column in columns], "metaboliteidentification")
    for path in sorted(grid.file.path.parent.glob("a_*.txt")):
        if grid.file.path.name.encode() not in path.read_bytes():
            continue
        assays = Table(hints.open("samples", path, None), ragged=True)
        if (sample := assays.find("samplename")) and (assay := assays.find("(ms|nmr)assayname")):
            names = dict(assays.frame([assay[0], sample[0]]).to_numpy())
            if peaks.samples.index.isin(names).any():
                peaks.samples["Sample Name"] = [names.get(name, name) for name in peaks.samples.index]
    return peaks


def is_mwtab(grid: Grid) -> bool:
    """Whether this is a Metabolomics Workbench file."""
    return grid.find_row("metabolomicsworkbench.*") is not None and grid.find_row("createdon.*|project") is not None


def read_mwtab(grid: Grid, hints: Hints) -> Peaks:
    """Read the MS, NMR or binned NMR block of an mwTab text file, with its factors and metabolites."""
    keys = grid.text(range(len(grid.kinds)), [0])[:, 0]
    rows = _block(grid, keys, _MWTAB_DATA)
    if len(rows) < 2:
        raise InputError(
            f"{grid.name} has no block of metabolite data. An untargeted study keeps its intensities in a separate "
            "results file: read that file. For mwTab's JSON form, download the text form."
        )
    table = Table(grid, rows[0], [row for row in rows[1:] if keys[row] != "Factors"], ragged=True)
    columns = [column for column in table.columns[1:] if table.names[column]]
    peaks = features_in_rows(table, columns, [table.names[column] for column in columns], None, skip=[0])
    peaks.features.index = list(keys[table.rows])
    factors = grid.text(np.flatnonzero(keys == "SUBJECT_SAMPLE_FACTORS"), range(5))
    described = {cells[2]: _mwtab_sample(*cells[1:]) for cells in factors}
    if unlisted := [name for name in peaks.samples.index if name not in described]:
        grid.notes.add(f"{grid.name} gives no SUBJECT_SAMPLE_FACTORS for {listed(unlisted)}.", doubt=True)
    text = pd.DataFrame([described.get(name, {}) for name in peaks.samples.index], peaks.samples.index, dtype=object)
    peaks.samples = typed(text.fillna(""), grid)
    if len(rows := _block(grid, keys, "METABOLITES")) > 1:
        # The two blocks punctuate a name differently: "1_3-x" in one is "1,3-x" in the other.
        def key(names: np.ndarray) -> list[str]:
            return [re.sub(r"[,_]", "_", name).casefold() for name in names]

        sheet = annotations(Table(grid, rows[0], rows[1:], ragged=True).frame(), grid).set_axis(key(keys[rows[1:]]))
        wanted = by_occurrence(peaks.features.set_axis(key(keys[table.rows]))).index
        peaks.features = by_occurrence(sheet).reindex(wanted).set_axis(peaks.features.index)
    for row in (row for row, key in enumerate(keys) if key.endswith("_DATA:UNITS")):
        grid.notes.add(f'The file gives its units as "{grid.text([row], [1])[0, 0]}".')
    return peaks


def _block(grid: Grid, keys: np.ndarray, name: str) -> range:
    """The rows between NAME_START and NAME_END."""
    start = next((row for row, key in enumerate(keys) if re.fullmatch(f"{name}_START", key)), None)
    if start is None:
        return range(0)
    end = keys[start].replace("_START", "_END")
    if end not in keys[start:]:
        raise InputError(f"{grid.name} has {keys[start]} but no {end}. The file is cut short; download it again.")
    return range(start + 1, start + list(keys[start:]).index(end))


def _mwtab_sample(subject: str, sample: str, factors: str, extras: str) -> dict[str, str]:
    pairs = [item.partition(":") for item in factors.split("|")] + [item.partition("=") for item in extras.split(";")]
    known = {name.strip(): value.strip() for name, sign, value in pairs if sign}
    return ({} if subject in ("-", "") else {"Subject": subject}) | {k: "" if v == "-" else v for k, v in known.items()}


def is_mztab(grid: Grid) -> bool:
    """Whether this is an mzTab file."""
    return grid.find_row("mtd", "mztabversion") is not None


def read_mztab(grid: Grid, hints: Hints) -> Peaks:
    """Read the small molecule summary of mzTab-M, with each molecule's m/z and time from its first feature."""
    keys = grid.text(range(len(grid.kinds)), [0])[:, 0]
    if len(
        stray := np.flatnonzero(~np.isin(keys, _MZTAB_PREFIXES) & (np.arange(len(keys)) > np.argmax(keys == "MTD")))
    ):
        raise InputError(
            f"{grid.name}: {grid.place(stray[0], 0)}. Lines of mzTab-M start with {listed(_MZTAB_PREFIXES)}."
        )
    sections = {
        name: Table(grid, int(np.argmax(keys == header)), np.flatnonzero(keys == name))
        for header, name in (("SMH", "SML"), ("SFH", "SMF"))
        if header in keys and name in keys
    }
    if not sections:
        raise InputError(f"{grid.name} has no small molecule (SML) or feature (SMF) rows. Export it as mzTab-M.")
    table = sections.get("SML") or sections["SMF"]
    meta = dict(grid.text(np.flatnonzero(keys == "MTD"), [1, 2]))
    columns = table.find(r"abundanceassay\d+")
    assays = [f"assay[{plain(table.names[column]).removeprefix('abundanceassay')}]" for column in columns]
    ids = [meta.get(assay, assay) for assay in assays]
    peaks = features_in_rows(table, columns, ids if len(set(ids)) == len(ids) else assays, "sm[lf]id", skip=[0])
    text = pd.DataFrame([_mztab_sample(meta, assay) for assay in assays], peaks.samples.index, dtype=object)
    peaks.samples = typed(text.fillna(""), grid)
    features = peaks.features.loc[:, ~peaks.features.columns.duplicated()]
    if len(sections) == 2 and "SMF_ID_REFS" in features:
        ions = sections["SMF"].frame(sections["SMF"].find("smfid|expmasstocharge|retentiontimeinseconds"))
        ions = annotations(ions.set_index(ions.columns[0]), grid)
        first = table.frame(table.find("smfidrefs")).iloc[:, 0].str.split("|").str[0].str.strip()
        ions = ions[~ions.index.duplicated()].reindex(first).set_axis(features.index)
        features = pd.concat([features, ions], axis=1)
    if "chemical_name" in features:
        features.index = [
            b if pd.isna(a) else a for a, b in zip(features["chemical_name"], features.index, strict=True)
        ]
    peaks.features = features
    return peaks


def _mztab_sample(meta: dict[str, str], assay: str) -> dict[str, str]:
    """An assay's study variables, its sample, and the parameters of both."""
    variables = [
        meta.get(name := key.removesuffix("-assay_refs"), name)
        for key, refs in meta.items()
        if key.endswith("-assay_refs") and assay in re.findall(r"assay\[\d+\]", refs)
    ]
    sample = meta.get(f"{assay}-sample_ref")
    known = {"study_variable": " | ".join(variables)} | ({"sample": meta.get(sample, sample)} if sample else {})
    for key, parameter in meta.items():
        owner, _, field = key.partition("-")
        if owner in (assay, sample) and parameter.startswith("["):
            # A parameter is [vocabulary, accession, name, value].
            *_, name, value = ["", *next(csv.reader([parameter[1:-1]], skipinitialspace=True), [""])]
            field = field.partition("[")[0]
            known |= {name.strip(): value.strip()} if field == "custom" else {field: name.strip()}
    return known
