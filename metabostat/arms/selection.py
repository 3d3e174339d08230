"""Which features a fitted model selected."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from metabostat.core.arrays import Array

VIP_LIMIT = 1 - 1e-9
"""VIP > 1, less rounding: the only feature of a model has a VIP of exactly 1, and is selected."""


def final_step(model: BaseEstimator) -> BaseEstimator:
    """The estimator that predicts, inside any pipeline, parameter search or multilevel wrapper."""
    while True:
        inner = [vars(model).get(name) for name in ("best_estimator_", "model_")]
        if isinstance(model, Pipeline):
            model = model[-1]
        elif any(each is not None for each in inner):
            model = next(each for each in inner if each is not None)
        else:
            return model


def selected_by(model: BaseEstimator, names: pd.Index) -> Array | None:
    """A mask over `names`: what passed each selecting step, and then has a VIP above 1 or a non-zero coefficient.

    None if the model shows no selection, or mixes features so that it cannot be traced.
    """
    model = vars(model).get("best_estimator_", model)
    before = model[:-1] if isinstance(model, Pipeline) and len(model) > 1 else None
    own = _own_selection(final_step(model))
    if before is None:
        return own
    if not all(hasattr(step, "get_feature_names_out") for _, step in before.steps if step not in (None, "passthrough")):
        return own if own is not None and len(own) == len(names) else None
    text = names.astype(str).to_numpy(dtype=object)
    passed = pd.Index(before.get_feature_names_out(text))
    if not passed.isin(text).all() or (own is None and len(passed) == len(names)):
        return None
    return pd.Index(text).isin(passed if own is None else passed[own])


def _own_selection(model: BaseEstimator) -> Array | None:
    if hasattr(model, "get_support"):
        return np.asarray(model.get_support())
    if hasattr(model, "vip_"):
        return np.asarray(model.vip_) > VIP_LIMIT
    if isinstance(getattr(model, "coef_", None), pd.DataFrame):  # ours have the features in rows
        return model.coef_.to_numpy().any(axis=1)
    if hasattr(model, "coef_"):
        return np.atleast_2d(np.asarray(model.coef_)).any(axis=0)
    return None


def count_components(model: BaseEstimator) -> float:
    """The number of components of a latent-variable model, orthogonal ones included; NaN for any other."""
    last = final_step(model)
    if hasattr(last, "n_orthogonal_"):
        return last.n_orthogonal_ + 1
    return last.n_components_ if hasattr(last, "vip_") else np.nan
