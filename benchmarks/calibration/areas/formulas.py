"""The default model through `fit_features`: trials with visits and drop-out, small groups and skewed predictors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import ndtri

import metabostat as ms
from benchmarks.calibration.settings import Drawn, real_logs
from benchmarks.calibration.tables import Table

N_FEATURES, N_MARKERS, N_WIDE = 40, 8, 200
DROPOUT, GAPS = 0.1, 0.05


def _study(values, **columns):
    return Drawn(12 + values, pd.DataFrame(columns).add_prefix("s", axis=0)).study("log2")


@dataclass(frozen=True)
class Trial:
    """Two groups of subjects at several visits; with one visit, independent samples.

    Attributes:
        serial: The correlation of neighbouring residuals, or the range that the features' own span.
        slopes: The SD of the subjects' own changes from the first visit to the last.
        spread: The first group's SD, relative to the second's.
        share: The features that have those slopes and that spread.
    """

    title: str
    sizes: tuple[int, int] = (20, 20)
    n_visits: int = 4
    subject_sd: float = 1.0
    serial: tuple[float, float] = (0.0, 0.0)
    slopes: float = 0.0
    spread: float = 1.0
    share: float = 1.0
    effect: float = 2.0

    def __str__(self):
        visits = f" × {self.n_visits} visits" if self.n_visits > 1 else ""
        return f"{self.sizes[0]} v {self.sizes[1]}{visits}, {self.title}"

    @property
    def formula(self):
        return "group * time + (1 | subject)" if self.n_visits > 1 else "group"

    def draw(self, seed, n_markers=0):
        """A study whose markers drift away in the second group, or with one visit are shifted."""
        rng, shape = np.random.default_rng(seed), (sum(self.sizes), self.n_visits, N_FEATURES)
        values, progress = rng.normal(size=shape), np.linspace(1, 0, self.n_visits)[::-1, None]
        for feature, rho in enumerate(np.linspace(*self.serial, N_FEATURES) if any(self.serial) else ()):
            values[:, 1:, feature] *= np.sqrt(1 - rho**2)
            values[:, :, feature] = lfilter([1], [1, -rho], values[:, :, feature])
        own, flawed = rng.normal(size=(2, shape[0], 1, N_FEATURES)), np.arange(N_FEATURES) < self.share * N_FEATURES
        values += self.subject_sd * own[0] + self.slopes * flawed * own[1] * (progress - 0.5)
        values[: self.sizes[0], :, flawed] *= self.spread
        values[self.sizes[0] :, :, :n_markers] += self.effect * progress
        left = np.cumsum(rng.random((shape[0], self.n_visits - 1)) < DROPOUT, axis=1) > 0
        values[rng.random(shape) < GAPS] = np.nan
        subjects, visits = np.nonzero(np.column_stack([np.ones(shape[0], dtype=bool), ~left]))
        groups, times = np.where(subjects < self.sizes[0], "a", "b"), [f"t{visit}" for visit in visits]
        return _study(values[subjects, visits], group=groups, time=times, subject=subjects)


def hits(study, formula):
    """Terms × features, by default and as `lm` or lmerTest would have them."""
    fits = (ms.fit_features(study, formula, moderate=moderate, n_jobs=1) for moderate in ("auto", False))
    return [fit.terms["hit"].to_numpy().reshape(len(fit.summary), -1) for fit in fits]


def null_visits(trial, seed):
    default, written = (found.any(axis=1) for found in hits(trial.draw(seed), trial.formula))
    rates = {f"any hit: {term}*": hit for term, hit in zip(("group", "time", "group:time"), default, strict=True)}
    return rates | {"as written: group": written[0], "as written: group:time": written[-1]}


@dataclass(frozen=True)
class PartlyPaired:
    """Some subjects in both groups, and others in only one."""

    n_pairs: int
    n_singles: int
    formula = "group + (1 | subject)"

    def __str__(self):
        return f"{self.n_pairs} pairs, and {self.n_singles} v {self.n_singles} others"

    def draw(self, seed):
        rng, n_pairs = np.random.default_rng(seed), self.n_pairs
        subjects = np.concatenate([np.arange(n_pairs).repeat(2), n_pairs + np.arange(2 * self.n_singles)])
        own, shared = rng.normal(size=(2, len(subjects), N_WIDE))
        return _study(own + shared[subjects], group=np.tile(["a", "b"], len(subjects) // 2), subject=subjects)


@dataclass(frozen=True)
class WithLimit:
    """Features that lose up to 30% of their values to a detection limit, and 5% at random."""

    sizes: tuple[int, int]
    spread: float = 1.0
    formula = "group"

    def __str__(self):
        spread = f", SD × {self.spread:g} in the first" if self.spread != 1 else ""
        return f"{self.sizes[0]} v {self.sizes[1]}, with a detection limit{spread}"

    def draw(self, seed):
        rng, group = np.random.default_rng(seed), np.repeat(["a", "b"], self.sizes)
        values = rng.normal(size=(len(group), N_WIDE)) * np.where(group == "a", self.spread, 1)[:, None]
        values[(values < ndtri(np.linspace(0, 0.3, N_WIDE))) | (rng.random(values.shape) < GAPS)] = np.nan
        return _study(values, group=group)


@dataclass(frozen=True)
class SkewedPredictor:
    """Sixty samples of a public study, and a log-normal predictor that has nothing to do with them."""

    source: str
    formula = "crp"

    def __str__(self):
        return f"{self.source}, n = 60, a skewed predictor"

    def draw(self, seed):
        rng, logs = np.random.default_rng(seed), real_logs(self.source)[0]
        values = logs[np.ix_(rng.permutation(len(logs))[:60], rng.permutation(logs.shape[1])[:N_WIDE])]
        return _study(values, crp=rng.lognormal(0, 1.2, 60))


def null_term(setting, seed):
    default, written = hits(setting.draw(seed), setting.formula)
    return {"any hit*": default.any(), "as written": written.any()}


def planted(trial, seed):
    default, written = (found[-1] for found in hits(trial.draw(seed, N_MARKERS), trial.formula))
    false, false_as_written = (found[N_MARKERS:].sum() / max(found.sum(), 1) for found in (default, written))
    return {
        "power": default[:N_MARKERS].mean(),
        "FDR*": false,
        "as written: power": written[:N_MARKERS].mean(),
        "as written: FDR": false_as_written,
    }


CLEAN = Trial("clean")
SERIAL = Trial("serial correlation 0.6", n_visits=6, serial=(0.6, 0.6))
SMALL = Trial("clean", (5, 5), 1, subject_sd=0, effect=2.5)
NOISY = Trial("SD doubled in the first", (10, 30), 1, subject_sd=0, spread=2.0)
VISITS = [
    CLEAN,
    SERIAL,
    Trial("serial correlation 0 to 0.9", (6, 6), 5, serial=(0.0, 0.9)),
    Trial("random slopes", slopes=1.5),
    Trial("strong random slopes", n_visits=6, slopes=3),
    Trial("SD doubled in the first", (10, 30), spread=2.0),
    Trial("little subject variance", (4, 4), 7, subject_sd=0.5),
]
ONE_TERM = [
    SMALL,
    NOISY,
    PartlyPaired(8, 12),
    *(WithLimit(sizes, spread) for sizes, spread in [((8, 16), 1), ((20, 20), 1), ((15, 45), 2), ((40, 40), 2)]),
    *map(SkewedPredictor, ("sacurine", "diaplasma", "pimqc-demo")),
]
TABLES = [
    Table("formulas-visits", null_visits, VISITS),
    Table("formulas-terms", null_term, ONE_TERM),
    Table("formulas-planted", planted, [CLEAN, SERIAL, SMALL], count=200),
]
