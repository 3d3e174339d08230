"""Search a study for its subjects, and then for the cages or litters that hold them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from metabostat.core.aligning import columns_of, rows_of
from metabostat.core.arrays import Array, first_rows
from metabostat.core.decisions import design as decide
from metabostat.core.decisions.decision import Decision
from metabostat.core.decisions.design import SAMPLE_IDS
from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import as_factor, level_texts, require_column
from metabostat.core.study import Study
from metabostat.design import repeats
from metabostat.design.groupings import Groupings
from metabostat.design.nuisance import Nuisance, names_a_quantity
from metabostat.design.repeats import IntraclassCorrelation

Subject = str | Sequence[str] | bool | None
"""A column; None to look for evident repeats; False for none; or exactly these columns, as in ["cage", "animal"]."""

_MOST_MOVES = 2
"""A label that turns up in more cages than this may be a number that starts afresh in each."""


class SubjectSearch:
    """The search for subjects, and then for clusters of them. It notes what it decides."""

    def __init__(self, study: Study, terms: Nuisance, nuisance: Nuisance) -> None:
        self.study, self.terms, self.nuisance = study, terms, nuisance
        self.cells = terms.cells
        self.whole_sheet = rows_of(study.samples, terms.ids)
        spoken_for = {*terms.by_name, *nuisance.names, *study.batches, study.run_order}
        self.sheet = columns_of(
            self.whole_sheet, [name not in spoken_for for name in self.whole_sheet.columns.tolist()]
        )
        self.asked = {name: self.whole_sheet[name] for name in terms.by_name if name in self.whole_sheet}
        self.decisions: list[Decision] = []

    @property
    def outcome(self) -> pd.DataFrame:
        return self.terms.columns

    @cached_property
    def values(self) -> pd.DataFrame:
        return self.study.subset(self.outcome.index).observed.sort_index(axis=1)

    @cached_property
    def known(self) -> Nuisance:
        """What the analysis models already: the cells of its factors, its quantities and the nuisance."""
        cells = pd.DataFrame({"(cell)": self.cells}, self.outcome.index, dtype="category")
        return Nuisance.of(cells.join(self.outcome.select_dtypes("floating"))).joined(self.nuisance)

    @cached_property
    def correlation(self) -> IntraclassCorrelation:
        return IntraclassCorrelation(self.values.to_numpy(), self.known.fixed_effects(), self.cells)

    def _correlation_of_means(self, codes: Array, cells: Array, *factors: Array) -> IntraclassCorrelation:
        """Among the means of the rows of each code, whose `cells` and further `factors` are given one for each code."""
        model = self.known.fixed_effects_of_means(codes, *factors)
        return IntraclassCorrelation(self.values.groupby(codes).mean().to_numpy(), model, cells)

    def subjects_and_clusters(self, subject: Subject) -> tuple[pd.Series | None, pd.Series | None]:
        if subject is False:
            return None, None
        if isinstance(subject, list | tuple):
            return self._exactly(subject)
        subjects = self._evident_subjects() if subject is None else self._told_apart_by_cage(self._declared(subject))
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
        labels = level_texts(column)
        if (blank := labels.isna() | (labels == "")).any():
            raise InputError(
                f'The samples {listed(labels.index[blank])} have no value in the subject column "{name}". '
                "Fill it in, or exclude them."
            )
        return labels.astype(object)

    def _evident_subjects(self) -> pd.Series | None:
        found = repeats.named_grouping(self.sheet, repeats.SUBJECT_NAMES, self.cells)
        found = self._alike_rows() if found is None else self._told_apart_by_group(self._told_apart_by_cage(found))
        wording = decide.subjects_found
        if found is None:
            found, wording = self._groupings.labelled_subjects(), decide.subjects_labelled
        if found is not None and not found.is_unique:
            self.decisions.append(wording(str(found.name), len(found), found.nunique()))
        return found

    @cached_property
    def _groupings(self) -> Groupings:
        clusters = repeats.columns_named(self.sheet, repeats.CLUSTER_NAMES)
        others = columns_of(self.sheet, [name not in clusters for name in self.sheet.columns.tolist()])
        return Groupings(others, self.terms, self.asked, from_names=True)

    def _alike_rows(self) -> pd.Series | None:
        """The grouping whose rows are most alike. IDs such as S01_visit1_2 are followed up to their subject."""
        candidates = self._groupings.like_repeats()
        if not candidates:
            return None
        found = _most_alike(candidates, self.correlation, factors=self._groupings.words)
        while found is not None:
            codes = pd.factorize(found)[0]
            first = first_rows(codes)
            coarser = [
                each
                for each in candidates
                if each.name in (SAMPLE_IDS, found.name)
                and each.nunique() < len(first)
                and repeats.is_nested(codes, each)
            ]
            if (
                not coarser
                or (above := _most_alike(coarser, self._correlation_of_means(codes, self.cells[first]), first)) is None
            ):
                break
            found = above
        return found

    def _told_apart_by_cage(self, subjects: pd.Series) -> pd.Series:
        """Mouse 1 of every cage is a mouse of its own, unless these are evidently alike, as one that was moved is."""
        for name in repeats.columns_named(self.sheet, repeats.CLUSTER_NAMES):
            codes, cages = pd.factorize(subjects)[0], pd.factorize(repeats.as_labels(self.sheet[name]))[0]
            if repeats.mostly_spans(cages, codes) and repeats.per_cell(cages, codes).max() > _MOST_MOVES:
                correlation, of_means = self.correlation.across(codes, cages)
                if not correlation.evident(of_means):
                    subjects = self._numbered_afresh(subjects, cages, name)
        return subjects

    def _told_apart_by_group(self, subjects: pd.Series) -> pd.Series:
        """Mouse 1 of every group is one mouse, unless these are clearly unlike."""
        names_animals = repeats.columns_named(subjects.to_frame(), repeats.ANIMAL_NAMES)
        if not (names_animals and repeats.numbered_in_turn(subjects)):
            return subjects
        for name, column in self.outcome.select_dtypes(exclude="floating").items():
            codes, groups = pd.factorize(subjects)[0], pd.factorize(column)[0]
            if repeats.mostly_spans(groups, codes) and not names_a_quantity(name):
                correlation, of_means = self.correlation.across(codes, groups)
                if correlation.rules_out(of_means):
                    subjects = self._numbered_afresh(subjects, groups, name)
        return subjects

    def _numbered_afresh(self, subjects: pd.Series, parts: Array, name: object) -> pd.Series:
        self.decisions.append(decide.subjects_nested(str(subjects.name), str(name)))
        return repeats.within(subjects, parts)

    def _evident_clusters(self, subjects: pd.Series | None, *, declared: bool) -> pd.Series | None:
        if self.sheet.empty or (subjects is None and not repeats.columns_named(self.sheet, repeats.CLUSTER_NAMES)):
            return None
        codes = np.arange(len(self.sheet)) if subjects is None else pd.factorize(subjects)[0]
        first = first_rows(codes)
        between = self.outcome.loc[:, [repeats.is_nested(codes, column) for _, column in self.outcome.items()]]
        if between.empty and not self.outcome.empty:
            return None
        sheet = self.sheet.loc[:, [repeats.is_nested(codes, column) for _, column in self.sheet.items()]].iloc[first]
        terms = Nuisance.of(between.iloc[first])
        cells = terms.cells
        found = repeats.named_grouping(sheet, repeats.CLUSTER_NAMES, cells)
        if found is None and subjects is not None:
            asked = {name: column.iloc[first] for name, column in self.asked.items()}
            candidates = Groupings(sheet, terms, asked, from_names=False).like_repeats()
            nested = [each for each in candidates if not repeats.mostly_spans(cells, pd.factorize(each)[0])]
            if nested:
                found = _most_alike(nested, self._correlation_of_means(codes, cells))
        if found is None:
            return None
        if repeats.mostly_spans(cells, blocks := pd.factorize(found)[0]):
            # Cages 1 to 4 of each group look like four blocks, but their animals stay alike once blocks are taken out.
            apart = repeats.within(found, cells)
            if self._correlation_of_means(codes, cells, blocks).evident(pd.factorize(apart)[0]):
                found = apart
        clusters = pd.Series(found.to_numpy()[codes], self.sheet.index, name=found.name)
        without = f'["{subjects.name}"]' if declared and subjects is not None else "False"
        levels = (pd.factorize(column)[0][first] for _, column in between.items())
        if not between.empty and all(repeats.mostly_spans(each, pd.factorize(found)[0]) for each in levels):
            self.nuisance = self.nuisance.joined(Nuisance.of(as_factor(clusters).to_frame()))
            self.decisions.append(decide.clusters_adjusted(str(found.name), found.nunique(), without))
            return None
        self.decisions.append(decide.clusters_found(str(found.name), len(found), found.nunique(), without))
        return clusters


def _most_alike(
    candidates: list[pd.Series],
    correlation: IntraclassCorrelation,
    rows: Array | slice = slice(None),
    factors: Sequence[Array] = (),
) -> pd.Series | None:
    """The grouping whose `rows` are most alike, if any is evident beyond each of `factors`."""
    correlations = [correlation.evident(pd.factorize(labels.iloc[rows])[0], factors) for labels in candidates]
    return candidates[int(np.argmax(correlations))] if max(correlations) > 0 else None
