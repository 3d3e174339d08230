"""The error stratum of a term, as in R's `aov(Error())`, also where visits are missing."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from metabostat.core.arrays import Array, first_rows, indicators, row_codes
from metabostat.design.fixed_effects import group_means
from metabostat.models.asca.terms import NEGLIGIBLE, FactorialModel, Term, orthonormal_basis

_DRAWS_PER_ARRANGEMENT = 30
"""So many random draws miss none of a few arrangements."""
_HIGH_LEVERAGE = 1.21
"""A cell is small if its units have over so many times the mean leverage. Of two groups, that is the ratio of sizes."""


class ErrorStratum:
    """The part of the data on which a term is tested.

    Each unit has a *place* for each combination of those factors of the term that vary within units: one for a
    between-subject term, two for the treatment of a crossover. A row is the mean of a unit's visits in one place,
    and only the contrasts among its rows that belong to the term are used.

    Attributes:
        present: Units × places: which have a row.
        row_of: The row of each visit.
        projector: Units × places × places: what picks out those contrasts.
        adjusted: Rows × an orthonormal basis of what the term is adjusted for.
        own: The same for the term, and `rest` for the terms that contain it, under type 2.
        kinds: A code per unit for its levels of the factors that are constant within units.
        smallest_p: What the number of units allows.
    """

    def __init__(self, model: FactorialModel, term: Term, ss_type: int) -> None:
        self._model, factorial = model, model.factorial
        inside = [factor for factor in term if factor in model.within_units]
        self._lay_out(inside)
        if not self.projector.any():  # as for treatment × period in a crossover, which compares the sequences
            inside = []
            self._lay_out(inside)
        outside = [factor for factor in term if factor not in inside]
        self._between = group_means(model.contrasts(outside)[factorial.cell_of], model.units)
        self._within = group_means(model.contrasts(inside), factorial.combined(inside))
        self._fit_columns(term, ss_type)

        first = first_rows(model.units)
        constant = [factor for factor in range(len(factorial.factors)) if factor not in model.within_units]
        self.kinds = factorial.combined(constant)[factorial.cell_of[first]]
        self._scheme = model.null_scheme(_distinct(self._between), self._between) if outside else None
        if self._scheme is not None:
            is_curve = self._between.shape[1] < self._scheme.codes.max()  # its levels cannot swap names
            self.smallest_p = 1 / self._scheme.n_arrangements if is_curve else self._scheme.smallest_p
        else:
            log_orders = gammaln(self.present.sum(axis=1) + 1)
            self.smallest_p = float(np.exp(log_orders.max() - log_orders.sum()))

    def _lay_out(self, inside: list[int]) -> None:
        factorial, units = self._model.factorial, self._model.units
        place_of_cell = factorial.combined(inside)
        n_places, first_cell = place_of_cell.max() + 1, first_rows(place_of_cell)
        filled, self.row_of = np.unique(units * n_places + place_of_cell[factorial.cell_of], return_inverse=True)
        self.present = np.isin(np.arange((units.max() + 1) * n_places), filled).reshape(-1, n_places)
        # A unit's own mean for each level of the lower terms is no part of this stratum.
        margins = [factorial.combined([i for i in inside if i != left_out])[first_cell] for left_out in inside]
        lower = self.present[:, :, None] * np.hstack([np.zeros((n_places, 1)), *map(indicators, margins)])
        projector = self.present[:, :, None] * np.eye(n_places) - lower @ np.linalg.pinv(lower, rcond=NEGLIGIBLE)
        self.projector = np.where(np.abs(projector) > NEGLIGIBLE, projector, 0.0)
        self._df = round(np.einsum("ijj", self.projector).sum())

    def _fit_columns(self, term: Term, ss_type: int) -> None:
        """What varies mostly among the visits of a row is estimated there and subtracted, as missing visits need."""
        model = self._model
        finer = [other for other in model.columns if other != term and self._is_finer(model.columns[other])]
        finer_nuisance = np.array([self._is_finer(column) for column in model.nuisance.T], dtype=bool)
        # An interaction with the term is left in: its error would be shared by the units of a level, like an effect.
        subtracted = [other for other in finer if not set(term) < set(other)]
        self._finer = np.hstack([model.matrix(subtracted), model.nuisance[:, finer_nuisance]])
        reduced = [other for other in model.adjusted_for(term, ss_type) if other not in finer]
        containing = [other for other in model.columns if other not in (term, *reduced, *finer)]

        self.adjusted = orthonormal_basis(self._projected(model.matrix(reduced)))
        nuisance = orthonormal_basis(self._projected(model.nuisance), self.adjusted)
        if 2 * nuisance.shape[1] > self._df - self.adjusted.shape[1]:  # it would leave too little error
            nuisance = orthonormal_basis(self._projected(model.nuisance[:, ~finer_nuisance]), self.adjusted)
        self.adjusted = np.hstack([self.adjusted, nuisance])

        own = self._project(np.kron(self._between, self._within)[self.present.ravel()])
        vectors, sizes, axes = np.linalg.svd(own - self.adjusted @ (self.adjusted.T @ own), full_matrices=False)
        self.own, self._estimable = vectors[:, sizes > NEGLIGIBLE], axes[sizes > NEGLIGIBLE].T
        self.rest = orthonormal_basis(self._projected(model.matrix(containing)), np.hstack([self.adjusted, self.own]))

    def _is_finer(self, columns: Array) -> bool:
        columns = columns.reshape(len(columns), -1)
        inside_rows = self._within_rows(columns)
        return bool(2 * (inside_rows**2).mean() > columns.var(axis=0).mean() + NEGLIGIBLE)

    def _within_rows(self, visits: Array) -> Array:
        return visits - group_means(visits, self.row_of)[self.row_of]

    def _project(self, rows: Array) -> Array:
        return (self.projector @ self.on_grid(rows))[self.present]

    def _projected(self, visits: Array) -> Array:
        return self._project(group_means(visits, self.row_of))

    @property
    def is_within(self) -> bool:
        """Whether the term is tested on contrasts within units."""
        return self.present.shape[1] > 1

    @property
    def others(self) -> Array:
        """Rows × an orthonormal basis of all else that is fitted in the stratum."""
        return np.hstack([self.adjusted, self.rest])

    @property
    def null_df(self) -> int:
        """The degrees of freedom of the term and of its error."""
        return self._df - self.others.shape[1]

    @property
    def is_testable(self) -> bool:
        """Whether both the term and its error have a degree of freedom."""
        return 0 < self.own.shape[1] < self.null_df

    @cached_property
    def in_small_cells(self) -> Array:
        """Units × places: the rows of those kinds of unit that weigh most in the term, if some stand out."""
        leverage = np.bincount(self.kinds, (self.on_grid(self.own) ** 2).sum(axis=(1, 2)))
        ranks = np.bincount(self.kinds, np.einsum("ijj->i", self.projector))
        return self.present & (leverage * ranks.sum() > _HIGH_LEVERAGE * ranks * leverage.sum())[self.kinds, None]

    def on_grid(self, rows: Array) -> Array:
        """Rows × columns as units × places × columns, with zeros where a place has no row."""
        if self.present.all():
            return rows.reshape(*self.present.shape, rows.shape[1])
        grid = np.zeros((*self.present.shape, rows.shape[1]))
        grid[self.present] = rows
        return grid

    @cached_property
    def _subtracted(self) -> tuple[Array, Array]:
        """What is estimated among the visits of a row: an orthonormal basis of it there, and the same uncentred."""
        vectors, sizes, axes = np.linalg.svd(self._within_rows(self._finer), full_matrices=False)
        kept = sizes > NEGLIGIBLE
        return vectors[:, kept], self._finer @ (axes[kept].T / sizes[kept])

    @cached_property
    def shared_error(self) -> Array:
        """Rows × independent errors: how those of the subtracted estimates, each of a visit's variance, reach the rows.

        Subjects that miss the same visits share them. There are no columns where no visit is missing.
        """
        errors = self._projected(self._subtracted[1]) if self._finer.size else self.own[:, :0]
        return errors[:, np.abs(errors).max(axis=0) > NEGLIGIBLE]

    def visit_variances(self, visits: Array) -> Array:
        """Each feature's residual variance among the visits of a row, if `shared_error` needs it, and otherwise 0."""
        if not self.shared_error.size:
            return np.zeros(visits.shape[1])
        vectors, centred = self._subtracted[0], self._within_rows(visits)
        df = len(visits) - self.present.sum() - vectors.shape[1]
        return ((centred - vectors @ (vectors.T @ centred)) ** 2).sum(axis=0) / max(df, 1)

    def residuals(self, visits: Array) -> Array:
        """Rows × features: what the other terms leave of a table of visits in this stratum."""
        if self._finer.size:
            vectors, uncentred = self._subtracted
            visits = visits - uncentred @ (vectors.T @ visits)
        rows = self._projected(visits)
        return rows - self.others @ (self.others.T @ rows)

    def pseudo_f(self, visits: Array) -> float:
        """The ratio of the term's mean square to the error's, summed over features (Anderson 2001)."""
        if not self.is_testable:
            return np.nan
        residuals, rank = self.residuals(visits), self.own.shape[1]
        explained = ((self.own.T @ residuals) ** 2).sum()
        error = np.vdot(residuals, residuals) - explained
        return explained / rank / (error / (self.null_df - rank)) if error > 0 else np.nan

    def shuffles(self, count: int, rng: np.random.Generator) -> Array:
        """The real labelling and then up to `count` shuffled ones: labellings × units × a unit's part in the term.

        Units exchange their levels whole, inside the design's blocks. Where few arrangements exist, each is taken once.
        A term that lies wholly within units gets a random weight for each unit instead, which is a rotation test
        (Langsrud 2005). Either way a unit keeps its own course over its visits, however they are correlated.
        """
        real = self._between if self.is_within else self.own
        if self._scheme is None:
            return np.concatenate([real[None], rng.normal(size=(count, len(real), 1))])
        scheme = replace(self._scheme, codes=_distinct(real))
        if scheme.n_arrangements > count + 1:
            drawn = scheme.draw(count, rng)
        else:
            drawn = scheme.draw(_DRAWS_PER_ARRANGEMENT * int(scheme.n_arrangements), rng)
            drawn = drawn[np.unique(scheme.codes[drawn], axis=0, return_index=True)[1]]
            drawn = drawn[(scheme.codes[drawn] != scheme.codes).any(axis=1)]
        return np.concatenate([real[None], real[drawn]])

    def columns_of(self, labellings: Array) -> Array:
        """The term's columns under each labelling, before adjustment: labellings × units × places × columns."""
        if not self.is_within:
            return labellings[:, :, None]
        columns = np.einsum("lub,pw->lupbw", labellings, self._within)
        return self.projector @ (columns.reshape(*columns.shape[:3], -1) @ self._estimable)


def _distinct(rows: Array) -> Array:
    """A code per row, shared by rows that are equal but for rounding."""
    return row_codes(rows.round(9) + 0.0)
