"""The report of a formula's fits."""

import math
import re
from functools import partial

import pandas as pd

from metabostat.core.names import display_names
from metabostat.featurewise.marginal import MOST_VALUES
from metabostat.report import plot
from metabostat.report.contents import shared
from metabostat.report.document import Block, Chart, Document, Section, Sheet, Table, document_of
from metabostat.report.methods.formulas import formula_methods
from metabostat.report.plot.formulas import axes_of, leading_coefficients
from metabostat.report.profiles import profiles_of
from metabostat.report.wording import series
from metabostat.workflows.features.result import FeatureFits

_N_TRAJECTORIES, _MOST_SECTIONS, _MOST_CONTRASTS = 2, 8, 30
_ROUNDING_ERROR = 1e-10
_SUMMARY = {"df": "df", "n_tested": "Features tested", "n_hits": "Hits", "n_follow_level": "Follow the overall level"}


@document_of.register
def formula_report(result: FeatureFits) -> Document:
    """The answer, each term's markers, the model, and the checks."""
    counts = result.summary.loc[list(result.asked), "n_hits"]
    terms = sorted(result.asked, key=lambda term: (counts[term] == 0, -len(result.columns_behind(term))))
    shown = [term for term in terms if counts[term]][:_MOST_SECTIONS] or terms[:1]
    return Document(
        title=result.settings["formula"],
        answer=[sentence for sentence in result.headline if sentence not in result.cautions],
        cautions=result.cautions,
        tone="found" if counts.any() else "none",
        key_figures=[(str(counts[term]), f"hits for {term}") for term in terms[:4]],
        sections=[
            *(_term(result, term, number) for number, term in enumerate(shown, start=1)),
            _model(result),
            *shared.checks_sections(result, result.ledger),
        ],
        sheets=_sheets(result),
        methods=formula_methods(result),
        decisions=result.decisions,
        profiles=profiles_of(result),
    )


def _term(result: FeatureFits, term: str, number: int) -> Section:
    ranked, names = result.ranked(term).dropna().index, display_names(result.study.features)
    if ranked.empty:
        return Section(f"Term: {term}", ["No feature could be tested for this term. tables/terms.csv says why."])
    coefficient, (time, group) = leading_coefficients(result, term)[0], axes_of(result, term)
    caption = f"{coefficient}, in the features where it is best supported, with 95% confidence limits."
    charts = [Chart(f"forest_{number}", caption, partial(plot.forest, result, coefficient))]
    caption = f"{coefficient}, in every feature."
    charts.append(Chart(f"volcano_{number}", caption, partial(plot.volcano, result, coefficient)))
    for rank, feature in enumerate(ranked[:_N_TRAJECTORIES], start=1):
        caption = (
            f"{names[feature]}: the model's means with 95% limits. Pale points and lines are samples and subjects."
        )
        draw = partial(plot.trajectories, result, feature, time, group)
        charts.append(Chart(f"trajectories_{number}_{rank}", caption, draw))

    tests, estimates = result.terms.loc[term].loc[ranked], result.coefficients.loc[coefficient].loc[ranked]
    estimate = estimates["estimate"].mask(estimates["t"].abs() < _ROUNDING_ERROR, 0)
    columns = {"q": tests["q"], "Estimate": estimate, "95% from": estimates["low"], "to": estimates["high"]}
    columns |= {"F": tests["f"], "Residual df": tests["df_residual"], "p": tests["p"]}
    if tests["follows_overall_level"].any():
        columns["Follows the overall level"] = tests["follows_overall_level"]
    caption = f"The test of “{term}” in each feature, the best supported first. The estimate is that of {coefficient}."
    if tests["follows_overall_level"].any():
        caption += " A feature that follows the overall level can have a small p and yet a large q."
    table = shared.feature_table(pd.DataFrame(columns), result, caption, "terms", {})
    blocks: list[Block] = [*coefficient_in_words(result, term, coefficient), table, charts]
    if not result.summary.loc[term, "n_hits"]:
        blocks.insert(0, "There is no evidence for this term, so its first features should not be read as markers.")
    return Section(f"Term: {term}", blocks)


def coefficient_in_words(result: FeatureFits, term: str, coefficient: str) -> list[str]:
    """What R's name of a coefficient stands for, if it is a difference from the reference levels."""
    references, variables = result.reference_levels, term.split(":")
    pattern = ":".join(f"{re.escape(name)}({'.+' if name in references else ''})" for name in variables)
    found = {name: re.fullmatch(pattern, name) for name in result.term_columns[term]}
    levels = {name: dict(zip(variables, match.groups(), strict=True)) for name, match in found.items() if match}
    if coefficient not in levels or any(each.items() & references.items() for each in levels.values()):
        return []
    first, *others = (
        f"from “{references[name]}” to “{level}” in {name}" if level else f"for each unit of {name}"
        for name, level in levels[coefficient].items()
    )
    words = f"the change {first}"
    for other in others:
        words = f"how {words} differs {other}"
    crossed = {
        name for each in result.term_columns if set(variables) < set(each.split(":")) for name in each.split(":")
    }
    origins = dict.fromkeys(result.variables.select_dtypes("number"), "0") | references
    held = sorted(crossed - set(variables))
    if not origins.keys() >= set(held):  # an ordered factor or a curve has no level at which it is zero
        return []
    if held:
        words += ", where " + series(f"{name} is “{origins[name]}”" for name in held)
    return [f"The coefficient {coefficient} is {words}."]


def _model(result: FeatureFits) -> Section:
    caption = (
        "Each term is tested after all others, and averaged over the factors that it interacts with. "
        f"A hit has q ≤ {result.settings['fdr']:g} within its term."
    )
    blocks: list[Block] = [f"Each feature was fitted to {result.formula}."]
    if levels := result.reference_levels:
        references = ", ".join(f"{name} = {level}" for name, level in levels.items())
        blocks.append(f"A factor's coefficients are differences from its reference level: {references}.")
    blocks.append(Table(result.summary.rename(columns=_SUMMARY).rename_axis("Term"), caption, "summary"))
    return Section("The model", blocks)


def _sheets(result: FeatureFits) -> list[Sheet]:
    features = result.features.join(shared.annotations_for(result.features, result))
    tables = {
        "terms": ("The test of each term in each feature.", result.terms),
        "coefficients": ("Each coefficient in each feature, with its 95% limits.", result.coefficients),
    }
    time, group = axes_of(result)
    compared, by = (time, []) if group is None else (group, [time])
    counts = result.variables.nunique()
    if counts[time] <= MOST_VALUES and math.comb(counts[compared], 2) * counts[by].prod() <= _MOST_CONTRASTS:
        tables["contrasts"] = (f"The differences of the marginal means of {compared}.", result.contrasts(compared, by))
    return [
        Sheet("summary", "One row per term.", result.summary),
        *(Sheet(name, about, _with_names(table, result)) for name, (about, table) in tables.items()),
        Sheet("features", "Each feature's samples and standard deviations, with its annotations.", features),
        *shared.quality_sheets(result, result.ledger),
    ]


def _with_names(table: pd.DataFrame, result: FeatureFits) -> pd.DataFrame:
    ids = table.index.get_level_values(-1)
    names = display_names(result.study.features)[ids].to_numpy()
    return table if (names == ids).all() else table.assign(name=names)[["name", *table.columns]]
