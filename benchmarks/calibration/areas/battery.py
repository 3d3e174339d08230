"""The default test of each feature, through `univariate_tests`."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats

import metabostat as ms
from benchmarks.calibration import flaws, settings
from benchmarks.calibration.settings import WIDE
from benchmarks.calibration.tables import ALPHA, Table
from tests.studies import real_study

NARROW = 200


def _rates(table):
    return {"p < 0.05*": (table["p"].dropna() < ALPHA).mean(), "any hit*": table["hit"].any()}


def null_designs(setting, seed):
    return _rates(ms.univariate_tests(setting.draw(NARROW, seed)[0], "group", **setting.options))


def null_battery(setting, seed):
    study = setting.draw(WIDE, seed)[0]
    found = _rates(ms.univariate_tests(study, "group", **setting.options))
    if setting.spread != 1 or max(setting.sizes) > 2 * min(setting.sizes):
        published = ms.univariate_tests(settings.logged(study), "group", test="tree", **setting.options)
        found["any hit: published"] = published["hit"].any()
    return found


def planted(setting, seed):
    """Beside the papers' routing on the logs. Coverage is that of the markers' intervals."""
    is_flawed = isinstance(setting, flaws.Flawed)
    study = setting.draw(NARROW if is_flawed else WIDE, seed)[0]
    n_markers = setting.n_markers(study.intensities.shape[1])
    table = ms.univariate_tests(study, "group", **setting.options)
    published = ms.univariate_tests(settings.logged(study), "group", test="tree", **setting.options)
    found = {}
    for name, hits in {"": table["hit"].to_numpy(), ": published": published["hit"].to_numpy()}.items():
        found[f"FDR{name or '*'}"] = hits[n_markers:].sum() / max(hits.sum(), 1)
        found[f"power{name}"] = hits[:n_markers].mean()
    if is_flawed and np.isscalar(setting.fold_change) and "log2_fold_change" in table:
        low, high = (table[f"log2_fold_change_{end}"].iloc[:n_markers].dropna() for end in ("low", "high"))
        found["coverage"] = ((low < np.log2(setting.fold_change)) & (np.log2(setting.fold_change) < high)).mean()
    return found


@dataclass(frozen=True)
class Subsets:
    """Random subsets of two real groups, with `size` samples each."""

    source: str
    column: str
    levels: tuple
    size: int
    scale: str = "raw"

    def __str__(self):
        return f"{self.source}, {self.size} v {self.size}"


@cache
def _two_groups(source, column, levels, scale):
    """The log2 values of the features that 30% of the two groups' samples have, and whether each is a case."""
    study = real_study(source, intensity_scale=scale)
    labels = study.samples.loc[study.roles == "sample", column]
    table = study.observed.loc[labels.index[labels.isin(levels)]]
    table = table.loc[:, table.notna().mean() >= 0.3]
    logs = np.log2(table) if scale == "raw" else table * np.log2({"log10": 10, "ln": np.e}[scale])
    return logs, labels[table.index] == levels[1]


def _limma(logs, case):
    """On the features that half of a group has, with gaps at half the minimum."""
    logs = logs.loc[:, logs.notna().groupby(case).mean().max() >= 0.5]
    study = ms.Study(logs.fillna(logs.min() - 1), case.to_frame("case"), intensity_scale="log2", zeros="measured")
    return ms.univariate_tests(study, "case", test="moderated", subject=False)


def replication(subsets, seed):
    """The hits of a subset that the rank test confirms, with p < 0.05 and the same sign, in all the other samples."""
    logs, case = _two_groups(subsets.source, subsets.column, subsets.levels, subsets.scale)
    drawn = case.groupby(case).sample(subsets.size, random_state=seed).index.sort_values()
    study = ms.Study(logs.loc[drawn], case[drawn].to_frame("case"), intensity_scale="log2", zeros="measured")
    default = ms.univariate_tests(study, "case")
    analysis = default.attrs["source"].comparison.analysis
    if analysis.prepared.diluted:  # the peer and the check get the same values
        logs = logs[analysis.measured.columns]
        logs = pd.DataFrame(analysis.steps.observed(logs.to_numpy()), logs.index, logs.columns)

    rest, rest_case = logs.drop(drawn).fillna(-np.inf), case.drop(drawn)
    check = stats.mannwhitneyu(rest[rest_case], rest[~rest_case], method="asymptotic")
    sign = np.sign(check.statistic - rest_case.sum() * (~rest_case).sum() / 2)
    confirmed_sign, found = pd.Series(sign * (check.pvalue < ALPHA), logs.columns), {}
    for name, table in {"default": default, "limma": _limma(logs.loc[drawn], case[drawn])}.items():
        hits = table[table["hit"]]
        replicates = np.sign(hits["statistic"]) == confirmed_sign[hits.index]
        found |= {f"# replicate: {name}": replicates.sum(), f"# do not: {name}": (~replicates).sum()}
    return found


def shuffled(subsets, seed):
    """The same tables, with groups drawn at random."""
    logs = _two_groups(subsets.source, subsets.column, subsets.levels, subsets.scale)[0]
    logs = logs.sample(2 * subsets.size, random_state=seed)
    case = pd.Series(np.arange(len(logs)) < subsets.size, logs.index)
    study = ms.Study(logs, case.to_frame("case"), intensity_scale="log2", zeros="measured")
    default = ms.univariate_tests(study, "case")
    return {"any hit*": default["hit"].any(), "any hit: limma": _limma(logs, case)["hit"].any()}


QUESTIONS = [
    ("gastrectomy", "Study.Group", ("Healthy", "Gastrectomy"), "raw"),
    ("yachida-crc", "Study.Group", ("Healthy", "Stage_III_IV"), "raw"),
    ("sinha-crc", "Study.Group", (0, 1), "ln"),
    ("kim-adenomas", "Study.Group", ("Control", "Adenoma"), "ln"),
    ("pimqc-demo", "Bio Group", ("SG-0", "SG-2"), "raw"),
    ("diaplasma", "type", ("T1", "T2"), "log10"),
    ("sacurine", "gender", ("F", "M"), "log10"),
]
SUBSETS = [
    Subsets(source, column, levels, size, scale)
    for size in (6, 12, 25)
    for source, column, levels, scale in QUESTIONS
    if (source, size) != ("diaplasma", 25)  # its smaller group has 24
]
WITH_GAPS = ("gastrectomy", "yachida-crc", "pimqc-demo")
TABLES = [
    Table("battery-replication", replication, SUBSETS, 100),
    Table("battery-shuffled", shuffled, [each for each in SUBSETS if each.size < 25 and each.source in WITH_GAPS]),
    Table("battery", null_battery, settings.TWO_GROUPS + settings.SMALL_GROUPS),
    Table("battery-designs", null_designs, settings.OTHER_DESIGNS + flaws.TO_BE_MODELLED),
    Table("battery-flaws", null_designs, flaws.TO_BE_NOTICED + flaws.IN_THE_RUN),
    Table("battery-planted", planted, settings.PLANTED + flaws.PLANTED + flaws.SMALL_OR_WIDESPREAD, 100),
]
