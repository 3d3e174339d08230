"""`read`: from files to a Study."""

import hashlib
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metabostat.errors import InputError, MetabostatWarning, check_choice, listed
from metabostat.io.files import Worksheet, open_table
from metabostat.io.formats import FORMATS
from metabostat.io.grid import Grid, Notes
from metabostat.io.orientation import ORIENTATIONS
from metabostat.io.peaks import Hints, annotations, with_standard_columns
from metabostat.io.sheets import as_text, indexed, sheet_text, typed
from metabostat.io.vocabulary import is_named
from metabostat.sheet import BATCH_NAMES, RUN_ORDER_NAMES, Injections
from metabostat.study import Study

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
    check_choice("format", format, (None, *FORMATS))
    check_choice("orientation", orientation, (None, *ORIENTATIONS))
    check_choice("decimal", decimal, (None, ".", ","))
    files = _Files(decimal, encoding, None if missing is None else _texts(missing))
    grid = files.open("table", path, sheet)
    side = {"samples": files.side("samples", samples), "features": files.side("features", features)}
    arguments |= {"path" if role == "table" else role: str(file) for role, file in files.paths.items()}
    format = format or next(name for name, known in FORMATS.items() if known.recognise(grid))
    given = side["samples"]
    hints = Hints(given[0] if given else None, orientation, id_column, _texts(metadata), _texts(measured))
    peaks = FORMATS[format].read(grid, hints)
    for role, companion in peaks.companions.items():
        if side[role] is None:
            side[role] = files.side(role, companion)
            files.notes.add(f"{companion.name}, beside the table, was read as the sheet of {role}.")
    table = pd.DataFrame(peaks.values, peaks.samples.index, peaks.features.index, copy=False)
    study = Study(
        table,
        _joined("samples", peaks.samples, side["samples"], files.notes),
        with_standard_columns(_joined("features", peaks.features, side["features"], files.notes)),
        intensity_scale=intensity_scale or peaks.intensity_scale,
        zeros=zeros,
        qc=qc,
        blanks=blanks,
        batch=batch,
        run_order=run_order,
        notes=files.notes.all,
        source={"format": format, "arguments": arguments, "files": files.checksums()},
    )
    for doubt in files.notes.doubts:
        warnings.warn(doubt, MetabostatWarning, stacklevel=2)
    return study


_Side = tuple[pd.DataFrame, Grid | None]
"""A sheet with its IDs in a column: text and the file that it came from, or a user's DataFrame."""


class _Files:
    """Opens the files of one study in one way, and remembers them."""

    def __init__(self, decimal: str | None, encoding: str | None, missing: list[str] | None) -> None:
        self.decimal, self.encoding, self.missing = decimal, encoding, missing
        self.notes = Notes()
        self.paths: dict[str, Path] = {}

    def open(self, role: str, path: Location, sheet: str | None = None) -> Grid:
        if not isinstance(path, str | os.PathLike):
            raise InputError(
                f"Expected the path of a file, not {type(path).__name__}. For a DataFrame, use ms.Study(table, sheet)."
            )
        self.paths[role] = Path(os.path.abspath(Path(path).expanduser()))
        file = open_table(self.paths[role], sheet, self.encoding)
        if isinstance(file, Worksheet) and sheet is None and len(file.tables) > 1:
            file = open_table(self.paths[role], choose_sheet(file, role))
            self.notes.add(f"The {role} came from {file.name}.")
        return Grid(file, self.notes, self.decimal, self.missing)

    def side(self, role: str, given: Location | pd.DataFrame | None) -> _Side | None:
        if given is None:
            return None
        if isinstance(given, pd.DataFrame):
            counts_rows = given.index.name is None and pd.api.types.is_integer_dtype(given.index)
            ids = given.index.to_frame(index=False).iloc[:, :1].set_axis(["" if counts_rows else "id"], axis=1)
            parts = [given.reset_index(drop=True), ids] if counts_rows else [ids, given.reset_index(drop=True)]
            return pd.concat(parts, axis=1), None
        grid = self.open(role, given)
        return sheet_text(grid), grid

    def checksums(self) -> list[dict[str, str]]:
        return [{"role": role, "path": str(path), "sha256": _sha256(path)} for role, path in self.paths.items()]


_SHEET_NAMES = {
    "table": r"data(matrix)?|intensit(y|ies)|peaktable|compounds|(peak)?areas?",
    "samples": r"samples?(sheet|list|info|metadata)?|meta(data)?|design",
    "features": r"(feature|variable|peak|metabolite)s?(info|metadata)?|annotations?",
}


def choose_sheet(book: Worksheet, role: str) -> str:
    """The worksheet whose name suits the role, or else the first."""
    return next((name for name in book.tables if is_named(name, _SHEET_NAMES[role])), book.sheet)


def _joined(role: str, own: pd.DataFrame, side: _Side | None, notes: Notes) -> pd.DataFrame:
    """What the table says about its samples or features, together with what a sheet says."""
    if side is None:
        return own
    frame, grid = side
    what = "sample sheet" if role == "samples" else "feature sheet"
    sheet = indexed(frame, list(own.index), what, notes)
    if grid is None:
        sheet = sheet.drop(columns=["", "id"] if "id" not in frame.columns[1:] else [""], errors="ignore")
    else:
        sheet = typed(sheet, grid) if role == "samples" else annotations(sheet, grid)
    if role == "features":
        sheet = _by_occurrence(sheet).reindex(_by_occurrence(own).index).set_axis(own.index)
        return pd.concat([sheet, own.drop(columns=sheet.columns, errors="ignore")], axis=1)
    if own.empty or not (own.index.is_unique and sheet.index.is_unique and sheet.columns.is_unique):
        return sheet
    if len(unlisted := own.index.difference(sheet.index)):
        notes.add(f"In the table but not in the sample sheet: {listed(unlisted, 20)}.", doubt=True)
    return pd.concat([sheet, _not_in(sheet, own, notes)], axis=1)


def _by_occurrence(frame: pd.DataFrame) -> pd.DataFrame:
    """Index the second "citrate" as ("citrate", 1), so that repeated names pair up in order."""
    return frame.set_index(frame.groupby(level=0).cumcount().to_numpy(), append=True)


def _not_in(sheet: pd.DataFrame, own: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    """The table's own sample columns. Those that the sheet gives differently are renamed, so the sheet wins."""
    shared = own.index.intersection(sheet.index)
    same = [
        name for name in own if name in sheet and as_text(own.loc[shared, name]) == as_text(sheet.loc[shared, name])
    ]
    roles = [pattern for pattern in (BATCH_NAMES, RUN_ORDER_NAMES) if any(is_named(str(n), pattern) for n in sheet)]
    own = own.drop(columns=same)
    rivals = [name for name in own if name in sheet or any(is_named(name, pattern) for pattern in roles)]
    if rivals:
        notes.add(f'The sample sheet overrides the table\'s {listed(rivals)}, kept with " (table)" added.', doubt=True)
    return own.rename(columns={name: f"{name} (table)" for name in rivals})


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
