"""The test of sets, beside Fisher's test on a list of hits; and the grouping of ions into compounds.

All the data sets of a setting share one sample sheet, so its design is worked out once, and only the values change.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pandas as pd
from metabostat.featurewise.plan import Options
from scipy.stats import false_discovery_control, hypergeom, norm

import metabostat as ms
from benchmarks.calibration.tables import ALPHA, Table
from metabostat.design.designing import find_design
from metabostat.featurewise.battery import Battery
from metabostat.workflows.enrichment.tables import JudgedSets
from metabostat.workflows.enrichment.terms import design_terms, outcome_term, terms_of

SIZES = [10, 4, 5, 6, 8, 8, 10, 12, 15, 20]
SET_OF = np.repeat(np.arange(len(SIZES) + 52), [*SIZES, *[1] * 52])
NAMES = pd.Index([f"f{j:03d}" for j in range(len(SET_OF))])
SETS = [tuple(np.flatnonzero(each == SET_OF)) for each in range(len(SIZES))]
N_SHUFFLES = 499


def noise(n_rows, rng, correlation=0.6):
    """Standard normal features that correlate within each set."""
    shared = rng.normal(size=(n_rows, SET_OF.max() + 1))[:, SET_OF]
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * rng.normal(size=shared.shape)


def independent(rng, sizes=(20, 20)):
    return noise(sum(sizes), rng), {"group": np.repeat(range(len(sizes)), sizes)}


def uncorrelated(rng):
    return noise(40, rng, 0), {"group": np.repeat([0, 1], 20)}


def batches(rng):
    batch = np.repeat([0, 1, 0, 1], [14, 6, 6, 14])
    return noise(40, rng) + 2 * noise(2, rng)[batch], {"group": np.repeat([0, 1], 20), "batch": batch}


def repeats(rng):
    animal = np.repeat(range(16), 3)
    return noise(16, rng)[animal] + noise(48, rng) / 2, {"group": animal // 8, "animal": animal}


def pairs(rng):
    subject = np.repeat(range(12), 2)
    return 2 * noise(12, rng)[subject] + noise(24, rng), {"group": np.tile([0, 1], 12), "subject": subject}


def unequal_spreads(rng):
    values, columns = independent(rng, (10, 30))
    return values * (2 - columns["group"])[:, None], columns


def diluted(rng):
    values, columns = independent(rng)
    values = values * rng.uniform(0.5, 1.5, SET_OF.max() + 1)[SET_OF]
    return values + (rng.normal(0, 0.5, 40) - 0.75 * columns["group"])[:, None], columns


def scattered(rng):
    values, columns = independent(rng)
    return values + np.outer(columns["group"], rng.choice([-1, 0, 1], len(NAMES), p=[0.1, 0.8, 0.1])), columns


def visits(rng):
    """Each subject's errors are a random walk, a tenth of the samples are missing, and time changes everything."""
    subject, time = np.divmod(np.arange(60), 3)
    walks = noise(60, rng).reshape(20, 3, -1).cumsum(axis=1).reshape(60, -1)
    values, kept = (
        noise(20, rng)[subject] + walks + noise(3, rng)[time],
        np.delete(np.arange(60), [2, 13, 14, 29, 40, 56]),
    )
    columns = {"group": subject % 2, "time": np.char.add("t", time.astype(str)), "subject": subject}
    return values[kept], {name: column[kept] for name, column in columns.items()}


def factorial(rng):
    group, diet = np.divmod(np.arange(30) % 6, 3)
    return noise(30, rng), {"group": group, "diet": np.char.add("d", diet.astype(str))}


def three_groups(rng):
    values, columns = independent(rng, (8, 12, 20))
    return values * np.where(columns["group"] == 0, 2, 1)[:, None], columns


def skewed_quantity(rng):
    dose = np.exp(norm.ppf((np.arange(30) + 0.5) / 30))
    return noise(30, rng) * np.sqrt(dose)[:, None], {"group": np.arange(30) % 2, "dose": dose}


@cache
def _first_study(setting):
    study = setting.study(0)
    return study, find_design(study, study.samples[["group"]])


@cache
def _outcome_term(setting):
    study, design = _first_study(setting)
    return outcome_term(ms.prepare(study), study.samples["group"].astype("category"), design, NAMES[:0])


def as_comparison(setting, logs):
    return [replace(_outcome_term(setting), logs=logs)]


def as_several_groups(setting, logs):
    """A comparison without Fisher's test beside it."""
    return as_comparison(setting, logs)


@cache
def _quantity_term(setting):
    study = setting.study(0)
    design = find_design(study, study.samples[["dose"]])
    return outcome_term(ms.prepare(study), study.samples["dose"], design, NAMES[:0])


def as_quantity(setting, logs):
    return [replace(_quantity_term(setting), logs=logs)]


@cache
def _formula_terms(setting):
    return terms_of(ms.fit_features(setting.study(0), "group * time + (1 | subject)", moderate=False, n_jobs=1))


def as_formula(setting, logs):
    """Time truly changes the sets, so only the other terms are judged."""
    return [replace(term, logs=logs) for term in _formula_terms(setting) if term.name != "time"]


