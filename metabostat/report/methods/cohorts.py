"""The Methods text of the models of an outcome, and of pooling over cohorts."""

from metabostat.biology.compounds import METHODS as COMPOUND_METHODS
from metabostat.core.result import series
from metabostat.featurewise.exposure.response import CONDITIONAL, COX, LINEAR, LOGISTIC
from metabostat.report.methods.citations import cite
from metabostat.report.methods.feature_tests import LEVEL_SENTENCE
from metabostat.report.methods.preparation import data_paragraph, values_sentence
from metabostat.workflows.features.exposure import ExposureFits
from metabostat.workflows.meta.run import MetaAnalysis

_THERNEAU = cite("Therneau TM, Grambsch PM (2000). Modeling Survival Data: Extending the Cox Model. Springer.")
_BRESLOW = cite("Breslow NE, Day NE (1980). Statistical Methods in Cancer Research, volume 1. IARC, Lyon.")
_FIRTH = cite("Firth D (1993). Bias reduction of maximum likelihood estimates. Biometrika 80:27–38.")
_RAO_SCOTT = cite(
    "Rao JNK, Scott AJ (1984). On chi-squared tests for multiway contingency tables with cell proportions estimated "
    "from survey data. Ann Stat 12:46–60."
)
_SOFER = cite(
    "Sofer T et al. (2019). A fully adjusted two-stage procedure for rank-normalization in genetic association "
    "studies. Genet Epidemiol 43:263–275."
)
_VIECHTBAUER = cite(
    "Viechtbauer W (2010). Conducting meta-analyses in R with the metafor package. J Stat Softw 36(3):1–48."
)
_IGNATIADIS = cite(
    "Ignatiadis N, Sen B (2025). Empirical partially Bayes multiple testing and compound χ² decisions. "
    "Ann Stat 53:1–36."
)
_MODELS = {
    LINEAR: "a linear model",
    LOGISTIC: "a logistic model",
    CONDITIONAL: f"a conditional logistic model with the exact likelihood {_BRESLOW}",
    COX: f"a Cox proportional-hazards model with Efron's method for ties {_THERNEAU}",
}


def exposure_methods(result: ExposureFits) -> list[str]:
    """The paragraphs, from the data to the tests."""
    return [f"{data_paragraph(result)} {values_sentence(result.prepared)}", _model(result), _tests(result)]


def _model(result: ExposureFits) -> str:
    sentences = [
        f"Each feature in turn was scaled to its standard deviation and entered {_MODELS[result.model]}, with the "
        f"formula “{result.formula}”."
    ]
    if (gaps := result.values.isna().to_numpy().mean()) and result.settings["moderate"] is False:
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
        sentences.append(f"Where no finite estimate was the most likely, the likelihood was penalised {_FIRTH}.")
    return " ".join(sentences)


def _tests(result: ExposureFits) -> str:
    if result.settings["moderate"] is False:
        test = "Wald tests"
    elif result.model == LINEAR:
        test = f"F tests on the normal scores of the outcome's residuals {_SOFER}"
    else:
        test = "likelihood-ratio tests with a Bartlett-type factor for small samples"
    if result.question.is_robust and result.settings["moderate"] is not False:
        test += f", divided by the design effect {_RAO_SCOTT}"
    sentences = [
        f"The features' terms were given {test}, and their coefficients 95% Wald intervals. The false discovery rate "
        f"was controlled at {result.settings['fdr']:g} within each term and each coefficient [@fdr]."
    ]
    if result.model == COX and len(result.hits):
        sentences.append(
            f"Each hit's proportional hazards were checked by a score test for a trend in time {_THERNEAU}."
        )
    if result.compounds["compound"].duplicated().any():
        sentences.append(COMPOUND_METHODS)
    if result.terms["follows_overall_level"].any():
        sentences.append(LEVEL_SENTENCE)
    return " ".join(sentences)


def pooling_methods(result: MetaAnalysis) -> list[str]:
    """One paragraph."""
    return [
        f"The compounds of {len(result.summary)} cohorts ({series(result.summary.index)}) were matched by "
        f"{result.match}, and the {len(result.table)} found in at least two were pooled; ambiguous matches were left "
        f"out. The estimates ({result.measure[0].lower()}{result.measure[1:]}"
        f"{', as logarithms' if result.has_ratios else ''}) were pooled with inverse-variance weights, under fixed "
        f"effects and under random effects with τ² by REML, as in metafor {_VIECHTBAUER}. For the p-values, each "
        "cohort's own test was pooled as a signed z score, weighted by its precision under the null, and averaged "
        f"over the compound's posterior for τ², under a prior estimated from all the compounds {_IGNATIADIS}. The "
        f"false discovery rate was controlled at {result.settings['fdr']:g} [@fdr]."
    ]
