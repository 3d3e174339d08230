"""`correlate` against a loop of `cor.test`: 1000 × 1000 pairs on 200 samples.

metabostat's time is that of the whole call, with its preparation, FDR and 199 shuffles. R tests the pairs of the first
features only, and its time is scaled up.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import metabostat as ms
from benchmarks.timing import Row, cpu_time

N_SAMPLES, N_FEATURES, N_IN_R = 200, 1000, 10


def rows():
    peers, rng = ms.r.source(Path(__file__).parents[1] / "peers.R"), np.random.default_rng(0)
    X, Y = 14 + rng.normal(size=(2, N_SAMPLES, N_FEATURES))
    ids = [f"s{number:03d}" for number in range(N_SAMPLES)]
    first, second = (ms.Study(pd.DataFrame(block, ids), intensity_scale="log2") for block in (X, Y))
    for method in ("spearman", "pearson"):
        ours = cpu_time(lambda method=method: ms.correlate(first, second, method, n_jobs=1))
        theirs = peers.time_cor_test(X[:, :N_IN_R], Y, method) * N_FEATURES / N_IN_R
        yield Row(f"{method.capitalize()}, 1000 × 1000 pairs", ours, {"`cor.test`": theirs})
