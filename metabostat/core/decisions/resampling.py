"""Decisions about what the models are given in their folds, and about their permutation test."""

from collections.abc import Sequence

from metabostat.core.decisions.decision import decision
from metabostat.core.errors import listed
from metabostat.core.result import counted


@decision()
def dispersions_equalised() -> str:
    return "The groups differ in spread, so the permutation test first gave every sample the same spread"


@decision()
def modelled_within_subjects() -> str:
    return "The groups were measured on the same subjects, so tests are paired and models are multilevel"


@decision()
def unpaired_left_out_of_models(samples: Sequence[str]) -> str:
    return f"Without a pair, and so in each feature's test but not in the models: {listed(samples)}"


@decision(undo='Recipe(imputation="knn")')
def gaps_at_half_minimum(n_features: int) -> str:
    return (
        f"In {counted(n_features, 'feature')} gaps were too many to be random, and the PLS model saw half the minimum"
    )
