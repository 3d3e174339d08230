"""The report of a result that has no file of its own here: what it prints."""

from metabostat.core.result import Result
from metabostat.report.document import Bullets, Document, Section, Sheet, Table, document_of


@document_of.register
def result_report(result: Result) -> Document:
    """The headline, the leading tables and the notes."""
    tables = result.leading_tables()
    sheets = [Sheet(f"table_{number}", title, tables[title]) for number, title in enumerate(tables, start=1)]
    sections = [Section(sheet.about, [Table(sheet.table, sheet=sheet.name)]) for sheet in sheets]
    if result.notes:
        sections.append(Section("Notes", [Bullets(result.notes)]))
    return Document(type(result).__name__, result.headline, "none", sections, sheets, decisions=result.decisions)
