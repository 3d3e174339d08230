"""The EM algorithm of censored (Tobit) regression, one feature at a time.

A step changes only the gaps, so it costs as much as a feature has gaps, and not as much as it has samples.
`featurewise/robust/detection_limit.py` describes the model.
"""

import math
from typing import NamedTuple

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import compiled, inner

LOWEST_Z = -30.0
_MOST_STEPS = 100
_TOLERANCE = 1e-3
"""A feature has converged when no gap moves by this many standard deviations in a step."""
_PENALTY = 0.1
"""Firth's own share, a half, understates a fourfold fall into the limit by a tenth in groups of 20."""


class ResidualForm(NamedTuple):
    """The matrix Q of a model's residual sum of squares yᵀQy, as diag(`diagonal`) − S G Sᵀ.

    S is sparse, and `starts`, `columns` and `entries` are its compressed rows. G is the identity, but for `gram` in its
    first rows and columns.
    """

    diagonal: Array
    starts: Array
    columns: Array
    entries: Array
    n_columns: int
    gram: Array


class Samples(NamedTuple):
    """What the model says of each sample. Those that share a cell have equal rows in Q, so their gaps are alike."""

    cells: Array
    leverages: Array
    conditional_variances: Array


class Features(NamedTuple):
    """Each feature's rate of random gaps, its bounds, and its residual sum of squares at the start."""

    random_rates: Array
    least_sds: Array
    lowest_means: Array
    squares: Array


@compiled(error_model="numpy")
def fill_by_em(
    gaps: Array, limits: Array, gradients: Array, form: ResidualForm, df: float, samples: Samples, features: Features,
    filled: tuple[Array, Array, Array, Array, Array, Array],
) -> None:  # fmt: skip
    """Move each gap to its expectation, in place.

    Args:
        gaps: Samples × features.
        limits: The detection limits, of that shape.
        gradients: Q times the starting values.
        form: The model's Q.
        df: Its residual degrees of freedom.
        samples: See `Samples`.
        features: See `Features`.
        filled: The fields of `Filled`, whose `values` are the start.
    """
    values, information, z, sds, censored_shares, lost_df = filled
    n_rows, n_features = gaps.shape
    first_in_cell, rows, counts = np.empty(n_rows, np.int64), np.empty(n_rows, np.int64), np.empty(n_rows)
    moves, pulls, sums = np.empty(n_rows), np.empty(n_rows), np.empty((2, form.n_columns))
    for j in range(n_features):
        n_distinct = _distinct_gaps(gaps[:, j], samples.cells, first_in_cell, rows, counts)
        moves[:n_distinct], n_gaps, rate = 0, counts[:n_distinct].sum(), features.random_rates[j]
        for _ in range(_MOST_STEPS if n_distinct else 0):
            _multiply(form, rows[:n_distinct], counts, moves, sums, pulls)
            squares = features.squares[j]
            for k in range(n_distinct):
                squares += counts[k] * moves[k] * (2 * gradients[rows[k], j] + pulls[k])
            sds[j] = max(math.sqrt(max(squares, 0) / max(df - lost_df[j], 1)), features.least_sds[j])

            lost_df[j], censored_shares[j], has_converged = 0, 0, True
            for k in range(n_distinct):
                i = rows[k]
                variance, before, limit = samples.conditional_variances[i], values[i, j], limits[i, j]
                mean = max(before - variance * (gradients[i, j] + pulls[k]), features.lowest_means[j])
                spread = sds[j] * math.sqrt(variance)
                z[i, j] = max((limit - mean) / spread, LOWEST_Z)
                censored, depth = _gap_terms(z[i, j], rate)
                at_limit = censored * samples.leverages[i] * _PENALTY
                values[i, j] = (mean - spread * depth + at_limit * limit) / (1 + at_limit)
                information[i, j] = (max(depth * (z[i, j] + depth), 0) + at_limit) / (1 + at_limit)
                moves[k] += values[i, j] - before
                lost_df[j] += counts[k] * (1 - information[i, j])
                censored_shares[j] += counts[k] * censored / n_gaps
                has_converged &= not abs(values[i, j] - before) > _TOLERANCE * spread
            if has_converged:
                break
        for i in range(n_rows):
            if gaps[i, j]:
                first = rows[first_in_cell[samples.cells[i]]]
                values[i, j], information[i, j], z[i, j] = values[first, j], information[first, j], z[first, j]


@inner()
def _distinct_gaps(gaps: Array, cells: Array, first_in_cell: Array, rows: Array, counts: Array) -> int:
    """List the first gap of each cell in `rows`, with the cell's count of gaps, and give the length of that list."""
    n_distinct = 0
    for cell in range(len(first_in_cell)):
        first_in_cell[cell] = -1
    for i in range(len(gaps)):
        if gaps[i]:
            if first_in_cell[cells[i]] < 0:
                first_in_cell[cells[i]], rows[n_distinct], counts[n_distinct] = n_distinct, i, 0
                n_distinct += 1
            counts[first_in_cell[cells[i]]] += 1
    return n_distinct


@inner()
def _multiply(form: ResidualForm, rows: Array, counts: Array, moves: Array, sums: Array, products: Array) -> None:
    """These rows of Q times the vector that holds each of the `moves` in `counts` rows like its own."""
    for column in range(form.n_columns):
        sums[0, column] = 0
    for k in range(len(rows)):
        for place in range(form.starts[rows[k]], form.starts[rows[k] + 1]):
            sums[0, form.columns[place]] += counts[k] * moves[k] * form.entries[place]
    for column in range(len(form.gram)):
        total = 0.0
        for other in range(len(form.gram)):
            total += form.gram[column, other] * sums[0, other]
        sums[1, column] = total
    for column in range(len(form.gram)):
        sums[0, column] = sums[1, column]
    for k in range(len(rows)):
        total = form.diagonal[rows[k]] * moves[k]
        for place in range(form.starts[rows[k]], form.starts[rows[k] + 1]):
            total -= form.entries[place] * sums[0, form.columns[place]]
        products[k] = total


@inner()
def _gap_terms(z: float, random_rate: float) -> tuple[float, float]:
    """`preprocess.censored.gap_terms`, for one gap."""
    censored = (1 - random_rate) * math.erfc(-z / math.sqrt(2)) / 2
    density = (1 - random_rate) * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    return censored / (random_rate + censored), density / (random_rate + censored)
