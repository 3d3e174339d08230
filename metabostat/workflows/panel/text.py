"""The sentences of a panel and of its evaluation."""

import pandas as pd

from metabostat.core.errors import listed
from metabostat.core.outcome import Outcome
from metabostat.core.result import counted
from metabostat.resampling.panel_validation import SelectionTest
from metabostat.workflows.panel.cohort import NewCohort
from metabostat.workflows.panel.model import LockedModel, LockedSurvival
from metabostat.workflows.shared import ALPHA

EDITED = (
    "This panel's file was changed after it was saved, so the AUC and the other figures in it do not apply. "
    "Evaluate it on a new cohort, or use an unedited copy."
)
NO_CHECKSUM = "The file has no checksum, so its figures hold only if nobody has edited it."
_ALIGN = 'align="qc" aligns a cohort on pooled QCs that both studies share, and align="cohort" on its own medians'
_NOTABLE_AUC_CHANGE = 0.03


def with_interval(row: pd.Series, spec: str = "z.2f") -> str:
    """An estimate and its 95% interval."""
    return f"{row['estimate']:{spec}} (95% interval {row['low']:{spec}} to {row['high']:{spec}})"


def aim_words(model: LockedModel) -> str:
    for name, least in vars(model.regression.aim).items():
        if least is not None:
            return f"a {name} of at least {100 * least:g}%"
    return "the highest Youden index"


def panel_words(model: LockedModel) -> str:
    panel = f"panel of {counted(len(model.coefficients), 'feature')}"
    return f"{panel} with {listed(column.name for column in model.clinical)}" if model.clinical else panel


def risk_words(outcome: LockedSurvival) -> str:
    scale = f'in "{outcome.time}"' if outcome.entry is None else f'after "{outcome.entry}"'
    return f"risk by a horizon of {outcome.horizon:g} {scale}"


def beyond_follow_up(model: LockedModel, scores: pd.DataFrame) -> str:
    """Why some samples have no risk; "" if all have one."""
    if not isinstance(outcome := model.outcome, LockedSurvival) or scores["risk"].notna().all():
        return ""
    return (
        f"The samples {listed(scores.index[scores['risk'].isna()])} have no {risk_words(outcome)}, since the training "
        f"follow-up ran only from {outcome.baseline.start:.4g} to {outcome.baseline.end:.4g}."
    )


def added_value(table: pd.DataFrame) -> str:
    measure = table.index[0]
    return (
        f"The clinical columns alone reach {table.loc[f'{measure}_clinical', 'estimate']:.2f}, so the features add "
        f"{with_interval(table.loc[f'{measure}_added'], '+z.2f')}."
    )


def panel_answer(model: LockedModel, performance: pd.DataFrame, test: SelectionTest) -> list[str]:
    """The verdict, what the features add, the cut-off, and whether a targeted table will do."""
    measure, title = model.measure
    auc = f"a held-out {title} of {with_interval(performance.loc[measure])}"
    if isinstance(model.outcome, LockedSurvival):
        verb, what = "predict", f'the hazard of "{model.outcome.event}"'
    else:
        verb, what = "tell", f'"{model.outcome.levels[1]}" from "{model.outcome.levels[0]}"'
    p = f"p = {test.p:.2g}" + (", the least that the shuffles allow" if test.p <= test.smallest_p + 1e-12 else "")
    if pd.isna(test.p):
        sentences = [
            f"A {panel_words(model)} for {verb}ing {what} has {auc}. It was not tested against shuffled labels."
        ]
    elif test.p > ALPHA:
        claim = f"add to the clinical columns in {verb}ing {what}" if model.clinical else f"{verb} {what}"
        sentences = [
            f"There is no evidence that the features {claim} ({p}).",
            f"The best {panel_words(model)} has {auc}, and chance may have chosen its features.",
        ]
    else:
        tested = f"for what the features add, {p}" if model.clinical else p
        sentences = [f"A {panel_words(model)} {verb}s {what} with {auc}; {tested}."]
        if performance.loc[measure, "low"] <= 0.5:
            sentences.append("The interval reaches 0.5, so this panel may be of no use in new samples.")
    if model.clinical:
        sentences.append(added_value(performance))
    if isinstance(model.outcome, LockedSurvival):
        sentences.append(f"It gives the {risk_words(model.outcome)}.")
    else:
        sensitivity, specificity = performance.loc[["sensitivity", "specificity"], "estimate"]
        sentences.append(
            f"The cut-off, a probability of {model.cutoff:.2g}, was set for {aim_words(model)}. Held out, the "
            f"sensitivity was {sensitivity:.0%} and the specificity {specificity:.0%}."
        )
    standards = model.pipeline.recipe.internal_standard
    if (n_needed := int(model.features["required"].sum())) > len(model.coefficients) + len(standards):
        sentences.append(
            f"Normalisation reads the whole table, so new samples need all {n_needed} features, and a targeted assay "
            "will not do. An internal standard or a sample factor avoids that."
        )
    elif standards:
        sentences.append(f"New samples also need the internal standard {listed(standards)}.")
    if (factor := model.pipeline.recipe.sample_factor) is not None:
        sentences.append(f'New samples also need their "{factor}", which they are divided by.')
    return sentences


