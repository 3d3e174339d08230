"""The logistic likelihood's terms, and a quick way from the fit without a feature to near the maximum with it."""

from math import factorial, log

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import SIMD, compiled, inner, without_allocation
from metabostat.kernels.exposure_columns import Columns, load_exposures

_BLOCK = 1024
"""This many rows of a model matrix stay in the fastest cache."""
_MOST_FACTORS = 1000
"""The product of this many numbers up to 2 cannot overflow."""
_MOST_STEPS = 15
_HALVINGS = 4
_ONE = np.float32(1)
_LOG_2 = log(2)
_LARGEST_EXPONENT = 700.0
_EXP_SERIES = tuple(1 / factorial(power) for power in range(12, -1, -1))
_EXPM1_SERIES = tuple(np.float32(1 / factorial(power)) for power in range(5, 0, -1))


@without_allocation
def fill_logistic_terms(
    predictors: Array, y: Array, weights: Array, logliks: Array, residuals: Array, variances: Array
) -> None:
    """`logistic_terms` for each row of linear predictors."""
    for row in range(len(predictors)):
        logliks[row] = logistic_terms(predictors[row], y, weights, residuals[row], variances[row])


@inner(fastmath=SIMD)
def logistic_terms(predictor: Array, y: Array, weights: Array, residuals: Array, variances: Array) -> float:
    """The log-likelihood. It also fills in the weighted residuals and variances."""
    for sample in range(len(y)):
        variances[sample] = _exp_of_minus(abs(predictor[sample]))
    loglik = 0.0
    for first in range(0, len(y), _MOST_FACTORS):
        run = slice(first, min(first + _MOST_FACTORS, len(y)))
        loglik -= _sum_of_log1p(variances[run], weights[run])
    for sample in range(len(y)):
        log_odds, odds_of_rarer = predictor[sample], variances[sample]
        commoner = 1 / (1 + odds_of_rarer)
        rarer, is_case_commoner = odds_of_rarer * commoner, log_odds > 0
        residuals[sample] = weights[sample] * (y[sample] - 1 + rarer if is_case_commoner else y[sample] - rarer)
        variances[sample] = weights[sample] * rarer * commoner
        loglik += weights[sample] * (y[sample] - is_case_commoner) * log_odds
    return loglik


@inner(fastmath=SIMD)
def _sum_of_log1p(x: Array, weights: Array) -> float:
    """The weighted sum of log(1 + x), for x from 0 to 1. Without weights it takes one logarithm, of the product."""
    product, n_weighted = 1.0, 0
    for sample in range(len(x)):
        product *= 1 + x[sample]
        n_weighted += weights[sample] != 1
    if not n_weighted:
        return np.log(product)
    total = 0.0
    for sample in range(len(x)):
        total += weights[sample] * np.log1p(x[sample])
    return total


@inner(fastmath={"contract"}, inline="always")
def _exp_of_minus(x: float) -> float:
    """For x of at least 0: a power of two, times Taylor's series of what is left. Unlike `exp`, this vectorises."""
    x = x if x < _LARGEST_EXPONENT else _LARGEST_EXPONENT
    halvings = np.floor(x * (1 / _LOG_2) + 0.5)
    power = np.int64((1023 - np.int32(halvings)) << 52).view(np.float64)
    return power * _polynomial(_EXP_SERIES, halvings * _LOG_2 - x)


@inner(fastmath={"contract"}, inline="always")
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """By Horner's rule, from the highest power."""
    total = coefficients[0]
    for place in range(1, len(coefficients)):
        total = total * x + coefficients[place]
    return total


@compiled(fastmath=SIMD, error_model="numpy")
def quasi_newton_moves(
    columns: Columns, start: tuple[Array, Array], scores: Array, inverses: Array, tolerance: float
) -> Array:
    """Features × columns: how far each maximum lies from a common start; zeros where the search did not settle.

    The method is BFGS (Nocedal and Wright 2006, Numerical Optimization, 6.1), which needs only scores. Their change
    from the start is small, so that single precision loses none of the digits that matter.

    Args:
        columns: Those of the model matrices.
        start: Each sample's probability at the start, and its weighted variance there, in single precision.
        scores: Features × columns, at the start.
        inverses: Features × columns × columns: the inverse information there.
        tolerance: The search ends when the next step is expected to be shorter than this.
    """
    covariates, (n_features, width) = columns[0], scores.shape
    n_samples = covariates.shape[1]
    matrix, work = np.empty((width, n_samples), np.float32), np.empty(_BLOCK, np.float32)
    for column in range(len(covariates)):
        for sample in range(n_samples):
            matrix[column, sample] = covariates[column, sample]
    moves, inverse = np.zeros(scores.shape), np.empty((width, width))
    step, score, fall, spare = np.empty(width), np.empty(width), np.empty(width), np.empty(width)
    for feature in range(n_features):
        load_exposures(matrix, columns, feature, 0, n_samples)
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
    """exp(x) − 1 for a moderate x, by scaling and squaring."""
    x *= np.float32(0.5**_HALVINGS)
    growth = x * _polynomial(_EXPM1_SERIES, x)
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
