"""From files to a Study, or to a small DataFrame."""

import os
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, MetabostatWarning, check_choice, check_count, listed
from metabostat.core.paths import Location, checksum, user_path
from metabostat.core.sheet import Injections
from metabostat.core.study import Study
from metabostat.io.cells import tidy as tidy_text
from metabostat.io.columns import tidy_sheet, typed
from metabostat.io.formats import FORMATS
from metabostat.io.formats.metabolon import with_platform_batches
from metabostat.io.joining import MetadataSheet, as_text, join_features, join_samples
from metabostat.io.options import Notes, Options
from metabostat.io.peaks import Peaks, with_polarity, with_standard_columns
from metabostat.io.plain.layout import CELL_RANGE
from metabostat.io.plain.orientation import ORIENTATIONS
from metabostat.io.source import Source


def read(
    path: Location,
    samples: Location | pd.DataFrame | None = None,
    *,
    features: Location | pd.DataFrame | None = None,
    format: str | None = None,
    intensity_scale: str | None = None,
    zeros: str | None = None,
    qc: Injections | bool | None = None,
    blanks: Injections | bool | None = None,
    batch: str | bool | None = None,
    run_order: str | bool | None = None,
    header: int | None = None,
    start: str | None = None,
    orientation: str | None = None,
    id_column: str | None = None,
    metadata: str | Iterable[str] | None = None,
    measured: str | Iterable[str] | None = None,
    missing: str | float | Iterable[str | float] | None = None,
    below_limit: str | None = None,
    decimal: str | None = None,
    delimiter: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    tidy: bool = True,
) -> Study:
    r"""Read a peak table as its software wrote it.

    Args:
        path: A text table, which may be compressed; a workbook; a Parquet, .rds or .rda file; or a known export.
        samples: The sample sheet, as a file or a DataFrame. Its IDs may be in any column.
        features: Feature annotations, likewise.
        format: A key of `metabostat.io.FORMATS`, in place of recognition.
        intensity_scale: "raw", "log2", "log10" or "ln". See `Study` for this and the next five.
        zeros: "absent" or "measured".
        qc: The pooled QCs: IDs, a pattern such as "QC*", or {column: value}.
        blanks: The blank injections, in the same forms.
        batch: The batch column, or False for none.
        run_order: The injection-order column, or False for none.
        header: The row of names, numbered as a spreadsheet shows it. This or `start` makes any file a plain table.
        start: The first cell of intensities, such as "D6", or their range, "D6:K90". All else is then metadata.
        orientation: "samples_in_rows" or "samples_in_columns", for a plain table.
        id_column: The column that names the samples or the features, in place of the usual one.
        metadata: Columns or rows that hold no intensities, besides those recognised.
        measured: Columns or rows that hold intensities, whatever they look like. Where a file has several
            quantities for each peak, such as "Area" and "Height", the one to read.
        missing: Further texts or numbers that mark a gap. Once given, "NA" among labels is a gap only if listed.
        below_limit: "gap" or "keep", for numbers that the file puts below their limit of detection.
        decimal: "." or ",", for numbers that leave it open.
        delimiter: The character between the table's cells. Left out, it is detected.
        sheet: The worksheet or R object that holds the intensities, by name or by position from 0.
        encoding: The text encoding, if it is not UTF-8, UTF-16 or Windows-1252.
        tidy: Whether to read "Control" and "control" as one level, to read dates and numbers with a unit as
            quantities, and to add the features' `polarity`.

    Returns:
        The study. What was decided on the way is in its `notes`, and its `source` has what is needed to read it again.

    Raises:
        InputError: If a file is damaged or ambiguous. The message names the place and the option that settles it.

    Examples:
        >>> import pathlib, tempfile
        >>> import metabostat as ms
        >>> path = pathlib.Path(tempfile.mkdtemp(), "peaks.csv")
        >>> _ = path.write_text("sample,group,age,alanine,citrate\nS1,case,34 y,1520,20400\nS2,control,51 y,980,<LOD\n")
        >>> study = ms.read(path)
        >>> study.intensities.loc["S2"].tolist(), study.samples["age"].tolist()
        ([980.0, nan], [34.0, 51.0])
    """
    qc, blanks, metadata, measured, missing = map(_recordable, (qc, blanks, metadata, measured, missing))
    arguments = {name: _recordable(value) for name, value in locals().items()}
    locations = {"path": path, "samples": samples, "features": features}
    arguments |= {name: str(_absolute(at)) for name, at in locations.items() if isinstance(at, str | os.PathLike)}
    notes = Notes()
    source = Source(_absolute(path), _options(arguments), notes)
    peaks, origin = _read_peaks(source, {"samples": samples, "features": features})
    sample_sheet = join_samples(peaks.samples, source.sheets.get("samples"), notes)
    feature_sheet = with_standard_columns(join_features(peaks.features, source.sheets.get("features"), notes))
    del source  # it holds every cell of the file, and Study is about to copy the intensities
    if tidy and not peaks.is_tidy:
        sample_sheet, feature_sheet = tidy_sheet(sample_sheet, notes), with_polarity(feature_sheet, peaks.polarity)
    if batch is None and not (peaks.is_tidy or peaks.batch_corrected):
        sample_sheet, feature_sheet, column = with_platform_batches(sample_sheet, feature_sheet, notes)
        peaks.settings.setdefault("batch", column)
    given = {name: arguments[name] for name in ("intensity_scale", "zeros", "qc", "blanks", "batch", "run_order")}
    study = Study(
        pd.DataFrame(peaks.values, peaks.samples.index, peaks.features.index, copy=False),
        sample_sheet,
        feature_sheet,
        **(peaks.settings | {name: value for name, value in given.items() if value is not None}),
        notes=notes.all,
        source=origin | {"arguments": arguments},
    )
    study.notes += _unclaimed_controls(study, {"qc": qc, "blanks": blanks})
    for doubt in notes.doubts:
        warnings.warn(doubt, MetabostatWarning, stacklevel=2)
    return study


