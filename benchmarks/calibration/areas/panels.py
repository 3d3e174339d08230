"""Panels, their evaluation, and the plan of a study."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logit, ndtr, ndtri

import metabostat as ms
from benchmarks.calibration.settings import real_logs
from benchmarks.calibration.tables import ALPHA, Table
from metabostat.datasets.two_groups import correlated_noise
from metabostat.resampling.diagnostic import ValidationCohort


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
    diluted: bool = False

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
        if self.diluted:
            levels = rng.normal(0, 0.9, len(y)) + np.log2(0.7) * y
            values = 0.7 * values + levels[:, None] + np.linspace(0, 4, 40)
            values[values < 0.5] = np.nan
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
    """A cohort with normal scores. A subject's injections correlate at 0.8.

    Attributes:
        by_chance: Whether only the total is fixed, and each subject is a case by chance.
        spread: The SD of the cases' scores over that of the controls'.
    """

    n_cases: int
    n_controls: int
    auc: float
    n_injections: int = 1
    by_chance: bool = False
    spread: float = 1.0

    def __str__(self):
        parts = [f"{self.n_cases} v {self.n_controls}{' on average' if self.by_chance else ''}", f"AUC {self.auc:.2f}"]
        if self.n_injections > 1:
            parts.append(f"{self.n_injections} injections each")
        if self.spread != 1:
            parts.append(f"cases {self.spread:g} times as spread")
        return ", ".join(parts)

    @property
    def share(self):
        return self.n_cases / (self.n_cases + self.n_controls)

    @property
    def distance(self):
        return ndtri(self.auc) * np.hypot(1, self.spread)

    def draw(self, rng):
        """The cohort, and two scores whose noise is independent. Controls have a mean of 0 and an SD of 1."""
        n = self.n_cases + self.n_controls
        units = np.repeat(np.arange(n), self.n_injections)
        is_case = units < (rng.binomial(n, self.share) if self.by_chance else self.n_cases)
        noise = np.sqrt(0.8) * rng.normal(size=(2, n))[:, units] + np.sqrt(0.2) * rng.normal(size=(2, len(units)))
        return ValidationCohort(is_case, units), np.where(is_case, self.distance + self.spread * noise, noise)

    def truth(self, cutoff):
        """The true measures when scores from the cut-off up are called cases."""
        found, cleared = ndtr((self.distance - cutoff) / self.spread), ndtr(cutoff)

        def right_share(rate, other_rate, prevalence):
            return prevalence * rate / (prevalence * rate + (1 - prevalence) * (1 - other_rate))

        return {
            "auc": self.auc,
            "auc_delong": self.auc,
            "sensitivity": found,
            "specificity": cleared,
            "ppv": right_share(found, cleared, self.share),
            "npv": right_share(cleared, found, 1 - self.share),
            "ppv_rare": right_share(found, cleared, 0.1),
        }


INTERVALS = {
    "auc": "AUC*",
    "auc_delong": "AUC, DeLong",
    "auc_added": "AUC added*",
    "sensitivity": "sensitivity*",
    "specificity": "specificity*",
    "ppv": "PPV*",
    "npv": "NPV*",
    "ppv_rare": "PPV at 10%*",
    "calibration_slope": "slope*",
    "calibration_intercept": "intercept*",
}


def _misses(found, truth):
    return {
        title: found[name].low > truth[name] or found[name].high < truth[name]
        for name, title in INTERVALS.items()
        if name in found and name in truth
    }


def intervals(setting, seed):
    """The AUC is added to that of a score with half the signal. Equal spreads make the log odds linear."""
    (cohort, (score, other)), d = setting.draw(np.random.default_rng(seed)), setting.distance
    called, weaker = score >= d / 2, other - d / 2 * cohort.is_case
    found = cohort.accuracy(called, None) | {
        "auc": cohort.auc(score),
        "auc_delong": cohort.auc_delong(score),
        "auc_added": cohort.auc_gain(score, weaker),
        "ppv_rare": cohort.accuracy(called, 0.1)["ppv"],
    }
    if setting.spread == 1:
        found |= cohort.calibration(d * (score - d / 2) + logit(setting.share))
    truth = {
        "auc_added": setting.auc - ndtr(ndtri(setting.auc) / 2),
        "calibration_slope": 1,
        "calibration_intercept": 0,
    }
    return _misses(found, truth | setting.truth(d / 2))


def _with_one_marker(setting, seed):
    rng = np.random.default_rng(seed)
    cohort, (score, _) = setting.draw(rng)
    values = np.column_stack([score, rng.normal(size=(len(score), 5))])
    return as_study(values, {"group": cohort.is_case.astype(int)})


@cache
def _panel_of_one_marker(auc):
    training = _with_one_marker(Validation(60, 60, auc), 10**7)
    return ms.build_panel(training, "group", max_features=1, n_repeats=1, n_permutations=0, n_jobs=1)


def evaluated(setting, seed):
    """Through `evaluate`. The panel's log odds are a line in its one marker, so every true value is known."""
    panel, d = _panel_of_one_marker(setting.auc), setting.distance
    slope = panel.coefficients["m000"]
    at_zero = panel.coefficients["(intercept)"] + 12 * slope
    truth = setting.truth((logit(panel.cutoff) - at_zero) / slope) | {"calibration_slope": d / slope}
    table = panel.evaluate(_with_one_marker(setting, seed), "group").table
    return _misses(dict(table.iterrows()), truth)


