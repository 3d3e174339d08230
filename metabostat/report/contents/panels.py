"""The reports of a panel, of its evaluation on a new cohort, and of the plan of a study."""

from functools import partial

import pandas as pd

from metabostat.core.decisions.panels import prepared_as_in_training
from metabostat.core.names import display_names
from metabostat.core.result import series
from metabostat.report import plot
from metabostat.report.contents import shared
from metabostat.report.document import Block, Bullets, Chart, Document, Section, Sheet, Table, document_of
from metabostat.report.evidence import Evidence
from metabostat.report.methods.panels import evaluation_methods, panel_methods, plan_methods, risk_evaluation_methods
from metabostat.report.profiles import profiles_of
from metabostat.workflows.panel.evaluation import Evaluation
from metabostat.workflows.panel.model import LockedModel, RiskModel
from metabostat.workflows.panel.result import Panel
from metabostat.workflows.panel.risk_evaluation import RiskEvaluation
from metabostat.workflows.panel.text import risk_words
from metabostat.workflows.planning import ASSUMED_SHARE, Plan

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
_TITLES = {
    "coefficient": "Coefficient",
    "frequency": "Frequency",
    "stand_ins": "Stand-ins",
    "correlation": "Correlation",
    "column": "Column",
    "matched_by": "Matched by",
}
_PLAN_TITLES = {
    "n_per_group": "Size",
    "power": "Power",
    "low": "Likely range from",
    "high": "to",
    "true_hits": "True hits",
    "observed": "In the pilot",
    "expected": "Expected",
}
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
    return "log hazard ratio" if isinstance(model, RiskModel) else "log odds"


def _how_it_calls(model: LockedModel) -> str:
    if isinstance(model, RiskModel):
        middle, high = model.tertiles
        return (
            f"It gives the {risk_words(model)}. The middle risk group begins at a score of {middle:.3g}, and the high "
            f"one at {high:.3g}."
        )
    return f"A sample is called “{model.levels[1]}” from a probability of {model.cutoff:.3g}."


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
    other_terms = result.coefficients.drop(result.features)
    the_panel: list[Block] = [
        shared.feature_table(result.table.rename(columns=_TITLES), result, caption, "panel", {"Frequency": ".0%"}),
        [
            Chart(
                "frequency",
                "The share of the folds whose own panel held a feature.",
                partial(plot.panel_frequency, result),
            ),
            Chart("box_plot", "The first feature of the panel.", partial(plot.box_plot, result)),
        ],
        Table(
            other_terms.to_frame("Coefficient").rename_axis("Term"), f"The other terms of the {scale}.", "coefficients"
        ),
        f"{_how_it_calls(result.model)} The locked panel is the file panel.json in this folder.",
    ]
    if len(result.stand_ins):
        names = display_names(result.study.features)
        others = result.stand_ins.set_index("stand_in").rename(columns=_TITLES | {"feature": "Stands in for"})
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
    return Document(
        title="A panel of features",
        answer=[sentence for sentence in result.headline if sentence not in result.audit.warnings],
        tone="found" if result.evidence else "none",
        key_figures=[(str(len(result.features)), "in the panel"), *_key_figures(result.performance, "held out")],
        cautions=result.audit.warnings,
        decisions=shared.what_was_done(result, imputed=True),
        evidence=[_panel_evidence(result)],
        profiles=profiles_of(result),
        ledger=result.ledger,
        sections=[
            Section("The panel", the_panel),
            Section("Held-out performance", held_out),
            *shared.checks_sections(result, result.ledger),
        ],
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
            *shared.quality_sheets(result, result.ledger),
        ],
        methods=panel_methods(result),
        files={"panel.json": result.to_json()},
    )


def _terms_and_matches(result: Evaluation | RiskEvaluation) -> tuple[Table, Table]:
    model, names = result.model, display_names(result.model.features[["name"]])
    terms = model.terms.rename(names).to_frame("Coefficient").rename_axis("Term")
    matched = result.matches.rename(index=names, columns=_TITLES).rename_axis("Feature")
    return (
        Table(terms, f"The {_scale(model)} per unit of each prepared value.", "coefficients"),
        Table(matched, "The column that stood for each feature.", "matches"),
    )


