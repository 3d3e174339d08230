"""ROC curves from held-out scores, comparing samples only with others of their own fold."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from metabostat import splits
from metabostat.arrays import Array
from metabostat.validation.metrics import each_fold

_RATES = np.linspace(0, 1, 51)
_N_RESAMPLES = 200


@dataclass(frozen=True)
class ROC:
    """The mean of the folds' curves, with 95% intervals from reweighting subjects (the Bayesian bootstrap).

    The intervals cover the sampling of the held-out subjects, for the models as they were fitted.

    Attributes:
        curve: `true_positive_rate`, `low` and `high` at each false-positive rate.
        auc_low: The lower end of the AUC's interval, as `auc_high` is the upper.
    """

    curve: pd.DataFrame
    auc_low: float
    auc_high: float


def held_out_roc(score: Array, is_case: Array, folds: Array, units: Array, random_state: int | None) -> ROC:
    """`score` and `folds` are repeats × rows."""
    drawn = splits.generator(random_state, "roc").exponential(size=(_N_RESAMPLES, units.max() + 1))
    weights = np.vstack([np.ones(len(units)), drawn[:, units]])
    curves, areas, total = np.zeros((len(weights), len(_RATES))), np.zeros(len(weights)), np.zeros(len(weights))
    for repeat, rows in each_fold(folds):
        cases, controls = rows[is_case[rows]], rows[~is_case[rows]]
        if not (len(cases) and len(controls)):
            continue
        gap = score[repeat, controls, None] - score[repeat, cases]
        mass = weights[:, controls].sum(axis=1, keepdims=True)
        # Each case is found between two false-positive rates, which differ if it ties with controls.
        above, tied = (weights[:, controls] @ side / mass for side in (gap > 0, gap == 0))
        share = weights[:, cases] * mass / gap.size
        found = np.clip((_RATES + 1e-9 - above[:, :, None]) / (tied[:, :, None] + 1e-12), 0, 1)
        curves += np.einsum("bc,bcr->br", share, found)
        areas += (share * (1 - above - tied / 2)).sum(axis=1)
        total += share.sum(axis=1)
    with np.errstate(invalid="ignore"):
        curves, areas = curves / total[:, None], areas / total
    low, high = np.quantile(curves[1:], [0.025, 0.975], axis=0)
    curve = pd.DataFrame(
        {"true_positive_rate": curves[0], "low": low, "high": high}, pd.Index(_RATES, name="false_positive_rate")
    )
    return ROC(curve, *np.quantile(areas[1:], [0.025, 0.975]).tolist())
