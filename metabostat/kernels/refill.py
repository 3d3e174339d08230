"""kNN imputation for one training set after another, from neighbours that were ranked once."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import compiled


@compiled()
def refill(features: Array, train: Array, nearest: Array, n_donors: Array, k: int, needed: int, out: Array) -> int:
    """Write the features (in rows) that are observed in `needed` training samples to `out`, and return their number.

    A gap becomes the mean of the first k training samples in `nearest[sample, :n_donors[sample]]` that have the
    feature, or else the feature's training mean.
    """
    n, kept = features.shape[1], 0
    donors = np.empty(n)
    for j in range(len(features)):
        count, total = 0, 0.0
        for i in range(n):
            out[kept, i] = value = features[j, i]
            gives = train[i] and not np.isnan(value)
            donors[i] = value if gives else np.nan
            count += gives
            total += value if gives else 0.0
        if count < needed:
            continue
        for i in range(n):
            if not np.isnan(features[j, i]):
                continue
            found, near = 0, 0.0
            for rank in range(n_donors[i]):
                value = donors[nearest[i, rank]]
                if not np.isnan(value):
                    found, near = found + 1, near + value
                    if found == k:
                        break
            out[kept, i] = near / found if found else total / count
        kept += 1
    return kept
