"""`save`: one folder that holds a whole analysis."""

import os
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from metabostat.core.errors import InputError
from metabostat.report.contents.design import design_report
from metabostat.report.destination import check_destination, staged, write_record
from metabostat.report.document import Document, document_of
from metabostat.report.figures import write_figures
from metabostat.report.page import methods_of, render_page
from metabostat.report.record import Record, record_of
from metabostat.report.spreadsheets import write_csv, write_workbook
from metabostat.workflows.crosscheck.steps.results import reproduction_of
from metabostat.workflows.crosscheck.steps.step import Reproduction
from metabostat.workflows.design.result import DesignResult


def save(result: object, folder: str | os.PathLike[str], *, codings: pd.DataFrame | None = None) -> Path:
    """Write report.html, the figures, the tables, the Methods text and the run record.

    Tests, fits, comparisons, designs, panels, their evaluations, enrichments, pooled estimates and correlations also
    get reproduce.R, with which R alone recomputes their main tables. Its data, reproduce.rds, hold each sample's
    values.

    Earlier results in the folder are replaced only once the new ones are complete. Files that you added there stay,
    and one that you edited is kept under another name.

    Args:
        result: The result of any workflow, a fitted model, a validation, or a table such as that of `univariate_tests`.
        folder: A new or empty folder, or one with earlier results.
        codings: The table of `compare_codings`, to add to the report of a design.

    Returns:
        The folder, as an absolute path.

    Raises:
        InputError: If the folder cannot be written, or holds files and no earlier results.
        OSError: If writing fails on the way, as on a full disk. Earlier results are then as they were.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_study(n_features=30)
        >>> folder = ms.save(ms.univariate_tests(study, "group"), "tests")
        >>> sorted(path.name for path in folder.glob("r*"))
        ['report.html', 'reproduce.R', 'reproduce.rds', 'run.json']
    """
    return save_spelled(result, folder, codings, str)


def save_spelled(
    result: object, folder: str | os.PathLike[str], codings: pd.DataFrame | None, spell: Callable[[str], str]
) -> Path:
    """`save`, where `spell` turns the argument that undoes a decision into what its user would type."""
    document, destination = _document(result, codings), check_destination(folder)
    record, reproduction = record_of(result, codings), reproduction_of(result)
    try:
        with staged(destination) as new:
            _write(document, reproduction, record, new, spell)
    except OSError as error:
        raise type(error)(
            f'The results could not be saved in "{destination}": {error.strerror or error}. Nothing that was there is '
            "lost. Free some space, close any of its files that are open, or name another folder, and save again."
        ) from error
    return destination


def _write(
    document: Document, reproduction: Reproduction | None, record: Record, folder: Path, spell: Callable[[str], str]
) -> None:
    (folder / "tables").mkdir()
    for sheet in document.sheets:
        write_csv(sheet.table, folder / "tables" / f"{sheet.name}.csv")
    write_workbook(document.sheets, folder / "tables.xlsx")
    drawings = write_figures(document.charts, folder / "figures")
    (folder / "report.html").write_text(render_page(document, record, drawings, spell), encoding="utf-8")
    paragraphs, references = methods_of(document, record)
    if paragraphs:
        cited = "\n".join(f"[{number}] {reference}" for number, reference in enumerate(references, start=1))
        (folder / "methods.txt").write_text("\n\n".join([*paragraphs, cited]) + "\n", encoding="utf-8")
    for name, text in document.files.items():
        (folder / name).write_text(text, encoding="utf-8")
    if reproduction is not None:
        reproduction.write(folder, {sheet.name: sheet.table for sheet in document.sheets})
    write_record(record, folder)


def _document(result: object, codings: pd.DataFrame | None) -> Document:
    if codings is None:
        return document_of(result)
    if not isinstance(result, DesignResult):
        raise InputError("codings= goes with the result of analyse_design. Save the table by itself instead.")
    return design_report(result, codings)
