"""Drift correction and batch alignment on pooled QCs, judged on QCs that took no part in it.

Each feature gets the model that best predicts its left-out QCs: no correction, one level per batch, or a
local linear regression on run order within each batch (LOWESS with a Gaussian kernel) at one of several
widths. The reported CV repeats that whole choice without each QC in turn, so the choice cannot flatter it.
Everything here is on the natural-log scale, with injections in rows and gaps as NaN.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array, column_medians
from metabostat.design.splits import chunks
from metabostat.design.technical import MIN_QCS_FOR_CURVE

WIDTHS = (np.inf, 0.3, 0.1)
"""Kernel widths, as shares of the run-order range of a batch's QCs."""
MUST_BEAT = 0.75
"""A correction is applied only if it leaves less than this share of the uncorrected squared error."""
MAX_OUTER_FOLDS = 30
WILD_RATIO = 4.0
"""A wild QC is this many times farther from its neighbours than the median QC is, and at least `WILD_FLOOR`."""
WILD_FLOOR = np.log(1.75)
_WEIGHTS_AT_ONCE = 2**20


@dataclass(frozen=True)
class RunPositions:
    """Where injections stand in the run: a batch code and a position (None if not known) for each."""

    batch: Array
    order: Array | None

    def take(self, rows: Array) -> "RunPositions":
        return RunPositions(self.batch[rows], None if self.order is None else self.order[rows])

    @cached_property
    def by_batch(self) -> dict[int, Array]:
        """The row positions of each batch."""
        return pd.Series(self.batch).groupby(self.batch).indices

    def sequence(self) -> Array:
        """Row positions by batch, then by run order."""
        return np.lexsort((np.arange(len(self.batch)) if self.order is None else self.order, self.batch))


def find_wild(qc: Array, run: RunPositions) -> Array:
    """For each QC, its median log distance from its four neighbours if that is wild, else NaN.

    The farthest is set aside before the next is judged, so that two in a row neither hide nor accuse their neighbours.
    """
    wild, suspects = np.full(len(qc), np.nan), np.full(len(qc), np.nan)
    if len(qc) < 4 or qc.shape[1] < 3:
        return wild
    position, is_left = np.argsort(run.sequence()), np.ones(len(qc), dtype=bool)

    def neighbours(row: int) -> tuple[int, ...]:
        batch = run.by_batch[run.batch[row]]
        others = batch[is_left[batch] & (batch != row)]
        nearest = others[np.argsort(np.abs(position[others] - position[row]), kind="stable")]
        return tuple(others if run.order is None else nearest[:4])

    @cache
    def distance(row: int, others: tuple[int, ...]) -> float:
        apart = np.abs(qc[row] - column_medians(qc[list(others)]))
        return column_medians(apart[:, None])[0] if len(others) >= 2 else np.nan

    def distances(rows: Array) -> Array:
        return np.array([distance(row, neighbours(row)) if is_left[row] else np.nan for row in rows])

    apart = distances(np.arange(len(qc)))
    while 2 * (is_left.sum() - 1) > len(qc) and np.fmax.reduce(apart) > WILD_FLOOR:
        farthest, before = np.nanargmax(apart), column_medians(apart[:, None])[0]
        suspects[farthest], is_left[farthest] = apart[farthest], False
        same_batch = run.by_batch[run.batch[farthest]]
        apart[same_batch] = distances(same_batch)
        if suspects[farthest] > WILD_RATIO * np.fmin(before, column_medians(apart[:, None])[0]):
            wild = suspects.copy()
        elif np.count_nonzero(~is_left & np.isnan(wild)) > 1:
            break
    return wild


def estimate_shifts(qc: Array, run: RunPositions, targets: RunPositions) -> tuple[Array, Array]:
    """What to subtract from each target injection, and each feature's model: "none", "batch" or "drift"."""
    level = np.nansum(qc, axis=0) / np.maximum((~np.isnan(qc)).sum(axis=0), 1)
    centred = qc - level
    left_out = _predictions(centred, run, run, leave_out=True)
    errors = np.nansum((centred - left_out) ** 2, axis=1)
    # A QC left out of the uncorrected mean is n/(n − 1) further from it.
    count = np.maximum((~np.isnan(qc)).sum(axis=0), 2)
    uncorrected = np.nansum(centred**2, axis=0) * (count / (count - 1)) ** 2
    best = errors.argmin(axis=0)
    helps = errors.min(axis=0) < MUST_BEAT * uncorrected
    shifts = np.take_along_axis(_predictions(centred, run, targets), best[None, None, :], axis=0)[0]
    return np.where(helps, shifts, 0.0), np.where(helps, np.where(best == 0, "batch", "drift"), "none")


def held_out_shifts(qc: Array, run: RunPositions) -> Array:
    """What `estimate_shifts` would subtract from each QC had that QC been an ordinary sample."""
    fold = np.argsort(run.sequence()) % MAX_OUTER_FOLDS
    shifts = np.zeros_like(qc)
    for label in np.unique(fold):
        out = fold == label
        shifts[out] = estimate_shifts(qc[~out], run.take(~out), run.take(out))[0]
    return shifts


def _predictions(qc: Array, run: RunPositions, targets: RunPositions, leave_out: bool = False) -> Array:
    """Models × targets × features. A batch without QC values predicts 0, the overall level."""
    predicted = np.zeros((1 if run.order is None else 1 + len(WIDTHS), len(targets.batch), qc.shape[1]))
    for batch in run.by_batch.keys() & targets.by_batch.keys():
        rows, wanted = run.by_batch[batch], targets.by_batch[batch]
        seen, values = (~np.isnan(qc[rows])).astype(float), np.nan_to_num(qc[rows])
        for some in chunks(len(wanted), 1 + _WEIGHTS_AT_ONCE // len(rows)):
            at = wanted[some.start : some.stop]
            others = (at[:, None] != rows).astype(float) if leave_out else np.ones((len(at), len(rows)))
            level = others @ values / np.maximum(others @ seen, 1)
            predicted[:, at] = level
            if run.order is None or targets.order is None or np.ptp(run.order[rows]) == 0:
                continue
            order, enough = run.order[rows], seen.sum(axis=0) >= MIN_QCS_FOR_CURVE
            # Beyond the first and last QC the curve is held level.
            where = np.clip(targets.order[at], order.min(), order.max())
            offset = (order - where[:, None]) / np.ptp(order)
            for model, width in enumerate(WIDTHS, start=1):
                weights = others * np.exp(-0.5 * (offset / max(width, 1 / len(order))) ** 2)
                predicted[model, at] = np.where(enough, _local_line(weights, offset, seen, values), level)
    return predicted


def _local_line(weights: Array, offset: Array, seen: Array, values: Array) -> Array:
    """The weighted least-squares line of each feature, at offset 0 of each target."""
    total = np.maximum(weights @ seen, 1e-300)
    mean_x, mean_y = (weights * offset) @ seen / total, weights @ values / total
    spread = (weights * offset**2) @ seen / total - mean_x**2
    covariance = (weights * offset) @ values / total - mean_x * mean_y
    # The small constant keeps the slope finite where gaps leave all the weight on one QC.
    return mean_y - mean_x * covariance / (spread + 1e-4)
