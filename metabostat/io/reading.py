"""`read`: from files to a Study."""

import hashlib
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, MetabostatWarning, check_choice, listed
from metabostat.core.paths import user_path
from metabostat.core.sheet import Injections
from metabostat.core.study import Study
from metabostat.io.companions import companion, table_for, worksheet_for
from metabostat.io.files import Worksheet, open_table
from metabostat.io.formats import FORMATS
from metabostat.io.grid import Grid, Notes
from metabostat.io.joining import Sheet, join_features, join_samples
from metabostat.io.orientation import ORIENTATIONS
from metabostat.io.peaks import Hints, with_standard_columns
from metabostat.io.sheets import sheet_text

Location = str | os.PathLike[str]


def read(
    path: Location,
    samples: Location | pd.DataFrame | None = None,
    *,
    features: Location | pd.DataFrame | None = None,
    format: str | None = None,
    intensity_scale: str | None = None,
    zeros: str = "absent",
    qc: Injections | None = None,
    blanks: Injections | None = None,
    batch: str | bool | None = None,
    run_order: str | bool | None = None,
    orientation: str | None = None,
    id_column: str | None = None,
    metadata: str | Iterable[str] | None = None,
    measured: str | Iterable[str] | None = None,
    missing: str | Iterable[str] | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Study:
    """Read a peak table as its software wrote it.

    What was decided on the way is in `study.notes`, and `study.source` has what is needed to read it again.

    Args:
        path: A CSV, TSV or Excel table, or an export in one of the known formats.
        samples: The sample sheet, as a file or a DataFrame. Its IDs may be in any column.
        features: Feature annotations, likewise.
        format: A key of `metabostat.io.FORMATS`, in place of recognition.
        intensity_scale: "raw", "log2", "log10" or "ln". See `Study` for this and the next five.
        zeros: "absent" or "measured".
        qc: The pooled QCs: IDs, a pattern such as "QC*", or {column: value}.
        blanks: The blank injections, in the same forms.
        batch: The batch column, or False for none.
        run_order: The injection-order column, or False for none.
        orientation: "samples_in_rows" or "samples_in_columns", for a plain table.
        id_column: The column that names the rows of a plain table.
        metadata: Columns or rows of a plain table that hold no intensities, besides those recognised.
        measured: Columns or rows of a plain table that hold intensities, whatever they look like.
        missing: Further cell texts that mark a gap. Once given, "NA" in a column of labels is a gap only if listed.
        decimal: "." or ",", for numbers that leave it open.
        sheet: The worksheet that holds the intensities.
        encoding: The text encoding, if it is not UTF-8, UTF-16 or Windows-1252.

    Raises:
        InputError: If a file is damaged or ambiguous. The message names the place and the option that settles it.
    """
    qc, blanks, metadata, measured, missing = map(_recordable, (qc, blanks, metadata, measured, missing))
    arguments = {name: _recordable(value) for name, value in locals().items()}
    locations = {"path": path, "samples": samples, "features": features}
    arguments |= {name: str(_absolute(at)) for name, at in locations.items() if isinstance(at, str | os.PathLike)}
    check_choice("format", format, (None, *FORMATS))
    check_choice("orientation", orientation, (None, *ORIENTATIONS))
    check_choice("decimal", decimal, (None, ".", ","))
    files = _Files(decimal, encoding, None if missing is None else _texts(missing))
    grid = files.open("table", table_for(_absolute(path)), sheet)
    if grid.file.path != _absolute(path):
        files.notes.add(f"{_absolute(path).name} holds no intensities, so {grid.name} beside it was read.")
    format = format or next(name for name, known in FORMATS.items() if known.recognise(grid))
    sample_sheet = files.sheet("samples", samples, grid, format)
    cells = None if sample_sheet is None else sample_sheet.cells
    peaks = FORMATS[format].read(
        grid, Hints(files.open, cells, orientation, id_column, _texts(metadata), _texts(measured))
    )
    feature_sheet = files.sheet("features", features, grid, format)
    if samples is None:
        sample_sheet = _if_it_fits(sample_sheet, peaks.samples, files.notes)
    if features is None:
        feature_sheet = _if_it_fits(feature_sheet, peaks.features, files.notes)
    if ignored := [name for name in _texts(metadata) if name in peaks.samples.index or name in peaks.features.index]:
        raise InputError(
            f'The {format} format has intensities in {listed(ignored)}. To overrule it, give format="table".'
        )
    del grid  # a byte per cell, better freed before Study makes its copy
    table = pd.DataFrame(peaks.values, peaks.samples.index, peaks.features.index, copy=False)
    study = Study(
        table,
        join_samples(peaks.samples, sample_sheet, files.notes),
        with_standard_columns(join_features(peaks.features, feature_sheet, files.notes)),
        intensity_scale=intensity_scale or peaks.intensity_scale,
        zeros=zeros,
        qc=qc,
        blanks=blanks,
        batch=batch,
        run_order=run_order,
        notes=files.notes.all,
        source={"format": format, "arguments": arguments, "files": files.checksums()},
    )
    study.notes += _unclaimed_controls(study, {"qc": qc, "blanks": blanks})
    for doubt in files.notes.doubts:
        warnings.warn(doubt, MetabostatWarning, stacklevel=2)
    return study


class _Files:
    """Opens the files of one study in one way, and remembers them."""

    def __init__(self, decimal: str | None, encoding: str | None, missing: list[str] | None) -> None:
        self.decimal, self.encoding, self.missing = decimal, encoding, missing
        self.notes = Notes()
        self.opened: list[tuple[str, Path]] = []

    def open(self, role: str, path: Path, sheet: str | None = None) -> Grid:
        file = open_table(path, sheet, self.encoding)
        if isinstance(file, Worksheet) and sheet is None and len(file.tables) > 1:
            named = worksheet_for(role, file)
            file.select(named or file.sheet)
            others = listed(name for name in file.tables if name != file.sheet)
            self.notes.add(f"{file.name} was read as the {role}. Its other sheets are {others}.", doubt=named is None)
        self.opened.append((role, path))
        return Grid(file, self.notes, self.decimal, self.missing)

    def sheet(self, role: str, given: Location | pd.DataFrame | None, table: Grid, format: str) -> Sheet | None:
        """The sheet that the user gave, or else the one that the table's format keeps with it."""
        if isinstance(given, pd.DataFrame):
            return Sheet.of_frame(given)
        place = (_absolute(given), None) if given is not None else companion(role, table, format)
        if place is None:
            return None
        grid = self.open(role, *place)
        return Sheet(sheet_text(grid), grid)

    def checksums(self) -> list[dict[str, str]]:
        return [{"role": role, "path": str(path), "sha256": _sha256(path)} for role, path in dict.fromkeys(self.opened)]


def _if_it_fits(sheet: Sheet | None, own: pd.DataFrame, notes: Notes) -> Sheet | None:
    """A sheet that was only found beside the table may belong to another."""
    if sheet is None or sheet.grid is None:
        return sheet
    if sheet.fits(own):
        notes.add(f"{sheet.grid.name} came with the table and was joined to it.")
        return sheet
    notes.add(f"{sheet.grid.name} came with the table but shares no ID with it, so it was not used.", doubt=True)
    return None


def _unclaimed_controls(study: Study, given: dict[str, Injections | None]) -> tuple[str, ...]:
    """Notes on samples whose IDs say QC or blank although nothing else does."""
    ids = study.roles.index[study.roles == "sample"]
    return tuple(
        f"{listed(alike, 3)} count as study samples. If they are not, name them with {option}=."
        for option, word in (("qc", "qc"), ("blanks", "blank"))
        if given[option] is None and len(alike := ids[ids.str.contains(f"(?i)(?:^|[^a-z]){word}(?:$|[^a-z])")])
    )


def _absolute(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"Expected the path of a file, not {type(path).__name__}. For a DataFrame, use ms.Study(table, sheet)."
        )
    return Path(os.path.abspath(user_path(path)))


def _texts(given: Any) -> list[str]:
    return [] if given is None else list(map(str, given if isinstance(given, list) else [given]))


def _recordable(value: Any) -> Any:
    """An argument as JSON can hold it. A DataFrame cannot be, so it is only named."""
    if isinstance(value, pd.DataFrame):
        return "<DataFrame>"
    if isinstance(value, Mapping):
        return {str(key): _recordable(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_recordable(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
