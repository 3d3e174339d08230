"""How a locked panel of a survival time does on a new cohort."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError
from metabostat.core.result import Result, counted
from metabostat.core.sheet import as_names
from metabostat.core.study import Study
from metabostat.design.design import Design
from metabostat.design.designing import Subject, find_design
from metabostat.featurewise.survival import Survival, SurvivalTimes
from metabostat.preprocess.ledger import ledger_rows
from metabostat.resampling import risk
from metabostat.resampling.diagnostic import Estimate
from metabostat.workflows.panel import text
from metabostat.workflows.panel.cohort import Align, NewCohort, as_study
from metabostat.workflows.panel.evaluation import Evaluation, unseen_cohort
from metabostat.workflows.panel.matching import Tolerances
from metabostat.workflows.panel.model import RiskModel, encode_clinical

_FEWEST_EVENTS = 2


@dataclass(frozen=True, repr=False, eq=False)
class RiskEvaluation(Result):
    """A survival panel's performance on a new cohort.

    Attributes:
        table: The `estimate`, `low` and `high` (95%) of `c_index`; of the `calibration_slope`, which is under 1 if the
            hazard ratios are too large; of the `observed_risk` and the mean `predicted_risk` at the horizon, and of
            their ratio `observed_to_expected`; with clinical columns, of `c_index_clinical` and `c_index_added`.
        predictions: Each sample's times and event, with its `score`, `risk` and `risk_group`.
        calibration: The Kaplan-Meier risk `observed` by the horizon, at each level of `predicted` risk.
        kaplan_meier: The curve of each locked risk group: rows (risk_group, time).
        shift: How far the cohort lies from the training data, in SDs; 0 if it is not shifted.
        term_values: Samples × the panel's terms: what each coefficient multiplies.
        matches: The column that stood for each feature.
        cautions: The sentences of the headline that qualify the answer.
    """

    call: ClassVar[str] = Evaluation.call
    cannot_repeat: ClassVar[tuple[str, ...]] = Evaluation.cannot_repeat

    table: pd.DataFrame
    predictions: pd.DataFrame
    calibration: pd.DataFrame
    kaplan_meier: pd.DataFrame
    shift: float
    drift_corrected: bool
    term_values: pd.DataFrame
    matches: pd.DataFrame
    ledger: pd.DataFrame
    model: RiskModel
    outcome: SurvivalTimes
    design: Design
    study: Study
    headline: tuple[str, ...]
    cautions: tuple[str, ...]
    decisions: tuple[str, ...]
    notes: tuple[str, ...]
    settings: dict[str, object]

    @property
    def c_index(self) -> float:
        return float(self.table.loc["c_index", "estimate"])

    @property
    def calibration_slope(self) -> float:
        return float(self.table.loc["calibration_slope", "estimate"])

    def leading_tables(self) -> dict[str, pd.DataFrame]:
        return {"On the new cohort": self.table.rename_axis(None)}


def evaluate_risk(
    model: RiskModel,
    training_c_index: float,
    new: Study | pd.DataFrame,
    columns: object,
    subject: Subject,
    align: Align,
    tolerances: Tolerances,
) -> RiskEvaluation:
    """See `LockedPanel.evaluate`. `columns` is the cohort's own `Survival`."""
    if not isinstance(columns, Survival) or (columns.entry is None) != (model.outcome.entry is None):
        raise InputError(
            f"This panel was built for {model.outcome!r}. If the cohort's columns have other names, give them as "
            f"outcome= in the same form; got {columns!r}."
        )
    model = replace(model, outcome=columns)
    study = as_study(
        model, new, [columns.time, columns.event, *([] if isinstance(subject, bool) else as_names(subject))]
    )
    outcome = columns.read(study)
    cohort = unseen_cohort(model, study, outcome.left_out.index, align, tolerances)
    left_out, cautions = outcome.left_out, []
    if (uncalled := cohort.out_of_range.any(axis=1)[outcome.ids]).any():
        cautions.append(text.out_of_range(cohort))
        left_out = pd.concat([left_out, pd.Series("clinical value out of range", uncalled.index[uncalled])])
        outcome = outcome.take(np.flatnonzero(~uncalled))
        if outcome.event.sum() < _FEWEST_EVENTS:
            raise InputError(f"Too few samples can be evaluated. {cautions[0]}")
    design = find_design(study, outcome.columns, subject, adjust_batch=False)
    scores = cohort.scores.loc[outcome.ids]
    calibration, at_horizon = _at_horizon(scores["risk"].to_numpy(), outcome, model.horizon)
    rows = _discrimination(model, cohort, outcome, design) | at_horizon
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="measure"))
    cautions += text.evaluation_cautions(cohort, table)
    if scores["risk"].hasnans:
        cautions.append(
            f"{text.beyond_follow_up(model, scores.index[scores['risk'].isna()])} They count for the C-index."
        )
    answer = _answer(model, outcome, table, training_c_index)
    return RiskEvaluation(
        table=table,
        predictions=outcome.table.join(scores),
        calibration=calibration,
        kaplan_meier=risk.curves_by_group(outcome.y, pd.Categorical(scores["risk_group"], risk.RISK_GROUPS)),
        shift=cohort.shift,
        drift_corrected=cohort.drift_corrected,
        term_values=cohort.term_values.loc[outcome.ids],
        matches=cohort.required_matches,
        ledger=ledger_rows("sample", left_out.index, left_out),
        model=model,
        outcome=outcome,
        design=design,
        study=study,
        headline=(*answer, *design.about_repeats, *cautions),
        cautions=tuple(cautions),
        decisions=(*cohort.decisions, *design.decisions),
        notes=tuple(text.cohort_notes(cohort)),
        settings={"outcome": vars(columns), "horizon": model.horizon, "subject": subject, "align": align}
        | vars(tolerances),
    )


