"""Each arm fitted to all the samples, as it is reported, with the figures that the published recipe gives."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from metabostat.arms.learners import EstimatorLearner, LassoLearner, count_components, predictions
from metabostat.arms.selection import selected_by
from metabostat.core import splits
from metabostat.core.arrays import Array
from metabostat.models.lasso.logistic import LassoLogistic
from metabostat.models.latent.opls import OPLSDA
from metabostat.models.ropls.table import ropls_opls_q2
from metabostat.resampling import metrics
from metabostat.resampling.nested import make_fold
from metabostat.resampling.procedure import Screened, TwoGroupProcedure

_ROPLS_FOLDS = 7


@dataclass(frozen=True)
class Reported:
    """One arm on all the samples.

    Attributes:
        model: The fitted estimator, or None if no feature reached it.
        selected: A mask over all features, or None if the model shows no selection.
        r2y: The share of y that it fits.
        q2_apparent: Its Q2 when features, counts and the penalty are chosen, and X is scaled, before the folds.
    """

    model: Any
    selected: Array | None
    r2y: float
    q2_apparent: float
    n_components: float


def screen_all_rows(procedure: TwoGroupProcedure) -> Screened:
    """The filters and the battery on all the samples, with their real labels."""
    data = procedure.data
    return procedure.screen(make_fold(data, np.zeros(len(data.y), dtype=bool), data.y[None], select=True))


def report_arm(procedure: TwoGroupProcedure, screened: Screened, name: str, *, apparent: bool = True) -> Reported:
    """Fit an arm with its own engine."""
    data, arm = procedure.data, procedure.arms[name]
    used = procedure.features_for(arm, screened)[0]
    if not used.any():
        return Reported(None, used, 0.0, np.nan, np.nan)
    table = pd.DataFrame(screened.fold.X[:, used], data.ids, data.names[used])
    learner = EstimatorLearner(arm.model, procedure.seed, resampling=False)
    model = learner.fit_rows(data, table.to_numpy(), screened.fold.rows, data.y, table.columns)
    chosen = np.ones(used.sum(), dtype=bool) if arm.screen_selects else selected_by(model, table.columns)
    selected = None if chosen is None else data.names.isin(table.columns[chosen])
    r2y = float(metrics.q2(predictions(model, table, data, data.units)[0], data.as_numbers(data.y)))
    q2_apparent = _apparent_q2(model, table, screened) if apparent else np.nan
    return Reported(model, selected, r2y, q2_apparent, count_components(model))


def _apparent_q2(model: Any, table: pd.DataFrame, screened: Screened) -> float:
    data = replace(screened.fold.data, X=table.to_numpy())
    if isinstance(model, OPLSDA):
        cv = min(_ROPLS_FOLDS, len(table))
        return ropls_opls_q2(table, data.y, model.n_orthogonal_, scaling=model.scaling, cv=cv)
    if not isinstance(model, LassoLogistic):
        return np.nan
    folds = splits.partitions(model.cv, table, data.y, data.units, model.random_state)[0]
    fixed = clone(model).set_params(penalty=model.penalty_, l2_penalty=model.l2_penalty_, engine="native")
    predicted = np.empty((len(table), 1))
    for label in np.unique(folds):
        predicted[folds == label] = (
            LassoLearner(fixed).fit(make_fold(data, folds == label, data.y[None]), None).predicted[0]
        )
    return float(metrics.q2(predicted, data.as_numbers(data.y)))
