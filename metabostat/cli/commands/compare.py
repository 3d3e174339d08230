"""`metabostat compare`."""

from dataclasses import replace

import metabostat as ms
from metabostat.cli.options import (
    CONTRAST,
    COVARIATES,
    ENGINE,
    FDR,
    GROUP,
    OUT,
    RUN,
)
from metabostat.cli.reading import TABLE
from metabostat.cli.running import STUDY_OPTIONS, Command, Given, set_up, show_and_save
from metabostat.cli.syntax import (
    Option,
    lasso_settings,
    number,
    whole,
)

COMPARE = (
    replace(GROUP, required=True),
    *CONTRAST,
    COVARIATES,
    Option("test", "NAME", "auto, tree (as published), or one test: student, welch, mann-whitney, ...", default="auto"),
    FDR,
    Option("n_orthogonal", "N", "OPLS-DA's orthogonal components; left out, chosen in each fold", whole),
    Option("lasso", "NAME=VALUE", "the LASSO's penalty, l2_penalty, criterion or cv", gather=lasso_settings),
    Option("extra_arms", "NAME", "further methods: vip_q, stability, sparse_plsda", gather=list),
    ENGINE,
    Option("compounds", "FILE", "names and monoisotopic masses, to annotate the selected features"),
    Option("ppm", "PPM", "the mass tolerance of that annotation", number, default=10.0),
    Option("adducts", "NAME", "its adducts: positive, negative, or names such as M+H", gather=list),
)
COMPARE_RESAMPLING = (
    Option("n_bootstraps", "N", "resamples for the LASSO's selection frequencies; 0 skips them", whole, default=1000),
    Option("n_folds", "N", "outer folds", whole, default=7),
    Option("n_repeats", "N", "repeats of the cross-validation", whole, default=10),
)


def compare(given: Given) -> int:
    """Which features separate two groups, and do the selection methods agree?"""
    out, study, arguments = set_up(given, COMPARE)
    if "lasso" in arguments:
        arguments["lasso"] = ms.LassoLogistic(**arguments["lasso"], random_state=arguments.get("random_state", 0))
    result = ms.compare_methods(study, **arguments)
    show_and_save(result, out)
    return 0


COMMAND = Command(
    compare,
    "TABLE [--samples SHEET] --group COLUMN --out DIR [options]",
    {"the question": (TABLE, OUT, *COMPARE), "resampling": (*COMPARE_RESAMPLING, *RUN), **STUDY_OPTIONS},
)