def _discrimination(model: RiskModel, cohort: NewCohort, outcome: SurvivalTimes, design: Design) -> dict[str, Estimate]:
    score, y, units = cohort.scores.loc[outcome.ids, "score"].to_numpy(), outcome.y, design.units
    rows = {"c_index": risk.c_index(score, y, units)}
    if model.clinical:
        alone = model.clinical_only(encode_clinical(model.clinical, cohort.sheet.loc[outcome.ids]))
        rows["c_index_clinical"] = risk.c_index(alone, y, units)
        rows["c_index_added"] = risk.c_index_gain(score, alone, y, units)
    return rows | {"calibration_slope": risk.calibration_slope(score, y, units)}


def _at_horizon(stated: np.ndarray, outcome: SurvivalTimes, horizon: float) -> tuple[pd.DataFrame, dict[str, Estimate]]:
    """The calibration of the samples that have a risk: in bins, and overall."""
    known = ~np.isnan(stated)
    stated, follow_up, event = stated[known], outcome.follow_up[known], outcome.event[known]
    if follow_up.max(initial=0) < horizon:
        raise InputError(
            f"Nobody with a risk was followed for the horizon of {horizon:g}: the longest follow-up is "
            f"{outcome.follow_up.max():.4g}. Give a shorter horizon=, or check the unit of the times."
        )
    observed, expected = risk.observed_risk(follow_up, event, horizon), float(stated.mean())
    return risk.calibration_table(stated, follow_up, event, horizon), {
        "observed_risk": observed,
        "predicted_risk": Estimate(expected, np.nan, np.nan),
        "observed_to_expected": Estimate(*(each / expected if expected else np.nan for each in observed)),
    }


def _answer(model: RiskModel, outcome: SurvivalTimes, table: pd.DataFrame, training_c_index: float) -> list[str]:
    in_training = "" if pd.isna(training_c_index) else f", against {training_c_index:.2f} held out in training"
    sentences = [
        f"On {len(outcome.y)} new samples with {counted(int(outcome.event.sum()), 'event')}, the "
        f"{text.panel_words(model)} has a C-index of {text.with_interval(table.loc['c_index'])}{in_training}."
    ]
    if table.loc["c_index", "low"] <= 0.5:
        sentences.append("That is no evidence that it does better than chance.")
    if model.clinical:
        sentences.append(text.added_value(table))
    ratio, slope = table.loc["observed_to_expected"], table.loc["calibration_slope"]
    fault = ""
    if ratio["low"] > 1 or ratio["high"] < 1:
        fault = f": its risks are too {'low' if ratio['low'] > 1 else 'high'} here"
    sentences.append(
        f"The {text.risk_words(model)} averaged {table.loc['predicted_risk', 'estimate']:.1%}, and "
        f"{text.with_interval(table.loc['observed_risk'], '.1%')} had the event{fault}."
    )
    if slope["high"] < 1 or slope["low"] > 1:
        size = "large" if slope["high"] < 1 else "small"
        sentences.append(
            f"Its hazard ratios are too {size} here: the calibration slope is {text.with_interval(slope)}."
        )
    return sentences