def as_design(setting, logs):
    (study, design), factors = _first_study(setting), ["group", "diet"]
    return design_terms(ms.ASCA(factors, n_permutations=0).fit(logs, study.samples), logs, factors, design)


@dataclass(frozen=True)
class Setting:
    """A kind of study, and the change in each member of the first set in group 1, in standard deviations."""

    name: str
    make: Callable
    changes: tuple[float, ...] = (0,) * 10
    analyse: Callable = as_comparison

    def __str__(self):
        return self.name

    def draw(self, seed):
        values, columns = self.make(np.random.default_rng(seed))
        values[:, SET_OF == 0] += np.outer(columns["group"] == 1, self.changes)
        return pd.DataFrame(16 + 0.7 * values, [f"s{i:03d}" for i in range(len(values))], NAMES), columns

    def study(self, seed):
        logs, columns = self.draw(seed)
        sheet = pd.DataFrame(columns | {"group": np.char.add("g", columns["group"].astype(str))}, logs.index)
        return ms.Study(logs, sheet, intensity_scale="log2")


def fisher(is_hit):
    """The q of each set's one-sided Fisher test, against the measured features."""
    n_hits = np.bincount(SET_OF, is_hit)[: len(SIZES)]
    return false_discovery_control(hypergeom.sf(n_hits - 1, len(NAMES), is_hit.sum(), SIZES))


def q_values(setting, seed):
    """Each set's q by `enrich`'s test and, in a comparison, by Fisher's on two lists of the default test's hits."""
    logs, columns = setting.draw(seed)
    p = [JudgedSets(term, NAMES, SETS, N_SHUFFLES, seed).p for term in setting.analyse(setting, logs)]
    lists = {}
    if setting.analyse is as_comparison:
        battery = Battery(logs.to_numpy(), _first_study(setting)[1], columns["group"], 2, Options(guard_level=True))
        found = battery.run(battery.classes_of(columns["group"]), np.arange(len(NAMES)))
        lists = {"Fisher, hits at p < 0.05": found.p < ALPHA, "Fisher, hits at q < 0.05": found.q < ALPHA}
    return false_discovery_control(np.concatenate(p)), {name: fisher(is_hit) for name, is_hit in lists.items()}


def false_sets(setting, seed):
    ours, theirs = q_values(setting, seed)
    return {"enrich*": (ours < ALPHA).any()} | {name: (q < ALPHA).any() for name, q in theirs.items()}


def power(setting, seed):
    ours, theirs = q_values(setting, seed)
    return {name: q[0] < ALPHA for name, q in ({"enrich": ours} | theirs).items()}


@dataclass(frozen=True)
class Ions:
    name: str
    options: dict = field(default_factory=dict)

    def __str__(self):
        return self.name


def grouping(setting, seed):
    """A compound is right if one group holds all its features and no other."""
    study = ms.datasets.simulate_ions(**{"n_compounds": 300, "random_state": seed} | setting.options)
    found, truth = ms.group_features(study)["compound"], study.features["true_group"]
    split = found.groupby(truth).nunique() > 1
    mixed = (truth.groupby(found).transform("nunique") > 1).groupby(truth).any()
    return {"right": (~split & ~mixed).mean(), "split": split.mean(), "mixed with another": mixed.mean()}


NULL = [
    Setting("20 v 20", independent),
    Setting("two batches, split 70/30", batches),
    Setting("8 v 8 animals, three repeats each", repeats),
    Setting("12 pairs", pairs),
    Setting("4 v 4", lambda rng: independent(rng, (4, 4))),
    Setting("10 v 30, twice the SD in the ten", unequal_spreads),
    Setting("cases 30% more dilute", diluted),
    Setting("a fifth of the features changed, whatever their set", scattered),
]
OTHER_RESULTS = [
    Setting("groups of 8, 12 and 20, twice the SD in the eight", three_groups, analyse=as_several_groups),
    Setting("a skewed quantity in 30 samples, with the SD rising along it", skewed_quantity, analyse=as_quantity),
    Setting("a formula: group and group:time, with serial errors", visits, analyse=as_formula),
    Setting("a 2 × 3 design: both factors and their interaction", factorial, analyse=as_design),
]
POWER = [
    Setting("all ten up by 1 SD", independent, (1,) * 10),
    Setting("five up and five down by 1 SD", independent, (1, -1) * 5),
    Setting("four up by 1.5 SD", independent, (1.5,) * 4 + (0,) * 6),
    Setting("all ten up by 0.4 SD, no correlation", uncorrelated, (0.4,) * 10),
]
IONS = [
    Ions("40 samples, positive ions"),
    Ions("40 samples, negative ions", {"polarity": "negative"}),
    Ions("twice the technical noise", {"noise": 0.2}),
    Ions("a fifth of the values below the limit", {"missing": 0.2}),
    Ions("12 samples", {"n_per_group": 6}),
    Ions("6 samples", {"n_per_group": 3}),
]
TABLES = [
    Table("enrichment", false_sets, NULL),
    Table("enrichment-others", false_sets, OTHER_RESULTS),
    Table("enrichment-power", power, POWER, 200),
    Table("compounds", grouping, IONS, 8),
]
