"""Cox's partial likelihood with Efron's ties, delayed entry, strata and weights, as R's `coxph` has it.

The formulas are those of Therneau and Grambsch (2000, Modeling Survival Data, chapters 3, 4, 6 and 7). The events are
put in order of stratum and time, so that each sample is at risk for one run of them.
"""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.featurewise.exposure.likelihood import Derivatives, Predictors, inverse
from metabostat.kernels.exposures import risk_set_moments

_TIED_WITHIN = 1.5e-8
"""coxph's tolerance, relative to the mean time, within which times differ only by rounding error."""


class Cox:
    """Right-censored times.

    Args:
        exit: When each sample's follow-up ended.
        event: Whether it ended in an event.
        entry: When it began, or None if all were at risk from the start.
        strata: A code per sample for its baseline hazard, or None.
        weights: Sampling weights, or None.
    """

    takes_all_features = False

    def __init__(
        self,
        exit: Array,
        event: Array,
        entry: Array | None = None,
        strata: Array | None = None,
        weights: Array | None = None,
    ) -> None:
        self._entry, self._exit = _ranks(entry, exit)
        offsets = 0 if strata is None else strata * (self._exit.max() + 1)
        entry, exit = self._entry + offsets, self._exit + offsets
        events = np.flatnonzero(event)
        self._events = events[np.argsort(exit[events], kind="stable")]
        times = exit[self._events]
        self._first, self._stop = (np.searchsorted(times, each, side="right") for each in (entry, exit))

        self._tie_first, self._tie_stop = np.searchsorted(times, times), self._stop[self._events]
        self._n_tied = self._tie_stop - self._tie_first
        self._fractions = (np.arange(len(times)) - self._tie_first) / self._n_tied
        self._weights = np.ones(len(exit)) if weights is None else weights
        self._observed = self._weights * event
        self._event_weights = self._sums_over_ties(self._weights[None, self._events])[0] / self._n_tied

    def derivatives(self, predictors: Predictors, coefficients: Array, of_time: Array | None = None) -> Derivatives:
        """With `of_time`, each event's share of the score and of the information is multiplied by its value there."""
        predictor = predictors.linear(coefficients)
        observed, event_weights = self._observed, self._event_weights
        if of_time is not None:
            observed, event_weights = observed.copy(), event_weights * of_time
            observed[self._events] *= of_time
        risks = self._risks(predictor)
        totals, _, moments = self._risk_sets(predictors, risks, event_weights, with_means=False)
        expected = risks * self._sums_while_at_risk(event_weights / totals)
        sums, gram = predictors.cross_products(observed[None], expected)
        loglik = predictor @ observed - np.log(totals) @ event_weights
        return Derivatives(loglik, sums - moments[:, 0], gram - moments[:, 1:])

    def score_residuals(self, predictors: Predictors, coefficients: Array) -> Array:
        risks = self._risks(predictors.linear(coefficients))
        totals, means, _ = self._risk_sets(predictors, risks, self._event_weights, with_means=True)
        hazards = self._event_weights / totals
        martingale = self._observed - risks * self._sums_while_at_risk(hazards)
        residuals = predictors.rows() * martingale[:, :, None]
        residuals += risks[:, :, None] * self._sums_while_at_risk(means * hazards[:, :, None])
        shares = self._weights[self._events] / self._n_tied
        residuals[:, self._events] -= self._sums_over_ties(means) * shares[:, None]
        return residuals

    def proportionality_statistics(self, predictors: Predictors, coefficients: Array) -> Array:
        """Features: `cox.zph`'s score statistic, that the exposures' coefficients do not drift with time."""
        time, own = self._kaplan_meier_time(), slice(predictors.covariates.shape[1], None)
        constant, linear, squared = (self.derivatives(predictors, coefficients, time**power) for power in range(3))
        across = linear.information[:, own]
        variance = squared.information[:, own, own] - across @ inverse(constant.information) @ across.swapaxes(1, 2)
        return np.einsum("fi,fij,fj->f", linear.score[:, own], inverse(variance), linear.score[:, own])

    def _kaplan_meier_time(self) -> Array:
        """For each event, the share that the Kaplan-Meier curve of all samples has lost just before it; centred."""
        times, places, counts = np.unique(self._exit[self._events], return_inverse=True, return_counts=True)
        at_risk = np.searchsorted(np.sort(self._entry), times) - np.searchsorted(np.sort(self._exit), times)
        lost = 1 - np.concatenate([[1], np.cumprod(1 - counts / at_risk)])[places]
        return lost - lost.mean()

    def _risks(self, predictor: Array) -> Array:
        risks = np.exp(predictor)
        return np.multiply(risks, self._weights, out=risks)

    def _risk_sets(
        self, predictors: Predictors, risks: Array, event_weights: Array, *, with_means: bool
    ) -> tuple[Array, Array, Array]:
        """For each event its risk set's total risk, and its mean of each column; and the moments of those means."""
        count, width = len(predictors.features), predictors.width
        of_events = np.empty((count, len(self._events), 1 + width * with_means))
        moments = np.empty((count, 1 + width, width))
        columns = predictors.covariates, predictors.exposures
        events = self._events, self._tie_first, event_weights
        risk_set_moments(risks, columns, (self._first, self._stop), events, of_events, moments)
        return of_events[: len(risks), :, 0], of_events[:, :, 1:], moments

    def _sums_while_at_risk(self, of_events: Array) -> Array:
        """From features × events to features × samples. In Efron's way, tied events leave the risk set gradually."""
        running = _running_sums(of_events)
        sums = running.take(self._stop, axis=1)
        if self._first.any():
            sums -= running.take(self._first, axis=1)
        if self._fractions.any():
            sums[:, self._events] -= self._sums_over_ties((of_events.swapaxes(1, -1) * self._fractions).swapaxes(1, -1))
        return sums

    def _sums_over_ties(self, of_events: Array) -> Array:
        running = _running_sums(of_events)
        return running.take(self._tie_stop, axis=1) - running.take(self._tie_first, axis=1)


def _running_sums(values: Array) -> Array:
    """Along the second axis, after a zero."""
    sums = np.zeros((len(values), values.shape[1] + 1, *values.shape[2:]))
    np.cumsum(values, axis=1, out=sums[:, 1:])
    return sums


def _ranks(entry: Array | None, exit: Array) -> tuple[Array, Array]:
    """The times as whole numbers in the same order. Without an entry, all enter at 0 and exit from 1 on."""
    times, places = np.unique(exit if entry is None else np.concatenate([entry, exit]), return_inverse=True)
    is_later = np.diff(times) > _TIED_WITHIN * np.abs(times).mean()
    ranks = np.concatenate([[1], 1 + is_later.cumsum()])[places]
    return (np.zeros(len(exit), dtype=int) if entry is None else ranks[: len(exit)]), ranks[-len(exit) :]
