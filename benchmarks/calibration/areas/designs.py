"""The tests of `analyse_design`: without an effect, and with one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd

import metabostat as ms
from benchmarks.calibration.tables import ALPHA, Table
from tests.studies import real_study

N_FEATURES, N_MARKERS, N_SHUFFLES = 40, 10, 19
FACTORS = ["a", "b"]
URINE_SD = 0.9


@dataclass(frozen=True)
class Experiment:
    """A kind of study in which "b" has a strong effect. `draw` gives log2 values and the sample sheet."""

    name: str
    draw: Callable
    options: dict = field(default_factory=dict)

    def __str__(self):
        return self.name

    def study(self, seed):
        values, sheet = self.draw(np.random.default_rng(seed))
        sheet = sheet.set_axis([f"s{i:03d}" for i in range(len(sheet))])
        table = pd.DataFrame(12 + values, sheet.index, [f"f{j:03d}" for j in range(values.shape[1])])
        return ms.Study(table, sheet, intensity_scale="log2")

    def tested(self, seed):
        """The fitted ASCA of `analyse_design`, with the least work for its PLS model."""
        settings = {"n_splits": 1, "max_components": 1, "n_permutations": N_SHUFFLES, "random_state": seed, "n_jobs": 1}
        return ms.analyse_design(self.study(seed), FACTORS, **settings, **self.options).asca


def crossed(sizes, n_levels=2):
    """Replicates per cell for each level of "a"."""
    rows = [(a, b) for a, size in enumerate(sizes) for b in range(n_levels) for _ in range(size)]
    return pd.DataFrame(rows, columns=FACTORS)


def noise(rng, sheet, n_features=N_FEATURES, spread=1.0):
    """Unit noise, times `spread` in the first level of "a", with the effect of "b" in the last ten features."""
    values = rng.normal(size=(len(sheet), n_features)) * np.where(sheet["a"] == 0, spread, 1)[:, None]
    values[:, -N_MARKERS:] += 2 * np.outer(sheet["b"] % 2, (-1) ** np.arange(N_MARKERS))
    return values


def offsets(rng, codes, n_features=N_FEATURES):
    return rng.normal(size=(codes.max() + 1, n_features))[codes]


def plain(sizes, spread=1.0, n_features=N_FEATURES, gaps=0.0):
    def draw(rng):
        values = noise(rng, sheet := crossed(sizes), n_features, spread)
        return np.where(rng.random(values.shape) < gaps, np.nan, values), sheet

    return draw


def some_spread_widely(rng):
    values = noise(rng, sheet := crossed((4, 12)), 100)
    values[sheet["a"] == 0, :20] *= 3
    return values, sheet


def batches(rng):
    sheet = crossed((10, 10))
    sheet["batch"] = np.where((np.arange(40) % 10 < 7) == (sheet["a"] == 0), 0, 1)
    return noise(rng, sheet) + offsets(rng, sheet["batch"]), sheet


def confounding_age(rng):
    sheet = crossed((8, 8))
    sheet["age"] = rng.normal(size=len(sheet)) + 1.5 * sheet["a"]
    return noise(rng, sheet) + np.outer(sheet["age"], rng.normal(size=N_FEATURES)), sheet


def visits(n_subjects, n_visits):
    sheet = pd.DataFrame(product(range(n_subjects), range(n_visits)), columns=["animal", "b"])
    return sheet.assign(a=sheet["animal"] % 2)


def courses(rng, sheet, series):
    """Each series is a random walk around the animal's own level."""
    walks = pd.DataFrame(rng.normal(size=(len(sheet), N_FEATURES))).groupby(series.to_numpy()).cumsum().to_numpy()
    return 0.5 * noise(rng, sheet) + walks + offsets(rng, sheet["animal"])


def copied_row(rng):
    values = courses(rng, sheet := visits(12, 5), sheet["animal"])
    values[5] = values[0]
    return values, sheet


def missing_visits(rng):
    values = courses(rng, sheet := visits(12, 5), sheet["animal"])
    kept = (sheet["b"] == 0) | (rng.random(len(sheet)) > 0.2)
    return values[kept], sheet[kept]


def drop_out(rng):
    """The animals of one group leave early. A table this wide shows an error that they share."""
    sheet = visits(20, 5)
    last = np.where(np.arange(20) % 2, 5, rng.geometric(0.45, 20))
    last[0] = last[2] = 5
    sheet = sheet[sheet["b"] < last[sheet["animal"]]]
    return noise(rng, sheet, 1000) + 0.3 * offsets(rng, sheet["animal"], 1000), sheet


def cages(rng):
    sheet = visits(24, 2)
    sheet["cage"] = sheet["animal"] % 12
    return courses(rng, sheet, sheet["animal"]) + offsets(rng, sheet["cage"]), sheet


def crossover(rng):
    sheet = pd.DataFrame(product(range(10), range(2), range(4)), columns=["animal", "a", "b"])
    sheet["period"], visit = (sheet["animal"] + sheet["a"]) % 2, 2 * sheet["animal"] + sheet["a"]
    return courses(rng, sheet, visit) + offsets(rng, visit) + offsets(rng, sheet["period"]), sheet


