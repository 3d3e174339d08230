"""Decisions about batches, run order and repeats."""

from metabostat.core.decisions.decision import decision


@decision(undo="Recipe(adjust_batch=False)")
def batches_adjusted(column: str, n_batches: int) -> str:
    return f'The {n_batches} batches in "{column}" were adjusted for'
