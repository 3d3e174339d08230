"""What every named test returns."""

from dataclasses import dataclass, field
from typing import Protocol

from metabostat.core.arrays import Array
from metabostat.featurewise.models.fits import TTests

TREE = "tree"
"""The routing of Bujak et al. (2016): Shapiro-Wilk's and Levene's tests choose each feature's test."""


@dataclass(frozen=True)
class Tested:
    """One test of the groups for each feature.

    Attributes:
        test: Its name.
        heights: Groups × features: how high each group lies by that test's own measure, from any origin.
        details: Further columns, where the full table was asked for.
        difference: With two groups, the case's mean less the reference's, likewise.
    """

    test: Array
    statistic: Array
    p: Array
    heights: Array
    details: dict[str, Array] = field(default_factory=dict)
    difference: TTests | None = None


class Tests(Protocol):
    """Tests of one table of observations × features, which has done once whatever does not read labels."""

    def run(self, classes: Array, family: Array, *, full: bool) -> Tested:
        """Test the features at the positions `family`, given a code (0, 1, ...) per observation."""
