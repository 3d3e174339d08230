"""The terms of a factorial model as a formula, so that single features are tested as `fit_features` tests them."""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from metabostat.core.arrays import Array
from metabostat.core.factors import Factorial
from metabostat.featurewise.formula.matrix import ModelMatrix
from metabostat.featurewise.formula.parsing import parse
from metabostat.featurewise.formula.variables import Variable
from metabostat.featurewise.hypotheses import Hypotheses
from metabostat.featurewise.observations import means_by
from metabostat.featurewise.robust.detection_limit import fill_gaps
from metabostat.featurewise.robust.model import RobustFit
from metabostat.featurewise.terms import TermTests
from metabostat.featurewise.testing import DefaultModel
from metabostat.models.asca.terms import FactorialModel

_EXCESS_GAPS = 1.5
"""Gaps per feature beyond the random ones that show a detection limit. Its being the lowest value accounts for one."""
_EXCESS_P = 0.05


class FactorialFormula:
    """The model matrix and the type III hypotheses of a factorial model, with a row per sample.

    Attributes:
        model: The default model of each feature.
        terms: The F test of each effect, under its name in ASCA's table.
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
        self.terms = Hypotheses(labels, list(self.rows.values()), True, [True] * len(labels), tests.test)

    @property
    def contrasts(self) -> Hypotheses | None:
        """The estimate of each effect that has one degree of freedom: the second level less the first."""
        single = {name: rows for name, rows in self.rows.items() if len(rows) == 1}
        if not single:
            return None
        labels = pd.DataFrame({"term": list(single)})
        return Hypotheses.of_contrasts(labels, np.vstack(list(single.values())), [False] * len(single))

    def level_effects(self, factor: int, coefficients: Array) -> Array:
        """Levels × features: a factor's marginal means up to a constant, from features × coefficients."""
        own, codes = self._factorial.factors[factor], self._factorial.codes[:, factor]
        rows = self.rows[own.name]
        if self._is_curve[factor] or len(rows) < len(own.levels) - 1:
            return means_by(codes, self.model.matrix @ coefficients.T)
        return np.vstack([np.zeros(len(coefficients)), rows @ coefficients.T])


def filled_under_null(fit: RobustFit, hypothesis: Array) -> Array:
    """Samples × all features, with each gap at its expectation if the hypothesis holds; 0 for one without a fit.

    Taking the lowest value for a limit where there is none lowers a group of wide spread a little in every feature,
    which adds up over a table. So in a table that shows no limit, only a feature with too many gaps is censored.
    """
    n_samples, n_gaps = len(fit.values), np.isnan(fit.values).sum(axis=0)
    filled = fit.values.copy()
    if n_gaps.any():
        shows_limit = n_gaps.mean() - n_samples * fit.random_rate > _EXCESS_GAPS
        p_random = bdtrc(n_gaps - 1, n_samples, min(fit.random_rate + 1 / n_samples, 1))
        is_censored, null = shows_limit | (p_random < _EXCESS_P), fit.restricted(hypothesis)
        for features, random_rate in ((is_censored, fit.random_rate), (~is_censored, 1.0)):
            filled[:, features] = fill_gaps(fit.values[:, features], fit.limits[:, features], null, random_rate).values
    table = np.zeros((n_samples, len(fit.reason)))
    if (is_fitted := fit.reason == "").any():
        table[:, is_fitted] = filled
    return table
