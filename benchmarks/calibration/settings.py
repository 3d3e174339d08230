"""The kinds of data set that are drawn: simulated, or real with shuffled labels."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

import metabostat as ms
from metabostat.datasets.two_groups import correlated_noise
from tests.studies import real_study

N_MARKERS, WIDE = 15, 650
SIMULATED = ("Gaussian", "skewed")


@dataclass(frozen=True)
class Drawn:
    """Log2 values with gaps as NaN, and a sheet with the column "group", coded 0, 1, ..."""

    logs: np.ndarray
    sheet: pd.DataFrame

    def study(self, scale):
        """The study that holds these values on a scale, "raw" or "log2"."""
        names = [f"f{j:04d}" for j in range(self.logs.shape[1])]
        table = pd.DataFrame(2**self.logs if scale == "raw" else self.logs, self.sheet.index, names)
        return ms.Study(table, self.sheet, intensity_scale=scale)


@cache
def real_logs(source):
    """The log2 values of a public study's features that are mostly present, and the sheet of its samples."""
    study = real_study(source, intensity_scale="log10" if source in ("sacurine", "diaplasma") else "raw")
    table = study.observed[study.roles == "sample"]
    values = table.loc[:, table.notna().mean() > 0.5].to_numpy()
    return np.log2(values) if study.intensity_scale == "raw" else values * np.log2(10), study.samples.loc[table.index]


@dataclass(frozen=True)
class Setting:
    """Groups of these sizes from a source. `spread` multiplies the SD of the first group.

    A "paired" design measures each subject in every group, and a "replicated" one does so three times.
    A "confounded" one has an age that differs between the groups and moves every feature.
    """

    source: str
    sizes: tuple[int, ...]
    spread: float = 1.0
    design: str = "independent"
    shift: float = 0.0

    def __str__(self):
        parts = [self.source, " v ".join(map(str, self.sizes))]
        if self.spread != 1:
            parts.append(f"SD × {self.spread:g} in the first")
        if self.design != "independent":
            parts.append(self.design)
        if self.shift:
            parts.append(f"shift {self.shift:g}")
        return ", ".join(parts)

    @property
    def options(self):
        """What a user would tell an analysis of this design."""
        has_subjects = self.design in ("paired", "replicated") or self.source == "mtbls79"
        return {"subject": "subject" if has_subjects else None, "covariates": ["age"] * (self.design == "confounded")}

    def n_markers(self, n_features):
        return N_MARKERS if self.shift else 0

    def draw(self, n_features, seed, n_new=0):
        """A study whose first 15 features are markers if there is a shift, and `n_new` times as many new samples."""
        drawn, scale = self.values(n_features, seed, n_new), "raw" if self.source == "skewed" else "log2"
        if not n_new:
            return drawn.study(scale), None
        n = sum(self.sizes)
        new = 2 ** drawn.logs[n:] if scale == "raw" else drawn.logs[n:]
        return Drawn(drawn.logs[:n], drawn.sheet[:n]).study(scale), (new, drawn.sheet["group"].to_numpy()[n:])

    def values(self, n_features, seed, n_new=0):
        """The same data, before they are made a study."""
        rng = np.random.default_rng([seed, *self.sizes])
        if self.source not in SIMULATED:
            return self._real(n_features, rng)
        group = np.tile(np.repeat(range(len(self.sizes)), self.sizes), 1 + n_new)
        sheet = pd.DataFrame({"group": group}, [f"s{i:04d}" for i in range(len(group))])
        noise = (
            rng.normal(size=(len(group), n_features))
            if self.source == "Gaussian"
            else correlated_noise(len(group), n_features, rng)
        )
        values = noise * np.where(group == 0, self.spread, 1)[:, None] + self._markers(group, n_features)
        if self.design in ("paired", "replicated"):
            sheet["subject"] = np.arange(len(group)) % self.sizes[0]
            values += 2 * rng.normal(size=(self.sizes[0], n_features))[sheet["subject"]]
        if self.design == "confounded":
            sheet["age"] = rng.normal(size=len(group)) + 1.5 * group
            values += np.outer(sheet["age"], rng.normal(size=n_features))
        values = 12 + values if self.source == "Gaussian" else self._as_peaks(values, rng)
        if self.design == "replicated":
            sheet = pd.concat([sheet.add_suffix(copy, axis=0) for copy in "abc"])
            values = np.tile(values, (3, 1)) + 0.1 * rng.normal(size=(len(sheet), n_features))
        return Drawn(values, sheet)

    def _markers(self, group, n_features):
        return self.shift * np.outer(group == 1, np.arange(n_features) < N_MARKERS)

    def _as_peaks(self, values, rng):
        """Logs of intensities with 5% gaps. With unequal spreads, a detection limit would make the observed
        values truly differ, so the gaps then fall at random."""
        logs = rng.normal(12, 1, values.shape[1]) + 0.5 * values
        lost = logs < np.quantile(logs, 0.05) if self.spread == 1 else rng.random(logs.shape) < 0.05
        return np.where(lost, np.nan, logs / np.log(2))

    def _real(self, n_features, rng):
        logs, sheet = real_logs(self.source)
        subjects = sheet["Class2"] if self.source == "mtbls79" else sheet.index.to_series()
        drawn = dict(zip(rng.permutation(subjects.unique()), np.repeat([0, 1], self.sizes), strict=False))
        group = np.array([drawn.get(subject, -1) for subject in subjects.tolist()])
        rows = np.flatnonzero(group >= 0)
        logs = logs[np.ix_(rows, rng.permutation(logs.shape[1])[:n_features])]
        if self.shift:
            logs = logs + self._markers(group[rows], logs.shape[1]) * np.nanstd(logs, axis=0)
        columns = {"group": group[rows], "subject": subjects.to_numpy()[rows]}
        if self.source == "mtbls79":
            columns["batch"] = sheet["Batch"].to_numpy()[rows]
        return Drawn(logs, pd.DataFrame(columns, sheet.index[rows]))