@document_of.register
def risk_evaluation_report(result: RiskEvaluation) -> Document:
    """Discrimination, the locked risk groups, and the calibration at the horizon."""
    model, (terms, matches) = result.model, _terms_and_matches(result)
    groups = "Kaplan-Meier curves with 95% bands. The groups' limits were the thirds of the training samples."
    believable = "Points on the diagonal mean that the risks can be believed. The bars are 95% intervals."
    charts = [
        Chart("kaplan_meier", groups, partial(plot.kaplan_meier, result)),
        Chart("calibration", believable, partial(plot.calibration, result)),
    ]
    observed, stated = result.table.loc[["observed_risk", "predicted_risk"], "estimate"]
    return Document(
        title="A panel on a new cohort",
        answer=[sentence for sentence in result.headline if sentence not in result.cautions],
        tone="found" if result.table.loc["c_index", "low"] > 0.5 else "none",
        key_figures=[
            *_key_figures(result.table, "on the new cohort"),
            (f"{observed:.1%}", f"had the event by the horizon; {stated:.1%} was stated"),
        ],
        cautions=result.cautions,
        decisions=[*result.decisions, prepared_as_in_training(model.pipeline.input_scale, model.pipeline.scale)],
        sections=[
            Section("The panel", [f"It was locked in training. {_how_it_calls(model)}", terms]),
            Section("Performance", [_measures(result.table, "The locked panel on the new cohort."), charts]),
            Section("Checks", [Bullets(result.notes), matches]),
            shared.ledger_section(result.ledger),
        ],
        sheets=[
            Sheet("coefficients", "Every term of the log hazard ratio.", model.terms.to_frame()),
            Sheet("performance", "Each measure, with its 95% interval.", result.table),
            Sheet("predictions", "Each sample's score and risk.", result.predictions.rename_axis("sample")),
            Sheet("calibration", "The observed risk at each level of stated risk.", result.calibration),
            Sheet("kaplan_meier", "The curves of the locked risk groups.", result.kaplan_meier),
            Sheet("matches", "The column that stood for each feature.", result.matches),
            Sheet("ledger", "The samples that took no part.", result.ledger),
        ],
        methods=risk_evaluation_methods(result),
    )


@document_of.register
def evaluation_report(result: Evaluation) -> Document:
    """Discrimination, the calls at the locked cut-off, calibration and net benefit."""
    figures = {
        "roc": (plot.panel_roc, "The ROC curve. The cross is the locked cut-off, with its 95% intervals."),
        "scores": (plot.panel_scores, "Each sample's probability, and the locked cut-off."),
        "calibration": (plot.calibration, "Points on the diagonal mean that the probabilities can be believed."),
        "decision_curve": (plot.decision_curve, "The panel is of use at the thresholds where its curve is highest."),
    }
    charts = [Chart(name, caption, partial(draw, result)) for name, (draw, caption) in figures.items()]
    confusion = result.confusion.rename(columns="Called {}".format).rename_axis(index="Group", columns=None)
    named = result.table.rename({"auc": "AUC, with its score interval"})
    measures = _measures(named, "The locked panel on the new cohort.")
    model, names = result.model, display_names(result.model.features[["name"]])
    terms, matches = _terms_and_matches(result)
    called = _how_it_calls(model)
    verdict, *details = (sentence for sentence in result.headline if sentence not in result.cautions)
    locked: list[Block] = [
        "The panel and its cut-off were locked in training, and nothing was fitted again.",
        terms,
    ]
    return Document(
        title="A panel on a new cohort",
        answer=[verdict, f"The panel is {series(names[model.coefficients.index])}. {called}", *details],
        tone="found" if result.auc_interval[0] > 0.5 else "none",
        key_figures=[
            (str(len(model.coefficients)), "in the panel"),
            (f"{model.cutoff:.3g}", "locked cut-off of the probability"),
            *_key_figures(result.table, "on the new cohort"),
        ],
        cautions=result.cautions,
        decisions=[*result.decisions, prepared_as_in_training(model.pipeline.input_scale, model.pipeline.scale)],
        sections=[
            Section("The panel", locked),
            Section("Performance", [measures, charts[:2], Table(confusion, "The calls.", "confusion")]),
            Section("Calibration and benefit", [charts[2:]]),
            Section("Checks", [Bullets(result.notes), matches]),
            shared.ledger_section(result.ledger),
        ],
        sheets=[
            Sheet("coefficients", "Every term of the log odds.", model.terms.to_frame()),
            Sheet("performance", "Each measure, with its 95% interval.", result.table),
            Sheet(
                "predictions", "Each sample's score, probability and call.", result.predictions.rename_axis("sample")
            ),
            Sheet("confusion", "True groups against calls.", confusion),
            Sheet("roc", "The rates at each cut-off of the score.", result.roc),
            Sheet("calibration", "The share of cases at each level of probability.", result.calibration),
            Sheet("decision_curve", "The net benefit at each threshold.", result.decision_curve),
            Sheet("matches", "The column that stood for each feature.", result.matches),
            Sheet("ledger", "The samples that took no part.", result.ledger),
        ],
        methods=evaluation_methods(result),
    )


@document_of.register
def plan_report(result: Plan) -> Document:
    """Power against size, and the effects behind it."""
    curve = result.curve.rename_axis("Size").rename(columns=_PLAN_TITLES)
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
        Table(result.assumed.rename_axis("Effect").rename(columns=_PLAN_TITLES), assumed, "assumed"),
    ]
    expected = result.effects["expected"].to_frame("estimate")
    curse = "The largest effects of a pilot are the luckiest. Shrinking gives what to expect of them."
    largest = result.effects.head(_LEADING_EFFECTS).rename(columns=_PLAN_TITLES)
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
        decisions=shared.what_was_done(result, imputed=False),
        evidence=[
            Evidence(
                "", expected.assign(hit=False), "Expected effect, in SDs", verdicts=("", "in the pilot", "not tested")
            )
        ],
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
