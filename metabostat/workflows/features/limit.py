"""Features that sink below the detection limit. The model leaves their gaps out, and so misses the largest falls."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.univariate.fdr import benjamini_hochberg
from metabostat.univariate.gaps import below_limit, fill_below_limit
from metabostat.univariate.models.fits import Fits
from metabostat.univariate.models.terms import TermTests
from metabostat.workflows.features.fitting import Columns
from metabostat.workflows.features.tables import Tester


def q_below_limit(tester: Tester, terms: pd.DataFrame, nuisance: Array | None) -> Array:
    """For each row of `terms`, the q of a feature with more gaps than chance explains, once they count as low values.

    Which features those are, and what stands in their gaps, is decided without the terms. Their p takes the place of
    the model's among all features. The rest get NaN.
    """
    values, model_terms = tester.fitted.values, tester.matrix.formula.terms
    sunk, q = below_limit(values), np.full((len(model_terms), values.shape[1]), np.nan)
    if not sunk.any():
        return tester.with_rare_features(q).ravel()

    def tested(offset: Array | None) -> Array:
        filled = fill_below_limit(values, nuisance, features=sunk, offset=offset)[:, sunk]
        return replace(tester.fitted, values=filled).read(partial(_read_terms, tester.term_tests))["p"].T

    counted = terms["p"].mask(terms["follows_overall_level"], 1.0).to_numpy().reshape(len(model_terms), -1)
    for place, (term, own) in enumerate(zip(model_terms, tested(None), strict=True)):
        p = counted[place, tester.is_fitted].copy()
        levelled = tester.levelled.get(term)
        p[sunk] = own if levelled is None else np.maximum(own, tested(levelled.level.of_samples)[place])
        q[place, sunk] = benjamini_hochberg(p)[sunk]
    return tester.with_rare_features(q).ravel()


def _read_terms(term_tests: TermTests, fits: Fits, values: Array) -> Columns:
    return term_tests.test(fits, values)


def best_q(terms: pd.DataFrame) -> pd.Series:
    """What decides a hit: the smaller of the model's q and that with the gaps counted as low."""
    return terms[["q", "q_below_limit"]].min(axis=1)
