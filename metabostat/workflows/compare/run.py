"""Which method best predicts this outcome, and from which features?"""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from metabostat import r
from metabostat.arms.base import Arm, ArmSettings, MarkerColumn
from metabostat.arms.builtin import Arms, arms_as_text, build_arms, by_name
from metabostat.biology.compounds import group_features
from metabostat.core.errors import InputError, check_choice, listed
from metabostat.core.metrics import Metric
from metabostat.core.outcome import Outcome, OutcomeColumns, TwoClasses, outcome_as_setting
from metabostat.core.sheet import as_names
from metabostat.core.study import Study, require_study
from metabostat.design import splits
from metabostat.design.designing import Subject
from metabostat.design.splits import Folds
from metabostat.featurewise.effects import effects_of
from metabostat.featurewise.survival import Survival, SurvivalTimes
from metabostat.models.lasso.estimators import PenalisedModel
from metabostat.models.overview import PCAInput, overview
from metabostat.preprocess import Recipe, annotate
from metabostat.preprocess.analysis import Analysis
from metabostat.preprocess.auditing import audit_analysis
from metabostat.resampling.checkpoints import Folder, checkpointed
from metabostat.resampling.engine import N_FOLDS, N_REPEATS, cross_validate
from metabostat.resampling.parallel import one_blas_thread
from metabostat.resampling.permutations import Null
from metabostat.resampling.procedure import FeatureTesting
from metabostat.resampling.validation import Validation, compare_arms, summarise
from metabostat.workflows.compare import text
from metabostat.workflows.compare.fitted import Reported, report_arm
from metabostat.workflows.compare.methods import Methods, ResamplingPlan
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.compare.sensitivity import sensitivity_table
from metabostat.workflows.shared import ALPHA, contrast_settings

_FROM_TESTS = [
    *("higher_in", "log2_fold_change", "log2_fold_change_low", "log2_fold_change_high"),
    *("slope", "slope_low", "slope_high", "ratio", "ratio_low", "ratio_high", "estimate", "se", "effect_size"),
    *("test", "p", "q", "hit", "follows_overall_level"),
]


