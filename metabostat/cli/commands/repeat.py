"""`metabostat repeat`."""

import metabostat as ms
from metabostat.cli.options import N_JOBS, OUT, SCHEDULER
from metabostat.cli.running import FAILED, Command, Given
from metabostat.cli.syntax import Option

REPEAT = (
    Option("record", "RECORD", "a folder of results, or its run.json", positional=True),
    OUT,
    Option("inputs", "DIR", "the folder that now holds the input files, if they have moved"),
    Option("allow_changed", "", "go on although the inputs have changed"),
)


def repeat(given: Given) -> int:
    """Repeat a run from its record. Exits with 1 unless the tables come out identical."""
    repetition = ms.repeat(folder=given.pop("out"), **given)
    print(f"{repetition.result!r}\n\nReport: {repetition.folder / 'report.html'}\n{repetition!r}")
    return 0 if repetition.identical else FAILED


COMMAND = Command(repeat, "RECORD --out DIR [options]", {"the run": (*REPEAT, N_JOBS, SCHEDULER)})
