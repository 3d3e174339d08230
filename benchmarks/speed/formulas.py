"""`fit_features` against lmerTest and limma: 40 subjects × 4 visits, 15% of the visits missed and 5% gaps.

metabostat's time is that of the whole call on 5000 features, with its preparation and audit. R fits the first features
only, as many as take a few seconds, and its time is scaled up. The rows of limma need it to be installed.
"""

from pathlib import Path

import numpy as np

import metabostat as ms
from benchmarks.timing import Row, cpu_time

N_FEATURES = 5000
FIXED = "group * time"
MIXED = f"{FIXED} + (1 | subject)"
NESTED = f"{FIXED} + (1 | ward / subject)"


def longitudinal_study():
    study = ms.datasets.simulate_visits(n_features=N_FEATURES, dropout=0)
    study.samples["ward"] = [f"w{int(subject[1:]) % 10}" for subject in study.samples["subject"]]
    return study.subset(np.random.default_rng(0).permutation(160) >= 24)


def rows():
    study, peers = longitudinal_study(), ms.r.source(Path(__file__).parents[1] / "formulas.R")
    values, sheet = np.log2(study.intensities.to_numpy()), study.samples

    def ours(formula, **options):
        return cpu_time(lambda: ms.fit_features(study, formula, n_jobs=1, **options))

    def theirs(function, count, *arguments):
        return function(values[:, :count], sheet, *arguments) * N_FEATURES / count

    has_limma, one_intercept = ms.r.available("limma"), {"lmerTest": theirs(peers.time_lmertest, 50, MIXED)}
    if has_limma:
        blocked = theirs(peers.time_limma, 1000, FIXED, sheet["subject"].tolist())
        one_intercept["limma with `duplicateCorrelation`"] = blocked
    yield Row("One random intercept", ours(MIXED), one_intercept)
    yield Row("The same, with `moderate=False`", ours(MIXED, moderate=False), {"lmerTest": one_intercept["lmerTest"]})
    yield Row("Two nested intercepts", ours(NESTED), {"lmerTest": theirs(peers.time_lmertest, 30, NESTED)})
    if has_limma:
        moderated = ours(FIXED, subject=False, moderate=True)
        yield Row("Fixed effects, moderated", moderated, {"limma": theirs(peers.time_limma, 5000, FIXED)})
