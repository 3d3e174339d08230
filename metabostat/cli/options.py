"""The options that several commands share. Each has the name of the API's argument, and the API checks its value."""

from dataclasses import replace

from metabostat.cli.syntax import (
    Option,
    number,
    one_or_list,
    ordinals,
    subjects,
    whole,
)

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
