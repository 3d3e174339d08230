"""Risk sets of censored times, with Breslow's handling of ties, and the pairs that a risk score ranks.

Times are rows × (time, event) or rows × (entry, exit, event), as in R's `Surv`. A sample is at risk in (entry, exit].
"""

from dataclasses import dataclass

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import SIMD, compiled


def entry_exit_event(y: Array) -> tuple[Array, Array, Array]:
    """The three columns. Without an entry, all are at risk from the start."""
    entry = y[:, 0] if y.shape[1] == 3 else np.full(len(y), -np.inf)
    return np.ascontiguousarray(entry), np.ascontiguousarray(y[:, -2]), np.ascontiguousarray(y[:, -1])


@dataclass(frozen=True)
class RiskSets:
    """Each sample is at risk at `times[first:stop]`, the distinct times of the events."""

    times: Array
    first: Array
    stop: Array
    event: Array

    @staticmethod
    def of(y: Array) -> "RiskSets":
        entry, exit, event = entry_exit_event(y)
        times = np.unique(exit[event > 0])
        return RiskSets(times, np.searchsorted(times, entry, "right"), np.searchsorted(times, exit, "right"), event)

    def events(self, weights: Array) -> Array:
        """The weight of the events at each time."""
        return np.bincount(self.stop, weights * self.event, len(self.times) + 1)[1:]

    def totals(self, values: Array) -> Array:
        """At each time, the sum of `values` over the samples at risk."""
        return self._totals(values[:, None])[:, 0]

    def _totals(self, values: Array) -> Array:
        return np.asarray(_sums_by_time(len(self.times), self.first, self.stop, np.ascontiguousarray(values)))

    def hazard(self, risks: Array, weights: Array) -> Array:
        """Breslow's (1972) baseline hazard at each time. With risks of 1 it is the Nelson-Aalen estimate."""
        events = self.events(weights)
        return np.divide(events, self.totals(risks * weights), out=np.zeros(len(events)), where=events > 0)

    def expected(self, predictor: Array, weights: Array) -> Array:
        """Each sample's expected number of events, given its log hazard ratio."""
        risks = np.exp(predictor - predictor.max())
        return risks * _sums_while_at_risk(self.first, self.stop, self.hazard(risks, weights))

    def information(self, columns: Array, predictor: Array, weights: Array) -> Array:
        """The negative Hessian of the partial log-likelihood in the coefficients of columns × samples."""
        risks, events = weights * np.exp(predictor - predictor.max()), self.events(weights)
        sums = self._totals((columns * risks).T)
        seen = events > 0
        means = sums[seen] * (np.sqrt(events[seen]) / self.totals(risks)[seen])[:, None]
        rooted = columns * np.sqrt(weights * self.expected(predictor, weights))
        return rooted @ rooted.T - means.T @ means

    def loglik(self, predictors: Array, weights: Array) -> Array:
        """The partial log-likelihood of each row of predictors, under the same row of weights."""
        centred = predictors - predictors.max(axis=1, keepdims=True)
        arrays = self.first, self.stop, self.event, centred, np.exp(centred), np.ascontiguousarray(weights)
        return np.asarray(_partial_loglik(len(self.times), *arrays))


# With delayed entry, running sums would take large risks away from small ones and lose every digit. So these two add
# over a segment tree, whose node k holds the nodes 2k and 2k + 1, and whose leaves are the times.


@compiled()
def _sums_by_time(n_times: int, first: Array, stop: Array, values: Array) -> Array:
    tree = np.zeros((2 * n_times, values.shape[1]))
    for i in range(len(first)):
        left, right = first[i] + n_times, stop[i] + n_times
        while left < right:
            for column in range(values.shape[1]):
                tree[left, column] += (left % 2) * values[i, column]
                tree[right - 1, column] += (right % 2) * values[i, column]
            left, right = (left + 1) // 2, right // 2
    for node in range(2, 2 * n_times):
        for column in range(values.shape[1]):
            tree[node, column] += tree[node // 2, column]
    return tree[n_times:]


@compiled()
def _sums_while_at_risk(first: Array, stop: Array, by_time: Array) -> Array:
    n_times = len(by_time)
    tree, sums = np.zeros(2 * n_times), np.zeros(len(first))
    for node in range(2 * n_times - 1, 0, -1):
        tree[node] = by_time[node - n_times] if node >= n_times else tree[2 * node] + tree[2 * node + 1]
    for i in range(len(first)):
        left, right = first[i] + n_times, stop[i] + n_times
        while left < right:
            sums[i] += (left % 2) * tree[left] + (right % 2) * tree[right - 1]
            left, right = (left + 1) // 2, right // 2
    return sums


@compiled(error_model="numpy")
def _partial_loglik(
    n_times: int, first: Array, stop: Array, event: Array, predictors: Array, risks: Array, weights: Array
) -> Array:
    logliks = np.zeros(len(weights))
    for f in range(len(weights)):
        changes, events = np.zeros(n_times + 1), np.zeros(n_times + 1)
        for i in range(len(event)):
            changes[stop[i]] += weights[f, i] * risks[f, i]
            changes[first[i]] -= weights[f, i] * risks[f, i]
            events[stop[i]] += weights[f, i] * event[i]
            logliks[f] += weights[f, i] * event[i] * predictors[f, i]
        total = largest = 0.0
        for time in range(n_times, 0, -1):
            total += changes[time]
            largest = max(largest, total)
            if events[time] > 0:
                logliks[f] -= events[time] * np.log(max(total, 1e-15 * largest + 1e-300))
    return logliks


def martingale_residuals(y: Array) -> Array:
    """Each sample's events less those expected without any predictor (Therneau, Grambsch and Fleming 1990)."""
    risk_sets = RiskSets.of(y)
    return risk_sets.event - risk_sets.expected(np.zeros(len(y)), np.ones(len(y)))


def pair_counts(score: Array, y: Array) -> tuple[Array, Array]:
    """For each sample, the pairs with it that the score ranks rightly (a tie is half), and all its comparable pairs.

    A pair is comparable if one had the event while the other was at risk and did not (Harrell et al. 1982).
    """
    concordant, comparable = np.zeros((2, len(y)))
    _count_pairs(np.round(score, 10), *entry_exit_event(y), concordant, comparable)
    return concordant, comparable


@compiled(fastmath=SIMD, error_model="numpy")
def _count_pairs(score: Array, entry: Array, exit: Array, event: Array, concordant: Array, comparable: Array) -> None:
    for i in range(len(score)):
        if event[i] == 0:
            continue
        time, own, n_right, n_pairs = exit[i], score[i], 0.0, 0.0
        for j in range(len(score)):
            outlived = 1.0 * ((entry[j] < time) & ((exit[j] > time) | ((exit[j] == time) & (event[j] == 0))))
            right = outlived * ((own > score[j]) + 0.5 * (own == score[j]))
            concordant[j] += right
            comparable[j] += outlived
            n_right += right
            n_pairs += outlived
        concordant[i] += n_right
        comparable[i] += n_pairs


def concordance(score: Array, y: Array) -> float:
    """Harrell's C: the share of the comparable pairs that a risk score ranks rightly. NaN if there is none."""
    concordant, comparable = pair_counts(score, y)
    return float(concordant.sum() / comparable.sum()) if comparable.any() else np.nan
