"""The test of each feature.

Where a flaw has to be noticed, a data set goes through `univariate_tests`. Elsewhere it goes straight to the battery,
with the same presence filter and the design as declared, which is five times cheaper.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from metabostat.featurewise.plan import Options
from scipy import stats

import metabostat as ms
from benchmarks.calibration import flaws, settings
from benchmarks.calibration.settings import WIDE, Drawn, real_logs
from benchmarks.calibration.tables import ALPHA, Table
from metabostat.design.design import Design
from metabostat.design.nuisance import find_nuisance
from metabostat.featurewise.battery import Battery
from metabostat.preprocess.presence import presence_in_best_group

NARROW = 200
DEFAULT = Options(guard_level=True)


def p_and_q(drawn, options=DEFAULT, subject=None, covariates=()):
    """Of each feature; NaN for one that the default's filter drops."""
    sheet, X = drawn.sheet, drawn.logs
    codes, subjects = sheet["group"].to_numpy(), None if subject is None else sheet[subject].to_numpy()
    design = Design.of_rows(sheet.index, np.arange(len(X)), subjects)
    design = replace(design, nuisance=find_nuisance(sheet, [*sheet.filter(["batch"]), *covariates], ["batch"]))
    least = ms.Recipe().min_group_presence if options.test == "auto" else 0
    family = np.flatnonzero(presence_in_best_group(~np.isnan(X), codes) >= least)
    battery = Battery(X, design, codes, codes.max() + 1, options)
    found, (p, q) = battery.run(battery.classes_of(codes), family), np.full((2, X.shape[1]), np.nan)
    p[family], q[family] = np.maximum(found.p, found.as_measured.p), found.q
    return p, q


def _rates(p, q):
    return {"p < 0.05*": (p[~np.isnan(p)] < ALPHA).mean(), "any hit*": (q < ALPHA).any()}


def null_designs(setting, seed):
    return _rates(*p_and_q(setting.values(NARROW, seed), **setting.options))


def null_battery(setting, seed):
    drawn = setting.values(WIDE, seed)
    found = _rates(*p_and_q(drawn, **setting.options))
    if setting.spread != 1 or max(setting.sizes) > 2 * min(setting.sizes):
        found["any hit: published"] = (p_and_q(drawn, Options("tree"), **setting.options)[1] < ALPHA).any()
    return found


def null_flaws(flawed, seed):
    table = ms.univariate_tests(flawed.draw(NARROW, seed)[0], "group", **flawed.options)
    p = table[["p", "p_beyond_level"]].max(axis=1)
    return _rates(p.to_numpy(), table["q"].to_numpy()) | {"level differs": table.attrs["level_differs"]}


def _fdr_and_power(q, n_markers):
    hits = q < ALPHA
    return {"FDR*": hits[n_markers:].sum() / max(hits.sum(), 1), "power": hits[:n_markers].mean()}


def planted(setting, seed):
    """Beside the released default, which is "guarded-tree": on the values as they stand, and on their logs."""
    n_features = NARROW if isinstance(setting, flaws.Flawed) else WIDE
    drawn = setting.values(n_features, seed)
    n_markers = setting.n_markers(drawn.logs.shape[1])
    found = _fdr_and_power(p_and_q(drawn, **setting.options)[1], n_markers)
    earlier = {"power: guarded tree": drawn}
    if getattr(setting, "source", None) == "skewed":
        earlier["power: guarded tree, raw values"] = Drawn(2**drawn.logs, drawn.sheet)
    for title, values in earlier.items():
        found[title] = _fdr_and_power(p_and_q(values, Options("guarded-tree"), **setting.options)[1], n_markers)[
            "power"
        ]
    return found


@dataclass(frozen=True)
class Subsets:
    """Small random subsets of two real groups. With `subject`, its samples are averaged first."""

    source: str
    column: str
    levels: tuple[str, str]
    size: int
    subject: str | None = None

    def __str__(self):
        return f"{self.source}, {self.size} v {self.size}"


def replication(subsets, seed):
    """The hits of a subset that have p < 0.05, in the same direction, in all the other samples; and those that fail."""
    rng, (logs, sheet) = np.random.default_rng(seed), real_logs(subsets.source)
    logs, labels = logs[:, rng.permutation(logs.shape[1])[:WIDE]], sheet[subsets.column].to_numpy()
    if subsets.subject is not None:
        by_subject = sheet[subsets.subject].to_numpy()
        logs, labels = (
            pd.DataFrame(logs).groupby(by_subject).mean().to_numpy(),
            pd.Series(labels).groupby(by_subject).first(),
        )
    groups = [logs[rng.permutation(np.flatnonzero(labels == level))] for level in subsets.levels]
    few, rest = [each[: subsets.size] for each in groups], [each[subsets.size :] for each in groups]
    again = stats.ttest_ind_from_stats(*_moments(rest[1]), *_moments(rest[0]), equal_var=False)
    replicates = (again.pvalue < ALPHA) & (again.statistic * (_moments(few[1])[0] - _moments(few[0])[0]) > 0)
    drawn, found = Drawn(np.vstack(few), pd.DataFrame({"group": np.repeat([0, 1], subsets.size)})), {}
    for name, test in {"default": "auto", "guarded tree": "guarded-tree"}.items():
        hits = p_and_q(drawn, Options(test))[1] < ALPHA
        found |= {f"# replicate: {name}": (hits & replicates).sum(), f"# do not: {name}": (hits & ~replicates).sum()}
    return found | {"± gain": found["# replicate: default"] - found["# replicate: guarded tree"]}


def _moments(values):
    seen = np.ma.masked_invalid(values)
    return seen.mean(axis=0).filled(np.nan), seen.std(axis=0, ddof=1).filled(np.nan), seen.count(axis=0)


SUBSETS = [
    *(Subsets("sacurine", "gender", ("F", "M"), size) for size in (4, 6)),
    *(Subsets("diaplasma", "type", ("T1", "T2"), size) for size in (4, 6)),
    *(Subsets("pimqc-demo", "Bio Group", ("SG-0", "SG-2"), size) for size in (3, 4, 5, 6)),
    *(Subsets("mtbls79", "Class", ("C", "S"), size, "Class2") for size in (3, 5)),
]
TABLES = [
    Table("battery", null_battery, settings.TWO_GROUPS + settings.SMALL_GROUPS),
    Table("battery-designs", null_designs, settings.OTHER_DESIGNS + flaws.TO_BE_MODELLED),
    Table("battery-flaws", null_flaws, flaws.TO_BE_NOTICED),
    Table("battery-planted", planted, settings.PLANTED + flaws.PLANTED, 100),
    Table("battery-replication", replication, SUBSETS, 100),
]
