"""Decisions about batches, run order and repeats."""

from metabostat.core.decisions.decision import decision

SAMPLE_IDS = "the sample IDs"
"""The source of subjects that were read from the IDs, and not from a column."""


@decision(undo="Recipe(adjust_batch=False)")
def batches_adjusted(column: str, n_batches: int) -> str:
    return f'The {n_batches} batches in "{column}" were adjusted for'


@decision(undo="Recipe(adjust_batch=False)")
def run_order_adjusted(column: str, df: int) -> str:
    curve = "a straight line" if df == 1 else f"a natural spline with {df} degrees of freedom"
    return f'No QCs corrected the drift, so the run order in "{column}" was adjusted for by {curve}'


@decision(undo='covariates="{column}"')
def run_order_confounded(column: str) -> str:
    return (
        f'By "{column}", the samples were run sorted by what is compared, so a difference may be biology or a change '
        "in the instrument. They show no drift otherwise, and the run order was not adjusted for"
    )


@decision()
def run_order_unreadable(column: str) -> str:
    return (
        f'The run order in "{column}" is neither numbers nor times written as 2024-12-31 09:30, so drift was not '
        "adjusted for and may pass for a difference"
    )


@decision(undo="subject=False")
def subjects_found(source: str, n_samples: int, n_subjects: int) -> str:
    return (
        f"By {_named(source)}, the {n_samples} samples are repeats of {n_subjects} subjects, and these were the unit "
        "of every test and split"
    )


@decision(undo="subject=False")
def subjects_labelled(source: str, n_samples: int, n_subjects: int) -> str:
    return (
        f"By {_named(source)}, the {n_samples} samples seem to be repeats of {n_subjects} subjects. Their values "
        "do not show it, but to be safe these were the unit of every test and split"
    )


def _named(source: str) -> str:
    return source if source == SAMPLE_IDS else f'"{source}"'


@decision(undo='subject=["{column}"]')
def subjects_nested(column: str, within: str) -> str:
    return (
        f'"{column}" was taken to start afresh in each "{within}", since samples that share only that label are not '
        "alike"
    )


@decision(undo="subject={without}")
def clusters_found(column: str, n_subjects: int, n_clusters: int, without: str) -> str:
    return (
        f'The {n_subjects} subjects share {n_clusters} values of "{column}", and these were the unit of every test and '
        "split"
    )


@decision(undo="subject={without}")
def clusters_adjusted(column: str, n_clusters: int, without: str) -> str:
    return f'The {n_clusters} values of "{column}" were adjusted for'
