"""PLS and OPLS as arms, selecting by VIP."""

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from metabostat.arms.base import Arm, ArmSettings, FDRHits, MarkerColumn, Preselection, engine_words
from metabostat.arms.fold import Fold, Learner
from metabostat.arms.pls_learner import PLSLearner
from metabostat.arms.selection import count_components
from metabostat.core.outcome import Classes, Quantities, TwoClasses
from metabostat.design.dataset import Dataset
from metabostat.models.latent.opls import OPLS, OPLSDA
from metabostat.models.latent.pls import PLS, PLSDA
from metabostat.models.ropls.table import ropls_opls_q2

MODEL_NAMES = {PLS: "PLS", PLSDA: "PLS-DA", OPLS: "OPLS", OPLSDA: "OPLS-DA"}
_SCALING_NAMES = {"uv": "UV", "pareto": "Pareto"}
_ROPLS_FOLDS = 7


def latent_model(settings: ArmSettings, scaling: str) -> BaseEstimator:
    """OPLS or OPLS-DA, or PLS-DA for several groups, which one predictive component cannot tell apart."""
    engine = "r" if settings.engine == "r" else "native"
    build = settings.choose(
        "PLS",
        {
            TwoClasses: partial(OPLSDA, settings.n_orthogonal),
            Classes: partial(PLSDA),
            Quantities: partial(OPLS, settings.n_orthogonal),
        },
    )
    return build(scaling=scaling, engine=engine, random_state=settings.random_state)


def pls_arm(settings: ArmSettings, scaling: str, *, after_fdr: bool = False) -> "PLSArm":
    """One of the published arms. Those with UV scaling vote in the consensus."""
    model = latent_model(settings, scaling)
    title, family = f"{MODEL_NAMES[type(model)]}, {_SCALING_NAMES[scaling]}", "opls"
    if after_fdr:
        title, family = f"FDR + {title}", "fdr_opls"
    preselection = FDRHits() if after_fdr else Preselection()
    return PLSArm(model, title=title, preselection=preselection, family=family if scaling == "uv" else "")


@dataclass(frozen=True)
class PLSArm(Arm):
    """A `PLS`, `PLSDA`, `OPLS` or `OPLSDA`."""

    @property
    def orthogonal(self) -> bool:
        return hasattr(self.estimator, "n_orthogonal")

    def learner(self, data: Dataset, random_state: int | None) -> Learner:
        model = self.estimator
        plain_settings = isinstance(model.cv, Integral) and model.engine == "native" and model.scaling != "none"
        if plain_settings and (data.outcome.n_responses == 1 or not self.orthogonal):
            return PLSLearner(model)
        return super().learner(data, random_state)

    def apparent_q2(self, model: BaseEstimator, fold: Fold) -> float:
        if not self.orthogonal:
            return np.nan
        y, n_folds = fold.data.outcome.target(fold.y[0]), min(_ROPLS_FOLDS, len(fold.X))
        return ropls_opls_q2(pd.DataFrame(fold.X), y, model.n_orthogonal_, scaling=model.scaling, cv=n_folds)

    def marker_columns(self, name: str, model: BaseEstimator | None) -> list[MarkerColumn]:
        if self.preselection.is_selection:
            return []
        return [
            MarkerColumn(f"vip_{name}", f"VIP ({self.title})", pd.Series(dtype=float) if model is None else model.vip_)
        ]

    def describe(self, model: BaseEstimator | None) -> str:
        if self.sentence:
            return self.sentence
        method = MODEL_NAMES[type(self.estimator)] + (" [@opls]" if self.orthogonal else "")
        scaling = _SCALING_NAMES.get(self.estimator.scaling, self.estimator.scaling)
        engine = engine_words(model, "R's ropls [@ropls]")
        text = f"{method} with {scaling} scaling was fitted by {engine} to {self.preselection.describe()}"
        if model is None:
            return f"{text}, of which there were none in all samples."
        kind, count = (
            ("orthogonal components", model.n_orthogonal_)
            if self.orthogonal
            else ("components", count_components(model))
        )
        asked = self.estimator.n_orthogonal if self.orthogonal else self.estimator.n_components
        how = f"chosen by inner cross-validation ({count} in all samples)" if asked is None else f"set to {asked}"
        selects = "" if self.preselection.is_selection else ", and selected those with VIP > 1"
        return f"{text}{selects}; its number of {kind} was {how}."

    def with_scaling(self, scaling: str) -> Self:
        return self.with_parameters(scaling=scaling)

    def native(self) -> Self:
        return self.with_parameters(engine="native")
