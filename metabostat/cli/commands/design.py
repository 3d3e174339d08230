"""`metabostat design`."""

import metabostat as ms
from metabostat.cli.options import CHECKPOINT, COVARIATES, FACTORS, FDR, OUT, RUN, SUBJECT, TABLE
from metabostat.cli.running import STUDY_OPTIONS, Command, Given, set_up, show_and_save
from metabostat.cli.syntax import Option, weights, whole

DESIGN = (
    *FACTORS,
    SUBJECT,
    COVARIATES,
    FDR,
    Option("coding", "NAME", "structured, cells, separate or joint", default="structured"),
    Option("compare_codings", "", "also give the accuracy of every coding, on the same splits"),
    Option("codings", "NAME", "compare only these codings", gather=list),
    Option("scaling", "NAME", "center, uv, pareto, vast, range or level", default="center"),
    Option("block_weights", "BLOCK=WEIGHT", "multiply the codes of a block of Y", gather=weights),
    Option("max_components", "N", "the most components that the inner loop tries", whole, default=15),
)
N_SPLITS = Option("n_splits", "N", "test sets of a design", whole, default=1000)
_NOT_SHARED = ("coding", "n_permutations", "checkpoint", "fdr")


def design(given: Given) -> int:
    """What does each factor of a designed experiment do?"""
    out, study, arguments = set_up(given, DESIGN)
    codings = None
    if arguments.pop("compare_codings", False) or "codings" in arguments:
        shared = {name: value for name, value in arguments.items() if name not in _NOT_SHARED}
        codings = ms.compare_codings(study, **shared)
        arguments.pop("codings", None)
    show_and_save(ms.analyse_design(study, **arguments), out, codings)
    return 0


COMMAND = Command(
    design,
    "TABLE [--samples SHEET] [--categorical COLUMN ...] [--ordinal COLUMN ...] --out DIR [options]",
    {"the question": (TABLE, OUT, *DESIGN), "resampling": (N_SPLITS, *RUN, CHECKPOINT), **STUDY_OPTIONS},
)
