"""The terms of a factorial linear model, with sum-to-zero coding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array, first_rows
from metabostat.core.factors import Factor, Factorial
from metabostat.design.design import Design
from metabostat.design.fixed_effects import group_means
from metabostat.design.null_scheme import NullScheme
from metabostat.design.splits import spans_levels
from metabostat.models.structured.coding import unit_interval

Term = tuple[int, ...]
"""The factors that an effect combines. The intercept has none."""

NEGLIGIBLE = 1e-8
"""A model's columns are of about unit size, so a direction this small is rounding."""
_HIGHEST_DEGREE = 3


@dataclass(frozen=True)
class FactorialModel:
    """A linear model with a row per visit: the samples of one unit in one cell.

    Attributes:
        factorial: The factors, and the cell of each visit.
        units: The independent unit of each visit, in rising order.
        nuisance: Visits × the batch and the covariates as numbers.
        design: That of the samples, and `unit_of` the unit of each.
        max_order: The most factors in one term.
    """

    factorial: Factorial
    units: Array
    nuisance: Array
    design: Design
    unit_of: Array
    max_order: int

    @staticmethod
    def of_samples(factorial: Factorial, design: Design, max_order: int) -> tuple["FactorialModel", Array]:
        """The model of as high an order as leaves an error, and the visit of each sample."""
        labels = np.column_stack([design.clusters, factorial.cell_of])
        visits, visit_of = np.unique(labels, axis=0, return_inverse=True)
        units, visit_of = pd.factorize(visits[:, 0])[0], visit_of.ravel()
        nuisance = np.empty((len(labels), 0)) if design.nuisance.matrix is None else design.nuisance.matrix
        model = FactorialModel(
            factorial=replace(factorial, cell_of=visits[:, 1]),
            units=units,
            nuisance=group_means(nuisance, visit_of),
            design=design,
            unit_of=units[visit_of],
            max_order=min(max_order, len(factorial.factors)),
        )
        while model.max_order > 1 and model.basis.shape[1] == len(units):
            model = replace(model, max_order=model.max_order - 1)
        return model, visit_of

    @cached_property
    def columns(self) -> dict[Term, Array]:
        """The columns of the intercept and of each term."""
        factors = range(len(self.factorial.factors))
        terms = (term for order in range(self.max_order + 1) for term in combinations(factors, order))
        return {term: self.contrasts(term)[self.factorial.cell_of] for term in terms}

    @property
    def terms(self) -> dict[str, Term]:
        return {" × ".join(self.factorial.names[i] for i in term): term for term in self.columns if term}

    @cached_property
    def basis(self) -> Array:
        return orthonormal_basis(np.hstack([*self.columns.values(), self.nuisance]))

    @cached_property
    def has_empty_cells(self) -> bool:
        """Whether some coefficient of a term cannot be estimated."""
        columns = np.hstack(list(self.columns.values()))
        return orthonormal_basis(columns).shape[1] < columns.shape[1]

    @cached_property
    def within_units(self) -> set[int]:
        """The factors of which most units have several levels."""
        return {i for i, codes in enumerate(self.factorial.codes.T) if spans_levels(codes, self.units).mean() >= 0.5}

    def null_scheme(self, codes: Array, numbers: Array) -> NullScheme:
        """The design's shuffles of a term that has a code and a row of numbers for each unit."""
        first_samples = first_rows(self.unit_of)
        return self.design.null_scheme(codes[self.unit_of], numbers[self.unit_of]).take(first_samples)

    def contrasts(self, term: Sequence[int]) -> Array:
        """Cells × the columns of a term."""
        product = np.ones((len(self.factorial.cells), 1))
        for factor in term:
            own = self._level_contrasts(self.factorial.factors[factor])[self.factorial.cells[:, factor]]
            product = (product[:, :, None] * own[:, None]).reshape(len(product), -1)
        return product

    def curve_degree(self, factor: Factor) -> int | None:
        """The degree of the polynomial that stands in for the means of an ordinal factor with too few replicates."""
        if factor.positions is None or 2 * len(factor.levels) <= len(self.units):
            return None
        return int(np.clip(len(self.units) // 4, 1, min(_HIGHEST_DEGREE, len(factor.levels) - 1)))

    def _level_contrasts(self, factor: Factor) -> Array:
        if (degree := self.curve_degree(factor)) is None:
            return np.vstack([np.eye(len(factor.levels) - 1), -np.ones(len(factor.levels) - 1)])
        powers = np.polynomial.legendre.legvander(2 * unit_interval(factor) - 1, degree)[:, 1:]
        return powers - powers.mean(axis=0)

    def adjusted_for(self, term: Term, ss_type: int) -> list[Term]:
        """All other terms (type 3), or those that do not contain this one (type 2)."""
        return [other for other in self.columns if other != term and (ss_type == 3 or not set(term) < set(other))]

    def matrix(self, terms: Sequence[Term]) -> Array:
        return np.hstack([self.nuisance[:, :0], *(self.columns[term] for term in terms)])


def orthonormal_basis(columns: Array, beyond: Array | None = None) -> Array:
    """An orthonormal basis of what the columns add to the orthonormal basis `beyond`."""
    if beyond is not None:
        columns = columns - beyond @ (beyond.T @ columns)
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes > NEGLIGIBLE]
