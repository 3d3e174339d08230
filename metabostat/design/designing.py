"""Work out the design of an analysis from the study and the user's arguments."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from metabostat.core.aligning import private_copy, rows_of, values_of
from metabostat.core.blocks import block_names
from metabostat.core.decisions.design import batches_adjusted
from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import as_names
from metabostat.core.study import Study
from metabostat.design.design import Design
from metabostat.design.nuisance import Nuisance, as_terms, find_nuisance
from metabostat.design.splits import linked_codes
from metabostat.design.subjects import Subject as Subject
from metabostat.design.subjects import SubjectSearch
from metabostat.design.technical import add_drift, find_batches, finest_factors

COPIES_FROM = 20
"""Identical rows are one subject only in a table this wide: a test of a few features must give what R gives."""
_NAME_FEWER = "Use Recipe(adjust_batch=False), and name as covariates only those that matter"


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
        adjust_batch: Whether the study's batches, and a run order that no QCs corrected for, are nuisances too.

    Raises:
        InputError: If a column is unusable, or the outcome cannot be told from the nuisance.
    """
    covariates, sheet = as_names(covariates), private_copy(rows_of(study.samples, outcome.index))
    if asked := [name for name in covariates if name in outcome]:
        raise InputError(f"{listed(asked)} is what the analysis asks about, so it cannot be a covariate too.")
    terms, nuisance = as_terms(outcome), find_nuisance(sheet, covariates, study.batches)
    spoken_for = [*covariates, *(as_names(subject) if isinstance(subject, str | list | tuple) else ())]
    technical = {block: find_batches(study, block, terms, spoken_for) for block in _blocks(study) if adjust_batch}
    batches = _of_all_blocks(technical.values(), sheet.index)
    design = _with_subjects(study, terms, batches.joined(nuisance), subject)

    counts = {name: own.by_name[name].nunique() for own in technical.values() for name in own.batches}
    decisions = [batches_adjusted(name, count) for name, count in counts.items()]
    for block, own in technical.items():
        technical[block], about_drift = add_drift(study, block, terms, own, design)
        decisions += about_drift
    nuisance = _of_all_blocks(technical.values(), sheet.index).joined(design.nuisance)
    _require_separable(terms, nuisance)
    by_block = {block: own for block, own in technical.items() if block is not None}
    return replace(design, nuisance=nuisance, about_batches=tuple(dict.fromkeys(decisions)), technical=by_block)


def _with_subjects(study: Study, terms: Nuisance, nuisance: Nuisance, subject: Subject) -> Design:
    search, ids = SubjectSearch(study, terms, nuisance), terms.ids
    subjects, clusters = search.subjects_and_clusters(subject)
    copies = pd.factorize(values_of(study.copies, ids))[0]
    twins = copies if study.intensities.shape[1] >= COPIES_FROM else np.arange(len(copies))
    design = Design.of_rows(ids, twins, None if subjects is None else subjects.to_numpy(), terms.cells)
    cluster_codes = design.subjects if clusters is None else linked_codes(design.subjects, clusters.to_numpy())
    return replace(
        design,
        clusters=cluster_codes,
        units=linked_codes(cluster_codes, copies),
        nuisance=search.nuisance,
        subject_labels=subjects,
        cluster_labels=clusters,
        about_repeats=tuple(search.decisions),
    )


def _blocks(study: Study) -> list[str | None]:
    names = block_names(study.features)
    return [None] if names is None else sorted(names.unique())


def _of_all_blocks(technical: Iterable[Nuisance], ids: pd.Index) -> Nuisance:
    """The blocks' batches and run orders side by side, less the batches that finer ones determine."""
    joined = reduce(Nuisance.joined, technical, Nuisance(ids))
    return joined.without(set(joined.batches) - set(finest_factors(joined.factors))) if joined.batches else joined


def _require_separable(terms: Nuisance, nuisance: Nuisance) -> None:
    for name in terms.by_name if nuisance.names else ():
        term = terms.only(name)
        if _is_estimable(term, nuisance):
            continue
        for batch in nuisance.batches:
            if not _is_estimable(term, nuisance.only(batch)):
                raise InputError(
                    f'"{name}" is fully confounded with the batch "{batch}", so no analysis can tell their effects '
                    "apart. If that column holds no batches, rename it or read the study with batch=False. If its "
                    f'values are the replicates, as dishes of cells are, pass subject="{batch}".'
                )
        remedy = "Leave out the covariate that determines it" if nuisance.covariates else _NAME_FEWER
        raise InputError(
            f'"{name}" is fully confounded with the covariates {listed(nuisance.names)}, so their effects cannot be '
            f"told apart. {remedy}."
        )


def _is_estimable(term: Nuisance, nuisance: Nuisance) -> bool:
    """Whether the term keeps all its degrees of freedom beside the nuisance, and leaves some for the error."""
    df = term.factor_codes[0].max() if term.factors else int(np.ptp(term.quantities) > 0)
    rank = nuisance.joined(term).fixed_effects().rank
    return bool(rank == nuisance.fixed_effects().rank + df and rank < len(term.ids))
