"""How does each feature follow this formula?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd

from metabostat import r
from metabostat.biology.compounds import group_features
from metabostat.core.aligning import labels_where
from metabostat.core.arrays import Array
from metabostat.core.decisions.exposure import gaps_filled, gaps_left_out
from metabostat.core.decisions.tests import default_model_used, gaps_below_limit
from metabostat.core.errors import InputError, check_choice, check_fdr
from metabostat.core.sheet import as_names
from metabostat.core.study import Study, require_study
from metabostat.design.design import Design
from metabostat.design.designing import Subject
from metabostat.featurewise.exposure.complete_cases import CompleteCaseFit
from metabostat.featurewise.exposure.model import ExposureFit
from metabostat.featurewise.exposure.response import COX
from metabostat.featurewise.formula.analysis import FormulaAnalysis
from metabostat.featurewise.formula.exposure import ExposureAnalysis, has_exposure
from metabostat.featurewise.formula.frame import Frame
from metabostat.featurewise.formula.parsing import label
from metabostat.featurewise.hypotheses import Columns
from metabostat.featurewise.models.classical import ClassicalModel
from metabostat.featurewise.models.in_r import RModel
from metabostat.featurewise.testing import ModelFit, level_caution, long_table, nuisance_columns, test_columns
from metabostat.preprocess import Recipe
from metabostat.preprocess.auditing import audit_analysis
from metabostat.resampling.parallel import check_n_jobs, one_blas_thread, run_tasks
from metabostat.workflows.features import exposure, text
from metabostat.workflows.features.exposure import ExposureFits
from metabostat.workflows.features.result import FeatureFits, FormulaFits

Fits = TypeVar("Fits", bound=FormulaFits)


def fit_features(
    study: Study,
    formula: str,
    *,
    moderate: bool | str = "auto",
    engine: str = "native",
    subject: Subject = None,
    covariates: str | Sequence[str] = (),
    weights: str | None = None,
    reference: object = None,
    case: object = None,
    recipe: Recipe | None = None,
    fdr: float = 0.05,
    n_jobs: int | None = None,
) -> FeatureFits | ExposureFits:
    """Fit one model to every feature, and test each term of it.

    Each feature is the response of a linear or mixed model, whose terms get type III tests, as in lmerTest's `anova`.
    With an outcome on the left and `feature` on the right, each feature is instead the exposure of a linear, logistic,
    conditional logistic or Cox model, and its estimates are per standard deviation.

    Args:
        study: The study. Samples that lack a value of some variable are left out, and listed.
        formula: In R's syntax: "group * time + age + (1 | subject)", "diabetes ~ feature + age", "case ~ feature +
            strata(set)" or "Surv(entry, exit, event) ~ feature * sex".
        moderate: "auto" is the robust, moderated model of `univariate_tests`. False fits each feature alone on the
            samples that have it, as `lm`, lmerTest, `glm` or `coxph` does. True is limma's `eBayes`.
        engine: "native", which hands only random slopes and crossed terms to lmerTest; or "r" for `lm` or lmerTest.
        subject: Left out, evident repeats that the formula lacks get a random intercept. False adds none, and a
            column's name adds that one. With an outcome, they get robust errors instead.
        covariates: Columns that are adjusted for, and not tested.
        weights: A column of sampling weights, for an outcome's model. Its errors are then robust.
        reference: The group of an outcome that the odds are against. A list of groups is pooled.
        case: The group whose odds are modelled. Left out, it is the later of two.
        recipe: The preprocessing. Its imputation is not used.
        fdr: The false discovery rate that makes a hit.
        n_jobs: Workers. None uses every core for jobs that are long enough to gain.

    Returns:
        The tables `terms` and `coefficients`. Where the feature is the response, also `contrasts` and `means`.

    Raises:
        InputError: If the formula cannot be read, or the samples cannot estimate it.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_visits(n_features=50, n_markers=5, effect=3)
        >>> fit = ms.fit_features(study, "group * time + age + (1 | subject)")
        >>> sorted(fit.hits.loc["group:time"].index[:5])
        ['m0001', 'm0002', 'm0003', 'm0004', 'm0005']
    """
    require_study(study)
    check_choice("moderate", moderate, ("auto", True, False))
    check_choice("engine", engine, ("native", "r"))
    check_fdr(fdr)
    check_n_jobs(n_jobs)
    settings: dict = {"formula": formula, "moderate": moderate, "engine": engine, "subject": subject, "n_jobs": n_jobs}
    settings |= {"fdr": float(fdr), "covariates": as_names(covariates), "recipe": Recipe.as_setting(recipe)}
    if has_exposure(formula):
        if moderate is True or engine == "r":
            raise InputError(
                'moderate=True and engine="r" are for formulas whose response is the feature. With an outcome on the '
                "left, moderate=False gives R's numbers, and crosscheck(result) fits the models again in R."
            )
        outcome = {"weights": weights, "reference": reference, "case": case}
        with one_blas_thread():
            with_outcome = ExposureAnalysis.of(study, formula, subject, covariates, recipe, weights, reference, case)
            return _fit_exposures(study, with_outcome, settings | outcome)
    if any(each is not None for each in (weights, reference, case)):
        raise InputError(
            'weights=, reference= and case= need an outcome on the left, as in "diabetes ~ feature + age".'
        )
    with one_blas_thread():
        question = FormulaAnalysis.of(study, formula, subject=subject, covariates=covariates, recipe=recipe)
        return _fit_responses(study, question, settings)


def _fit_responses(study: Study, question: FormulaAnalysis, settings: dict) -> FeatureFits:
    moderate, in_r = settings["moderate"], None
    if moderate == "auto" and settings["engine"] == "native" and question.nested_intercepts is not None:
        question = question.without_large_blocks()
        model, fit, decisions = "default", question.default_fit(), [default_model_used()]
    else:
        in_r = _model_in_r(question, settings["engine"])
        question = question if settings["subject"] is False else question.without_copies()
        model, decisions = "moderated" if moderate is True else "classical", []
        fit = _classical_fit(question, in_r, moderated=moderate is True, n_jobs=settings["n_jobs"])
    about, frame = fit.describe(), question.frame
    names = ["residual", *(_finest_first(frame) if in_r is None else in_r.components)]
    columns = {f"sd_{name}": np.sqrt(each) for name, each in zip(names, about["variances"].T, strict=False)}
    columns |= {name: about[name] for name in ("below_limit", "r_warning", "reason") if name in about}
    if n_below := int(np.sum(about.get("below_limit", 0))):
        decisions.append(gaps_below_limit(n_below, "moderate=False"))

    result = _result(FeatureFits, study, question, fit, settings, model, _Tests.of(question, fit, settings), columns)
    cautions = (*text.extrapolations(frame), *result.cautions)
    return replace(
        result,
        headline=(*text.findings(result, question.asked), *text.dependence(frame, in_r=in_r is not None), *cautions),
        cautions=cautions,
        decisions=(*result.decisions, *decisions),
        engines={"models": "native" if in_r is None else "r"},
    )


def _fit_exposures(study: Study, question: ExposureAnalysis, settings: dict) -> ExposureFits:
    analysis, question = question.analysis, replace(question, as_in_r=settings["moderate"] is False)
    fit = ModelFit(analysis, question.model_for)
    tests, about = _Tests.of(question, fit, settings), fit.describe()
    if question.family == COX:
        p = _proportional_hazards_p(fit, tests.terms["hit"][:, question.terms.asked].any(axis=1))
        about = about | {"p_proportional_hazards": p}
    tests = replace(tests, coefficients=exposure.coefficient_columns(tests.coefficients, about, question.family))
    result = _result(ExposureFits, study, question, fit, settings, question.family, tests, about)

    on_gaps, n_gappy = [], int((analysis.n_present[analysis.passed] < len(analysis.values)).sum())
    if n_gappy and not question.as_in_r:
        n_below = int(about["below_limit"].sum())
        on_gaps = [gaps_filled(n_gappy, n_below) if question.fills_gaps else gaps_left_out(n_gappy)]
    cautions = (*exposure.hazards_caution(result), *result.cautions)
    return replace(
        result,
        headline=(*exposure.findings(result, tests.coefficients), exposure.samples_sentence(question), *cautions),
        cautions=cautions,
        decisions=(*result.decisions, *on_gaps),
        notes=(*result.notes, *exposure.model_notes(question, int(about["firth"].sum()))),
    )


@dataclass(frozen=True)
class _Tests:
    """Features × terms and features × coefficients; and the positions of the terms that the overall level follows."""

    terms: Columns
    coefficients: Columns
    level_differs: list[int]

    @staticmethod
    def of(question: FormulaAnalysis | ExposureAnalysis, fit: ModelFit, settings: dict) -> "_Tests":
        terms, level_differs = test_columns(fit, question.terms, settings["fdr"])
        return _Tests(terms, test_columns(fit, question.coefficients, settings["fdr"])[0], level_differs)


def _result(
    kind: type[Fits],
    study: Study,
    question: FormulaAnalysis | ExposureAnalysis,
    fit: ModelFit,
    settings: dict,
    model: str,
    tests: _Tests,
    by_feature: Columns,
) -> Fits:
    """A result with its tables and checks, which lacks its headline and what is particular to its kind."""
    analysis, left = question.analysis, question.left if isinstance(question, ExposureAnalysis) else None
    tested, usable = analysis.values.columns, analysis.steps.usable_
    features = labels_where(analysis.measured.columns, usable)
    levels = []
    for place in tests.level_differs if left is None else tests.level_differs[:1]:
        name = question.terms.labels["term"][place] if left is None else left.name
        levels.append(
            level_caution(analysis, name, pd.DataFrame({key: own[:, place] for key, own in tests.terms.items()}))
        )

    model_notes = text.model_notes(question.matrix, by_feature, len(features) - len(tested))
    ignored = question.unaudited_columns if isinstance(question, ExposureAnalysis) else ()
    checks = audit_analysis(analysis, ignored=ignored, shuffles=False)
    return kind(
        headline=(),
        coefficients=long_table(tests.coefficients, question.coefficients.labels, tested, features),
        variables=analysis.variables,
        compounds=group_features(study),
        cautions=(*levels, *analysis.design.unadjusted, *checks.warnings),
        decisions=question.decisions,
        notes=(*study.notes, *analysis.prepared.notes, *model_notes, *checks.notes),
        analysis=analysis,
        audit=checks,
        model=model,
        engines={"models": "native"},
        settings=settings,
        study=study,
        asked=question.asked,
        fit=fit,
        question=question,
        _term_tests=tests.terms,
        _by_feature=by_feature,
    )


def _proportional_hazards_p(fit: ModelFit, is_hit: Array) -> Array:
    parts = []
    for block, own in zip(fit.analysis.blocks, fit.fits, strict=True):
        assert isinstance(own, ExposureFit | CompleteCaseFit)
        parts.append({"p": own.proportional_hazards_p(is_hit[block.columns])})
    return fit.gather(parts)["p"]


def _model_in_r(question: FormulaAnalysis, engine: str) -> RModel | None:
    frame = question.frame
    if engine == "native" and question.nested_intercepts is not None:
        return None
    try:
        r.require("lmerTest" if frame.formula.random else None)
    except r.RUnavailableError as error:
        if engine == "r":
            raise
        raise r.RUnavailableError(
            f'"{frame.formula}" needs lmerTest, since only one random intercept, or two nested ones, are fitted '
            f"without R; here the random terms are by {' and '.join(map(label, frame.groupings))}. {error}"
        ) from None
    slopes = {name: frame.variables[name] for name in frame.formula.slope_variables}
    return RModel.of(question.matrix.table.to_numpy(), frame.formula.random, slopes, frame.grouping_codes)


def _classical_fit(question: FormulaAnalysis, in_r: RModel | None, *, moderated: bool, n_jobs: int | None) -> ModelFit:
    if moderated and question.frame.formula.random:
        raise InputError(
            f'moderate=True is for models without random terms, and this one is "{question.frame.formula}". Use '
            'moderate="auto"; or, for pairs, make the subject a fixed term.'
        )
    return ModelFit(question.analysis, partial(_classical_model, question, in_r, moderated, n_jobs))


def _classical_model(
    question: FormulaAnalysis, in_r: RModel | None, moderated: bool, n_jobs: int | None, design: Design
) -> ClassicalModel:
    nuisance = nuisance_columns(design, question.in_matrix, most_levels=np.inf)[0]
    run = partial(run_tasks, n_jobs=n_jobs, label="Fitting" if in_r is None else "Fitting in R", threads=in_r is None)
    return ClassicalModel(
        question.matrix.table.to_numpy(), nuisance, question.nested_intercepts or (), moderated, in_r, run
    )


def _finest_first(frame: Frame) -> list[str]:
    return [label(each) for each in sorted(frame.groupings, key=lambda each: -frame.groupings[each].nunique())]
