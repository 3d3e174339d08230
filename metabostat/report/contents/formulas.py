"""The report of a formula's fits."""

import math
from contextlib import suppress
from functools import partial

import pandas as pd

from metabostat.core.errors import InputError
from metabostat.core.names import display_names
from metabostat.featurewise.formula.parsing import FEATURE
from metabostat.featurewise.marginal import MOST_VALUES
from metabostat.report import plot
from metabostat.report.contents import shared
from metabostat.report.document import Block, Chart, Document, Section, Sheet, Table, document_of
from metabostat.report.evidence import Evidence, evidence_of
from metabostat.report.methods.feature_tests import about_hits, default_model
from metabostat.report.methods.preparation import data_paragraph, values_sentence
from metabostat.report.plot.formulas import axes_of
from metabostat.report.profiles import profiles_of
from metabostat.report.wording import titled
from metabostat.workflows.features.result import FeatureFits, FormulaFits

_N_TRAJECTORIES = 2
MOST_SECTIONS = 8
_MOST_CONTRASTS = 30


@document_of.register
def formula_report(result: FeatureFits) -> Document:
    """The answer, each term's markers, the model, and the checks."""
    terms = evidence_of(result)
    shown = [each for each in terms if len(each.hits)][:MOST_SECTIONS] or terms[:1]
    sections = [*(_term(result, each, number) for number, each in enumerate(shown, start=1)), _model(result)]
    methods = [_describe_model(result), _describe_tests(result)]
    return fits_report(result, terms, sections, _sheets(result, terms), methods)


def fits_report(
    result: FormulaFits, terms: list[Evidence], sections: list[Section], sheets: list[Sheet], methods: list[str]
) -> Document:
    """The report of either kind of formula, around what is its own."""
    document = Document(
        title=result.settings["formula"],
        answer=result.headline,
        cautions=result.cautions,
        tone="found" if len(result.hits) else "none",
        key_figures=[
            (str(len(each.hits)), "hits" if each.term == FEATURE else f"hits for {each.term}") for each in terms[:4]
        ],
        sections=sections,
        sheets=[Sheet("summary", "One row per term.", result.summary), *sheets],
        methods=[f"{data_paragraph(result)} {values_sentence(result.prepared)}", *methods],
        evidence=terms,
        profiles=profiles_of(result),
    )
    return shared.with_checks(document, result, imputed=False)


def _term(result: FeatureFits, evidence: Evidence, number: int) -> Section:
    term, ranked = evidence.term, evidence.rows.index
    if ranked.empty:
        return Section(f"Term: {term}", ["No feature could be tested for this term. tables/terms.csv says why."])
    charts = shared.effect_charts(evidence, f"_{number}")
    for rank, feature in enumerate(ranked[:_N_TRAJECTORIES], start=1):
        caption = "the model's means with 95% limits. Pale points and lines are samples and subjects."
        draw = partial(plot.trajectories, result, feature, *axes_of(result, term))
        charts.append(Chart(f"trajectories_{number}_{rank}", f"{evidence.names[feature]}: {caption}", draw))
    caption = f"The test of “{term}” in each feature, the best supported first."
    if evidence.has_intervals and result.summary.loc[term, "df"] > 1:
        caption += (
            " The q is that of the whole term. Beside it is the clearest of the term's contrasts in that feature."
        )
    statistics = titled(result.terms.loc[term].loc[ranked, ["f", "df_residual", "p"]], df_residual="Residual df")
    blocks: list[Block] = [shared.tests_table(evidence, statistics, result, caption, "terms"), charts]
    if evidence.hits.empty:
        blocks.insert(0, "There is no evidence for this term, so its first features should not be read as markers.")
    return Section(f"Term: {term}", blocks)


def _model(result: FeatureFits) -> Section:
    caption = (
        "Each term is tested after all others, and averaged over the factors that it interacts with. "
        f"A hit has q < {result.settings['fdr']:g} within its term."
    )
    summary = titled(result.summary, "Term", n_follow_level="Follow the overall level")
    return Section("The model", [f"Each feature was fitted to {result.formula}.", Table(summary, caption, "summary")])


def _sheets(result: FeatureFits, terms: list[Evidence]) -> list[Sheet]:
    features = result.features.join(shared.annotations_for(result.features, result))
    references = "".join(f" The reference of {name} is {level}." for name, level in result.reference_levels.items())
    tables = {
        "terms": ("The test of each term in each feature.", result.terms),
        "coefficients": (f"Each coefficient in each feature, with its 95% limits.{references}", result.coefficients),
    }
    effects = {each.term: each.table[["contrast", "estimate", "low", "high"]] for each in terms if each.has_intervals}
    if effects:
        tables["effects"] = ("Each term's clearest contrast in each feature.", pd.concat(effects, names=["term"]))
    time, group = axes_of(result)
    compared, by = (time, []) if group is None else (group, [time])
    counts = result.variables.nunique()
    if counts[time] <= MOST_VALUES and math.comb(counts[compared], 2) * counts[by].prod() <= _MOST_CONTRASTS:
        with suppress(InputError):  # a factor that holds the other has nothing to compare within its levels
            differences = result.contrasts(compared, by)
            tables["contrasts"] = (f"The differences of the marginal means of {compared}.", differences)
    return [
        *(Sheet(name, about, _with_names(table, result)) for name, (about, table) in tables.items()),
        Sheet("features", "Each feature's samples and standard deviations, with its annotations.", features),
    ]


def _with_names(table: pd.DataFrame, result: FeatureFits) -> pd.DataFrame:
    ids = table.index.get_level_values(-1)
    names = display_names(result.study.features)[ids].to_numpy()
    return table if (names == ids).all() else table.assign(name=names)[["name", *table.columns]]


# The Methods text


def _describe_model(result: FeatureFits) -> str:
    in_r, has_repeats = result.engines["models"] == "r", bool(result.question.frame.groupings)
    gaps = result.values.isna().to_numpy().mean()
    if result.model == "default":
        how = f"as {default_model(has_repeats=has_repeats, has_gaps=gaps > 0)}"
    elif has_repeats:
        program = "with lmerTest [@lmertest]" if in_r else "by the native engine, which follows lmerTest [@lmertest]"
        how = f"as a linear mixed model by REML, with Satterthwaite's degrees of freedom, {program}."
    else:
        how = "by least squares, with R's lm." if in_r else "by least squares."
    sentences = [f"Each feature was fitted to the formula “{result.formula}” {how}"]
    if result.model == "moderated":
        sentences.append("Residual variances were moderated by empirical Bayes [@moderated].")
    if gaps and result.model != "default":
        sentences.append(f"Missing values ({gaps:.1%}) were not imputed: each feature used the samples that had it.")
    if factors := [f'"{name}": "{level}"' for name, level in result.reference_levels.items()]:
        sentences.append(f"The reference levels were {'; '.join(factors)}.")
    return " ".join(sentences)


def _describe_tests(result: FeatureFits) -> str:
    sentences = [
        "Terms were tested by type III F tests, and coefficients by t tests with 95% confidence intervals. The false "
        f"discovery rate was controlled at {result.settings['fdr']:g} within each term and each coefficient [@fdr]."
    ]
    return " ".join([*sentences, *about_hits(result.terms, result.compounds)])
