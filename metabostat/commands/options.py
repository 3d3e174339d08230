"""Every option, declared once. Each has the name of the API's argument, and the API checks its value."""

from dataclasses import replace

from metabostat.commands.syntax import (
    Option,
    injections,
    lasso_settings,
    number,
    or_none,
    ordinals,
    switch,
    weights,
    whole,
)

_LIMIT, _CHOICE, _COLUMN = or_none(number), or_none(str), or_none(str, False)

TABLE = Option("path", "TABLE", "the peak table, as its software wrote it", positional=True)
OUT = Option("out", "DIR", "a new or empty folder, or one with earlier results", required=True)
OPTIONAL_OUT = replace(OUT, help="also write a report, in this folder", required=False)
DEMO_OUT = replace(OUT, help="the folder for both reports", required=False, default="demo-results")

READ = (
    Option("samples", "SHEET", "the sample sheet"),
    Option("features", "SHEET", "feature annotations"),
    Option("format", "NAME", "the format, in place of recognition: table, mzmine, msdial, xcms, w4m, ..."),
    Option("intensity_scale", "SCALE", "raw, log2, log10 or ln; left out, raw if any value is above 100"),
    Option("zeros", "WORD", "absent or measured", default="absent"),
    Option("qc", "ID", "the pooled QCs: IDs, a pattern such as 'QC*', COLUMN=VALUE, or none", gather=injections),
    Option("blanks", "ID", "the blanks, in the same forms", gather=injections),
    Option("batch", "COLUMN", "the batch column, or none", _COLUMN),
    Option("run_order", "COLUMN", "the injection-order column, or none", _COLUMN),
    Option("orientation", "WORD", "samples_in_rows or samples_in_columns"),
    Option("id_column", "COLUMN", "the column that names the rows of a plain table"),
    Option("metadata", "NAME", "columns or rows of a plain table that hold no intensities", gather=list),
    Option("measured", "NAME", "columns or rows that hold intensities, whatever they look like", gather=list),
    Option("missing", "TEXT", "further cell texts that mark a gap", gather=list),
    Option("decimal", "MARK", "the decimal mark, '.' or ','"),
    Option("sheet", "NAME", "the worksheet that holds the intensities"),
    Option("encoding", "NAME", "the text encoding, if it is not UTF-8, UTF-16 or Windows-1252"),
)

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
)
RECIPE = (
    *PREPARATION,
    Option("min_group_presence", "SHARE", "the share of one group that must have it, or none", _LIMIT, default=0.8),
    Option("normalisation", "NAME", "pqn, total, median or none", _CHOICE),
    Option("transform", "NAME", "log, glog, none, or auto, which logs raw intensities", _CHOICE, default="auto"),
    Option("imputation", "NAME", "half_minimum, knn or auto", default="auto"),
    Option("n_neighbours", "K", "the k of kNN imputation", whole, default=5),
)

N_PERMUTATIONS = Option("n_permutations", "N", "shuffles of the labels; 0 skips the tests", whole, default=199)
N_SPLITS = Option("n_splits", "N", "test sets of a design", whole, default=1000)
RANDOM_STATE = Option("random_state", "SEED", "the seed of all splits and shuffles", whole, default=0)
N_JOBS = Option("n_jobs", "N", "workers; left out, every core. It changes no result", whole)
SCHEDULER = Option("scheduler", "ADDRESS", "resample on the Dask cluster at this address")
ENGINE = Option("engine", "NAME", "auto (the reported LASSO in R, if R is there), native or r", default="auto")
COMPARE_RESAMPLING = (
    Option("n_bootstraps", "N", "resamples for the LASSO's selection frequencies; 0 skips them", whole, default=1000),
    Option("n_folds", "N", "outer folds", whole, default=7),
    Option("n_repeats", "N", "repeats of the cross-validation", whole, default=10),
)

_GROUP = Option("group", "COLUMN", "the column that holds the groups")
_SUBJECT = Option("subject", "COLUMN", "the column that names subjects, for repeats and pairs")
_CONTRAST = (
    Option("reference", "LEVEL", "the group that changes are measured from; left out, the first in sorted order"),
    Option("case", "LEVEL", "with --reference, picks two groups out of several"),
    _SUBJECT,
)
_FACTORS = (
    Option("categorical", "COLUMN", "factors whose levels have no order", gather=list),
    Option(
        "ordinal", "COLUMN", "ordered factors: time, time=even, dose=low,high or dose=low:1,high:5", gather=ordinals
    ),
)

COMPARE = (
    replace(_GROUP, required=True),
    *_CONTRAST,
    Option("covariates", "COLUMN", "columns to adjust for", gather=list),
    Option("test", "NAME", "auto, tree (as published), or one test: student, welch, mann-whitney, ...", default="auto"),
    Option("fdr", "Q", "the false discovery rate", number, default=0.05),
    Option("n_orthogonal", "N", "OPLS-DA's orthogonal components; left out, chosen in each fold", whole),
    Option("lasso", "NAME=VALUE", "the LASSO's penalty, l2_penalty, criterion or cv", gather=lasso_settings),
    Option("extra_arms", "NAME", "further methods: vip_q, stability, sparse_plsda", gather=list),
    ENGINE,
    Option("compounds", "FILE", "names and monoisotopic masses, to annotate the selected features"),
    Option("ppm", "PPM", "the mass tolerance of that annotation", number, default=10.0),
    Option("adducts", "NAME", "its adducts: positive, negative, or names such as M+H", gather=list),
)

DESIGN = (
    *_FACTORS,
    _SUBJECT,
    Option("coding", "NAME", "structured, cells, separate or joint", default="structured"),
    Option("compare_codings", "", "also give the accuracy of every coding, on the same splits"),
    Option("codings", "NAME", "compare only these codings", gather=list),
    Option("scaling", "NAME", "center, uv, pareto, vast, range or level", default="center"),
    Option("block_weights", "BLOCK=WEIGHT", "multiply the codes of a block of Y", gather=weights),
    Option("max_components", "N", "the most components that the inner loop tries", whole, default=15),
)

INSPECT = (replace(_GROUP, help="the columns to audit for confounding", gather=list), _SUBJECT)

CROSSCHECK = (
    _GROUP,
    *_CONTRAST,
    *_FACTORS,
    Option("scaling", "NAME", "uv (if left out), pareto or center"),
    Option("n_components", "N", "components of each model; left out, 3", whole),
    Option("reference_file", "FILE", "a JSON file written by crosscheck.R, to use in place of R"),
    Option("export", "DIR", "check nothing, but write a folder from which R alone can make that file"),
)

REPEAT = (
    Option("record", "RECORD", "a folder of results, or its run.json", positional=True),
    OUT,
    Option("inputs", "DIR", "the folder that now holds the input files, if they have moved"),
    Option("allow_changed", "", "go on although the inputs have changed"),
)
