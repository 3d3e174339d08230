"""What the report says about each kind of result. It arranges the result's numbers and computes no statistic."""

from typing import TypeAlias

import pandas as pd

from metabostat.errors import InputError
from metabostat.report.contents.comparison import comparison_report
from metabostat.report.contents.design import design_report
from metabostat.report.contents.smaller import crosscheck_report, inspection_report, table_report
from metabostat.report.document import Document
from metabostat.workflows.compare_result import Comparison
from metabostat.workflows.crosscheck import Crosscheck
from metabostat.workflows.design_result import DesignResult
from metabostat.workflows.inspection import Inspection

Result: TypeAlias = Comparison | DesignResult | Inspection | Crosscheck | pd.DataFrame


def document_of(result: Result, codings: pd.DataFrame | None = None) -> Document:
    """The report of a result."""
    if isinstance(result, DesignResult):
        return design_report(result, codings)
    if codings is not None:
        raise InputError("codings= goes with the result of analyse_design. Save the table by itself instead.")
    if isinstance(result, Comparison):
        return comparison_report(result)
    if isinstance(result, Inspection):
        return inspection_report(result)
    if isinstance(result, Crosscheck):
        return crosscheck_report(result)
    if isinstance(result, pd.DataFrame):
        return table_report(result)
    raise InputError(
        "save takes the result of compare_methods, analyse_design, inspect or crosscheck, or a DataFrame, "
        f"and then a folder; got {type(result).__name__}."
    )
