"""A competitive test of sets by permutation of the samples' labels.

The members of a set correlate, so its mean score varies far more than that of as many independent compounds.
Permutations measure that. Where compounds truly change, a set picked at random would catch some of them, and the spread
of the real scores measures that. A set's lead over the rest is divided by both together, which is the restandardisation
of Efron and Tibshirani (2007, Ann Appl Stat 1:107) with the two variances added.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from metabostat.biology.permuted_scores import Scores
from metabostat.core.arrays import Array
from metabostat.design.null_scheme import permutation_p
from metabostat.design.splits import chunks

_VALUES_AT_ONCE = 2**22
_TIE = 1e-4
_ONE_WAY = 0.75
"""The share of a set's sum of squares that must go one way for it to have a direction."""
_LEADING_SHARE = 0.8


@dataclass(frozen=True)
class Standardisation:
    """What makes the sets' scores. A set has a lead in spread and, where scores have a sign, upwards and downwards.

    Attributes:
        compounds: Each compound's real score, signed if it has a sign.
        mean: Sets × leads: the mean over the labellings.
        sd: The same for the standard deviation, of labellings and random sets together.
    """

    compounds: Array
    mean: Array
    sd: Array


@dataclass(frozen=True)
class SetTests:
    """Each set's `score` and `p`; each compound's real `size`; and how many distinct shuffles there were."""

    score: Array
    p: Array
    size: Array
    n_shuffles: int
    standardisation: Standardisation


def competitive_test(batches: Iterable[Scores], sets: Sequence[Sequence[int]]) -> SetTests:
    """Test sets for a common shift and for members that part ways; where scores have no sign, for their size.

    Args:
        batches: The scores of the real labels, and then of shuffles.
        sets: The places of each one's compounds. Each has at least two, and leaves some compounds out.
    """
    starts, places = np.cumsum([0, *map(len, sets)]), np.concatenate(sets)
    leads, moments, real, roots = [], [], np.empty(0), np.empty(0)
    for scores in batches:
        if not len(real):
            real = scores.size[0].copy()
            roots = np.sqrt(real) if scores.signed is None else scores.signed[0].copy()
        members = csr_array((np.ones(len(places)), places, starts), shape=(len(sets), len(real)))
        moments.append(_moments(scores))
        for run in chunks(len(scores.size), max(1, _VALUES_AT_ONCE // len(places))):
            if scores.signed is None:
                leads.append(_lead_in_size(members, scores.size[run].T.copy()))
            else:
                leads.append(_signed_leads(members, scores.signed[run].T.copy()))
    fingerprints, mean_size, variance_of_size, variance = np.hstack(moments)
    # A shuffle that repeats the real labels, or their mirror image, would put a floor under every p.
    distinct = np.sort(np.unique((fingerprints / (fingerprints.mean() or 1)).round(10), return_index=True)[1])
    in_spread, *in_mean = np.concatenate(leads, axis=2)[:, :, distinct]
    root_excess = _excess(variance_of_size[distinct]) / (4 * mean_size[distinct].clip(min=1))  # the delta method
    tests = [_restandardised_test([in_spread], root_excess, members)]
    if in_mean:
        tests.append(_restandardised_test(in_mean, _excess(variance[distinct]), members))
    score, p, mean, sd = zip(*tests, strict=True)
    bonferroni_p = np.minimum(len(tests) * np.min(p, axis=0), 1)
    standardisation = Standardisation(roots, np.hstack(mean, dtype=float), np.hstack(sd, dtype=float))
    return SetTests(np.max(score, axis=0), bonferroni_p, real, len(distinct) - 1, standardisation)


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


def _restandardised_test(sides: list[Array], excess: Array, members: csr_array) -> tuple[Array, Array, Array, Array]:
    """Each set's real statistic, its p, and its leads' mean and SD. `sides` are sets × labellings, one or both ways.

    Where most compounds change, the variance of random sets outweighs the other and permutations cannot show it. So p
    is at least the normal p against random sets alone (Newton et al. 2007, Ann Appl Stat 1:85).
    """
    n, leads = np.diff(members.indptr)[:, None], np.array(sides)
    of_random_sets = (excess * (1 / n + 1 / (members.shape[1] - n))).astype(np.float32).clip(min=1e-12)
    mean, sd = leads.mean(axis=2, keepdims=True), np.sqrt(leads.var(axis=2, keepdims=True) + of_random_sets)
    centred = leads - mean
    statistics = (centred / sd).max(axis=0)
    random_set_p = len(sides) * ndtr(-centred[:, :, 0].max(axis=0) / np.sqrt(of_random_sets[:, 0]))
    return statistics[:, 0], np.maximum(pooled_p(statistics), random_set_p), mean[:, :, 0].T, sd[:, :, 0].T


def pooled_p(statistics: Array) -> Array:
    """(b + 1) / (B + 1) for each row of sets × labellings, the real one first.

    A set that beats all its own shuffles is ranked among those of every set, so the floor falls as sets are added.
    Averaged over the sets, which is what FDR control needs, such a p is still exact.
    """
    real, shuffled = statistics[:, 0] - _TIE, statistics[:, 1:]
    own = permutation_p(statistics[:, 0], shuffled.T, _TIE)
    beyond = (shuffled < real[:, None]).all(axis=1)
    tail = np.sort(shuffled[shuffled >= real[beyond].min(initial=np.inf)])
    pooled = (len(tail) - np.searchsorted(tail, real) + 1) / (shuffled.size + 1)
    return np.where(beyond, np.minimum(own, pooled), own)


@dataclass(frozen=True)
class LeadingEdge:
    """The members that make a set's change, after Subramanian et al. (2005, PNAS 102:15545).

    Attributes:
        sign: 1 if most members follow `pattern`, -1 if most oppose it, and otherwise 0.
        pattern: The first principal component of the members' effects: a value for each row of those.
        order: The members, from the strongest down.
        scores: In that order, each one's score, negative if it opposes `pattern`.
        is_leading: In that order, the fewest that make up most of the change.
    """

    sign: int
    pattern: Array
    order: Array
    scores: Array
    is_leading: Array

    @staticmethod
    def of(effects: Array, sizes: Array) -> "LeadingEdge":
        """From the term's centred levels × members; or from one row, for a slope or a difference."""
        pattern = np.ones(1)
        if len(effects) > 1:
            pattern = np.linalg.svd(effects, full_matrices=False)[0][:, 0]
            pattern *= np.sign(pattern @ effects.sum(axis=1)) or 1
        scores = np.sign(pattern @ effects) * np.sqrt(sizes)
        share_up = (scores.clip(min=0) ** 2).sum() / max((scores**2).sum(), 1e-300)
        sign = int(share_up >= _ONE_WAY) - int(share_up <= 1 - _ONE_WAY)
        along = sign * scores if sign else np.abs(scores)
        order = np.argsort(-along.round(9), kind="stable")
        squares = along[order].clip(min=0) ** 2
        is_leading = np.cumsum(squares) - squares < _LEADING_SHARE * squares.sum()
        return LeadingEdge(sign, pattern, order, scores[order], is_leading)
