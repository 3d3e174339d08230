"""Decisions of the models in which the feature is the exposure, and of pooling them over cohorts."""

from metabostat.core.decisions.decision import decision
from metabostat.core.result import counted


@decision(undo="writing + {column} in the formula")
def batches_stratified(column: str) -> str:
    return f'Each batch of "{column}" has its own baseline hazard'


@decision()
def levels_conditioned_on(column: str) -> str:
    return f'The levels of "{column}" are too small for an intercept each, so they were taken as matched sets'


@decision(undo="moderate=False")
def gaps_filled(n_features: int, n_below_limit: int) -> str:
    low = f"; those of {n_below_limit} lie mostly below the detection limit" if n_below_limit else ""
    return f"The gaps of {counted(n_features, 'feature')} were put at their expected values, without the outcome{low}"
