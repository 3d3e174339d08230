"""Permutation tests of PLS-DA and OPLS-DA at 150 × 650, beside ikpls."""

import numpy as np
from ikpls.numpy import PLS as KernelPLS

from benchmarks import jobs
from benchmarks.timing import Row, cpu_time, two_groups

FOLDS = np.arange(150) % 7
UNSCALED = {"algorithm": 1, "center_X": False, "center_Y": False, "scale_X": False, "scale_Y": False}


def ikpls_per_shuffle(study, expected_q2):
    """Three components. Shuffles stay inside the folds, so ikpls too may scale X just once for each."""
    X, codes = study.intensities.to_numpy(), study.samples["case"].to_numpy()
    Y = np.eye(codes.max() + 1)[codes][:, 1:] if codes.max() == 1 else np.eye(codes.max() + 1)[codes]
    scaled = [(held, (X - X[~held].mean(axis=0)) / X[~held].std(axis=0, ddof=1)) for held in np.c_[:7] == FOLDS]
    parts = [(held, Z[~held], Z[held]) for held, Z in scaled]

    def q2():
        predicted = np.empty_like(Y)
        for held, train, test in parts:
            model, mean, sd = KernelPLS(**UNSCALED), Y[~held].mean(axis=0), Y[~held].std(axis=0)
            model.fit(train, (Y[~held] - mean) / sd, 3)
            predicted[held] = model.predict(test, 3) * sd + mean
        return 1 - (((predicted - Y) ** 2).mean(axis=0) / Y.var(axis=0)).mean()

    np.testing.assert_allclose(q2(), expected_q2, rtol=1e-8)
    return cpu_time(q2, 50)


def rows():
    for job, model, study in (
        ("OPLS-DA 1+2", ("OPLSDA", 2, "two groups"), two_groups()),
        ("PLS-DA of three classes, 3 components", ("PLSDA", 3, "three groups"), jobs.three_groups()),
    ):
        call = jobs.validation(*model, 999)
        job, ours = f"{job}, 999 permutations", cpu_time(call, 10)
        yield Row(job, ours, {"ikpls": 1000 * ikpls_per_shuffle(study, call().tested)})
