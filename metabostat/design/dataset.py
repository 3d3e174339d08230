"""Features, outcome and design together, in an order that does not depend on how they were given."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.outcome import Outcome
from metabostat.design.design import Design
from metabostat.design.null_scheme import NullScheme


@dataclass(frozen=True)
class Dataset:
    """A supervised problem with its rows in canonical order. It is built once per analysis.

    Attributes:
        X: Samples × features.
        names: The names of the features.
        labelled: Whether models should be given DataFrames.
    """

    X: Array
    names: pd.Index
    outcome: Outcome
    design: Design
    labelled: bool = True

    @property
    def ids(self) -> pd.Index:
        return self.design.ids

    @property
    def y(self) -> Array:
        return self.outcome.y

    @property
    def units(self) -> Array:
        return self.design.units

    @property
    def strata(self) -> Array | None:
        return self.outcome.strata(self.y)

    @cached_property
    def replicates(self) -> Array:
        """What a shuffle moves whole."""
        return self.design.replicates(self.outcome.codes)

    @cached_property
    def null_scheme(self) -> NullScheme:
        """How the outcome is shuffled."""
        return self.design.null_scheme(self.outcome.codes, self.outcome.numbers)

    @cached_property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.X).any())

    def take(self, rows: Array) -> "Dataset":
        """The problem of these rows, given as positions."""
        return replace(self, X=self.X[rows], outcome=self.outcome.take(rows), design=self.design.take(rows))

    def require_replicates(self) -> None:
        """Refuse a class, or a table, that cannot be on both sides of a split."""
        classes = self.outcome.classes
        parts = {"The table": np.ones(len(self.X), dtype=bool)}
        if classes is not None:
            parts = {f'The class "{name}"': self.y == code for code, name in enumerate(classes)}
        for what, rows in parts.items():
            if len(np.unique(self.units[rows])) < 2:
                raise InputError(
                    f"{what} has one sample or subject ({listed(self.ids[rows])}; identical rows count once). "
                    "Resampling needs at least two."
                )
