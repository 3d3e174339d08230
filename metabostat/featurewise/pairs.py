"""The pairs of features of one or two studies: their scores, and whether they correlate beyond the overall levels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from metabostat.core.arrays import Array
from metabostat.core.decisions import correlation as decide
from metabostat.core.decisions.decision import Decision
from metabostat.core.errors import InputError
from metabostat.core.names import display_names
from metabostat.core.study import Study
from metabostat.design.nuisance import Nuisance
from metabostat.featurewise.correlation import PartialCorrelation, Residuals, gehan_scores
from metabostat.featurewise.fdr import benjamini_hochberg
from metabostat.featurewise.testing import LEVEL_P
from metabostat.preprocess import Prepared
from metabostat.preprocess.analysis import Analysis, BlockValues

MOST_PAIRS = 25_000_000


@dataclass(frozen=True)
class CorrelatedStudy:
    """One side of the pairs.

    Attributes:
        study: As it was given.
        analysis: Its preparation and filters, for the samples that take part.
        found: What was decided about it before its preparation.
    """

    study: Study
    analysis: Analysis
    found: tuple[Decision, ...]

    @property
    def prepared(self) -> Prepared:
        return self.analysis.prepared

    @property
    def ledger(self) -> pd.DataFrame:
        """Each dropped feature or sample, with the rule and the value that dropped it."""
        return self.analysis.ledger

    @property
    def values(self) -> pd.DataFrame:
        """Samples × the features that passed: normalised and transformed, with gaps as NaN."""
        return self.analysis.values

    @cached_property
    def filled(self) -> pd.DataFrame:
        """`values`, with the gaps filled by the recipe's imputation."""
        analysis = self.analysis
        complete = analysis.steps.complete(analysis.measured.to_numpy(), analysis.design.ids)
        return self.values.fillna(pd.DataFrame(complete[:, analysis.passed], *self.values.axes))

    def is_censored(self, method: str) -> bool:
        """Whether the gaps are ranked by their detection limits, and not imputed."""
        return method == "spearman" and self.prepared.recipe.imputation == "auto"

    @cached_property
    def names(self) -> pd.Series:
        """What a reader calls each feature."""
        return display_names(self.study.features)

    @property
    def decisions(self) -> tuple[str, ...]:
        """What its preparation did without being asked. The design, which both studies share, is not among these."""
        own = [each for each in self.analysis.decisions if each not in self.analysis.design.decisions]
        gaps = float(self.values.isna().to_numpy().mean())
        low = [decide.gaps_low(gaps)] if gaps and self.prepared.recipe.imputation != "knn" else []
        return (*self.found, *own, *low)

    def residuals(self, model: PartialCorrelation, method: str) -> Residuals:
        has_gaps = self.values.isna().any().to_numpy()
        scores = (self.filled if has_gaps.any() and not self.is_censored(method) else self.values).to_numpy(copy=True)
        for block in self.analysis.blocks if method == "spearman" else ():
            scores[:, block.columns] = gehan_scores(scores[:, block.columns], block.limits)
        return model.residuals(scores, has_gaps)

    @cached_property
    def open_blocks(self) -> list[BlockValues]:
        """The blocks whose overall level may be biology or the amount of sample, since the user has not said which."""
        return [block for block in self.analysis.blocks if self.analysis.leaves_level_open(block)]

    def levels(self, method: str) -> Array:
        """Samples × `open_blocks`: the overall levels, or their ranks."""
        levels = np.hstack([self.analysis.overall_level(block).values for block in self.open_blocks])
        return rankdata(levels, axis=0) if method == "spearman" else levels

    def in_open_blocks(self) -> Array:
        """Features × `open_blocks`: whether the feature is an amount in that block."""
        places, amounts = np.arange(self.values.shape[1]), self.prepared.amounts[self.values.columns].to_numpy()
        return np.column_stack([amounts & np.isin(places, block.columns) for block in self.open_blocks])


def pair_positions(n_features: int, n_others: int | None) -> tuple[Array, Array]:
    """The positions of the two features of every pair."""
    count = n_features * (n_features - 1) // 2 if n_others is None else n_features * n_others
    if count > MOST_PAIRS:
        raise InputError(
            f"There are {count:,} pairs of features, and the limit is {MOST_PAIRS:,}. Choose features with "
            "study.subset(features=...), or relate the two blocks as wholes with O2PLS."
        )
    if not count:
        raise InputError("The study has only one feature. Give a second study as other=.")
    if n_others is None:
        return np.triu_indices(n_features, 1)
    return np.divmod(np.arange(count, dtype=np.int32), n_others)


def linked_levels(first: CorrelatedStudy, second: CorrelatedStudy, model: PartialCorrelation, method: str) -> Array:
    """The first study's open blocks × the second's: whether their overall levels correlate."""
    shape = len(first.open_blocks), len(second.open_blocks)
    if not all(shape):
        return np.zeros(shape, dtype=bool)
    x, y = (model.residuals(side.levels(method), np.zeros(len(side.open_blocks))) for side in (first, second))
    return model.test(x, y, *pair_positions(*shape))["p"].reshape(shape) < LEVEL_P


def holds_given_levels(
    table: pd.DataFrame, first: CorrelatedStudy, second: CorrelatedStudy, linked: Array, method: str, fdr: float
) -> Array:
    """Which pairs are outside the linked blocks, or pass the FDR with the same sign given those blocks' levels."""
    design, (rows, columns) = first.analysis.design, table.index.codes
    levels = np.hstack([first.levels(method)[:, linked.any(axis=1)], second.levels(method)[:, linked.any(axis=0)]])
    nuisance = design.nuisance.joined(Nuisance.of(pd.DataFrame(levels, design.ids).add_prefix("(overall level) ")))
    model = PartialCorrelation(replace(design, nuisance=nuisance), method)
    in_doubt = (first.in_open_blocks() @ linked @ second.in_open_blocks().T)[rows, columns]
    if model.residual_df < 2 or not table["hit"].any():
        return np.asarray(~in_doubt)
    again = model.test(first.residuals(model, method), second.residuals(model, method), rows, columns)
    q = benjamini_hochberg(np.where(in_doubt, again["p"], table["p"]))
    return np.asarray(~in_doubt | ((q < fdr) & (again["r"] * table["r"].to_numpy() > 0)))
