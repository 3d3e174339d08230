"""The F test of each term of a formula: type III, as lmerTest's `anova` has it.

A term is tested after all others, and averaged with equal weights over the levels of the factors that it interacts
with. Where cells are empty, the hypotheses are SAS's (Goodnight 1980, Commun Stat A 9:167): of the functions that can
be estimated, those that are orthogonal to the hypotheses of the terms that contain it.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from metabostat.core.arrays import Array
from metabostat.featurewise.formula.matrix import ModelMatrix
from metabostat.featurewise.formula.parsing import Term, label
from metabostat.featurewise.models.fits import Fits
from metabostat.featurewise.models.linear import Basis, fit_linear
from metabostat.kernels.least_squares import ALIASED_BELOW, factorise

_ROUNDING_ERROR = 1e-8


class TermTests:
    """The hypotheses of a model matrix's terms, for any rows of it."""

    def __init__(self, matrix: ModelMatrix) -> None:
        self._matrix, self._terms, self._table = matrix, matrix.formula.terms, matrix.table.to_numpy()
        self._lengths = np.linalg.norm(self._table, axis=0)
        coded = self._table if len(self._terms) == 1 else matrix.treatment_coded()
        self._basis = Basis.of(coded)
        self._coded = coded[:, self._basis.kept]
        self._term_of = (matrix.term_of if len(self._terms) == 1 else matrix.whole_term_of)[self._basis.kept]

    @cached_property
    def hypotheses(self) -> dict[str, Array]:
        """Rows × coefficients for each term, in a feature without gaps."""
        return self._estimable_in(np.ones(len(self._table), dtype=bool))

    def test(self, fits: Fits, values: Array) -> dict[str, Array]:
        """Features × terms of `f`, `df`, `df_residual` and `p`; NaN where a term cannot be tested."""
        shape = (len(fits.n), len(self._terms))
        found = {name: np.full(shape, np.nan) for name in ("f", "df", "df_residual", "p")}
        for features, hypotheses in self._by_empty_cells(fits, values):
            some = fits if len(features) == len(fits.n) else fits.take(features)
            for place, rows in enumerate(hypotheses.values()):
                if len(rows) > 1 and len(self._terms) == 1 and fits.slopes.size:
                    rows = self._sequential(rows, values[:, features])
                if len(rows):
                    tests = some.f_test(rows)
                    for name, column in found.items():
                        column[features, place] = getattr(tests, name)
        return found

    def _by_empty_cells(self, fits: Fits, values: Array) -> Iterator[tuple[Array, dict[str, Array]]]:
        """The fitted features whose gaps leave the same things estimable, with their hypotheses."""
        fitted, lacking = fits.reason == "", fits.null.any(axis=1)
        yield np.flatnonzero(fitted & ~lacking), self.hypotheses
        features = np.flatnonzero(fitted & lacking)
        null = fits.null[features] * self._lengths
        patterns = np.unique((null / np.abs(null).max(axis=1, keepdims=True)).round(6), axis=0, return_inverse=True)[1]
        for pattern in np.unique(patterns):
            alike = features[patterns == pattern]
            yield alike, self._estimable_in(~np.isnan(values[:, alike[0]]))

    def _estimable_in(self, rows: Array) -> dict[str, Array]:
        factor = self._basis.vectors[rows].T @ self._basis.vectors[rows]
        factorise(factor, ALIASED_BELOW)
        kept = np.isfinite(np.diag(factor))
        orthonormal, triangle = np.linalg.qr(self._coded[rows][:, kept])
        from_rows, term_of = np.linalg.solve(triangle, orthonormal.T), self._term_of[kept]
        functions, found = from_rows @ self._table[rows], {}
        for term in self._terms:
            own, containing = term_of == label(term), np.isin(term_of, self._containing(term))
            hypothesis = functions[own]
            if containing.any():
                cells = from_rows @ self._indicators[rows]
                hypothesis -= np.linalg.lstsq(cells[containing].T, cells[own].T)[0].T @ functions[containing]
            hypothesis = self._zero_rounding_error(hypothesis)
            found[label(term)] = hypothesis if kept.all() else self._unconfounded(hypothesis, term)
        return found

    @cached_property
    def _indicators(self) -> Array:
        return self._matrix.indicators()

    def _containing(self, term: Term) -> list[str]:
        """The terms that multiply this one by further factors."""
        formula, wider = self._matrix.formula, [other for other in self._terms if set(term) < set(other)]
        if formula.random:  # lmerTest does not count a:b as containing a in the nesting a / b
            wider = [other for other in wider if all(formula.has_margin(other, name) for name in term)]
        is_factor = {name: variable.is_factor for name, variable in self._matrix.variables.items()}
        return [label(other) for other in wider if all(is_factor[name] for name in set(other) - set(term))]

    def _unconfounded(self, hypothesis: Array, term: Term) -> Array:
        """The part of a hypothesis that gaps have not mixed up with an unrelated term."""
        unrelated = [label(other) for other in self._terms if not set(term) <= set(other)]
        confounded = (hypothesis / self._lengths)[:, np.isin(self._matrix.term_of, unrelated)]
        return (
            self._zero_rounding_error(null_space(confounded.T, _ROUNDING_ERROR).T @ hypothesis)
            if confounded.any()
            else hypothesis
        )

    def _zero_rounding_error(self, rows: Array) -> Array:
        """Exact zeros, on which the check of what is estimable relies."""
        sizes = np.abs(rows) / self._lengths
        return np.where(sizes > _ROUNDING_ERROR * sizes.max(axis=1, keepdims=True), rows, 0.0)

    def _sequential(self, hypothesis: Array, values: Array) -> Array:
        """The same hypothesis in rows that least squares estimates independently, for each feature.

        lmerTest words a model's only term so, and Satterthwaite's degrees of freedom depend on the wording.
        """
        covariance = hypothesis @ fit_linear(values, self._table).unscaled @ hypothesis.T
        upper = np.linalg.cholesky(np.linalg.inv(covariance)).swapaxes(1, 2)
        return (upper / np.einsum("fii->fi", upper)[:, :, None]) @ hypothesis
