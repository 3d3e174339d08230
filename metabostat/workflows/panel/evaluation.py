"""How a locked panel does on a new cohort."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.groups import Groups, find_groups, text_column
from metabostat.core.outcome import Outcome
from metabostat.core.result import Result
from metabostat.core.study import Study
from metabostat.design.design import Design
from metabostat.design.designing import find_design
from metabostat.featurewise.survival import SurvivalTimes
from metabostat.preprocess.ledger import ledger_rows
from metabostat.resampling import risk
from metabostat.resampling.diagnostic import ValidationCohort, table_of
from metabostat.workflows.panel import text
from metabostat.workflows.panel.cohort import NewCohort
from metabostat.workflows.panel.model import LockedGroups, LockedModel, encode_clinical

_FEWEST_OF_A_KIND = 2
"""Of each group's samples or subjects, or of events."""


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Result):
    """A panel's performance on a new cohort.

    Each measure of `table` is also an attribute, and so are its limits, as in `sensitivity`, `sensitivity_low` and
    `sensitivity_high`. Only the AUC has two intervals. `auc_interval` is the score interval, which is the one to quote;
    `auc_low` and `auc_high` are DeLong's as pROC gives it, which is too short in small cohorts and near 1.

    Attributes:
        table: Every measure's `estimate`, `low` and `high` (95%). Two groups have `auc`, `auc_delong`, `sensitivity`,
            `specificity`, the predictive values `ppv` and `npv`, and the `calibration_intercept` (above 0, the
            probabilities are too low). A survival time has `c_index`, the `observed_risk` and the mean `predicted_risk`
            at the horizon, and their ratio `observed_to_expected`. Both have the `calibration_slope` (under 1, the
            scores are too confident). Clinical columns give `auc_clinical` and `auc_added`, or the same of `c_index`.
        predictions: Each sample's `group`, `score`, `probability` and `predicted`; or its times and event, with its
            `score`, `risk` and `risk_group`.
        calibration: The `observed` share of cases, or risk by the horizon, at each level of the `predicted` one.
        confusion: For two groups: true groups × calls.
        roc: For two groups: the rates at each cut-off.
        decision_curve: For two groups: the net benefit at each threshold of probability.
        kaplan_meier: For a survival time, the curve of each locked risk group: rows (risk_group, time).
        shift: How far the cohort lies from the training data, in SDs; 0 if it is not shifted.
        term_values: Samples × the panel's terms: what each coefficient multiplies.
        matches: The column that stood for each feature.
        cautions: The sentences of the headline that qualify the answer.
    """

    call: ClassVar[str] = "evaluate"
    cannot_repeat: ClassVar[tuple[str, ...]] = ("An evaluation is repeated by running it again with the panel's file.",)

    table: pd.DataFrame
    predictions: pd.DataFrame
    calibration: pd.DataFrame
    shift: float
    drift_corrected: bool
    term_values: pd.DataFrame
    matches: pd.DataFrame
    ledger: pd.DataFrame
    model: LockedModel
    outcome: Outcome
    design: Design
    study: Study
    headline: tuple[str, ...]
    cautions: tuple[str, ...]
    decisions: tuple[str, ...]
    notes: tuple[str, ...]
    settings: dict
    confusion: pd.DataFrame | None = None
    roc: pd.DataFrame | None = None
    decision_curve: pd.DataFrame | None = None
    kaplan_meier: pd.DataFrame | None = None

    @property
    def groups(self) -> Groups | None:
        return self.outcome.groups

    @property
    def auc_interval(self) -> tuple[float, float]:
        return float(self.table.loc["auc", "low"]), float(self.table.loc["auc", "high"])

    @property
    def _measures(self) -> dict[str, float]:
        endings = {"estimate": "", "low": "_low", "high": "_high"}
        found = {name + endings[column]: float(value) for (name, column), value in self.table.stack().items()}
        return found | {f"auc{end}": found[f"auc_delong{end}"] for end in endings.values() if "auc" in found}

    def __getattr__(self, name: str) -> float:
        if name.startswith("_") or name not in self._measures:
            raise AttributeError(f'This evaluation has no "{name}".')
        return self._measures[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._measures]

    def leading_tables(self) -> dict[str, pd.DataFrame]:
        return {"On the new cohort": self.table.rename_axis(None)}


def cohort_groups(study: Study, column: str, given: tuple[object, object], trained: tuple[object, object]) -> Groups:
    """The reference and the case as given, or else as in training. They are never guessed from their order."""
    found, sides = set(text_column(study, column, "group")), []
    for named, in_training in zip(given, trained, strict=True):
        present = [level for level in np.atleast_1d(np.asarray(in_training, dtype=str)).tolist() if level in found]
        sides.append((present or None) if named is None else named)
    if any(side is None for side in sides) and all(named is None for named in given):
        raise InputError(
            f'The panel tells "{trained[1]}" from "{trained[0]}", and an evaluation needs both, but "{column}" holds '
            f"{listed(sorted(found)) or 'nothing'}. If the groups have other names here, give them as reference= and "
            "case=."
        )
    return find_groups(study, column, sides[0], sides[1])


