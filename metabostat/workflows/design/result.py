"""The result of `analyse_design`."""

from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from metabostat.featurewise.testing import ModelFit
from metabostat.models.asca.estimator import ASCA
from metabostat.models.structured.estimator import StructuredPLS
from metabostat.preprocess import Audit
from metabostat.workflows.shared import StudyResult


@dataclass(frozen=True, repr=False, eq=False)
class DesignResult(StudyResult):
    """What each factor of a designed experiment does. Accuracies and shares run from 0 to 1, and levels are text.

    Attributes:
        summary: One row per factor: `kind`, `n_levels`; the `p` of its test, which is that in `asca.table_`;
            `p_adjusted` (Holm, over factors); `p_floor`, the least p that the design and the shuffles allow; its
            `n_markers`; the held-out `accuracy` and its `accuracy_sd` over splits; `chance` (the mean of `null`);
            `p_paired` (the paper's figure); and the median `n_components`.
        markers: The hits (q < `fdr`) of each factor and interaction, strongest first: `effect`, `feature`, its compound
            `name`, the levels that it is `highest_in` and `lowest_in`, and its test as in `asca.features_`, which has
            every feature.
        compounds: The table of `group_features`: which features are ions of one compound.
        confusion: For each factor, true levels × predicted levels; each row adds up to 1.
        conditional_confusion: For each (factor, other factor), the same with rows (level of the other, true level).
        conditional_accuracy: The `accuracy` of each `factor`, `given` each `level` of another.
        wrong_blocks: The share of predictions with 0, 1, ... factors wrong.
        sample_accuracy: Samples × factors: how often each sample was predicted right; NaN if it was never tested.
        null: Permutations × factors: the accuracy on one test set with that factor shuffled; NaN if it cannot be.
        splits: One row per split, with (measure, factor) columns: `accuracy`, `n_components` and, for the paired
            p-value, `accuracy_permuted`.
        held_out: Splits × samples: the test sets.
        scheme: How they were drawn: "replicate", "subject" or "k-fold".
        vip: Features × factors: the largest VIP of each factor's Y columns, in the model of all samples.
        column_vip: Features × (block, column).
        top_features: The ten features of highest VIP per factor: `factor`, `rank`, `feature`, `vip`.
        interactions: One row per pair of factors: `df`, `share` of the variation, pseudo-`f`, `p`, `p_adjusted`,
            whether they `interact` (NA if untested), the `scale` of the test and `n_features` that are hits.
        interaction_features: For each pair, its table of `asca.features_`.
        asca: The fitted `ASCA`, with `table_`, `features_`, `scores_`, `loadings_` and `explained_`.
            `asca.shuffled_scores(effect)` scores every feature under shuffles that respect the design.
        y_coding: The Y of each cell, with (block, column) columns.
        cells: For each cell that exists, indexed like `y_coding`: `n_samples` and independent `n_replicates`.
        factors: Samples × factors, as categories in the order of the levels: the cell of each row of `values`.
        n_filled_low: How many features have too many gaps to be random, which the model saw as low values.
        model: The `StructuredPLS` of all samples, fitted to `values` after imputation and adjustment.
        audit: The checks of the factors against batch, run order and the other columns.
        cautions: The sentences of the headline that qualify its verdicts.
        fit: The model of each feature.
    """

    call: ClassVar[str] = "analyse_design"

    summary: pd.DataFrame
    markers: pd.DataFrame
    compounds: pd.DataFrame
    confusion: dict[str, pd.DataFrame]
    conditional_confusion: dict[tuple[str, str], pd.DataFrame]
    conditional_accuracy: pd.DataFrame
    wrong_blocks: pd.Series
    sample_accuracy: pd.DataFrame
    null: pd.DataFrame
    splits: pd.DataFrame
    held_out: pd.DataFrame
    scheme: str
    vip: pd.DataFrame
    column_vip: pd.DataFrame
    top_features: pd.DataFrame
    interactions: pd.DataFrame
    interaction_features: dict[str, pd.DataFrame]
    asca: ASCA
    y_coding: pd.DataFrame
    cells: pd.DataFrame
    factors: pd.DataFrame
    n_filled_low: int
    model: StructuredPLS
    audit: Audit
    cautions: tuple[str, ...]
    fit: ModelFit

    @property
    def scale(self) -> str:
        """The scale of `values`: "log2", "glog", "raw", ... or "unknown"."""
        return self.analysis.scale_or_glog

    def leading_tables(self) -> dict[str, pd.DataFrame]:
        factors = self.summary[["p", "p_adjusted", "n_markers", "accuracy", "chance"]]
        tables = {"Factors": factors, "Interactions": self.interactions[["share", "p", "p_adjusted", "n_features"]]}
        return {title: table.dropna(axis=1, how="all") for title, table in tables.items() if len(table)}