def panel_notes(test: SelectionTest, n_folds: int, folds_asked: int, *, at_limit: bool) -> list[str]:
    notes = []
    if not pd.isna(test.top_frequency):
        notes.append(
            f"With shuffled labels, the favourite feature of panels of this size was typically chosen in "
            f"{test.top_frequency:.0%} of the folds. Folds share most of their samples, so a frequency is no test."
        )
    if at_limit:
        notes.append("The panel is as large as max_features allows. A larger one may do better.")
    if n_folds < folds_asked:
        notes.append(f"The groups are small, so there were {n_folds} folds and not {folds_asked}.")
    return notes


def _shifted(cohort: NewCohort) -> str:
    still = "still " if cohort.align else ""
    return f"The new samples are {still}shifted against the training data, by about {cohort.shift:.2g} SD per feature"


def withheld_warning(cohort: NewCohort) -> str:
    """Why some calls were left empty, and what to do."""
    if cohort.shift:
        return (
            f"{_shifted(cohort)}, so their probabilities and calls were withheld. Check their unit and "
            f"intensity_scale. {_ALIGN}; align=False makes the calls anyway."
        )
    return (
        f"The samples {listed(cohort.sheet.index[cohort.outlying])} are empty, or shifted far from all the training "
        "samples, so their probabilities and calls were withheld. Check their unit and injections; "
        "align=False makes the calls anyway."
    )


def out_of_range(cohort: NewCohort) -> str:
    """Which clinical values lie outside the training range."""
    sentences = []
    for column in cohort.model.clinical:
        if column.levels is None and (outside := cohort.out_of_range[column.name]).any():
            values = cohort.sheet.loc[outside, column.name]
            seen = "" if column.range is None else f" ({column.range.min:.4g} to {column.range.max:.4g})"
            sentences.append(
                f'"{column.name}" is out of the training range{seen} for {listed(values.index)}, where it is '
                f"{listed((f'{float(value):.4g}' for value in values.unique()), 3)}."
            )
    return " ".join([*sentences, "These samples get no call. Check the unit, and any code for a missing value."])


def sample_sizes(outcome: Outcome, new: str = "") -> str:
    """How many samples there are, by group or with their events."""
    if outcome.groups is None:
        return f"{len(outcome.y)} {new}samples with {counted(int(outcome.y[:, -1].sum()), 'event')}"
    sizes, (reference, case) = outcome.groups.labels.value_counts(), outcome.groups.levels
    return f'{sizes[case]} {new}"{case}" and {sizes[reference]} "{reference}" samples'


