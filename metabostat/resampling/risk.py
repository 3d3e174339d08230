"""How well a risk score orders censored times, and how well a stated risk comes true."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import rankdata

from metabostat.core.arrays import Array
from metabostat.featurewise.exposure.cox import Cox
from metabostat.featurewise.exposure.likelihood import Predictors, maximise
from metabostat.kernels.survival import RiskSets, entry_exit_event, pair_counts
from metabostat.resampling.diagnostic import UNKNOWN, Estimate
from metabostat.resampling.roc import Z_95

RISK_GROUPS = ("low", "middle", "high")
_FEWEST_AT_RISK = 10
_EVENTS_PER_BIN, _FEWEST_BINS, _MOST_BINS = 10, 3, 10


def kaplan_meier(y: Array, start: float) -> pd.DataFrame:
    """The share still without the event, of those without it at `start`, with Greenwood's log-log 95% limits.

    There is a row for `start`, for each `time` of an event, and for the end of the follow-up.
    """
    y = y[y[:, -2] >= start]
    entry, exit, _ = entry_exit_event(y)
    risk_sets, ones = RiskSets.of(y), np.ones(len(y))
    end = exit.max(initial=start)
    times = np.concatenate([[start], risk_sets.times, [end]])
    events = np.pad(risk_sets.events(ones), 1)
    at_risk = np.concatenate([[(entry <= start).sum()], risk_sets.totals(ones), [(exit == end).sum()]])
    with np.errstate(divide="ignore", invalid="ignore"):
        survival = np.cumprod(1 - events / np.maximum(at_risk, 1))
        variance = np.cumsum(np.where(events > 0, events / (at_risk * (at_risk - events)), 0))
        power = np.exp(Z_95 * np.sqrt(variance) / -np.log(survival))
        low, high = survival**power, survival ** (1 / power)
    counts = {"at_risk": at_risk.astype(int), "events": events.astype(int)}
    return pd.DataFrame({"time": times, **counts, "survival": survival, "low": low, "high": high})


def curves_by_group(y: Array, groups: pd.Categorical) -> pd.DataFrame:
    """`kaplan_meier` of each `risk_group`.

    With delayed entry they start once each group has ten at risk, since one early event among few would set a curve's
    whole height (Tsai, Jewell and Wang 1987).
    """
    parts = {name: y[groups == name] for name in groups.categories if (groups == name).any()}
    start = 0.0
    if y.shape[1] == 3:
        start = max(np.sort(own[:, 0])[min(_FEWEST_AT_RISK, len(own) // 2 + 1) - 1] for own in parts.values())
    curves = {name: kaplan_meier(own, start).set_index("time") for name, own in parts.items()}
    return pd.concat(curves, names=["risk_group"])


def held_out_risk_groups(scores: Array, folds: Array) -> pd.Categorical:
    """Thirds of the samples, by their rank within their fold, averaged over the repeats. Both are repeats × rows."""
    ranks = np.empty(scores.shape)
    for repeat, labels in enumerate(folds):
        for held in labels == np.unique(labels)[:, None]:
            ranks[repeat, held] = (rankdata(scores[repeat, held].round(10)) - 0.5) / held.sum()
    overall = (rankdata(ranks.mean(axis=0).round(10)) - 0.5) / ranks.shape[1]
    return pd.Categorical.from_codes((overall * len(RISK_GROUPS)).astype(int), RISK_GROUPS)


def _concordance_and_influence(score: Array, y: Array, units: Array) -> tuple[float, Array]:
    concordant, comparable = pair_counts(score, y)
    if not comparable.any():
        return np.nan, np.full(units.max() + 1, np.nan)
    value = concordant.sum() / comparable.sum()
    return float(value), np.bincount(units, 2 * (concordant - value * comparable) / comparable.sum())


def c_index(score: Array, y: Array, units: Array) -> Estimate:
    """Harrell's C. Its error is the infinitesimal jackknife's, as in R's `concordance`, on the logit scale."""
    value, influence = _concordance_and_influence(score, y, units)
    if not 0 < value < 1:
        return Estimate(value)
    margin = Z_95 * np.linalg.norm(influence) / (value * (1 - value))
    return Estimate(value, float(expit(logit(value) - margin)), float(expit(logit(value) + margin)))


