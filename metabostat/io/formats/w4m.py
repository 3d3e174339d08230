"""Workflow4Metabolomics: a dataMatrix with samples in columns, a sampleMetadata and a variableMetadata."""

import re
from pathlib import Path

from metabostat.core.sheet import plain
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.plain.reader import read_plain
from metabostat.io.source import Source

_MARKS = {"table": "datamatrix", "samples": "samplemetadata", "features": "variablemetadata"}


def find(source: Source) -> list[Grid]:
    """The files have no mark but their names, so a dataMatrix needs its sampleMetadata beside it."""
    if table := _table_of(source.path):
        source.turn_to(table)
    grids = source.candidates()
    is_table = _MARKS["table"] in plain(source.path.name) and _files(source.path, "samples")
    return grids if table or is_table or source.options.format or source.part(_MARKS["table"]) in grids[:1] else []


def read(source: Source, grid: Grid) -> Peaks:
    source.join_parts(grid)
    for role in ("samples", "features"):
        if partner := _partner(source.path, "table", role):
            source.join_file(role, partner)
    return read_plain(source, grid, usually_in_rows=False)


def _table_of(path: Path) -> Path | None:
    """The dataMatrix that goes with a file of metadata."""
    roles = [role for role in ("samples", "features") if _MARKS[role] in plain(path.name)]
    return _partner(path, roles[0], "table") if roles else None


def _files(path: Path, role: str) -> list[Path]:
    return sorted(file for file in path.parent.iterdir() if _MARKS[role] in plain(file.name) and file.is_file())


def _partner(path: Path, own: str, role: str) -> Path | None:
    """The file of this role that goes with a W4M file: the one named alike, or else the only one in the folder."""

    def stem(file: Path, part: str) -> str:
        return re.sub(r"^galaxy\d+", "", plain(file.stem)).replace(_MARKS[part], "")

    files = _files(path, role)
    alike = [file for file in files if stem(file, role) == stem(path, own)]
    files = alike or (files if len(_files(path, own)) == 1 else [])
    return files[0] if len(files) == 1 else None
