"""From Python to R and back: fit a linear model per feature in R, and hold its results beside metabostat's.

Run it with `python examples/python_to_r.py`. It writes study.rds and results.csv in the current folder.
"""

from pathlib import Path

import metabostat as ms

# Python: drift correction and QC filters.
study = ms.prepare(ms.datasets.simulate_study(n_features=100)).study
tests = ms.univariate_tests(study, group="group", reference="control")

# R: the group effect, adjusted for batch. The Study arrives as a list, and the data frame returns as a DataFrame.
script = ms.r.source(Path(__file__).with_name("adjusted_effects.R"))
adjusted = script.adjusted_effects(study, group="group", reference="control", covariates=["batch"])

# Python again: both tables are indexed by feature.
results = tests[["log2_fold_change", "q"]].join(adjusted).sort_values("adjusted_q")
print(results.head(10))
results.to_csv("results.csv")

# A colleague opens this with readRDS("study.rds").
ms.r.write_rds(study, "study.rds")
