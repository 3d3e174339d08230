"""The logistic likelihood's terms, and a quick way from the fit without a feature to near the maximum with it."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import SIMD, compiled, inner, without_allocation

_BLOCK = 512
"""This many rows of a model matrix stay in the fastest cache."""
_MOST_STEPS = 15
_HALVINGS = 4
_ONE = np.float32(1)
_SERIES = tuple(np.float32(1 / divisor) for divisor in (120, 24, 6, 2, 1))


@without_allocation
def logistic_terms(odds: Array, y: Array, weights: Array, residuals: Array, variances: Array) -> None:
    """Fill in the weighted residuals and variances, and add 1 to the odds."""
    for feature in range(len(odds)):
        for sample in range(len(y)):
            odds[feature, sample] += 1
            complement = 1 / odds[feature, sample]
            residuals[feature, sample] = weights[sample] * (y[sample] - (1 - complement))
            variances[feature, sample] = weights[sample] * (1 - complement) * complement


@compiled(fastmath=SIMD, error_model="numpy")
def quasi_newton_moves(
    columns: tuple[Array, Array, Array], start: tuple[Array, Array], scores: Array, inverses: Array, tolerance: float
) -> Array:
    """Features × columns: how far each maximum lies from a common start; zeros where the search did not settle.

    The method is BFGS (Nocedal and Wright 2006, Numerical Optimization, 6.1), which needs only scores. Their change
    from the start is small, so that single precision loses none of the digits that matter.

    Args:
        columns: The covariates, the features and the modifiers, each with the samples last.
        start: Each sample's probability at the start, and its weighted variance there, in single precision.
        scores: Features × columns, at the start.
        inverses: Features × columns × columns: the inverse information there.
        tolerance: The search ends when the next step is expected to be shorter than this.
    """
    (covariates, features, modifiers), width = columns, scores.shape[1]
    matrix, work = np.empty((width, features.shape[1]), np.float32), np.empty(_BLOCK, np.float32)
    for column in range(len(covariates)):
        for sample in range(features.shape[1]):
            matrix[column, sample] = covariates[column, sample]
    moves, inverse = np.zeros(scores.shape), np.empty((width, width))
    step, score, fall, spare = np.empty(width), np.empty(width), np.empty(width), np.empty(width)
    for feature in range(len(features)):
        for column in range(len(modifiers)):
            for sample in range(features.shape[1]):
                matrix[len(covariates) + column, sample] = modifiers[column, sample] * features[feature, sample]
        for row in range(width):
            score[row] = scores[feature, row]
            for column in range(width):
                inverse[row, column] = inverses[feature, row, column]
        move, last_length = moves[feature], 0.0
        for _ in range(_MOST_STEPS):
            _multiply(inverse, score, step)
            length = np.sqrt(_dot(step, step))
            for column in range(width):
                move[column] += step[column]
            if length**2 <= tolerance * last_length:
                break
            for column in range(width):
                fall[column], score[column] = score[column], scores[feature, column]
            _add_change_of_score(score, matrix, move, start, work)
            for column in range(width):
                fall[column] -= score[column]
            _update_inverse(inverse, step, fall, spare)
            last_length = length
        else:
            move[:] = 0
    return moves


@inner(fastmath=SIMD)
def _add_change_of_score(score: Array, matrix: Array, move: Array, start: tuple[Array, Array], work: Array) -> None:
    """If the odds are multiplied by 1 + g, a probability p rises by p (1 − p) g / (1 + p g)."""
    for first in range(0, matrix.shape[1], _BLOCK):
        probabilities, variances = start[0][first : first + _BLOCK], start[1][first : first + _BLOCK]
        changes = work[: len(variances)]
        for place in range(len(changes)):
            changes[place] = 0
        for column in range(len(matrix)):
            values, coefficient = matrix[column, first : first + _BLOCK], np.float32(move[column])
            for place in range(len(changes)):
                changes[place] += coefficient * values[place]
        for place in range(len(changes)):
            growth = _expm1(changes[place])
            changes[place] = variances[place] * growth / (_ONE + probabilities[place] * growth)
        for column in range(len(matrix)):
            score[column] -= _dot(matrix[column, first : first + _BLOCK], changes)


@inner(fastmath=SIMD, inline="always")
def _expm1(x: np.float32) -> np.float32:
    """exp(x) − 1 for a moderate x, by scaling and squaring. Unlike the library's, it runs in vector registers."""
    x, growth = x * np.float32(0.5**_HALVINGS), np.float32(0)
    for coefficient in _SERIES:
        growth = (growth + coefficient) * x
    for _ in range(_HALVINGS):
        growth *= growth + np.float32(2)
    return growth


@inner(fastmath=SIMD)
def _update_inverse(inverse: Array, step: Array, fall: Array, image: Array) -> None:
    """BFGS's update, after which the inverse takes this fall in the score to the step that brought it."""
    _multiply(inverse, fall, image)
    scale = 1 / _dot(step, fall)
    along_step = 1 + scale * _dot(fall, image)
    for row in range(len(step)):
        for column in range(len(step)):
            across = step[row] * image[column] + image[row] * step[column]
            inverse[row, column] += scale * (along_step * step[row] * step[column] - across)


@inner(fastmath=SIMD, inline="always")
def _multiply(matrix: Array, vector: Array, out: Array) -> None:
    for row in range(len(out)):
        out[row] = _dot(matrix[row], vector)


@inner(fastmath=SIMD)
def _dot(first: Array, second: Array) -> float:
    total = first.dtype.type(0)
    for place in range(len(first)):
        total += first[place] * second[place]
    return total
