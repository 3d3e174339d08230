"""mzTab-M 2.0 and 2.1: the small molecule summary, or the features where the summary has no abundances."""

import csv
import re
from urllib.parse import unquote

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import plain
from metabostat.io.columns import annotations, typed
from metabostat.io.exports import features_in_rows
from metabostat.io.files import TextFile
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable
from metabostat.io.vocabulary import without_ending

_PREFIXES = ("MTD", "COM", "SMH", "SML", "SFH", "SMF", "SEH", "SME")
_ABUNDANCE = r"abundanceassay\d+"
_UNITS = {"SML": "small_molecule-quantification_unit", "SMF": "small_molecule_feature-quantification_unit"}


def find(source: Source) -> list[Grid]:
    mark = re.compile(r"\s*(COM\t.*\n\s*(COM\s|MTD\t)|MTD\tmzTab)")
    return [grid for grid in source.parts if mark.match(grid.file.opening)] or source.with_header("mtd", "mztabversion")


def read(source: Source, grid: Grid) -> Peaks:
    if "\t" in (opening := grid.file.opening):
        # mzTab has no quoting, but a spreadsheet that saves it again puts quotes around its parameters.
        file = TextFile(source.path, grid.options.encoding, grid.options.delimiter or "\t", quoted='\t"[' in opening)
        grid = Grid(file, grid.options, grid.notes)
    keys = grid.text(range(len(grid.kinds)), [0])[:, 0]
    if len(stray := np.flatnonzero(~np.isin(keys, _PREFIXES) & (np.arange(len(keys)) > np.argmax(keys == "MTD")))):
        raise InputError(f"{grid.name}: {grid.place(stray[0], 0)}. Lines of mzTab-M start with {listed(_PREFIXES)}.")
    sections = {
        name: TextTable(grid, int(np.argmax(keys == header)), np.flatnonzero(keys == name))
        for header, name in (("SMH", "SML"), ("SFH", "SMF"))
        if header in keys and name in keys
    }
    filled = [
        name for name, table in sections.items() if (np.abs(grid.glimpse(table.rows, table.find(_ABUNDANCE))) > 0).any()
    ]
    if not filled:
        raise InputError(
            f"{grid.name} has no small molecule (SML) or feature (SMF) rows with abundances of assays. "
            "Export it with them, as mzTab-M."
        )
    section = next((name for name in source.options.measured if name in filled), filled[0])
    source.options.applied.add(section)
    table, meta = sections[section], dict(grid.text(np.flatnonzero(keys == "MTD"), [1, 2]))
    columns = table.find(_ABUNDANCE)
    assays = [f"assay[{plain(table.names[column]).removeprefix('abundanceassay')}]" for column in columns]
    peaks = features_in_rows(table, columns, "sm[lf]id", ids=_sample_ids(meta, assays), skip=[0])
    peaks.samples = typed(_samples(meta, assays).set_axis(peaks.samples.index), grid)
    peaks.features = peaks.features.loc[:, ~peaks.features.columns.duplicated()]
    if section == "SML":
        peaks.features = _molecules(peaks.features, table, sections.get("SMF"))
    peaks.declare_units(meta.get(_UNITS[section], ""))
    peaks.polarity = " ".join({value for key, value in meta.items() if "-scan_polarity" in key})
    return peaks


def _molecules(features: pd.DataFrame, summary: TextTable, ions: TextTable | None) -> pd.DataFrame:
    """The summary's rows under their names, each with the m/z and time of its first feature."""
    if ions is not None and "SMF_ID_REFS" in features:
        text = ions.frame(ions.find("smfid|expmasstocharge|retentiontimeinseconds"))
        places = annotations(text.set_index(text.columns[0]), ions.grid)
        first = [refs.partition("|")[0].strip() for refs in summary.column(summary.find("smfidrefs")[0])]
        features = pd.concat(
            [features, places[~places.index.duplicated()].reindex(first).set_axis(features.index)], axis=1
        )
    if "chemical_name" not in features:
        return features
    return features.set_axis(
        [b if pd.isna(a) else a for a, b in zip(features["chemical_name"], features.index, strict=True)]
    )


def _sample_ids(meta: dict[str, str], assays: list[str]) -> list[str]:
    """The assays' names; or their files', where the names are missing, repeated or only numbers such as "3 assay"."""
    names = [meta.get(assay, "") for assay in assays]
    runs = [meta.get(f"{assay}-ms_run_ref", "").partition("|")[0].strip() for assay in assays]
    files = [without_ending(re.split(r"[\\/]", unquote(meta.get(f"{run}-location", "")))[-1]) for run in runs]
    are_placeholders = all(re.fullmatch(r"(descriptionof)?(\d+assay|assay\d+)|null|", plain(name)) for name in names)
    choices = [files, names] if are_placeholders else [names, files]
    return next((ids for ids in choices if len(set(ids) - {"", "null"}) == len(ids)), assays)


def _samples(meta: dict[str, str], assays: list[str]) -> pd.DataFrame:
    """Each assay's study variables, its sample, and the parameters of both."""
    known: dict[str, dict[str, str]] = {assay: {} for assay in assays}
    parameters: dict[str, dict[str, str]] = {}
    for key, value in meta.items():
        owner, _, field = key.partition("-")
        if field == "assay_refs":
            for factor, level in _levels(meta, owner).items():
                for assay in set(re.findall(r"assay\[\d+\]", value)).intersection(known):
                    known[assay][factor] = " | ".join(filter(None, [known[assay].get(factor), level]))
        elif value.startswith("[") and owner.startswith(("assay[", "sample[")):
            name, setting = _parameter(value)
            field = field.partition("[")[0]
            parameters.setdefault(owner, {}).update({name: setting} if field == "custom" else {field: name})
    for assay, facts in known.items():
        if sample := meta.get(f"{assay}-sample_ref"):
            facts["sample"] = meta.get(sample, sample)
        for name, value in (parameters.get(sample or "", {}) | parameters.get(assay, {})).items():
            facts.setdefault(name, value)
    return pd.DataFrame(list(known.values()), index=assays, dtype=object).fillna("")


def _levels(meta: dict[str, str], variable: str) -> dict[str, str]:
    """The factors of which a study variable is a level: by its group, a name such as "diet:chow", or its own list."""
    name = meta.get(variable, variable)
    if name.startswith("["):
        name = _parameter(name)[1] or _parameter(name)[0]
    groups = [
        key.partition("-")[0] for key, refs in meta.items() if key.endswith("-study_variable_refs") and variable in refs
    ]
    groups += [meta[key] for key in (f"{variable}-group_ref", f"{variable}-group_refs") if key in meta]
    if groups:
        title = meta.get(groups[0], groups[0])
        return {_parameter(title)[0] if title.startswith("[") else title: name}
    factor, colon, level = name.partition(":")
    if colon and re.fullmatch(r"[a-zA-Z][\w ]*[a-z]", factor):
        return {factor.strip(): level.strip()}
    factors = map(_parameter, re.findall(r"\[[^]]*\]", meta.get(f"{variable}-factors", "")))
    return {"study_variable": name} | {factor: level for factor, level in factors if level}


def _parameter(text: str) -> tuple[str, str]:
    """The name and value of [vocabulary, accession, name, value]."""
    *_, name, value = ["", *next(csv.reader([text[1:-1]], skipinitialspace=True), [""])]
    return name.strip(), value.strip()
