"""Render a document as one self-contained HTML page."""

import base64
import math
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from metabostat.report.document import Bullets, Document, Table
from metabostat.report.interaction import page_data
from metabostat.report.methods.citations import numbered
from metabostat.report.plot.style import NamedPoints
from metabostat.report.record import Record
from metabostat.report.spreadsheets import flat
from metabostat.report.wording import series

PAGE_ROWS = 1000
"""A longer table is whole only in its CSV file, so that the page stays small and sorts at once."""
_PRINTED_ROWS = 40


def render_page(document: Document, record: Record, figures: Path, points: Mapping[str, Sequence[NamedPoints]]) -> str:
    """The page, with the SVG files in `figures` embedded."""
    environment = Environment(
        loader=PackageLoader("metabostat.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests.update(table=lambda b: isinstance(b, Table), bullets=lambda b: isinstance(b, Bullets))
    ids = pd.Index([]) if document.profiles is None else document.profiles.values.columns
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters.update(
        laid_out=partial(_laid_out, ids=ids), with_remedy=_with_remedy, file_name=lambda path: Path(path).name
    )
    images = {chart.name: _embedded(figures / f"{chart.name}.svg") for chart in document.charts}
    numbers = {chart.name: number for number, chart in enumerate(document.charts, start=1)}
    paragraphs, references = methods_of(document, record)
    return environment.get_template("report.html").render(
        document=document,
        record=record,
        images=images,
        data=page_data(document.profiles, points),
        numbers=numbers,
        methods=paragraphs,
        references=references,
        printed_rows=_PRINTED_ROWS,
    )


def methods_of(document: Document, record: Record) -> tuple[list[str], list[str]]:
    """The Methods paragraphs, ending with the software, and their references."""
    if not document.methods:
        return [], []
    software = series(f"{name} {version}" for name, version in record["versions"].items())
    return numbered([*document.methods, f"The analysis used {software}."])


def _with_remedy(decision: str) -> tuple[str, str]:
    """What was done, and the closing clause that names the argument to undo it, which only some readers need."""
    done, separator, remedy = decision.rpartition("; ")
    return (done, separator + remedy) if done and "=" in remedy else (decision, "")


def _embedded(path: Path) -> dict[str, str]:
    svg = path.read_bytes()
    width, height = re.findall(rb'viewBox="0 0 (\d+)[\d.]* (\d+)', svg)[0]
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    return {"src": source, "width": width.decode(), "height": height.decode()}


def _laid_out(block: Table, ids: pd.Index) -> dict[str, Any]:
    """The header, and each row's cells as (text, sort key). Only numbers have a key.

    `features` has each row's position among `ids`, or -1 if it cannot be clicked.
    """
    table = flat(block.table.head(PAGE_ROWS))
    numeric = [dtype.kind in "fiu" for dtype in table.dtypes]
    columns = [[_cell(value, block.formats.get(name)) for value in values] for name, values in table.items()]
    header = list(zip(table.columns, numeric, strict=True))
    features = ids.get_indexer(list(block.features)[:PAGE_ROWS]).tolist() or [-1] * len(table)
    return {"header": header, "rows": list(zip(*columns, strict=True)), "features": features, "total": len(block.table)}


def _cell(value: Any, spec: str | None) -> tuple[str, str | None]:
    if isinstance(value, bool | np.bool_):
        return ("yes" if value else "no"), None
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "", None
    if isinstance(value, int | np.integer):
        return str(value), str(value)
    if isinstance(value, float | np.floating):
        value = float(value)
        default = ".0f" if 1000 <= abs(value) < 1e6 else ".3g"
        key = repr(value) if math.isfinite(value) else repr(value).replace("inf", "Infinity")
        return format(value, f"z{spec or default}").replace("inf", "∞"), key
    return str(value), None
