"""The Metabolomics Workbench's mwTab, as text or JSON: MS, NMR or binned NMR data, with factors and metabolites."""

import json
import re
from dataclasses import dataclass

import pandas as pd

from metabostat.core.aligning import distinct, rows_named
from metabostat.core.errors import InputError, listed
from metabostat.io.books import RowsFile
from metabostat.io.columns import annotations, typed
from metabostat.io.exports import features_in_rows
from metabostat.io.files import Row, TextFile
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_DATA = r"(?!EXTENDED)\w*(METABOLITE|BINNED)_DATA"


@dataclass(frozen=True)
class _Analysis:
    """The parts of a file. Both tables have a header, and the metabolite in their first column."""

    data: list[Row]
    metabolites: list[Row]
    samples: dict[str, dict[str, str]]
    items: dict[str, str]


def find(source: Source) -> list[Grid]:
    mark = re.compile(r'^\W*#METABOLOMICS WORKBENCH|"METABOLOMICS WORKBENCH"\s*:', re.MULTILINE)
    return [grid for grid in source.parts if mark.search(grid.file.opening)]


def read(source: Source, grid: Grid) -> Peaks:
    file = TextFile(source.path, source.options.encoding, source.options.delimiter or "\t", quoted=False)
    analysis = _from_json(file) if file.opening.lstrip().startswith("{") else _from_text(file)
    data = analysis.data if len(analysis.data) > 1 else _results_file(source, analysis)
    table = _table(source, "data", [row for row in data if row[1][:1] != ["Factors"]])
    peaks = features_in_rows(table, [column for column in table.columns[1:] if table.names[column]], None, skip=[0])
    names = table.column(0)
    peaks.features.index = names
    if unlisted := [name for name in peaks.samples.index if name not in analysis.samples]:
        source.notes.add(f"{source.path.name} gives no SUBJECT_SAMPLE_FACTORS for {listed(unlisted)}.", doubt=True)
    text = pd.DataFrame(
        [analysis.samples.get(name, {}) for name in peaks.samples.index], peaks.samples.index, dtype=object
    )
    peaks.samples = typed(text.fillna(""), table.grid)
    if len(analysis.metabolites) > 1:
        metabolites = _table(source, "metabolites", analysis.metabolites)
        sheet = annotations(metabolites.frame(), metabolites.grid).set_axis(_keys(metabolites.column(0)))
        peaks.features = rows_named(sheet, pd.Index(_keys(names))).set_axis(names)
    if units := analysis.items.get("UNITS"):
        source.notes.add(f'The file gives its units as "{units}".')
        peaks.declare_units(units)
    peaks.polarity = analysis.items.get("ION_MODE", "")
    return peaks


def _keys(names: list[str]) -> list[str]:
    """The two tables punctuate a name differently: "1_3-x" in one is "1,3-x" in the other."""
    return [name.replace(",", "_").casefold() for name in names]


def _table(source: Source, part: str, rows: list[Row]) -> TextTable:
    cells = dict(rows)
    file = RowsFile(f"{source.path.name} ({part})", lambda: (cells.get(line, []) for line in range(1, max(cells) + 1)))
    grid = Grid(file, source.options, source.notes)
    return TextTable(grid, 0, range(1, len(grid.kinds)), ragged=True)


def _from_text(file: TextFile) -> _Analysis:
    rows = [(line, cells) for line, cells in file.rows() if cells]
    samples, items = {}, {}
    for _, cells in rows:
        key, subject, sample, factors, extras = [cell.strip() for cell in [*cells, "", "", "", ""][:5]]
        if key == "SUBJECT_SAMPLE_FACTORS":
            pairs = [item.partition(":") for item in factors.split("|")] + [
                item.partition("=") for item in extras.split(";")
            ]
            samples[sample] = _sample(subject, [(name, value) for name, sign, value in pairs if sign])
        elif ":" in key:
            items[key.rpartition(":")[2]] = subject
    return _Analysis(_block(file, rows, _DATA), _block(file, rows, "METABOLITES"), samples, items)


def _block(file: TextFile, rows: list[Row], name: str) -> list[Row]:
    """The rows between NAME_START and NAME_END."""
    keys = [cells[0].strip() for _, cells in rows]
    start = next((at for at, key in enumerate(keys) if re.fullmatch(f"{name}_START", key)), None)
    if start is None:
        return []
    if (end := keys[start].replace("_START", "_END")) not in keys[start:]:
        raise InputError(f"{file.name} has {keys[start]} but no {end}. The file is cut short; download it again.")
    return rows[start + 1 : keys.index(end, start)]


def _from_json(file: TextFile) -> _Analysis:
    with file.open() as text:
        try:
            content = json.load(text, object_pairs_hook=_with_every_key, strict=False)
        except json.JSONDecodeError as error:
            raise InputError(f"{file.name} is damaged or cut short ({error}). Download it again.") from None
    section: dict = next((value for name, value in content.items() if re.fullmatch(_DATA, name)), {})
    samples = {
        str(sample.get("Sample ID")): _sample(
            str(sample.get("Subject ID", "")),
            [pair for part in ("Factors", "Additional sample data") for pair in (sample.get(part) or {}).items()],
        )
        for sample in content.get("SUBJECT_SAMPLE_FACTORS", [])
    }
    items = {key: str(value) for name in ("MS", "NM") for key, value in content.get(name, {}).items()}
    items["UNITS"] = section.get("Units", "")
    return _Analysis(_rows(section.get("Data", [])), _rows(section.get("Metabolites", [])), samples, items)


def _with_every_key(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """A sample's name may occur twice in one row, which a plain dict would hide."""
    return dict(zip(distinct([key for key, _ in pairs]), (value for _, value in pairs), strict=True))


def _rows(records: list[dict[str, str]]) -> list[Row]:
    keys = list(dict.fromkeys(key for record in records for key in record))
    labels = [key for key in keys if key in ("Metabolite", "Bin range(ppm)")]
    header = [*labels[:1], *(key for key in keys if key not in labels)]
    return list(enumerate([header, *([record.get(key, "") for key in header] for record in records)], 1))


def _sample(subject: str, pairs: list[tuple[str, object]]) -> dict[str, str]:
    known = {name.strip(): str(value).strip() for name, value in pairs}
    return ({} if subject in ("-", "") else {"Subject": subject}) | {k: "" if v == "-" else v for k, v in known.items()}


def _results_file(source: Source, analysis: _Analysis) -> list[Row]:
    """An untargeted study keeps its intensities in a file of their own."""
    said = next((value for key, value in analysis.items.items() if key.endswith("RESULTS_FILE")), "")
    name = re.search(r"[\w.-]+\.(txt|tsv)", said)
    if name is None or not (path := source.path.with_name(name[0])).is_file():
        raise InputError(
            f"{source.path.name} has no metabolite data. An untargeted study keeps its intensities in a results file: "
            f"put {name[0] if name else 'that file'} beside it, or read that file."
        )
    source.companions.append(("table", path))
    return list(TextFile(path, source.options.encoding, "\t", quoted=False).rows())