def _options(arguments: dict[str, Any]) -> Options:
    check_choice("format", arguments["format"], (None, *FORMATS))
    check_choice("orientation", arguments["orientation"], (None, *ORIENTATIONS))
    check_choice("decimal", arguments["decimal"], (None, ".", ","))
    check_choice("below_limit", arguments["below_limit"], (None, "gap", "keep"))
    check_choice("tidy", arguments["tidy"], (True, False))
    given = {field.name: arguments[field.name] for field in fields(Options) if field.name in arguments}
    given |= {name: _texts(given[name]) for name in ("metadata", "measured", "missing") if given[name] is not None}
    if given["header"] is not None:
        check_count("header", given["header"], 1)
    if (start := given["start"]) is not None:
        given["start"] = str(start).upper().replace("$", "").replace(" ", "")
        if not CELL_RANGE.fullmatch(given["start"]):
            raise InputError(f'start={start!r} must be a cell such as "D6", or a range such as "D6:K90".')
    if given["header"] is not None or start is not None:
        if (format := given["format"]) not in (None, "table"):
            raise InputError(
                f'header= and start= describe a plain table. Leave them out, or leave out format="{format}".'
            )
        given["format"] = "table"
    if (delimiter := given["delimiter"]) in ("tab", r"\t"):
        given["delimiter"] = "\t"
    elif delimiter is not None and not re.fullmatch(r'[^\w"\r\n]', str(delimiter)):
        raise InputError(f'delimiter={delimiter!r} must be one character, such as ";" or " ", or the word "tab".')
    return Options(**{name: value for name, value in given.items() if value is not None})


def _read_peaks(source: Source, sheets: dict[str, Location | pd.DataFrame | None]) -> tuple[Peaks, dict[str, object]]:
    """The table, and a record of its format and files. The sheets are left in `source`."""
    asked = source.options.format
    found = ((name, grids) for name in ([asked] if asked else FORMATS) if (grids := FORMATS[name].find(source)))
    format, grids = next(found, ("table", []))
    if asked and not grids:
        raise InputError(f'{source.path.name} lacks the marks of format="{asked}". Leave that out to recognise it.')
    for role, given in sheets.items():
        if isinstance(given, pd.DataFrame):
            source.sheets[role] = MetadataSheet.of_frame(given)
        elif given is not None:
            source.sheets[role] = MetadataSheet.of_grid(source.open(role, _absolute(given)))
    peaks = FORMATS[format].read(source, source.choose(grids))
    _apply_id_column(peaks, source)
    _require_options_used(peaks, source, format)
    files = dict.fromkeys([("table", source.path), *sorted(source.companions, key=lambda file: file[0], reverse=True)])
    checksums = [{"role": role, "path": str(path), "sha256": checksum(path)} for role, path in files]
    return peaks, {"format": format, "files": checksums}


