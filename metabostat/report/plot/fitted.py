"""A fitted model as the figures see it, whether it stands alone or is one method of a comparison."""

import re
from dataclasses import dataclass, field
from functools import cached_property, singledispatch
from inspect import getmembers

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from metabostat.arms.estimator import final_step
from metabostat.core.errors import InputError
from metabostat.models.ropls.table import RoplsTable


@dataclass(frozen=True)
class Fitted:
    """A model and what is known about it.

    Attributes:
        parts: What it has learned, by the attribute's name less its final underscore.
        name: What a reader calls it.
        outcome: What it was fitted to, by sample.
        names: What a reader calls each feature; one that is not here is called by its ID.
        hits: The features that pass the FDR, if they were tested.
        performance: Its held-out performance, in a few words.
    """

    parts: dict
    name: str
    outcome: pd.Series | None = None
    names: pd.Series = field(default_factory=lambda: pd.Series(dtype=str))
    hits: pd.Index | None = None
    performance: str = ""


def learned_by(model: object) -> dict:
    """What the estimator that predicts, inside any pipeline or wrapper, has learned."""
    if model is None:
        return {}
    inner = final_step(model)
    on_demand = [name for name, _ in getmembers(type(inner), lambda member: isinstance(member, cached_property))]
    learned = (name for name in (*vars(inner), *on_demand) if name.endswith("_") and not name.startswith("_"))
    return {name[:-1]: getattr(model, name, getattr(inner, name)) for name in learned}  # a wrapper may relabel them


@singledispatch
def fitted_of(result: object, method: str | None = None, needing: str = "") -> Fitted:
    """The model of a result. Of several, the named `method`, or else the first that has the part `needing`."""
    raise InputError(f"This figure shows a fitted model or a comparison, not a {type(result).__name__}.")


@fitted_of.register
def _of_estimator(result: BaseEstimator, method: str | None = None, needing: str = "") -> Fitted:
    name = re.sub(r"(?<=PLS)DA$", "-DA", type(final_step(result)).__name__)
    try:
        check_is_fitted(result)
    except NotFittedError:
        raise InputError(f"This {name} has not been fitted. Call its fit first.") from None
    parts = learned_by(result)
    outcome = parts.get("y")
    if outcome is not None and "classes" in parts:
        outcome = outcome.astype("category")  # classes may be numbers
    return Fitted(parts, name, outcome)


@fitted_of.register
def _of_ropls(result: RoplsTable, method: str | None = None, needing: str = "") -> Fitted:
    parts = {"scores": result.scores, "loadings": result.loadings, "vip": result.features.get("vip")}
    return Fitted(parts, result.kind, result.y)
