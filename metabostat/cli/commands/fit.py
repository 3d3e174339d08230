"""`metabostat fit`."""

import metabostat as ms
from metabostat.cli.options import FDR, N_JOBS, OUT, SCHEDULER, SUBJECT
from metabostat.cli.reading import TABLE
from metabostat.cli.running import STUDY_OPTIONS, Command, Given, set_up, show_and_save
from metabostat.cli.syntax import Option, switch

FIT = (
    Option("formula", "FORMULA", 'in R\'s syntax and in quotes: "group * time + (1 | subject)"', required=True),
    Option("moderate", "WORD", "auto, no (each feature alone, as in R) or yes (limma)", switch, default="auto"),
    Option("engine", "NAME", "native, or r to fit everything with lm or lmerTest", default="native"),
    SUBJECT,
    FDR,
)


def fit(given: Given) -> int:
    """How does each feature follow this formula?"""
    out, study, arguments = set_up(given, FIT)
    show_and_save(ms.fit_features(study, **arguments), out)
    return 0


COMMAND = Command(
    fit,
    "TABLE [--samples SHEET] --formula FORMULA --out DIR [options]",
    {"the question": (TABLE, OUT, *FIT), "workers": (N_JOBS, SCHEDULER), **STUDY_OPTIONS},
)
