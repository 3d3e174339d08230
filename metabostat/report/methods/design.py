"""The Methods text of a designed experiment."""

import pandas as pd

from metabostat.biology import compounds
from metabostat.core.errors import listed
from metabostat.core.result import series
from metabostat.models.structured.fitting import INNER_FOLDS, LEAVE_ONE_OUT_UP_TO
from metabostat.report.methods.feature_tests import LEVEL_SENTENCE, default_model
from metabostat.report.methods.preparation import SCALINGS, data_paragraph, in_fold_sentence
from metabostat.workflows.design.result import DesignResult

_CODINGS = {
    "structured": "a structured response: a binary block for each categorical factor and one column for each "
    "ordinal factor",
    "cells": "one class for each cell of the design",
    "separate": "a separate PLS-DA for each factor",
    "joint": "blocks for the factors and their interactions, decoded jointly over the cells",
}
_SCHEMES = {
    "replicate": "each holding out one replicate of every cell",
    "subject": "each holding out whole subjects, with identical rows counted as one subject",
    "k-fold": "drawn by grouped k-fold, since cells lacked replicates",
}


def design_methods(result: DesignResult, codings: pd.DataFrame | None) -> list[str]:
    """The paragraphs, from the data to the model."""
    return [f"{data_paragraph(result)} {in_fold_sentence(result)}", _tests(result), _model(result, codings)]


def _model(result: DesignResult, codings: pd.DataFrame | None) -> str:
    settings = result.settings
    sentences = [
        f"Features were {SCALINGS[settings['scaling']]}, and modelled by the native engine's PLS with "
        f"{_CODINGS[settings['coding']]} [@structured].",
    ]
    if isinstance(settings["ordinal"], dict):
        spacings = (f'"{name}": {spacing}' for name, spacing in settings["ordinal"].items() if spacing)
        sentences.append(f"Ordinal levels were spaced as follows: {'; '.join(spacings)}.")
    if weights := settings["block_weights"]:
        sentences.append(f"Blocks were weighted: {series(f'{name} by {value:g}' for name, value in weights.items())}.")
    if result.n_filled_low:
        sentences.append(
            f"In features with more gaps than the table's random ones explain ({result.n_filled_low} in all the "
            "samples), the model saw half the training minimum instead of the neighbours' values."
        )
    if result.design.nuisance.names:
        sentences.append("The model saw each feature less its regression on the adjusted columns in the training set.")
    sentences.append(
        f"Accuracy was estimated by double cross-validation over {len(result.splits)} splits, "
        f"{_SCHEMES[result.scheme]}. The number of components, at most {settings['max_components']}, was chosen by "
        f"{_inner_loop(result)} within each training set, where the presence filter, imputation and scaling "
        "were also refitted. A factor's VIP is the largest among its columns of Y, in the model of all samples."
    )
    if settings["n_permutations"]:
        sentences.append("Accuracy by chance is the mean over shuffles of a factor within the levels of the others.")
    if codings is not None:
        sentences.append(f"The codings {series(codings.columns)} were compared on the same splits.")
    seed = settings["random_state"]
    return " ".join([*sentences, "The run was not seeded." if seed is None else f"The random seed was {seed}."])


def _inner_loop(result: DesignResult) -> str:
    is_small = (~result.held_out).sum(axis=1) <= LEAVE_ONE_OUT_UP_TO
    loops = ("leave-one-out" if small else f"{INNER_FOLDS}-fold" for small in is_small.unique())
    return f"{' or '.join(loops)} cross-validation"


def _tests(result: DesignResult) -> str:
    design, count = result.design, result.settings["n_permutations"]
    factors = series(f'"{name}" ({row["kind"]}, {row["n_levels"]} levels)' for name, row in result.summary.iterrows())
    sentences = [
        f"The design had {len(result.cells)} cells, formed by {factors}.",
        f"The variation was partitioned by ASCA [@asca], with type {result.asca.ss_type_} sums of squares.",
    ]
    if design.nuisance.names:
        sentences.append(f"Every effect was adjusted for {listed(design.nuisance.names, 50)}.")
    if (units := design.subject_labels if design.cluster_labels is None else design.cluster_labels) is not None:
        sentences.append(
            f'The {design.clusters.max() + 1} values of "{units.name}" were the units of all tests and splits, and '
            "each effect was tested in its own error stratum."
        )
    sentences.append(_shuffles(count) if count else "No permutation test was run.")
    model = default_model(has_repeats=units is not None, has_gaps=bool(result.values.isna().any(axis=None)))
    sentences.append(f"Each feature was tested for each effect (type III) in {model}")
    sentences.append(
        f"The false discovery rate was controlled at {result.settings['fdr']:g} within each effect [@fdr]."
    )
    if result.markers["follows_overall_level"].any():
        sentences.append(LEVEL_SENTENCE)
    if not result.compounds["representative"].all():
        sentences.append(compounds.METHODS)
    return " ".join(sentences)


def _shuffles(count: int) -> str:
    return (
        f"Each effect was tested on all features at once by up to {count} permutations of its independent units "
        "within the design's blocks, or rotations for an effect within subjects, after weighting the units to equal "
        "variance. The statistic joined two scores, the moderated variance explained summed over features and the sum "
        "of their likelihood ratios, with p = (b + 1)/(B + 1) [@permutation] and Holm's adjustment over the factors "
        "and over the interactions."
    )
