"""The commands and their options, which have the names of the API's arguments. This loads no numerical library."""

import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import metabostat as ms
from metabostat.cli.syntax import (
    Option,
    as_typed,
    cohorts,
    injections,
    lasso_settings,
    number,
    one_or_list,
    or_none,
    ordinals,
    subjects,
    switch,
    take,
    weights,
    whole,
)
from metabostat.core.errors import InputError
from metabostat.report.destination import check_destination

if TYPE_CHECKING:  # --help should not wait for it
    import pandas as pd

Given = dict[str, Any]
"""The values of the options that were given, by the name of the API's argument."""
Run = Callable[[Given], int | None]
FAILED = 1


# The options that several commands share

OUT = Option("out", "DIR", "a new or empty folder, or one with earlier results", required=True)
OPTIONAL_OUT = replace(OUT, help="also write a report, in this folder", required=False)

N_PERMUTATIONS = Option("n_permutations", "N", "shuffles of the labels; 0 skips the tests", whole, default=199)
RANDOM_STATE = Option("random_state", "SEED", "the seed of all splits and shuffles", whole, default=0)
N_JOBS = Option("n_jobs", "N", "workers; left out, every core. It changes no result", whole)
SCHEDULER = Option("scheduler", "ADDRESS", "resample on the Dask cluster at this address")
CHECKPOINT = Option("checkpoint", "DIR", "keep finished work here, so that the same command can carry on after a stop")
ENGINE = Option("engine", "NAME", "auto (the reported LASSO in R, if R is there), native or r", default="auto")
RUN = (N_PERMUTATIONS, RANDOM_STATE, N_JOBS, SCHEDULER)

GROUP = Option("group", "COLUMN", "the column that holds the groups")
SUBJECT = Option(
    "subject", "COLUMN", "the column that names subjects; left out, evident repeats; or none", gather=subjects
)
COVARIATES = Option("covariates", "COLUMN", "columns to adjust for", gather=list)
FDR = Option("fdr", "Q", "the false discovery rate", number, default=0.05)
CONTRAST = (
    Option("reference", "LEVEL", "the group that changes are measured from, or several to pool", gather=one_or_list),
    Option("case", "LEVEL", "with --reference, picks two groups out of several", gather=one_or_list),
    SUBJECT,
)
FACTORS = (
    Option("categorical", "COLUMN", "factors whose levels have no order", gather=list),
    Option(
        "ordinal", "COLUMN", "ordered factors: time, time=even, dose=low,high or dose=low:1,high:5", gather=ordinals
    ),
)
SURVIVAL = (
    Option("time", "COLUMN", "for a survival outcome, the column that says when follow-up ended"),
    Option("event", "COLUMN", "the column that is 1 where it ended in the event, and 0 where it did not"),
    Option("entry", "COLUMN", "the column that says when it began, for delayed entry"),
)
HORIZON = Option("horizon", "TIME", "for a survival outcome, the time from entry that a risk is for", number)


# The options of `read`

_COLUMN = or_none(str, False)

TABLE = Option("path", "TABLE", "the peak table, as its software wrote it", positional=True)
READ = (
    Option("samples", "SHEET", "the sample sheet"),
    Option("features", "SHEET", "feature annotations"),
    Option("format", "NAME", "the format, in place of recognition: table, mzmine, msdial, xcms, w4m, ..."),
    Option("intensity_scale", "SCALE", "raw, log2, log10 or ln; left out, judged from the data"),
    Option("zeros", "WORD", "absent or measured; left out, absent unless the table is centred"),
    Option("qc", "ID", "the pooled QCs: IDs, a pattern such as 'QC*', COLUMN=VALUE, or none", gather=injections),
    Option("blanks", "ID", "the blanks, in the same forms", gather=injections),
    Option("batch", "COLUMN", "the batch column, or none", _COLUMN),
    Option("run_order", "COLUMN", "the injection-order column, or none", _COLUMN),
    Option("header", "ROW", "the row of names, numbered as a spreadsheet shows it", whole),
    Option("start", "CELL", "the first cell of intensities, such as D6, or their range, D6:K90"),
    Option("orientation", "WORD", "samples_in_rows or samples_in_columns"),
    Option("id_column", "COLUMN", "the column that names the samples or features"),
    Option("metadata", "NAME", "columns or rows that hold no intensities", gather=list),
    Option("measured", "NAME", "columns, rows or the quantity that hold intensities", gather=list),
    Option("missing", "TEXT", "further cell texts that mark a gap", gather=list),
    Option("below_limit", "WORD", "gap or keep, for numbers that the file puts below their limit of detection"),
    Option("delimiter", "MARK", "the character between the table's cells, or tab; left out, it is detected"),
    Option("decimal", "MARK", "the decimal mark, '.' or ','"),
    Option("sheet", "NAME", "the worksheet or R object that holds the intensities, by name or position from 0"),
    Option("encoding", "NAME", "the text encoding, if it is not UTF-8, UTF-16 or Windows-1252"),
    Option("tidy", "yes|no", "merge labels that differ in case, and read dates and units", switch, default=True),
)


