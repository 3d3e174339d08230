"""The Methods text of a designed experiment."""

import pandas as pd

from metabostat.models.structured.fitting import INNER_FOLDS, LEAVE_ONE_OUT_UP_TO
from metabostat.report.methods.preparation import SCALINGS, data_paragraph, in_fold_sentence
from metabostat.report.wording import series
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
    """The paragraphs, from the data to the tests."""
    return [f"{data_paragraph(result)} {in_fold_sentence(result)}", _model(result, codings), _tests(result)]


def _model(result: DesignResult, codings: pd.DataFrame | None) -> str:
    settings = result.settings
    factors = series(f'"{name}" ({row["kind"]}, {row["n_levels"]} levels)' for name, row in result.summary.iterrows())
    sentences = [
        f"The design had {len(result.cells)} cells, formed by {factors}.",
        f"Features were {SCALINGS[settings['scaling']]}, and modelled by the native engine's PLS with "
        f"{_CODINGS[settings['coding']]} [@structured].",
    ]
    if isinstance(settings["ordinal"], dict):
        spacings = (f'"{name}": {spacing}' for name, spacing in settings["ordinal"].items() if spacing)
        sentences.append(f"Ordinal levels were spaced as follows: {'; '.join(spacings)}.")
    if weights := settings["block_weights"]:
        sentences.append(f"Blocks were weighted: {series(f'{name} by {value:g}' for name, value in weights.items())}.")
    if settings["subject"]:
        sentences.append(f'The subjects in "{settings["subject"]}" were the units of all splits and tests.')
    sentences.append(
        f"Accuracy was estimated by double cross-validation over {len(result.splits)} splits, "
        f"{_SCHEMES[result.scheme]}. The number of components, at most {settings['max_components']}, was chosen by "
        f"{_inner_loop(result)} within each training set, where the presence filter, imputation and scaling "
        "were also refitted. A factor's VIP is the largest among its columns of Y, in the model of all samples."
    )
    if codings is not None:
        sentences.append(f"The codings {series(codings.columns)} were compared on the same splits.")
    return " ".join(sentences)


def _inner_loop(result: DesignResult) -> str:
    is_small = (~result.held_out).sum(axis=1) <= LEAVE_ONE_OUT_UP_TO
    loops = ("leave-one-out" if small else f"{INNER_FOLDS}-fold" for small in is_small.unique())
    return f"{' or '.join(loops)} cross-validation"


def _tests(result: DesignResult) -> str:
    count, seed = result.settings["n_permutations"], result.settings["random_state"]
    asca = f"The variation was partitioned by ASCA [@asca], with type {result.asca.ss_type_} sums of squares."
    seeded = "The run was not seeded." if seed is None else f"The random seed was {seed}."
    if not count:
        return f"No permutation test was run. {asca} {seeded}"
    return (
        f"Each factor was tested by {count} permutations within the levels of the others, each repeating the double "
        "cross-validation on a smaller number of splits, with p = (b + 1)/(B + 1) [@permutation] and Holm's adjustment "
        f"over the factors. {asca} Its effects were tested by {count} permutations of the residuals of the model "
        "without the effect [@freedman_lane], taking the larger p of the pseudo-F and of a statistic that allows for "
        f"unequal cell variances. Single features were tested by ANOVA with FDR control [@fdr]. {seeded}"
    )
