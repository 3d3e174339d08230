"""The step from a log hazard ratio to a risk by a stated time."""

from dataclasses import dataclass, replace

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.survival import RiskSets

_N_HORIZONS = 50


@dataclass(frozen=True)
class BaselineHazard:
    """Breslow's `cumulative` hazard of a score of 0, at the `times` of the events. It holds from `start` to `end`.

    With delayed entry, Cox's model lets the hazard follow one time scale, such as age. It may follow the time since
    entry too: those who were just found free of a disease seldom get it soon. So `observed_to_expected` holds the
    training events over those that the model expects within each of some `horizons` of the entry, and the hazard up to
    a horizon is multiplied by it.
    """

    times: tuple[float, ...]
    cumulative: tuple[float, ...]
    start: float
    end: float
    horizons: tuple[float, ...] = ()
    observed_to_expected: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        is_rising = (np.diff(self.times) > 0).all() and (np.diff([0, *self.cumulative]) >= 0).all()
        if len(self.times) != len(self.cumulative) or not is_rising:
            raise ValueError("the baseline hazard must rise, with one value for each time")
        ratios = np.array(self.observed_to_expected)
        if len(self.horizons) != len(ratios) or not ((np.diff(self.horizons) > 0).all() and (ratios >= 0).all()):
            raise ValueError("the horizons must rise, with one ratio of at least 0 for each")

    @staticmethod
    def learn(score: Array, y: Array, weights: Array) -> "BaselineHazard":
        risk_sets = RiskSets.of(y)
        cumulative = risk_sets.hazard(np.exp(score), weights).cumsum()
        start = float(y[:, 0].min()) if y.shape[1] == 3 else 0.0
        end = float(y[:, -2].max())
        baseline = BaselineHazard(tuple(risk_sets.times.tolist()), tuple(cumulative.tolist()), start, end)
        return baseline._calibrated_since_entry(score, y, weights) if y.shape[1] == 3 else baseline

    def _calibrated_since_entry(self, score: Array, y: Array, weights: Array) -> "BaselineHazard":
        order = y[:, 0].argsort()  # in which the times are looked up fastest
        (entry, exit, event), score, weights = y[order].T, score[order], weights[order]
        horizons = np.linspace(0, (exit - entry).max(), _N_HORIZONS + 1)[1:]
        at_entry, at_exit, risks = self._at(entry), self._at(exit), weights * np.exp(score)
        observed = np.array([(weights * event) @ (exit <= entry + each) for each in horizons])
        expected = np.array([risks @ (np.minimum(self._at(entry + each), at_exit) - at_entry) for each in horizons])
        ratios = np.divide(observed, expected, out=np.ones(len(horizons)), where=expected > 0)
        return replace(self, horizons=tuple(horizons.tolist()), observed_to_expected=tuple(ratios.tolist()))

    def risk(self, score: Array, horizon: float, entry: Array | None = None) -> Array:
        """The probability of the event within `horizon` of the entry; NaN where that reaches beyond what is known."""
        if entry is None:
            hazard, is_known = self._at(np.array(horizon)), np.array(horizon <= self.end)
        else:
            hazard = self._at(entry + horizon) - self._at(entry)
            hazard *= np.interp(horizon, self.horizons, self.observed_to_expected) if self.horizons else 1
            is_known = (entry >= self.start) & (entry + horizon <= self.end)
        return np.where(is_known, -np.expm1(-hazard * np.exp(score)), np.nan)

    def _at(self, times: Array) -> Array:
        return np.array([0, *self.cumulative])[np.searchsorted(self.times, times, side="right")]
