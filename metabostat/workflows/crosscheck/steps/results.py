"""The steps of each kind of result."""

from collections.abc import Mapping
from functools import singledispatch

import numpy as np
import pandas as pd

from metabostat.core.scale import LOG_BASES
from metabostat.featurewise.correlation import PartialCorrelation
from metabostat.featurewise.exposure.model import ExposureModel
from metabostat.featurewise.pairs import CorrelatedStudy
from metabostat.featurewise.table import outcome_model, outcome_tests
from metabostat.featurewise.univariate import GroupComparison
from metabostat.preprocess.analysis import Analysis
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.correlation import Correlations
from metabostat.workflows.crosscheck.steps import features, predictions
from metabostat.workflows.crosscheck.steps.features import (
    ReportedTests,
    detection_limits,
    preparation_step,
    with_intercept,
)
from metabostat.workflows.crosscheck.steps.step import MOST_VALUES, Reproduction, RStep, as_text, from_one
from metabostat.workflows.design.result import DesignResult
from metabostat.workflows.enrichment.result import Enrichment
from metabostat.workflows.features.exposure import ExposureFits
from metabostat.workflows.features.result import FeatureFits
from metabostat.workflows.meta.run import MetaAnalysis
from metabostat.workflows.panel.evaluation import Evaluation
from metabostat.workflows.panel.result import Panel

_MOST_COMPOUNDS = 500
_MOST_PAIRS = 50_000


@singledispatch
def reproduction_of(result: object) -> Reproduction | None:
    """How R recomputes a result; None if it is of another kind."""
    return None


@reproduction_of.register
def _of_table(table: pd.DataFrame) -> Reproduction | None:
    source: GroupComparison | None = getattr(table.attrs.get("source"), "comparison", None)
    is_by_feature = source is not None and table.index.is_unique and table.index.isin(source.study.features.index).all()
    if source is None or not is_by_feature or not {"p", "test"} <= set(table.columns) or table["p"].isna().all():
        return None
    reported = ReportedTests(table[["p"]], {"table": None}, table.attrs["method"]["fdr"])
    if source.analysis is None:
        codes, test = source.groups.codes.to_numpy(), table.attrs["method"]["test"]
        steps = [features.named_test_step(source.values, source.design, codes, test, table["test"], reported)]
    else:
        steps = _outcome_steps(source.analysis, table, reported)
    if source.values.columns.isin(table.index).all():
        return Reproduction([*steps, features.fdr_step(reported)], {"table": table})
    return Reproduction([*steps, RStep("fdr", "the FDR", not_run="Rows were cut from the table.")], {"table": table})


def default_model_of(analysis: Analysis) -> Reproduction:
    """The default tests of an analysis's outcome."""
    table = outcome_tests(analysis)
    reported = ReportedTests(table[["p"]], {"tests": None}, table.attrs["method"]["fdr"])
    return Reproduction(_outcome_steps(analysis, table, reported), {"tests": table})