# The options of `Recipe`

_LIMIT, _CHOICE = or_none(number), or_none(str)


def _share(text: str) -> object:
    return text if text == "auto" else _LIMIT(text)


PREPARATION = (
    Option("exclude_samples", "ID", "injections to leave out", gather=list),
    Option("exclude_features", "NAME", "features to leave out", gather=list),
    Option("internal_standard", "NAME", "features that each injection is divided by", gather=list),
    Option("min_qc_presence", "SHARE", "the share of QCs that must have a feature, or none", _LIMIT, default=0.5),
    Option("drift", "WORD", "correct drift and batches on the QCs: auto, yes or no", switch, default="auto"),
    Option("keep_wild_qcs", "", "let wild QC injections shape the drift curves and CVs"),
    Option("max_qc_cv", "SHARE", "the limit of the held-out QC CV, or none", _LIMIT, default=0.2),
    Option("sample_factor", "COLUMN", "a column, such as weight, that each sample is divided by"),
    Option("min_blank_ratio", "RATIO", "how many times its level in the blanks a feature must reach", _LIMIT),
    Option("max_d_ratio", "SHARE", "the limit of the QCs' SD over the samples'", _LIMIT),
    Option("keep_failed_injections", "", "keep samples whose whole signal is far below the others'"),
    Option("keep_below_pool", "WORD", "spare features that the pool dilutes: yes or no", switch, default=True),
    Option("split_qc_materials", "WORD", "judge QCs with different labels apart: yes or no", switch, default=True),
)
RECIPE = (
    *PREPARATION,
    Option(
        "min_group_presence", "SHARE", "the share of one group that must have it; auto; or none", _share, default="auto"
    ),
    Option("normalisation", "NAME", "pqn, total, median, none or auto", _CHOICE, default="auto"),
    Option("transform", "NAME", "log, glog, clr, none, or auto, which logs raw intensities", _CHOICE, default="auto"),
    Option("imputation", "NAME", "half_minimum, knn or auto", default="auto"),
    Option("n_neighbours", "K", "the k of kNN imputation", whole, default=5),
    Option("batch_correction", "NAME", "center, combat or none: batch correction that needs no QCs", _CHOICE),
    Option("adjust_batch", "WORD", "adjust for the batch column: yes or no", switch, default=True),
)
STUDY_OPTIONS = {"reading the study": READ, "preprocessing": RECIPE}


# How a command is declared, reads its study and delivers its result


@dataclass(frozen=True)
class Command:
    """A function of the options that were given, which may return an exit status. Its docstring is its help."""

    run: Run
    usage: str
    groups: dict[str, Sequence[Option]]

    @property
    def options(self) -> list[Option]:
        return [option for group in self.groups.values() for option in group]


COMMANDS: dict[str, Command] = {}
RUNNING: ContextVar[Command] = ContextVar("RUNNING")


def command(usage: str, options: dict[str, Sequence[Option]]) -> Callable[[Run], Run]:
    """Make a function the command of its name. `options` are grouped under the titles of its help."""

    def register(run: Run) -> Run:
        COMMANDS[run.__name__] = Command(run, usage, options)
        return run

    return register


