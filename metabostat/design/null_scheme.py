"""Restricted permutations: which labels are exchangeable under the null hypothesis.

Winkler et al. 2015, NeuroImage 123:253 (multi-level block permutation).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.design import splits


@dataclass(frozen=True)
class NullScheme:
    """The shuffles of one term's labels. `Design.null_scheme` makes it. Rows are in canonical order.

    The rows of a replicate that share a label are one visit. Replicates of one block with as many visits swap their
    labels whole, and the labels then move among each replicate's visits.

    Attributes:
        codes: An integer per row, equal for equal labels.
        replicates: A code per row for its subject or cluster.
        blocks: A code per row for the exchangeability block that its label may not leave.
    """

    codes: Array
    replicates: Array
    blocks: Array

    def within(self, strata: Array) -> "NullScheme":
        """The scheme whose labels also stay inside `strata`, such as folds: a code per row."""
        return replace(self, blocks=self.blocks * (strata.max() + 1) + strata)

    def take(self, rows: Array) -> "NullScheme":
        """The scheme of these rows, such as the first of each subject where a table holds the subjects' means."""
        return NullScheme(self.codes[rows], pd.factorize(self.replicates[rows])[0], self.blocks[rows])

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """`count` permutations, as rows of positions: `labels[permutation]` is one shuffle."""
        return splits.shuffles(self.codes, self.replicates, count, rng, self.blocks)

    @cached_property
    def n_arrangements(self) -> float:
        """How many distinct labellings can be drawn, capped at 1e300."""
        return splits.count_shuffles(self.codes, self.replicates, self.blocks)

    @property
    def smallest_p(self) -> float:
        """The smallest p of a test that does not care which group is which."""
        return max(1 / self.n_arrangements, splits.smallest_p(self.codes, self.replicates))
