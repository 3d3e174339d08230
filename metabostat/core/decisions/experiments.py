"""Decisions in the analysis of a designed experiment."""

from metabostat.core.decisions.decision import decision
from metabostat.core.result import counted


@decision(undo='Recipe(imputation="knn")')
def gaps_at_half_minimum(n_features: int) -> str:
    return (
        f"In {counted(n_features, 'feature')} gaps were too many to be random, and the PLS model saw half the minimum"
    )
