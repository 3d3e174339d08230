"""Metabolon's client data tables: the newer workbook of separate sheets, and the older one of stepped sheets."""

import re

import numpy as np
import pandas as pd

from metabostat.core import blocks
from metabostat.core.errors import listed
from metabostat.core.run_columns import BATCH_NAMES
from metabostat.core.sheet import plain
from metabostat.io.columns import typed
from metabostat.io.formats.stepped import find_step, read_stepped
from metabostat.io.grid import Grid
from metabostat.io.joining import MetadataSheet, join_features, join_samples
from metabostat.io.options import Notes
from metabostat.io.peaks import Peaks
from metabostat.io.source import AS_MEASURED, Source
from metabostat.io.table import TextTable
from metabostat.io.vocabulary import is_named

_ANNOTATION = "chemicalannotations?"
_OLD_HEADER = ("biochemical(name)?|compid", "(super|sub)?pathway|platform")
_ALL_BATCHES = "platform batches"


def _stepped(source: Source) -> list[Grid]:
    return [grid for grid in source.with_header(*_OLD_HEADER) if find_step(grid, grid.find_row(*_OLD_HEADER))]


def _by_sample(source: Source) -> list[Grid]:
    if source.part(_ANNOTATION) is None:
        return []
    return [
        grid for grid in source.with_header("(parent)?sample(name|id)") if grid is not source.part(r"samplemeta\w*")
    ]


def find(source: Source) -> list[Grid]:
    return sorted(_by_sample(source) or _stepped(source), key=_processing)


def read(source: Source, grid: Grid) -> Peaks:
    peaks = _read_sheets(source, grid) if _by_sample(source) else _read_stepped(grid)
    peaks.samples = peaks.samples.dropna(axis=1, how="all")
    peaks.batch_corrected = re.search(r"(?i)norm|scaled|imp|\blog", grid.file.title) is not None
    if re.search(r"(?i)\blog", grid.file.title):
        peaks.settings["intensity_scale"] = "ln"
    else:
        peaks.declare_raw()
    return peaks


def with_platform_batches(
    samples: pd.DataFrame, features: pd.DataFrame, notes: Notes
) -> tuple[pd.DataFrame, pd.DataFrame, str | None]:
    """Both sheets with each platform as a block, and the column of batches for the study as a whole.

    Each platform is run in its own batches, which a sample column named after it holds, such as "POS EARLY".
    A platform without such a column takes the run day. Sheets without platforms or batches stay as they are.
    """
    platform = next((column for name, column in features.items() if plain(name) == "platform"), None)
    if platform is None or blocks.block_names(features) is not None:
        return samples, features, None
    columns = {
        _platform_key(name): str(name) for name, column in samples.items() if 1 < column.nunique() <= len(column) / 2
    }
    run_day = next((name for name in columns.values() if is_named(name, r"runday\d*")), None)
    names = platform.astype(object).fillna("no platform").astype(str)
    own = {name: columns[key] for name in names.unique() if (key := _platform_key(name)) and key in columns}
    if not own:
        has_batch = any(is_named(name, BATCH_NAMES) for name in columns.values())
        return samples, features, None if has_batch else run_day
    sources = {name: column for name in names.unique() if (column := own.get(name, run_day))}
    batches = {name: samples[column] for name, column in sources.items()}
    samples = samples.drop(columns=list(own.values()))
    blocks.write_batches(samples, batches, _ALL_BATCHES)
    notes.add(
        f"Each platform is a block, with its own batches from {listed(dict.fromkeys(sources.values()))}. "
        "To read one table without them, give batch=False."
    )
    return samples, blocks.as_blocks(features, names), _ALL_BATCHES


def _platform_key(name: object) -> str:
    """One spelling for "LC/MS Pos Early", "POS EARLY" and "RUN_DAY_POS_EARLY"."""
    return re.sub(r"lcms|runday|batch|(?<=pos)itive|(?<=neg)ative", "", plain(name)) or plain(name)


def _processing(grid: Grid) -> int:
    """How far a sheet is from the areas as measured: 0 for those, then normalised, imputed and logged."""
    title = grid.file.title
    if is_named(title, AS_MEASURED):
        return 0
    return 1 + bool(re.search("(?i)imp", title)) + 2 * bool(re.search(r"(?i)\blog", title))


def _read_sheets(source: Source, grid: Grid) -> Peaks:
    table = TextTable(grid, grid.find_row("(parent)?sample(name|id)"))
    label = table.find("(parent)?sample(name|id)")[0]
    chemicals = MetadataSheet.of_grid(source.part(_ANNOTATION) or grid)
    listed_ids = set(chemicals.best_matches(table.names)[0][1].values())
    data = [at for at in table.columns.tolist() if table.names[at] in listed_ids or table.names[at].isdigit()]
    facts = table.frame(np.setdiff1d(table.columns, [label, *data])).set_axis(table.column(label))
    samples = typed(facts, grid)
    if (meta := source.part(r"samplemeta\w*")) is not None:
        samples = join_samples(samples, MetadataSheet.of_grid(meta), source.notes).reindex(samples.index)
    features = join_features(pd.DataFrame(index=[table.names[column] for column in data]), chemicals, source.notes)
    return Peaks(grid.numbers(table.rows, data), samples.rename_axis(table.names[label]), features)


def _read_stepped(grid: Grid) -> Peaks:
    header = grid.find_row(*_OLD_HEADER)
    table, step = TextTable(grid, header), find_step(grid, header) or 0
    # The corner cell heads both its row and its column, as in "Group   HMDB".
    heading, _, table.names[step] = table.names[step].rpartition(" ")
    for column in table.find("mass"):
        table.names[column] = "m/z"  # that of the ion which was quantified
    name = "biochemical(name)?" if table.find("biochemical(name)?") else "(metabolite|comp)id"
    return read_stepped(table, step, name, ids="(parent)?samplename", heading=heading or "Group")
