"""The reports of the models of an outcome, and of pooling over cohorts."""

from functools import partial

import pandas as pd

from metabostat.core.names import display_names
from metabostat.core.result import series
from metabostat.featurewise.exposure.response import CONDITIONAL, COX, LINEAR, LOGISTIC
from metabostat.featurewise.formula.parsing import FEATURE
from metabostat.report import plot
from metabostat.report.contents import shared
from metabostat.report.contents.formulas import MOST_SECTIONS, fits_report
from metabostat.report.document import Block, Bullets, Chart, Document, Section, Sheet, Table, document_of
from metabostat.report.evidence import Evidence, evidence_of
from metabostat.report.methods.feature_tests import about_hits
from metabostat.report.profiles import Profiles, profiles_of
from metabostat.report.wording import titled
from metabostat.workflows.features.exposure import RATIO_COLUMNS, ExposureFits
from metabostat.workflows.meta.estimates import estimates_of
from metabostat.workflows.meta.run import MetaAnalysis

_N_POOLED_DRAWN = 8
_NOT_MARKERS = "There is no evidence here, so the first rows should not be read as markers."
_MODELS = {
    LINEAR: "a linear model",
    LOGISTIC: "a logistic model",
    CONDITIONAL: "a conditional logistic model with the exact likelihood [@conditional_logistic]",
    COX: "a Cox proportional-hazards model with Efron's method for ties [@cox]",
}


def _evidence(term: str, tests: pd.DataFrame, measure: str, names: pd.Series, fdr: float) -> Evidence:
    is_ratio = "ratio" in tests
    table = tests.drop(columns=list(RATIO_COLUMNS.values())).rename(columns=RATIO_COLUMNS) if is_ratio else tests
    return Evidence(term, table, measure, names, fdr=fdr, is_ratio=is_ratio)


# One cohort


@evidence_of.register
def _of_exposures(result: ExposureFits) -> list[Evidence]:
    names, fdr = display_names(result.study.features), result.settings["fdr"]
    return [
        _evidence(name, result.coefficients.loc[name], result.measure_of(name), names, fdr)
        for name in result.feature_coefficients
    ]


@profiles_of.register
def _profiles(result: ExposureFits, factor: str | None = None) -> Profiles:
    ranked = result.ranked()
    remarks = ranked.dropna().map("q = {:.2g}".format)
    return Profiles(
        result.values[ranked.index], result.variables.iloc[:, 0], result.scale, result.study.features, None, remarks
    )


@document_of.register
def exposure_report(result: ExposureFits) -> Document:
    """The answer, each coefficient of the feature, and the checks."""
    evidence = evidence_of(result)
    shown = [each for each in evidence if len(each.hits) or each is evidence[0]][:MOST_SECTIONS]
    features = result.features.join(shared.annotations_for(result.features, result))
    sheets = [
        Sheet("coefficients", f"Each coefficient of each feature's model, {result.formula}.", result.coefficients),
        Sheet("terms", "The test of each term of each feature's model.", result.terms),
        Sheet("features", "Each feature's samples and standard deviation, with its annotations.", features),
    ]
    if evidence:
        about = f"The coefficient {evidence[0].term}, as meta_analyse takes it."
        sheets.append(Sheet("estimates", about, estimates_of(result, evidence[0].term).as_table()))
    sections = [_coefficient_section(result, each, number) for number, each in enumerate(shown, start=1)]
    return fits_report(result, evidence, sections, sheets, [_describe_model(result), _describe_tests(result)])


def _coefficient_section(result: ExposureFits, evidence: Evidence, number: int) -> Section:
    name, rows = evidence.term, evidence.table.loc[evidence.rows.index]
    title = evidence.measure if name == FEATURE else f"{evidence.measure}: {name}"
    if rows.empty:
        return Section(title, ["No feature could be tested. tables/coefficients.csv says why."])
    more = {"p": rows["p"]}
    if rows["firth"].any():
        more["Firth's estimate"] = rows["firth"]
    if result.model == COX and len(evidence.hits):
        more["p of proportional hazards"] = rows["p_proportional_hazards"]
    caption = f"Each feature in its own model, {result.formula}; the best supported first."
    table = shared.tests_table(evidence, pd.DataFrame(more), result, caption, "coefficients")
    caption = "The best supported features, with 95% limits. Having been chosen, they tend to overstate their effects."
    charts = [
        Chart(f"forest_{number}", caption, partial(plot.forest, result, name), name),
        Chart(f"volcano_{number}", "Every feature. A point opens its card.", partial(plot.volcano, evidence), name),
    ]
    return Section(title, [*([] if len(evidence.hits) else [_NOT_MARKERS]), charts, table])


# Several cohorts


@evidence_of.register
def _of_pooling(result: MetaAnalysis) -> list[Evidence]:
    table = result.table
    remarks = [
        f"{row.n_same_direction} of {row.n_cohorts} cohorts in this direction, I² = {row.i2:.0f}%"
        for row in table.itertuples()
    ]
    names = display_names(table[["name"]])
    return [_evidence("pooled", table.assign(remark=remarks), result.measure, names, result.settings["fdr"])]


