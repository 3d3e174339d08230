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
from metabostat.design.splits import chunks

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
    """Test sets for a common shift and for members that part ways; where scores have no sign, for their size.

    Args:
        batches: The scores of the real labels, and then of shuffles.
        members: Sets × compounds, of ones. Each set has at least two members, and leaves some compounds out.
    """
    leads, moments, real = [], [], None
    for scores in batches:
        real = scores.size[0].copy() if real is None else real
        moments.append(_moments(scores))
        for run in chunks(len(scores.size), max(1, _VALUES_AT_ONCE // members.nnz)):
            if scores.signed is None:
                leads.append(_lead_in_size(members, scores.size[run].T.copy()))
            else:
                leads.append(_signed_leads(members, scores.signed[run].T.copy()))
    assert real is not None
    prints, mean_size, variance_of_size, variance = np.hstack(moments)
    # A shuffle that repeats the real labels, or their mirror image, would put a floor under every p.
    distinct = np.sort(np.unique((prints / (prints.mean() or 1)).round(10), return_index=True)[1])
    of_roots, *of_means = np.concatenate(leads, axis=2)[:, :, distinct]
    root_excess = _excess(variance_of_size[distinct]) / (4 * mean_size[distinct].clip(min=1))  # the delta method
    statistics = [_standardised(of_roots, root_excess, members)]
    if of_means:
        statistics.append(np.maximum(*(_standardised(each, _excess(variance[distinct]), members) for each in of_means)))
    p = len(statistics) * np.min([pooled_p(each) for each in statistics], axis=0)
    return SetTests(np.max([each[:, 0] for each in statistics], axis=0), np.minimum(p, 1), real, len(distinct) - 1)


def _moments(scores: Scores) -> Array:
    """For each labelling: a fingerprint, the mean and the variance of the sizes, and the variance of the signed."""
    size = scores.size
    variance = np.zeros(len(size)) if scores.signed is None else scores.signed.var(axis=1)
    return np.array([size @ (2 + np.sin(np.arange(size.shape[1]))), size.mean(axis=1), size.var(axis=1), variance])


def _lead_in_size(members: csr_array, size: Array) -> Array:
    """From compounds × labellings: how far each set's root mean size lies above the rest's and no change.

    Here and below a set's strongest member is left out, so that no single compound makes a set.
    """
    n, sums = np.diff(members.indptr)[:, None], members @ size
    inside = (sums - np.maximum.reduceat(size[members.indices], members.indptr[:-1])) / (n - 1)
    outside = (size.sum(axis=0) - sums) / (len(size) - n)
    return np.array([np.sqrt(inside.clip(min=0)) - np.sqrt(outside.clip(min=1))], dtype=np.float32)


def _signed_leads(members: csr_array, signed: Array) -> Array:
    """The same for the standard deviation within each set, and for its mean, upwards and downwards.

    What correlated members share hides a change in some of them from the mean, but not from the deviation.
    """
    n, gathered = np.diff(members.indptr)[:, None], signed[members.indices]
    highest, lowest = (each.reduceat(gathered, members.indptr[:-1]) for each in (np.maximum, np.minimum))
    sums, squares = members @ signed, members @ signed**2
    mean_outside = (signed.sum(axis=0) - sums) / (len(signed) - n)
    size_outside = ((signed**2).sum(axis=0) - squares) / (len(signed) - n)
    odd = np.where(highest + lowest > 2 * sums / n, highest, lowest)
    variance = (squares - odd**2 - (sums - odd) ** 2 / (n - 1)) / np.where(n > 2, n - 2, np.inf)
    spread = (np.sqrt(variance.clip(min=0)) - np.sqrt(size_outside.clip(min=1))) * (n > 2)
    up = (sums - highest) / (n - 1) - mean_outside.clip(min=0)
    down = mean_outside.clip(max=0) - (sums - lowest) / (n - 1)
    return np.array([spread, up, down], dtype=np.float32)


def _excess(variances: Array) -> Array:
    """How much more the compounds differ from each other under each labelling than under a typical one."""
    return np.maximum(variances - np.median(variances), 0)


def _standardised(leads: Array, excess: Array, members: csr_array) -> Array:
    n = np.diff(members.indptr)[:, None]
    of_random_sets = (excess * (1 / n + 1 / (members.shape[1] - n))).astype(np.float32)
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
