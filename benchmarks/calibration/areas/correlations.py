"""`correlate` on two blocks that share nothing but their design, beside `cor.test` on the samples as they stand."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control, norm, spearmanr

import metabostat as ms
from benchmarks.calibration.tables import ALPHA, Table

N_FEATURES = 30


def noise(n_rows, rng, n_features=N_FEATURES):
    """Standard normal features that correlate at 0.4 within sets of five."""
    shared = np.repeat(rng.normal(size=(n_rows, n_features // 5)), 5, axis=1)
    return np.sqrt(0.4) * shared + np.sqrt(0.6) * rng.normal(size=shared.shape)


def by_subject(sheet, rng):
    """From none to nearly all of a feature's variance lies between subjects."""
    subject, share = sheet["subject"].to_numpy(), rng.uniform(0, 0.95, N_FEATURES)
    return np.sqrt(share) * noise(subject.max() + 1, rng)[subject] + np.sqrt(1 - share) * noise(len(sheet), rng)


def by_batch(sheet, rng):
    return noise(len(sheet), rng) + 1.5 * noise(sheet["batch"].max() + 1, rng)[sheet["batch"]]


def by_age(sheet, rng):
    return noise(len(sheet), rng) + np.outer(sheet["age"] - 50, noise(1, rng)) / 30


def plain(sheet, rng):
    return noise(len(sheet), rng)


def by_subject_and_batch(sheet, rng):
    return by_subject(sheet, rng) + noise(sheet["batch"].max() + 1, rng)[sheet["batch"]]


def random_walks(sheet, rng):
    return pd.DataFrame(noise(len(sheet), rng)).groupby(sheet["subject"]).cumsum().to_numpy()


def rare(sheet, rng):
    """Each feature is seen in 5% to 40% of the samples."""
    values = by_subject(sheet, rng) if "subject" in sheet else plain(sheet, rng)
    return np.where(values > rng.uniform(0.25, 1.65, N_FEATURES), values, np.nan)


def diluted(sheet, rng):
    """Both blocks have the sample's dilution, with an SD of 0.9 log2, and each feature has a detection limit."""
    values = 0.7 * noise(len(sheet), rng, 100) + 0.9 * norm.ppf((np.arange(len(sheet)) + 0.5) / len(sheet))[:, None]
    return np.where(values > rng.uniform(-2, 0, 100), values, np.nan)


@dataclass(frozen=True)
class Setting:
    name: str
    columns: dict
    block: Callable

    def __str__(self):
        return self.name

    def studies(self, seed):
        rng, sheet = np.random.default_rng(seed), pd.DataFrame(self.columns)
        ids = [f"s{number:03d}" for number in rng.permutation(len(sheet))]
        tables = (pd.DataFrame(16 + self.block(sheet, rng), ids).add_prefix(prefix) for prefix in "xy")
        return [ms.Study(table, sheet.set_axis(ids), intensity_scale="log2") for table in tables]


def false_pairs(setting, seed):
    first, second = setting.studies(seed)
    result = ms.correlate(first, second, covariates=first.samples.filter(["age"]).columns, random_state=seed, n_jobs=1)
    unadjusted = spearmanr(*(result.sides[name].values.fillna(0) for name in ("study", "other"))).pvalue
    n_first = result.sides["study"].values.shape[1]
    return {
        "any hit*": result.table["hit"].any(),
        "pairs with p < 0.05*": (result.table["p"] < ALPHA).mean(),
        "shared structure*": result.shared.p <= ALPHA,
        "cor.test, any hit": false_discovery_control(unadjusted[:n_first, n_first:].ravel()).min() < ALPHA,
    }


UNEVEN = np.repeat(range(24), [1, 2, 2, 3, 4, 8] * 4)
NULL = [
    Setting("60 independent samples", {"study": [1] * 60}, plain),
    Setting("60 samples in 4 batches", {"batch": np.arange(60) % 4}, by_batch),
    Setting("both blocks follow age, a covariate", {"age": np.linspace(20, 80, 60)}, by_age),
    Setting("20 subjects, 4 samples each", {"subject": np.arange(80) // 4}, by_subject),
    Setting("8 subjects, 6 samples each", {"subject": np.arange(48) // 6}, by_subject),
    Setting("24 subjects, 1 to 8 samples each", {"subject": UNEVEN}, by_subject),
    Setting("the same, each in one of 4 batches", {"subject": UNEVEN, "batch": UNEVEN // 6}, by_subject_and_batch),
    Setting("the same, across 4 batches", {"subject": UNEVEN, "batch": np.arange(80) % 4}, by_subject_and_batch),
    Setting("20 subjects, a random walk over 6 visits", {"subject": np.arange(120) // 6}, random_walks),
    Setting("200 samples, 60% to 95% gaps", {"study": [1] * 200}, rare),
    Setting("the same in 50 subjects", {"subject": np.arange(200) // 4}, rare),
    Setting("200 × 100, one dilution in both, 20% gaps", {"study": [1] * 200}, diluted),
]
TABLES = [Table("correlations", false_pairs, NULL)]
