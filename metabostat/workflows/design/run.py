"""What does each factor of a designed experiment do?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import clone

from metabostat.biology.compounds import group_features
from metabostat.core.decisions.resampling import gaps_at_half_minimum
from metabostat.core.errors import InputError, check_choice, check_count, check_fdr
from metabostat.core.factors import (
    Factorial,
    Names,
    Ordinals,
    Spacing,
    factor_names,
    find_factorial,
    replicates,
    require_replicated_levels,
)
from metabostat.core.groups import text_column
from metabostat.core.names import display_names
from metabostat.core.sheet import as_names, level_text
from metabostat.core.study import Study, require_study
from metabostat.design.designing import Subject, find_design
from metabostat.featurewise.fdr import holm
from metabostat.featurewise.testing import ModelFit, level_caution
from metabostat.models.asca.estimator import ASCA
from metabostat.models.structured.coding import CODINGS
from metabostat.models.structured.estimator import CENTRED_SCALINGS, StructuredPLS
from metabostat.preprocess import Audit, Recipe, audit, prepare
from metabostat.preprocess.analysis import Analysis
from metabostat.preprocess.findings import OVERALL_LEVEL
from metabostat.resampling.checkpoints import Folder, checkpointed
from metabostat.resampling.double_cv import DoubleCV, HeldOutPredictions
from metabostat.resampling.parallel import one_blas_thread
from metabostat.resampling.training_grams import TrainingGrams
from metabostat.workflows.design.result import DesignResult
from metabostat.workflows.design.text import design_notes, headline
from metabostat.workflows.shared import ALPHA

_N_TOP_FEATURES = 10
_MARKER_COLUMNS = [
    *("effect", "feature", "name", "highest_in", "lowest_in"),
    *("estimate", "se", "low", "high", "f", "p", "q", "follows_overall_level"),
]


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
    fdr: float = 0.05,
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
        n_permutations: Shuffles per factor and per interaction. 0 leaves only the tests of single features.
        recipe: The preprocessing. Unless it names an imputation, the PLS model's gaps are filled by kNN, or with half
            the minimum in a feature that has too many to be random.
        fdr: The false discovery rate that makes a marker.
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
    check_fdr(fdr)
    check_choice("scaling", scaling, CENTRED_SCALINGS)
    model = StructuredPLS(
        categorical,
        ordinal,
        coding=coding,
        scaling=scaling,
        block_weights=block_weights,
        max_components=max_components,
        random_state=random_state,
    )
    asca = ASCA(
        categorical, ordinal, scaling=scaling, n_permutations=n_permutations, fdr=fdr, random_state=random_state
    )
    with one_blas_thread():
        analysis, factorial, checks, grams = _read_experiment(study, model, subject, covariates, recipe, transform)
        design, ids = analysis.design, analysis.design.ids
        procedure = DoubleCV(grams, [model.coded_pls(factorial)], design, random_state)

        everyone = np.ones(len(ids), dtype=bool)
        imputed = grams.complete(everyone)
        adjusted = pd.DataFrame(grams.adjusted(imputed, everyone), *analysis.values.axes)
        model.fit(adjusted, study.samples.loc[ids], design.units)
        fit, follows_level = asca.fit_analysis(analysis, factorial, imputed)
        markers = marker_table(factorial, asca, fit, display_names(study.features))

    with checkpointed(checkpoint):
        (found,) = procedure.validate(n_splits, n_jobs, paired=n_permutations > 0)
        by_chance = procedure.accuracy_by_chance(n_permutations, n_jobs)
    null = pd.DataFrame(by_chance, columns=factorial.names).rename_axis("permutation")

    interactions = interaction_table(factorial, asca, analysis.scale_or_glog)
    levels = [level_caution(analysis, effect, asca.features_[effect]) for effect in follows_level]
    cautions = (*levels, *checks.warnings)
    filled_low = [gaps_at_half_minimum(grams.n_filled_low)] if grams.n_filled_low else []
    notes = (*study.notes, *analysis.prepared.notes, *design_notes(analysis, factorial, procedure.hold_out))
    not_of_level = [each for each in checks.findings if each.check != OVERALL_LEVEL]  # the model has tested the level
    audit_notes = Audit(not_of_level).notes
    conditional_confusion, conditional_accuracy = found.within_levels()
    counts = {"n_samples": np.bincount(factorial.cell_of), "n_replicates": replicates(factorial.cell_of, design.units)}
    settings = _plain_settings(
        model,
        subject=list(subject) if isinstance(subject, tuple) else subject,
        covariates=list(as_names(covariates)),
        transform=transform,
        n_splits=n_splits,
        n_permutations=n_permutations,
        recipe=Recipe.as_setting(recipe),
        fdr=fdr,
        n_jobs=n_jobs,
    )
    result = DesignResult(
        headline=(),
        summary=summary_table(factorial, found, null, asca),
        markers=markers,
        compounds=group_features(study),
        confusion=found.confusion_matrices(),
        conditional_confusion=conditional_confusion,
        conditional_accuracy=conditional_accuracy,
        wrong_blocks=pd.Series(found.wrong_blocks / found.wrong_blocks.sum(), name="share").rename_axis("wrong_blocks"),
        sample_accuracy=pd.DataFrame(found.sample_accuracy(), ids, factorial.names),
        null=null,
        splits=split_table(factorial, found),
        held_out=pd.DataFrame(found.held_out, columns=ids).rename_axis("split"),
        scheme=procedure.hold_out.scheme,
        vip=model.vip_,
        column_vip=model.column_vip_,
        top_features=top_features(model.vip_),
        interactions=interactions,
        interaction_features={name: asca.features_[name] for name in interactions.dropna(subset="f").index},
        asca=asca,
        y_coding=model.y_coding_,
        cells=pd.DataFrame(counts, model.y_coding_.index),
        factors=analysis.variables,
        n_filled_low=grams.n_filled_low,
        model=model,
        audit=checks,
        cautions=cautions,
        decisions=(*analysis.decisions, *filled_low),
        notes=(*notes, *model.notes_, *asca.notes_, *audit_notes),
        settings=settings,
        study=study,
        analysis=analysis,
        fit=fit,
    )
    return replace(result, headline=(*headline(result, factorial), *cautions))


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
    check_choice("scaling", scaling, CENTRED_SCALINGS)
    names = [codings] if isinstance(codings, str) else list(dict.fromkeys(codings))
    if not names:
        raise InputError(f"codings is empty. Name some of {', '.join(map(repr, CODINGS))}.")
    base = StructuredPLS(
        categorical, ordinal, scaling=scaling, max_components=max_components, random_state=random_state
    )
    with one_blas_thread():
        analysis, factorial, _, grams = _read_experiment(study, base, subject, covariates, recipe, transform)
    weights = {"structured": block_weights, "joint": block_weights}
    if isinstance(block_weights, Mapping) and "joint" in names:
        weights["structured"] = {k: v for k, v in block_weights.items() if k not in factorial.pairs}
    models = [clone(base).set_params(coding=name, block_weights=weights.get(name)) for name in names]
    procedure = DoubleCV(grams, [model.coded_pls(factorial) for model in models], analysis.design, random_state)
    found = procedure.validate(n_splits, n_jobs)
    index, columns = pd.Index(factorial.names, name="factor"), pd.Index(names, name="coding")
    return pd.DataFrame(np.column_stack([one.overall for one in found]), index, columns)


def _read_experiment(
    study: Study,
    model: StructuredPLS,
    subject: Subject,
    covariates: str | Sequence[str],
    recipe: Recipe | None,
    transform: str | None,
) -> tuple[Analysis, Factorial, Audit, TrainingGrams]:
    """Prepare the study, read its factors and its design, and refuse what cannot be analysed."""
    require_study(study)
    plain, spacings = factor_names(model.categorical, model.ordinal)
    labelled = {name: text_column(study, name, "factor").index for name in [*plain, *spacings]}
    prepared = prepare(study, Recipe.for_workflow(recipe, transform, "knn", study=study))
    ids = prepared.study.intensities.index.sort_values()
    left_out: dict[str, str] = {}
    for name, known in labelled.items():
        left_out |= dict.fromkeys(ids.difference(known), f"no {name} label")
        ids = ids[ids.isin(known)]

    factorial = find_factorial(study.samples.loc[ids], model.categorical, model.ordinal)
    variables = factorial.labels(factorial.codes, ids)
    design = find_design(prepared.study, variables, subject, covariates, adjust_batch=prepared.recipe.adjust_batch)
    if design.units.max() < 2:
        raise InputError(
            f"There are only {design.units.max() + 1} independent samples or subjects, and double cross-validation "
            "needs three. Rows that are identical, or that share a subject, count once."
        )
    require_replicated_levels(factorial, design.units)
    checks = audit(prepared.study, factorial.names, covariates=covariates, design=design)
    checks.refuse_confounding()
    analysis = Analysis(prepared, variables, design, None, pd.Series(left_out, dtype=object))
    # Without a log, or if the recipe names an imputation, every gap gets the same one, as in the paper.
    asked = Recipe.for_workflow(recipe, transform, "auto", study=study)
    fills_low = asked.imputation == "auto" and asked.transform is not None
    return analysis, factorial, checks, TrainingGrams(analysis, model.scaling, fills_low=fills_low)


def _plain_settings(model: StructuredPLS, **others: object) -> dict[str, object]:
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


def _plain_spacing(spacing: Spacing) -> Spacing:
    if spacing is None or isinstance(spacing, str):
        return spacing
    if hasattr(spacing, "items"):
        return {level_text(level): float(code) for level, code in spacing.items()}
    return [level_text(level) for level in spacing]


def summary_table(factorial: Factorial, found: HeldOutPredictions, null: pd.DataFrame, asca: ASCA) -> pd.DataFrame:
    index = pd.Index(factorial.names, name="factor")
    tests = asca.table_.loc[index]
    columns = {
        "kind": [factor.kind for factor in factorial.factors],
        "n_levels": [len(factor.levels) for factor in factorial.factors],
        "p": tests["p"],
        "p_adjusted": holm(tests["p"].to_numpy()),
        "p_floor": tests["p_floor"],
        "n_markers": [asca.features_[name]["hit"].sum() for name in index],
        "accuracy": found.overall,
        "accuracy_sd": pd.DataFrame(found.accuracy).std().to_numpy(),
        "chance": null.mean(),
        "p_paired": found.p_paired,
        "n_components": np.broadcast_to(np.median(found.n_components, axis=0), len(index)),
    }
    return pd.DataFrame(columns, index)


def split_table(factorial: Factorial, found: HeldOutPredictions) -> pd.DataFrame:
    measures = {"accuracy": found.accuracy, "n_components": np.broadcast_to(found.n_components, found.accuracy.shape)}
    if not np.isnan(found.permuted).all():
        measures["accuracy_permuted"] = found.permuted
    parts = {measure: pd.DataFrame(values, columns=factorial.names) for measure, values in measures.items()}
    return pd.concat(parts, axis=1, names=["measure", "factor"]).rename_axis("split")


def marker_table(factorial: Factorial, asca: ASCA, fit: ModelFit, names: pd.Series) -> pd.DataFrame:
    """The hits of every effect."""
    hits = {effect: tests[tests["hit"]] for effect, tests in asca.features_.items()}
    with_hits = [factor for factor, name in enumerate(factorial.names) if len(hits[name])]
    coefficients = fit.describe()["coefficients"] if with_hits else np.empty(0)
    for factor in with_hits:
        name, levels = factorial.names[factor], list(factorial.factors[factor].levels)
        own = coefficients[fit.analysis.values.columns.get_indexer(hits[name].index)]
        by_level = pd.DataFrame(asca.formula_.level_effects(factor, own), levels, hits[name].index)
        hits[name] = hits[name].assign(highest_in=by_level.idxmax(), lowest_in=by_level.idxmin())
    table = pd.concat(hits, names=["effect", "feature"]).reset_index()
    return table.assign(name=table["feature"].map(names)).reindex(columns=_MARKER_COLUMNS)


def top_features(vip: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (factor, rank, feature, value)
        for factor in vip
        for rank, (feature, value) in enumerate(vip[factor].nlargest(_N_TOP_FEATURES).items(), start=1)
    ]
    return pd.DataFrame(rows, columns=["factor", "rank", "feature", "vip"])


def interaction_table(factorial: Factorial, asca: ASCA, scale: str) -> pd.DataFrame:
    """A pair that the model could not hold has no degrees of freedom."""
    table = asca.table_.reindex(pd.Index(list(factorial.pairs), name="interaction"))[["df", "share", "f", "p"]]
    table["df"] = table["df"].fillna(0).astype(int)
    table["p_adjusted"] = holm(table["p"].to_numpy())
    table["interact"] = (table["p_adjusted"] <= ALPHA).astype("boolean").mask(table["p"].isna())
    table["scale"] = scale
    table["n_features"] = [asca.features_[name]["hit"].sum() if name in asca.features_ else 0 for name in table.index]
    return table
