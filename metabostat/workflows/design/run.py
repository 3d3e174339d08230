"""What does each factor of a designed experiment do?"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from metabostat.biology.compounds import group_features
from metabostat.core.errors import InputError, check_count
from metabostat.core.factors import Names, Ordinals, factor_names, replicates
from metabostat.core.names import display_names
from metabostat.core.sheet import as_names, level_text
from metabostat.core.study import Study
from metabostat.design.designing import Subject
from metabostat.models.asca.effects import ALPHA
from metabostat.models.asca.estimator import ASCA
from metabostat.models.structured.coding import CODINGS
from metabostat.models.structured.estimator import StructuredPLS
from metabostat.preprocess import Recipe
from metabostat.resampling.checkpoints import Folder, checkpointed
from metabostat.resampling.double_cv import DoubleCV, RepeatedHoldOut, ShuffledFactors
from metabostat.resampling.parallel import one_blas_thread
from metabostat.workflows.design import tables
from metabostat.workflows.design.result import DesignResult
from metabostat.workflows.design.setup import set_up
from metabostat.workflows.design.text import Findings


def analyse_design(
    study: Study,
    categorical: Names = (),
    ordinal: Ordinals = (),
    *,
    coding: str = "structured",
    subject: Subject = None,
    covariates: str | Sequence[str] = (),
    transform: str | None = "auto",
    scaling: str = "center",
    block_weights: Mapping[str, float] | None = None,
    max_components: int = 15,
    n_splits: int = 1000,
    n_permutations: int = 199,
    recipe: Recipe | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    checkpoint: Folder | None = None,
) -> DesignResult:
    """Test each factor and each interaction, list their markers, and predict the levels of held-out samples.

    Args:
        study: The study. Biological samples that lack a level of some factor are left out, and listed.
        categorical: Sheet columns whose levels have no order.
        ordinal: Sheet columns whose levels lie on an axis, such as dose or time. A dict sets each one's spacing:
            "real", "even", the levels in order, or {level: code}.
        coding: "structured", "cells", "separate" or "joint"; see `StructuredPLS`.
        subject: The column that says which samples come from one subject, culture or specimen. Left out, evident
            repeats and cages are found; False declines that, and ["cage", "animal"] names both.
        covariates: Columns to adjust for, such as age or a crossover's period. The batch is adjusted for anyway.
        transform: "auto" logs raw intensities; also "log", "glog", or None as in the paper.
        scaling: "center", "uv", "pareto", "vast", "range" or "level".
        block_weights: {block: weight}, to multiply the codes of a block of Y.
        max_components: The most components that the inner loop tries.
        n_splits: How many test sets, each with one replicate of every cell.
        n_permutations: Shuffles per factor and per interaction. 0 switches every test off.
        recipe: The preprocessing. Unless it names an imputation, the model's gaps are filled by kNN, or with half the
            minimum in a feature that has too many to be random.
        random_state: The seed of all splits and shuffles.
        n_jobs: Workers. None uses every core for jobs that are long enough to gain.
        checkpoint: A folder for finished work. The same call with the same folder carries on where it stopped.

    Returns:
        A `DesignResult`. Its `headline` has one verdict per factor, `summary` the figures behind each, and `markers`
        the features.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_design({"diet": ["a", "b"], "day": [0, 1, 7]}, {"day": 2}, n_features=40)
        >>> result = ms.analyse_design(study, categorical="diet", ordinal="day", n_splits=20, n_permutations=99)
        >>> (result.summary["p_adjusted"] <= 0.05).to_dict()
        {'diet': False, 'day': True}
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
        setup = set_up(study, model, subject, covariates, recipe, transform)
        setup.fit_model(model)
        setup.fit_asca(asca)
    factorial, design, ids = setup.factorial, setup.design, setup.design.ids
    procedure = DoubleCV(setup.grams, [model.coded_pls(factorial)])
    hold_out = RepeatedHoldOut(factorial, design, n_splits, random_state, paired=n_permutations > 0)
    settings = _plain_settings(
        model,
        subject=list(subject) if isinstance(subject, tuple) else subject,
        covariates=list(as_names(covariates)),
        transform=transform,
        n_splits=n_splits,
        n_permutations=n_permutations,
        recipe=None if recipe is None else recipe.to_dict(),
    )
    with checkpointed(checkpoint):
        (found,) = hold_out.validate(procedure, n_jobs)
        by_chance = ShuffledFactors(factorial, design, n_permutations, random_state).accuracy(procedure, n_jobs)
    null = pd.DataFrame(by_chance, columns=factorial.names).rename_axis("permutation")

    summary = tables.summary_table(factorial, found, null, asca)
    interactions, interaction_features = tables.interaction_tables(factorial, asca, setup.scale)
    evident = [name for table in (summary, interactions) for name in table.index[table["p_adjusted"] <= ALPHA]]
    markers, checks = tables.marker_table(setup, asca, evident), setup.audit_after(asca)
    findings = Findings(summary, interactions, markers, group_features(study), display_names(study.features), asca)
    conditional_confusion, conditional_accuracy = tables.conditional_tables(factorial, found)
    counts = {"n_samples": np.bincount(factorial.cell_of), "n_replicates": replicates(factorial.cell_of, design.units)}
    return DesignResult(
        headline=(*findings.headline(factorial, design), *checks.warnings),
        summary=summary,
        markers=findings.markers,
        compounds=findings.compounds,
        confusion=tables.confusions(factorial, found),
        conditional_confusion=conditional_confusion,
        conditional_accuracy=conditional_accuracy,
        wrong_blocks=pd.Series(found.wrong_blocks / found.wrong_blocks.sum(), name="share").rename_axis("wrong_blocks"),
        sample_accuracy=pd.DataFrame(found.sample_accuracy(factorial), ids, factorial.names),
        null=null,
        splits=tables.split_table(factorial, found),
        held_out=pd.DataFrame(found.held_out, columns=ids).rename_axis("split"),
        scheme=setup.hold_out.scheme,
        vip=model.vip_,
        column_vip=model.column_vip_,
        top_features=tables.top_features(model.vip_),
        interactions=interactions,
        interaction_features=interaction_features,
        asca=asca,
        y_coding=model.y_coding_,
        cells=pd.DataFrame(counts, model.y_coding_.index),
        factors=factorial.labels(factorial.codes, ids),
        values=setup.observed,
        design=design,
        min_presence=setup.min_presence,
        n_filled_low=setup.grams.n_filled_low,
        scale=setup.scale,
        model=model,
        ledger=setup.ledger,
        audit=checks,
        decisions=(*setup.decisions, *findings.decisions),
        notes=(*study.notes, *setup.prepared.notes, *setup.notes, *model.notes_, *asca.notes_, *checks.notes),
        prepared=setup.prepared,
        settings=settings | {"n_jobs": n_jobs},
        study=study,
    )