def set_up(given: Given) -> tuple[str | None, "ms.Study", Given]:
    """The checked destination, the study and the workflow's arguments; the quick checks come first."""
    if (out := given.pop("out", None)) is not None:
        check_destination(out)
    reading = take(given, (TABLE, *READ))
    if recipe := take(given, RECIPE):
        given["recipe"] = ms.Recipe(**recipe)
    if columns := take(given, SURVIVAL):
        if not {"time", "event"} <= columns.keys() or "outcome" in given:
            raise InputError("A survival outcome needs both --time and --event, in place of --outcome.")
        given["outcome"] = ms.Survival(**columns)
    return out, ms.read(**reading), given


def show_and_save(result: object, out: str | Path | None, codings: "pd.DataFrame | None" = None) -> None:
    """Print a result, and write its folder if there is one. The report names options in place of arguments."""
    text = repr(result)
    if codings is not None:
        text += f"\n\nHeld-out accuracy of each coding\n{codings.to_string(float_format='{:.1%}'.format)}"
    try:
        if out is not None:
            from metabostat.report.folder import save_spelled

            folder = save_spelled(result, out, codings, partial(as_typed, options=RUNNING.get().options))
            text += f"\n\nReport: {folder / 'report.html'}"
    finally:  # neither a full disk nor a closed pipe should cost the other output
        print(text)


# The commands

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


@command(
    "TABLE [--samples SHEET] (--group | --outcome | --time COLUMN --event) COLUMN --out DIR [options]",
    {
        "the question": (TABLE, OUT, *COMPARE),
        "resampling": (*COMPARE_RESAMPLING, CV, *RUN, CHECKPOINT),
        **STUDY_OPTIONS,
    },
)
def compare(given: Given) -> None:
    """Which method best predicts this outcome, and from which features?"""
    out, study, arguments = set_up(given)
    if "lasso" in arguments:
        arguments["lasso"] = ms.LassoLogistic(**arguments["lasso"], random_state=arguments.get("random_state", 0))
    show_and_save(ms.compare_methods(study, **arguments), out)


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
_NOT_FOR_CODINGS = ("coding", "n_permutations", "checkpoint", "fdr")


@command(
    "TABLE [--samples SHEET] [--categorical COLUMN ...] [--ordinal COLUMN ...] --out DIR [options]",
    {"the question": (TABLE, OUT, *DESIGN), "resampling": (N_SPLITS, *RUN, CHECKPOINT), **STUDY_OPTIONS},
)
def design(given: Given) -> None:
    """What does each factor of a designed experiment do?"""
    out, study, arguments = set_up(given)
    codings = None
    if arguments.pop("compare_codings", False) or "codings" in arguments:
        shared = {name: value for name, value in arguments.items() if name not in _NOT_FOR_CODINGS}
        codings = ms.compare_codings(study, **shared)
        arguments.pop("codings", None)
    show_and_save(ms.analyse_design(study, **arguments), out, codings)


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


@command(
    "TABLE [--samples SHEET] --formula FORMULA --out DIR [options]",
    {"the question": (TABLE, OUT, *FIT), "workers": (N_JOBS, SCHEDULER), **STUDY_OPTIONS},
)
def fit(given: Given) -> None:
    """How does each feature follow this formula, or predict the outcome on its left?"""
    out, study, arguments = set_up(given)
    show_and_save(ms.fit_features(study, **arguments), out)


META = (
    Option("cohorts", "NAME=PATH", "folders of results, or tables with estimate and se", gather=cohorts, required=True),
    Option("coefficient", "NAME", "the coefficient to pool, if a table has several"),
    Option("match", "WORD", "HMDB, InChIKey, KEGG, name, feature or a column; left out, the first that matches"),
    Option("standardise", "WORD", "auto, yes or no: whether to pool in standard deviations", switch, default="auto"),
    FDR,
)


@command("--cohorts NAME=PATH NAME=PATH ... --out DIR [options]", {"the question": (OUT, *META)})
def meta(given: Given) -> None:
    """Does it replicate in other cohorts?"""
    check_destination(out := given.pop("out"))
    show_and_save(ms.meta_analyse(**given), out)


