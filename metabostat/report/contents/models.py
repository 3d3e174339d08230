"""The reports of a model that was fitted by itself, and of a selection by resampling."""

from functools import partial
from numbers import Real

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from metabostat.core.errors import listed
from metabostat.core.result import counted, short_number
from metabostat.models.asca.estimator import ASCA
from metabostat.models.ropls.table import RoplsTable
from metabostat.report import plot
from metabostat.report.contents import shared
from metabostat.report.document import Block, Bullets, Chart, Document, Section, Sheet, Table, document_of
from metabostat.report.plot.fitted import Fitted, fitted_of
from metabostat.report.wording import titled
from metabostat.resampling.stability import StabilitySelection
from metabostat.workflows.compare.fitted import FittedModel

_NAMED = 5
_NOT_VALIDATED = (
    "These figures describe the fit to the training samples, which looks good even in noise. "
    "Only a validation measures how well the model predicts."
)
_KEY_FIGURES = {
    "n_components": "components",
    "n_orthogonal": "orthogonal components",
    "r2x": "R²X, fitted",
    "r2y": "R²Y, fitted",
    "penalty": "penalty λ",
}
_SUMMARIES = {
    "table": ("Effect", "The variation that each effect explains, and its test."),
    "variation": ("Block", "The shares of each block that are joint, its own, and left over."),
    "explained": (
        "Component",
        "The share of the table (R²X) and of any outcome (R²Y) that each component explains. In OPLS, o1 and so on "
        "are the orthogonal ones.",
    ),
}
_ROPLS = {
    "r2x_cum": "R²X, cumulative",
    "r2y_cum": "R²Y, cumulative",
    "q2_ropls": "Q², as in ropls",
    "q2_ropls_cum": "Q², cumulative",
    "q2_leak_free": "Q², leak-free",
    "rmsee": "RMSEE",
    "rmsep": "RMSEP",
    "n_predictive": "Predictive",
    "n_orthogonal": "Orthogonal",
    "p_r2y_ropls": "p of R²Y",
    "p_q2_ropls": "p of Q²",
    "orthogonal_vip": "Orthogonal VIP",
}
_PER_FEATURE = {"vip": "VIP", "standardised_coef": "Standardised coefficient", "coef": "Coefficient"}


@document_of.register
def model_report(model: BaseEstimator | FittedModel) -> Document:
    """What the model is, its figures, its leading features, and every table that it holds."""
    fitted = fitted_of(model)
    sheets = [
        Sheet(name[:31], f"The model's attribute {name}_.", table) for name, table in _tables(fitted.parts).items()
    ]
    features, answer = _features(fitted), [_what_was_fitted(fitted)]
    blocks: list[Block] = [f"The model is {' '.join(repr(model).split())}."]
    for name, (row, caption) in _SUMMARIES.items():
        if isinstance(part := fitted.parts.get(name), pd.DataFrame):
            blocks.append(Table(titled(part, row), caption, name))
    sections = [Section("The model", [*blocks, _charts(model, fitted), Bullets(fitted.parts.get("notes", ()))])]
    if len(features):
        leading = features.index[features.iloc[:, 0] != 0][:_NAMED]
        answer.append(f"It relies most on {listed(leading)}." if len(leading) else "It uses no feature.")
        sections.append(
            Section("Features", [Table(features, "The most important first.", "features", searchable=True)])
        )
        sheets = [Sheet("features", "Each feature's part in the model.", features), *sheets]
    numbers = {label: fitted.parts.get(name) for name, label in _KEY_FIGURES.items()}
    return Document(
        title=fitted.name,
        answer=answer,
        tone="none",
        sections=sections,
        sheets=sheets,
        cautions=[_NOT_VALIDATED] if hasattr(model, "predict") else [],
        key_figures=[
            (short_number(float(value)), label) for label, value in numbers.items() if isinstance(value, Real)
        ],
    )


def _what_was_fitted(fitted: Fitted) -> str:
    sentence = f"{fitted.name} was fitted"
    if (n_features := fitted.parts.get("n_features_in")) is not None:
        sentence += f" to {counted(n_features, 'feature')}"
    if isinstance(scores := fitted.parts.get("scores"), pd.DataFrame):
        sentence += f" in {counted(len(scores), 'sample')}"
    if isinstance(classes := fitted.parts.get("classes"), np.ndarray):
        sentence += f", to predict the groups {listed(classes)}"
    return f"{sentence}."