def _apply_id_column(peaks: Peaks, source: Source) -> None:
    """Name the samples or features as `id_column` asks, where the format named them in its own way."""
    name = source.options.id_column
    if name is None or name in source.options.applied or name == peaks.samples.index.name:
        return
    sheet = next((sheet for sheet in (peaks.samples, peaks.features) if name in sheet), None)
    if sheet is None:
        raise InputError(
            f'{source.path.name} has no column "{name}". It has {listed([*peaks.samples, *peaks.features])}.'
        )
    sheet.index = [new or old for new, old in zip(as_text(sheet[name]), sheet.index, strict=True)]


def _require_options_used(peaks: Peaks, source: Source, format: str) -> None:
    """Refuse an option that had no effect on this file."""
    options, file = source.options, f"{source.path.name}, read as {format},"
    overrule = 'To overrule the format, give format="table", or header= and start=.'
    names = peaks.samples.index.append(peaks.features.index) if options.metadata or options.measured else pd.Index([])
    if refused := [name for name in options.metadata if name in names]:
        raise InputError(f"{file} has intensities in {listed(refused)}. {overrule}")
    described = {*peaks.samples, *peaks.features, *options.applied}
    if not described.issuperset(options.metadata):
        described.update(tidy_text(cell) for grid in source.candidates() for _, cells in grid.top for cell in cells)
    if unknown := [name for name in options.metadata if name not in described]:
        raise InputError(f"{file} has no column or row called {listed(unknown)}. Check the spelling.")
    if unread := [name for name in options.measured if name not in options.applied and name not in names]:
        raise InputError(f"{file} has no intensities called {listed(unread)}. {overrule}")
    if options.orientation not in (None, peaks.orientation):
        raise InputError(f'{file} does not have orientation="{options.orientation}". {overrule}')
    if options.below_limit is not None and "below_limit" not in peaks.features:
        raise InputError(f"{file} flags no values as below their limit, so leave below_limit= out.")
    if not source.is_text:
        has_text_sheet = any(path != source.path for _, path in source.companions)
        if options.delimiter is not None or (options.encoding is not None and not has_text_sheet):
            raise InputError(f"{file} is not a text file, so leave delimiter= and encoding= out.")


def _unclaimed_controls(study: Study, given: dict[str, object]) -> tuple[str, ...]:
    """Notes on samples whose IDs say QC or blank although nothing else does."""
    ids = study.roles.index[study.roles.to_numpy() == "sample"].tolist()
    return tuple(
        f"{listed(alike, 3)} count as study samples. If they are not, name them with {option}=."
        for option, word in (("qc", "qc"), ("qc", "pool"), ("blanks", "blank"))
        if given[option] is None and (alike := _with_word(ids, word))
    )


def _with_word(names: list[str], word: str) -> list[str]:
    return [name for name in names if word in name.lower() and re.search(f"(?i)(?<![a-z]){word}(?![a-z])", name)]


def _absolute(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"Expected the path of a file, not {type(path).__name__}. For a DataFrame, use ms.Study(table, sheet)."
        )
    return Path(os.path.abspath(user_path(path)))


def _texts(given: object) -> list[str]:
    return [] if given is None else list(map(str, given if isinstance(given, list) else [given]))


def _recordable(value: object) -> Any:
    """An argument as JSON can hold it. A DataFrame cannot be, so it is only named."""
    if isinstance(value, pd.DataFrame):
        return "<DataFrame>"
    if isinstance(value, Mapping):
        return {str(key): _recordable(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_recordable(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def read_sheet(
    path: Location,
    *,
    sheet: str | int | None = None,
    decimal: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a small table, such as a sample sheet or a compound list, from any kind of file that `read` opens.

    Args:
        path: The file.
        sheet: The worksheet, by name or by position from 0. Left out, it is the largest.
        decimal: "." or ",", for files that leave it open.
        delimiter: The character between cells. Left out, it is detected.
        encoding: The text encoding, if it is not UTF-8, UTF-16 or Windows-1252.

    Returns:
        The table, with no column as its index. Columns of numbers are numeric; codes such as 007 stay text.

    Examples:
        >>> import pathlib, tempfile
        >>> path = pathlib.Path(tempfile.mkdtemp(), "compounds.csv")
        >>> _ = path.write_text("name;code;mass\\nurea;007;60,0324\\ntaurine;010;125,0147\\n")
        >>> from metabostat.io import read_sheet
        >>> read_sheet(path).iloc[0].to_dict()
        {'name': 'urea', 'code': '007', 'mass': 60.0324}
    """
    options = Options(sheet=sheet, decimal=decimal, delimiter=delimiter, encoding=encoding)
    source = Source(user_path(path), options, Notes())
    grid = source.choose(source.candidates())
    return typed(MetadataSheet.of_grid(grid).cells, grid)
