"""Does a set of compounds change more than the rest, and more than it does under shuffled labels?

The members of a set correlate, so its mean score varies far more than that of as many independent compounds. Shuffles
measure that. Where compounds truly change, a set picked at random would catch some of them, and the spread of the real
scores measures that. A set's lead over the rest is divided by both together.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from metabostat.biology.shuffling import Scores
from metabostat.core.arrays import Array
from metabostat.core.splits import chunks

_VALUES_AT_ONCE = 2**22
_TIE = 1e-4


@dataclass(frozen=True)
class SetTests:
    """Each set's `score` and `p`; each compound's real `size`; and how many distinct shuffles there were."""

    score: Array
    p: Array
    size: Array
    n_shuffles: int


def judge_sets(batches: Iterable[Scores], members: csr_array) -> SetTests:
    """Test sets for a common shift, where scores have a sign, and for changes in any direction.

    Args:
        batches: The scores of the real labels, and then of shuffles.
        members: Sets × compounds, of ones. Each set has at least two members, and leaves some compounds out.
    """
    size, shift, fingerprints = _Lead(members, squared=True), [_Lead(members), _Lead(members)], []
    for scores in batches:
        size.add(scores.size)
        if scores.signed is not None:
            shift[0].add(scores.signed)
            shift[1].add(-scores.signed)
        fingerprints.append(scores.size @ (2 + np.sin(np.arange(members.shape[1]))))
    # A shuffle that repeats the real labels, or their mirror image, would put a floor under every p.
    prints = np.concatenate(fingerprints)
    distinct = np.sort(np.unique((prints / (prints.mean() or 1)).round(10), return_index=True)[1])
    statistics = [size.standardised(distinct)]
    if shift[0].leads:
        statistics.append(np.maximum(*(each.standardised(distinct) for each in shift)))
    p = len(statistics) * np.min([pooled_p(each) for each in statistics], axis=0)
    return SetTests(np.max([each[:, 0] for each in statistics], axis=0), np.minimum(p, 1), size.real, len(distinct) - 1)


class _Lead:
    """How far each set's mean score lies above both the other compounds' and no change.

    The strongest member is left out of the mean, so that no single compound makes a set.
    """

    def __init__(self, members: csr_array, *, squared: bool = False) -> None:
        self._members, self._squared = members, squared
        self._n_inside = np.diff(members.indptr)[:, None]
        self._n_outside = members.shape[1] - self._n_inside
        self.leads: list[Array] = []
        self._moments: list[Array] = []

    def add(self, scores: Array) -> None:
        members = self._members
        if not self.leads:
            self.real = scores[0].copy()
        self._moments.append(np.array([scores.mean(axis=1), scores.var(axis=1)]))
        for run in chunks(len(scores), max(1, _VALUES_AT_ONCE // members.nnz)):
            by_compound = np.ascontiguousarray(scores[run.start : run.stop].T)
            sums = members @ by_compound
            strongest = np.maximum.reduceat(by_compound[members.indices], members.indptr[:-1])
            inside = (sums - strongest) / (self._n_inside - 1)
            outside = (by_compound.sum(axis=0) - sums) / self._n_outside
            if self._squared:
                lead = np.sqrt(inside.clip(min=0)) - np.sqrt(outside.clip(min=1))
            else:
                lead = inside - outside.clip(min=0)
            self.leads.append(lead.astype(np.float32))

    def standardised(self, labellings: Array) -> Array:
        """Sets × these labellings, the real one first."""
        leads = np.hstack(self.leads)[:, labellings]
        means, variances = np.hstack(self._moments)[:, labellings]
        excess = np.maximum(variances - np.median(variances), 0)
        if self._squared:
            excess /= 4 * means.clip(min=1)  # the variance of a root, by the delta method
        of_random_sets = (excess * (1 / self._n_inside + 1 / self._n_outside)).astype(np.float32)
        variance = leads.var(axis=1, keepdims=True) + of_random_sets
        return (leads - leads.mean(axis=1, keepdims=True)) / np.sqrt(np.maximum(variance, 1e-12))


def pooled_p(statistics: Array) -> Array:
    """(b + 1) / (B + 1) for each row of sets × labellings, the real one first.

    A set that beats all its own shuffles is ranked among those of every set, so the floor falls as sets are added.
    Averaged over the sets, which is what FDR control needs, such a p is still exact.
    """
    real, shuffled = statistics[:, 0] - _TIE, statistics[:, 1:]
    own = ((shuffled >= real[:, None]).sum(axis=1) + 1) / statistics.shape[1]
    beyond = (shuffled < real[:, None]).all(axis=1)
    tail = np.sort(shuffled[shuffled >= real[beyond].min(initial=np.inf)])
    pooled = (len(tail) - np.searchsorted(tail, real) + 1) / (shuffled.size + 1)
    return np.where(beyond, np.minimum(own, pooled), own)
