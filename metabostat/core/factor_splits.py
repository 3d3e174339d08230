"""Test sets and shuffles that respect a design. Rows are in canonical order, and units are numbered 0, 1, ..."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import gammaln

from metabostat.core import splits
from metabostat.core.arrays import Array
from metabostat.core.factors import Factorial

OUTER_FOLDS = 5


def deal(units: Array, classes: Array, n_folds: int, rng: np.random.Generator) -> Array:
    """A fold per row, from dealing out whole units class by class. Small classes do not reduce the number of folds."""
    units = np.unique(units, return_inverse=True)[1]
    key = np.bincount(units, classes) / np.bincount(units)
    fold = np.empty(len(key), dtype=np.int64)
    fold[np.lexsort((rng.random(len(key)), key))] = np.arange(len(key)) % n_folds
    return fold[units]


def shuffles_within(blocks: Array, count: int, rng: np.random.Generator) -> Array:
    """`count` permutations, as rows of indices, that move nothing out of its block."""
    return splits.shuffles(blocks, np.arange(len(blocks)), count, rng, within=blocks)


class HoldOut:
    """Draws test sets that hold one replicate of every cell.

    Cells that share units form one stratum, from which whole units are drawn. A stratum with a single unit stays
    in training. If that would leave a level, or most cells, untested, the test sets are grouped folds instead.

    Attributes:
        scheme: "replicate", "subject" (some units span cells) or "k-fold".
    """

    def __init__(self, design: Factorial, units: Array) -> None:
        n_cells, n_units = len(design.cells), units.max() + 1
        links = coo_array((np.ones(len(units)), (design.cell_of, n_cells + units)), shape=(n_cells + n_units,) * 2)
        stratum = connected_components(links, directed=False)[1]
        of_cell, of_unit = stratum[:n_cells], stratum[n_cells:]
        spans = np.bincount(np.unique(units * n_cells + design.cell_of) // n_cells)
        sizes = np.bincount(of_unit)
        per_split = np.rint(np.bincount(of_cell) * sizes / np.bincount(of_unit, spans)).astype(int)
        self._draws = [
            (np.flatnonzero(of_unit == s), min(per_split[s], sizes[s] // 2)) for s in np.flatnonzero(sizes > 1)
        ]
        tested = design.cells[sizes[of_cell] > 1]
        all_levels = all(len(set(codes)) == len(f.levels) for f, codes in zip(design.factors, tested.T, strict=True))
        self.scheme = "subject" if spans.max() > 1 else "replicate"
        if not all_levels or 2 * len(tested) <= n_cells:
            self.scheme = "k-fold"
        self.n_folds = min(OUTER_FOLDS, n_units)
        self._units, self._classes = units, design.codes[:, design.cells.max(axis=0).argmax()]

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """`count` test sets as rows of masks. Units take turns, so that all are tested about equally often."""
        if self.scheme == "k-fold":
            rounds = (deal(self._units, self._classes, self.n_folds, rng) for _ in range(-(-count // self.n_folds)))
            return np.vstack([folds == np.arange(self.n_folds)[:, None] for folds in rounds])[:count]
        held, split = np.zeros((count, self._units.max() + 1), dtype=bool), np.arange(count)[:, None]
        for members, each in self._draws:
            turns = len(members) // each
            order = rng.random((-(-count // turns), len(members))).argsort(axis=1)
            held[split, members[order[:, : turns * each].reshape(-1, each)[:count]]] = True
        return held[:, self._units]


class FactorShuffle:
    """Shuffles one factor within the levels of the others, so that the same cells exist afterwards.

    A *slot* is the rows of one unit that share the levels of the other factors. Where the factor varies inside a
    slot, its levels move inside that slot. Other units swap their levels whole, with units that have the same slots.

    Attributes:
        n_arrangements: How many distinct labellings it can draw; 1 if the factor cannot be shuffled.
    """

    def __init__(self, design: Factorial, units: Array, factor: int) -> None:
        pairs = np.column_stack([units, design.others(factor)[design.cell_of]])
        slots, slot_of = np.unique(pairs, axis=0, return_inverse=True)
        slot_of = slot_of.ravel()
        varies = np.bincount(slots[:, 0], splits.spans_levels(design.cell_of, slot_of)) > 0
        # Repeat injections of a subject in one cell move together.
        visits, visit_of = np.unique(np.column_stack([slot_of, design.cell_of]), axis=0, return_inverse=True)
        self._visit_of, self._visit_cell = visit_of.ravel(), visits[:, 1]
        self._unit = slots[visits[:, 0], 0]
        self._first = np.searchsorted(self._unit, np.arange(len(varies)))
        self._inside = visits[:, 0]
        own_slots = np.split(slots[:, 1], np.searchsorted(slots[:, 0], np.arange(1, len(varies))))
        kinds = [f"alone {unit}" if varies[unit] else str(own.tolist()) for unit, own in enumerate(own_slots)]
        self._kind = pd.factorize(np.array(kinds))[0]
        patterns = pd.factorize(np.array([str(own.tolist()) for own in np.split(self._visit_cell, self._first[1:])]))[0]
        swaps = splits.count_shuffles(patterns, np.arange(len(varies)), self._kind)
        moves = float(np.round(np.exp(min(gammaln(np.bincount(self._inside) + 1).sum(), 690.0))))
        self.n_arrangements = min(swaps * moves, 1e300)

    def draw(self, rng: np.random.Generator) -> Array:
        """The cell of each row after one shuffle."""
        donor = shuffles_within(self._kind, 1, rng)[0]
        swapped = self._first[donor[self._unit]] + np.arange(len(self._unit)) - self._first[self._unit]
        return self._visit_cell[swapped[shuffles_within(self._inside, 1, rng)[0]]][self._visit_of]