def logged(study):
    return (
        study.with_intensities(np.log2(study.observed), intensity_scale="log2")
        if study.intensity_scale == "raw"
        else study
    )


TWO_GROUPS = [
    *(Setting(source, sizes) for source in SIMULATED for sizes in ((4, 4), (20, 20), (10, 30), (81, 69))),
    *(Setting(source, sizes, 2.0) for source in SIMULATED for sizes in ((20, 20), (10, 30))),
    Setting("Gaussian", (10, 30), 0.5),
    Setting("sacurine", (81, 69)),
    Setting("diaplasma", (10, 30)),
    Setting("mtbls79", (10, 10)),
]
SMALL_GROUPS = [
    Setting("skewed", (3, 3)),
    Setting("skewed", (3, 6), 2.0),
    Setting("sacurine", (5, 5)),
    Setting("diaplasma", (4, 6)),
    Setting("pimqc-demo", (6, 6)),
    Setting("diaplasma", (4, 5)),
]
OTHER_DESIGNS = [
    *(Setting(source, sizes, design="paired") for source in SIMULATED for sizes in ((4, 4), (20, 20), (12, 12, 12))),
    *(Setting(source, (10, 10, 10)) for source in SIMULATED),
    *(Setting(source, (8, 16, 30), 2.0) for source in SIMULATED),
    *(Setting(source, (24, 45), design="confounded") for source in SIMULATED),
    *(Setting("Gaussian", sizes, 2.0, "confounded") for sizes in ((10, 30), (8, 16, 30))),
]
PLANTED = [
    *(
        Setting(source, sizes, shift=shift)
        for source in SIMULATED
        for sizes, shift in (((4, 4), 5), ((20, 20), 1.5), ((81, 69), 0.9))
    ),
    Setting("Gaussian", (10, 30), 2.0, shift=3),
    Setting("skewed", (10, 30), shift=1.8),
    Setting("sacurine", (81, 69), shift=0.9),
    Setting("diaplasma", (10, 30), shift=1.8),
]
RESAMPLED = [
    Setting("Gaussian", (4, 4)),
    Setting("Gaussian", (20, 20)),
    Setting("Gaussian", (10, 30), 2.0),
    Setting("skewed", (10, 30)),
    Setting("Gaussian", (12, 12), design="replicated"),
    Setting("Gaussian", (20, 20), design="confounded"),
    Setting("sacurine", (81, 69)),
    Setting("mtbls79", (10, 10)),
]
BIAS = [
    Setting("Gaussian", (4, 4)),
    Setting("Gaussian", (20, 20)),
    Setting("skewed", (10, 30)),
    Setting("skewed", (20, 20), shift=0.9),
    Setting("Gaussian", (81, 69), shift=0.9),
]
DESIGNS = [Setting("Gaussian", (4, 4, 4)), Setting("skewed", (3, 5, 8)), Setting("Gaussian", (3, 5, 8), 2.0)]
