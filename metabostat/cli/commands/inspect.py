"""`metabostat inspect`."""

from dataclasses import replace

import metabostat as ms
from metabostat.cli.options import GROUP, OPTIONAL_OUT, SUBJECT, TABLE
from metabostat.cli.running import STUDY_OPTIONS, Command, Given, set_up, show_and_save

INSPECT = (replace(GROUP, help="the columns to audit for confounding", gather=list), SUBJECT)


def inspect(given: Given) -> int:
    """Show what was read, audit the design, and judge the QCs before and after correction."""
    out, study, arguments = set_up(given, INSPECT)
    show_and_save(ms.inspect(study, **arguments), out)
    if out is None:
        print("\nAdd --out DIR for a report with the QC figures.")
    return 0


COMMAND = Command(
    inspect,
    "TABLE [--samples SHEET] [--group COLUMN ...] [--out DIR] [options]",
    {"the question": (TABLE, OPTIONAL_OUT, *INSPECT), **STUDY_OPTIONS},
)