def compare_codings(
    study: Study,
    categorical: Names = (),
    ordinal: Ordinals = (),
    *,
    codings: Sequence[str] = CODINGS,
    subject: Subject = None,
    covariates: str | Sequence[str] = (),
    transform: str | None = "auto",
    scaling: str = "center",
    block_weights: Mapping[str, float] | None = None,
    max_components: int = 15,
    n_splits: int = 1000,
    recipe: Recipe | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Compare the codings of Y on the same splits.

    The arguments, the splits and the accuracies are those of `analyse_design`. `block_weights` acts on the codings
    that have several blocks, "structured" and "joint".

    Returns:
        Factors × codings: the held-out accuracy, from 0 to 1.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_design({"diet": ["a", "b"], "day": [0, 1, 7]}, n_features=40)
        >>> ms.compare_codings(study, "diet", "day", n_splits=10).columns.tolist()
        ['structured', 'cells', 'separate', 'joint']
    """
    check_count("n_splits", n_splits, 1)
    names = [codings] if isinstance(codings, str) else list(dict.fromkeys(codings))
    if not names:
        raise InputError(f"codings is empty. Name some of {', '.join(map(repr, CODINGS))}.")
    base = StructuredPLS(
        categorical, ordinal, scaling=scaling, max_components=max_components, random_state=random_state
    )
    with one_blas_thread():
        setup = set_up(study, base, subject, covariates, recipe, transform)
    factorial, weights = setup.factorial, {"structured": block_weights, "joint": block_weights}
    if isinstance(block_weights, Mapping) and "joint" in names:
        weights["structured"] = {k: v for k, v in block_weights.items() if k not in factorial.pairs}
    models = [clone(base).set_params(coding=name, block_weights=weights.get(name)) for name in names]
    procedure = DoubleCV(setup.grams, [model.coded_pls(factorial) for model in models])
    found = RepeatedHoldOut(factorial, setup.design, n_splits, random_state).validate(procedure, n_jobs)
    index, columns = pd.Index(factorial.names, name="factor"), pd.Index(names, name="coding")
    return pd.DataFrame(np.column_stack([one.overall for one in found]), index, columns)


def _plain_settings(model: StructuredPLS, **others: Any) -> dict[str, Any]:
    """The arguments as JSON's types, such that the call can be repeated from them."""
    settings = model.get_params() | others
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
