"""Cox and logistic models of 250 features with 8 covariates, against loops in R; and pooling, against metafor.

"Models" is the work that R's loop does, from prepared values to estimates, errors and p. "Whole call" is `fit_features`
with its preparation and audit. R fits the first features only, and its time is scaled up. The rows of Rfast need it to
be installed. Run as a module, this prints the time and the peak memory of the large table with gaps.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import metabostat as ms
from benchmarks.large_table import peak_bytes
from benchmarks.timing import Row, cpu_time
from metabostat.featurewise.formula.exposure import ExposureAnalysis
from metabostat.featurewise.meta_analysis import pool

N_FEATURES = 250
COVARIATES = ["age", "bmi", *(f"x{number}" for number in range(6))]
OUTCOMES = {"Cox": "Surv(time, event)", "Logistic": "event"}


def cohort(n_samples, gaps=0.0):
    study, rng = ms.datasets.simulate_cohort(n_samples, n_features=N_FEATURES), np.random.default_rng(0)
    sheet = study.samples[["age", "bmi", "time", "event"]].copy()
    sheet[COVARIATES[2:]] = rng.normal(size=(n_samples, len(COVARIATES) - 2))
    table = study.intensities
    return ms.Study(table.mask(table < table.quantile(gaps)), sheet, intensity_scale="raw")


def formula(family):
    return f"{OUTCOMES[family]} ~ feature + {' + '.join(COVARIATES)}"


def time_models(study, family):
    question = ExposureAnalysis.of(study, formula(family))
    model, values = question.model, question.analysis.values.to_numpy()
    return cpu_time(lambda: replace(model).fit(values).test(question.coefficients))  # a copy has nothing cached


def time_call(study, family):
    """Each call gets a Study of its own, since one keeps what it has found out about its rows."""
    studies = (ms.Study(study.intensities, study.samples, intensity_scale="raw") for _ in range(3))
    return min(cpu_time(partial(ms.fit_features, each, formula(family)), 1) for each in studies)


def rows():
    peers = ms.r.source(Path(__file__).parents[1] / "cohorts.R")
    loops = {
        "Cox": {"`coxph`": peers.time_coxph, "`coxph.fit`": peers.time_coxph_fit},
        "Logistic": {"`glm`": peers.time_glm} | ({"Rfast": peers.time_rfast} if ms.r.available("Rfast") else {}),
    }
    for n_samples, n_in_r in ((2000, 100), (50_000, 6)):
        study = cohort(n_samples)
        logs, sheet = np.log(study.intensities.to_numpy()[:, -n_in_r:]), study.samples
        columns = (logs - logs.mean(axis=0)) / logs.std(axis=0), sheet[COVARIATES].to_numpy()
        time, event = sheet["time"].to_numpy(), sheet["event"].to_numpy(dtype=float)
        for family, outcome in {"Cox": (time, event), "Logistic": (event,)}.items():
            job = f"{family}, {n_samples:,} samples"
            theirs = {peer: N_FEATURES * loop(*columns, *outcome) for peer, loop in loops[family].items()}
            yield Row(f"{job}: models", time_models(study, family), theirs)
            yield Row(f"{job}: whole call", time_call(study, family), theirs)
    yield from pooling_rows(peers)


def pooling_rows(peers, n_compounds=1000, n_cohorts=5, n_in_r=100):
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.1, 0.3, (n_cohorts, n_compounds))
    estimates = rng.normal(0, np.hypot(errors, 0.1))
    theirs = n_compounds * peers.time_metafor(estimates.T[:n_in_r], errors.T[:n_in_r])
    job = f"Pooling {n_compounds} compounds of {n_cohorts} cohorts"
    yield Row(f"{job}: models", cpu_time(lambda: pool(estimates, errors)), {"metafor": theirs})
    yield Row(f"{job}: whole call", time_pooling(estimates, errors), {"metafor": theirs})


def time_pooling(estimates, errors):
    """Each call gets new IDs, since those that were read before are remembered."""
    times = []
    for run in range(1, 4):
        ids = [f"HMDB{run}{number:06d}" for number in range(estimates.shape[1])]
        tables = {
            f"cohort {number}": pd.DataFrame({"HMDB": ids, "estimate": own, "se": errors[number]})
            for number, own in enumerate(estimates)
        }
        times.append(cpu_time(partial(ms.meta_analyse, tables, match="HMDB"), 1))
    return min(times)


if __name__ == "__main__":
    large = cohort(50_000, gaps=0.05)
    seconds = cpu_time(partial(ms.fit_features, large, formula("Cox")), 1)
    print(f"Cox, 50,000 samples with 5% gaps: {seconds:.1f} s; the process peaked at {peak_bytes() / 1e9:.2f} GB.")
