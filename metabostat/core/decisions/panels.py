"""Decisions in building a panel, and in applying it to new samples."""

from collections.abc import Mapping

from metabostat.core.decisions.decision import decision
from metabostat.core.errors import listed


@decision()
def batch_correction_unused() -> str:
    return (
        "The recipe's batch_correction was not used, since a new sample comes from a batch that it has not learned. "
        "Features were chosen within batches instead"
    )


@decision(undo="horizon=")
def horizon_chosen(horizon: float) -> str:
    return f"Risks are for a horizon of {horizon:g}, the median follow-up without the event"


@decision()
def features_matched(rule: str, columns: Mapping[str, str]) -> str:
    pairs = listed(f'{feature}" to "{column}' for feature, column in columns.items())
    return f"Matched by {rule}: {pairs}"


@decision(undo="align=None")
def cohort_drift_corrected() -> str:
    return "Drift and batches were corrected on the cohort's own QCs"


@decision(undo="align=None")
def aligned_on_qcs() -> str:
    return "Each feature was aligned so that the QCs have the median that they had in training"


@decision(undo="align=None")
def aligned_on_cohort() -> str:
    return (
        "Each feature was aligned so that the cohort has the training median. Calls and probabilities then assume "
        "about the same share of cases as in training"
    )


@decision()
def prepared_as_in_training(given_scale: str, scale: str) -> str:
    logs = "no logarithm was taken" if scale == given_scale else f"values were put on the {scale} scale"
    return f"As in training, {logs}; any normalisation and imputation used what was learned there"
