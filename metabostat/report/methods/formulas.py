"""The Methods text of a formula's fits."""

from metabostat.biology.compounds import METHODS as COMPOUND_METHODS
from metabostat.report.methods.citations import cite
from metabostat.report.methods.feature_tests import LEVEL_SENTENCE, default_model
from metabostat.report.methods.preparation import data_paragraph, values_sentence
from metabostat.workflows.features.result import FeatureFits

_LMERTEST = cite(
    "Kuznetsova A, Brockhoff PB, Christensen RHB (2017). lmerTest package: tests in linear mixed effects models. "
    "J Stat Softw 82(13):1–26."
)


def formula_methods(result: FeatureFits) -> list[str]:
    """The paragraphs, from the data to the tests."""
    return [f"{data_paragraph(result)} {values_sentence(result.prepared)}", _model(result), _tests(result)]


def _model(result: FeatureFits) -> str:
    in_r, has_repeats = result.engines["models"] == "r", bool(result.question.frame.groupings)
    gaps = result.values.isna().to_numpy().mean()
    if result.model == "default":
        how = f"as {default_model(has_repeats=has_repeats, has_gaps=gaps > 0)}"
    elif has_repeats:
        program = f"with lmerTest {_LMERTEST}" if in_r else f"by the native engine, which follows lmerTest {_LMERTEST}"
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


def _tests(result: FeatureFits) -> str:
    sentences = [
        "Terms were tested by type III F tests, and coefficients by t tests with 95% confidence intervals. The false "
        f"discovery rate was controlled at {result.settings['fdr']:g} within each term and each coefficient [@fdr]."
    ]
    if (result.compounds["compound"].duplicated()).any():
        sentences.append(COMPOUND_METHODS)
    if result.terms["follows_overall_level"].any():
        sentences.append(LEVEL_SENTENCE)
    return " ".join(sentences)
