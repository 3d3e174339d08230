"""Single features under a factorial model: tested as `fit_features` tests them, and their gaps under each null."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from metabostat.core.arrays import Array
from metabostat.core.factors import Factorial, entangled
from metabostat.design.fixed_effects import group_means
from metabostat.featurewise.formula.matrix import ModelMatrix
from metabostat.featurewise.formula.parsing import parse
from metabostat.featurewise.formula.variables import Variable
from metabostat.featurewise.hypotheses import Hypotheses
from metabostat.featurewise.robust.detection_limit import fill_gaps, random_gap_rates
from metabostat.featurewise.robust.model import RobustFit
from metabostat.featurewise.robust.projection import Restricted
from metabostat.featurewise.terms import TermTests
from metabostat.featurewise.testing import DefaultModel
from metabostat.models.asca.terms import FactorialModel
from metabostat.preprocess.censored import gap_terms

_SPREAD_RATIOS = (1.1, 1.5)
"""The widest level over the narrowest. Gaps get no errors at the first, which chance reaches, and all at the second."""


class FactorialFormula:
    """The model matrix and the type III hypotheses of a factorial model, with a row per sample.

    Attributes:
        model: The default model of each feature.
        terms: The F test of each effect, under its name in ASCA's table. A factor that others fix has none.
    """

    def __init__(self, factorial: Factorial, model: FactorialModel) -> None:
        sheet, spelled, self._factorial = {}, [], factorial
        self._is_curve = [model.curve_degree(factor) is not None for factor in factorial.factors]
        for i, (factor, codes) in enumerate(zip(factorial.factors, factorial.codes.T, strict=True)):
            if self._is_curve[i]:
                sheet[f"x{i}"] = np.array(factor.positions)[codes]
                spelled.append(f"poly(x{i}, {model.curve_degree(factor)})")
            else:
                sheet[f"x{i}"] = pd.Categorical.from_codes(codes, list(factor.levels))
                spelled.append(f"x{i}")
        formula = parse(" + ".join(":".join(spelled[i] for i in term) for term in model.terms.values()))
        variables = pd.DataFrame(sheet)
        matrix = ModelMatrix(formula, {name: Variable.of(name, variables) for name in formula.fixed_variables})
        tests = TermTests(matrix)
        self.rows = dict(zip(model.terms, tests.hypotheses.values(), strict=True))
        self.model = DefaultModel(matrix.table.to_numpy(), variables.set_axis(factorial.names, axis=1))
        labels = pd.DataFrame({"term": list(self.rows)})
        untestable = entangled(factorial)
        self._tested = {name: rows * (name not in untestable) for name, rows in self.rows.items()}
        self.terms = Hypotheses(labels, list(self._tested.values()), True, [True] * len(labels), tests.test)

    @property
    def contrasts(self) -> Hypotheses | None:
        """The estimate of each effect that has one degree of freedom: the second level less the first."""
        single = {name: rows for name, rows in self._tested.items() if len(rows) == 1}
        if not single:
            return None
        labels = pd.DataFrame({"term": list(single)})
        return Hypotheses.of_contrasts(labels, np.vstack(list(single.values())), [True] * len(single))

    def level_effects(self, factor: int, coefficients: Array) -> Array:
        """Levels × features: a factor's marginal means up to a constant, from features × coefficients."""
        own, codes = self._factorial.factors[factor], self._factorial.codes[:, factor]
        rows = self.rows[own.name]
        if self._is_curve[factor] or len(rows) < len(own.levels) - 1:
            return group_means(self.model.matrix @ coefficients.T, codes)
        return np.vstack([np.zeros(len(coefficients)), rows @ coefficients.T])


def imputed_under_null(fit: RobustFit, hypothesis: Array, rng: np.random.Generator) -> Array:
    """Samples × all features, with the gaps imputed as if the hypothesis held; 0 for a feature without a fit."""
    table, null = np.zeros((len(fit.values), len(fit.reason))), fit.restricted(hypothesis)
    if not (is_fitted := fit.reason == "").any():
        return table
    # The fit's own rates read the levels, which would favour the real ones.
    rates = random_gap_rates(fit.values, fit.limits)
    table_rate = rates.min(where=rates > 0, initial=1)
    if table_rate < np.isnan(fit.values).mean() / 2:
        table[:, is_fitted] = _below_limits(fit, null, np.minimum(rates, table_rate), rng)
    else:
        table[:, is_fitted] = fill_gaps(fit.values, fit.limits, null, rates).values
    return table


def _below_limits(fit: RobustFit, null: Restricted, rates: Array, rng: np.random.Generator) -> Array:
    """For a table in which a limit made most gaps. A level of wide spread has more, and must not differ by that.

    A feature's own test takes a gap or two for random. That would raise such a level a little in many features, so
    here every feature has a limit. Expectations also lack the variance of the values that they stand for, so a
    feature's levels would no longer differ in spread as the table's do, and the real labels would be extreme more often
    than their shuffles. So gaps get random errors, as in stochastic imputation (Lubin et al. 2004, Environ Health
    Perspect 112:1691). Levels of one spread are exchangeable as they are, and errors would only hide on/off markers.
    """
    filled, covariance = fill_gaps(fit.values, fit.limits, null, rates), null.covariance
    sd = filled.sd * np.sqrt(covariance.conditional_variances)[:, None]
    share = np.interp(covariance.spreads.max() / covariance.spreads.min(), _SPREAD_RATIOS, (0, 1))
    return filled.values + share * sd * _censored_errors(np.isnan(fit.values), filled.z, rates, rng)


def _censored_errors(gaps: Array, z: Array, random_rates: Array, rng: np.random.Generator) -> Array:
    """For each gap, a draw from the normal tail below its limit `z`, less its expectation. A random gap draws 0."""
    gappy = np.flatnonzero(gaps.any(axis=0))
    gappy = gappy[np.lexsort(z[:, gappy].round(6))]  # so that the features' names, order and units do not matter
    rows, places = np.nonzero(gaps[:, gappy])
    features, errors = gappy[places], np.zeros(gaps.shape)
    censored, depth = gap_terms(z[rows, features], random_rates[features])
    in_tail = ndtri((1 - rng.random(len(rows))) * ndtr(z[rows, features]))
    errors[rows, features] = np.where(rng.random(len(rows)) < censored, in_tail, 0) + depth
    return errors
