"""Work out the design of an analysis from the study and the user's arguments."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from metabostat.core.decisions.design import batches_adjusted
from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import as_names
from metabostat.core.study import Study
from metabostat.design.design import Design
from metabostat.design.nuisance import Nuisance, find_nuisance
from metabostat.design.searching import Search
from metabostat.design.searching import Subject as Subject
from metabostat.design.searching import outcome_numbers as outcome_numbers
from metabostat.design.splits import linked_codes

COPIES_FROM = 20
"""Identical rows are one subject only in a table this wide: a test of a few features must give what R gives."""


def find_design(
    study: Study,
    outcome: pd.DataFrame,
    subject: Subject = None,
    covariates: str | Sequence[str] | None = (),
    *,
    adjust_batch: bool = True,
) -> Design:
    """The design of the samples in the rows of `outcome`, which are in order of ID.

    Args:
        study: The study that holds them.
        outcome: What is being asked about: a float column for each quantity, and any other type for each factor.
        subject: See `Subject`.
        covariates: Columns to adjust for.
        adjust_batch: Whether the study's batch column is a nuisance too.

    Raises:
        InputError: If a column is unusable, or the outcome cannot be told from the nuisance.
    """
    covariates, sheet = as_names(covariates), study.samples.loc[outcome.index]
    if asked := [name for name in covariates if name in outcome]:
        raise InputError(f"{listed(asked)} is what the analysis asks about, so it cannot be a covariate too.")
    nuisance = find_nuisance(sheet, covariates, None if study.batch in outcome else study.batch, adjust_batch)
    search, about_batches = Search(study, outcome, nuisance), []
    if nuisance.batch is not None and nuisance.batch not in covariates:
        about_batches.append(batches_adjusted(nuisance.batch, nuisance.columns[nuisance.batch].nunique()))
    subjects, clusters = search.subjects_and_clusters(subject)
    _require_separable(outcome, search.nuisance)

    copies = pd.factorize(study.copies[outcome.index])[0]
    twins = copies if study.intensities.shape[1] >= COPIES_FROM else np.arange(len(copies))
    design = Design.of_rows(outcome.index, twins, None if subjects is None else subjects.to_numpy(), search.cells)
    cluster_codes = design.subjects if clusters is None else linked_codes(design.subjects, clusters.to_numpy())
    return replace(
        design,
        clusters=cluster_codes,
        units=linked_codes(cluster_codes, copies),
        nuisance=search.nuisance,
        subject_labels=subjects,
        cluster_labels=clusters,
        about_batches=tuple(about_batches),
        about_repeats=tuple(search.decisions),
    )


def _require_separable(outcome: pd.DataFrame, nuisance: Nuisance) -> None:
    if nuisance.matrix is None:
        return
    adjusted = np.column_stack([np.ones(len(outcome)), nuisance.matrix])
    adjusted_rank = np.linalg.matrix_rank(adjusted)
    for name, column in outcome.items():
        numbers = outcome_numbers(column)
        rank = np.linalg.matrix_rank(np.column_stack([adjusted, numbers]))
        if rank == adjusted_rank + numbers.shape[1] and rank < len(outcome):
            continue
        if nuisance.names == [nuisance.batch]:
            raise InputError(
                f'"{name}" is fully confounded with the batch "{nuisance.batch}", so no analysis can tell their '
                "effects apart. If that column holds no batches, read the study with batch=False."
            )
        raise InputError(
            f'"{name}" is fully confounded with the covariates {listed(nuisance.names)}, so their effects cannot be '
            "told apart. Leave out the covariate that determines it."
        )
