"""What a comparison of methods returns."""

from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import Any

import pandas as pd

from metabostat.core.groups import Groups
from metabostat.core.study import Study
from metabostat.models.overview import Overview
from metabostat.preprocess import Audit, Prepared
from metabostat.resampling.validate import Validation
from metabostat.workflows.compare.sensitivity import Sensitivity

SHOWN = ["n_selected", "n_selected_null", "r2y", "q2", "q2_apparent", "auc", "p", "stability", "verdict"]
SHOWN_OF_MARKERS = ["higher_in", "log2_fold_change", "q", "vip_opls_uv", "lasso_frequency"]
_MARKERS_SHOWN = 15


@dataclass(frozen=True, repr=False)
class Comparison:
    """Selection methods compared on two groups. Every direction is case over reference.

    Attributes:
        headline: The answer, in sentences.
        evidence: Whether any arm predicts better than chance, allowing for the number of arms; None if untested.
        p: That test's p: the permutation p of the best arm's Q2.
        summary: One row per arm. `n_selected` stands beside `n_selected_null`, the median under shuffled labels.
            `r2y` is the fit. `q2` (with `q2_sd` over repeats), `auc` (with its interval) and `balanced_accuracy` are
            held out; `q2_apparent` is the published way. `p` is the arm's permutation p, `p_adjusted` allows for
            the other arms, and `verdict` follows from it. `stability` is that of the selection across folds, and
            `p_vs_best` compares Q2 with the best arm's.
        selected: Features that passed the filters × arms.
        consensus: The rows of `markers` that `opls_uv`, `fdr_opls_uv` and `lasso` all select.
        markers: For each feature that passed the filters, best first: the arms that select it, the battery's
            verdict, VIPs, the LASSO's coefficient and bootstrap frequency, identical features and annotations.
        univariate: The battery's whole table.
        effects: Effect sizes with intervals, and power, for the consensus.
        annotations: Every match of a selected feature to the compound table, or None without one.
        overlap: Arms × arms: how many features both select.
        pairwise: Paired comparisons of the arms' held-out Q2 and AUC.
        predictions: Each sample's group, and each arm's held-out prediction from 0 (reference) to 1 (case).
        validation: Each arm's `Validation`, with its permutation null and ROC curve.
        models: Each arm's estimator, fitted to all the samples; None if no feature reached it.
        sensitivity: The selections under other preprocessing.
        pca: The samples and QCs on two components, with outlier flags.
        values: Samples × features that passed, as tested: corrected and transformed, with gaps.
        scale: The intensity scale of `values`.
        ledger: Each dropped feature or sample, with the rule and the value.
        audit: The checks of the design.
        notes: What was skipped, decided or noticed.
        engines: What ran the reported "lasso", "opls" and "battery", and the "resampling": "r" or "native".
        groups: The groups and their samples.
        prepared: The study after the steps that run once, with the QC figures and the recipe.
        study: The study as it was given.
        settings: The arguments of the call, as plain data.
    """

    headline: tuple[str, ...]
    evidence: bool | None
    p: float
    summary: pd.DataFrame
    selected: pd.DataFrame
    consensus: pd.DataFrame
    markers: pd.DataFrame
    univariate: pd.DataFrame
    effects: pd.DataFrame
    annotations: pd.DataFrame | None
    overlap: pd.DataFrame
    pairwise: pd.DataFrame
    predictions: pd.DataFrame
    validation: dict[str, Validation]
    models: dict[str, Any]
    sensitivity: Sensitivity
    pca: Overview
    values: pd.DataFrame
    scale: str
    ledger: pd.DataFrame
    audit: Audit
    notes: tuple[str, ...]
    engines: dict[str, str]
    groups: Groups
    prepared: Prepared
    study: Study
    settings: dict[str, Any]

    def _tables(self) -> dict[str, pd.DataFrame]:
        tables = {"Methods": self.summary[SHOWN].dropna(axis=1, how="all").round({"stability": 3})}
        if count := len(self.consensus):
            title = "Consensus" + f" (first {_MARKERS_SHOWN} of {count})" * (count > _MARKERS_SHOWN)
            tables[title] = self.consensus[SHOWN_OF_MARKERS].dropna(axis=1, how="all").head(_MARKERS_SHOWN)
        return {title: table.rename_axis(None) for title, table in tables.items()}

    def __repr__(self) -> str:
        tables = [
            f"{title}\n{table.to_string(float_format=_number, na_rep='')}" for title, table in self._tables().items()
        ]
        notes = "\n".join(fill(note, 110, initial_indent="- ", subsequent_indent="  ") for note in self.notes)
        return "\n\n".join(["\n".join(fill(sentence, 110) for sentence in self.headline), *tables, f"Notes\n{notes}"])

    def _repr_html_(self) -> str:
        tables = (
            f"<h4>{title}</h4>{table.to_html(float_format=_number, na_rep='')}"
            for title, table in self._tables().items()
        )
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        return f"<p>{escape(' '.join(self.headline))}</p>{''.join(tables)}<ul>{notes}</ul>"


def _number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:z.3g}"
