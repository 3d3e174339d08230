"""Restricted permutations: which labels are exchangeable under the null hypothesis.

Winkler et al. 2015, NeuroImage 123:253 (multi-level block permutation).
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import gammaln

from metabostat.core.arrays import Array, first_rows
from metabostat.design.splits import spans_levels

_LARGEST_LOG = 690.0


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
        visits = self._visits
        donors = _permute_within(visits.pools, count, rng)
        if np.array_equal(visits.of_row, np.arange(len(visits.starts))):  # every row is a replicate
            return donors
        place_in_replicate = np.arange(len(visits.replicate)) - visits.starts[visits.replicate]
        drawn = visits.starts[donors[:, visits.replicate]] + place_in_replicate
        if len(visits.replicate) > len(visits.starts):
            drawn = np.take_along_axis(drawn, _permute_within(visits.replicate, count, rng), axis=1)
        return visits.first_row[drawn][:, visits.of_row]

    @property
    def n_arrangements(self) -> float:
        """How many distinct labellings can be drawn, capped at 1e300."""
        return float(np.round(np.exp(min(self._log_arrangements, _LARGEST_LOG))))

    @property
    def smallest_p(self) -> float:
        """The smallest p of a test that does not care which group is which."""
        first = first_rows(self.replicates)
        has_one_label = ~spans_levels(self.codes, self.replicates)
        group_sizes = np.bincount(self.codes[first][has_one_label], minlength=self.codes.max() + 1)
        # Swapping the names of groups of equal size gives an arrangement with the same statistic.
        log_renamings = _log_factorials(np.unique(group_sizes, return_counts=True)[1])
        unrestricted = replace(self, blocks=np.zeros_like(self.codes))
        n_distinct = np.round(np.exp(min(unrestricted._log_arrangements - log_renamings, _LARGEST_LOG)), 6)
        return min(1.0, 1 / min(float(n_distinct), self.n_arrangements))

    @cached_property
    def _visits(self) -> "_Visits":
        return _Visits(self.codes, self.replicates, self.blocks)

    @cached_property
    def _log_arrangements(self) -> float:
        visits = self._visits
        labels = tuple(pd.factorize(self.codes)[0][visits.first_row].tolist())
        by_replicate = [labels[start:end] for start, end in pairwise([*visits.starts.tolist(), len(labels)])]
        alike = Counter(zip(visits.pools.tolist(), by_replicate, strict=True))
        orders = _log_factorials(Counter(visits.pools.tolist()).values()) + _log_factorials(map(len, by_replicate))
        return orders - _log_factorials(alike.values())


class _Visits:
    """The visits in order of replicate, and the pool of replicates with which each may swap."""

    def __init__(self, codes: Array, replicates: Array, blocks: Array) -> None:
        replicates = pd.factorize(replicates)[0]
        keys = replicates * len(replicates) + pd.factorize(codes)[0]
        _, self.first_row, self.of_row = np.unique(keys, return_index=True, return_inverse=True)
        self.replicate = replicates[self.first_row]
        _, self.starts, n_visits = np.unique(self.replicate, return_index=True, return_counts=True)
        self.pools = blocks[self.first_row[self.starts]] * n_visits.max() + n_visits - 1


def _permute_within(blocks: Array, count: int, rng: np.random.Generator) -> Array:
    keys = rng.random((count, len(blocks)))
    keys += blocks
    return keys.argsort(axis=1).take(np.argsort(np.argsort(blocks, kind="stable")), axis=1)


def _log_factorials(sizes: Iterable[int]) -> float:
    return float(gammaln(np.fromiter(sizes, float) + 1).sum())


def permutation_p(observed: Array, shuffled: Array, tie: float = 1e-9) -> Array:
    """(b + 1)/(B + 1), where b of the B shuffles, on the first axis, do as well as the real labels, to within `tie`."""
    return np.asarray(((shuffled >= observed - tie).sum(axis=0) + 1) / (len(shuffled) + 1))
