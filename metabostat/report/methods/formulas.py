"""The Methods text of a formula's fits."""

from metabostat.biology.compounds import METHODS as COMPOUND_METHODS
from metabostat.report.methods.citations import cite
from metabostat.report.methods.preparation import data_paragraph, values_sentence
from metabostat.workflows.features.result import FeatureFits

_LMERTEST = cite(
    "Kuznetsova A, Brockhoff PB, Christensen RHB (2017). lmerTest package: tests in linear mixed effects models. "
    "J Stat Softw 82(13):1–26."
)
_KENWARD = cite(
    "Kenward MG, Roger JH (1997). Small sample inference for fixed effects from restricted maximum likelihood. "
    "Biometrics 53:983–997."
)
_LIMMA = cite(
    "Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential expression in microarray "
    "experiments. Stat Appl Genet Mol Biol 3:3."
)


def formula_methods(result: FeatureFits) -> list[str]:
    """The paragraphs, from the data to the tests."""
    gaps = result.values.isna().to_numpy().mean()
    left = f" Missing values ({gaps:.1%}) were not imputed: each feature used the samples that had it." if gaps else ""
    return [f"{data_paragraph(result)} {values_sentence(result.prepared)}{left}", _model(result), _tests(result)]


def _model(result: FeatureFits) -> str:
    errors, in_r = result.errors, result.engines["models"] == "r"
    if errors.model.subjects is None:
        how = "by least squares, with R's lm" if in_r else "by least squares"
    else:
        program = f"with lmerTest {_LMERTEST}" if in_r else f"by the native engine, which follows lmerTest {_LMERTEST}"
        how = f"as a linear mixed model by REML, with Satterthwaite's degrees of freedom, {program}"
    sentences = [f"Each feature was fitted to the formula “{result.formula}” {how}."]
    if factors := [f'"{name}": "{level}"' for name, level in result.reference_levels.items()]:
        sentences.append(f"The reference levels were {'; '.join(factors)}.")
    if errors.spread_by is not None:
        sentences.append(
            f'Samples were weighted by the precision of their level of "{errors.spread_by}", taken from the median '
            "ratio of the levels' residual variances over the features."
        )
    if errors.serial_in is not None:
        sentences.append(
            f'Residuals within a subject followed a first-order autoregressive process over "{errors.serial_in}", with '
            "a correlation of its own for each feature, whose variance counted twice in the degrees of freedom."
        )
    if errors.model.strict_df and not in_r:
        sentences.append(
            "A random variance that was estimated as zero still entered the degrees of freedom, by its expected "
            "information."
        )
    if errors.model.widened and not in_r:
        sentences.append(f"Standard errors were widened for the estimated variance ratios {_KENWARD}.")
    if (prior := errors.model.prior) is not None and prior.df:
        sentences.append(
            f"Residual variances were moderated by empirical Bayes {_LIMMA}, with {prior.df:.3g} prior degrees "
            "of freedom."
        )
    return " ".join(sentences)


def _tests(result: FeatureFits) -> str:
    sentences = [
        "Terms were tested by type III F tests, and coefficients by t tests with 95% confidence intervals. The false "
        f"discovery rate was controlled at {result.settings['fdr']:g} within each term and each coefficient [@fdr]."
    ]
    if result.terms["q_below_limit"].notna().any():
        sentences.append(
            "Features with more gaps than the table's random ones explain, or absent from a whole level, were also "
            "tested with each gap at its expectation below the feature's lowest value, computed without the terms; "
            "that test and the model's shared the feature's error rate, nine to one."
        )
    if (result.compounds["compound"].duplicated()).any():
        sentences.append(COMPOUND_METHODS)
    if result.terms["follows_overall_level"].any() or result.coefficients["follows_overall_level"].any():
        sentences.append(
            "Where the overall level of the samples changed with a term, the model was fitted again without that "
            "level; q was then computed from the larger of a quarter of the first p-value and the second, or from 1 "
            "if the directions disagreed."
        )
    return " ".join(sentences)
