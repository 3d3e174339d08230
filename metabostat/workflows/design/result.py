"""The result of `analyse_design`, and its headline."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import pandas as pd

from metabostat.core.errors import listed
from metabostat.core.study import Study
from metabostat.models.asca.estimator import ASCA
from metabostat.models.structured.estimator import StructuredPLS
from metabostat.preprocess import Audit, Prepared

ALPHA = 0.05


@dataclass(frozen=True, repr=False)
class DesignResult:
    """What each factor of a designed experiment does. Accuracies and shares run from 0 to 1, and levels are text.

    Attributes:
        headline: The findings in plain sentences.
        summary: One row per factor: `kind`, `n_levels`, the held-out `accuracy` and its `accuracy_sd` over splits,
            `chance` (the mean of `null`), `p`, `p_adjusted` (Holm, over factors), `p_paired` (the paper's figure),
            `accuracy_tested` (the statistic that `p` compares with `null`) and the median `n_components`.
        confusion: For each factor, true levels × predicted levels; each row adds up to 1.
        conditional_confusion: For each (factor, other factor), the same with rows (level of the other, true level).
        conditional_accuracy: The `accuracy` of each `factor`, `given` each `level` of another.
        wrong_blocks: The share of predictions with 0, 1, ... factors wrong.
        sample_accuracy: Samples × factors: how often each sample was predicted right; NaN if it was never tested.
        null: Permutations × factors: the accuracy with that factor shuffled; NaN if it cannot be.
        splits: One row per split, with (measure, factor) columns: `accuracy`, `n_components` and, for the paired
            p-value, `accuracy_permuted`.
        held_out: Splits × samples: the test sets.
        scheme: How they were drawn: "replicate", "subject" or "k-fold".
        vip: Features × factors: the largest VIP of each factor's Y columns, in the model of all samples.
        column_vip: Features × (block, column).
        top_features: The ten features of highest VIP per factor: `factor`, `rank`, `feature`, `vip`.
        interactions: One row per pair of factors: `df`, `share` of the variation, pseudo-`f`, `p`, `p_adjusted`,
            whether they `interact` (NA if untested), the `scale` of the test and `n_features` at q ≤ 0.05.
        interaction_features: For each pair, a table by feature, strongest first: `share`, `f`, `p`, `q`.
        asca: The fitted `ASCA`, with `table_`, `scores_`, `loadings_` and `explained_`.
        y_coding: The Y of each cell, with (block, column) columns.
        cells: For each cell that exists, indexed like `y_coding`: `n_samples` and independent `n_replicates`.
        factors: Samples × factors, as categories in the order of the levels: the cell of each row of `values`.
        values: Samples × modelled features, normalised and transformed, with gaps left as NaN: what box plots show.
        scale: The scale of `values`: "log2", "glog", "raw", ... or "unknown".
        model: The `StructuredPLS` of all samples, fitted to `values` after imputation.
        ledger: Each dropped feature or sample, with the rule and the value that dropped it.
        audit: The checks of the factors against batch, run order and the other columns.
        notes: What was decided, skipped or found odd, in sentences.
        prepared: The study after the preprocessing steps that run once.
        settings: The arguments of the call, as plain data.
        study: The study as given.
    """

    headline: tuple[str, ...]
    summary: pd.DataFrame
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
    values: pd.DataFrame
    scale: str
    model: StructuredPLS
    ledger: pd.DataFrame
    audit: Audit
    notes: tuple[str, ...]
    prepared: Prepared
    settings: dict[str, Any]
    study: Study

    def _tables(self) -> list[pd.DataFrame]:
        shown = self.summary[["kind", "accuracy", "chance", "p", "p_adjusted", "p_paired", "n_components"]]
        return [table.round(3) for table in (shown, self.interactions) if len(table)]

    def __repr__(self) -> str:
        tables, notes = (table.to_string() for table in self._tables()), (f"- {note}" for note in self.notes)
        return "\n\n".join(["\n".join(self.headline), *tables, "\n".join(notes)]).strip()

    def _repr_html_(self) -> str:
        findings = "".join(f"<p>{escape(sentence)}</p>" for sentence in self.headline)
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        return f"{findings}{''.join(table.to_html() for table in self._tables())}<ul>{notes}</ul>"


def headline(summary: pd.DataFrame, interactions: pd.DataFrame, warnings: Sequence[str]) -> tuple[str, ...]:
    """The findings as sentences. Where there is no evidence, the first one says so."""
    sentences = []
    if (untested := summary["p"].isna()).all():
        sentences.append("No factor was tested by permutation, so these accuracies are not yet evidence of an effect.")
    elif not (summary["p_adjusted"] <= ALPHA).any():
        which = listed(summary.index[~untested]) if untested.any() else "any factor"
        caveat = f"{listed(summary.index[untested])} could not be tested. " * bool(untested.any())
        sentences.append(f"{caveat}There is no evidence that {which} can be predicted from these features.")
    for name, row in summary.iterrows():
        figures = f"{row['accuracy']:.0%} of held-out samples right"
        if pd.isna(row["p"]):
            sentences.append(f'"{name}": {figures}; not tested.')
            continue
        figures += f" against {row['chance']:.0%} by chance ({_p(row)})"
        found = row["p_adjusted"] <= ALPHA
        sentences.append(f'"{name}" has an effect: {figures}.' if found else f'No evidence for "{name}": {figures}.')
    for name, row in interactions.dropna(subset="p").iterrows():
        scale = "the scale given" if row["scale"] == "unknown" else f"the {row['scale']} scale"
        opening = f"There is an interaction {name}" if row["interact"] else f"No evidence of an interaction {name}"
        sentences.append(f"{opening} on {scale} ({_p(row)}).")
    return (*sentences, *warnings)


def _p(row: pd.Series) -> str:
    lost = row["p"] <= ALPHA < row["p_adjusted"]
    return f"p = {row['p']:.2g}" + f", but {row['p_adjusted']:.2g} after allowing for the other tests" * bool(lost)
