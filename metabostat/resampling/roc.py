"""ROC curves from held-out scores, comparing samples only with others of their own fold."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from metabostat.core.arrays import Array
from metabostat.resampling.metrics import each_fold, subjects_per_class

_RATES = np.linspace(0, 1, 51)
_Z = ndtri(0.975)


@dataclass(frozen=True)
class ROC:
    """The mean of the folds' curves, with 95% intervals for how the folds' models would do on new subjects.

    Attributes:
        curve: `true_positive_rate`, `low` and `high` at each false-positive rate.
        auc_low: The lower end of the AUC's interval, as `auc_high` is the upper.
    """

    curve: pd.DataFrame
    auc_low: float
    auc_high: float


def held_out_roc(score: Array, is_case: Array, folds: Array, units: Array) -> ROC:
    """`score` and `folds` are repeats × rows."""
    curves, areas = [], []
    for repeat, rows in each_fold(folds):
        cases, controls = rows[is_case[rows]], rows[~is_case[rows]]
        if len(cases) and len(controls):
            gap = score[repeat, controls, None] - score[repeat, cases]
            # Each case is found between two false-positive rates, which differ if it ties with controls.
            above, tied = (gap > 0).mean(axis=0), (gap == 0).mean(axis=0)
            curves.append(np.clip((_RATES[:, None] + 1e-9 - above) / (tied + 1e-12), 0, 1).mean(axis=1))
            areas.append((1 - above - tied / 2).mean())
    found = np.mean(curves, axis=0) if curves else np.full(len(_RATES), np.nan)
    n_cases, n_controls = subjects_per_class(is_case, units)
    band = {
        name: _wilson(np.interp(_wilson(_RATES, n_controls, z), _RATES, found), n_cases, z)
        for name, z in (("low", -_Z), ("high", _Z))
    }
    curve = pd.DataFrame({"true_positive_rate": found, **band}, pd.Index(_RATES, name="false_positive_rate"))
    return ROC(curve, *(_auc_interval(float(np.mean(areas)), n_cases, n_controls) if areas else (np.nan, np.nan)))


def _wilson(share: Array, n: float, z: float) -> Array:
    """One end of Wilson's interval for a proportion."""
    end = (share + z**2 / (2 * n) + z * np.sqrt(share * (1 - share) / n + (z / (2 * n)) ** 2)) / (1 + z**2 / n)
    return np.clip(end, 0, 1)


def _auc_interval(auc: float, m: float, n: float) -> tuple[float, float]:
    """The AUCs that a score test does not reject, with twice Hanley and McNeil's variance.

    In cross-validation each of two subjects helps to train the model that tests the other, so their chance likeness
    counts twice.
    """
    true = np.append(np.linspace(0, 1, 10_001), auc)
    variance = true * (1 - true) * (1 + ((m + n) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))) / (m * n)
    kept = true[(true - auc) ** 2 <= _Z**2 * 2 * variance]
    return float(kept.min()), float(kept.max())
