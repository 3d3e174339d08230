"""Reading peak tables and their sheets."""

from metabostat.io.annotated import from_anndata, to_anndata
from metabostat.io.formats import FORMATS
from metabostat.io.reading import read, read_sheet

__all__ = ["FORMATS", "from_anndata", "read", "read_sheet", "to_anndata"]