def c_index_gain(score: Array, other: Array, y: Array, units: Array) -> Estimate:
    """How much higher one score's C is than another's, in the same samples."""
    (first, of_first), (second, of_second) = (_concordance_and_influence(each, y, units) for each in (score, other))
    margin = Z_95 * float(np.linalg.norm(of_first - of_second))
    return Estimate(first - second, first - second - margin, first - second + margin)


def calibration_slope(score: Array, y: Array, units: Array) -> Estimate:
    """The Cox coefficient of a log hazard ratio, which is 1 if it is right. Repeats get the sandwich's error."""
    if not np.ptp(score):
        return UNKNOWN
    entry, exit, event = entry_exit_event(y)
    cox = Cox(exit, event, entry if y.shape[1] == 3 else None)
    predictors = Predictors.of_covariates((score - score.mean())[:, None] / score.std())
    fit = maximise(cox, predictors, np.zeros((1, 1)))
    if not fit.converged[0] or not fit.information.item() > 0:
        return UNKNOWN
    error = fit.information.item() ** -0.5
    if units.max() + 1 < len(units):
        error = error**2 * np.linalg.norm(np.bincount(units, cox.score_residuals(predictors, fit.coefficients).ravel()))
    return Estimate(*((fit.coefficients.item() + Z_95 * error * np.array([0, -1, 1])) / score.std()).tolist())


def discrimination(score: Array, clinical: Array | None, y: Array, units: Array) -> dict[str, Estimate]:
    """The C-index, what the score adds to that of any `clinical` columns alone, and the calibration slope."""
    rows = {"c_index": c_index(score, y, units)}
    if clinical is not None:
        rows["c_index_clinical"] = c_index(clinical, y, units)
        rows["c_index_added"] = c_index_gain(score, clinical, y, units)
    return rows | {"calibration_slope": calibration_slope(score, y, units)}


def observed_risk(follow_up: Array, event: Array, horizon: float) -> Estimate:
    """The Kaplan-Meier share with the event by the horizon; unknown if nobody was followed for so long."""
    curve = kaplan_meier(np.column_stack([follow_up, event]), 0.0)
    last = curve[curve["time"] <= horizon].iloc[-1]
    if follow_up.max() < horizon and last["survival"] > 0:
        return UNKNOWN
    if last["survival"] == 1:  # the exact limit of a share of none
        return Estimate(0.0, 0.0, 1 - 0.025 ** (1 / (follow_up >= horizon).sum()))
    return Estimate(1 - last["survival"], 1 - last["high"], 1 - last["low"])


def calibration_in_the_large(risk: Array, follow_up: Array, event: Array, horizon: float) -> dict[str, Estimate]:
    """The observed risk by the horizon, the mean stated one, and their ratio."""
    observed, expected = observed_risk(follow_up, event, horizon), float(risk.mean())
    ratio = Estimate(*(each / expected for each in observed)) if expected else UNKNOWN
    return {"observed_risk": observed, "predicted_risk": Estimate(expected), "observed_to_expected": ratio}


def calibration_table(risk: Array, follow_up: Array, event: Array, horizon: float) -> pd.DataFrame:
    """The `observed` risk by the horizon at each level of `predicted` risk, in bins of equal size."""
    n_bins = int(np.clip(event[follow_up <= horizon].sum() // _EVENTS_PER_BIN, _FEWEST_BINS, _MOST_BINS))
    bins = ((rankdata(risk) - 0.5) / len(risk) * n_bins).astype(int)
    rows = [
        (own.sum(), risk[own].mean(), *observed_risk(follow_up[own], event[own], horizon))
        for own in bins == np.unique(bins)[:, None]
    ]
    return pd.DataFrame(rows, columns=["n", "predicted", "observed", "low", "high"]).rename_axis("bin")


def typical_follow_up(follow_up: Array, event: Array) -> float:
    """The median of those without the event, if there are any, rounded down to two digits."""
    median = np.median(follow_up[event == event.min()]) or follow_up.max()
    unit = 10 ** (np.floor(np.log10(median)) - 1)
    return min(float(f"{np.floor(median / unit + 1e-9) * unit:.2g}"), float(follow_up.max()))
