"""The commands, each with its options. Importing them loads only the standard library."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from metabostat.commands import analyses, demo
from metabostat.commands import options as o
from metabostat.commands.syntax import Option


@dataclass(frozen=True)
class Command:
    """A function from the options that were given to an exit status. Its docstring is its help."""

    run: Callable[[dict[str, Any]], int]
    usage: str
    options: dict[str, Sequence[Option]]


_STUDY = {"reading the study": o.READ, "preprocessing": o.RECIPE}
_RUN = (o.N_PERMUTATIONS, o.RANDOM_STATE, o.N_JOBS, o.SCHEDULER)

COMMANDS = {
    "compare": Command(
        analyses.compare,
        "TABLE [--samples SHEET] --group COLUMN --out DIR [options]",
        {"the question": (o.TABLE, o.OUT, *o.COMPARE), "resampling": (*o.COMPARE_RESAMPLING, *_RUN), **_STUDY},
    ),
    "design": Command(
        analyses.design,
        "TABLE [--samples SHEET] [--categorical COLUMN ...] [--ordinal COLUMN ...] --out DIR [options]",
        {"the question": (o.TABLE, o.OUT, *o.DESIGN), "resampling": (o.N_SPLITS, *_RUN), **_STUDY},
    ),
    "inspect": Command(
        analyses.inspect,
        "TABLE [--samples SHEET] [--group COLUMN ...] [--out DIR] [options]",
        {"the question": (o.TABLE, o.OPTIONAL_OUT, *o.INSPECT), **_STUDY},
    ),
    "crosscheck": Command(
        analyses.crosscheck,
        "TABLE [--samples SHEET] [--group COLUMN] [--out DIR] [options]",
        {
            "the question": (o.TABLE, o.OPTIONAL_OUT, *o.CROSSCHECK),
            "reading the study": o.READ,
            "preparation, skipped unless one of these is given": o.PREPARATION,
        },
    ),
    "repeat": Command(analyses.repeat, "RECORD --out DIR [options]", {"the run": (*o.REPEAT, o.N_JOBS, o.SCHEDULER)}),
    "demo": Command(
        demo.demo,
        "[--out DIR] [options]",
        {"the run": (o.DEMO_OUT, o.ENGINE), "resampling": (*o.COMPARE_RESAMPLING, o.N_SPLITS, *_RUN)},
    ),
    "doctor": Command(analyses.doctor, "", {}),
}
