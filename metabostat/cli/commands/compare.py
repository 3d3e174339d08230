"""`metabostat compare`."""

import metabostat as ms
from metabostat.cli.options import CHECKPOINT, CONTRAST, COVARIATES, ENGINE, FDR, GROUP, OUT, RUN, SURVIVAL, TABLE
from metabostat.cli.running import STUDY_OPTIONS, Command, Given, set_up, show_and_save
from metabostat.cli.syntax import Option, lasso_settings, number, whole

COMPARE = (
    GROUP,
    Option("outcome", "COLUMN", "in place of --group, the column that holds a quantity"),
    *SURVIVAL,
    *CONTRAST,
    COVARIATES,
    Option("test", "NAME", "auto, tree (as published), or one test: student, welch, mann-whitney, ...", default="auto"),
    FDR,
    Option("n_orthogonal", "N", "OPLS-DA's orthogonal components; left out, chosen in each fold", whole),
    Option("lasso", "NAME=VALUE", "the LASSO's penalty, l2_penalty, criterion or cv", gather=lasso_settings),
    Option("arms", "NAME", "the methods, in place of the published five: opls_uv, lasso, ridge, ...", gather=list),
    Option("extra_arms", "NAME", "further methods: vip_q, stability, sparse_plsda, ...", gather=list),
    ENGINE,
    Option("compounds", "FILE", "names and monoisotopic masses, to annotate the selected features"),
    Option("ppm", "PPM", "the mass tolerance of that annotation", number, default=10.0),
    Option("adducts", "NAME", "its adducts: positive, negative, or names such as M+H", gather=list),
)
COMPARE_RESAMPLING = (
    Option("n_bootstraps", "N", "resamples for the LASSO's selection frequencies; 0 skips them", whole, default=250),
    Option("n_folds", "N", "outer folds", whole, default=7),
    Option("n_repeats", "N", "repeats of the cross-validation", whole, default=10),
)
CV = Option("cv", "COLUMN", "hold out each value of this column in turn, such as each site")


def compare(given: Given) -> int:
    """Which method best predicts this outcome, and from which features?"""
    out, study, arguments = set_up(given, COMPARE)
    if "lasso" in arguments:
        arguments["lasso"] = ms.LassoLogistic(**arguments["lasso"], random_state=arguments.get("random_state", 0))
    result = ms.compare_methods(study, **arguments)
    show_and_save(result, out)
    return 0


COMMAND = Command(
    compare,
    "TABLE [--samples SHEET] (--group | --outcome | --time COLUMN --event) COLUMN --out DIR [options]",
    {
        "the question": (TABLE, OUT, *COMPARE),
        "resampling": (*COMPARE_RESAMPLING, CV, *RUN, CHECKPOINT),
        **STUDY_OPTIONS,
    },
)
