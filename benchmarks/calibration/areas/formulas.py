"""The tests of `fit_features`, in trials with visits and drop-out, and in small groups.

A call of `fit_features` spends most of a small table's time on reading and auditing it. So most models are fitted here
by the functions that it calls, on one layout per setting, in which a missed visit is a row of gaps.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from metabostat.featurewise.models.borrowing import borrow
from metabostat.featurewise.models.model import Model
from scipy.signal import lfilter
from scipy.special import ndtri

import metabostat as ms
from benchmarks.calibration.tables import ALPHA, Table
from metabostat.featurewise.fdr import benjamini_hochberg
from metabostat.featurewise.formula.matrix import ModelMatrix
from metabostat.featurewise.formula.parsing import parse
from metabostat.featurewise.formula.variables import Variable
from metabostat.featurewise.terms import TermTests

N_FEATURES, N_MARKERS, N_WIDE = 40, 8, 200
DROPOUT, GAPS = 0.1, 0.05


@dataclass(frozen=True)
class Trial:
    """Two groups of subjects at several visits; with one visit, independent samples.

    Attributes:
        serial: The correlation of neighbouring residuals, or the range that the features' own span.
        slopes: The SD of the subjects' own changes from the first visit to the last.
        spread: The first group's SD, relative to the second's.
    """

    title: str
    sizes: tuple[int, int] = (20, 20)
    n_visits: int = 4
    subject_sd: float = 1.0
    serial: tuple[float, float] = (0.0, 0.0)
    slopes: float = 0.0
    spread: float = 1.0
    effect: float = 2.0

    def __str__(self):
        visits = f" × {self.n_visits} visits" if self.n_visits > 1 else ""
        return f"{self.sizes[0]} v {self.sizes[1]}{visits}, {self.title}"

    def draw(self, seed, n_markers=0):
        """Samples × features. The markers of the second group drift away, or with one visit are shifted."""
        rng, shape = np.random.default_rng(seed), (sum(self.sizes), self.n_visits, N_FEATURES)
        values, progress = rng.normal(size=shape), np.linspace(1, 0, self.n_visits)[::-1, None]
        for feature, rho in enumerate(np.linspace(*self.serial, N_FEATURES) if any(self.serial) else ()):
            values[:, 1:, feature] *= np.sqrt(1 - rho**2)
            values[:, :, feature] = lfilter([1], [1, -rho], values[:, :, feature])
        own = rng.normal(size=(2, shape[0], 1, N_FEATURES))
        values += self.subject_sd * own[0] + self.slopes * own[1] * (progress - 0.5)
        values[: self.sizes[0]] *= self.spread
        values[self.sizes[0] :, :, :n_markers] += self.effect * progress
        values[:, 1:][np.cumsum(rng.random((shape[0], self.n_visits - 1)) < DROPOUT, axis=1) > 0] = np.nan
        values[rng.random(shape) < GAPS] = np.nan
        return values.reshape(-1, N_FEATURES)


@cache
def layout(trial):
    """The model as written, the variables, and the tests of the terms."""
    subjects, visits = np.divmod(np.arange(sum(trial.sizes) * trial.n_visits), trial.n_visits)
    sheet = pd.DataFrame({"group": subjects >= trial.sizes[0], "time": [f"t{visit}" for visit in visits]})
    formula = parse("group * time + (1 | subject)" if trial.n_visits > 1 else "group")
    matrix = ModelMatrix(formula, {name: Variable.of(name, sheet) for name in formula.fixed_variables})
    variables = pd.DataFrame({name: variable.values for name, variable in matrix.variables.items()})
    return Model(matrix.table.to_numpy(), subjects if formula.random else None), variables, TermTests(matrix)


def hits(trial, values):
    """Terms × features, by default and as written."""
    written, variables, tests = layout(trial)
    models = borrow(written, values, variables).model, written
    p = [tests.test(model.fit(values), values)["p"].T for model in models]
    return [np.array([benjamini_hochberg(row) <= ALPHA for row in each]) for each in p]


def null_visits(trial, seed):
    default, written = (found.any(axis=1) for found in hits(trial, trial.draw(seed)))
    rates = {f"any hit: {term}*": hit for term, hit in zip(("group", "time", "group:time"), default, strict=True)}
    return rates | {"as written: group": written[0], "as written: group:time": written[-1]}


@dataclass(frozen=True)
class PartlyPaired:
    """Some subjects in both groups, and others in only one."""

    n_pairs: int
    n_singles: int

    def __str__(self):
        return f"{self.n_pairs} pairs, and {self.n_singles} v {self.n_singles} others"


def null_partly_paired(setting, seed):
    rng, n_pairs = np.random.default_rng(seed), setting.n_pairs
    subjects = np.concatenate([np.arange(n_pairs).repeat(2), n_pairs + np.arange(2 * setting.n_singles)])
    group = np.arange(len(subjects)) % 2
    values = rng.normal(size=(len(group), N_WIDE)) + rng.normal(size=(len(group), N_WIDE))[subjects]
    written = Model(np.column_stack([np.ones(len(group)), group]), subjects)
    default = borrow(written, values, pd.DataFrame({"group": pd.Categorical(group)})).model
    found = [benjamini_hochberg(model.fit(values).t_tests().p[:, 1]).min() <= ALPHA for model in (default, written)]
    return dict(zip(("any hit*", "as written"), found, strict=True))


def null_groups(trial, seed):
    default, written = hits(trial, trial.draw(seed))
    return {"any hit*": default.any(), "as written": written.any()}


def with_limit(sizes, seed):
    """The whole call, on features that lose up to 30% of their values to a detection limit, and 5% at random."""
    rng, group = np.random.default_rng(seed), np.repeat(["a", "b"], [int(size) for size in sizes.split(" v ")])
    values = rng.normal(size=(len(group), N_WIDE))
    values[(values < ndtri(np.linspace(0, 0.3, N_WIDE))) | (rng.random(values.shape) < GAPS)] = np.nan
    table = pd.DataFrame(12 + values).add_prefix("m").add_prefix("s", axis=0)
    study = ms.Study(table, pd.DataFrame({"group": group}, table.index), intensity_scale="log2")
    return {"any hit*": ms.fit_features(study, "group").summary.loc["group", "n_hits"] > 0}


def planted(trial, seed):
    default, written = (found[-1] for found in hits(trial, trial.draw(seed, N_MARKERS)))
    false, false_as_written = (found[N_MARKERS:].sum() / max(found.sum(), 1) for found in (default, written))
    return {
        "power": default[:N_MARKERS].mean(),
        "FDR*": false,
        "as written: power": written[:N_MARKERS].mean(),
        "as written: FDR": false_as_written,
    }


CLEAN = Trial("clean")
SERIAL = Trial("serial correlation 0.6", n_visits=6, serial=(0.6, 0.6))
FEW_SUBJECTS = Trial("little subject variance", (4, 4), 7, subject_sd=0.5)
SMALL = Trial("clean", (5, 5), 1, subject_sd=0, effect=2.5)
NOISY = Trial("SD doubled in the first", (10, 30), 1, subject_sd=0, spread=2.0)
VISITS = [
    CLEAN,
    SERIAL,
    Trial("serial correlation 0 to 0.9", (6, 6), 5, serial=(0.0, 0.9)),
    Trial("random slopes", slopes=1.5),
    Trial("SD doubled in the first", (10, 30), spread=2.0),
    FEW_SUBJECTS,
]
TABLES = [
    Table("formulas-visits", null_visits, VISITS),
    Table("formulas-groups", null_groups, [SMALL, NOISY]),
    Table("formulas-pairs", null_partly_paired, [PartlyPaired(8, 12)]),
    Table("formulas-limit", with_limit, ["8 v 16", "20 v 20"]),
    Table("formulas-planted", planted, [CLEAN, SERIAL, SMALL], count=200),
]
