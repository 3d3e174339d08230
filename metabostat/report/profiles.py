"""Each feature's values beside the outcome: what a box plot, a heat map and a clicked marker show."""

from dataclasses import dataclass
from functools import cached_property, singledispatch

import pandas as pd

from metabostat.core.errors import InputError
from metabostat.core.names import display_names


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

    @property
    def is_quantity(self) -> bool:
        """Whether the values stand against numbers."""
        return self.against.dtype.kind in "fiu"

    @cached_property
    def outcome(self) -> pd.Series:
        """`against` in the order of the rows, as numbers or as categories."""
        column = self.against if self.is_quantity else self.against.astype("category")
        return column.reindex(self.values.index)

    @cached_property
    def clusters(self) -> pd.DataFrame:
        """`within` in the order of the rows, as categories. It may have no column."""
        return pd.DataFrame(self.within).astype("category").reindex(self.values.index)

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
        "Give it the result of a workflow such as compare_methods."
    )


@profiles_of.register
def _as_given(result: Profiles, factor: str | None = None) -> Profiles:
    return result