def compare_methods(
    study: Study,
    group: str | None = None,
    reference: object = None,
    subject: Subject = None,
    transform: str | None = "auto",
    n_permutations: int = 199,
    n_bootstraps: int = 250,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    *,
    outcome: str | OutcomeColumns | None = None,
    case: object = None,
    covariates: str | Sequence[str] | None = (),
    arms: Arms | None = None,
    extra_arms: Arms | None = (),
    cv: Folds | None = None,
    recipe: Recipe | None = None,
    test: str = "auto",
    fdr: float = 0.05,
    n_folds: int = N_FOLDS,
    n_repeats: int = N_REPEATS,
    n_orthogonal: int | None = None,
    lasso: PenalisedModel | None = None,
    engine: str = "auto",
    compounds: pd.DataFrame | str | PathLike[str] | None = None,
    ppm: float = 10.0,
    adducts: str | Sequence[str] | None = None,
    checkpoint: Folder | None = None,
) -> Comparison:
    """Compare ways to select features and predict groups, a quantity or a survival time, on the same splits.

    Everything learned from biological samples is refitted in each training fold and for each shuffle of the labels.

    Args:
        study: The data.
        group: The sample-sheet column that holds the groups. Three or more are compared all at once.
        reference: The group that changes are measured from, or a list to pool. Left out, the first in sorted order.
        subject: The column that names subjects. If they span the groups, the analysis is paired. Left out, evident
            repeats are found, and False declines them. A list such as ["cage", "animal"] is taken exactly.
        transform: "auto" follows the recipe, which logs raw intensities; None is the published way.
        n_permutations: Shuffles of the labels, by subject. 0 switches the test off.
        n_bootstraps: Resamples for the LASSO's selection frequencies; 250 give a standard error of at most 0.03.
            0 switches them off.
        random_state: The seed. None draws one, which the result records.
        n_jobs: Workers for long steps; left out, every core. It changes no result.
        outcome: In place of `group`, the column that holds a quantity, or a `Survival`.
        case: With `reference`, picks two groups out of several.
        covariates: Columns to adjust for: in each feature's test, and inside the folds for the arms.
        arms: The methods: names of built-in ones, or {name: such a name, a scikit-learn estimator or an `Arm`}.
            An estimator is given the filtered, transformed and imputed features. Left out, OPLS (or PLS-DA for several
            groups) with two scalings, before and after the FDR, and the LASSO; for a survival time, PLS before and
            after the FDR, ridge regression and the Cox LASSO.
        extra_arms: Further methods, in the same forms.
        cv: A scikit-learn splitter, or a sheet column whose values are held out in turn. Left out, stratified folds.
        recipe: The preprocessing.
        test: Each feature's own test; see `univariate_tests`.
        fdr: The q under which a feature is a hit.
        n_folds: Stratified outer folds. Small groups get fewer.
        n_repeats: Repeats of those folds.
        n_orthogonal: OPLS's orthogonal components. Left out, they are chosen in each training fold.
        lasso: The LASSO arm's settings, such as `LassoLogistic(criterion="aic")` or an elastic net.
        engine: "auto" fits the reported LASSO in R where it can, "native" uses no R, and "r" runs everything there.
        compounds: A compound table or file, to annotate the selected features; see `annotate`.
        ppm: The mass tolerance of that annotation.
        adducts: Its adducts.
        checkpoint: A folder for finished work. The same call with the same folder carries on where it stopped.

    Returns:
        The headline, a summary of the arms, the markers, held-out predictions and each arm's fitted model.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_study(n_features=60)
        >>> result = ms.compare_methods(study, "group", arms=["opls_uv"], n_permutations=19, n_repeats=1)
        >>> result.evidence
        True
    """
    require_study(study)
    check_choice("engine", engine, ("auto", "native", "r"))
    seed = splits.recorded_seed(random_state)
    plan = ResamplingPlan(cv, n_folds, n_repeats, n_permutations, n_bootstraps)
    testing = FeatureTesting(test, fdr, "r" if engine == "r" else "native")
    recipe = Recipe.for_workflow(recipe, transform, "auto", study=study)
    matches = None if compounds is None else annotate(study, compounds, ppm=ppm, adducts=adducts)
    settings = {
        "group": group,
        "outcome": outcome_as_setting(outcome),
        "subject": subject,
        "covariates": as_names(covariates),
        "arms": None if arms is None else arms_as_text(arms),
        "extra_arms": arms_as_text(extra_arms),
        "recipe": recipe.to_dict(),
        "test": test,
        "fdr": fdr,
        "random_state": seed,
        "n_orthogonal": n_orthogonal,
        "lasso": None if lasso is None else lasso.get_params(),
        "engine": engine,
        "compounds": "a table" if isinstance(compounds, pd.DataFrame) else compounds and str(compounds),
        "ppm": ppm,
        "adducts": None if adducts is None else as_names(adducts),
    }
    with one_blas_thread():
        analysis = Analysis.of_outcome(
            study,
            group=group,
            outcome=outcome,
            reference=reference,
            case=case,
            subject=subject,
            covariates=covariates,
            recipe=recipe,
        )
        assert analysis.outcome is not None
        built = build_arms(arms, extra_arms, ArmSettings(analysis.outcome, engine, n_orthogonal, lasso, seed))
        methods = Methods.of(study, analysis, built, testing, seed, subject, covariates)
        if engine == "r":
            _require_published_design(methods)
        settings |= vars(plan) | contrast_settings(analysis.outcome.groups, reference, case)
        cannot_repeat = _why_not_repeatable(arms, extra_arms, outcome)
        with checkpointed(checkpoint):
            return _compare(study, methods, plan, matches, settings, cannot_repeat, n_jobs)


def _require_published_design(methods: Methods) -> None:
    for package in ("ropls", "penalized", "car"):
        r.require(package)
    has_covariates = bool(methods.main.analysis.design.nuisance.covariates)
    if methods.main.procedure.within_subjects or has_covariates or not isinstance(methods.outcome, TwoClasses):
        raise InputError(
            'engine="r" runs the published analysis, of two groups with no pairs or covariates. Use "auto".'
        )


