"""`read_sheet`: any small table as a DataFrame."""

import pandas as pd

from metabostat.core.paths import user_path
from metabostat.io.columns import typed
from metabostat.io.joining import Sheet
from metabostat.io.options import Options
from metabostat.io.source import Location, Source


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
    grid = Source(user_path(path), options).grid()
    return typed(Sheet.of_grid(grid).cells, grid)