@dataclass(frozen=True)
class PilotStudy:
    """A share of the features differ, by effects that are drawn evenly from a range, or evenly on its log scale.

    `large` is the number and the size of further effects.
    """

    n: int
    share: float
    effects: tuple[float, float]
    source: str = "correlated"
    n_features: int = 400
    power: float = 0.8
    fdr: float = ALPHA
    on_log_scale: bool = False
    large: tuple[int, float] = (0, 0.0)

    def __str__(self):
        low, high = self.effects
        effects = f"{low:g}{'' if low == high else f' to {high:g}'} SD{', log-even' * self.on_log_scale}"
        if self.large[0]:
            effects += " and {} at {:g} SD".format(*self.large)
        return (
            f"{self.n} v {self.n}, {self.n_features} {self.source}, {self.share:.0%} at {effects}; "
            f"power {self.power:.0%}, FDR {self.fdr:.0%}"
        )

    def draw_effects(self, rng):
        sizes = rng.uniform(*self.effects, self.n_features)
        if self.on_log_scale:
            sizes = np.exp(rng.uniform(*np.log(self.effects), self.n_features))
        order = rng.permutation(self.n_features)
        is_large = order >= self.n_features - self.large[0]
        return (sizes * (order < round(self.n_features * self.share)) + is_large * self.large[1]) * (-1.0) ** order

    def draw(self, n, effects, rng, *, is_pilot):
        """A real study is the population. A pilot takes none of its samples twice."""
        y = np.repeat([0, 1], n)
        if self.source == "correlated":
            noise = correlated_noise(2 * n, self.n_features, rng)
        elif self.source == "independent":
            noise = rng.normal(size=(2 * n, self.n_features))
        else:
            logs = real_logs(self.source)[0]
            logs = logs[:, np.isfinite(logs).all(axis=0)][:, : self.n_features]
            noise = rng.choice(stats.zscore(logs), 2 * n, replace=not is_pilot)
        return noise + np.outer(y, effects), y

    def plan(self, effects, rng, seed):
        values, y = self.draw(self.n, effects, rng, is_pilot=True)
        return ms.plan_study(as_study(values, {"group": y}), "group", self.power, self.fdr, random_state=seed)


def planned_power(setting, seed):
    """The power of a plan is its mean over five studies."""
    rng = np.random.default_rng(seed)
    effects = setting.draw_effects(rng)
    plan = setting.plan(effects, rng, seed)
    if (n := plan.n_per_group) is None:
        return {"gives a size": False}
    studies = (setting.draw(n, effects, rng, is_pilot=False) for _ in range(5))
    p = [stats.ttest_ind(values[y == 0], values[y == 1]).pvalue for values, y in studies]
    power = (stats.false_discovery_control(p, axis=1)[:, effects != 0] < setting.fdr).mean()
    return {"gives a size": True, "#size": n, "power": power, "20 points short": power < setting.power - 0.2}


def planned_on_noise(setting, seed):
    return {"evidence*": setting.plan(np.zeros(setting.n_features), np.random.default_rng(seed), seed).evidence}


