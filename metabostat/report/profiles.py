"""Each feature's values beside the outcome: what a box plot, a heat map and a clicked marker show."""

from dataclasses import dataclass
from functools import cached_property, singledispatch

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError
from metabostat.core.names import display_names
from metabostat.core.sheet import require_column
from metabostat.core.study import Study
from metabostat.report.evidence import Evidence
from metabostat.report.wording import as_levels

_MOST_LEVELS = 12


@dataclass(frozen=True)
class Profiles:
    """The values of a result's features, and what to show them against.

    Attributes:
        values: Samples × features, with gaps. The best supported feature is first.
        against: A value per sample, named after its column. Numbers give a scatter, and anything else a box per
            level, in the order of its categories.
        scale: The intensity scale of `values`.
        features: The study's feature sheet.
        within: Samples × other factors, whose combinations each get a cluster of boxes.
        remarks: A few words on each feature for a figure's title, such as "q = 0.003".
    """

    values: pd.DataFrame
    against: pd.Series
    scale: str
    features: pd.DataFrame
    within: pd.DataFrame | None = None
    remarks: pd.Series | None = None

    @staticmethod
    def ranked_by(
        evidence: Evidence,
        values: pd.DataFrame,
        against: pd.Series,
        scale: str,
        features: pd.DataFrame,
        within: pd.DataFrame | None = None,
    ) -> "Profiles":
        """In the order of one term's tests, each with its q."""
        q = evidence.rows["q"]
        term = "" if evidence.term == against.name and within is None else f"{evidence.term}: "
        remarks = pd.Series([f"{term}q = {value:.2g}" for value in q.tolist()], q.index, dtype=object)
        ranked = q.index.append(values.columns).unique().intersection(values.columns, sort=False)
        return Profiles(values[ranked], against, scale, features, within, remarks)

    @property
    def is_quantity(self) -> bool:
        """Whether the values stand against numbers."""
        return self.against.dtype.kind in "fiu"

    @cached_property
    def outcome(self) -> pd.Series:
        """`against` in the order of the rows, as numbers or as categories."""
        column = self.against if self.is_quantity else as_levels(self.against)
        return column.reindex(self.values.index)

    @cached_property
    def clusters(self) -> pd.DataFrame:
        """`within` in the order of the rows, as categories. It may have no column."""
        levels = {name: as_levels(column) for name, column in pd.DataFrame(self.within).items()}
        return pd.DataFrame(levels).reindex(self.values.index)

    @cached_property
    def names(self) -> pd.Series:
        """What a reader calls each feature of the study."""
        return display_names(self.features)


@singledispatch
def profiles_of(result: object, factor: str | None = None) -> Profiles:
    """The profiles of a result, against `factor` if it has several.

    Registering a kind of result gives it `ms.plot.box_plot` and `ms.plot.heat_map`.
    """
    raise InputError(
        f"This figure needs the values of the samples, which a {type(result).__name__} does not hold. "
        "Give it a Study, or the result of a workflow such as compare_methods."
    )


@profiles_of.register
def _as_given(result: Profiles, factor: str | None = None) -> Profiles:
    return result


@profiles_of.register
def _of_study(result: Study, factor: str | None = None) -> Profiles:
    values = result.observed[result.roles == "sample"]
    spread = pd.DataFrame(np.log(values.where(values > 0)) if result.intensity_scale == "raw" else values).std()
    ranked = spread.where(values.count() >= len(values) / 2).sort_values(ascending=False, kind="stable").index
    return Profiles(values[ranked], sheet_column(result, factor, values.index), result.intensity_scale, result.features)


def sheet_column(study: Study, name: str | None, samples: pd.Index) -> pd.Series:
    """A column of the sample sheet: as numbers if it has many, and else as levels. Without a name, one level."""
    if name is None:
        return pd.Series("Samples", samples)
    column = require_column(study.samples, name, "sample")[samples]
    if column.dtype.kind in "fiu" and column.nunique() > _MOST_LEVELS:
        return column
    levels = as_levels(column).cat.remove_unused_categories()
    return levels.cat.add_categories("not given").fillna("not given") if levels.hasnans else levels