PANEL = (
    GROUP,
    *SURVIVAL,
    HORIZON,
    *CONTRAST,
    Option("max_features", "N", "the largest panel that is tried", whole, default=10),
    Option("clinical", "COLUMN", "columns that stay in the model, to see what the features add", gather=list),
    Option("sensitivity", "SHARE", "the least sensitivity that the cut-off aims at; left out, Youden's index", number),
    Option("specificity", "SHARE", "the least specificity, in its place", number),
    Option("tolerance", "AUC", "how much AUC a smaller panel may give up", number, default=0.005),
)
PANEL_RESAMPLING = (
    Option("n_folds", "N", "folds of the cross-validation", whole, default=10),
    Option("n_repeats", "N", "its repeats", whole, default=5),
)


@command(
    "TABLE [--samples SHEET] (--group | --time COLUMN --event) COLUMN --out DIR [options]",
    {"the question": (TABLE, OUT, *PANEL), "resampling": (*PANEL_RESAMPLING, *RUN, CHECKPOINT), **STUDY_OPTIONS},
)
def panel(given: Given) -> None:
    """Which few features predict two groups, or an event? Writes a report, and the locked panel as panel.json."""
    out, study, arguments = set_up(given)
    show_and_save(ms.build_panel(study, **arguments), out)


PANEL_FILE = Option("panel", "PANEL", "a panel's file, or the folder that metabostat panel wrote", positional=True)
APPLY = (
    HORIZON,
    Option("align", "WORD", "align a shifted cohort: qc or cohort; or no, to call it as it is", switch),
    Option("ppm", "PPM", "the tolerance in m/z, for features that have other names", number, default=10.0),
    Option("rt_tolerance", "TIME", "that in retention time, in the training unit; left out, 0.2 min or 12 s", number),
)
EVALUATE = (
    replace(GROUP, help="the column that holds the true groups; with it, the panel is evaluated"),
    *SURVIVAL,
    Option("reference", "LEVEL", "this cohort's name for the panel's reference group", gather=one_or_list),
    Option("case", "LEVEL", "its name for the cases", gather=one_or_list),
    SUBJECT,
    Option("prevalence", "SHARE", "the share of cases where the panel will be used", number),
)


@command(
    "PANEL TABLE [--samples SHEET] [--group COLUMN] [--out DIR] [options]",
    {"the samples": (PANEL_FILE, TABLE, OPTIONAL_OUT, *APPLY), "evaluation": EVALUATE, "reading the study": READ},
)
def predict(given: Given) -> None:
    """Score new samples with a locked panel and print them as CSV, or evaluate it on their --group or --event."""
    stray = [option.flag for option in EVALUATE if option.name in given]
    if stray and not given.keys() & {"group", "time", "event"}:
        raise InputError(
            f"{stray[0]} belongs to an evaluation. Name the true groups with --group, or give --time and --event."
        )
    panel = ms.load_panel(given.pop("panel"))
    out, study, arguments = set_up(given)
    if arguments.keys() & {"group", "outcome"}:
        show_and_save(panel.evaluate(study, **arguments), out)
        return
    from metabostat.report.spreadsheets import guarded

    scores = panel.predict(study, **arguments).rename_axis("sample")
    try:
        scores.rename(index=guarded).map(guarded).to_csv(sys.stdout, lineterminator="\n")
    finally:  # a closed pipe should not cost the report
        if out is not None:
            print(f"Report: {ms.save(scores, out) / 'report.html'}", file=sys.stderr)


INSPECT = (replace(GROUP, help="the columns to audit for confounding", gather=list), SUBJECT)


@command(
    "TABLE [--samples SHEET] [--group COLUMN ...] [--out DIR] [options]",
    {"the question": (TABLE, OPTIONAL_OUT, *INSPECT), **STUDY_OPTIONS},
)
def inspect(given: Given) -> None:
    """Show what was read, audit the design, and judge the QCs before and after correction."""
    out, study, arguments = set_up(given)
    show_and_save(ms.inspect(study, **arguments), out)
    if out is None:
        print("\nAdd --out DIR for a report with the QC figures.")


CORRELATE = (Option("method", "NAME", "spearman or pearson", default="spearman"), COVARIATES, SUBJECT, FDR)
OTHER = Option("other", "TABLE", "a second table of the same samples, such as bacteria")
_READ_OTHER, _PREPARE_OTHER = (
    tuple(replace(option, name=f"other_{option.name}") for option in options if option.name in names)
    for options, names in (
        (READ, ("samples", "features", "intensity_scale", "zeros", "orientation")),
        (RECIPE, ("min_group_presence", "normalisation", "transform", "imputation")),
    )
)


