"""How a locked panel does on a new cohort."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, check_share, listed
from metabostat.core.groups import Groups, find_groups, text_column
from metabostat.core.result import Result
from metabostat.core.sheet import as_names
from metabostat.core.study import Study
from metabostat.design.design import Design
from metabostat.design.designing import Subject, find_design
from metabostat.preprocess.ledger import ledger_rows
from metabostat.resampling.diagnostic import Estimate, ValidationCohort
from metabostat.workflows.panel import text
from metabostat.workflows.panel.cohort import Align, NewCohort, as_study
from metabostat.workflows.panel.matching import Tolerances
from metabostat.workflows.panel.model import LockedModel, PanelModel, encode_clinical
from metabostat.workflows.two_groups import as_given


@dataclass(frozen=True)
class EvaluationRequest:
    """What the user said about the new cohort."""

    group: str
    reference: object
    case: object
    subject: Subject
    prevalence: float | None


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Result):
    """A panel's performance on a new cohort. Each measure's 95% interval is in `table`.

    Attributes:
        auc_interval: The AUC's score interval, which is the one to quote. It is the row `auc` of `table`.
        auc_low: With `auc_high`, DeLong's interval as pROC gives it, which is too short in small cohorts and near 1.
            It is the row `auc_delong`.
        ppv: The share of those called cases that are; `npv` is the same for the reference group.
        calibration_slope: 1 is right. Under 1, the probabilities are too confident.
        calibration_intercept: 0 is right. Above 0, they are too low.
        table: Every measure's `estimate`, `low` and `high`.
        predictions: Each sample's `group`, `score`, `probability` and `predicted`.
        confusion: True groups × calls.
        roc: The rates at each cut-off.
        calibration: The `observed` share of cases at each level of `predicted` probability.
        decision_curve: The net benefit at each threshold of probability.
        shift: How far the cohort lies from the training data, in SDs; 0 if it is not shifted.
        term_values: Samples × the panel's terms: what each coefficient multiplies.
        matches: The column that stood for each feature.
        cautions: The sentences of the headline that qualify the answer.
    """

    call: ClassVar[str] = "evaluate"
    cannot_repeat: ClassVar[tuple[str, ...]] = ("An evaluation is repeated by running it again with the panel's file.",)

    auc: float
    auc_interval: tuple[float, float]
    auc_low: float
    auc_high: float
    sensitivity: float
    sensitivity_low: float
    sensitivity_high: float
    specificity: float
    specificity_low: float
    specificity_high: float
    ppv: float
    ppv_low: float
    ppv_high: float
    npv: float
    npv_low: float
    npv_high: float
    calibration_slope: float
    calibration_slope_low: float
    calibration_slope_high: float
    calibration_intercept: float
    calibration_intercept_low: float
    calibration_intercept_high: float
    table: pd.DataFrame
    predictions: pd.DataFrame
    confusion: pd.DataFrame
    roc: pd.DataFrame
    calibration: pd.DataFrame
    decision_curve: pd.DataFrame
    shift: float
    drift_corrected: bool
    term_values: pd.DataFrame
    matches: pd.DataFrame
    ledger: pd.DataFrame
    model: PanelModel
    groups: Groups
    design: Design
    study: Study
    headline: tuple[str, ...]
    cautions: tuple[str, ...]
    decisions: tuple[str, ...]
    notes: tuple[str, ...]
    settings: dict[str, Any]

    def leading_tables(self) -> dict[str, pd.DataFrame]:
        return {"On the new cohort": self.table.rename_axis(None)}


def evaluate(
    model: PanelModel,
    training_auc: float,
    training_groups: tuple[object, object],
    new: Study | pd.DataFrame,
    request: EvaluationRequest,
    align: Align,
    tolerances: Tolerances,
) -> Evaluation:
    """See `LockedPanel.evaluate`. `training_groups` are the reference and the case, each a level or a list."""
    if request.prevalence is not None:
        check_share("prevalence", request.prevalence, 0.1)
    subjects = [] if isinstance(request.subject, bool) else as_names(request.subject)
    study = as_study(model, new, [request.group, *subjects])
    groups = _groups(study, request, training_groups)
    ids = groups.labels.index
    cohort = unseen_cohort(model, study, groups.left_out.index, align, tolerances)
    out_of_range = []
    if (uncalled := cohort.out_of_range.any(axis=1)[ids]).any():
        out_of_range = [text.out_of_range(cohort)]
        if groups.labels[~uncalled].value_counts().reindex(groups.levels, fill_value=0).min() < 2:
            raise InputError(f"Too few samples can be evaluated. {out_of_range[0]}")
        left_out = pd.concat([groups.left_out, pd.Series("clinical value out of range", ids[uncalled])])
        groups, ids = replace(groups, labels=groups.labels[~uncalled], left_out=left_out), ids[~uncalled]
    design = find_design(study, groups.labels.rename(groups.column).to_frame(), request.subject, adjust_batch=False)
    truth, scores = ValidationCohort(groups.codes.to_numpy() == 1, design.units), cohort.scores.loc[ids]
    if min(len(np.unique(design.units[truth.is_case == side])) for side in (False, True)) < 2:
        raise InputError(f'A group of "{groups.column}" has one independent subject. An evaluation needs more.')
    score, probability = scores["score"].to_numpy(), scores["probability"].to_numpy()
    called = probability >= model.cutoff
    auc, delong = truth.auc(score), truth.auc_delong(score)
    main = truth.accuracy(called, request.prevalence) | truth.calibration(score)
    rows, log_odds = {"auc": auc, "auc_delong": delong} | main, {"panel": score}
    if model.clinical:
        log_odds["clinical"] = alone = model.clinical_only(encode_clinical(model.clinical, cohort.sheet.loc[ids]))
        rows |= {"auc_clinical": truth.auc(alone), "auc_added": truth.auc_gain(score, alone)}
    if study.batch not in (None, groups.column):
        batches = pd.factorize(study.samples.loc[ids, study.batch])[0]
        if np.ptp(batches):
            rows["auc_within_batches"] = Estimate(truth.auc_within(score, batches), np.nan, np.nan)
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="measure"))
    cautions = (*out_of_range, *text.evaluation_cautions(cohort, table))
    counts = [[int(((truth.is_case == row) & (called == column)).sum()) for column in (0, 1)] for row in (0, 1)]
    numbers: dict = {
        name + suffix: value
        for name, estimate in (main | {"auc": delong}).items()
        for suffix, value in zip(("", "_low", "_high"), estimate, strict=True)
    }
    return Evaluation(
        **numbers,
        auc_interval=(auc.low, auc.high),
        table=table,
        predictions=groups.labels.rename("group").to_frame().join(scores),
        confusion=pd.DataFrame(counts, pd.Index(groups.levels, name="group"), pd.Index(groups.levels, name="called")),
        roc=truth.roc(score),
        calibration=truth.calibration_table(probability),
        decision_curve=truth.decision_curve(log_odds, request.prevalence),
        shift=cohort.shift,
        drift_corrected=cohort.drift_corrected,
        term_values=cohort.term_values.loc[ids],
        matches=cohort.required_matches,
        ledger=ledger_rows("sample", groups.left_out.index, groups.left_out),
        model=model,
        groups=groups,
        design=design,
        study=study,
        headline=(*text.evaluation_answer(model, groups, table, training_auc), *design.about_repeats, *cautions),
        cautions=cautions,
        decisions=(*cohort.decisions, *design.decisions),
        notes=text.evaluation_notes(cohort, groups, table, request.prevalence),
        settings=vars(request)
        | {"reference": as_given(request.reference, groups.reference), "case": as_given(request.case, groups.case)}
        | {"align": align, **vars(tolerances)},
    )


def unseen_cohort(
    model: LockedModel, study: Study, left_out: pd.Index, align: Align, tolerances: Tolerances
) -> NewCohort:
    """The samples to evaluate, of which none may have been in the training data."""
    cohort = NewCohort.of(model, study.subset(study.roles.index.drop(left_out)), align, tolerances)
    if len(seen := model.fingerprints.recognised(cohort.measured, model.pipeline.input_scale)):
        raise InputError(
            f"{len(seen)} of these samples have the values of samples in the panel's training data: {listed(seen)}. "
            f"An evaluation needs new samples, so leave them out. For the training study, see panel.{model.measure[0]}."
        )
    return cohort


def _groups(study: Study, request: EvaluationRequest, training_groups: tuple[object, object]) -> Groups:
    """The cohort's groups. Which is which is never guessed from their order."""
    found = set(text_column(study, request.group, "group"))
    sides = []
    for given, trained in zip((request.reference, request.case), training_groups, strict=True):
        present = [level for level in np.atleast_1d(np.asarray(trained, dtype=str)).tolist() if level in found]
        sides.append((present or None) if given is None else given)
    if any(side is None for side in sides) and request.reference is None and request.case is None:
        raise InputError(
            f'The panel tells "{training_groups[1]}" from "{training_groups[0]}", and an evaluation needs both, but '
            f'"{request.group}" holds {listed(sorted(found)) or "nothing"}. If the groups have other names here, '
            "give them as reference= and case=."
        )
    return find_groups(study, request.group, sides[0], sides[1])