NOISE = [
    Discovery("20 v 20"),
    Discovery("two batches, with the cases split 75/25", batch=1.0),
    Discovery("12 v 12 animals, 3 injections each, undeclared", n=12, n_injections=3),
    Discovery("the features only follow a clinical column", clinical=True),
    Discovery("urine with a detection limit, and the cases 30% more dilute", n=60, diluted=True),
]
SIGNAL = [
    Discovery("20 v 20, 1 SD", effect=1.0),
    Discovery("50 v 50, 0.6 SD", n=50, effect=0.6),
    Discovery("40 v 40, 0.8 SD, in confounded batches", n=40, effect=0.8, batch=1.0),
]
VALIDATIONS = [
    Validation(8, 8, 0.9),
    Validation(15, 15, 0.76),
    Validation(15, 15, 0.95),
    Validation(10, 100, 0.95),
    Validation(15, 60, 0.8, spread=2),
    Validation(8, 80, 0.8, spread=3),
    Validation(30, 30, 0.9),
    Validation(100, 100, 0.76),
    Validation(8, 30, 0.9, n_injections=4),
    Validation(40, 40, 0.8, n_injections=3),
    Validation(30, 30, 0.76, by_chance=True),
    Validation(15, 100, 0.9, by_chance=True),
    Validation(60, 140, 0.85, by_chance=True),
]
PILOTS = [
    PilotStudy(20, 0.1, (1, 1)),
    PilotStudy(20, 0.05, (0.8, 0.8)),
    PilotStudy(30, 0.3, (0.5, 0.5)),
    PilotStudy(15, 0.15, (0.5, 1.2)),
    PilotStudy(30, 0.1, (0.4, 1.5)),
    PilotStudy(10, 0.05, (1.5, 1.5)),
]
OTHER_PILOTS = [
    PilotStudy(8, 0.15, (1.8, 1.8), "independent", 300, 0.7, 0.1),
    PilotStudy(9, 0.25, (0.6, 2.2), "correlated", 600, 0.9),
    PilotStudy(10, 0.1, (1.3, 1.3), "independent", 500),
    PilotStudy(10, 0.3, (0.7, 0.7), "correlated", 250),
    PilotStudy(12, 0.08, (0.5, 2.5), "independent", 800, on_log_scale=True),
    PilotStudy(16, 0.12, (0.9, 0.9), "correlated", 300, 0.6, 0.1),
    PilotStudy(24, 0.2, (0.4, 1.6), "correlated", 150, 0.7, on_log_scale=True),
    PilotStudy(40, 0.06, (0.6, 0.6), "independent", 1500, 0.9, 0.1),
]
MIXED_PILOTS = [
    PilotStudy(15, 0.15, (0.45, 0.45), large=(9, 2)),
    PilotStudy(15, 0.2, (0.45, 0.45), "independent", 300, large=(9, 2)),
    PilotStudy(20, 0.2, (0.5, 0.5), large=(10, 2)),
    PilotStudy(15, 0.12, (0.5, 0.5), "independent", 500, large=(5, 3)),
]
REAL_PILOTS = [
    PilotStudy(10, 0.15, (1.4, 1.4), "sacurine", 109),
    PilotStudy(12, 0.25, (0.6, 1.8), "sacurine", 109, 0.9, 0.1),
    PilotStudy(25, 0.2, (0.7, 0.7), "sacurine", 109, 0.7),
    PilotStudy(35, 0.1, (0.4, 1.4), "sacurine", 109, 0.6, 0.1),
    PilotStudy(12, 0.1, (1.1, 1.1), "diaplasma", 500),
    PilotStudy(18, 0.15, (0.5, 2), "diaplasma", 500, on_log_scale=True),
]
TABLES = [
    Table("panel-noise", on_noise, NOISE[:2]),
    Table("panel-noise-designs", on_noise, NOISE[2:3]),
    Table("panel-clinical", on_noise, NOISE[3:4]),
    Table("panel-dilution", on_noise, NOISE[4:], 150),
    Table("panel-signal", with_signal, SIGNAL, 120),
    Table("panel-intervals", intervals, VALIDATIONS),
    Table("panel-evaluate", evaluated, [Validation(20, 40, 0.9, by_chance=True)]),
    Table("plan-power", planned_power, PILOTS, 40),
    Table("plan-power-others", planned_power, OTHER_PILOTS, 40),
    Table("plan-power-mixed", planned_power, MIXED_PILOTS, 40),
    Table("plan-power-real", planned_power, REAL_PILOTS, 40),
    Table("plan-noise", planned_on_noise, [PilotStudy(15, 0, (0, 0))]),
]
