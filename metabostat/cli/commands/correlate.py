"""`metabostat correlate`."""

from dataclasses import replace

import metabostat as ms
from metabostat.cli.options import COVARIATES, FDR, OUT, READ, RECIPE, RUN, SUBJECT, TABLE
from metabostat.cli.running import STUDY_OPTIONS, Command, Given, set_up, show_and_save
from metabostat.cli.syntax import Option, take
from metabostat.core.errors import InputError

CORRELATE = (Option("method", "NAME", "spearman or pearson", default="spearman"), COVARIATES, SUBJECT, FDR)
OTHER = Option("other", "TABLE", "a second table of the same samples, such as bacteria")
_READ_OTHER, _PREPARE_OTHER = (
    tuple(replace(option, name=f"other_{option.name}") for option in options if option.name in names)
    for options, names in (
        (READ, ("samples", "features", "intensity_scale", "zeros", "orientation")),
        (RECIPE, ("min_group_presence", "normalisation", "transform", "imputation")),
    )
)


def correlate(given: Given) -> int:
    """Which features go together, within one table or between two?"""
    path = given.pop("other", None)
    reading, recipe = (
        {name.removeprefix("other_"): value for name, value in take(given, options).items()}
        for options in (_READ_OTHER, _PREPARE_OTHER)
    )
    if path is None and (reading or recipe):
        raise InputError("The options that start with --other- describe a second table. Name it with --other.")
    out, study, arguments = set_up(given, CORRELATE)
    other = None if path is None else ms.read(path, **reading)
    show_and_save(ms.correlate(study, other, other_recipe=ms.Recipe(**recipe) if recipe else None, **arguments), out)
    return 0


COMMAND = Command(
    correlate,
    "TABLE [--samples SHEET] [--other TABLE] --out DIR [options]",
    {
        "the question": (TABLE, OTHER, OUT, *CORRELATE),
        "the permutation test": RUN,
        "the second table": (*_READ_OTHER, *_PREPARE_OTHER),
        **STUDY_OPTIONS,
    },
)
