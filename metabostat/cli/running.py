"""What the commands share: how one is declared, reads its study and delivers its result."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import metabostat as ms
from metabostat.cli.options import READ, RECIPE, SURVIVAL, TABLE
from metabostat.cli.syntax import Option, as_typed, take
from metabostat.core.errors import InputError
from metabostat.report.destination import check_destination

if TYPE_CHECKING:  # --help should not wait for it
    import pandas as pd

Given = dict[str, Any]
"""The options as argparse gives them, by the name of the API's argument."""
Run = Callable[[Given], int | None]
FAILED = 1
STUDY_OPTIONS = {"reading the study": READ, "preprocessing": RECIPE}


@dataclass(frozen=True)
class Command:
    """A function of the options that were given, which may return an exit status. Its docstring is its help."""

    run: Run
    usage: str
    options: dict[str, Sequence[Option]]


COMMANDS: dict[str, Command] = {}
RUNNING: ContextVar[Command] = ContextVar("RUNNING")


def command(usage: str, options: dict[str, Sequence[Option]]) -> Callable[[Run], Run]:
    """Make a function the command of its name. `options` are grouped under the titles of its help."""

    def register(run: Run) -> Run:
        COMMANDS[run.__name__] = Command(run, usage, options)
        return run

    return register


def set_up(given: Given, own: Sequence[Option]) -> tuple[str | None, "ms.Study", Given]:
    """The checked destination, the study and the workflow's arguments; the quick checks come first."""
    if (out := given.pop("out", None)) is not None:
        check_destination(out)
    arguments, reading = take(given, own), take(given, (TABLE, *READ))
    if recipe := take(given, RECIPE):
        arguments["recipe"] = ms.Recipe(**recipe)
    if columns := take(arguments, SURVIVAL):
        if not {"time", "event"} <= columns.keys() or "outcome" in arguments:
            raise InputError("A survival outcome needs both --time and --event, in place of --outcome.")
        arguments["outcome"] = ms.Survival(**columns)
    return out, ms.read(**reading), arguments | given


def show_and_save(result: object, out: str | Path | None, codings: "pd.DataFrame | None" = None) -> None:
    """Print a result, and write its folder if there is one. The report names options in place of arguments."""
    text = repr(result)
    if codings is not None:
        text += f"\n\nHeld-out accuracy of each coding\n{codings.to_string(float_format='{:.1%}'.format)}"
    try:
        if out is not None:
            from metabostat.report.folder import save_spelled

            options = [option for group in RUNNING.get().options.values() for option in group]
            folder = save_spelled(result, out, codings, partial(as_typed, options=options))
            text += f"\n\nReport: {folder / 'report.html'}"
    finally:  # neither a full disk nor a closed pipe should cost the other output
        print(text)
