"""False hits of `fit_features` with an outcome on the left, and of `meta_analyse`.

A whole call spends most of a small table's time on preparing and auditing it. So the models are fitted here by the
functions that it calls.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from benchmarks.calibration.tables import ALPHA, Table
from metabostat.featurewise.exposure.model import ExposureModel
from metabostat.featurewise.exposure.response import CONDITIONAL, COX, LINEAR, LOGISTIC, Response
from metabostat.featurewise.fdr import benjamini_hochberg
from metabostat.featurewise.hypotheses import Hypotheses
from metabostat.featurewise.meta_analysis import pool, signed_z

N_FEATURES, N_COMPOUNDS, N_MARKERS = 100, 200, 10


def any_hit(p):
    return bool((benjamini_hochberg(np.ravel(p)) < ALPHA).any())


@dataclass(frozen=True)
class Cohort:
    """An outcome that follows two covariates, as the features do.

    Attributes:
        features: "Gaussian", "skewed" (log-normal, and fitted as it is) or "gaps" (the lowest 30% are missing).
        design: "", "twice" for two alike samples of each person, "weights" for a sample of a fifth of those without
            an event, or "batch" for six batches that shift the features and lean to the cases.
    """

    family: str
    n_events: int = 15
    n_samples: int = 300
    features: str = "Gaussian"
    design: str = ""
    n_covariates: int = 2

    def __str__(self):
        events = (
            f"{self.n_samples} skewed outcomes" if self.family == LINEAR else f"{self.n_events} of {self.n_samples}"
        )
        more = f"{self.n_covariates} covariates" if self.n_covariates > 2 else ""
        designs = {"twice": "each measured twice", "weights": "weighted", "batch": "leaning batches"}
        return ", ".join(filter(None, [self.family, events, self.features, designs.get(self.design), more]))

    def draw(self, rng):
        """The values, the covariates and the outcome."""
        covariates = np.column_stack([rng.normal(size=self.n_samples), rng.integers(0, 2, self.n_samples)])
        values = rng.normal(size=(self.n_samples, N_FEATURES)) + covariates @ rng.normal(0, 0.3, (2, N_FEATURES))
        values = np.exp(values) if self.features == "skewed" else values
        values = (
            np.where(values < np.quantile(values, 0.3, axis=0), np.nan, values) if self.features == "gaps" else values
        )
        times = rng.exponential(np.exp(-covariates @ [0.5, 0.3]))
        if self.family == LINEAR:
            return values, covariates, Response(LINEAR, np.exp(rng.normal(size=self.n_samples)) + covariates[:, 0])
        if self.family == CONDITIONAL:
            sets = np.arange(self.n_samples) % self.n_events
            values += rng.normal(size=(self.n_events, N_FEATURES))[sets]
            is_first = times == pd.Series(times).groupby(sets).transform("min")
            return values, covariates, Response(CONDITIONAL, is_first.to_numpy(dtype=float), strata=sets)
        end = np.sort(times)[self.n_events - 1]
        event = (times <= end).astype(float)
        weights = 5 - 4 * event if self.design == "weights" else None
        return values, covariates, Response(self.family, event, np.minimum(times, end), weights=weights)


def false_hits(cohort, seed):
    rng = np.random.default_rng(seed)
    values, covariates, response = cohort.draw(rng)
    others = rng.normal(size=(len(values), cohort.n_covariates - 2))
    matrix, people = np.column_stack([np.ones(len(values)), covariates, others]), np.arange(len(values))
    is_exposure = np.arange(matrix.shape[1]) == 0
    model = ExposureModel(response, matrix, is_exposure, matrix[:, :0], [], people)
    if cohort.design == "batch":
        batch = np.where(rng.random(len(values)) < 0.5 * response.y, 0, rng.integers(0, 6, len(values)))
        values += rng.normal(size=(6, N_FEATURES))[batch]
        stratified = replace(model, response=replace(response, strata=batch))
        model = stratified if cohort.family == COX else replace(model, factors=[batch])
    if cohort.design == "twice":
        model, values = model.take(people.repeat(2)), values.repeat(2, axis=0)
        values += rng.normal(0, 0.5, values.shape)
    found = model.fit(values).test(
        Hypotheses.of_contrasts(pd.DataFrame({"coefficient": ["feature"]}), is_exposure[None])
    )
    return {
        "Any hit*": any_hit(found["p"]),
        "By Wald's p": any_hit(2 * ndtr(-np.abs(found["t"]))),
        "p < 0.05": (found["p"] < ALPHA).mean(),
    }


@dataclass(frozen=True)
class Pooling:
    """Cohorts whose errors differ threefold. In a `share` of the compounds, effects have an SD of `tau` errors."""

    n_cohorts: int
    tau: float = 0.0
    share: float = 1.0
    n_compounds: int = N_COMPOUNDS

    def __str__(self):
        some = "" if self.share == 1 else f" in {self.share:.0%} of the compounds"
        heterogeneity = f"τ of {self.tau:g} errors{some}" if self.tau else "no heterogeneity"
        return f"{self.n_cohorts} cohorts, {self.n_compounds} compounds, {heterogeneity}"

    def pooled(self, rng, is_marker):
        shape = (self.n_cohorts, self.n_compounds)
        errors = np.geomspace(0.58, 1.73, shape[0])[:, None] * rng.uniform(0.8, 1.25, shape)
        taus = self.tau * (rng.random(shape[1]) < self.share)
        return pool(errors * rng.normal(size=shape) + taus * rng.normal(size=shape) + 3 * is_marker, errors)


@dataclass(frozen=True)
class LogisticPooling:
    """Logistic fits of cohorts with two groups of these sizes. Markers differ by `effect` SDs, give or take `tau`."""

    sizes: tuple[int, ...]
    effect: float
    tau: float = 0.0
    n_compounds: int = 50

    def __str__(self):
        sizes = ", ".join(f"{size} v {size}" for size in self.sizes)
        heterogeneity = f"τ of {self.tau:g} SD" if self.tau else "no heterogeneity"
        return f"logistic, {sizes}, markers of {self.effect:g} SD, {heterogeneity}"

    def pooled(self, rng, is_marker):
        fits = [self.fit(rng, size, rng.normal(self.effect * is_marker, self.tau)) for size in self.sizes]
        estimates, errors, p = (np.array([fit[name].ravel() for fit in fits]) for name in ("estimate", "se", "p"))
        return pool(estimates, errors, signed_z(estimates, errors, p), np.nanmedian(errors, axis=1, keepdims=True))

    def fit(self, rng, size, effects):
        y, ones = np.repeat([0.0, 1.0], size), np.ones((2 * size, 1))
        model = ExposureModel(Response(LOGISTIC, y), ones, np.array([True]), ones[:, :0], [], np.arange(len(y)))
        fit = model.fit(rng.normal(np.outer(y, effects)))
        return fit.test(Hypotheses.of_contrasts(pd.DataFrame({"coefficient": ["feature"]}), np.array([[True]])))


def pooled_hits(setting, seed):
    is_marker = np.arange(setting.n_compounds) < N_MARKERS
    null = setting.pooled(np.random.default_rng(seed), np.zeros_like(is_marker))
    planted = benjamini_hochberg(setting.pooled(np.random.default_rng(seed), is_marker)["p"]) < ALPHA
    return {
        "Any hit*": any_hit(null["p"]),
        "By `p_random`": any_hit(null["p_random"]),
        "By `p_fixed`": any_hit(null["p_fixed"]),
        "FDR*": planted[~is_marker].sum() / max(planted.sum(), 1),
        "Power": planted[is_marker].mean(),
    }


FEW_EVENTS = [Cohort(family, features=features) for family in (LOGISTIC, COX) for features in ("Gaussian", "skewed")]
COHORTS = [
    *FEW_EVENTS,
    *(replace(each, n_covariates=8) for each in FEW_EVENTS[1::2]),
    Cohort(COX, 60, features="gaps"),
    *(Cohort(CONDITIONAL, *sizes, features) for sizes in ((15, 75), (40, 80)) for features in ("Gaussian", "skewed")),
    *(Cohort(family, 60, design="batch") for family in (LOGISTIC, COX)),
    *(replace(each, design="twice") for each in FEW_EVENTS[2:]),
    Cohort(LOGISTIC, 10, 20, design="twice"),
    *(Cohort(LOGISTIC, 60, features=features, design="weights") for features in ("Gaussian", "skewed")),
    Cohort(LINEAR, features="skewed"),
]
POOLINGS = [
    Pooling(3),
    Pooling(3, 1),
    Pooling(3, 2),
    Pooling(3, 2, 0.2),
    Pooling(3, 1, n_compounds=20),
    Pooling(2, 1),
    Pooling(8, 1),
    LogisticPooling((10, 10), 3),
    LogisticPooling((10, 30, 90), 2, 0.25),
]
TABLES = [Table("cohorts", false_hits, COHORTS), Table("cohorts-pooled", pooled_hits, POOLINGS)]