def evaluate(cohort: NewCohort, study: Study, outcome: Outcome, in_training: float, settings: dict) -> Evaluation:
    """See `LockedPanel.evaluate`. `cohort` has the samples with an outcome, and `in_training` is the held-out AUC."""
    model = cohort.model
    if len(seen := model.fingerprints.recognised(cohort.measured, model.pipeline.input_scale)):
        raise InputError(
            f"{len(seen)} of these samples have the values of samples in the panel's training data: {listed(seen)}. "
            f"An evaluation needs new samples, so leave them out. For the training study, see panel.{model.measure[0]}."
        )
    outcome = _with_a_call(cohort, outcome)
    design = find_design(study, outcome.columns, settings["subject"], adjust_batch=False)
    scores = cohort.scores.loc[outcome.ids]
    clinical = encode_clinical(model.clinical, cohort.sheet.loc[outcome.ids])
    alone = model.clinical_only(clinical) if model.clinical else None
    if isinstance(model.outcome, LockedGroups):
        batches = None if study.batch in (None, outcome.name) else study.samples.loc[outcome.ids, study.batch]
        tables = _tables_of_calls(scores, alone, outcome, design, batches, model.cutoff, settings["prevalence"])
    else:
        assert isinstance(outcome, SurvivalTimes)
        tables = _tables_of_risks(scores, alone, outcome, design, model.outcome.horizon)
    cautions = text.evaluation_cautions(cohort, tables["table"], scores)
    answer = text.evaluation_answer(model, outcome, tables["table"], in_training)
    return Evaluation(
        **tables,
        shift=cohort.shift,
        drift_corrected=cohort.drift_corrected,
        term_values=cohort.term_values.loc[outcome.ids],
        matches=cohort.required_matches,
        ledger=ledger_rows("sample", outcome.left_out.index, outcome.left_out),
        model=model,
        outcome=outcome,
        design=design,
        study=study,
        headline=(*answer, *design.about_repeats, *cautions),
        cautions=cautions,
        decisions=(*cohort.decisions, *design.decisions),
        notes=text.evaluation_notes(cohort, outcome, tables["table"], settings.get("prevalence")),
        settings=settings,
    )


def _with_a_call(cohort: NewCohort, outcome: Outcome) -> Outcome:
    """Without the samples that have a clinical value out of range."""
    uncalled = cohort.out_of_range.any(axis=1)[outcome.ids]
    if not uncalled.any():
        return outcome
    left_out = pd.concat([outcome.left_out, pd.Series("clinical value out of range", uncalled.index[uncalled])])
    groups = outcome.groups and replace(outcome.groups, codes=outcome.groups.codes[~uncalled], left_out=left_out)
    kept = replace(outcome.take(np.flatnonzero(~uncalled)), left_out=left_out, groups=groups)
    n_without, n_with = np.bincount(np.asarray(kept.strata(kept.y)), minlength=2)
    if min(n_with, n_without if groups else n_with) < _FEWEST_OF_A_KIND:
        raise InputError(f"Too few samples can be evaluated. {text.out_of_range(cohort)}")
    return kept


def _tables_of_calls(
    scores: pd.DataFrame,
    alone: Array | None,
    outcome: Outcome,
    design: Design,
    batches: pd.Series | None,
    cutoff: float,
    prevalence: float | None,
) -> dict[str, pd.DataFrame]:
    """`alone` is the score of the clinical columns, if there are any."""
    assert outcome.groups is not None
    truth, levels = ValidationCohort(outcome.y == 1, design.units), outcome.groups.levels
    if min(truth.sizes) < _FEWEST_OF_A_KIND:
        raise InputError(f'A group of "{outcome.name}" has one independent subject. An evaluation needs more.')
    score, probability = scores["score"].to_numpy(), scores["probability"].to_numpy()
    called = probability >= cutoff
    codes = np.zeros(len(score)) if batches is None else pd.factorize(batches)[0]
    confusion = pd.DataFrame(truth.confusion(called), levels, levels).rename_axis(index="group", columns="called")
    return {
        "table": truth.measures(score, called, alone, codes, prevalence),
        "predictions": outcome.groups.labels.rename("group").to_frame().join(scores),
        "confusion": confusion,
        "roc": truth.roc(score),
        "calibration": truth.calibration_table(probability),
        "decision_curve": truth.decision_curve(score, alone, prevalence),
    }


def _tables_of_risks(
    scores: pd.DataFrame, alone: Array | None, times: SurvivalTimes, design: Design, horizon: float
) -> dict[str, pd.DataFrame]:
    has_risk = scores["risk"].notna().to_numpy()
    stated, follow_up, event = scores["risk"].to_numpy()[has_risk], times.follow_up[has_risk], times.event[has_risk]
    if follow_up.max(initial=0) < horizon:
        raise InputError(
            f"Nobody with a risk was followed for the horizon of {horizon:g}: the longest follow-up is "
            f"{times.follow_up.max():.4g}. Give a shorter horizon=, or check the unit of the times."
        )
    measures = risk.discrimination(scores["score"].to_numpy(), alone, times.y, design.units)
    return {
        "table": table_of(measures | risk.calibration_in_the_large(stated, follow_up, event, horizon)),
        "predictions": times.table.join(scores),
        "calibration": risk.calibration_table(stated, follow_up, event, horizon),
        "kaplan_meier": risk.curves_by_group(times.y, pd.Categorical(scores["risk_group"], risk.RISK_GROUPS)),
    }
