"""Which samples are compared with which."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import level_text, level_texts, require_column
from metabostat.core.study import Study, require_study

_MOST_NUMBERED_GROUPS = 20
_MOST_WITH_A_STRAY = 8
"""The same, where some number occurs only once."""


@dataclass(frozen=True)
class Groups:
    """The groups of a comparison.

    Attributes:
        column: The sample-sheet column that holds them.
        levels: Their names, the reference first. Pooled groups have one name, such as "benign + healthy".
        labels: The group of each sample that takes part, in order of sample ID.
        left_out: Why each other biological sample takes no part.
    """

    column: str
    levels: tuple[str, ...]
    labels: pd.Series
    left_out: pd.Series

    @property
    def reference(self) -> str:
        return self.levels[0]

    @property
    def case(self) -> str:
        return self.levels[-1]

    @cached_property
    def codes(self) -> pd.Series:
        """Each sample's position in `levels`: with two groups, 1 for the case."""
        return pd.Series(pd.Index(self.levels).get_indexer(self.labels), self.labels.index, int, self.labels.name)


def text_column(study: Study, name: str, purpose: str) -> pd.Series:
    """A sheet column as text, for the biological samples that have a value, in order of sample ID."""
    column = require_column(study.samples, name, purpose)
    texts = level_texts(column[(study.roles.to_numpy() == "sample") & column.notna().to_numpy()]).astype(str)
    return texts[(texts != "").to_numpy()].sort_index()


def find_groups(
    study: Study, group: str, reference: object = None, case: object = None, *, allow_many: bool = False
) -> Groups:
    """Resolve a comparison. The reference defaults to the first level in sorted (or category) order.

    A list of levels, as `reference` or as `case`, is pooled into one group.
    """
    require_study(study)
    labels = text_column(study, group, "group")
    found = _ordered_levels(study.samples[group], labels)
    if len(found) > 2 and (reference is None or case is None):
        _refuse_quantity(study.samples[group], labels)
    sides = _named_levels(found, group, reference, case)
    if pooled := {level: " + ".join(side) for side in sides for level in side if len(side) > 1}:
        labels, found = labels.replace(pooled), list(dict.fromkeys(pooled.get(level, level) for level in found))
    first, last = (" + ".join(side) or None for side in sides)
    levels = _choose_levels(found, group, first, last, allow_many)
    left_out = _left_out(study, labels, levels)
    if len(levels) < len(found):
        labels = labels[labels.isin(levels)]
    for level in levels:
        if len(members := labels.index[(labels == level).to_numpy()]) < 2:
            raise InputError(
                f'Group "{level}" of "{group}" has one sample ({listed(members)}); a comparison needs at '
                "least two. Check its label, or name two other groups with reference= and case=."
            )
    return Groups(group, levels, labels, left_out)


def _left_out(study: Study, labels: pd.Series, levels: tuple[str, ...]) -> pd.Series:
    labels = labels.reindex(study.roles.index[study.roles.to_numpy() == "sample"].sort_values())
    others = labels[~labels.isin(levels).to_numpy()]
    reasons = [f"no {labels.name} label" if pd.isna(label) else f'{labels.name} is "{label}"' for label in others]
    return pd.Series(reasons, others.index.rename(None), dtype=object)


def _ordered_levels(column: pd.Series, labels: pd.Series) -> list[str]:
    present = set(labels.unique())
    if isinstance(column.dtype, pd.CategoricalDtype) or pd.api.types.is_numeric_dtype(column):
        in_order = map(level_text, column.drop_duplicates().sort_values().dropna().tolist())
        return [level for level in in_order if level in present]
    return sorted(present)


def _as_level(given: object, levels: list[str]) -> str:
    """The level that a user means. A column of numbers has lost the spelling of "1.0" or "0.50"."""
    text = level_text(given)
    number = level_text(pd.to_numeric(text, errors="coerce"))
    return number if text not in levels and number in levels else text


def _refuse_quantity(column: pd.Series, labels: pd.Series) -> None:
    if isinstance(column.dtype, pd.CategoricalDtype) or pd.to_numeric(labels, errors="coerce").isna().any():
        return
    sizes = labels.value_counts()
    most = _MOST_WITH_A_STRAY if (sizes == 1).any() else _MOST_NUMBERED_GROUPS
    if len(sizes) > most or sizes.median() == 1:
        raise InputError(
            f'"{column.name}" is a quantity, with {len(sizes)} different values in {len(labels)} samples, and not a '
            f'set of groups. Give it to compare_methods as outcome="{column.name}" (--outcome on the command line), '
            "or to fit_features as a term. If the numbers do name groups, make the column a pandas category."
        )


def _named_levels(levels: list[str], group: str, reference: object, case: object) -> tuple[list[str], list[str]]:
    """The levels that make up the reference and the case, in the column's order; none for a side left open."""
    if len(levels) < 2:
        found = f"only the group {listed(levels)}" if levels else "no labels"
        raise InputError(
            f'"{group}" has {found} among the biological samples; a comparison needs two groups. '
            "If a group was taken for QCs or blanks, read the study with qc=[] or blanks=[]."
        )
    first, last = _side("reference", reference, levels, group), _side("case", case, levels, group)
    if shared := [level for level in first if level in last]:
        raise InputError(f"The reference and the case are both {listed(shared)}. Name two different groups.")
    if len(levels) in (len(first), len(last)):
        raise InputError(f'Pooling every group of "{group}" ({listed(levels)}) leaves none to compare with.')
    return first, last


def _side(name: str, given: object, levels: list[str], group: str) -> list[str]:
    if given is None:
        return []
    wanted = [_as_level(each, levels) for each in pd.Series(list(given) if isinstance(given, set) else given)]
    if not wanted:
        raise InputError(f'The {name} is an empty list. Name one or more groups of "{group}": {listed(levels)}.')
    if unknown := [level for level in wanted if level not in levels]:
        raise InputError(f'The {name} "{unknown[0]}" is not a group of "{group}", which has {listed(levels)}.')
    return [level for level in levels if level in wanted]


def _choose_levels(
    levels: list[str], group: str, first: str | None, last: str | None, allow_many: bool
) -> tuple[str, ...]:
    if first is not None and last is not None:
        return first, last
    if len(levels) > 2 and (last is not None or not allow_many):
        raise InputError(
            f'"{group}" has {len(levels)} groups ({listed(levels)}). Name the pair to compare with '
            "reference= and case= (--reference and --case on the command line). A list of groups is pooled."
        )
    return tuple(sorted(levels, key=lambda level: (level != first, level == last)))
