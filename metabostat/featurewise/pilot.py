"""The tests of a pilot study as t statistics, and those of shuffled labels."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.core.outcome import Outcome
from metabostat.featurewise.observations import Observations
from metabostat.featurewise.power import Pilot
from metabostat.featurewise.screening import screen_for
from metabostat.featurewise.table import outcome_model
from metabostat.featurewise.testing import test_features
from metabostat.preprocess.analysis import Analysis

_SMALLEST_P = 1e-100
_MOST_DF = 1000.0
"""Moderation can give infinitely many, which the noncentral t distribution does not take."""


def measure_pilot(
    analysis: Analysis, outcome: Outcome, fdr: float, n_shuffles: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, Pilot]:
    """The default tests of the features that have one, and the same features as a `Pilot`."""
    design = analysis.design
    observations = Observations(design, outcome.codes)
    contrast = observations.null_model.residuals(outcome.numbers[observations.first])
    information = float((contrast**2).sum())
    tests = test_features(*outcome_model(analysis), fdr=fdr).droplevel("term")
    tested = (tests["p"].notna() & (analysis.values.nunique() > 1)).to_numpy()
    if not tested.any() or observations.null_model.df < 3 or information < 1e-10:
        raise InputError(
            "The pilot leaves nothing to measure the spread of its features on, once its subjects, batches and "
            "covariates are allowed for. Use a larger pilot, or fewer covariates."
        )
    tests = tests[tested]
    df = min(float(tests["df"].median()), _MOST_DF)
    t = np.sign(tests["t"].to_numpy()) * _size_of_t(tests["p"].to_numpy(), df)

    shuffles = design.null_scheme(outcome.codes).draw(n_shuffles, rng)
    labellings = np.vstack([outcome.y, outcome.y[shuffles]])
    screen = screen_for(analysis.values.to_numpy()[:, tested], design, outcome)
    screened_p = screen.run(labellings, np.ones((len(labellings), len(t)), dtype=bool))[0]
    return tests, Pilot(t, df, information**-0.5, _size_of_t(screened_p, df))


def _size_of_t(p: Array, df: float) -> Array:
    return -stdtrit(df, np.maximum(p, _SMALLEST_P) / 2)
