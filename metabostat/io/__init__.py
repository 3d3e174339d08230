"""Reading peak tables and their sheets."""

from metabostat.io.formats import FORMATS
from metabostat.io.reading import read
from metabostat.io.sheets import read_sheet

__all__ = ["FORMATS", "read", "read_sheet"]
