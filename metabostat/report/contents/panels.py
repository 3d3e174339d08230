"""The reports of a panel, of its evaluation on a new cohort, and of the plan of a study."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from metabostat.core.decisions.panels import prepared_as_in_training
from metabostat.core.errors import listed
from metabostat.core.names import display_names
from metabostat.core.result import counted, series
from metabostat.design.design import Design
from metabostat.featurewise.power import MEASURABLE
from metabostat.models.panel import MAX_CORRELATION, RIDGE
from metabostat.report import plot
from metabostat.report.contents import shared
from metabostat.report.document import Block, Bullets, Chart, Document, Section, Sheet, Table, document_of
from metabostat.report.evidence import Evidence
from metabostat.report.methods.feature_tests import default_model
from metabostat.report.methods.preparation import data_paragraph, in_fold_sentence
from metabostat.report.profiles import profiles_of
from metabostat.report.wording import titled
from metabostat.workflows.panel.evaluation import Evaluation
from metabostat.workflows.panel.model import LockedModel, LockedSurvival
from metabostat.workflows.panel.result import Panel
from metabostat.workflows.panel.text import aim_words, risk_words, sample_sizes
from metabostat.workflows.planning import ASSUMED_SHARE, N_SHUFFLES, Plan

_MEASURES = {
    "auc": "AUC",
    "auc_delong": "AUC, with DeLong's interval (as in pROC)",
    "auc_clinical": "AUC of the clinical columns alone",
    "auc_added": "AUC that the features add",
    "auc_within_batches": "AUC within batches",
    "c_index": "C-index",
    "c_index_clinical": "C-index of the clinical columns alone",
    "c_index_added": "C-index that the features add",
    "observed_risk": "Observed risk by the horizon",
    "predicted_risk": "Mean stated risk",
    "observed_to_expected": "Observed over stated risk (1 is right)",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
    "calibration_slope": "Calibration slope (1 is right)",
    "calibration_intercept": "Calibration intercept (0 is right)",
}
_CALL_FIGURES: dict[str, tuple[Callable[..., object], str]] = {
    "roc": (plot.panel_roc, "The ROC curve. The cross is the locked cut-off, with its 95% intervals."),
    "scores": (plot.panel_scores, "Each sample's probability, and the locked cut-off."),
    "calibration": (plot.calibration, "Points on the diagonal mean that the probabilities can be believed."),
    "decision_curve": (plot.decision_curve, "The panel is of use at the thresholds where its curve is highest."),
}
_RISK_FIGURES: dict[str, tuple[Callable[..., object], str]] = {
    "kaplan_meier": (plot.kaplan_meier, "Kaplan-Meier curves with 95% bands, of thirds of the training scores."),
    "calibration": (plot.calibration, "Risks can be believed if they lie on the diagonal. Bars are 95% intervals."),
}
_MATCHES = "The column that stood for each feature."
_LEADING_EFFECTS = 30
_VERDICTS = ("in the panel", "considered, not in the panel", "not considered")


def _measures(table: pd.DataFrame, caption: str) -> Table:
    shown = table.rename(_MEASURES).rename(columns=str.capitalize).rename_axis("Measure")
    digits = ".3f" if "c_index" in table.index else ".2f"
    return Table(shown, f"{caption} Low and High bound the 95% interval.", "performance", dict.fromkeys(shown, digits))


def _key_figures(table: pd.DataFrame, where: str) -> list[tuple[str, str]]:
    if "c_index" in table.index:
        added = table["estimate"].filter(["c_index_added"])
        return [
            (f"{table.loc['c_index', 'estimate']:.2f}", f"C-index {where}"),
            *((f"{value:+z.2f}", "of it added by the features") for value in added),
        ]
    auc, sensitivity, specificity = table.loc[["auc", "sensitivity", "specificity"], "estimate"]
    return [
        (f"{auc:.2f}", f"AUC {where}"),
        (f"{sensitivity:.0%}", "sensitivity"),
        (f"{specificity:.0%}", "specificity"),
    ]


def _scale(model: LockedModel) -> str:
    return "log hazard ratio" if isinstance(model.outcome, LockedSurvival) else "log odds"


def _how_it_calls(model: LockedModel) -> str:
    if isinstance(model.outcome, LockedSurvival):
        middle, high = model.outcome.tertiles
        return (
            f"It gives the {risk_words(model.outcome)}. The middle risk group begins at a score of {middle:.3g}, and "
            f"the high one at {high:.3g}."
        )
    return f"A sample is called “{model.outcome.levels[1]}” from a probability of {model.cutoff:.3g}."


def _panel_evidence(result: Panel) -> Evidence:
    frequency = result.frequency.reindex(result.values.columns, fill_value=0)
    table = pd.DataFrame(
        {"hit": frequency.index.isin(result.features), "estimate": result.table["coefficient"].reindex(frequency.index)}
    )
    table["remark"] = frequency.map("Chosen in {:.0%} of the folds".format)
    return Evidence("", table, "Coefficient", verdicts=_VERDICTS)


@document_of.register
def panel_report(result: Panel) -> Document:
    """The features, how they did held out, and the checks. The folder also holds the locked panel."""
    scale, measure = _scale(result.model), result.model.measure[1]
    caption = f"The features in order of entry. A coefficient is the {scale} per unit of the prepared value."
    other_terms = result.coefficients.drop(result.features).to_frame("Coefficient").rename_axis("Term")
    frequency = "The share of the folds whose own panel held a feature."
    the_panel: list[Block] = [
        shared.feature_table(
            titled(result.table, stand_ins="Stand-ins"), result, caption, "panel", {"Frequency": ".0%"}
        ),
        [
            Chart("frequency", frequency, partial(plot.panel_frequency, result)),
            Chart("box_plot", "The first feature of the panel.", partial(plot.box_plot, result)),
        ],
        Table(other_terms, f"The other terms of the {scale}.", "coefficients"),
        f"{_how_it_calls(result.model)} The locked panel is the file panel.json in this folder.",
    ]
    if len(result.stand_ins):
        names = display_names(result.study.features)
        others = titled(result.stand_ins.set_index("stand_in"), feature="Stands in for")
        others["Stands in for"] = others["Stands in for"].map(names)
        caption = "Close correlates, within the groups. One could replace its feature if the panel were built again."
        the_panel.append(shared.feature_table(others, result, caption, "stand_ins", {"Frequency": ".0%"}))
    size = f"The held-out {measure} of each size, with its 95% interval. That of the features, smoothed, sets the size."
    scores = "Each sample in each repeat, against the cut-off of a panel that never saw it. Area shows its weight."
    calls, curves = Chart("scores", scores, partial(plot.panel_scores, result)), []
    if result.kaplan_meier is not None:
        calls = Chart("kaplan_meier", shared.HELD_OUT_RISK_GROUPS, partial(plot.kaplan_meier, result))
        curves = [Sheet("kaplan_meier", "The curves of the held-out risk groups.", result.kaplan_meier)]
    held_out: list[Block] = [
        _measures(result.performance, "The whole procedure, on samples that it did not see."),
        [Chart("size", size, partial(plot.panel_size, result)), calls],
    ]
    document = Document(
        title="A panel of features",
        answer=result.headline,
        tone="found" if result.evidence else "none",
        key_figures=[(str(len(result.features)), "in the panel"), *_key_figures(result.performance, "held out")],
        cautions=result.audit.warnings,
        evidence=[_panel_evidence(result)],
        profiles=profiles_of(result),
        sections=[Section("The panel", the_panel), Section("Held-out performance", held_out)],
        sheets=[
            Sheet("panel", "The panel's features.", result.table),
            Sheet("coefficients", f"Every term of the {scale}.", result.coefficients.to_frame()),
            Sheet("performance", "Held-out measures, with 95% intervals.", result.performance),
            Sheet("curve", f"The held-out {measure} of each size.", result.curve),
            Sheet("frequency", "The share of the folds that chose each feature.", result.frequency.to_frame()),
            Sheet("stand_ins", "Each panel feature's close correlates.", result.stand_ins),
            Sheet("predictions", "Each sample's held-out prediction.", result.predictions),
            *curves,
            Sheet("folds", "Each sample's fold in each repeat.", result.folds),
        ],
        methods=panel_methods(result),
        files={"panel.json": result.to_json()},
    )
    return shared.with_checks(document, result, imputed=True)


@document_of.register
def evaluation_report(result: Evaluation) -> Document:
    """The locked panel, its measures and figures in the new cohort, and how its features were matched."""
    model, names = result.model, display_names(result.model.features[["name"]])
    terms = model.terms.rename(names).to_frame("Coefficient").rename_axis("Term")
    locked: list[Block] = [
        "The panel was locked in training, and nothing was fitted again.",
        Table(terms, f"The {_scale(model)} per unit of each prepared value.", "coefficients"),
    ]
    measures = result.table.rename({"auc": "AUC, with its score interval"})
    performance: list[Block] = [_measures(measures, "The locked panel on the new cohort.")]
    key_figures = [(str(len(model.coefficients)), "in the panel"), *_key_figures(result.table, "on the new cohort")]
    if isinstance(model.outcome, LockedSurvival):
        figures, sheets = _RISK_FIGURES, [Sheet("kaplan_meier", "The locked risk groups' curves.", result.kaplan_meier)]
        stated = f"had the event by the horizon; {result.predicted_risk:.1%} was stated"
        key_figures.append((f"{result.observed_risk:.1%}", stated))
    else:
        assert result.confusion is not None
        confusion = result.confusion.rename(columns="Called {}".format).rename_axis(index="Group", columns=None)
        performance.append(Table(confusion, "The calls.", "confusion"))
        key_figures.append((f"{model.cutoff:.3g}", "locked cut-off of the probability"))
        figures = _CALL_FIGURES
        sheets = [
            Sheet("confusion", "True groups against calls.", confusion),
            Sheet("roc", "The rates at each cut-off of the score.", result.roc),
            Sheet("decision_curve", "The net benefit at each threshold.", result.decision_curve),
        ]
    performance.append([Chart(name, caption, partial(draw, result)) for name, (draw, caption) in figures.items()])
    matched = titled(result.matches.rename(names), "Feature")
    verdict, *details = result.headline
    return Document(
        title="A panel on a new cohort",
        answer=[verdict, f"The panel is {series(names[model.coefficients.index])}. {_how_it_calls(model)}", *details],
        tone="found" if result.table.loc[model.measure[0], "low"] > 0.5 else "none",
        key_figures=key_figures,
        cautions=result.cautions,
        decisions=[*result.decisions, prepared_as_in_training(model.pipeline.input_scale, model.pipeline.scale)],
        sections=[
            Section("The panel", locked),
            Section("Performance", performance),
            Section("Checks", [Bullets(result.notes), Table(matched, _MATCHES, "matches")]),
            shared.ledger_section(result.ledger),
        ],
        sheets=[
            Sheet("coefficients", f"Every term of the {_scale(model)}.", model.terms.to_frame()),
            Sheet("performance", "Each measure, with its 95% interval.", result.table),
            Sheet("predictions", "Each sample's outcome and prediction.", result.predictions.rename_axis("sample")),
            Sheet("calibration", "What was observed at each level of stated probability or risk.", result.calibration),
            *sheets,
            Sheet("matches", _MATCHES, result.matches),
            Sheet("ledger", "The samples that took no part.", result.ledger),
        ],
        methods=[_describe_application(result), _describe_measures(result)],
    )


@document_of.register
def plan_report(result: Plan) -> Document:
    """Power against size, and the effects behind it."""
    curve = titled(result.curve, "Size", low="Likely range from")
    formats = dict.fromkeys(("Power", "Likely range from", "to"), ".0%") | {"True hits": ".1f"}
    band = "The share of the changed features that a study of each size finds."
    if result.n_per_group is None:
        curve = curve.drop(columns=["Likely range from", "to"])
    else:
        band += " The band is the likely range that the pilot leaves open."
    assumed = f"The size that would be needed if {ASSUMED_SHARE:.0%} of the features had this effect, in SDs."
    size: list[Block] = [
        [Chart("power", band, partial(plot.power, result))],
        Table(curve, f"Sizes are {result.unit}.", "power", formats),
        Table(titled(result.assumed, "Effect", n_per_group="Size"), assumed, "assumed"),
    ]
    expected = result.effects["expected"].to_frame("estimate").assign(hit=False)
    curse = "The largest effects of a pilot are the luckiest. Shrinking gives what to expect of them."
    largest = titled(result.effects.head(_LEADING_EFFECTS), observed="In the pilot")
    effects: list[Block] = [
        [Chart("winners_curse", curse, partial(plot.winners_curse, result))],
        shared.feature_table(largest, result, "The largest effects, in SDs.", "effects", dict.fromkeys(largest, ".2f")),
        Bullets(result.notes),
    ]
    return Document(
        title="The size of the next study",
        answer=result.headline,
        tone="none" if result.n_per_group is None else "found",
        key_figures=[] if result.n_per_group is None else [(str(result.n_per_group), result.unit)],
        decisions=[*result.decisions, *shared.steps_before_tests(result.analysis)],
        evidence=[Evidence("", expected, "Expected effect, in SDs", verdicts=("", "in the pilot", "not tested"))],
        features=result.study.features,
        ledger=result.ledger,
        sections=[
            Section("Power", size),
            Section("The pilot's effects", effects),
            shared.ledger_section(result.ledger, result.study),
        ],
        sheets=[
            Sheet("power", "Power against size.", result.curve),
            Sheet("assumed", assumed, result.assumed),
            Sheet("effects", "Each feature's observed and expected effect, in SDs.", result.effects),
            Sheet("ledger", "Each dropped feature or sample, with the rule and the value.", result.ledger),
        ],
        methods=plan_methods(result),
    )


# The Methods text


def _has_repeats(design: Design) -> bool:
    return bool(design.units.max() + 1 < len(design.units))


def _adjusted_for(design: Design) -> str:
    return series(f'"{name}"' for name in design.nuisance.names)


def panel_methods(result: Panel) -> list[str]:
    """The data, the selection, and its validation."""
    settings, model, design = result.settings, result.model, result.design
    measure, with_clinical = model.measure[1], ""
    if model.clinical:
        with_clinical = f" and, unpenalised, {listed(settings['clinical'], 50)}"
    on_score = f"on the cross-validated score [@prevalidation]{with_clinical}"
    if isinstance(model.outcome, LockedSurvival):
        selection, purpose, response = [result.outcome.describe()], "the hazard", "martingale residuals"
        rescaled = ", times the ratio of observed to expected events in that time" * (model.outcome.entry is not None)
        calls = (
            f"Hazard ratios came from a Cox regression {on_score}, stratified by any batch, and the "
            f"{risk_words(model.outcome)} from Breslow's baseline hazard of the same scores{rescaled}. Kaplan-Meier "
            "curves are of thirds of the samples, by their mean rank in held-out folds."
        )
    else:
        selection, purpose, response = (
            [],
            f'telling "{model.outcome.levels[1]}" from "{model.outcome.levels[0]}"',
            "groups",
        )
        calls = (
            f"Probabilities came from a logistic regression {on_score}, and the cut-off was set on the same scores for "
            f"{aim_words(model)}."
        )
    selection.append(
        f"A panel for {purpose} was built by forward selection for a ridge regression of the {response} on the "
        f"standardised features (penalty {RIDGE:g} on their correlation matrix), passing over features that correlated "
        f"above {MAX_CORRELATION:g} with a chosen one."
    )
    if design.nuisance.names:
        selection.append(f"Features and {response} were first regressed on {_adjusted_for(design)}.")
    selection.append(
        f"The size was the smallest, of up to {settings['max_features']}, whose cross-validated binormal {measure} was "
        f"within {settings['tolerance']:g} of the best. {calls}"
    )
    validation = [
        f"All of this, with the preparation of the values, was repeated inside {result.folds.max().max()}-fold "
        f"cross-validation ({counted(settings['n_repeats'], 'repeat')}), whose other folds served as inner folds."
    ]
    if _has_repeats(design):
        validation.append("The samples of a subject or cluster stayed in one fold, and repeats shared one weight.")
    same = "fold and a batch" if design.nuisance.batch else "fold"
    validation.append(f"The {measure} counted the pairs of held-out samples that shared a {same}.")
    if settings["n_permutations"]:
        among = f" among samples alike in {_adjusted_for(design)}" if design.nuisance.names else ""
        validation.append(
            f"The best cross-validated binormal {measure} of any size was compared with that of "
            f"{settings['n_permutations']} shuffles of the labels{among}, for each of which the selection was repeated "
            "[@permutation]."
        )
    return [f"{data_paragraph(result)} {in_fold_sentence(result)}", " ".join(selection), " ".join(validation)]


def _describe_application(result: Evaluation) -> str:
    model, settings = result.model, result.settings
    names = display_names(model.features[["name"]])[model.coefficients.index]
    terms = series([*names, *(f'"{column.name}"' for column in model.clinical)])
    if isinstance(model.outcome, LockedSurvival):
        fixed = "coefficients, baseline hazard and risk groups"
    else:
        fixed = f"coefficients and cut-off (a probability of {model.cutoff:.3g}, set for {aim_words(model)})"
    sentences = [
        f"A panel of {terms} was applied to {sample_sizes(result.outcome)}. Its preparation constants, {fixed} had "
        "been fixed on the training samples, and nothing was refitted. No sample matched the fingerprint of a "
        "training sample."
    ]
    if (result.matches["matched_by"] == "m/z and RT").any():
        sentences.append(
            f"Features with other names were matched within {settings['ppm']:g} ppm and "
            f"{settings['rt_tolerance']:g} in retention time."
        )
    if settings["align"]:
        on = "pooled QCs" if settings["align"] == "qc" else "samples"
        drift = "corrected for drift on the cohort's QCs [@qc] and " if result.drift_corrected else ""
        sentences.append(f"Without the labels, each feature was {drift}aligned on the median of the training {on}.")
    return " ".join(sentences)


def _describe_measures(result: Evaluation) -> str:
    model, settings = result.model, result.settings
    if isinstance(model.outcome, LockedSurvival):
        clustered = ", with errors clustered by subject" if _has_repeats(result.design) else ""
        return (
            "Harrell's C-index and its differences have the infinitesimal jackknife's 95% interval, and the "
            f"calibration slope is the score's coefficient in a Cox model{clustered}. The stated "
            f"{risk_words(model.outcome)} was compared with the Kaplan-Meier estimate, with Greenwood's log-log "
            "interval, overall and in groups of equal size."
        )
    prevalence = "the cohort's prevalence"
    if settings["prevalence"] is not None:
        prevalence = f"a prevalence of {100 * settings['prevalence']:g}%"
    measures = [
        "The AUC has a 95% score interval [@auc_interval], corrected for continuity, and widened where the smaller "
        "group was the more spread or DeLong's variance [@delong] was larger. DeLong's own interval is given beside "
        "it. Proportions have Clopper and Pearson's exact interval. Predictive values and the "
        f"decision curve [@decision_curve] are for {prevalence}. The calibration slope is from a logistic regression "
        "on the panel's log odds, and the intercept from one with that slope held at 1; each has the wider of Wald's "
        "interval and a jackknife's."
    ]
    if model.clinical:
        measures.append(
            "The panel was compared with the locked model of the clinical columns by the difference of their AUCs, "
            "whose interval combined the two score intervals with DeLong's correlation."
        )
    if _has_repeats(result.design):
        measures.append(
            f"The samples came from {result.design.units.max() + 1} independent units, so the AUC's variance was that "
            "for clustered data [@clustered_roc], proportions used their effective sample size, and the regressions a "
            "bias-reduced cluster-robust variance."
        )
    return " ".join(measures)


def plan_methods(result: Plan) -> list[str]:
    """The pilot, the model of its effects, and the power."""
    settings, design = result.settings, result.design
    adjusted = f" It was adjusted for {_adjusted_for(design)}." if design.nuisance.names else ""
    model = default_model(has_repeats=_has_repeats(design), has_gaps=bool(result.values.isna().any(axis=None)))
    tests = f"Each feature of the pilot was tested with {model}{adjusted}"
    effects = (
        "The statistics were taken as noncentral t. The distribution of the true effects was estimated by "
        f"nonparametric maximum likelihood [@npmle], on a grid of zero, {settings['min_effect']:g} SD and effects of "
        f"at least {MEASURABLE:g} standard errors. Its likelihood ratio against no effect was compared with that of "
        f"{N_SHUFFLES} shuffles of the labels."
    )
    wanted = f"the features with an effect of at least {settings['min_effect']:g} SD"
    if not result.evidence:
        wanted = f"an assumed {ASSUMED_SHARE:.0%} of the features with a given effect"
    power = (
        f"Power was the share of {wanted} that two-sided t-tests find at a false discovery rate of "
        f"{100 * settings['fdr']:g}% [@fdr], from the noncentral t distribution, for equal groups [@average_power]."
    )
    if result.evidence:
        power += " Its range is from a bootstrap of the features."
    return [data_paragraph(result), tests, f"{effects} {power}"]
