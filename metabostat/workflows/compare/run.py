"""Which features separate two groups, and do the selection methods agree?"""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from metabostat.arms.builtin import build_arms
from metabostat.core import splits
from metabostat.core.errors import check_count
from metabostat.core.study import Study, require_study
from metabostat.models.lasso.logistic import LassoLogistic
from metabostat.models.overview import overview
from metabostat.preprocess import Recipe, annotate
from metabostat.resampling import metrics
from metabostat.resampling.bootstrap import bootstrap_selection
from metabostat.resampling.nested import cross_validate, permutation_null
from metabostat.resampling.parallel import one_blas_thread
from metabostat.resampling.reported import report_arm
from metabostat.resampling.validate import N_FOLDS, N_REPEATS, describe
from metabostat.univariate import effect_sizes
from metabostat.workflows.compare import tables
from metabostat.workflows.compare import text as compare_text
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.compare.sensitivity import vary
from metabostat.workflows.compare.setup import Question, Setup, set_up


def compare_methods(
    study: Study,
    group: str,
    reference: object = None,
    subject: str | None = None,
    transform: str | None = "auto",
    n_permutations: int = 199,
    n_bootstraps: int = 1000,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    *,
    case: object = None,
    covariates: str | Sequence[str] = (),
    recipe: Recipe | None = None,
    test: str = "auto",
    fdr: float = 0.05,
    n_folds: int = N_FOLDS,
    n_repeats: int = N_REPEATS,
    n_orthogonal: int | None = None,
    lasso: LassoLogistic | None = None,
    extra_arms: str | Sequence[str] | Mapping[str, Any] = (),
    engine: str = "auto",
    compounds: pd.DataFrame | str | PathLike[str] | None = None,
    ppm: float = 10.0,
    adducts: str | Sequence[str] | None = None,
) -> Comparison:
    """Compare OPLS-DA, FDR then OPLS-DA, and the LASSO as ways to select features, on the same splits.

    Everything learned from biological samples is refitted in each training fold and for each shuffle of the labels.

    Args:
        study: The data.
        group: The sample-sheet column that holds the groups.
        reference: The group that changes are measured from. Left out, the first in sorted order.
        subject: The column that names subjects. If they span both groups, the analysis is paired.
        transform: "auto" follows the recipe, which logs raw intensities; None is the published way.
        n_permutations: Shuffles of the labels, by subject. 0 switches the test off.
        n_bootstraps: Resamples for the LASSO's selection frequencies. 0 switches them off.
        random_state: The seed. None draws one, which the result records.
        n_jobs: Workers for long steps; left out, every core. It changes no result.
        case: With `reference`, picks two groups out of several.
        covariates: Columns to adjust for: in a linear model per feature, and inside the folds for the other arms.
        recipe: The preprocessing.
        test: The battery's routing; see `univariate_tests`.
        fdr: The q under which the battery passes a feature on.
        n_folds: Outer folds. Small groups get fewer.
        n_repeats: Repeats of the cross-validation.
        n_orthogonal: OPLS-DA's orthogonal components. Left out, they are chosen in each training fold.
        lasso: The LASSO arm's settings, such as `LassoLogistic(criterion="aic")` or an elastic net.
        extra_arms: Any of "vip_q", "stability" and "sparse_plsda"; or {name: scikit-learn estimator or pipeline},
            which is given the filtered, transformed and imputed features.
        engine: "auto" fits the reported LASSO in R where it can, "native" uses no R, and "r" runs everything there.
        compounds: A compound table or file, to annotate the selected features; see `annotate`.
        ppm: The mass tolerance of that annotation.
        adducts: Its adducts.
    """
    require_study(study)
    limits = {"n_permutations": (n_permutations, 0), "n_bootstraps": (n_bootstraps, 0), "n_folds": (n_folds, 2)}
    for name, (count, least) in (limits | {"n_repeats": (n_repeats, 1)}).items():
        check_count(name, count, least)
    seed = splits.fixed_seed(None, "seed") if random_state is None else random_state
    check_count("random_state", seed)
    question = Question(group, reference, case, subject, covariates, test, fdr)
    recipe = Recipe.for_workflow(recipe, transform, "half_minimum")
    arms = build_arms(extra_arms, engine, n_orthogonal, lasso, seed)
    matches = None if compounds is None else annotate(study, compounds, ppm=ppm, adducts=adducts)
    with one_blas_thread():
        setup = set_up(study, question, recipe, arms, engine, seed)
        settings = {
            **{"group": group, "reference": setup.groups.reference, "case": setup.groups.case, "subject": subject},
            **{"covariates": list(question.covariates), "recipe": recipe.to_dict(), "test": test, "fdr": fdr},
            **{"n_permutations": n_permutations, "n_bootstraps": n_bootstraps, "random_state": seed},
            **{"n_folds": n_folds, "n_repeats": n_repeats, "n_orthogonal": n_orthogonal, "engine": engine},
            "lasso": arms["lasso"].model.get_params(),
            "extra_arms": _recorded_arms(extra_arms),
            "compounds": None
            if compounds is None
            else "a table"
            if isinstance(compounds, pd.DataFrame)
            else str(compounds),
            **{"ppm": ppm, "adducts": adducts if adducts is None else np.atleast_1d(adducts).tolist()},
        }
        return _run(study, setup, settings, matches, n_jobs)


