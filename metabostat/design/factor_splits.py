"""Test sets and shuffles that respect a design. Rows are in canonical order, and units are numbered 0, 1, ..."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.core.factors import Factorial
from metabostat.design import splits
from metabostat.design.design import Design

OUTER_FOLDS = 5


def _linked_cells(cell_of: Array, units: Array) -> Array:
    """A code per row, shared by cells that have units in common, and rising with the first cell."""
    order = np.argsort(cell_of, kind="stable")
    return splits.linked_codes(cell_of[order], units[order])[np.argsort(order)]


class HoldOut:
    """Draws test sets that hold one replicate of every cell.

    Cells that share units form one stratum, from which whole units are drawn. A stratum with a single unit stays
    in training. If that would leave a level, or most cells, untested, the test sets are grouped folds instead.

    Attributes:
        scheme: "replicate", "subject" (some units span cells) or "k-fold".
    """

    def __init__(self, design: Factorial, units: Array) -> None:
        filled, cell_of = np.unique(design.cell_of, return_inverse=True)  # a shuffle may leave a cell empty
        n_cells, n_units = len(filled), units.max() + 1
        spans = np.bincount(np.unique(units * n_cells + cell_of) // n_cells)
        stratum = cell_of if spans.max() == 1 else _linked_cells(cell_of, units)
        of_cell, of_unit = np.empty(n_cells, dtype=int), np.empty(n_units, dtype=int)
        of_cell[cell_of] = of_unit[units] = stratum
        sizes = np.bincount(of_unit)
        per_split = np.rint(np.bincount(of_cell) * sizes / np.bincount(of_unit, spans)).astype(int)
        self._draws = [
            (np.flatnonzero(of_unit == s), min(per_split[s], sizes[s] // 2)) for s in np.flatnonzero(sizes > 1)
        ]
        tested = design.cells[filled[sizes[of_cell] > 1]]
        all_levels = all(len(set(codes)) == len(f.levels) for f, codes in zip(design.factors, tested.T, strict=True))
        self.scheme = "subject" if spans.max() > 1 else "replicate"
        if not all_levels or 2 * len(tested) <= n_cells:
            self.scheme = "k-fold"
        self.n_folds = min(OUTER_FOLDS, n_units)
        self._units, self._classes = units, design.codes[:, design.cells.max(axis=0).argmax()]

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """`count` test sets as rows of masks. Units take turns, so that all are tested about equally often."""
        if self.scheme == "k-fold":
            n_rounds = -(-count // self.n_folds)
            rounds = (splits.assign_group_folds(self._units, self._classes, self.n_folds, rng) for _ in range(n_rounds))
            return np.vstack([folds == np.arange(self.n_folds)[:, None] for folds in rounds])[:count]
        held, split = np.zeros((count, self._units.max() + 1), dtype=bool), np.arange(count)[:, None]
        for members, each in self._draws:
            turns = len(members) // each
            order = rng.random((-(-count // turns), len(members))).argsort(axis=1)
            held[split, members[order[:, : turns * each].reshape(-1, each)[:count]]] = True
        return held[:, self._units]


class FactorShuffle:
    """Shuffles one factor as the design allows.

    A replicate that has several levels exchanges them among its own visits. The others swap theirs whole, with those
    that share their levels of the other factors, their batch and their covariates.

    Attributes:
        can_move: Whether any other labelling exists.
    """

    def __init__(self, factorial: Factorial, design: Design, factor: int) -> None:
        self._factorial, self._codes = factorial, factorial.codes[:, factor]
        constant = [i for i, codes in enumerate(factorial.codes.T) if i != factor and not design.is_paired(codes)]
        self._scheme = design.null_scheme(self._codes).within(factorial.combined(constant)[factorial.cell_of])
        self._others = factorial.others(factor)
        self._cells = np.full((self._others.max() + 1, self._codes.max() + 1), -1)
        self._cells[self._others, factorial.cells[:, factor]] = np.arange(len(factorial.cells))
        is_fixed = len(self._cells) == len(factorial.cells)
        self.can_move = not is_fixed and self._scheme.n_arrangements > 1

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Shuffles × rows: the cell of each row. A row stays where it is if the design lacks its new cell."""
        cell_of = self._factorial.cell_of
        levels = self._codes[self._scheme.draw(count, rng)]
        cells = self._cells[self._others[cell_of], levels]
        return np.where(cells < 0, cell_of, cells)
