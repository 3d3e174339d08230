"""`metabostat crosscheck`."""

from pathlib import Path
from typing import TYPE_CHECKING

import metabostat as ms
from metabostat.cli.options import CONTRAST, FACTORS, GROUP, OPTIONAL_OUT, PREPARATION, READ, TABLE
from metabostat.cli.running import FAILED, Command, Given, set_up, show_and_save
from metabostat.cli.syntax import Option, whole
from metabostat.core.errors import InputError

if TYPE_CHECKING:
    from metabostat.workflows.crosscheck.run import Crosscheck

CROSSCHECK = (
    GROUP,
    *CONTRAST,
    Option("outcome", "COLUMN", "the column that holds a quantity"),
    Option("formula", "FORMULA", "a formula in R's syntax, in quotes, as for fit"),
    *FACTORS,
    Option("scaling", "NAME", "uv (if left out), pareto or center"),
    Option("n_components", "N", "components of each model; left out, 3", whole),
    Option("reference_file", "FILE", "a JSON file written by crosscheck.R, to use in place of R"),
    Option("export", "DIR", "check nothing, but write a folder from which R alone can make that file"),
)


def crosscheck(given: Given) -> int:
    """Does R get the same numbers, in a study or in a folder of results? Exits with 1 unless it does."""
    if given.keys() <= {TABLE.name, "out"} and Path(given[TABLE.name], "run.json").is_file():
        return _report(ms.crosscheck(given[TABLE.name]), given.get("out"))
    if "export" in given and given.keys() & {"out", "reference_file"}:
        raise InputError("--export runs no check, so it goes with neither --out nor --reference-file.")
    out, study, arguments = set_up(given, CROSSCHECK)
    if (folder := arguments.pop("export", None)) is not None:
        print(f'In "{folder}", run:\n{ms.export_crosscheck(study, folder, **arguments)}')
        return 0
    return _report(ms.crosscheck(study, **arguments), out)


def _report(result: "Crosscheck", out: str | None) -> int:
    show_and_save(result, out)
    return 0 if result.passed else FAILED


COMMAND = Command(
    crosscheck,
    "RESULTS | TABLE [--samples SHEET] [--group COLUMN] [--out DIR] [options]",
    {
        "the question": (TABLE, OPTIONAL_OUT, *CROSSCHECK),
        "reading the study": READ,
        "preparation, skipped unless one of these is given": PREPARATION,
    },
)
