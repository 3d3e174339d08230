"""The terms of a factorial model as a formula, so that single features are tested as `fit_features` tests them."""

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.factors import Factorial, entangled
from metabostat.design.fixed_effects import group_means
from metabostat.featurewise.formula.matrix import ModelMatrix
from metabostat.featurewise.formula.parsing import parse
from metabostat.featurewise.formula.variables import Variable
from metabostat.featurewise.hypotheses import Hypotheses
from metabostat.featurewise.robust.detection_limit import fill_gaps
from metabostat.featurewise.robust.model import RobustFit
from metabostat.featurewise.terms import TermTests
from metabostat.featurewise.testing import DefaultModel
from metabostat.models.asca.terms import FactorialModel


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


def filled_under_null(fit: RobustFit, hypothesis: Array) -> Array:
    """Samples × all features, with each gap at its expectation if the hypothesis holds; 0 for one without a fit.

    A feature's own test takes a gap or two for random. Where a limit made most of the table's gaps, that would raise
    a group of wide spread a little in many features, which adds up. So there every feature has a limit.
    """
    gaps, rates = np.isnan(fit.values), fit.random_rates
    if gaps.any() and (table_rate := rates.min(where=rates > 0, initial=1)) < gaps.mean() / 2:
        rates = np.full(len(rates), table_rate)
    table = np.zeros((len(fit.values), len(fit.reason)))
    if (is_fitted := fit.reason == "").any():
        table[:, is_fitted] = fill_gaps(fit.values, fit.limits, fit.restricted(hypothesis), rates).values
    return table
