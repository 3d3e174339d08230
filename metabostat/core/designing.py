"""Work out the design of an analysis from the study and the user's arguments."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from metabostat.core import repeats
from metabostat.core.arrays import Array
from metabostat.core.design import Design
from metabostat.core.errors import InputError, listed
from metabostat.core.nuisance import Nuisance, as_factor, find_nuisance
from metabostat.core.sheet import as_names, level_text, require_column
from metabostat.core.splits import linked_codes, spans_levels
from metabostat.core.study import Study

Subject = str | Sequence[str] | bool | None
"""A column; None to look for evident repeats; False for none; or exactly these columns, as in ["cage", "animal"]."""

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
    search, about_batches = _Search(study, outcome, nuisance), []
    if nuisance.batch is not None and nuisance.batch not in covariates:
        about_batches.append(
            f'The {nuisance.columns[nuisance.batch].nunique()} batches in "{nuisance.batch}" were adjusted for; '
            "Recipe(adjust_batch=False) undoes this."
        )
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


def outcome_numbers(column: pd.Series) -> Array:
    """A quantity as one standardised column, or a factor as indicators of its levels after the first."""
    if pd.api.types.is_float_dtype(column):
        return ((column - column.mean()) / (column.std() or 1)).to_numpy()[:, None]
    return pd.get_dummies(as_factor(column), drop_first=True).to_numpy(dtype=float)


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


class _Search:
    """The search for subjects, and then for clusters of them. It notes what it decides."""

    def __init__(self, study: Study, outcome: pd.DataFrame, nuisance: Nuisance) -> None:
        self.study, self.outcome, self.nuisance = study, outcome, nuisance
        self.whole_sheet = study.samples.loc[outcome.index]
        spoken_for = [*outcome.columns, *nuisance.names, study.batch, study.run_order]
        self.sheet = self.whole_sheet.drop(columns=spoken_for, errors="ignore")
        self.cells = self._cells(outcome)
        self.decisions: list[str] = []

    @staticmethod
    def _cells(outcome: pd.DataFrame) -> Array:
        """A code per row for its levels of the outcome's factors."""
        cells = np.zeros(len(outcome), dtype=int)
        for _, column in outcome.select_dtypes(exclude="floating").items():
            cells = pd.factorize(cells * len(cells) + pd.factorize(column)[0])[0]
        return cells

    @cached_property
    def values(self) -> pd.DataFrame:
        return self.study.subset(self.outcome.index).observed.sort_index(axis=1)

    @cached_property
    def known(self) -> Array:
        """What the analysis models already, as numbers."""
        quantities = [outcome_numbers(column) for _, column in self.outcome.select_dtypes("floating").items()]
        nuisance = [] if self.nuisance.matrix is None else [self.nuisance.matrix]
        return np.column_stack([np.eye(self.cells.max() + 1)[self.cells], *quantities, *nuisance])

    def subjects_and_clusters(self, subject: Subject) -> tuple[pd.Series | None, pd.Series | None]:
        if subject is False:
            return None, None
        if isinstance(subject, list | tuple):
            return self._exactly(subject)
        subjects = self._evident_subjects() if subject is None else self._declared(subject)
        return subjects, self._evident_clusters(subjects, declared=subject is not None)

    def _exactly(self, names: Sequence[str]) -> tuple[pd.Series, pd.Series | None]:
        if len(names) not in (1, 2):
            raise InputError(f'subject takes one column, or two as in ["cage", "animal"]; got {names!r}.')
        if len(names) == 1:
            return self._declared(names[0]), None
        clusters, subjects = self._declared(names[0]), self._declared(names[1])
        return (clusters + " / " + subjects).rename(subjects.name), clusters

    def _declared(self, name: object) -> pd.Series:
        column = require_column(self.whole_sheet, name, "subject")
        labels = column.astype(object).map(level_text, na_action="ignore")
        if (blank := labels.isna() | (labels == "")).any():
            raise InputError(
                f'The samples {listed(labels.index[blank])} have no value in the subject column "{name}". '
                "Fill it in, or exclude them."
            )
        return labels.astype(object)

    def _evident_subjects(self) -> pd.Series | None:
        found = repeats.named_grouping(self.sheet, repeats.SUBJECT_NAMES, self.cells)
        if found is None:
            others = self.sheet.drop(columns=repeats.columns_named(self.sheet, repeats.CLUSTER_NAMES))
            candidates = repeats.candidate_groupings(others, self.cells, from_ids=True)
            found = _most_alike(candidates, self.values, self.known, self.cells) if candidates else None
        if found is not None:
            source = found.name if found.name == repeats.SAMPLE_IDS else f'"{found.name}"'
            self.decisions.append(
                f"By {source}, the {len(found)} samples are repeats of {found.nunique()} subjects, and these were "
                "the unit of every test and split; subject=False undoes this."
            )
        return found

    def _evident_clusters(self, subjects: pd.Series | None, *, declared: bool) -> pd.Series | None:
        if self.sheet.empty:
            return None
        codes = np.arange(len(self.sheet)) if subjects is None else pd.factorize(subjects)[0]
        first = np.unique(codes, return_index=True)[1]
        between = self.outcome.loc[:, [_constant_within(column, codes) for _, column in self.outcome.items()]]
        if between.empty:
            return None
        sheet = self.sheet.loc[:, [_constant_within(column, codes) for _, column in self.sheet.items()]].iloc[first]
        cells = self._cells(between)[first]
        found = repeats.named_grouping(sheet, repeats.CLUSTER_NAMES, cells)
        if found is None and subjects is not None:
            candidates = repeats.candidate_groupings(sheet, cells, from_ids=False)
            nested = [each for each in candidates if not repeats.mostly_spans(cells, pd.factorize(each)[0])]
            if nested:
                means = [pd.DataFrame(table).groupby(codes).mean() for table in (self.values, self.known)]
                found = _most_alike(nested, means[0], means[1].to_numpy(), cells)
        if found is None:
            return None
        clusters = pd.Series(found.to_numpy()[codes], self.sheet.index, name=found.name)
        undo = f'subject=["{subjects.name}"]' if declared and subjects is not None else "subject=False"
        levels = (pd.factorize(column)[0][first] for _, column in between.items())
        if all(repeats.mostly_spans(each, pd.factorize(found)[0]) for each in levels):
            self.nuisance = replace(self.nuisance, columns=self.nuisance.columns.join(as_factor(clusters)))
            self.decisions.append(
                f'The {found.nunique()} values of "{found.name}" were adjusted for; {undo} undoes this.'
            )
            return None
        self.decisions.append(
            f'The {len(found)} subjects share {found.nunique()} values of "{found.name}", and these were the unit of '
            f"every test and split; {undo} undoes this."
        )
        return clusters


def _constant_within(column: pd.Series, codes: Array) -> bool:
    return not spans_levels(pd.factorize(column)[0], codes).any()


def _most_alike(candidates: list[pd.Series], values: pd.DataFrame, known: Array, cells: Array) -> pd.Series | None:
    """The grouping whose rows are most alike, if any is evident."""
    likeness = repeats.Likeness(values.to_numpy(), known, cells)
    correlations = [likeness.evident(pd.factorize(labels)[0]) for labels in candidates]
    return candidates[int(np.argmax(correlations))] if max(correlations) > 0 else None
