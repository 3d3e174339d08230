"""Render a document as one self-contained HTML page."""

import base64
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from metabostat.core.decisions.decision import Decision
from metabostat.core.result import series
from metabostat.report.document import Bullets, Document, Table
from metabostat.report.figures import Drawing
from metabostat.report.interaction import FeatureIndex
from metabostat.report.methods.citations import numbered
from metabostat.report.record import Record
from metabostat.report.spreadsheets import flat
from metabostat.report.wording import cell

PAGE_ROWS = 1000
"""A longer table is whole only in its CSV file, so that the page stays small and sorts at once."""
_PRINTED_ROWS = 40


def render_page(
    document: Document, record: Record, drawings: Mapping[str, Drawing], spell: Callable[[str], str] = str
) -> str:
    """The page, with its figures embedded. `spell` writes the argument that undoes a decision as the user would."""
    index, (paragraphs, references) = FeatureIndex(document), methods_of(document, record)
    shown_above = {*document.answer, *document.cautions}
    return _template().render(
        document=document,
        record=record,
        decisions=[_with_undo(each, spell) for each in dict.fromkeys(document.decisions) if each not in shown_above],
        laid_out=partial(_laid_out, index=index),
        drawings=drawings,
        numbers={name: number for number, name in enumerate(drawings, start=1)},
        data=index.for_script(drawings),
        methods=paragraphs,
        references=references,
        printed_rows=_PRINTED_ROWS,
    )


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("metabostat.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests.update(table=lambda b: isinstance(b, Table), bullets=lambda b: isinstance(b, Bullets))
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters.update(
        file_name=lambda path: Path(path).name, base64=lambda data: base64.b64encode(data).decode()
    )
    return environment.get_template("report.html")


def methods_of(document: Document, record: Record) -> tuple[list[str], list[str]]:
    """The Methods paragraphs, ending with the software, and their references."""
    if not document.methods:
        return [], []
    software = series(f"{name} {version}" for name, version in record["versions"].items())
    return numbered([*document.methods, f"The analysis used {software}."])


def _with_undo(decision: str, spell: Callable[[str], str]) -> tuple[str, str]:
    if isinstance(decision, Decision) and decision.undo is not None:
        return decision.clause, spell(decision.undo)
    return decision, ""


@dataclass(frozen=True)
class _LaidOut:
    """Each column's title and whether it has numbers; each row's attributes, and its cells as (text, sort key)."""

    header: list[tuple[str, bool]]
    rows: list[tuple[dict[str, object], tuple[tuple[str, str], ...]]]


def _laid_out(block: Table, index: FeatureIndex) -> _LaidOut:
    table = flat(block.table.head(PAGE_ROWS))
    header = [(name, dtype.kind in "fiu") for name, dtype in table.dtypes.items()]
    columns = [_cells(values, block.formats.get(str(name))) for name, values in table.items()]
    return _LaidOut(header, list(zip(index.links(block, len(table)), zip(*columns, strict=True), strict=True)))


def _cells(values: pd.Series, spec: str | None) -> list[tuple[str, str]]:
    return [(cell(value, spec), _sort_key(value)) for value in values.tolist()]


def _sort_key(value: object) -> str:
    """A number in full, as JavaScript reads it."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and value == value
    return str(value).replace("inf", "Infinity") if is_number else ""
