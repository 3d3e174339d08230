"""Panels, their evaluation, and the plan of a study."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import ndtr

import metabostat as ms
from benchmarks.calibration.tables import ALPHA, Table
from metabostat.datasets.two_groups import correlated_noise
from metabostat.resampling.diagnostic import Cohort


def as_study(values, sheet):
    ids = [f"s{i:04d}" for i in range(len(values))]
    table = pd.DataFrame(12 + values, ids, [f"m{j:03d}" for j in range(values.shape[1])])
    return ms.Study(table, pd.DataFrame(sheet, ids), intensity_scale="log2")


@dataclass(frozen=True)
class Discovery:
    """Two groups of `n` subjects with 40 independent features, of which five differ by `effect`."""

    name: str
    n: int = 20
    effect: float = 0.0
    batch: float = 0.0
    n_injections: int = 1
    clinical: bool = False

    def __str__(self):
        return self.name

    def draw(self, seed):
        rng, y = np.random.default_rng(seed), np.repeat([0, 1], self.n)
        values = rng.normal(size=(len(y), 40)) + self.effect * np.outer(y, np.arange(40) < 5)
        sheet = {"group": y}
        if self.batch:
            sheet["batch"] = np.where(np.tile(np.arange(self.n), 2) < 0.75 * self.n, y, 1 - y)
            values += np.outer(sheet["batch"], rng.normal(0, self.batch, 40))
        if self.clinical:
            sheet["age"] = rng.normal(size=len(y)) + y
            values += np.outer(sheet["age"], rng.normal(0, 0.7, 40))
        if self.n_injections > 1:
            rows = np.repeat(np.arange(len(y)), self.n_injections)
            values, sheet = values[rows] + rng.normal(0, 0.3, (len(rows), 40)), {"group": y[rows], "animal": rows}
        return as_study(values, sheet)


def on_noise(setting, seed):
    quick = {"max_features": 5, "n_folds": 5, "n_repeats": 1, "n_permutations": 19, "n_jobs": 1, "random_state": seed}
    panel = ms.build_panel(setting.draw(seed), "group", clinical=["age"] if setting.clinical else [], **quick)
    if setting.clinical:
        return {"evidence*": panel.evidence, "±AUC added": panel.performance.loc["auc_added", "estimate"]}
    return {
        "evidence*": panel.evidence,
        "#AUC": panel.auc,
        "interval misses 0.5*": not panel.auc_low <= 0.5 <= panel.auc_high,
    }


def with_signal(setting, seed):
    """The locked panel's AUC on new samples of one batch is exact, since the features are independent and normal."""
    panel = ms.build_panel(setting.draw(seed), "group", n_repeats=1, n_permutations=0, n_jobs=1, random_state=seed)
    coef = panel.coefficients[panel.features]
    true = ndtr(setting.effect * coef[coef.index < "m005"].sum() / np.sqrt(2 * coef @ coef))
    return {
        "#reported AUC": panel.auc,
        "#on new samples": true,
        "±difference": panel.auc - true,
        "interval misses": not panel.auc_low <= true <= panel.auc_high,
        "#features": len(coef),
    }


@dataclass(frozen=True)
class Validation:
    """Normal scores `distance` apart, which are true log odds. A subject's injections correlate at 0.8."""

    n: int
    distance: float
    n_injections: int = 1

    def __str__(self):
        repeats = f", {self.n_injections} injections each" if self.n_injections > 1 else ""
        return f"{self.n} v {self.n}, AUC {ndtr(self.distance / np.sqrt(2)):.2f}{repeats}"