@command(
    "TABLE [--samples SHEET] [--other TABLE] --out DIR [options]",
    {
        "the question": (TABLE, OTHER, OUT, *CORRELATE),
        "the permutation test": RUN,
        "the second table": (*_READ_OTHER, *_PREPARE_OTHER),
        **STUDY_OPTIONS,
    },
)
def correlate(given: Given) -> None:
    """Which features go together, within one table or between two?"""
    path = given.pop("other", None)
    reading, recipe = (
        {name.removeprefix("other_"): value for name, value in take(given, options).items()}
        for options in (_READ_OTHER, _PREPARE_OTHER)
    )
    if path is None and (reading or recipe):
        raise InputError("The options that start with --other- describe a second table. Name it with --other.")
    out, study, arguments = set_up(given)
    other = None if path is None else ms.read(path, **reading)
    show_and_save(ms.correlate(study, other, other_recipe=ms.Recipe(**recipe) if recipe else None, **arguments), out)


CROSSCHECK = (
    GROUP,
    *CONTRAST,
    Option("outcome", "COLUMN", "the column that holds a quantity"),
    Option("formula", "FORMULA", "a formula in R's syntax, in quotes, as for fit"),
    *FACTORS,
    Option("scaling", "NAME", "uv (if left out), pareto or center"),
    Option("n_components", "N", "components of each model; left out, 3", whole),
    Option("reference_file", "FILE", "a JSON file written by crosscheck.R, to use in place of R"),
    Option("export", "DIR", "check nothing, but write a folder from which R alone can make that file"),
)


@command(
    "RESULTS | TABLE [--samples SHEET] [--group COLUMN] [--out DIR] [options]",
    {
        "the question": (TABLE, OPTIONAL_OUT, *CROSSCHECK),
        "reading the study": READ,
        "preparation, skipped unless one of these is given": PREPARATION,
    },
)
def crosscheck(given: Given) -> int:
    """Does R get the same numbers, in a study or in a folder of results? Exits with 1 unless it does."""
    if "export" in given:
        if given.keys() & {"out", "reference_file"}:
            raise InputError("--export runs no check, so it goes with neither --out nor --reference-file.")
        folder = given.pop("export")
        _, study, arguments = set_up(given)
        print(f'In "{folder}", run:\n{ms.export_crosscheck(study, folder, **arguments)}')
        return 0
    if given.keys() <= {TABLE.name, "out"} and Path(given[TABLE.name], "run.json").is_file():
        out, result = given.get("out"), ms.crosscheck(given[TABLE.name])
    else:
        out, study, arguments = set_up(given)
        result = ms.crosscheck(study, **arguments)
    show_and_save(result, out)
    return 0 if result.passed else FAILED


REPEAT = (
    Option("record", "RECORD", "a folder of results, or its run.json", positional=True),
    OUT,
    Option("inputs", "DIR", "the folder that now holds the input files, if they have moved"),
    Option("allow_changed", "", "go on although the inputs have changed"),
)


@command("RECORD --out DIR [options]", {"the run": (*REPEAT, N_JOBS, SCHEDULER)})
def repeat(given: Given) -> int:
    """Repeat a run from its record. Exits with 1 unless the tables come out identical."""
    repetition = ms.repeat(folder=given.pop("out"), **given)
    print(f"{repetition.result!r}\n\nReport: {repetition.folder / 'report.html'}\n{repetition!r}")
    return 0 if repetition.identical else FAILED


@command(
    "[--library FOLDER]",
    {"options": [Option("library", "FOLDER", "the R library to install into; by default, the first of .libPaths()")]},
)
def rpackage(given: Given) -> None:
    """Install the R package, which then uses this Python."""
    from metabostat.r.installation import install_package

    print(install_package(**given), end="")


@command("", {})
def doctor(given: Given) -> int:
    """Show which R and R packages were found, and how to mend what is missing."""
    diagnosis = ms.r.doctor()
    print(repr(diagnosis))
    return 0 if diagnosis.ok else FAILED
