"""The Methods text of a panel, of its evaluation, and of the plan of a study."""

from metabostat.core.errors import listed
from metabostat.core.names import display_names
from metabostat.core.result import counted, series
from metabostat.design.design import Design
from metabostat.featurewise.power import MEASURABLE
from metabostat.models.panel import MAX_CORRELATION, RIDGE
from metabostat.report.methods.feature_tests import default_model
from metabostat.report.methods.preparation import data_paragraph, in_fold_sentence
from metabostat.workflows.panel.evaluation import Evaluation
from metabostat.workflows.panel.model import RiskModel
from metabostat.workflows.panel.result import Panel
from metabostat.workflows.panel.risk_evaluation import RiskEvaluation
from metabostat.workflows.panel.text import aim_words, risk_words
from metabostat.workflows.planning import ASSUMED_SHARE, N_SHUFFLES, Plan

_PREVALIDATION = (
    "[@Tibshirani RJ, Efron B (2002). Pre-validation and inference in microarrays. Stat Appl Genet Mol Biol 1:1.]"
)
_DELONG = (
    "[@DeLong ER, DeLong DM, Clarke-Pearson DL (1988). Comparing the areas under two or more correlated receiver "
    "operating characteristic curves: a nonparametric approach. Biometrics 44:837–845.]"
)
_NEWCOMBE = (
    "[@Newcombe RG (2006). Confidence intervals for an effect size measure based on the Mann–Whitney statistic. "
    "Part 2: asymptotic methods and evaluation. Stat Med 25:559–573.]"
)
_OBUCHOWSKI = "[@Obuchowski NA (1997). Nonparametric analysis of clustered ROC curve data. Biometrics 53:567–578.]"
_DECISION_CURVE = (
    "[@Vickers AJ, Elkin EB (2006). Decision curve analysis: a novel method for evaluating prediction models. "
    "Med Decis Making 26:565–574.]"
)
_NPMLE = (
    "[@Wang Y (2007). On fast computation of the non-parametric maximum likelihood estimate of a mixing distribution. "
    "J R Stat Soc B 69:185–198.]"
)
_AVERAGE_POWER = (
    "[@Ferreira JA, Zwinderman AH (2006). Approximate power and sample size calculations with the Benjamini–Hochberg "
    "method. Int J Biostat 2:8.]"
)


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
    on_score = f"on the cross-validated score {_PREVALIDATION}{with_clinical}"
    if isinstance(model, RiskModel):
        selection, purpose, response = [result.outcome.describe()], "the hazard", "martingale residuals"
        calls = (
            f"Hazard ratios came from a Cox regression {on_score}, stratified by any batch, and the "
            f"{risk_words(model)} from Breslow's baseline hazard of the same scores. Kaplan-Meier curves are of thirds "
            "of the samples, by their mean rank in held-out folds."
        )
    else:
        selection, purpose, response = [], f'telling "{model.levels[1]}" from "{model.levels[0]}"', "groups"
        calls = (
            f"Probabilities came from a logistic regression {on_score}, and the cut-off was set on the same scores for "
            f"{aim_words(model.aim)}."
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


def evaluation_methods(result: Evaluation) -> list[str]:
    """The locked panel, the cohort, and the measures."""
    model, settings, sizes = result.model, result.settings, result.groups.labels.value_counts()
    names = display_names(model.features[["name"]])[model.coefficients.index]
    terms = series([*names, *(f'"{column.name}"' for column in model.clinical)])
    cohort = series(f'{sizes[level]} "{level}"' for level in result.groups.levels)
    applied = [
        f"A panel of {terms} was applied to {cohort} samples. Its preparation constants, coefficients and cut-off (a "
        f"probability of {model.cutoff:.3g}, set for {aim_words(model.aim)}) had been fixed on the training samples, "
        "and nothing was refitted. No sample matched the fingerprint of a training sample."
    ]
    applied += _matching_and_alignment(result)
    prevalence = "the cohort's prevalence"
    if settings["prevalence"] is not None:
        prevalence = f"a prevalence of {100 * settings['prevalence']:g}%"
    measures = [
        f"The AUC has a 95% score interval {_NEWCOMBE}, corrected for continuity, and widened where the smaller group "
        f"was the more spread or DeLong's variance {_DELONG} was larger. DeLong's own interval is given beside it. "
        "Proportions have Clopper and Pearson's exact interval. Predictive values and the "
        f"decision curve {_DECISION_CURVE} are for {prevalence}. The calibration slope is from a logistic regression "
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
            f"for clustered data {_OBUCHOWSKI}, proportions used their effective sample size, and the regressions a "
            "bias-reduced cluster-robust variance."
        )
    return [" ".join(applied), " ".join(measures)]


def _matching_and_alignment(result: Evaluation | RiskEvaluation) -> list[str]:
    settings, applied = result.settings, []
    if (result.matches["matched_by"] == "m/z and RT").any():
        applied.append(
            f"Features with other names were matched within {settings['ppm']:g} ppm and "
            f"{settings['rt_tolerance']:g} in retention time."
        )
    if settings["align"]:
        on = "pooled QCs" if settings["align"] == "qc" else "samples"
        drift = "corrected for drift on the cohort's QCs [@qc] and " if result.drift_corrected else ""
        applied.append(f"Without the labels, each feature was {drift}aligned on the median of the training {on}.")
    return applied


def risk_evaluation_methods(result: RiskEvaluation) -> list[str]:
    """The same for a survival time."""
    model, times = result.model, result.outcome
    names = display_names(model.features[["name"]])[model.coefficients.index]
    terms = series([*names, *(f'"{column.name}"' for column in model.clinical)])
    applied = (
        f"A panel of {terms} was applied to {len(times.y)} samples with {counted(int(times.event.sum()), 'event')}. "
        "Its preparation constants, coefficients, baseline hazard and risk groups had been fixed on the training "
        "samples, and nothing was refitted. No sample matched the fingerprint of a training sample."
    )
    clustered = ", with errors clustered by subject" if _has_repeats(result.design) else ""
    measures = (
        "Harrell's C-index and its differences have the infinitesimal jackknife's 95% interval, and the calibration "
        f"slope is the score's coefficient in a Cox model{clustered}. The stated {risk_words(model)} was compared with "
        "the Kaplan-Meier estimate, with Greenwood's log-log interval, overall and in groups of equal size."
    )
    return [" ".join([applied, *_matching_and_alignment(result)]), measures]


def plan_methods(result: Plan) -> list[str]:
    """The pilot, the model of its effects, and the power."""
    settings, design = result.settings, result.design
    adjusted = f" It was adjusted for {_adjusted_for(design)}." if design.nuisance.names else ""
    model = default_model(has_repeats=_has_repeats(design), has_gaps=bool(result.values.isna().any(axis=None)))
    tests = f"Each feature of the pilot was tested with {model}{adjusted}"
    effects = (
        "The statistics were taken as noncentral t. The distribution of the true effects was estimated by "
        f"nonparametric maximum likelihood {_NPMLE}, on a grid of zero, {settings['min_effect']:g} SD and effects of "
        f"at least {MEASURABLE:g} standard errors. Its likelihood ratio against no effect was compared with that of "
        f"{N_SHUFFLES} shuffles of the labels."
    )
    wanted = f"the features with an effect of at least {settings['min_effect']:g} SD"
    if not result.evidence:
        wanted = f"an assumed {ASSUMED_SHARE:.0%} of the features with a given effect"
    power = (
        f"Power was the share of {wanted} that two-sided t-tests find at a false discovery rate of "
        f"{100 * settings['fdr']:g}% [@fdr], from the noncentral t distribution, for equal groups {_AVERAGE_POWER}."
    )
    if result.evidence:
        power += " Its range is from a bootstrap of the features."
    return [data_paragraph(result), tests, f"{effects} {power}"]
