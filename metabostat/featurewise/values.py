"""The values that the battery tests: after a recipe, or as they stand."""

from dataclasses import dataclass, replace

import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.blocks import block_names
from metabostat.preprocess import Prepared
from metabostat.preprocess.fold import FoldPreprocessor


@dataclass(frozen=True)
class Values:
    """Every feature of a study, in order of name, for the samples of one comparison.

    Attributes:
        table: Samples × features, with gaps as NaN.
        scale: Its intensity scale.
        guard_level: Whether hits must be told from a difference in the overall level.
        blocks: In a merged study, the name of each feature's block.
        before_glog: The raw table, if `table` holds its generalised logs, whose differences are not log ratios.
    """

    table: pd.DataFrame
    scale: str
    guard_level: bool = False
    blocks: Array | None = None
    before_glog: pd.DataFrame | None = None

    def take(self, rows: Array) -> "Values":
        raw = None if self.before_glog is None else self.before_glog.iloc[rows]
        return replace(self, table=self.table.iloc[rows], before_glog=raw)


def after_recipe(prepared: Prepared, ids: pd.Index) -> tuple[Values, FoldPreprocessor]:
    """The values after the recipe's remaining steps, and those steps as learned from these samples."""
    study, measured = prepared.study, in_order(prepared.study.intensities, ids)
    X, names = measured.to_numpy(), measured.columns
    steps = FoldPreprocessor(prepared, names).fit(X, ids)
    table = pd.DataFrame(steps.observed(X, ids), ids, names, copy=False)
    raw = pd.DataFrame(steps.normalised(X, ids), ids, names) if steps.transform == "glog" else None
    named = block_names(study.features)
    blocks = None if named is None else named[names].to_numpy()
    return Values(table, steps.scale, prepared.guards_overall_level, blocks, raw), steps


def in_order(table: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    """These rows, with the columns sorted, so that the order in a file cannot matter."""
    return (table if table.index.equals(ids) else table.loc[ids]).sort_index(axis=1)