def _recorded_arms(extra: str | Sequence[str] | Mapping[str, Any]) -> dict[str, str]:
    """Each extra arm's built-in name, or the repr of the user's estimator."""
    if isinstance(extra, Mapping):
        return {name: str(given) for name, given in extra.items()}
    return {name: name for name in np.atleast_1d(np.asarray(extra, dtype=str)).tolist()}


def _run(
    study: Study, setup: Setup, settings: dict[str, Any], matches: pd.DataFrame | None, n_jobs: int | None
) -> Comparison:
    procedure, groups = setup.procedure, setup.groups
    data, seed, arms = procedure.data, procedure.seed, procedure.arms
    pca = overview(procedure.prepared, data.ids, setup.passed)
    reported = {name: report_arm(procedure, setup.screened, name) for name in arms}

    partitions = splits.partitions(settings["n_folds"], None, data.y, data.units, seed, settings["n_repeats"])
    n_folds = int(partitions[0].max()) + 1
    held_out = cross_validate(procedure, partitions, True, n_jobs)
    null = permutation_null(
        procedure, len(arms), partitions[0], settings["n_permutations"], seed, True, n_jobs, procedure.strata
    )
    validation = {name: describe(data, held_out[position], null, position) for position, name in enumerate(arms)}
    sizes = metrics.subjects_per_class(data.y == 1, data.units)
    pairwise = metrics.compare_in_pairs({name: each.by_fold for name, each in validation.items()}, n_folds, sizes)
    frequency = None
    if settings["n_bootstraps"]:
        X = pd.DataFrame(setup.screened.fold.X, data.ids, data.names)[setup.passed]
        frequency = bootstrap_selection(
            arms["lasso"].model, X, data.y, data.units, settings["n_bootstraps"], n_jobs, random_state=seed
        )

    values = tables.tested_values(setup)
    univariate, selected = tables.univariate_table(setup, values), tables.selection_table(setup, reported)
    summary = tables.summary_table(selected, reported, validation, held_out, null, pairwise)
    if matches is not None:
        shortlist = selected.index[selected.any(axis=1) | (univariate["q"] < procedure.fdr)]
        matches = matches[matches["feature"].isin(shortlist)].reset_index(drop=True)
    markers = tables.marker_table(setup, selected, univariate, reported, frequency, matches)
    consensus = markers[markers["consensus"]].drop(columns="consensus")
    tested = study.with_intensities(values, intensity_scale=setup.screened.steps.scale)
    everywhere = "r" if procedure.r_battery else "native"
    engines = {"lasso": reported["lasso"].model.engine_, **dict.fromkeys(("opls", "battery", "resampling"), everywhere)}
    verdicts = set(summary["verdict"])
    return Comparison(
        headline=compare_text.headline(setup, summary, markers, null.smallest_p, tuple(settings["covariates"])),
        evidence=None if "not tested" in verdicts else "evidence" in verdicts,
        p=float(summary["p_adjusted"].min()),
        summary=summary,
        selected=selected,
        consensus=consensus,
        markers=markers,
        univariate=univariate,
        effects=effect_sizes(
            tested, groups.column, consensus.index, groups.reference, settings["subject"], case=groups.case
        ),
        annotations=matches,
        overlap=selected.T.astype(int) @ selected.astype(int),
        pairwise=pairwise,
        predictions=pd.DataFrame(
            {"group": groups.labels} | {name: each.predictions["predicted"] for name, each in validation.items()}
        ),
        validation=validation,
        models={name: arm.model for name, arm in reported.items()},
        sensitivity=vary(setup),
        pca=pca,
        values=values[setup.in_study_order],
        scale=tested.intensity_scale,
        ledger=setup.ledger,
        audit=setup.audit,
        notes=compare_text.notes(setup, engines, pca, n_folds, settings["n_folds"]),
        engines=engines,
        groups=groups,
        prepared=procedure.prepared,
        study=study,
        settings=settings,
    )