def at_detection_limit(draw, share, spread_of_means=0.0):
    """The lowest values of the table are missing."""

    def censored(rng):
        values, sheet = draw(rng)
        values += spread_of_means * rng.normal(size=values.shape[1])
        return np.where(values < np.quantile(values, share), np.nan, values), sheet

    return censored


def urine(dilution):
    """Normalised urine, diluted again as widely as raw urine is."""

    def draw(rng):
        table, sheet = real_study("sacurine", intensity_scale="log10").observed.to_numpy(), crossed((10, 10))
        values = np.log2(10) * table[rng.permutation(len(table))[: len(sheet)]]
        values += rng.normal(0, URINE_SD, (len(sheet), 1))
        return values + np.log2(dilution) * sheet[["a"]].to_numpy(), sheet

    return draw


def knockout(rng):
    values, sheet = plain((4, 4), n_features=60, gaps=0.05)(rng)
    values[sheet["a"] == 1, :N_MARKERS] = np.nan
    return values, sheet


def shifted(draw, response):
    """The first ten features move by `response` in each level of "a", five up and five down."""

    def with_effect(rng):
        values, sheet = draw(rng)
        values[:, :N_MARKERS] += np.outer(np.take(response, sheet["a"]), (-1) ** np.arange(N_MARKERS))
        return values, sheet

    return with_effect


SUBJECTS = {"subject": "animal"}
WITHOUT_EFFECT = [
    Experiment("4 v 4 v 4", plain((4, 4, 4))),
    Experiment("3 v 5 v 8, SD × 2 in the first", plain((3, 5, 8), 2.0)),
    Experiment("3 v 5 v 8, 15% gaps at random", plain((3, 5, 8), gaps=0.15)),
    Experiment("3 v 5 v 8, SD × 2 in the first, 15% gaps, 500 features", plain((3, 5, 8), 2.0, 500, 0.15)),
    Experiment("two batches, split 70/30", batches),
    Experiment("a confounding covariate", confounding_age, {"covariates": "age"}),
    Experiment("12 animals × 5 visits, not declared, 20% missed", missing_visits),
    Experiment("12 animals × 5 visits, one row copied", copied_row, SUBJECTS),
    Experiment("20 animals × 5 visits, one group drops out, 1000 features", drop_out, SUBJECTS),
    Experiment("24 animals in 12 cages, not declared", cages, SUBJECTS),
    Experiment("crossover, 10 × 2 periods × 4 times", crossover, SUBJECTS | {"covariates": "period"}),
    Experiment("sacurine, 10 v 10, 30% more dilute", urine(0.7)),
    Experiment("4 v 12, SD × 3 in the first in 20 of 100 features", some_spread_widely),
    Experiment("8 v 8, SD × 2 in the first, lowest 15% missing", at_detection_limit(plain((8, 8), 2.0, 200), 0.15)),
    Experiment("the same at 4 v 12, with unlike means", at_detection_limit(plain((4, 12), 2.0, 200), 0.15, 2.0)),
    Experiment("the same with 1000 features", at_detection_limit(plain((4, 12), 2.0, 1000), 0.15, 2.0)),
    Experiment("the same at 4 v 4, with like means", at_detection_limit(plain((4, 4), 2.0, 1000), 0.15)),
    Experiment("4 v 12, SD × 2 in the first, lowest 60% missing", at_detection_limit(plain((4, 12), 2.0, 200), 0.6)),
]
WITH_EFFECT = [
    Experiment("4 v 4, shift 1", shifted(plain((4, 4)), (0, 1))),
    Experiment("3 v 5 v 8, shifts 0.5 and 1", shifted(plain((3, 5, 8)), (0, 0.5, 1))),
    Experiment("sacurine, 10 v 10, shift 1", shifted(urine(1.0), (0, 1))),
    Experiment("five times of 3, rising by 1.5 and returning", shifted(plain((3,) * 5), (0, 1, 1.5, 1, 0))),
    Experiment("4 v 4, 10 of 60 absent in one level, 5% gaps", knockout),
]


def false_findings(experiment, seed):
    asca = experiment.tested(seed)
    return {
        "factor*": asca.table_.loc["a", "p"] <= ALPHA,
        "interaction*": asca.table_.loc["a × b", "p"] <= ALPHA,
        "any hit: factor*": asca.features_["a"]["hit"].any(),
        "any hit: interaction*": asca.features_["a × b"]["hit"].any(),
    }


def true_findings(experiment, seed):
    asca = experiment.tested(seed)
    hits = asca.features_["a"]["hit"].reindex(experiment.study(seed).features.index, fill_value=False).to_numpy()
    return {
        "effect found": asca.table_.loc["a", "p"] <= ALPHA,
        "markers found": hits[:N_MARKERS].mean(),
        "false markers": hits[N_MARKERS:].sum() / max(hits.sum(), 1),
    }


def false_vip(experiment, seed):
    study, model = experiment.study(seed), ms.StructuredPLS(FACTORS, n_components=4)
    table = ms.vip_test(model, study.intensities, study.samples, n_permutations=100, n_bootstraps=0, n_jobs=1)
    return {"any hit: VIP q*": table.loc["a", "selected"].any()}


TABLES = [
    Table("designs", false_findings, WITHOUT_EFFECT),
    Table("designs-power", true_findings, WITH_EFFECT, 100),
    Table("designs-vip", false_vip, WITHOUT_EFFECT[1:2]),
]
