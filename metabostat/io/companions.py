"""Studies that come as several files or worksheets: W4M, MetaboLights and workbooks."""

import re
from dataclasses import replace
from pathlib import Path

from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import plain
from metabostat.io.files import Worksheet
from metabostat.io.grid import Grid
from metabostat.io.peaks import Hints, Peaks
from metabostat.io.plain import read_table
from metabostat.io.sheets import match_ids
from metabostat.io.table import Table
from metabostat.io.vocabulary import is_named

_W4M = {"table": "datamatrix", "samples": "samplemetadata", "features": "variablemetadata"}
_WORKSHEETS = {
    "table": r"data(matrix)?|intensit(y|ies)|(peak|feature)table|compounds|(peak)?areas?",
    "samples": r"samples?(sheet|list|info|metadata)?|meta(data)?|design",
    "features": r"(feature|variable|metabolite)s?(info|metadata)?|peak|annotations?",
}


def worksheet_for(role: str, book: Worksheet) -> str | None:
    """The worksheet whose name suits a role."""
    return next((name for name in book.tables if is_named(name, _WORKSHEETS[role])), None)


def _w4m_files(path: Path, role: str) -> list[Path]:
    return sorted(file for file in path.parent.iterdir() if _W4M[role] in plain(file.name) and file.is_file())


def _w4m_partner(path: Path, own: str, role: str) -> Path | None:
    """The file of this role that goes with a W4M file: the one named alike, or else the only one in the folder."""

    def stem(file: Path, part: str) -> str:
        return re.sub(r"^galaxy\d+", "", plain(file.stem)).replace(_W4M[part], "")

    files = _w4m_files(path, role)
    alike = [file for file in files if stem(file, role) == stem(path, own)]
    files = alike or (files if len(_w4m_files(path, own)) == 1 else [])
    return files[0] if len(files) == 1 else None


def table_for(path: Path) -> Path:
    """The intensities that belong to a W4M or MetaboLights sheet. Any other path is itself the table."""
    if not path.is_file():
        return path
    for role in ("samples", "features"):
        if _W4M[role] in plain(path.name) and (table := _w4m_partner(path, role, "table")):
            return table
    if re.fullmatch(r"[sai]_.*\.txt", path.name) and (tables := sorted(path.parent.glob("m_*.tsv"))):
        if len(tables) > 1:
            raise InputError(f"{path.name} holds no intensities. Read one of {listed(file.name for file in tables)}.")
        return tables[0]
    return path


def companion(role: str, grid: Grid, format: str) -> tuple[Path, str | None] | None:
    """The file and worksheet in which a table's format keeps its sheet of samples or features."""
    file = grid.file
    if isinstance(file, Worksheet) and (sheet := worksheet_for(role, file)) not in (None, file.sheet):
        return file.path, sheet
    if format == "w4m" and (partner := _w4m_partner(file.path, "table", role)):
        return partner, None
    if format == "metabolights" and role == "samples":
        sheets = sorted(file.path.parent.glob("s_*.txt"))
        sheets = [sheet for sheet in sheets if f"_{sheet.stem[2:]}_" in file.path.name] or sheets
        return (sheets[0], None) if len(sheets) == 1 else None
    return None


def is_w4m(grid: Grid) -> bool:
    """Whether this is a dataMatrix. It has no mark but its name, so the other two files must be there too."""
    if isinstance(grid.file, Worksheet) and plain(grid.file.sheet) == _W4M["table"]:
        return True
    return _W4M["table"] in plain(grid.file.path.name) and bool(_w4m_files(grid.file.path, "samples"))


def read_w4m(grid: Grid, hints: Hints) -> Peaks:
    """Read a dataMatrix, which has its samples in columns."""
    return read_table(grid, hints, usually_in_rows=False)


def is_workbook(grid: Grid) -> bool:
    """Whether this is the Data sheet of a Data/Peak workbook."""
    file = grid.file
    return isinstance(file, Worksheet) and plain(file.sheet) == "data" and "peak" in map(plain, file.tables)


def read_workbook(grid: Grid, hints: Hints) -> Peaks:
    """Read the Data sheet. Its features are the columns that the Peak sheet names, and the rest are metadata."""
    if not isinstance(grid.file, Worksheet) or not (sheet := worksheet_for("features", grid.file)):
        raise InputError(f'{grid.name} is not a workbook with the sheets "Data" and "Peak".')
    peak = Table(hints.open("features", grid.file.path, sheet), ragged=True)
    if not peak.find("name"):
        raise InputError(f'{peak.grid.name} needs a column "Name" that lists the features of the Data sheet.')
    header = Table(grid).names
    names = set(match_ids(list(peak.frame(peak.find("name")).iloc[:, 0]), header).values())
    known = replace(
        hints,
        orientation="samples_in_rows",
        metadata=[*hints.metadata, *(name for name in header if name and name not in names)],
        measured=[name for name in header if name in names],
    )
    return read_table(grid, known)
