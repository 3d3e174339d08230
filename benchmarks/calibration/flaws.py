"""Studies as people really have them: with batches, repeats, dilution, a detection limit or missing visits.

A `Flawed` is drawn like a `Setting`. Its groups do not truly differ, unless it has a fold change.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd

import metabostat as ms
from benchmarks.calibration.settings import Drawn, real_logs
from metabostat.datasets.two_groups import correlated_noise
from tests.studies import real_study

SD = 0.7
"""Of a simulated feature's log2 values between subjects."""
URINE_SD = 0.85
"""Of the samples' log2 dilutions in raw urine."""


@dataclass(frozen=True)
class Flawed:
    """A kind of study, and what a user would tell an analysis of it.

    Attributes:
        make: Draws it, from a number of features and a random generator.
        fold_change: Of the first `share` of the features, in group 1; or the range that theirs span.
        limit: If given, those features lose their values from this many SDs under the mean of group 0.
    """

    name: str
    make: Callable
    subject: str | None = None
    covariates: tuple[str, ...] = ()
    fold_change: float | tuple[float, float] = 1.0
    share: float = 0.0
    limit: float | None = None

    def __str__(self):
        return self.name

    @property
    def options(self):
        return {"subject": self.subject, "covariates": list(self.covariates)}

    def n_markers(self, n_features):
        return round(self.share * n_features)

    def draw(self, n_features, seed):
        """A study of raw intensities, and None in place of a `Setting`'s new samples."""
        return self.values(n_features, seed).study("raw"), None

    def values(self, n_features, seed):
        drawn = self.make(n_features, np.random.default_rng(seed))
        logs, group, markers = drawn.logs, drawn.sheet["group"].to_numpy(), slice(self.n_markers(drawn.logs.shape[1]))
        logs[group == 1, markers] += np.log2(np.linspace(*np.broadcast_to(self.fold_change, 2), markers.stop))
        if self.limit is not None:
            logs[:, markers][logs[:, markers] < logs[group == 0, markers].mean(axis=0) - self.limit * SD] = np.nan
        return drawn


def _sheet(group, **columns):
    return pd.DataFrame({"group": group, **columns}, [f"s{i:04d}" for i in range(len(group))])


def _subjects(n_rows, n_features, rng):
    return rng.normal(16, 2, n_features) + SD * correlated_noise(n_rows, n_features, rng)


def _effects(codes, n_features, rng, sd=SD):
    """Each level of `codes` moves each feature in its own way."""
    return rng.normal(0, sd, (codes.max() + 1, n_features))[codes]


def plain(n_features, rng, sizes=(20, 20)):
    return Drawn(_subjects(sum(sizes), n_features, rng), _sheet(np.repeat(range(len(sizes)), sizes)))


def tiny_third_group(n_features, rng):
    return plain(n_features, rng, (9, 9, 2))


def batches(n_features, rng):
    """40 v 40, with 70% of the cases in one batch and 70% of the controls in the other."""
    drawn, batch = plain(n_features, rng, (40, 40)), np.repeat([0, 1, 0, 1], [28, 12, 12, 28])
    return Drawn(drawn.logs + _effects(batch, n_features, rng, 2 * SD), drawn.sheet.assign(batch=batch + 1))


def real_batches(n_features, rng):
    """The two batches of the uncorrected sacurine study, with labels drawn 70/30 across them."""
    logs, sheet = real_logs("sacurine-raw")
    batch = pd.factorize(sheet["batch"])[0]
    group = (rng.random(len(batch)) < np.where(batch == 0, 0.7, 0.3)).astype(int)
    return Drawn(logs[:, :n_features].copy(), _sheet(group, batch=batch + 1))


def batches_within_subjects(n_features, rng):
    """8 v 8 subjects, each run in five of six batches: the cases miss an early one, the controls a late one."""
    subject, group = np.repeat(range(16), 5), np.repeat([0, 1], 40)
    missed = rng.integers(3, size=16) + 3 * (np.arange(16) < 8)
    batch = np.concatenate([np.delete(np.arange(6), each) for each in missed])
    logs = _subjects(16, n_features, rng)[subject] + _effects(batch, n_features, rng, 2 * SD)
    logs += rng.normal(0, SD / 2, logs.shape)
    return Drawn(np.where(rng.random(logs.shape) < 0.05, np.nan, logs), _sheet(group, subject=subject, batch=batch + 1))


def _repeats(n_features, rng):
    subject = np.repeat(range(16), 3)
    return _subjects(16, n_features, rng)[subject] + rng.normal(0, SD / 2, (48, n_features)), subject


