"""The battery as the workflows use it: inside a training fold, and once on all the samples."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.core.design import Design
from metabostat.univariate.observations import Observations
from metabostat.univariate.tester import FeatureTester


class Screen:
    """Tests every feature for a batch of labellings. What does not read labels is done once.

    Args:
        X: Rows × features, transformed, with gaps as NaN.
        design: The design of these rows.
        classes: The real group of each row, as a code. It tells pairs from independent groups.
        n_classes: The number of groups, some of which these rows may lack.
        test: The battery's routing.
        guard_level: Whether hits must be told from a difference in the overall level.
        scale: The intensity scale of X.
    """

    def __init__(
        self,
        X: Array,
        design: Design,
        classes: Array,
        n_classes: int,
        test: str = "auto",
        *,
        guard_level: bool = False,
        scale: str = "log2",
    ) -> None:
        observations = Observations(design.replicates(classes), classes, n_classes, design.is_paired(classes))
        self._tester = FeatureTester(X, observations, None if observations.paired else design.nuisance.matrix, test)

    def run(self, labellings: Array, families: Array) -> tuple[Array, Array]:
        """p and q, labellings × features. `families` masks what each labelling tests; the rest are NaN."""
        p, q = np.full((2, *families.shape), np.nan)
        for position, classes in enumerate(labellings):
            if len(family := np.flatnonzero(families[position])):
                found = self._tester.run(classes, family)
                p[position, family], q[position, family] = found["p"], found["q"]
        return p, q
