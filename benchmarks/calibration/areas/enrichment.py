"""The test of sets, beside Fisher's test on a list of hits; and the grouping of ions into compounds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control, hypergeom, norm

import metabostat as ms
from benchmarks.calibration.tables import ALPHA, Table

SIZES = [10, 4, 5, 6, 8, 8, 10, 12, 15, 20]
SET_OF = np.repeat(np.arange(len(SIZES) + 52), [*SIZES, *[1] * 52])
NAMES = pd.Index([f"f{j:03d}" for j in range(len(SET_OF))])
SETS = {f"set {each}": NAMES[each == SET_OF] for each in range(len(SIZES))}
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
    """The samples' overall level has an SD of 0.9 log2, as in raw urine."""
    values, columns = independent(rng)
    values = values * rng.uniform(0.5, 1.5, SET_OF.max() + 1)[SET_OF]
    return values + (rng.normal(0, 1.3, 40) - 0.75 * columns["group"])[:, None], columns


def spread_in_some_sets(rng):
    values, columns = independent(rng, (10, 30))
    values[:10, SET_OF % 3 == 0] *= 2.5
    return values, columns


def ions_of_one_marker(rng, r, within_sets=0.0):
    """The first four features are one changed compound, with noise that makes them correlate at `r`."""
    values, group = noise(40, rng, within_sets), np.repeat([0, 1], 20)
    values[:, :4] = (values[:, 0] + 2.5 * group)[:, None] + rng.normal(0, np.sqrt(1 / r - 1), (40, 4))
    return values, {"group": group}


def correlated_core(rng, size):
    """Only the first members of the first set correlate."""
    values, columns = independent(rng)
    values[:, size:10] = rng.normal(size=(40, 10 - size))
    return values, columns


def scattered(rng):
    values, columns = independent(rng)
    return values + np.outer(columns["group"], rng.choice([-1, 0, 1], len(NAMES), p=[0.1, 0.8, 0.1])), columns


def mostly_changed(rng):
    values, columns = uncorrelated(rng)
    return values + np.outer(columns["group"], 3 * (rng.random(len(NAMES)) < 0.7)), columns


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


def as_groups(study):
    return ms.univariate_tests(study, "group")


def as_quantity(study):
    return ms.fit_features(study, "dose", n_jobs=1)


def as_visits(study):
    return ms.fit_features(study, "group * time + (1 | subject)", n_jobs=1)


def as_factorial(study):
    return ms.fit_features(study, "group * diet", n_jobs=1)


@dataclass(frozen=True)
class Setting:
    """A kind of study, and the change in each member of the first set in group 1, in standard deviations."""

    name: str
    make: Callable
    changes: tuple[float, ...] = (0,) * 10
    analyse: Callable = as_groups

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
    """Each set's q by `enrich` and, for groups, by Fisher's test on two lists of the default test's hits."""
    result = setting.analyse(setting.study(seed))
    ours = ms.enrich(result, SETS, n_permutations=N_SHUFFLES, random_state=seed).sort_index()
    if setting.analyse is as_visits:  # time truly changes the sets, so only the other terms are judged
        return false_discovery_control(ours["p"].drop("time", level="term").dropna()), {}
    lists = {}
    if setting not in OTHER_RESULTS:
        lists = {"Fisher, hits at p < 0.05": result["p"] < ALPHA, "Fisher, hits at q < 0.05": result["hit"]}
    return ours["q"].to_numpy(), {name: fisher(is_hit.to_numpy()) for name, is_hit in lists.items()}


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
    Setting("10 v 30, 2.5 times the SD in some sets of the ten", spread_in_some_sets),
    *(
        Setting(f"four unnamed ions of one marker in one set, r = {r}", partial(ions_of_one_marker, r=r))
        for r in (0.96, 0.9, 0.8, 0.6)
    ),
    Setting("the same, r = 0.8, among correlated members", partial(ions_of_one_marker, r=0.8, within_sets=0.6)),
    Setting("cases 30% more dilute", diluted),
    Setting("a fifth of the features changed, whatever their set", scattered),
    Setting("70% of the features up by 3 SD, whatever their set", mostly_changed),
]
OTHER_RESULTS = [
    Setting("groups of 8, 12 and 20, twice the SD in the eight", three_groups),
    Setting("a skewed quantity in 30 samples, with the SD rising along it", skewed_quantity, analyse=as_quantity),
    Setting("a formula: group and group:time, with serial errors", visits, analyse=as_visits),
    Setting("a 2 × 3 design: both factors and their interaction", factorial, analyse=as_factorial),
]
POWER = [
    Setting("all ten up by 1 SD", independent, (1,) * 10),
    Setting("five up and five down by 1 SD", independent, (1, -1) * 5),
    Setting("four up by 1.5 SD", independent, (1.5,) * 4 + (0,) * 6),
    Setting("all ten up by 0.4 SD, no correlation", uncorrelated, (0.4,) * 10),
    Setting("eight up by 1.5 SD, and only those correlate", partial(correlated_core, size=8), (1.5,) * 8 + (0,) * 2),
    Setting("five up by 1.5 SD, and only those correlate", partial(correlated_core, size=5), (1.5,) * 5 + (0,) * 5),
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
