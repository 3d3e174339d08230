"""The whole two-group analysis as one procedure, from training rows to each arm's predictions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from metabostat import r
from metabostat.arms.builtin import Arm, significant_vip, stable_features
from metabostat.arms.learners import Fold, Outcome, learner_for
from metabostat.core.arrays import Array
from metabostat.core.splits import fixed_seed
from metabostat.models.latent.multilevel import within_subject
from metabostat.preprocess import FoldPreprocessor, Prepared, presence_in_best_group
from metabostat.resampling.data import Data
from metabostat.univariate import FeatureTester, Observations

STRATUM_SIZE = 8


@dataclass(frozen=True)
class Screened:
    """A fold after preprocessing, the filters and the battery.

    Attributes:
        fold: Its X is complete, transformed and adjusted, with every feature still in place.
        steps: The fitted preprocessing.
        presence: Labellings × features: the share present in the better group.
        passed: Labellings × features: what passed the filters.
        p: Labellings × features: the battery's p, as `q` is its q; NaN where a feature did not pass.
    """

    fold: Fold
    steps: FoldPreprocessor
    presence: Array
    passed: Array
    p: Array
    q: Array


@dataclass(frozen=True)
class TwoGroupProcedure:
    """Filters, imputation, covariate adjustment, the battery and every arm, all learned from training rows.

    Attributes:
        data: The samples of the two groups after the steps that run once, with gaps.
        covariates: Samples × covariates, which are regressed out of the multivariate arms' input; or None.
        test: The battery's routing.
        r_battery: Whether R runs the battery.
    """

    data: Data
    prepared: Prepared
    observations: Observations
    covariates: Array | None
    arms: dict[str, Arm]
    test: str
    fdr: float
    r_battery: bool
    seed: int
    quick = False

    @property
    def batch(self) -> int:
        return int(np.clip(5e6 // self.data.X.size, 2, 50))

    @property
    def strata(self) -> Array | None:
        """Blocks of subjects whose covariates predict the group about equally well.

        Shuffling labels inside them keeps the groups as confounded as they really are. Free shuffles would not,
        and adjusted data fit such labels worse than they fit the real ones, even with no effect at all.
        """
        if self.covariates is None:
            return None
        first = np.unique(self.data.units, return_index=True)[1]
        covariates = self.covariates[first] - self.covariates[first].mean(axis=0)
        propensity = covariates @ np.linalg.lstsq(covariates, self.data.y[first])[0]
        return ((rankdata(propensity.round(10), "min") - 1) // STRATUM_SIZE).astype(int)[self.data.units]

    def run(self, fold: Fold) -> list[Outcome]:
        screened = self.screen(fold)
        outcomes = []
        for arm in self.arms.values():
            masks = self.features_for(arm, screened)
            outcome = learner_for(arm.model, self.data, self.seed).fit(screened.fold, masks)
            if arm.screen_selects and fold.select:
                outcome.selected = masks
            outcomes.append(outcome)
        return outcomes

    def screen(self, fold: Fold) -> Screened:
        """Everything that comes before the arms."""
        train, training = fold.rows[: fold.n_train], fold.X[: fold.n_train]
        steps = FoldPreprocessor(self.prepared, self.data.names).fit(training)
        presence = presence_in_best_group(~np.isnan(training), fold.y)
        passed = steps.usable_ & (presence >= (self.prepared.recipe.min_group_presence or 0)) & (presence > 0)
        covariates = None if self.covariates is None else self.covariates[train]
        tester = FeatureTester(steps.observed(training), self.observations.take(train), covariates, self.test)
        p, q = np.full((2, *passed.shape), np.nan)
        for b, y in enumerate(fold.y):
            if len(family := np.flatnonzero(passed[b])):
                found = self.battery_in_r(tester, y, family) if self.r_battery else tester.run(y, family)
                p[b, family], q[b, family] = found["p"], found["q"]
        return Screened(replace(fold, X=self._adjusted(steps.complete(fold.X), fold)), steps, presence, passed, p, q)

    def battery_in_r(self, tester: FeatureTester, y: Array, family: Array) -> Any:
        return r.battery(pd.DataFrame(tester.X[:, family]), y[tester.first] == 1, self.test)

    def _adjusted(self, X: Array, fold: Fold) -> Array:
        if self.observations.paired:
            return within_subject(X, self.observations.units[fold.rows])
        if self.covariates is None:
            return X
        covariates = self.covariates[fold.rows] - self.covariates[fold.rows[: fold.n_train]].mean(axis=0)
        slopes = np.linalg.pinv(covariates[: fold.n_train], rcond=1e-10) @ X[: fold.n_train]
        return X - covariates @ slopes

    def features_for(self, arm: Arm, screened: Screened) -> Array:
        """Labellings × features: what the arm's model is given."""
        if arm.screen == "fdr":
            return screened.q < self.fdr
        if arm.screen == "vip_q":
            return significant_vip(
                screened.fold, screened.passed, screened.p, arm.model, self.fdr, fixed_seed(self.seed, "vip")
            )
        if arm.screen == "stability":
            ridge = float(self.arms["lasso"].model.l2_penalty or 0)
            return stable_features(screened.fold, screened.passed, ridge, fixed_seed(self.seed, "stability"))
        return screened.passed
