"""The battery inside a training fold, for a batch of shuffles."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.core.design import Design
from metabostat.univariate.battery import Battery
from metabostat.univariate.plan import Options


class Screen:
    """Tests every feature for a batch of labellings. What does not read labels is done once.

    On all the rows it gives the p and q of `group_tests`, with two economies. With covariates, the group is adjusted
    for them once and not for each feature's own gaps. In place of a mixed model, mostly paired groups are compared
    within subjects, and others as if independent.

    Args:
        X: Rows × features, transformed, with gaps as NaN. Features that fail a filter belong here too.
        design: The design of these rows.
        classes: The real group of each row, as a code. It tells pairs from independent groups.
        n_classes: The number of groups, some of which these rows may lack.
        test: The battery's routing, or one test.
        guard_level: Whether hits must be told from a difference in the overall level.
        scale: The intensity scale of X.
        engine: "r" has R run the routed tests of two independent groups.
        blocks: In a merged study, the name of each feature's block.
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
        engine: str = "native",
        blocks: Array | None = None,
    ) -> None:
        options = Options(test, scale, guard_level, engine=engine, quick=True)
        self._battery = Battery(X, design, np.asarray(classes, dtype=int), n_classes, options, blocks)

    def run(self, labellings: Array, families: Array) -> tuple[Array, Array]:
        """p and q, labellings × features. `families` masks what each labelling tests; the rest are NaN."""
        p, q = np.full((2, *families.shape), np.nan)
        for position, labelling in enumerate(np.asarray(labellings, dtype=int)):
            classes, family = self._battery.classes_of(labelling), np.flatnonzero(families[position])
            if len(family) and classes.any():
                found = self._battery.run(classes, family)
                p[position, family], q[position, family] = found.p, found.q(found.p)
        return p, q
