"""Which method best predicts this outcome, and from which features?"""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from metabostat import r
from metabostat.arms.base import ArmSettings, MarkerColumn
from metabostat.arms.builtin import Arms, arms_as_text, build_arms, by_name
from metabostat.biology.compounds import group_features
from metabostat.core.errors import InputError, check_choice, check_count, listed
from metabostat.core.outcome import Outcome, OutcomeColumns, TwoClasses
from metabostat.core.sheet import as_names
from metabostat.core.study import Study, require_study
from metabostat.design import splits
from metabostat.design.designing import Subject
from metabostat.featurewise.effects import effects_of
from metabostat.models.lasso.estimators import PenalisedModel
from metabostat.models.overview import overview
from metabostat.preprocess import Recipe, annotate, audit
from metabostat.resampling import metrics
from metabostat.resampling.checkpoints import Folder, checkpointed
from metabostat.resampling.cross_validation import N_FOLDS, N_REPEATS, Folds
from metabostat.resampling.parallel import one_blas_thread
from metabostat.resampling.procedure import Testing
from metabostat.resampling.validation import summarise
from metabostat.workflows.compare import tables, text
from metabostat.workflows.compare.fitted import Reported, report_arm
from metabostat.workflows.compare.resampled import Plan, Resampled, resample
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.compare.sensitivity import vary
from metabostat.workflows.compare.setup import Question, Setup, set_up, tested_values


