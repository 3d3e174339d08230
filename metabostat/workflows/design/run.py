"""What does each factor of a designed experiment do?"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from metabostat.core.errors import InputError, check_count
from metabostat.core.factor_splits import HoldOut
from metabostat.core.factors import Names, Ordinals, entangled, factor_names, replicates
from metabostat.core.sheet import level_text
from metabostat.core.study import Study
from metabostat.models.asca.estimator import ASCA
from metabostat.models.structured.coding import CODINGS
from metabostat.models.structured.estimator import StructuredPLS
from metabostat.preprocess import Recipe
from metabostat.resampling.double_cv import FactorTests, double_cv, permute_factors
from metabostat.resampling.parallel import one_blas_thread
from metabostat.workflows.design import tables
from metabostat.workflows.design.result import ALPHA, DesignResult, headline
from metabostat.workflows.design.setup import Setup, design_notes, entanglement, set_up


def analyse_design(
    study: Study,
    categorical: Names = (),
    ordinal: Ordinals = (),
    *,
    coding: str = "structured",
    subject: str | None = None,
    transform: str | None = "auto",
    scaling: str = "center",
    block_weights: Mapping[str, float] | None = None,
    max_components: int = 15,
    n_splits: int = 1000,
    n_permutations: int = 199,
    recipe: Recipe | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> DesignResult:
    """Predict every factor by double cross-validation, test it, and look for interactions.

    Args:
        study: The study. Biological samples that lack a level of some factor are left out, and listed.
        categorical: Sheet columns whose levels have no order.
        ordinal: Sheet columns whose levels lie on an axis, such as dose or time. A dict sets each one's spacing:
            "real", "even", the levels in order, or {level: code}.
        coding: "structured", "cells", "separate" or "joint"; see `StructuredPLS`.
        subject: The column that says which samples come from one subject, culture or specimen.
        transform: "auto" logs raw intensities; also "log", "glog", or None as in the paper.
        scaling: "center", "uv", "pareto", "vast", "range" or "level".
        block_weights: {block: weight}, to multiply the codes of a block of Y.
        max_components: The most components that the inner loop tries.
        n_splits: How many test sets, each with one replicate of every cell.
        n_permutations: Shuffles per factor and per effect. 0 switches every test off.
        recipe: The preprocessing. Gaps are filled by kNN unless it says otherwise.
        random_state: The seed of all splits and shuffles.
        n_jobs: Workers. None uses every core for jobs that are long enough to gain.
    """
    check_count("n_splits", n_splits, 1)
    check_count("n_permutations", n_permutations)
    model = StructuredPLS(
        categorical,
        ordinal,
        coding=coding,
        scaling=scaling,
        block_weights=block_weights,
        max_components=max_components,
        random_state=random_state,
    )
    asca = ASCA(categorical, ordinal, scaling=scaling, n_permutations=n_permutations, random_state=random_state)
    with one_blas_thread():
        setup = set_up(study, model, subject, Recipe.for_workflow(recipe, transform, "knn"))
        design, units, ids = setup.experiment.design, setup.experiment.units, setup.sheet.index
        model.fit(setup.complete, setup.sheet, units)
        # Neighbours share a cell, so their values would pass for effects in a test. Half the minimum would not.
        asca.fit(setup.observed if setup.prepared.recipe.imputation == "knn" else setup.complete, setup.sheet, units)
    fitter, hold_out = model.make_fitter(design), HoldOut(design, units)
    (found,), permuted = double_cv(setup.experiment, [fitter], n_splits, n_jobs, paired=n_permutations > 0)
    tests = permute_factors(setup.experiment, fitter, n_permutations, n_jobs)

    summary = tables.summary_table(design, found, permuted, tests)
    interactions, interaction_features = tables.interaction_tables(design, asca, setup.scale)
    conditional_confusion, conditional_accuracy = tables.conditional_tables(design, found)
    warnings = [*entanglement(design), *_limits_of(tests, setup), *setup.audit.warnings]
    notes = [*study.notes, *setup.prepared.notes, *design_notes(setup, hold_out), *model.notes_, *asca.notes_]
    counts = {"n_samples": np.bincount(design.cell_of), "n_replicates": replicates(design.cell_of, units)}
    settings = model.get_params() | {
        "subject": subject,
        "transform": transform,
        "n_splits": n_splits,
        "n_permutations": n_permutations,
        "recipe": None if recipe is None else recipe.to_dict(),
        "n_jobs": n_jobs,
    }
    return DesignResult(
        headline=headline(summary, interactions, warnings),
        summary=summary,
        confusion=tables.confusions(design, found),
        conditional_confusion=conditional_confusion,
        conditional_accuracy=conditional_accuracy,
        wrong_blocks=pd.Series(found.wrong_blocks / found.wrong_blocks.sum(), name="share").rename_axis("wrong_blocks"),
        sample_accuracy=tables.sample_accuracy(design, found, ids),
        null=pd.DataFrame(tests.null, columns=design.names).rename_axis("permutation"),
        splits=tables.split_table(design, found, permuted),
        held_out=pd.DataFrame(found.held_out, columns=ids).rename_axis("split"),
        scheme=hold_out.scheme,
        vip=model.vip_,
        column_vip=model.column_vip_,
        top_features=tables.top_features(model.vip_),
        interactions=interactions,
        interaction_features=interaction_features,
        asca=asca,
        y_coding=model.y_coding_,
        cells=pd.DataFrame(counts, model.y_coding_.index),
        factors=design.labels(design.codes, ids),
        values=setup.observed,
        scale=setup.scale,
        model=model,
        ledger=setup.ledger,
        audit=setup.audit,
        notes=(*notes, *setup.audit.notes),
        prepared=setup.prepared,
        settings=_plain_settings(settings),
        study=study,
    )


def compare_codings(
    study: Study,
    categorical: Names = (),
    ordinal: Ordinals = (),
    *,
    codings: Sequence[str] = CODINGS,
    subject: str | None = None,
    transform: str | None = "auto",
    scaling: str = "center",
    block_weights: Mapping[str, float] | None = None,
    max_components: int = 15,
    n_splits: int = 1000,
    recipe: Recipe | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """The held-out accuracy (0 to 1) of each coding on the same splits: factors × codings.

    The arguments, the splits and the accuracies are those of `analyse_design`. `block_weights` acts on the codings
    that have several blocks, "structured" and "joint".
    """
    check_count("n_splits", n_splits, 1)
    names = [codings] if isinstance(codings, str) else list(dict.fromkeys(codings))
    if not names:
        raise InputError(f"codings is empty. Name some of {', '.join(map(repr, CODINGS))}.")
    base = StructuredPLS(
        categorical, ordinal, scaling=scaling, max_components=max_components, random_state=random_state
    )
    with one_blas_thread():
        experiment = set_up(study, base, subject, Recipe.for_workflow(recipe, transform, "knn")).experiment
    weights = {"structured": block_weights, "joint": block_weights}
    if isinstance(block_weights, Mapping) and "joint" in names:
        weights["structured"] = {k: v for k, v in block_weights.items() if k not in experiment.design.pairs}
    models = [clone(base).set_params(coding=name, block_weights=weights.get(name)) for name in names]
    found, _ = double_cv(experiment, [model.make_fitter(experiment.design) for model in models], n_splits, n_jobs)
    index, columns = pd.Index(experiment.design.names, name="factor"), pd.Index(names, name="coding")
    return pd.DataFrame(np.column_stack([one.overall for one in found]), index, columns)


def _limits_of(tests: FactorTests, setup: Setup) -> list[str]:
    """A sentence for each factor whose test could not have found an effect."""
    design, found = setup.experiment.design, []
    if not len(tests.null):
        return []
    for name, count in zip(design.names, tests.n_arrangements, strict=True):
        if count == 1 and name not in entangled(design):
            found.append(f'"{name}" cannot be shuffled among comparable subjects, and so has no p.')
        elif 1 < count < 2 / ALPHA:
            found.append(
                f'"{name}" can be shuffled in only {count:.0f} ways, so its p stays above about {1 / count:.2g}.'
            )
    if (smallest := (tests.n_arrangements > 1).sum() / (1 + len(tests.null))) > ALPHA:
        found.append(
            f"With {len(tests.null)} permutations no adjusted p can be under {min(smallest, 1):.2g}. Use more."
        )
    return found


def _plain_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """The arguments as JSON's types, such that the call can be repeated from them."""
    categorical, spacings = factor_names(settings["categorical"], settings["ordinal"])
    ordinal = {name: _plain_spacing(spacing) for name, spacing in spacings.items()}
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in settings.items()}
    del plain["n_components"]
    weights = settings["block_weights"]
    return plain | {
        "categorical": categorical,
        "ordinal": ordinal if any(ordinal.values()) else list(ordinal),
        "block_weights": None if weights is None else {block: float(weight) for block, weight in weights.items()},
    }


def _plain_spacing(spacing: Any) -> Any:
    if spacing is None or isinstance(spacing, str):
        return spacing
    if hasattr(spacing, "items"):
        return {level_text(level): float(code) for level, code in spacing.items()}
    return [level_text(level) for level in spacing]
