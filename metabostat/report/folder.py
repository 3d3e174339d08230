"""`save`: one folder that holds a whole analysis."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from metabostat.core.errors import InputError
from metabostat.report.contents.design import design_report
from metabostat.report.destination import check_destination, staged, write_record
from metabostat.report.document import Document, document_of
from metabostat.report.figures import write_figures
from metabostat.report.page import methods_of, render_page
from metabostat.report.record import record_of
from metabostat.report.spreadsheets import write_csv, write_workbook
from metabostat.workflows.design.result import DesignResult


def save(result: Any, folder: str | os.PathLike[str], *, codings: pd.DataFrame | None = None) -> Path:
    """Write report.html, the figures, the tables, the Methods text and the run record.

    Earlier results in the folder are replaced only once the new ones are complete. Files that you added there stay,
    and one that you edited is kept under another name.

    Args:
        result: From `compare_methods`, `analyse_design`, `inspect` or `crosscheck`; or a table.
        folder: A new or empty folder, or one with earlier results.
        codings: The table of `compare_codings`, to add to the report of a design.

    Returns:
        The folder, as an absolute path.

    Raises:
        InputError: If the folder cannot be written, or holds files and no earlier results.
    """
    document, destination = _document(result, codings), check_destination(folder)
    record = record_of(result, codings)
    with staged(destination) as new:
        (new / "tables").mkdir()
        for sheet in document.sheets:
            write_csv(sheet.table, new / "tables" / f"{sheet.name}.csv")
        write_workbook(document.sheets, new / "tables.xlsx")
        points = write_figures(document.charts, new / "figures")
        (new / "report.html").write_text(render_page(document, record, new / "figures", points), encoding="utf-8")
        paragraphs, references = methods_of(document, record)
        if paragraphs:
            cited = "\n".join(f"[{number}] {reference}" for number, reference in enumerate(references, start=1))
            (new / "methods.txt").write_text("\n\n".join([*paragraphs, cited]) + "\n", encoding="utf-8")
        write_record(record, new)
    return destination


def _document(result: Any, codings: pd.DataFrame | None) -> Document:
    if codings is None:
        return document_of(result)
    if not isinstance(result, DesignResult):
        raise InputError("codings= goes with the result of analyse_design. Save the table by itself instead.")
    return design_report(result, codings)
