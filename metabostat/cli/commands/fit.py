"""`metabostat fit`."""

import metabostat as ms
from metabostat.cli.options import CONTRAST, COVARIATES, FDR, N_JOBS, OUT, SCHEDULER, TABLE
from metabostat.cli.running import STUDY_OPTIONS, Command, Given, set_up, show_and_save
from metabostat.cli.syntax import Option, switch

FIT = (
    Option(
        "formula",
        "FORMULA",
        'in R\'s syntax and in quotes: "group * time + (1 | id)", or "Surv(time, died) ~ feature + age"',
        required=True,
    ),
    Option("moderate", "WORD", "auto, no (each feature alone, as in R) or yes (limma)", switch, default="auto"),
    Option("engine", "NAME", "native, or r to fit everything with lm or lmerTest", default="native"),
    *CONTRAST,
    COVARIATES,
    Option("weights", "COLUMN", "sampling weights, for a formula with an outcome on its left"),
    FDR,
)


def fit(given: Given) -> int:
    """How does each feature follow this formula, or predict the outcome on its left?"""
    out, study, arguments = set_up(given, FIT)
    show_and_save(ms.fit_features(study, **arguments), out)
    return 0


COMMAND = Command(
    fit,
    "TABLE [--samples SHEET] --formula FORMULA --out DIR [options]",
    {"the question": (TABLE, OUT, *FIT), "workers": (N_JOBS, SCHEDULER), **STUDY_OPTIONS},
)
