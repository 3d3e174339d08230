"""The step from a log hazard ratio to a risk by a stated time."""

from dataclasses import dataclass

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.survival import RiskSets


@dataclass(frozen=True)
class BaselineHazard:
    """Breslow's `cumulative` hazard of a score of 0, at the `times` of the events. It holds from `start` to `end`."""

    times: tuple[float, ...]
    cumulative: tuple[float, ...]
    start: float
    end: float

    def __post_init__(self) -> None:
        is_rising = (np.diff(self.times) > 0).all() and (np.diff([0, *self.cumulative]) >= 0).all()
        if len(self.times) != len(self.cumulative) or not is_rising:
            raise ValueError("the baseline hazard must rise, with one value for each time")

    @staticmethod
    def learn(score: Array, y: Array, weights: Array) -> "BaselineHazard":
        risk_sets = RiskSets.of(y)
        cumulative = risk_sets.hazard(np.exp(score), weights).cumsum()
        start = float(y[:, 0].min()) if y.shape[1] == 3 else 0.0
        return BaselineHazard(tuple(risk_sets.times.tolist()), tuple(cumulative.tolist()), start, float(y[:, -2].max()))

    def risk(self, score: Array, horizon: float, entry: Array | None = None) -> Array:
        """The probability of the event within `horizon` of the entry; NaN where that reaches beyond what is known."""
        if entry is None:
            hazard, is_known = self._at(np.array(horizon)), np.array(horizon <= self.end)
        else:
            hazard = self._at(entry + horizon) - self._at(entry)
            is_known = (entry >= self.start) & (entry + horizon <= self.end)
        return np.where(is_known, -np.expm1(-hazard * np.exp(score)), np.nan)

    def _at(self, times: Array) -> Array:
        return np.array([0, *self.cumulative])[np.searchsorted(self.times, times, side="right")]