def intervals(setting, seed):
    rng, units = np.random.default_rng(seed), np.repeat(np.arange(2 * setting.n), setting.n_injections)
    is_case, d = units >= setting.n, setting.distance
    noise = np.sqrt(0.8) * rng.normal(size=2 * setting.n)[units] + np.sqrt(0.2) * rng.normal(size=len(units))
    score, cohort = d * (noise + d * (is_case - 0.5)), Cohort(is_case, units)
    accuracy, calibration = cohort.accuracy(score >= 0, None), cohort.calibration(score)
    auc, rate = ndtr(d / np.sqrt(2)), ndtr(d / 2)
    checked = {
        "AUC, DeLong": (cohort.auc(score), auc),
        "AUC, logit*": (cohort.auc_on_logit_scale(score), auc),
        "sensitivity": (accuracy["sensitivity"], rate),
        "PPV*": (accuracy["ppv"], rate),
        "PPV at 10%": (cohort.accuracy(score >= 0, 0.1)["ppv"], 0.1 * rate / (0.1 * rate + 0.9 * (1 - rate))),
        "slope*": (calibration["calibration_slope"], 1),
        "intercept*": (calibration["calibration_intercept"], 0),
    }
    return {title: found.low > true or found.high < true for title, (found, true) in checked.items()}


@dataclass(frozen=True)
class PilotStudy:
    """400 correlated features, of which a share differ by effects drawn evenly from a range."""

    n: int
    share: float
    effects: tuple[float, float]

    def __str__(self):
        low, high = self.effects
        return f"{self.n} v {self.n}, {self.share:.0%} at {low:g}{'' if low == high else f' to {high:g}'} SD"


def _two_groups(n, effects, rng):
    y = np.repeat([0, 1], n)
    return correlated_noise(2 * n, len(effects), rng) + np.outer(y, effects), y


def planned_power(setting, seed):
    rng = np.random.default_rng(seed)
    effects = rng.uniform(*setting.effects, 400) * (np.arange(400) < 400 * setting.share) * (-1.0) ** np.arange(400)
    values, y = _two_groups(setting.n, effects, rng)
    n = ms.plan_study(as_study(values, {"group": y}), "group", random_state=seed).n_per_group
    if n is None:
        return {"gives a size": False}
    values, y = _two_groups(n, effects, rng)
    found = stats.false_discovery_control(stats.ttest_ind(values[y == 0], values[y == 1]).pvalue) < ALPHA
    return {"gives a size": True, "#size": n, "power": found[effects != 0].mean()}


def planned_on_noise(setting, seed):
    values, y = _two_groups(setting.n, np.zeros(400), np.random.default_rng(seed))
    return {"evidence*": ms.plan_study(as_study(values, {"group": y}), "group", random_state=seed).evidence}


NOISE = [
    Discovery("20 v 20"),
    Discovery("two batches, with the cases split 75/25", batch=1.0),
    Discovery("12 v 12 animals, 3 injections each, undeclared", n=12, n_injections=3),
    Discovery("the features only follow a clinical column", clinical=True),
]
SIGNAL = [
    Discovery("20 v 20, 1 SD", effect=1.0),
    Discovery("50 v 50, 0.6 SD", n=50, effect=0.6),
    Discovery("40 v 40, 0.8 SD, in confounded batches", n=40, effect=0.8, batch=1.0),
]
VALIDATIONS = [
    Validation(30, 1.0),
    Validation(30, 1.8),
    Validation(100, 1.0),
    Validation(100, 1.8),
    Validation(40, 1.2, 3),
]
PILOTS = [
    PilotStudy(20, 0.1, (1, 1)),
    PilotStudy(20, 0.05, (0.8, 0.8)),
    PilotStudy(30, 0.3, (0.5, 0.5)),
    PilotStudy(15, 0.15, (0.5, 1.2)),
    PilotStudy(30, 0.1, (0.4, 1.5)),
    PilotStudy(10, 0.05, (1.5, 1.5)),
]
TABLES = [
    Table("panel-noise", on_noise, NOISE[:2]),
    Table("panel-noise-designs", on_noise, NOISE[2:3]),
    Table("panel-clinical", on_noise, NOISE[3:]),
    Table("panel-signal", with_signal, SIGNAL, 120),
    Table("panel-intervals", intervals, VALIDATIONS),
    Table("plan-power", planned_power, PILOTS, 40),
    Table("plan-noise", planned_on_noise, [PilotStudy(15, 0, (0, 0))]),
]