def repeats_in_a_column(n_features, rng):
    logs, subject = _repeats(n_features, rng)
    return Drawn(logs, _sheet(subject // 8, Animal=subject))


def repeats_in_the_ids(n_features, rng):
    logs, subject = _repeats(n_features, rng)
    return Drawn(logs, _sheet(subject // 8).set_axis([f"S{each:02d}_{i % 3 + 1}" for i, each in enumerate(subject)]))


def cages(n_features, rng, n_cages=5):
    """Five cages in each group, with four animals each."""
    cage = np.repeat(range(2 * n_cages), 4)
    logs = _subjects(len(cage), n_features, rng) + _effects(cage, n_features, rng)
    return Drawn(logs, _sheet(cage // n_cages, subject=range(len(cage)), cage=cage))


def sites(n_features, rng):
    """Four sites, numbered. The cases come mostly from the second and third, which no straight line can fit."""
    drawn, site = plain(n_features, rng), np.repeat([0, 1, 2, 3] * 2, [7, 3, 3, 7, 3, 7, 7, 3])
    return Drawn(drawn.logs + _effects(site, n_features, rng), drawn.sheet.assign(site=site + 1))


def matched_sets(n_features, rng):
    """Fifteen cases, each with three controls."""
    matched = np.repeat(range(15), 4)
    logs = _subjects(60, n_features, rng) + _effects(matched, n_features, rng)
    return Drawn(logs, _sheet((np.arange(60) % 4 == 0).astype(int), subject=matched))


def sacurine(n_features, rng):
    """Real urine profiles, in random halves."""
    values = real_logs("sacurine")[0]
    logs = values[:, rng.permutation(values.shape[1])[:n_features]]
    return Drawn(logs, _sheet(rng.permutation(len(logs)) % 2))


def _diluted(drawn, rng, sd=URINE_SD):
    """The samples vary in dilution, and the cases are 30% more dilute."""
    levels = np.log2(0.7) * drawn.sheet[["group"]].to_numpy() + rng.normal(0, sd, (len(drawn.sheet), 1))
    return Drawn(drawn.logs + levels, drawn.sheet)


def dilute_sacurine(n_features, rng):
    return _diluted(sacurine(n_features, rng), rng)


def dilute_urine(n_features, rng):
    """The uncorrected sacurine study, with the dilutions that it has by nature."""
    logs, sheet = real_logs("sacurine-raw")
    sheet = _sheet(rng.permutation(len(logs)) % 2, batch=sheet["batch"].to_numpy())
    return _diluted(Drawn(logs[:, :n_features], sheet), rng, sd=0)


@cache
def _corrected_urine():
    return np.log2(ms.preprocess.prepare(real_study("sacurine-raw")).study.intensities.to_numpy())


def dilute_corrected_urine(n_features, rng):
    """20 v 20 of the same samples after correction on the QCs, which leaves their levels closer together."""
    logs = rng.permutation(_corrected_urine())[:40, :n_features]
    return _diluted(Drawn(logs, _sheet(np.repeat([0, 1], 20))), rng, sd=0)


def dilute(n_features, rng):
    """The lowest tenth of the table is not detected."""
    drawn = _diluted(plain(n_features, rng), rng)
    return Drawn(np.where(drawn.logs < np.quantile(drawn.logs, 0.1), np.nan, drawn.logs), drawn.sheet)


def a_fifth_more_spread(n_features, rng):
    """15 v 45. In the first group, every fifth feature has 2.5 times the SD."""
    noise = rng.normal(0, SD, (60, n_features))
    noise[:15, ::5] *= 2.5
    return Drawn(16 + noise, _sheet(np.repeat([0, 1], [15, 45])))


def unequal_features(n_features, rng):
    """12 v 12 of independent normal features, each with its own SD."""
    noise = rng.normal(size=(24, n_features)) * SD * rng.lognormal(0, 0.4, n_features)
    return Drawn(16 + noise, _sheet(np.repeat([0, 1], 12)))


def plates(n_features, rng):
    """30 v 30 on four plates, of which two hold mostly cases."""
    drawn, plate = plain(n_features, rng, (30, 30)), np.repeat([0, 1, 2, 3] * 2, [11, 11, 4, 4, 4, 4, 11, 11])
    return Drawn(drawn.logs + _effects(plate, n_features, rng, 2 * SD), drawn.sheet.assign(Plate_No=plate + 1))


def cases_run_later(n_features, rng):
    """30 v 30 without QCs. Each feature drifts along the run, and the cases tend to come later."""
    drawn = plain(n_features, rng, (30, 30))
    order = (rng.normal(size=60) + 1.5 * drawn.sheet["group"].to_numpy()).argsort().argsort()
    drift = np.outer(order / 60, rng.normal(0, 3 * SD, n_features))
    return Drawn(drawn.logs + drift, drawn.sheet.assign(run_order=order + 1))


def lipids(n_features, rng):
    """40 v 40 with a CV of a quarter, part of which all the features share."""
    logs = rng.normal(16, 2, n_features) + rng.normal(0, 0.33, (80, n_features)) + rng.normal(0, 0.15, (80, 1))
    return Drawn(logs, _sheet(np.repeat([0, 1], 40)))


def few_cages(n_features, rng):
    return cages(n_features, rng, n_cages=3)


def six_subjects(n_features, rng):
    """Each at three visits."""
    subject = np.repeat(range(6), 3)
    return Drawn(_visits(subject, n_features, rng), _sheet(np.tile(range(3), 6), subject=subject))


def random_gaps(n_features, rng):
    drawn = plain(n_features, rng)
    return Drawn(np.where(rng.random(drawn.logs.shape) < 0.25, np.nan, drawn.logs), drawn.sheet)


def near_the_limit(n_features, rng):
    """Each feature loses up to its lowest 60%, so that chance decides which pass the presence filter."""
    drawn = plain(n_features, rng)
    lost = drawn.logs.argsort(axis=0).argsort(axis=0) < rng.integers(25, size=n_features)
    return Drawn(np.where(lost, np.nan, drawn.logs), drawn.sheet)


def _visits(subject, n_features, rng):
    return _subjects(subject.max() + 1, n_features, rng)[subject] + SD * correlated_noise(len(subject), n_features, rng)


def crossover(n_features, rng):
    """Twelve subjects, of whom nine get the treatment in the second period."""
    subject, period = np.repeat(range(12), 2), np.tile([0, 1], 12)
    logs = _visits(subject, n_features, rng) + _effects(period, n_features, rng)
    return Drawn(logs, _sheet(np.where(subject < 9, period, 1 - period), subject=subject, period=period + 1))


def missing_visits(n_features, rng):
    """Twelve subjects at three visits, with six of the later samples missing."""
    kept = np.delete(np.arange(36), 12 + rng.permutation(24)[:6])
    return Drawn(_visits(kept % 12, n_features, rng), _sheet(kept // 12, subject=kept % 12))


def partly_paired(n_features, rng):
    """Eight subjects in both groups, four in the first only and 20 in the second. The first has twice the SD."""
    subject, group = np.concatenate([range(12), range(8), range(12, 32)]), np.repeat([0, 1], [12, 28])
    logs = _visits(subject, n_features, rng)
    logs[group == 0] += rng.normal(0, np.sqrt(6) * SD, (12, n_features))
    return Drawn(logs, _sheet(group, subject=subject))


BATCHES = Flawed("two batches, split 70/30", batches)
REPEATS = Flawed("repeats, named only in the IDs", repeats_in_the_ids)
CAGES = Flawed("cages above the declared subject", cages, subject="subject")
DILUTION = Flawed("cases 30% more dilute, with a detection limit", dilute)
TO_BE_NOTICED = [
    BATCHES,
    Flawed("repeats, in an undeclared column", repeats_in_a_column),
    REPEATS,
    CAGES,
    Flawed("sacurine, cases 30% more dilute", dilute_sacurine),
]
"""Null studies whose flaw the analysis must find for itself."""
IN_THE_RUN = [
    Flawed("raw urine, cases 30% more dilute", dilute_urine),
    Flawed("20 v 20 of it, corrected on QCs", dilute_corrected_urine),
    Flawed("four plates, split 75/25", plates),
    Flawed("cases run later, without QCs", cases_run_later),
]
"""The same, for the tests of each feature alone."""
TO_BE_MODELLED = [
    Flawed("15 v 45, a fifth of the features with SD × 2.5 in the first", a_fifth_more_spread),
    Flawed("12 v 12, each feature with its own SD", unequal_features),
    Flawed("sacurine's own batches, split 70/30", real_batches),
    Flawed("batches that vary within subjects", batches_within_subjects, subject="subject"),
    Flawed("a covariate coded 1 to 4", sites, covariates=("site",)),
    Flawed("sets matched 1 to 3", matched_sets, subject="subject"),
    DILUTION,
    Flawed("a quarter of the values missing at random", random_gaps),
    Flawed("up to 60% below the limit", near_the_limit),
    Flawed("9 v 9 v 2", tiny_third_group),
    Flawed("crossover with a period effect", crossover, subject="subject", covariates=("period",)),
    Flawed("three visits, some missing", missing_visits, subject="subject"),
    Flawed("partly paired, with unequal spreads", partly_paired, subject="subject"),
]
PLANTED = [
    Flawed("sacurine, a quarter of the features doubled", sacurine, fold_change=2, share=0.25),
    Flawed("20 v 20, a quarter of the features doubled", plain, fold_change=2, share=0.25),
    Flawed("sacurine, 30% more dilute, a quarter halved", dilute_sacurine, fold_change=0.5, share=0.25),
    Flawed("sacurine, 30% more dilute, a quarter doubled", dilute_sacurine, fold_change=2, share=0.25),
    Flawed("20 v 20, a fourfold drop into the limit", plain, fold_change=0.25, share=0.1, limit=1.5),
    Flawed("two batches, a tenth of the features doubled", batches, fold_change=2, share=0.1),
]
SMALL_OR_WIDESPREAD = [
    Flawed("40 v 40, 70% of the lipids up by 20 to 60%", lipids, fold_change=(1.2, 1.6), share=0.7),
    Flawed("3 v 4, a tenth up fivefold", partial(plain, sizes=(3, 4)), fold_change=5, share=0.1),
    Flawed("3 v 5, a tenth up fivefold", partial(plain, sizes=(3, 5)), fold_change=5, share=0.1),
    Flawed("3 cages of 4 a group, a tenth up sixfold", few_cages, subject="subject", fold_change=6, share=0.1),
    Flawed("6 subjects × 3 visits, a tenth up threefold at one", six_subjects, "subject", fold_change=3, share=0.1),
]
