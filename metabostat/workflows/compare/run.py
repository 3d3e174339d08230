"""Which method best predicts this outcome, and from which features?"""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import pandas as pd

from metabostat import r
from metabostat.arms.base import ArmSettings
from metabostat.arms.builtin import Arms, build_arms
from metabostat.biology.compounds import group_features
from metabostat.core.errors import InputError, check_choice, check_count
from metabostat.core.outcome import OutcomeColumns, TwoClasses
from metabostat.core.sheet import as_names
from metabostat.core.study import Study, require_study
from metabostat.design import splits
from metabostat.design.designing import Subject
from metabostat.models.lasso.base import PenalisedModel
from metabostat.preprocess import Recipe, annotate
from metabostat.resampling.checkpoints import Folder, checkpointed
from metabostat.resampling.cross_validation import N_FOLDS, N_REPEATS
from metabostat.resampling.parallel import one_blas_thread
from metabostat.workflows.compare import recording
from metabostat.workflows.compare.assembly import assemble
from metabostat.workflows.compare.procedure import Testing
from metabostat.workflows.compare.resampled import Plan, resample
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.compare.setup import Question, Setup, set_up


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
    cv: Any = None,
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
        "arms": None if arms is None else recording.arms_as_text(arms),
        "extra_arms": recording.arms_as_text(extra_arms),
        "recipe": recipe.to_dict(),
        "test": test,
        "fdr": fdr,
        "random_state": seed,
        "n_orthogonal": n_orthogonal,
        "lasso": None if lasso is None else lasso.get_params(),
        "engine": engine,
        "compounds": recording.source_as_text(compounds),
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
        settings |= vars(plan) | recording.contrast(question, setup.main.outcome)
        return assemble(study, setup, resampled, matches, settings, recording.obstacles(arms, extra_arms))


def _require_published_design(setup: Setup) -> None:
    for package in ("ropls", "penalized", "car"):
        r.require(package)
    main = setup.main
    covariates = set(main.design.nuisance.names) - {main.design.nuisance.batch}
    if main.route.within_subjects or covariates or not isinstance(main.outcome, TwoClasses):
        raise InputError(
            'engine="r" runs the published analysis, of two groups with no pairs or covariates. Use "auto".'
        )
