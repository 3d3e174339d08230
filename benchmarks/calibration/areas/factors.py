"""The tests of `analyse_design`."""

from dataclasses import replace

import numpy as np
import pandas as pd

import metabostat as ms
from benchmarks.calibration import settings
from benchmarks.calibration.settings import logged
from benchmarks.calibration.tables import ALPHA, Table


def null_factors(setting, seed):
    """A factor without effect, crossed with one that has a strong effect."""
    study = replace(setting, sizes=tuple(2 * size for size in setting.sizes)).draw(40, seed)[0]
    sheet = study.samples.assign(strong=np.arange(len(study.samples)) % 2)
    table = logged(study).observed + np.outer(sheet["strong"], np.arange(40) < 10) * 2
    study = ms.Study(table, sheet, intensity_scale="log2")
    result = ms.analyse_design(study, ["group", "strong"], n_splits=1, n_permutations=19, random_state=seed, n_jobs=1)
    vip = ms.vip_test(
        ms.StructuredPLS(["group", "strong"], n_components=4), table, sheet, n_permutations=100, n_resamples=0, n_jobs=1
    )
    return {
        "factor*": result.summary.loc["group", "p"] <= ALPHA,
        "interaction*": pd.Series(result.interactions["p"]).item() <= ALPHA,
        "ASCA*": result.asca.table_.loc["group", "p"] <= ALPHA,
        "any hit: VIP q*": vip.loc["group", "selected"].any(),
    }


TABLES = [Table("factors", null_factors, settings.DESIGNS)]
