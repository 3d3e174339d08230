"""The tables of a new panel."""

import numpy as np
import pandas as pd
from scipy.special import expit, stdtrit

from metabostat.core.errors import InputError
from metabostat.featurewise.guard import MIN_FEATURES
from metabostat.resampling.metrics import corrected_t_test, subjects_per_class
from metabostat.resampling.panel_folds import Nested, PanelProblem, pairs_in_order
from metabostat.resampling.roc import auc_interval as auc_interval
from metabostat.resampling.roc import wilson
from metabostat.workflows.two_groups import TwoGroups

_STAND_IN, _MOST_STAND_INS, _NAMED_STAND_INS = 0.7, 10, 2
_Z = 1.959964


def held_out_tables(problem: PanelProblem, nested: Nested) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The performance of the whole procedure, and the AUC of each size."""
    scores = np.dstack([nested.score, nested.clinical_only, nested.by_size])
    right, total = pairs_in_order(problem, nested.folds, scores)
    if not total.any():
        raise InputError(
            "No fold holds two subjects of different groups from one batch, so there is no held-out AUC. Lower n_folds "
            "or, if the batches do not matter, use Recipe(adjust_batch=False)."
        )
    n_cases, n_controls = subjects_per_class(problem.y == 1, problem.design.units)
    # Only some of the pairs meet in a fold. Their sampling adds to the variance, as fewer subjects would.
    widening = 1 + 1.5 / (1 / n_cases + 1 / n_controls) / total.sum()
    auc, clinical, *by_size = [
        (each, *auc_interval(each, n_cases / widening, n_controls / widening)) for each in right.sum(0) / total.sum()
    ]
    rows, weights = {"auc": auc}, problem.balanced_weights(np.ones(len(problem.y), dtype=bool))
    for name, code, count in (("sensitivity", 1, n_cases), ("specificity", 0, n_controls)):
        share = np.average((nested.called == code).mean(axis=0), weights=weights * (problem.y == code))
        rows[name] = (share, float(wilson(share, count, -_Z)), float(wilson(share, count, _Z)))
    if problem.clinical.shape[1]:
        n_folds, gain = int(nested.folds.max()) + 1, auc[0] - clinical[0]
        error = corrected_t_test((right[:, 0] - right[:, 1])[total > 0] / total[total > 0], n_folds)[1]
        margin = stdtrit(n_folds - 1, 0.975) * error
        rows |= {"auc_clinical": clinical, "auc_added": (gain, gain - margin, gain + margin)}
    performance = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="measure"), ["estimate", "low", "high"])
    curve = pd.DataFrame(by_size, pd.RangeIndex(1, len(by_size) + 1, name="size"), ["auc", "low", "high"])
    return performance.astype(float), curve.assign(auc_smoothed=nested.final.smoothed)


def frequencies(data: TwoGroups, nested: Nested) -> pd.Series:
    """The share of the outer folds that chose each feature, the highest first."""
    shares = np.bincount(np.concatenate(nested.panels), minlength=len(data.passed)) / len(nested.panels)
    frequency = pd.Series(shares, data.table.columns.rename("feature"), name="frequency")
    return frequency[data.passed | (shares > 0)].sort_values(ascending=False, kind="stable")


def stand_ins(data: TwoGroups, panel: pd.Index, frequency: pd.Series) -> pd.DataFrame:
    """Each panel feature's closest correlates, within the groups and batches, and beyond the samples' overall level."""
    known = [np.ones(len(data.y)), data.y]
    if data.complete.shape[1] >= MIN_FEATURES:  # dilution makes unrelated features correlate
        known.append(((data.complete - data.complete.mean()) / data.complete.std()).median(axis=1).fillna(0).to_numpy())
    model = np.column_stack(known if data.design.nuisance.matrix is None else [*known, data.design.nuisance.matrix])
    residuals = data.complete - model @ np.linalg.lstsq(model, data.complete)[0]
    lengths = np.linalg.norm(residuals, axis=0)
    residuals /= np.where(lengths > 1e-10 * np.linalg.norm(data.complete, axis=0), lengths, np.inf)
    rows = []
    for feature in panel:
        correlation = (residuals[feature] @ residuals).drop(panel).round(10)
        close = correlation[correlation.abs() >= _STAND_IN].sort_values(key=abs, ascending=False, kind="stable")
        rows += [(feature, other, value, frequency[other]) for other, value in close[:_MOST_STAND_INS].items()]
    return pd.DataFrame(rows, columns=["feature", "stand_in", "correlation", "frequency"])


def panel_table(coefficients: pd.Series, frequency: pd.Series, others: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    table = pd.DataFrame({"coefficient": coefficients, "frequency": frequency[coefficients.index]})
    best = (others.loc[others["feature"] == feature, "stand_in"].head(_NAMED_STAND_INS) for feature in table.index)
    return table.assign(stand_ins=["; ".join(names[each]) for each in best]).rename_axis("feature")


def predictions(data: TwoGroups, nested: Nested) -> pd.DataFrame:
    held_out = {"probability": expit(nested.score).mean(axis=0), "called": nested.called.mean(axis=0)}
    return pd.DataFrame({"group": data.groups.labels} | held_out).rename_axis("sample")