def _compare(
    study: Study,
    methods: Methods,
    plan: ResamplingPlan,
    matches: pd.DataFrame | None,
    settings: dict[str, Any],
    cannot_repeat: tuple[str, ...],
    n_jobs: int | None,
) -> Comparison:
    """Test, resample, fit each arm to all the samples, and lay it all out. `matches` are those of every feature."""
    main, arms, outcome, data = methods.main, methods.arms, methods.outcome, methods.procedure.data
    analysis, design, tests = main.analysis, main.analysis.design, main.tests

    partitions = plan.partitions(data, study, main.seed)
    held_out = cross_validate(methods.procedure, data, partitions, select=True, n_jobs=n_jobs)
    null = methods.permutation_test(plan, partitions[0], n_jobs)
    validation = {name: summarise(data, held_out[at], null, at) for at, name in enumerate(arms)}
    pairwise, n_folds = compare_arms(validation, data), len(np.unique(partitions[0]))

    reported = {name: report_arm(methods.with_arm(name), name) for name in arms}
    summary = summary_table(reported, validation, null, pairwise)
    selected = selection_table(methods, reported)
    if matches is not None:
        shortlist = selected.index[selected.any(axis=1)].union(tests.index[tests["hit"]])
        matches = matches[matches["feature"].isin(shortlist)].reset_index(drop=True)
    compounds = group_features(study)
    columns = _marker_columns(methods, reported, compounds, plan.n_bootstraps, n_jobs)
    markers = marker_table(methods, selected, columns, matches)
    consensus = markers[markers["consensus"]].drop(columns="consensus")

    pca = overview(PCAInput.of(analysis.prepared, design.ids, analysis.values.columns))
    checks = audit_analysis(analysis)
    cautions = tuple(
        dict.fromkeys([*design.about_repeats, *design.unadjusted, *tests.attrs["cautions"], *checks.warnings])
    )
    noticed = [note for note in checks.notes if note not in cautions]
    engines, verdicts = _engines(methods, summary), set(summary["verdict"])
    result = Comparison(
        headline=(),
        cautions=cautions,
        decisions=tuple(text.decisions(main, permuted=plan.n_permutations > 0)),
        evidence=None if "not tested" in verdicts else "evidence" in verdicts,
        p=float(summary["p_adjusted"].min()),
        best=best_arm(summary, outcome.metric),
        summary=summary,
        selected=selected,
        consensus=consensus,
        voters=tuple(voters(arms)),
        markers=markers,
        marker_titles={column.name: column.title for column in columns},
        compounds=compounds,
        univariate=tests,
        effects=effects_of(tests, consensus.index) if isinstance(outcome, TwoClasses) else None,
        annotations=matches,
        overlap=selected.T.astype(int) @ selected.astype(int),
        pairwise=pairwise,
        predictions=prediction_table(outcome, validation),
        folds=next(iter(validation.values())).folds,
        validation=validation,
        models={name: arm.model for name, arm in reported.items()},
        arms=arms,
        arm_sentences={name: arm.describe(reported[name].estimator) for name, arm in arms.items()},
        sensitivity=sensitivity_table(main),
        pca=pca,
        audit=checks,
        notes=(*text.notes(main, engines, pca, n_folds, plan.cv or plan.n_folds), *noticed),
        engines=engines,
        outcome=outcome,
        paired=main.procedure.within_subjects,
        analysis=analysis,
        study=study,
        settings=settings,
        cannot_repeat=cannot_repeat,
    )
    return replace(result, headline=(*text.headline(result), *cautions))


def _marker_columns(
    methods: Methods, reported: dict[str, Reported], compounds: pd.DataFrame, n_bootstraps: int, n_jobs: int | None
) -> list[MarkerColumn]:
    """What each arm says about the features, with its bootstrap frequencies; then the ions."""
    columns, has_ions = [], not compounds["representative"].all()
    for name, arm in methods.arms.items():
        columns += arm.marker_columns(name, reported[name].estimator)
        if arm.bootstrapped:
            shares = methods.with_arm(name).bootstrap(name, n_bootstraps, compounds["compound"], n_jobs)
            columns.append(MarkerColumn(f"{name}_frequency", f"{arm.title} frequency", shares["feature"]))
            if has_ions:
                title = f"{arm.title} frequency, any ion"
                columns.append(MarkerColumn(f"{name}_compound_frequency", title, shares["compound"]))
    if has_ions:
        columns.append(MarkerColumn("ion_of", "Ion of", compounds["compound"]))
        columns.append(MarkerColumn("ion", "Ion", compounds["ion"]))
    return columns


def _engines(methods: Methods, summary: pd.DataFrame) -> dict[str, str]:
    """The engine of each arm that votes or ran in R, under the name of its list; then of the other steps."""
    everywhere = methods.main.testing.engine
    engines = {
        arm.family or name: summary.loc[name, "engine"] or everywhere
        for name, arm in methods.arms.items()
        if arm.family or summary.loc[name, "engine"] == "r"
    }
    battery = "native" if methods.main.analysis.design.nuisance.names else everywhere  # R's adjusts for nothing
    return engines | {"battery": battery, "resampling": everywhere}


def _why_not_repeatable(arms: Arms | None, extra_arms: Arms | None, outcome: object) -> tuple[str, ...]:
    """Why a record cannot repeat a run with these arguments, if it cannot."""
    if isinstance(outcome, OutcomeColumns) and not isinstance(outcome, Survival):
        return ("The outcome is an object, which a record cannot hold. Keep your script.",)
    own = [name for name, given in (by_name(arms) | by_name(extra_arms)).items() if not isinstance(given, str)]
    if not own:
        return ()
    return (f"The arms {listed(own)} are your own estimators, which a record cannot hold. Keep your script.",)


