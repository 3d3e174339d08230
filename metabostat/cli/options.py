"""The options that several commands share. Each has the name of the API's argument, and the API checks its value."""

from dataclasses import replace

from metabostat.cli.syntax import Option, injections, number, one_or_list, or_none, ordinals, subjects, switch, whole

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
