"""`metabostat crosscheck`."""

import metabostat as ms
from metabostat.cli.options import CONTRAST, FACTORS, GROUP, OPTIONAL_OUT
from metabostat.cli.reading import READ, TABLE
from metabostat.cli.recipe import PREPARATION
from metabostat.cli.running import FAILED, Command, Given, set_up, show_and_save
from metabostat.cli.syntax import Option, whole
from metabostat.core.errors import InputError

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
    """Does R get the same numbers? Exits with 1 unless it does."""
    if "export" in given and given.keys() & {"out", "reference_file"}:
        raise InputError("--export runs no check, so it goes with neither --out nor --reference-file.")
    out, study, arguments = set_up(given, CROSSCHECK)
    if (folder := arguments.pop("export", None)) is not None:
        print(f'In "{folder}", run:\n{ms.export_crosscheck(study, folder, **arguments)}')
        return 0
    result = ms.crosscheck(study, **arguments)
    show_and_save(result, out)
    return 0 if result.passed else FAILED


COMMAND = Command(
    crosscheck,
    "TABLE [--samples SHEET] [--group COLUMN] [--out DIR] [options]",
    {
        "the question": (TABLE, OPTIONAL_OUT, *CROSSCHECK),
        "reading the study": READ,
        "preparation, skipped unless one of these is given": PREPARATION,
    },
)
