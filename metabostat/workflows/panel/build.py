"""Which few features predict two groups, or a survival time, about as well as any more would?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import cast

import numpy as np
import pandas as pd
from scipy.special import expit

from metabostat.arms.fold import Split
from metabostat.arms.panel import PanelArm, PathPredictions
from metabostat.core import blocks
from metabostat.core.decisions.panels import batch_correction_unused, horizon_chosen
from metabostat.core.errors import InputError, check_count, check_share, listed
from metabostat.core.groups import find_groups
from metabostat.core.names import display_names
from metabostat.core.outcome import Classes, Outcome, outcome_as_setting
from metabostat.core.sheet import as_names, level_text
from metabostat.core.study import Study, require_study
from metabostat.design import splits
from metabostat.design.dataset import Dataset
from metabostat.design.designing import Subject
from metabostat.design.nuisance import Nuisance
from metabostat.featurewise.survival import Survival, SurvivalTimes
from metabostat.featurewise.table import outcome_model
from metabostat.featurewise.testing import test_features
from metabostat.models.fingerprints import Fingerprints
from metabostat.models.panel import Aim, FeaturePath, LogOdds, PanelRule, PanelSamples, Tuning, partial_correlations
from metabostat.models.shift import GroupMoments, TrainingRange, choose_controls, far_from_all_others
from metabostat.preprocess import Pipeline, Prepared, Recipe, prepare
from metabostat.preprocess.analysis import Analysis
from metabostat.preprocess.auditing import audit_analysis
from metabostat.resampling.checkpoints import Folder, checkpointed
from metabostat.resampling.panel_validation import (
    HeldOutPanels,
    cross_validate_panel,
    held_out_performance,
    selection_test,
)
from metabostat.resampling.parallel import one_blas_thread
from metabostat.resampling.procedure import FoldProcedure
from metabostat.resampling.risk import curves_by_group, held_out_risk_groups, typical_follow_up
from metabostat.workflows.panel import text
from metabostat.workflows.panel.cohort import identities
from metabostat.workflows.panel.model import (
    ClinicalColumn,
    ClinicalTerm,
    Label,
    LockedGroups,
    LockedModel,
    Preparation,
    Shift,
    check_horizon,
    encode_clinical,
)
from metabostat.workflows.panel.result import Panel, with_dilution
from metabostat.workflows.shared import cautions, contrast_settings, replicated_analysis

_LEAST_STAND_IN_CORRELATION = 0.7
_MOST_STAND_INS = 10
_LEAST_CONTROL_PRESENCE = 0.95
_STAND_INS_IN_THE_TABLE = 2


def build_panel(
    study: Study,
    group: str | None = None,
    reference: object = None,
    max_features: int = 10,
    n_jobs: int | None = None,
    *,
    outcome: Survival | None = None,
    horizon: float | None = None,
    case: object = None,
    subject: Subject = None,
    clinical: str | Sequence[str] | None = (),
    sensitivity: float | None = None,
    specificity: float | None = None,
    tolerance: float = 0.005,
    recipe: Recipe | None = None,
    n_folds: int = 10,
    n_repeats: int = 5,
    n_permutations: int = 199,
    random_state: int | None = 0,
    checkpoint: Folder | None = None,
) -> Panel:
    """Find the smallest set of features that predicts an outcome about as well as the best, and lock it.

    The features, their number, the coefficients and the cut-off are all chosen again inside each fold.

    Args:
        study: The data.
        group: The sample-sheet column that holds two groups.
        reference: The group that is not the case. Left out, the first in sorted order.
        max_features: The largest panel that is tried.
        n_jobs: Workers for long steps; left out, every core. It changes no result.
        outcome: In place of `group`, a `Survival`. The panel then gives a risk, and has a `c_index`.
        horizon: The time from entry that the risk is for. Left out, the median follow-up without the event.
        case: With `reference`, picks two groups out of several.
        subject: The column that names subjects. Left out, evident repeats are found; False means none.
        clinical: Sheet columns that stay in the model unpenalised. The result says what the features add to them.
        sensitivity: The least sensitivity that the cut-off aims at. With no aim, it maximises Youden's index.
        specificity: The least specificity, in its place.
        tolerance: How much smoothed AUC, or C-index, a smaller panel may give up against the best size.
        recipe: The preprocessing.
        n_folds: Folds of the cross-validation. Small groups get fewer.
        n_repeats: Its repeats.
        n_permutations: Shuffles of the labels. 0 switches the test off.
        random_state: The seed. None draws one, which the result records.
        checkpoint: A folder that keeps finished work, so that the same call can carry on after a stop.

    Returns:
        The panel: its `features`, held-out `auc`, `curve` of AUC against size and `cutoff`. It can `predict`,
        `evaluate` and `save`. With no signal it is still a panel, and its headline says so.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_study(n_features=40)
        >>> panel = ms.build_panel(study, "group", reference="control", max_features=3, n_repeats=2)
        >>> len(panel.features), panel.auc > 0.8, panel.evidence
        (3, True, True)
    """
    require_study(study)
    _check_question(group, outcome, horizon, (reference, case, sensitivity, specificity))
    seed = splits.recorded_seed(random_state)
    counts = {"max_features": max_features, "n_folds": n_folds, "n_repeats": n_repeats}
    counts |= {"n_permutations": n_permutations, "random_state": seed}
    for (name, count), least in zip(counts.items(), (1, 3, 1, 0, 0), strict=True):
        check_count(name, count, least)
    if not (isinstance(tolerance, Real) and 0 <= tolerance < 0.5):
        raise InputError(f"tolerance must be a difference in AUC, such as 0.01; got {tolerance!r}.")
    aim, clinical = _aim(sensitivity, specificity), list(dict.fromkeys(as_names(clinical)))
    recipe = Recipe.for_workflow(recipe, "auto", "half_minimum", study=study)
    with one_blas_thread():
        prepared = _for_single_samples(study, recipe)
        if outcome is None:
            found: Outcome = Classes.of_groups(prepared.study, find_groups(prepared.study, str(group), reference, case))
        else:
            found = outcome.read(prepared.study)
        analysis, decided = replicated_analysis(prepared, found, subject, clinical), []
        if isinstance(found, SurvivalTimes):
            if horizon is None:
                horizon = typical_follow_up(found.follow_up, found.event)
                decided.append(horizon_chosen(horizon))
            check_horizon(horizon, found.follow_up.max())
        design, measured, passed = with_dilution(analysis), analysis.measured, analysis.passed
        dataset = Dataset(np.ascontiguousarray(measured.to_numpy()), measured.columns, found, design)
        columns = [_clinical_column(study, design.nuisance, name) for name in clinical]
        samples = PanelSamples.of(found, design, encode_clinical(columns, design.nuisance.columns), clinical)
        rule = PanelRule(min(max_features, int(passed.sum())), tolerance, aim)
        procedure = _procedure(dataset, analysis, PanelArm(rule, samples=samples), seed)
        settings = {
            "group": group,
            **contrast_settings(found.groups, reference, case),
            "outcome": outcome_as_setting(outcome),
            "horizon": horizon,
            "subject": subject,
            "clinical": clinical,
            "tolerance": tolerance,
            "recipe": recipe.to_dict(),
            **vars(aim),
            **counts,
        }
        with checkpointed(checkpoint):
            held_out = cross_validate_panel(procedure, dataset, n_folds, n_repeats, seed, n_jobs)
            tuning = rule.tune(samples, held_out.locked, held_out.adjusted)
            test = selection_test(
                procedure,
                dataset,
                samples,
                size=tuning.size,
                n_folds=n_folds,
                n_permutations=n_permutations,
                seed=seed,
                n_jobs=n_jobs,
            )
        all_rows = Split(np.zeros(len(found.y), dtype=bool), found.y[None])
        path = cast(PathPredictions, procedure.run(all_rows)[0]).path
        complete = pd.DataFrame(analysis.steps.complete(dataset.X), dataset.ids, dataset.names).loc[:, passed]
        model = _lock(study, analysis, complete, path, tuning, columns, aim, horizon)
        performance, curve = held_out_performance(samples, held_out)
        frequency = pd.Series(held_out.frequency, dataset.names.rename("feature"), name="frequency")
        frequency = frequency[passed | (frequency > 0)].sort_values(ascending=False, kind="stable")
        stand_ins = _stand_ins(complete, samples, model.coefficients.index, frequency)
        tests = test_features(*outcome_model(analysis))
        checks = audit_analysis(analysis, clinical)
    if recipe.batch_correction is not None:
        decided.append(batch_correction_unused())
    at_limit = len(model.coefficients) == max_features < passed.sum()
    repeats = pd.RangeIndex(1, n_repeats + 1, name="repeat")
    predictions = _held_out_predictions(found, samples, held_out)
    return Panel(
        model=model,
        performance=performance,
        curve=curve.assign(**{f"{model.measure[0]}_smoothed": tuning.binormal_auc}),
        p=test.p,
        headline=(*text.panel_answer(model, performance, test), *cautions(analysis, tests), *checks.warnings),
        decisions=(*analysis.decisions, *decided),
        notes=(*text.panel_notes(test, int(held_out.folds.max()) + 1, n_folds, at_limit=at_limit), *prepared.notes),
        has_checksum=True,
        settings=settings,
        table=_panel_table(model.coefficients, frequency, stand_ins, display_names(study.features)),
        frequency=frequency,
        shuffled_frequency=test.top_frequency,
        stand_ins=stand_ins,
        predictions=predictions.rename_axis("sample"),
        kaplan_meier=curves_by_group(found.y, predictions["risk_group"].array) if samples.is_survival else None,
        margins=pd.DataFrame((held_out.score if samples.is_survival else held_out.margin).T, dataset.ids, repeats),
        folds=pd.DataFrame(held_out.folds.T + 1, dataset.ids, repeats),
        audit=checks,
        outcome=found,
        study=study,
        analysis=analysis,
    )


def _check_question(group: object, outcome: object, horizon: object, for_groups: Sequence[object]) -> None:
    if not (isinstance(outcome, Survival) if group is None else outcome is None and not isinstance(group, Survival)):
        raise InputError(
            'A panel predicts two groups or a survival time. Give either group="column" (--group) or '
            'outcome=ms.Survival("time", "event") (--time and --event).'
        )
    if outcome is None and horizon is not None:
        raise InputError("horizon= is for a survival time, and this panel is of two groups. Leave it out.")
    if outcome is not None and any(each is not None for each in for_groups):
        raise InputError("reference=, case=, sensitivity= and specificity= are for two groups. Leave them out.")


def _held_out_predictions(outcome: Outcome, samples: PanelSamples, held_out: HeldOutPanels) -> pd.DataFrame:
    if isinstance(outcome, SurvivalTimes):
        groups = held_out_risk_groups(held_out.score, held_out.folds)
        return outcome.table.assign(score=held_out.score.mean(axis=0), risk_group=groups)
    assert outcome.groups is not None
    return outcome.groups.labels.to_frame("group").assign(
        probability=expit(held_out.score).mean(axis=0),
        called=(held_out.margin >= 0).mean(axis=0),
        weight=samples.balanced_weights(),
    )


def _aim(sensitivity: float | None, specificity: float | None) -> Aim:
    aim = Aim(sensitivity, specificity)
    if sensitivity is not None and specificity is not None:
        raise InputError("One cut-off can aim at a sensitivity or at a specificity. Give only one of them.")
    for name, least in vars(aim).items():
        if least is not None and least != 1:
            check_share(name, least, 0.9)
    return aim


def _for_single_samples(study: Study, recipe: Recipe) -> Prepared:
    """The preparation, less the steps that one new sample could not go through or that change no panel."""
    if recipe.transform == "clr":
        raise InputError(
            'A panel cannot use transform="clr", since each of its values would need every feature to be measured. '
            'Use Recipe(transform="log"), with normalisation="pqn" if the samples differ in dilution.'
        )
    if recipe.imputation == "knn":
        raise InputError(
            "A panel cannot impute by kNN, since its file would have to hold the training table. "
            'Use Recipe(imputation="half_minimum").'
        )
    prepared = prepare(study, recipe)
    kept = prepared.study
    if blocks.block_names(kept.features) is not None:
        kept = kept.subset()
        kept.features = kept.features.assign(**{blocks.SCALED: False})
    return replace(prepared, study=kept, recipe=replace(prepared.recipe, batch_correction=None))


def _clinical_column(study: Study, nuisance: Nuisance, name: str) -> ClinicalColumn:
    if name not in nuisance.covariates or pd.api.types.is_datetime64_any_dtype(study.samples[name]):
        raise InputError(
            f'"{name}" cannot be a clinical column, since new samples will have other batches and dates. '
            "Leave it out: batches are allowed for without it."
        )
    column = nuisance.columns[name]
    if name in nuisance.factors:
        return ClinicalColumn(name, tuple(column.cat.categories))
    values = column.to_numpy(dtype=float)
    if (wild := far_from_all_others(values)).any():
        raise InputError(
            f'The clinical column "{name}" is {listed(f"{value:g}" for value in np.unique(values[wild]))} for '
            f"{listed(column.index[wild])}, far from all its other values. If that is a code for a missing value, "
            "leave these samples out. If it is real, give the column's logarithm."
        )
    return ClinicalColumn(name, None)


def _procedure(data: Dataset, analysis: Analysis, arm: PanelArm, seed: int) -> FoldProcedure:
    """The steps of each fold. They adjust for nothing, since a new sample comes from no known batch."""
    unadjusted = replace(data, design=replace(data.design, nuisance=Nuisance(data.ids)))
    return FoldProcedure(unadjusted, analysis.prepared, analysis.presence_rule, {"panel": arm}, seed)


def _lock(
    study: Study,
    analysis: Analysis,
    complete: pd.DataFrame,
    path: FeaturePath,
    tuning: Tuning,
    clinical: list[ClinicalColumn],
    aim: Aim,
    horizon: float | None,
) -> LockedModel:
    """The panel of all the rows, with the size and the log odds that the folds decided.

    `complete` holds the features that passed, as the model reads them.
    """
    order, coef, log_odds = path.lock(tuning.size, tuning.log_odds[tuning.size - 1])
    if not len(order):
        raise InputError("No feature varies among these samples, beyond their batches and clinical columns.")
    measured, prepared, outcome = analysis.measured, analysis.prepared, analysis.outcome
    assert outcome is not None
    ids, names = measured.index, measured.columns
    panel, presence = names[order], measured.notna().mean()
    sides = (outcome.numbers[:, 0] > 0).astype(int)  # the cases, or the events that came sooner than expected
    required = Pipeline.fit(prepared, ids, panel, among=names).needs

    # A control must not make new samples need a block that the panel does not read.
    normalised = [name for block in analysis.steps.blocks if block.normaliser for name in names[block.amounts]]
    readable = complete.columns.isin(required) | ~complete.columns.isin(normalised)
    eligible = (
        readable & ~complete.columns.isin(panel) & (presence[complete.columns] >= _LEAST_CONTROL_PRESENCE).to_numpy()
    )
    controls = complete.columns[choose_controls(complete.to_numpy(), sides, eligible)]
    pipeline = Pipeline.fit(prepared, ids, panel.append(controls), among=names)

    features = identities(study.features.reindex(pipeline.needs)).assign(
        required=pipeline.needs.isin(required),
        presence=presence,
        median=measured[pipeline.columns].median(),
        qc_median=prepared.qc.reindex(columns=pipeline.columns).median(),
        fill=pd.Series(next(step["fill"] for step in pipeline.to_dict()["steps"] if "fill" in step), pipeline.columns),
    )
    n_subjects = int(analysis.design.units.max()) + 1
    shift = Shift(*(GroupMoments.learn(complete[own], sides, n_subjects) for own in (panel, controls)))
    has_cutoff = outcome.groups is not None
    regression = {
        "intercept": log_odds.intercept,
        "features": [{"id": feature, "coefficient": value} for feature, value in zip(panel, coef, strict=True)],
        "clinical": [*_clinical_terms(clinical, analysis.design.nuisance.columns, log_odds, tuning.clinical_only)],
        "intercept_alone": tuning.clinical_only.intercept,
        "cutoff": expit(tuning.cutoff) if has_cutoff else None,
        "aim": aim if has_cutoff else None,
    }
    tables = [study.observed.loc[ids], measured]
    return LockedModel.of(
        {
            "outcome": _locked_outcome(study, outcome, tuning, horizon),
            "model": regression,
            "preparation": Preparation.of(pipeline),
            "features": features.reset_index(names="id").to_dict("records"),
            "shift": shift,
            "fingerprints": Fingerprints.learn(tables, pipeline.input_scale, panel, controls),
        }
    )


def _clinical_terms(
    columns: list[ClinicalColumn], sheet: pd.DataFrame, joint: LogOdds, alone: LogOdds
) -> Iterator[ClinicalTerm]:
    start = 0
    for column in columns:
        own = slice(start, start + len(column.terms))
        start = own.stop
        seen = TrainingRange.learn(column.encode(sheet)) if column.levels is None else None
        yield ClinicalTerm(column.name, column.levels, joint.clinical[own].tolist(), alone.clinical[own].tolist(), seen)


def _locked_outcome(
    study: Study, outcome: Outcome, tuning: Tuning, horizon: float | None
) -> LockedGroups | dict[str, object]:
    if isinstance(outcome, SurvivalTimes):
        risks = {"horizon": horizon, "baseline": tuning.baseline, "tertiles": tuning.tertiles}
        return {"kind": "survival"} | vars(outcome.source) | risks
    assert isinstance(outcome, Classes)
    return LockedGroups(outcome.name, _own_label(study, outcome, 0), _own_label(study, outcome, 1))


def _own_label(study: Study, outcome: Classes, code: int) -> Label:
    """A group's label as a number or a truth value, if that is how the sheet holds it."""
    level = outcome.level_names[code]
    first = study.samples.loc[outcome.observed.index[outcome.y == code], outcome.name].tolist()[0]
    return first if isinstance(first, int | float) and level_text(first) == level else level


def _stand_ins(values: pd.DataFrame, samples: PanelSamples, panel: pd.Index, frequency: pd.Series) -> pd.DataFrame:
    """Each panel feature's closest correlates."""
    correlations = partial_correlations(values.to_numpy(), values.columns.get_indexer(panel), samples)
    rows = []
    for feature, own in pd.DataFrame(correlations, panel, values.columns).drop(columns=panel).iterrows():
        close = own[own.abs() >= _LEAST_STAND_IN_CORRELATION].sort_values(key=abs, ascending=False, kind="stable")
        rows += [(feature, other, value, frequency[other]) for other, value in close[:_MOST_STAND_INS].items()]
    return pd.DataFrame(rows, columns=["feature", "stand_in", "correlation", "frequency"])


def _panel_table(coefficients: pd.Series, frequency: pd.Series, others: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    table = pd.DataFrame({"coefficient": coefficients, "frequency": frequency[coefficients.index]})
    best = (others.loc[others["feature"] == each, "stand_in"].head(_STAND_INS_IN_THE_TABLE) for each in table.index)
    return table.assign(stand_ins=["; ".join(names[each]) for each in best]).rename_axis("feature")
