"""How does each feature follow this formula?"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from metabostat import r
from metabostat.biology.compounds import group_features
from metabostat.core.decisions.tests import default_model_used, gaps_below_limit
from metabostat.core.errors import InputError, check_choice, check_fdr
from metabostat.core.names import display_names
from metabostat.core.sheet import as_names
from metabostat.core.study import Study, require_study
from metabostat.design.design import Design
from metabostat.design.designing import Subject
from metabostat.featurewise.formula.analysis import FormulaAnalysis
from metabostat.featurewise.formula.exposure import ExposureAnalysis, has_exposure
from metabostat.featurewise.formula.frame import Frame
from metabostat.featurewise.formula.parsing import label
from metabostat.featurewise.hypotheses import Columns
from metabostat.featurewise.models.classical import ClassicalModel
from metabostat.featurewise.models.in_r import RModel
from metabostat.featurewise.testing import TOO_RARE, ModelFit, level_caution, nuisance_columns, test_features
from metabostat.preprocess import Recipe
from metabostat.preprocess.auditing import audit_model
from metabostat.resampling.parallel import check_n_jobs, one_blas_thread, run_tasks
from metabostat.workflows.features import text
from metabostat.workflows.features.exposure import ExposureFits, fit_exposures
from metabostat.workflows.features.result import FeatureFits, summary_of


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
        with one_blas_thread():
            exposure = ExposureAnalysis.of(
                study,
                formula,
                subject=subject,
                covariates=covariates,
                recipe=recipe,
                weights=weights,
                reference=reference,
                case=case,
            )
            return fit_exposures(study, exposure, settings | {"weights": weights, "reference": reference, "case": case})
    if any(each is not None for each in (weights, reference, case)):
        raise InputError(
            'weights=, reference= and case= need an outcome on the left, as in "diabetes ~ feature + age".'
        )
    with one_blas_thread():
        question = FormulaAnalysis.of(study, formula, subject=subject, covariates=covariates, recipe=recipe)
        is_default = moderate == "auto" and engine == "native" and question.nested_intercepts is not None
        in_r = None if is_default else _model_in_r(question, engine)
        if is_default:
            question = question.without_large_blocks()
            fit = question.default_fit()
        else:
            question = question if subject is False else question.without_copies()
            fit = _classical_fit(question, in_r, moderated=moderate is True, n_jobs=n_jobs)
        analysis, frame = question.analysis, question.frame
        features = analysis.measured.columns[analysis.steps.usable_]
        terms = test_features(fit, question.terms, fdr=fdr, features=features)
        coefficients = test_features(fit, question.coefficients, fdr=fdr, features=features)
        about = fit.describe()

    labels = question.terms.labels["term"]
    levels = [level_caution(analysis, term, terms.loc[term]) for term in labels[terms.attrs["level_differs"]]]
    checks = audit_model(analysis.prepared.study, analysis.variables, analysis.design)
    cautions = (*text.extrapolations(frame), *levels, *analysis.design.unadjusted, *checks.warnings)
    n_below = int(np.sum(about.get("below_limit", 0)))
    decisions = [*question.decisions, *([default_model_used()] if is_default else [])]
    decisions += [gaps_below_limit(n_below, "moderate=False")] if n_below else []
    by_feature, compounds = _feature_table(question, about, in_r, features), group_features(study)
    answer = text.findings(terms, question.asked, display_names(study.features), compounds, fdr)
    terms.attrs = coefficients.attrs = {}
    return FeatureFits(
        headline=(*answer, *text.dependence(frame, in_r=in_r is not None), *cautions),
        summary=summary_of(terms, question.terms),
        terms=terms,
        coefficients=coefficients,
        features=by_feature,
        variables=analysis.variables,
        values=analysis.values,
        compounds=compounds,
        cautions=cautions,
        decisions=tuple(decisions),
        notes=(*study.notes, *analysis.prepared.notes, *text.model_notes(question.matrix, by_feature), *checks.notes),
        ledger=analysis.ledger,
        audit=checks,
        model="default" if is_default else "moderated" if moderate is True else "classical",
        engines={"models": "native" if in_r is None else "r"},
        settings=settings,
        study=study,
        asked=question.asked,
        question=question,
        fit=fit,
    )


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


def _feature_table(question: FormulaAnalysis, about: Columns, in_r: RModel | None, features: pd.Index) -> pd.DataFrame:
    names = ["residual", *(_finest_first(question.frame) if in_r is None else in_r.components)]
    columns = {f"sd_{name}": np.sqrt(each) for name, each in zip(names, about["variances"].T, strict=False)}
    columns |= {name: about[name] for name in ("below_limit", "r_warning", "reason") if name in about}
    table = pd.DataFrame(columns, question.analysis.values.columns).reindex(features).rename_axis("feature")
    table.insert(0, "n", question.analysis.measured[features].count())
    return table.fillna({"reason": TOO_RARE, "below_limit": False}).infer_objects()


def _finest_first(frame: Frame) -> list[str]:
    return [label(each) for each in sorted(frame.groupings, key=lambda each: -frame.groupings[each].nunique())]