def _outcome_steps(analysis: Analysis, table: pd.DataFrame, reported: ReportedTests) -> list[RStep]:
    """The preparation and the tests behind a table of `outcome_tests`."""
    method, outcome = table.attrs["method"], analysis.outcome
    assert outcome is not None
    if method["test"] != "auto":
        values = analysis.values
        tests = features.named_test_step(
            values, analysis.design, outcome.codes, method["test"], table["test"], reported
        )
        return [preparation_step(analysis, reported.strongest(values.columns, MOST_VALUES // len(values))), tests]
    fit, hypothesis = outcome_model(analysis)
    if method["kind"] == "own":
        if not isinstance(fit.model_for(analysis.design), ExposureModel):
            return [RStep("exposures", "the outcome's own model", not_run="There is no R script for it.")]
        return features.exposure_steps(fit, [0], table["firth"], reported)
    also_called = ["slope", *["log2_fold_change"] * (analysis.scale in LOG_BASES)]
    to_log2 = np.log2(LOG_BASES.get(analysis.scale, 2))
    return features.default_model_steps(fit, {0: hypothesis.rows[0]}, reported, unit=to_log2, also_called=also_called)


@reproduction_of.register
def _of_comparison(result: Comparison) -> Reproduction:
    tables = {name: getattr(result, name) for name in ("univariate", "markers", "consensus", "summary")}
    reported = ReportedTests(result.univariate[["p"]], dict.fromkeys(list(tables)[:3]), result.settings["fdr"])
    tests = _outcome_steps(result.analysis, result.univariate, reported)
    return Reproduction([*tests, features.fdr_step(reported), *predictions.comparison_steps(result)], tables)


def _reported(tables: Mapping[str, pd.DataFrame], fdr: float) -> ReportedTests:
    """The hypotheses of tables whose rows are (hypothesis, feature), numbered in order."""
    columns, labels = list[pd.Series](), {}
    for name, table in tables.items():
        p = table["p"]
        own = list(p.index.unique(0))
        labels[name] = dict(enumerate(own, start=len(columns)))
        columns += [p.loc[label] for label in own]
    return ReportedTests(pd.concat(columns, axis=1, ignore_index=True), labels, fdr)


@reproduction_of.register
def _of_formula(result: FeatureFits) -> Reproduction:
    tables = {"terms": result.terms, "coefficients": result.coefficients}
    reported = _reported(tables, result.settings["fdr"])
    terms, coefficients = result.question.terms, result.question.coefficients
    rows = dict(enumerate([*terms.rows, *coefficients.rows]))
    if result.model == "default":  # a coefficient that is not asked about, such as the intercept, has a Wald test
        is_scored = [*[True] * len(terms.rows), *coefficients.asked]
        steps = features.default_model_steps(result.fit, {at: rows[at] for at in rows if is_scored[at]}, reported)
    else:
        steps = features.linear_model_steps(result.fit, rows, reported)
    fdr = features.fdr_step(reported, list(terms.labels["term"]))
    return Reproduction([*steps, fdr], tables | {"summary": result.summary})


@reproduction_of.register
def _of_exposures(result: ExposureFits) -> Reproduction:
    tables = {"terms": result.terms, "coefficients": result.coefficients}
    reported, question = _reported(tables, result.settings["fdr"]), result.question
    places = len(question.terms.rows) + np.flatnonzero(question.coefficients.asked)
    own = ReportedTests(reported.p[places], {"coefficients": reported.tables["coefficients"]}, reported.fdr)
    steps = features.exposure_steps(result.fit, list(places), result.features["firth"], own)
    fdr = features.fdr_step(reported, list(question.terms.labels["term"]))
    return Reproduction([*steps, fdr], tables | {"summary": result.summary})


@reproduction_of.register
def _of_design(result: DesignResult) -> Reproduction:
    tests, rows = result.asca.features_, result.asca.formula_.rows
    effects = dict(enumerate(rows))
    parts = {"factor_features": list(result.summary.index), "interaction_features": list(result.interaction_features)}
    tables = {name: pd.concat({each: tests[each] for each in own}) for name, own in parts.items() if own}
    labels = {name: {at: each for at, each in effects.items() if each in own} for name, own in parts.items()}
    p = pd.DataFrame({at: tests[each]["p"] for at, each in effects.items()})
    reported = ReportedTests(p, labels | {"markers": effects}, result.settings["fdr"])
    steps = features.default_model_steps(result.fit, dict(enumerate(rows.values())), reported)
    steps += [features.fdr_step(reported, list(rows)), predictions.factors_step(result)]
    return Reproduction(
        steps, tables | {"markers": result.markers.set_index(["effect", "feature"]), "summary": result.summary}
    )


@reproduction_of.register
def _of_panel(result: Panel) -> Reproduction:
    tables = {"panel": result.table, "coefficients": result.coefficients.to_frame(), "performance": result.performance}
    return Reproduction([predictions.panel_step(result)], tables)


@reproduction_of.register
def _of_evaluation(result: Evaluation) -> Reproduction:
    tables = {"performance": result.table, "predictions": result.predictions}
    return Reproduction([predictions.evaluation_step(result)], tables | {"coefficients": result.model.terms.to_frame()})


@reproduction_of.register
def _of_enrichment(result: Enrichment) -> Reproduction | None:
    if not result.scored:
        return None
    has_terms = result.index.nlevels > 1
    terms = [_term(result, term, result["p"].xs(term) if has_terms else result["p"]) for term in result.scored]
    given = [
        "each compound's score, and which compounds are in each set and count there",
        "the mean and SD of each set's statistic by chance",
        "the permutation p",
    ]
    data = {"terms": terms, "has_terms": has_terms}
    step = RStep("enrichment", "each set's score from its members' scores, and the FDR", data, given)
    tables = {"sets": pd.DataFrame(result), "members": result.members.set_index(["term", "set", "feature"])}
    return Reproduction([step], tables)


def _term(result: Enrichment, term: str, p: pd.Series) -> dict[str, object]:
    scored, members = result.scored[term], result.members[result.members["term"] == term]
    names, rows = pd.Index(list(scored.rows)), list(scored.rows.values())
    return {
        "name": term,
        "features": as_text(scored.features),
        "z": scored.standardisation.compounds,
        "sets": as_text(names),
        "mean": scored.standardisation.mean[rows],
        "sd": scored.standardisation.sd[rows],
        "p": p.reindex(names).to_numpy(dtype=float),
        "member_set": from_one(names.get_indexer(members["set"])),
        "member_compound": from_one(scored.features.get_indexer(members["feature"])),
        "member_is_counted": members["counted"].to_numpy(dtype=bool),
        "member_is_negative": (members["score"] < 0).to_numpy(),
    }


@reproduction_of.register
def _of_pooling(result: MetaAnalysis) -> Reproduction:
    reported = ReportedTests(result.table[["p"]], {"pooled": None}, result.settings["fdr"])
    compounds = result.table.index[reported.strongest(result.table.index, _MOST_COMPOUNDS)]
    estimates, errors = (result.cohorts[name].unstack("compound")[compounds].to_numpy() for name in ("estimate", "se"))
    data = {"compounds": as_text(compounds), "estimates": estimates, "errors": errors}
    given = ["each cohort's estimates, and how they were matched", "the p that pools their own tests"]
    pooling = RStep("pooling", "the pooling (rma)", data, [*given, *reported.others(len(compounds))], ["metafor"])
    return Reproduction([pooling, features.fdr_step(reported)], {"pooled": result.table})


@reproduction_of.register
def _of_correlations(result: Correlations) -> Reproduction:
    return Reproduction([_correlations_step(result)], {"pairs": result.strongest(_MOST_PAIRS)})


def _correlations_step(result: Correlations) -> RStep:
    title, method = "the correlations, their p and the FDR", result.settings["method"]
    if len(result.table) > MOST_VALUES or sum(side.values.size for side in result.sides.values()) > MOST_VALUES:
        return RStep("correlations", title, not_run=f"R takes at most {MOST_VALUES:,} pairs, and as many values.")
    model = PartialCorrelation(result.design, method)
    has_repeats = model.has_repeats
    data = {
        "sides": [_side(side, method) for side in result.sides.values()],
        "is_spearman": method == "spearman",
        "nuisance": with_intercept(model.nuisance),
        "df": result.table["df"].to_numpy(dtype=float) if has_repeats else None,
        "level": float(result.settings["fdr"]),
    }
    given = ["the prepared values, with any imputation", *["the degrees of freedom that repeats leave"] * has_repeats]
    return RStep("correlations", title, data, [*given, *["the test of shared structure"] * (result.shared is not None)])


def _side(side: CorrelatedStudy, method: str) -> dict[str, object]:
    has_gaps = side.values.isna().any().to_numpy()
    is_filled = has_gaps.any() and not side.is_censored(method)
    return {
        "values": (side.filled if is_filled else side.values).to_numpy(),
        "limits": detection_limits(side.analysis) if has_gaps.any() and not is_filled else np.empty((0, 0)),
        "has_gaps": has_gaps,
        "features": as_text(side.values.columns),
    }
