"""ROC curves from held-out predictions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import binom

from metabostat.core.arrays import Array
from metabostat.core.metrics import AUC
from metabostat.resampling.engine import HeldOut
from metabostat.resampling.metrics import in_each_fold, mean_over_folds, subjects_per_class

_RATES = np.linspace(0, 1, 51)
_DIGITS = 7  # what differs by less is the solver's rounding
Z_95 = float(ndtri(0.975))


@dataclass(frozen=True)
class ROC:
    """The curve of the pooled folds, with 95% intervals for how the folds' models would do on new subjects.

    Attributes:
        curve: `true_positive_rate`, `low` and `high` at each false-positive rate.
        auc: The AUC within each fold, averaged.
        auc_low: The lower end of the AUC's interval, as `auc_high` is the upper.
    """

    curve: pd.DataFrame
    auc: float
    auc_low: float
    auc_high: float


def held_out_roc(held_out: HeldOut, response: int, is_case: Array, units: Array) -> ROC:
    """The curve of one response. Each repeat pools its folds, since a fold has too few controls for a low rate."""
    curves = []
    for predicted, folds in zip(held_out.predicted[:, :, response], held_out.folds, strict=True):
        # A fold that holds out more cases was trained on fewer, so predictions are measured from the training mean.
        training_mean = (is_case.sum() - np.bincount(folds, is_case)) / (len(folds) - np.bincount(folds))
        score = (predicted - training_mean[folds]).round(_DIGITS)
        controls = np.sort(score[~is_case])
        # Each case is found between two false-positive rates, which differ if it ties with controls.
        above, not_below = (
            1 - controls.searchsorted(score[is_case], side) / len(controls) for side in ("right", "left")
        )
        curves.append(np.clip((_RATES[:, None] + 1e-9 - above) / (not_below - above + 1e-12), 0, 1).mean(axis=1))
    found = np.mean(curves, axis=0)
    auc = mean_over_folds(in_each_fold(AUC, held_out.score[:, :, [response]], is_case[:, None], held_out.folds))[0]
    n_cases, n_controls = subjects_per_class(is_case, units)
    # The true threshold of a rate lies between two of the controls, and may lie above them all.
    n = max(round(n_controls), 1)
    fewest, most = binom.ppf([[0.025], [0.975]], n, _RATES)
    band = {
        "low": wilson(np.interp((fewest - 1) / n, _RATES, found, left=0.0), n_cases, -Z_95),
        "high": wilson(np.interp(np.maximum(most / n, _RATES), _RATES, found), n_cases, Z_95),
    }
    curve = pd.DataFrame({"true_positive_rate": found, **band}, pd.Index(_RATES, name="false_positive_rate"))
    low, high = (np.nan, np.nan) if np.isnan(auc) else auc_interval(auc, n_cases, n_controls)
    return ROC(curve, auc, low, high)


def wilson(share: Array, n: float, z: float) -> Array:
    """One end of Wilson's interval for a proportion."""
    end = (share + z**2 / (2 * n) + z * np.sqrt(share * (1 - share) / n + (z / (2 * n)) ** 2)) / (1 + z**2 / n)
    return np.clip(end, 0, 1)


def auc_interval(auc: float, m: float, n: float) -> tuple[float, float]:
    """The score interval with twice Hanley and McNeil's variance.

    In cross-validation each of two subjects helps to train the model that tests the other, so their chance likeness
    counts twice.
    """
    return score_interval(auc, m, n, inflation=2)


def auc_variance(auc: Array, m: float, n: float) -> Array:
    """Hanley and McNeil's variance for groups of m and n, in Newcombe's (2006) symmetrical form."""
    return auc * (1 - auc) * (1 + ((m + n) / 2 - 1) * ((1 - auc) / (2 - auc) + auc / (1 + auc))) / (m * n)


def score_interval(auc: float, m: float, n: float, inflation: float, continuity: float = 0.0) -> tuple[float, float]:
    """The AUCs that a score test does not reject, with the variance times `inflation`."""
    true = np.append(np.linspace(0, 1, 10_001), auc)
    kept = true[np.abs(true - auc) - continuity <= Z_95 * np.sqrt(inflation * auc_variance(true, m, n))]
    return float(kept.min()), float(kept.max())