def _tables(parts: dict[str, object]) -> dict[str, pd.DataFrame]:
    """The labelled tables among what a model has learned. Those that come one for each effect are stacked."""
    found = {}
    for name, part in parts.items():
        by_effect = list(part.values()) if isinstance(part, dict) else []
        if by_effect and all(isinstance(each, pd.DataFrame | pd.Series) for each in by_effect):
            part = pd.concat(part, names=["effect"])
        if isinstance(part, pd.Series):
            part = part.to_frame(name)
        if isinstance(part, pd.DataFrame) and part.size:
            found[name] = part
    return found


def _features(fitted: Fitted) -> pd.DataFrame:
    """The model's measures of each feature, ranked by the first."""
    columns = []
    for name, label in _PER_FEATURE.items():
        if isinstance(part := fitted.parts.get(name), pd.Series):
            columns.append(part.to_frame(label))
        elif isinstance(part, pd.DataFrame) and part.columns.nlevels == 1:
            columns.append(part.add_prefix(f"{label}, "))
    if not columns:
        return pd.DataFrame()
    ranked = columns[0].abs().max(axis=1).sort_values(ascending=False, kind="stable").index
    return pd.concat(columns, axis=1).loc[ranked].rename_axis("Feature")


def _charts(model: BaseEstimator | FittedModel | RoplsTable, fitted: Fitted) -> list[Chart]:
    if isinstance(model, ASCA):
        caption = "This effect with the residuals added. It is a fit to all samples, not a validation."
        return [
            Chart(f"asca_{number}", caption, partial(plot.asca_scores, model, effect))
            for number, effect in enumerate(model.scores_, start=1)
        ]
    learned = (part for part in shared.MODEL_CHARTS if isinstance(fitted.parts.get(part), pd.Series | pd.DataFrame))
    return [shared.model_chart(part, model) for part in learned]


@document_of.register
def ropls_report(result: RoplsTable) -> Document:
    """ropls' summary and components, the figures, and every table."""
    tables = _tables(vars(result))
    blocks: list[Block] = [
        Table(titled(tables[name], "Component", **_ROPLS), sheet=name)
        for name in ("summary", "components")
        if name in tables
    ]
    charts = _charts(result, fitted_of(result)) if result.has_model else []
    if len(result.permutations):
        caption = "The real model, on the right, and those of shuffled labels. Its Q² should lie above all of theirs."
        charts.append(Chart("permutations", caption, partial(plot.permutations, result)))
    answer = f"A {result.kind} model by ropls' rules." if result.has_model else "ropls' rules build no model."
    features = Table(titled(result.features, "Feature", **_ROPLS), sheet="features", searchable=True)
    return Document(
        title=f"{result.kind}, as ropls reports it",
        answer=[answer, *result.notes],
        tone="none",
        sections=[Section("The model", [*blocks, charts]), Section("Features", [features])],
        sheets=[Sheet(name, f"The result's {name}.", table) for name, table in tables.items()],
    )


@document_of.register
def stability_report(result: StabilitySelection) -> Document:
    """The features that half-samples keep selecting."""
    table = pd.DataFrame({"frequency": result.frequency, "selected": result.selected}).rename_axis("feature")
    table = table.sort_values("frequency", ascending=False, kind="stable")
    chosen = table.index[table["selected"]]
    answer = [
        f"At least {result.threshold:.0%} of the half-samples selected {counted(len(chosen), 'feature')}"
        + (f": {listed(chosen, _NAMED)}." if len(chosen) else "."),
        f"The expected number of false selections is at most {result.expected_false:.2g}.",
    ]
    chart = Chart("selection_frequency", "The dashed line is the threshold.", partial(plot.selection_frequency, result))
    section = Section("Features", [Table(table, "", "features", {"frequency": ".0%"}, searchable=True), [chart]])
    sheet = Sheet("features", "How often each feature was selected.", table)
    return Document("Stability selection", answer, "found" if len(chosen) else "none", [section], [sheet])
