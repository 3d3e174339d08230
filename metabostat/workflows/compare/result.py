"""What a comparison of methods returns."""

from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from metabostat.arms.base import Arm
from metabostat.core.names import display_names
from metabostat.core.outcome import Outcome
from metabostat.models.overview import Overview
from metabostat.preprocess import Audit
from metabostat.resampling.validation import Validation
from metabostat.workflows.compare.fitted import FittedModel
from metabostat.workflows.compare.sensitivity import Sensitivity
from metabostat.workflows.shared import StudyResult

_OF_MARKERS = [
    "higher_in",
    "log2_fold_change",
    "slope",
    "ratio",
    "effect_size",
    "q",
    "n_methods",
    "consensus",
    "ion_of",
]
_MARKERS_SHOWN = 15


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(StudyResult):
    """Methods compared on one outcome. With two groups, every direction is case over reference.

    Attributes:
        cautions: The sentences of the headline that warn.
        evidence: Whether any arm predicts better than chance, allowing for the number of arms; None if untested.
        p: That test's p: the permutation p of the best arm's Q2.
        best: The arm that predicts better than every other, or None if none does.
        summary: One row per arm. `n_selected` stands beside `n_selected_null`, the median under shuffled labels.
            `r2y` is the fit. `q2` (with `q2_sd` over repeats), `auc` (with its interval) and `balanced_accuracy` are
            held out, as are a quantity's `rmse` and a survival time's `c_index`; `q2_apparent` is the published way.
            `p` is the arm's permutation p, `p_adjusted` allows for the other arms, and `verdict` follows from it.
            `stability` is that of the selection across folds, and `p_vs_best` compares Q2 with the best arm's.
        selected: Features that passed the filters × arms.
        consensus: The rows of `markers` that pass the FDR and that all of `voters` select.
        voters: `opls_uv`, `fdr_opls_uv` and `lasso`, as far as they were run; without any, all the arms.
        markers: For each feature that passed the filters, best first: the arms that select it, its own test
            with `se` and `hit`, VIPs, the LASSO's coefficient and bootstrap frequency, identical features and
            annotations. Grouped ions also have `ion_of` (the compound), `ion`, and `lasso_compound_frequency`: the
            share of resamples that select any ion of that compound.
        marker_titles: What a reader calls each column that an arm added to `markers`.
        compounds: The table of `group_features`: which features are ions of one compound.
        univariate: The whole table of each feature's own test.
        effects: Effect sizes with intervals, and power, for the consensus of two groups; otherwise None.
        annotations: Every match of a selected feature to the compound table, or None without one.
        overlap: Arms × arms: how many features both select.
        pairwise: Paired comparisons of the arms' held-out Q2 and AUC.
        predictions: Each sample's `group` or `observed` quantity, and each arm's held-out prediction: from 0
            (reference) to 1 (case), the likeliest of several groups, or the quantity. For a survival time, its
            columns and a score that rises with the hazard.
        folds: Samples × repeats: the fold that held each sample out.
        validation: Each arm's `Validation`: its permutation null, confusion matrix, and ROC or `kaplan_meier` curves.
        models: Each arm fitted to all the samples, for new ones as measured; None if no feature reached it.
        arms: Each arm as it was set up, with its `title`.
        arm_sentences: What each arm writes in the Methods text.
        sensitivity: The selections under other preprocessing.
        pca: The samples and QCs on two components, with outlier flags.
        audit: The checks of the design.
        engines: What ran the reported "lasso", "opls", "battery" and other arms, and the "resampling": "r" or "native".
        outcome: What was predicted, with its metrics. Its `kind` and `observed` are read from here too.
        paired: Whether the models are of the variation within subjects.
        cannot_repeat: Why the `settings` are not enough to run it again, if they are not.
    """

    call: ClassVar[str] = "compare_methods"

    cautions: tuple[str, ...]
    evidence: bool | None
    p: float
    best: str | None
    summary: pd.DataFrame
    selected: pd.DataFrame
    consensus: pd.DataFrame
    voters: tuple[str, ...]
    markers: pd.DataFrame
    marker_titles: dict[str, str]
    compounds: pd.DataFrame
    univariate: pd.DataFrame
    effects: pd.DataFrame | None
    annotations: pd.DataFrame | None
    overlap: pd.DataFrame
    pairwise: pd.DataFrame
    predictions: pd.DataFrame
    folds: pd.DataFrame
    validation: dict[str, Validation]
    models: dict[str, FittedModel | None]
    arms: dict[str, Arm]
    arm_sentences: dict[str, str]
    sensitivity: Sensitivity
    pca: Overview
    audit: Audit
    engines: dict[str, str]
    outcome: Outcome
    paired: bool
    cannot_repeat: tuple[str, ...]

    @property
    def kind(self) -> str:
        """Such as "two groups", "several groups" or "a quantity"."""
        return self.outcome.kind

    @property
    def observed(self) -> pd.Series:
        """Each sample's group or quantity, under the name of its column."""
        return self.outcome.observed

    @property
    def values(self) -> pd.DataFrame:
        """Samples × the features that passed the filters, as tested and in the study's order."""
        return self.analysis.values[self.analysis.features]

    def leading_tables(self) -> dict[str, pd.DataFrame]:
        primary, *others = (metric.name for metric in self.outcome.metrics)
        columns = ["n_selected", "n_selected_null", "r2y", primary, "q2_apparent", *others, "p", "stability", "verdict"]
        tables = {"Methods": self.summary[columns].dropna(axis=1, how="all").round({"stability": 3})}
        hits = self.markers[self.markers["hit"]]
        if len(hits):
            title = f"Features with q < {self.settings['fdr']:g}"
            if len(hits) > _MARKERS_SHOWN:
                title += f" (first {_MARKERS_SHOWN} of {len(hits)})"
            shown = hits[[name for name in _OF_MARKERS if name in hits]].dropna(axis=1, how="all")
            tables[title] = shown.head(_MARKERS_SHOWN).rename(index=display_names(self.study.features))
        return {title: table.rename_axis(None) for title, table in tables.items()}
