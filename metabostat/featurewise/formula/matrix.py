"""The model matrix of a formula's fixed terms, with R's columns, order and names.

Which factors lose a column is R's rule (Chambers and Hastie 1992, Statistical Models in S, 2.4.1). formulaic's own
differs where a term lacks a margin.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import PolyContrasts

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.featurewise.formula.parsing import Formula, Term, label
from metabostat.featurewise.formula.variables import Variable
from metabostat.featurewise.models.linear import Basis

INTERCEPT = "(Intercept)"
_MOST_ORDERED_LEVELS = 95
"""R's limit: beyond it, polynomial contrasts are lost in rounding error."""


@dataclass(frozen=True)
class ModelMatrix:
    """The fixed part of a model.

    Attributes:
        formula: Its terms.
        variables: By label, in the samples that are fitted.
    """

    formula: Formula
    variables: Mapping[str, Variable]

    @cached_property
    def table(self) -> pd.DataFrame:
        """Samples × coefficients. Columns that add nothing to those before them are left out, as R leaves them."""
        ids = next(iter(self.variables.values())).values.index
        return pd.DataFrame(self.numbers, ids, self.names)

    @property
    def numbers(self) -> Array:
        """The values of `table`."""
        return self._whole[:, self.basis.kept]

    @property
    def names(self) -> Array:
        """Those of the coefficients."""
        return self._names[self.basis.kept]

    @cached_property
    def basis(self) -> Basis:
        """Of the matrix before any column was left out."""
        return Basis.of(self._whole)

    @property
    def aliased(self) -> list[str]:
        """The coefficients that were left out."""
        return list(self._names[~self.basis.kept])

    @cached_property
    def whole_term_of(self) -> Array:
        """The label of each column's term, before any column was left out."""
        return np.array([term for term, _ in self._columns], dtype=object)

    @property
    def term_of(self) -> Array:
        """The label of each coefficient's term."""
        return self.whole_term_of[self.basis.kept]

    def interacting_with(self, term: str) -> list[Variable]:
        """The further variables of the terms that contain this one. Its coefficients hold where theirs are zero."""
        own = next((set(each) for each in self.formula.terms if label(each) == term), set())
        names = (name for each in self.formula.terms if own < set(each) for name in each if name not in own)
        return [self.variables[name] for name in dict.fromkeys(names)]

    def treatment_coded(self) -> Array:
        """The whole matrix, with each ordered factor coded as differences from its first level."""
        return self.build(self._in_samples, self._treatment_coding)

    def indicators(self) -> Array:
        """A column for every cell of every term, with no level left out."""
        return self.build(self._in_samples, lambda term, name: self._every_level(name))

    def build(
        self, values_of: Callable[[Variable], Array], coding_of: Callable[[Term, str], pd.DataFrame] | None = None
    ) -> Array:
        """Rows of the whole matrix. `values_of` gives a quantity's columns, or the weight of each level of a factor."""
        values = {name: values_of(self.variables[name]) for name in self.formula.fixed_variables}
        shape = np.broadcast_shapes(*(each.shape[:-1] for each in values.values()))
        ones = np.ones((*shape, 1))
        parts = [ones[..., : int(self.formula.has_intercept)]]
        for term in self.formula.terms:
            products = ones
            for name in term:
                coded = values[name]
                if self.variables[name].is_factor:
                    coded = coded @ (coding_of or self._coding)(term, name).to_numpy()
                products = (coded[..., :, None] * products[..., None, :]).reshape(*shape, -1)
            parts.append(products)
        return np.concatenate(parts, axis=-1)

    @cached_property
    def _whole(self) -> Array:
        return np.asfortranarray(self.build(self._in_samples))

    @cached_property
    def _columns(self) -> list[tuple[str, str]]:
        """The term and the name of each column of the whole matrix."""
        columns = [(label(term), name) for term in self.formula.terms for name in self._column_names(term)]
        return [(INTERCEPT, INTERCEPT)] * self.formula.has_intercept + columns

    @property
    def _names(self) -> Array:
        return np.array([name for _, name in self._columns], dtype=object)

    @staticmethod
    def _in_samples(variable: Variable) -> Array:
        if variable.is_factor:
            return np.eye(len(variable.levels))[variable.values.cat.codes]
        return variable.numbers

    def _column_names(self, term: Term) -> list[str]:
        """The names of a term's columns. Its first variable changes fastest."""
        names: list[tuple[str, ...]] = [()]
        for name in term:
            variable = self.variables[name]
            if variable.is_factor:
                own = [name + level for level in self._coding(term, name).columns]
            else:
                own = [name + ending for ending in variable.values.columns] if variable.numbers.shape[1] > 1 else [name]
            names = [(*earlier, part) for part in own for earlier in names]
        return [label(parts) for parts in names]

    def _every_level(self, name: str) -> pd.DataFrame:
        levels = self.variables[name].levels
        return pd.DataFrame(np.eye(len(levels)), columns=levels)

    def _treatment_coding(self, term: Term, name: str) -> pd.DataFrame:
        return self._every_level(name).iloc[:, int(self._loses_a_column(term, name)) :]

    def _coding(self, term: Term, name: str) -> pd.DataFrame:
        """Levels × columns, for a factor within one term."""
        if not (self.variables[name].values.cat.ordered and self._loses_a_column(term, name)):
            return self._treatment_coding(term, name)
        levels = self.variables[name].levels
        if len(levels) > _MOST_ORDERED_LEVELS:
            raise InputError(f'"{name}" has too many levels to be ordered. Write factor({name}, ordered = FALSE).')
        return PolyContrasts().get_coding_matrix(levels)

    def _loses_a_column(self, term: Term, name: str) -> bool:
        """Without an intercept, the first factor keeps all its levels."""
        terms = self.formula.terms
        factors = ((each, variable) for each in terms for variable in each if self.variables[variable].is_factor)
        return self.formula.has_margin(term, name) and (self.formula.has_intercept or (term, name) != next(factors))
