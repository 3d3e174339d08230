"""Features that sink below the detection limit. The model leaves their gaps out, and so misses the largest falls."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from metabostat.core.arrays import Array
from metabostat.featurewise.fdr import benjamini_hochberg
from metabostat.featurewise.formula.matrix import ModelMatrix
from metabostat.featurewise.formula.parsing import Term
from metabostat.featurewise.gaps import BEYOND_CHANCE, FEWEST_VALUES, below_limit, fill_below_limit
from metabostat.featurewise.models.fits import Fits
from metabostat.featurewise.observations import indicators
from metabostat.featurewise.terms import TermTests
from metabostat.workflows.features.fitting import Columns
from metabostat.workflows.features.tables import Tester

_MODELS_SHARE = 0.1
"""A feature that is tested twice has one error rate to spend, and the model that omits its gaps gets this much."""


def q_below_limit(tester: Tester, terms: pd.DataFrame, nuisance: Array | None) -> Array:
    """For each row of `terms`, the q of a feature with more gaps than chance explains, once they count as low values.

    Which features those are, and what stands in their gaps, is decided without the terms. Their p takes the place of
    the model's among all features. So does that of a feature which a level of a factor lacks altogether, but it is no
    less than the chance of that. The rest get NaN.
    """
    values, model_terms = tester.fitted.values, tester.matrix.formula.terms
    gaps, shape = np.isnan(values), (len(model_terms), values.shape[1])
    least = np.reshape([_chance_of_an_empty_level(tester.matrix, term, gaps) for term in model_terms], shape)
    least[:, below_limit(values)] = 0
    sunk, q = (least < BEYOND_CHANCE).any(axis=0), np.full(shape, np.nan)
    if not sunk.any():
        return tester.with_rare_features(q).ravel()

    def tested(offset: Array | None) -> Array:
        filled = fill_below_limit(values, nuisance, features=sunk, offset=offset)[:, sunk]
        return replace(tester.fitted, values=filled).read(partial(_read_terms, tester.term_tests))["p"].T

    counted = terms["p"].mask(terms["follows_overall_level"], 1.0).to_numpy().reshape(len(model_terms), -1)
    for place, (term, own) in enumerate(zip(model_terms, tested(None), strict=True)):
        p, low = counted[place, tester.is_fitted].copy(), least[place] < BEYOND_CHANCE
        levelled = tester.levelled.get(term)
        filled = own if levelled is None else np.maximum(own, tested(levelled.level.of_samples)[place])
        as_low = np.maximum(filled[low[sunk]], least[place, low])
        p[low] = np.fmin(as_low / (1 - _MODELS_SHARE), p[low] / _MODELS_SHARE).clip(max=1)
        q[place, low] = benjamini_hochberg(p)[low]
    return tester.with_rare_features(q).ravel()


def _chance_of_an_empty_level(matrix: ModelMatrix, term: Term, gaps: Array) -> Array:
    """That a feature's gaps, placed at random, would cover some level of a factor; 1 unless they do."""
    chance = np.ones(gaps.shape[1])
    if len(term) == 1 and matrix.variables[term[0]].is_factor and gaps.any():
        members = indicators(pd.factorize(matrix.variables[term[0]].values)[0]).T
        sizes = members.sum(axis=1, keepdims=True)
        emptied = (members @ gaps == sizes).any(axis=0) & (np.count_nonzero(~gaps, axis=0) >= FEWEST_VALUES)
        chance[emptied] = hypergeom.pmf(sizes, len(gaps), gaps[:, emptied].sum(axis=0), sizes).sum(axis=0)
    return chance


def _read_terms(term_tests: TermTests, fits: Fits, values: Array) -> Columns:
    return term_tests.test(fits, values)


def best_q(terms: pd.DataFrame) -> pd.Series:
    """What decides a hit: the q with the gaps counted as low where there is one, and otherwise the model's."""
    return terms["q_below_limit"].fillna(terms["q"])