def selection_table(methods: Methods, reported: dict[str, Reported]) -> pd.DataFrame:
    """The features that passed the filters of some recipe × arms."""
    features = methods.main.analysis.features
    for other in methods.by_recipe[1:]:
        features = features.union(other.analysis.features, sort=False)
    columns = {name: features.isin(arm.selected) for name, arm in reported.items()}
    return pd.DataFrame(columns, features.rename("feature"))


def voters(arms: dict[str, Arm]) -> list[str]:
    """The arms that the consensus is of: those with a vote, or else all."""
    return [name for name, arm in arms.items() if arm.family] or list(arms)


def summary_table(
    reported: dict[str, Reported], validation: dict[str, Validation], null: Null, pairwise: pd.DataFrame
) -> pd.DataFrame:
    """One row per arm."""
    rows = {}
    for position, (name, checked) in enumerate(validation.items()):
        arm = reported[name]
        rows[name] = {
            "n_selected": len(arm.selected),
            "n_selected_null": np.median(null.n_selected[:, position]) if len(null.n_selected) else np.nan,
            "r2y": arm.r2y,
            **checked.scores,
            "q2_apparent": arm.q2_apparent,
            "rmse": checked.rmse,
            "auc": checked.auc,
            "auc_low": checked.auc_interval[0],
            "auc_high": checked.auc_interval[1],
            "balanced_accuracy": checked.balanced_accuracy,
            "p": checked.p,
            "p_adjusted": null.p(adjusted=True)[position],
            "p_cv_anova": checked.p_cv_anova,
            "stability": checked.stability,
            "n_components": arm.n_components,
            "engine": "" if arm.model is None else getattr(arm.model, "engine_", "native"),
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")
    if table["rmse"].isna().all():
        del table["rmse"]
    metric = checked.metric
    pairs, best = pairwise[pairwise["measure"] == metric.name], table[metric.name].idxmax()
    sides = (("arm", "against"), ("against", "arm"))
    table["p_vs_best"] = pd.concat([pairs[pairs[one] == best].set_index(other)["p_holm"] for one, other in sides])
    no_evidence = (table["p_adjusted"] > ALPHA) | (table[metric.name] <= metric.chance)
    table["verdict"] = np.select([no_evidence, table["p_adjusted"].isna()], ["no evidence", "not tested"], "evidence")
    return table


def best_arm(summary: pd.DataFrame, metric: Metric) -> str | None:
    """The arm that predicts better than the mean and than every other arm, if there is one."""
    leader = summary[metric.name].idxmax()
    beats_the_rest = (summary["p_vs_best"].drop(leader) <= ALPHA).all()
    return str(leader) if beats_the_rest and summary.loc[leader, "verdict"] != "no evidence" else None


def prediction_table(outcome: Outcome, validation: dict[str, Validation]) -> pd.DataFrame:
    """Each arm's held-out prediction. For several groups it is the group with the highest mean prediction."""
    columns = {}
    for name, checked in validation.items():
        predicted = checked.predictions.drop(columns="observed")
        if checked.confusion is not None and predicted.shape[1] > 1:
            columns[name] = pd.Series(checked.confusion.columns[predicted.to_numpy().argmax(axis=1)], predicted.index)
        else:
            columns[name] = predicted["predicted"]
    observed = outcome.observed.astype(str).rename("group") if outcome.groups else outcome.observed.rename("observed")
    if isinstance(outcome, SurvivalTimes):
        observed = outcome.table
    return pd.concat([observed, pd.DataFrame(columns)], axis=1, join="inner")


def marker_table(
    methods: Methods, selected: pd.DataFrame, columns: list[MarkerColumn], annotations: pd.DataFrame | None
) -> pd.DataFrame:
    """Everything known about each feature that passed the filters, the best supported first."""
    tests = methods.main.tests.reindex(selected.index)
    tests = tests.assign(**{flag: tests[flag].eq(True) for flag in ("hit", "follows_overall_level")})
    consensus = tests["hit"] & selected[voters(methods.arms)].all(axis=1)
    table = pd.DataFrame({"consensus": consensus, "n_methods": selected.sum(axis=1)})
    table = table.join(tests[[name for name in _FROM_TESTS if name in tests]])
    for column in columns:
        table[column.name] = column.values
    if annotations is not None:
        matches = annotations["compound"].astype(str) + " [" + annotations["adduct"] + "]"
        table["putative"] = matches.groupby(annotations["feature"]).agg("; ".join).reindex(table.index, fill_value="")
    features = pd.concat([each.analysis.prepared.study.features for each in methods.by_recipe])
    features = features[~features.index.duplicated()].rename(columns={name: f"{name}_annotation" for name in table})
    is_ascending = {"consensus": False, "hit": False, "n_methods": False, "p": True}
    order = table.sort_index().sort_values(list(is_ascending), ascending=list(is_ascending.values()), kind="stable")
    return table.join(features).loc[order.index]