@document_of.register
def pooling_report(result: MetaAnalysis) -> Document:
    """The answer, the pooled compounds, and what did not match."""
    evidence, table = evidence_of(result)[0], result.table
    more = table[["n_cohorts", "n_same_direction", "i2", "tau2", "p"]].round({"i2": 0})
    more = titled(more, n_cohorts="Cohorts", n_same_direction="In this direction").assign(ID=table.index)
    caption = "Random-effects estimates, the best supported first. tables/pooled.csv also has the fixed effects."
    leading = "The best supported compounds in each cohort and pooled, with 95% limits."
    charts = [
        Chart("forest", leading, partial(plot.forest, result, n_features=_N_POOLED_DRAWN), evidence.term),
        Chart(
            "volcano", "Every pooled compound. A point opens its card.", partial(plot.volcano, evidence), evidence.term
        ),
    ]
    pooled: list[Block] = [charts, shared.tests_table(evidence, more, None, caption, "pooled")]
    summary = titled(result.summary, "Cohort", n_pooled="Pooled", n_ambiguous="Ambiguous")
    matched = Table(summary, f"Compounds were matched by {result.match}.", "summary")
    cohorts: list[Block] = [matched, Bullets(result.notes)]
    if len(unmatched := titled(result.unmatched.reset_index())):
        caption, link = "Each tested feature that took no part.", "What was not pooled"
        cohorts.append(Table(unmatched, caption, "unmatched", searchable=True, folded_as=link))
    return Document(
        title=f"Meta-analysis of {len(result.summary)} cohorts",
        answer=result.headline,
        cautions=result.cautions,
        tone="found" if len(result.hits) else "none",
        key_figures=[
            (str(len(table)), "compounds pooled"),
            (str(len(result.hits)), "hits"),
            (str(table["replicates"].sum()), "hits with one direction in every cohort"),
        ],
        sections=[
            Section(f"{result.measure}, pooled", pooled if len(result.hits) else [_NOT_MARKERS, *pooled]),
            Section("The cohorts", cohorts),
        ],
        sheets=[
            Sheet("pooled", "Each compound, under random and fixed effects.", table),
            Sheet("cohorts", "Each compound's estimate in each cohort, as it was pooled.", result.cohorts),
            Sheet("unmatched", "The features that took no part, and why.", result.unmatched),
            Sheet("summary", "One row per cohort.", result.summary),
        ],
        methods=pooling_methods(result),
        decisions=result.decisions,
        evidence=[evidence],
        features=table[["name"]],
    )


# The Methods text


def _describe_model(result: ExposureFits) -> str:
    sentences = [
        f"Each feature in turn was scaled to its standard deviation and entered {_MODELS[result.model]}, with the "
        f"formula “{result.formula}”."
    ]
    if (gaps := result.values.isna().to_numpy().mean()) and not result.question.fills_gaps:
        sentences.append(f"Missing values ({gaps:.1%}) were not imputed: each feature used the samples that had it.")
    elif gaps:
        sentences.append(
            f"Missing values ({gaps:.1%}) were replaced by their expectations under a censored regression on the "
            "covariates, which did not read the outcome."
        )
    if result.settings["weights"]:
        sentences.append(f"Samples were weighted by “{result.settings['weights']}”.")
    if result.question.is_robust:
        sentences.append("Standard errors were those of the robust (sandwich) variance.")
    if result.features["firth"].any():
        sentences.append("Where the outcome was separated, or nearly so, the likelihood was penalised [@firth].")
    return " ".join(sentences)


def _describe_tests(result: ExposureFits) -> str:
    if result.settings["moderate"] is False:
        test = "Wald tests"
    elif result.model == LINEAR:
        test = "F tests on the normal scores of the outcome's residuals [@normal_scores]"
    else:
        test = "likelihood-ratio tests with a Bartlett-type factor for small samples"
    if result.question.is_robust and result.settings["moderate"] is not False:
        test += ", divided by the design effect [@design_effect]"
    sentences = [
        f"The features' terms were given {test}, and their coefficients 95% Wald intervals. The false discovery rate "
        f"was controlled at {result.settings['fdr']:g} within each term and each coefficient [@fdr]."
    ]
    if result.model == COX and len(result.hits):
        sentences.append("Each hit's proportional hazards were checked by a score test for a trend in time [@cox].")
    return " ".join([*sentences, *about_hits(result.terms, result.compounds)])


def pooling_methods(result: MetaAnalysis) -> list[str]:
    """One paragraph."""
    return [
        f"The compounds of {len(result.summary)} cohorts ({series(result.summary.index)}) were matched by "
        f"{result.match}, and the {len(result.table)} found in at least two were pooled; ambiguous matches were left "
        f"out. The estimates (“{result.measure}”"
        f"{', as logarithms' if result.has_ratios else ''}) were pooled with inverse-variance weights, under fixed "
        "effects and under random effects with τ² by REML, as in metafor [@metafor]. For the p-values, each "
        "cohort's own test was pooled as a signed z score, weighted by its precision under the null, and averaged "
        "over the compound's posterior for τ², under a prior estimated from all the compounds [@partially_bayes]. The "
        f"false discovery rate was controlled at {result.settings['fdr']:g} [@fdr]."
    ]