def evaluation_answer(model: LockedModel, outcome: Outcome, table: pd.DataFrame, in_training: float) -> list[str]:
    """The discrimination, what the features add, how the calls or the risks did, and any fault of calibration."""
    main, slope = table.loc[model.measure[0]], table.loc["calibration_slope"]
    if isinstance(model.outcome, LockedSurvival):
        figure = f"a C-index of {with_interval(main)}"
        ratio, fault = table.loc["observed_to_expected"], ""
        if ratio["low"] > 1 or ratio["high"] < 1:
            fault = f": its risks are too {'low' if ratio['low'] > 1 else 'high'} here"
        calls = (
            f"The {risk_words(model.outcome)} averaged {table.loc['predicted_risk', 'estimate']:.1%}, and "
            f"{with_interval(table.loc['observed_risk'], '.1%')} had the event{fault}."
        )
        miscalibrated = f"hazard ratios are too {'large' if slope['high'] < 1 else 'small'}"
    else:
        delong = table.loc["auc_delong"]
        figure = (
            f"an AUC of {main['estimate']:.2f} (95% score interval {main['low']:.2f} to {main['high']:.2f}; "
            f"DeLong's {delong['low']:.2f} to {delong['high']:.2f})"
        )
        calls = (
            f"At the locked cut-off, the sensitivity is {with_interval(table.loc['sensitivity'], '.0%')} and the "
            f"specificity {with_interval(table.loc['specificity'], '.0%')}."
        )
        miscalibrated = f"probabilities are too {'confident' if slope['high'] < 1 else 'cautious'}"
    against = "" if pd.isna(in_training) else f", against {in_training:.2f} held out in training"
    sentences = [f"On {sample_sizes(outcome, 'new ')}, the {panel_words(model)} has {figure}{against}."]
    if main["low"] <= 0.5:
        sentences.append("That is no evidence that it does better than chance.")
    if model.clinical:
        sentences.append(added_value(table))
    sentences.append(calls)
    if slope["high"] < 1 or slope["low"] > 1:
        sentences.append(f"Its {miscalibrated} here: the calibration slope is {with_interval(slope)}.")
    return sentences


def evaluation_cautions(cohort: NewCohort, table: pd.DataFrame, scores: pd.DataFrame) -> tuple[str, ...]:
    cautions = [out_of_range(cohort)] if cohort.out_of_range.any(axis=None) else []
    if cohort.shift:
        cautions.append(
            f"{_shifted(cohort)}. That spoils the calls and the calibration more than the ranking, and predict "
            f"withholds such calls. {_ALIGN}."
        )
    if "auc_within_batches" in table.index:
        within, overall = table.loc[["auc_within_batches", "auc"], "estimate"]
        if pd.isna(within):
            cautions.append("No batch of this cohort holds both groups, so these figures may show only the batches.")
        elif abs(within - overall) > _NOTABLE_AUC_CHANGE:
            cautions.append(f"The cohort's batches move the AUC: within batches it is {within:.2f}.")
    if beyond := beyond_follow_up(cohort.model, scores):
        cautions.append(f"{beyond} They count for the C-index.")
    return tuple(cautions)


def evaluation_notes(
    cohort: NewCohort, outcome: Outcome, table: pd.DataFrame, prevalence: float | None
) -> tuple[str, ...]:
    notes = []
    if outcome.groups is not None:
        share = f"this cohort's {outcome.y.mean():.0%} of cases; prevalence= sets another"
        if prevalence is not None:
            share = f"a prevalence of {100 * prevalence:g}%"
        notes = [
            f"The predictive values and the decision curve are for {share}.",
            "Quote the AUC's score interval. DeLong's, which R's pROC gives, is too short in small cohorts and near 1.",
        ]
    if table["estimate"].get("auc") in (0, 1):
        notes.append("The groups do not overlap, so DeLong's interval has no width and there is no calibration slope.")
    if cohort.outlying.any() and not cohort.shift:
        unlike = listed(cohort.sheet.index[cohort.outlying])
        notes.append(
            f"The samples {unlike} are unlike any in training. They count here; predict withholds their calls."
        )
    if not cohort.align and (cohort.study.roles == "qc").any():
        notes.append(f"The values were scored as measured, and the cohort's QCs were not used. {_ALIGN}.")
    return tuple(notes)