def compare_methods(
    study: Study,
    group: str | None = None,
    reference: object = None,
    subject: Subject = None,
    transform: str | None = "auto",
    n_permutations: int = 199,
    n_bootstraps: int = 1000,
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
    """Compare ways to select features and predict groups or a quantity, on the same splits.

    Everything learned from biological samples is refitted in each training fold and for each shuffle of the labels.

    Args:
        study: The data.
        group: The sample-sheet column that holds the groups. Three or more are compared all at once.
        reference: The group that changes are measured from, or a list to pool. Left out, the first in sorted order.
        subject: The column that names subjects. If they span the groups, the analysis is paired. Left out, evident
            repeats are found, and False declines them. A list such as ["cage", "animal"] is taken exactly.
        transform: "auto" follows the recipe, which logs raw intensities; None is the published way.
        n_permutations: Shuffles of the labels, by subject. 0 switches the test off.
        n_bootstraps: Resamples for the LASSO's selection frequencies. 0 switches them off.
        random_state: The seed. None draws one, which the result records.
        n_jobs: Workers for long steps; left out, every core. It changes no result.
        outcome: In place of `group`, the column that holds a quantity.
        case: With `reference`, picks two groups out of several.
        covariates: Columns to adjust for: in each feature's test, and inside the folds for the arms.
        arms: The methods: names of built-in ones, or {name: such a name, a scikit-learn estimator or an `Arm`}.
            An estimator is given the filtered, transformed and imputed features. Left out, OPLS (or PLS-DA for several
            groups) with two scalings, before and after the FDR, and the LASSO.
        extra_arms: Further methods, in the same forms.
        cv: A scikit-learn splitter, or a sheet column whose values are held out in turn. Left out, stratified folds.
        recipe: The preprocessing.
        test: The battery's routing; see `univariate_tests`.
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
    seed = splits.fixed_seed(None, "seed") if random_state is None else random_state
    check_count("random_state", seed)
    plan = Plan(cv, n_folds, n_repeats, n_permutations, n_bootstraps)
    question = Question(group, outcome, reference, case, subject, covariates)
    testing = Testing(test, fdr, "r" if engine == "r" else "native")
    recipe = Recipe.for_workflow(recipe, transform, "half_minimum", study=study)
    built = build_arms(
        arms, extra_arms, ArmSettings(question.first_look(study, recipe), engine, n_orthogonal, lasso, seed)
    )
    matches = None if compounds is None else annotate(study, compounds, ppm=ppm, adducts=adducts)
    settings = {
        "group": group,
        "outcome": None if outcome is None else str(outcome),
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
        "compounds": _source_as_text(compounds),
        "ppm": ppm,
        "adducts": None if adducts is None else as_names(adducts),
    }
    with one_blas_thread():
        setup = set_up(study, question, recipe, built, testing, seed)
        if engine == "r":
            _require_published_design(setup)
        partitions = plan.partitions(setup.procedure.data, study, seed)
        with checkpointed(checkpoint):
            resampled = resample(setup, plan, partitions, group_features(study), n_jobs)
        settings |= vars(plan) | _contrast(question, setup.main.outcome)
        return _assemble(study, setup, resampled, matches, settings, _why_not_repeatable(arms, extra_arms, outcome))


def _require_published_design(setup: Setup) -> None:
    for package in ("ropls", "penalized", "car"):
        r.require(package)
    main = setup.main
    covariates = set(main.design.nuisance.names) - {main.design.nuisance.batch}
    if main.route.within_subjects or covariates or not isinstance(main.outcome, TwoClasses):
        raise InputError(
            'engine="r" runs the published analysis, of two groups with no pairs or covariates. Use "auto".'
        )


def _assemble(
    study: Study,
    setup: Setup,
    resampled: Resampled,
    matches: pd.DataFrame | None,
    settings: dict[str, Any],
    cannot_repeat: tuple[str, ...],
) -> Comparison:
    """Fit each arm to all the samples, and lay everything out. `matches` are those of all features to compounds."""
    main, arms, data, null = setup.main, setup.procedure.arms, setup.procedure.data, resampled.null
    outcome, design = main.outcome, main.design
    reported = {name: report_arm(setup.analysis_of(name), name) for name in arms}
    validation = {name: summarise(data, resampled.held_out[at], null, at) for at, name in enumerate(arms)}
    folds = next(iter(validation.values())).folds
    n_folds, sizes = folds.iloc[:, 0].nunique(), metrics.effective_sizes(data.strata, data.units)
    pairwise = metrics.compare_in_pairs({name: each.by_fold for name, each in validation.items()}, n_folds, sizes)
    summary = tables.summary_table(reported, validation, resampled.held_out, null, pairwise)

    selected = tables.selection_table(setup, reported)
    if matches is not None:
        shortlist = selected.index[selected.any(axis=1)].union(main.passed[main.tests["q"] < main.testing.fdr])
        matches = matches[matches["feature"].isin(shortlist)].reset_index(drop=True)
    columns = _marker_columns(setup, reported, resampled)
    markers = tables.marker_table(setup, selected, columns, matches)
    consensus = markers[markers["consensus"]].drop(columns="consensus")

    values, scale = tested_values(main.prepared, design.ids)
    pca = overview(main.prepared, design.ids, main.passed)
    checks = audit(main.prepared.study.subset(design.ids), outcome.name, design=design)
    if main.prepared.guards_overall_level:
        checks = checks.with_tested_level(main.tests.attrs["cautions"])
    cautions = (*design.about_repeats, *main.tests.attrs["cautions"], *checks.warnings)
    noticed = [note for note in checks.notes if note not in cautions]
    engines, verdicts = _engines(setup, summary), set(summary["verdict"])
    return Comparison(
        headline=(*text.headline(setup, summary, markers, resampled.compounds, null.smallest_p), *cautions),
        cautions=cautions,
        decisions=tuple(text.decisions(main, permuted=len(null.shuffled) > 0)),
        evidence=None if "not tested" in verdicts else "evidence" in verdicts,
        p=float(summary["p_adjusted"].min()),
        best=tables.best_arm(summary, outcome.metric),
        summary=summary,
        selected=selected,
        consensus=consensus,
        voters=tuple(tables.voters(arms)),
        markers=markers,
        marker_titles={column.name: column.title for column in columns},
        compounds=resampled.compounds,
        univariate=main.tests.loc[main.in_study_order].rename_axis("feature"),
        effects=effects_of(main.tests, consensus.index) if isinstance(outcome, TwoClasses) else None,
        annotations=matches,
        overlap=selected.T.astype(int) @ selected.astype(int),
        pairwise=pairwise,
        predictions=tables.prediction_table(outcome, validation),
        folds=folds,
        validation=validation,
        models={name: arm.model for name, arm in reported.items()},
        arms=arms,
        arm_sentences={name: arm.describe(reported[name].estimator) for name, arm in arms.items()},
        sensitivity=vary(main),
        pca=pca,
        values=values[main.in_study_order],
        scale=scale,
        ledger=main.ledger,
        audit=checks,
        notes=(*text.notes(main, engines, pca, n_folds, settings["cv"] or settings["n_folds"]), *noticed),
        engines=engines,
        outcome=outcome,
        design=design,
        paired=main.route.within_subjects,
        levelled=main.route.for_models is not main.prepared,
        prepared=main.prepared,
        study=study,
        settings=settings,
        cannot_repeat=cannot_repeat,
    )


def _marker_columns(setup: Setup, reported: dict[str, Reported], resampled: Resampled) -> list[MarkerColumn]:
    columns, compounds = [], resampled.compounds
    has_groups = not compounds["representative"].all()
    for name, arm in setup.procedure.arms.items():
        columns += arm.marker_columns(name, reported[name].estimator)
        if name in resampled.frequencies:
            shares = resampled.frequencies[name]
            columns.append(MarkerColumn(f"{name}_frequency", f"{arm.title} frequency", shares["feature"]))
            if has_groups:
                title = f"{arm.title} frequency, any ion"
                columns.append(MarkerColumn(f"{name}_compound_frequency", title, shares["compound"]))
    if has_groups:
        columns += [
            MarkerColumn("ion_of", "Ion of", compounds["compound"]),
            MarkerColumn("ion", "Ion", compounds["ion"]),
        ]
    return columns


def _engines(setup: Setup, summary: pd.DataFrame) -> dict[str, str]:
    """The engine of each arm that votes or ran in R, under the name of its list; then of the other steps."""
    everywhere = setup.main.testing.engine
    engines = {
        arm.family or name: summary.loc[name, "engine"] or everywhere
        for name, arm in setup.procedure.arms.items()
        if arm.family or summary.loc[name, "engine"] == "r"
    }
    battery = "native" if setup.main.design.nuisance.names else everywhere  # R's battery adjusts for nothing
    return engines | {"battery": battery, "resampling": everywhere}


def _source_as_text(compounds: object) -> str | None:
    if isinstance(compounds, pd.DataFrame):
        return "a table"
    return None if compounds is None else str(compounds)


def _contrast(question: Question, outcome: Outcome) -> dict[str, Any]:
    """The reference and the case that were used; a pool as it was given."""
    if outcome.groups is None:
        return {"reference": None, "case": None}
    used = {
        "reference": outcome.groups.reference,
        "case": outcome.groups.case if len(outcome.groups.levels) == 2 else None,
    }
    given = {"reference": question.reference, "case": question.case}
    return used | {
        name: sorted(map(str, each)) for name, each in given.items() if np.iterable(each) and not isinstance(each, str)
    }


def _why_not_repeatable(arms: Arms | None, extra_arms: Arms | None, outcome: object) -> tuple[str, ...]:
    """Why a record cannot repeat a run with these arguments, if it cannot."""
    if isinstance(outcome, OutcomeColumns):
        return ("The outcome is an object, which a record cannot hold. Keep your script.",)
    own = [name for name, given in (by_name(arms) | by_name(extra_arms)).items() if not isinstance(given, str)]
    if not own:
        return ()
    return (f"The arms {listed(own)} are your own estimators, which a record cannot hold. Keep your script.",)
