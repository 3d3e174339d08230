"""What every kind of test returns."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from metabostat.core.arrays import Array
from metabostat.featurewise.models.fits import TTests

ROUTINGS = ("auto", "tree", "guarded-tree")
"""The values of `test` that choose a test for each feature."""
MODERATED = "moderated"


@dataclass(frozen=True)
class Tested:
    """One test of the groups for each feature.

    Attributes:
        test: Its name.
        heights: Groups × features: how high each group lies by that test's own measure, from any origin.
        spread_guarded: Whether the table's typical ratio of the groups' variances was allowed for.
        details: Further columns, where the full table was asked for.
        difference: With two groups, the case's mean less the reference's, likewise.
    """

    test: Array
    statistic: Array
    p: Array
    heights: Array
    spread_guarded: bool = False
    details: dict[str, Array] = field(default_factory=dict)
    difference: TTests | None = None


class Tests(Protocol):
    """Tests of one table of observations × features, which has done once whatever does not read labels."""

    def run(self, classes: Array, family: Array, *, full: bool) -> Tested:
        """Test the features at the positions `family`, given a code (0, 1, ...) per observation."""


def standardised(difference: Array, sd: Array, df: Array, n_effective: Array) -> dict[str, Array]:
    """Hedges' g, and the columns that its interval and power follow from."""
    g = np.where(sd > 0, difference / sd * (1 - 3 / (4 * df - 1)), np.nan)
    return {"hedges_g": g, "n_effective": n_effective, "df_residual": df}
