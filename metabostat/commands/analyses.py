"""The commands that run on the user's files. Each takes the options that were given, and returns an exit status."""

from collections.abc import Sequence
from typing import Any

import metabostat as ms
from metabostat.commands import options
from metabostat.commands.syntax import Option, take
from metabostat.errors import InputError
from metabostat.report.destination import check_destination

Given = dict[str, Any]
FAILED = 1


def compare(given: Given) -> int:
    """Which features separate two groups, and do the selection methods agree?"""
    out, study, arguments = _set_up(given, options.COMPARE)
    if "lasso" in arguments:
        arguments["lasso"] = ms.LassoLogistic(**arguments["lasso"], random_state=arguments.get("random_state", 0))
    result = ms.compare_methods(study, **arguments)
    show_and_save(result, out)
    return 0


def design(given: Given) -> int:
    """What does each factor of a designed experiment do?"""
    out, study, arguments = _set_up(given, options.DESIGN)
    codings = None
    if arguments.pop("compare_codings", False) or "codings" in arguments:
        shared = {name: value for name, value in arguments.items() if name not in ("coding", "n_permutations")}
        codings = ms.compare_codings(study, **shared)
        arguments.pop("codings", None)
    show_and_save(ms.analyse_design(study, **arguments), out, codings)
    return 0


def inspect(given: Given) -> int:
    """Show what was read, audit the design, and judge the QCs before and after correction."""
    out, study, arguments = _set_up(given, options.INSPECT)
    show_and_save(ms.inspect(study, **arguments), out)
    if out is None:
        print("\nAdd --out DIR for a report with the QC figures.")
    return 0


def crosscheck(given: Given) -> int:
    """Does R get the same numbers? Exits with 1 unless it does."""
    if "export" in given and given.keys() & {"out", "reference_file"}:
        raise InputError("--export runs no check, so it goes with neither --out nor --reference-file.")
    out, study, arguments = _set_up(given, options.CROSSCHECK)
    if (folder := arguments.pop("export", None)) is not None:
        print(f'In "{folder}", run:\n{ms.export_crosscheck(study, folder, **arguments)}')
        return 0
    result = ms.crosscheck(study, **arguments)
    show_and_save(result, out)
    return 0 if result.passed else FAILED


def repeat(given: Given) -> int:
    """Repeat a run from its record. Exits with 1 unless the tables come out identical."""
    repetition = ms.repeat(folder=given.pop("out"), **given)
    print(f"{repetition.result!r}\n\nReport: {repetition.folder / 'report.html'}\n{repetition!r}")
    return 0 if repetition.identical else FAILED


def doctor(given: Given) -> int:
    """Show which R and R packages were found, and how to mend what is missing."""
    diagnosis = ms.r.doctor()
    print(repr(diagnosis))
    return 0 if diagnosis.ok else FAILED


def _set_up(given: Given, own: Sequence[Option]) -> tuple[str | None, Any, Given]:
    """The checked destination, the study and the workflow's arguments; the quick checks come first."""
    if (out := given.pop("out", None)) is not None:
        check_destination(out)
    arguments, reading = take(given, own), take(given, (options.TABLE, *options.READ))
    if recipe := take(given, options.RECIPE):
        arguments["recipe"] = ms.Recipe(**recipe)
    return out, ms.read(**reading), arguments | given


def show_and_save(result: Any, out: Any, codings: Any = None) -> None:
    """Print a result, and write its folder if there is one."""
    text = repr(result)
    if codings is not None:
        text += f"\n\nHeld-out accuracy of each coding\n{codings.to_string(float_format='{:.1%}'.format)}"
    try:
        saved = None if out is None else ms.save(result, out, codings=codings)
    finally:  # neither a full disk nor a closed pipe should cost the other output
        print(text)
    if saved is not None:
        print(f"\nReport: {saved / 'report.html'}")
