"""PLS with several Y columns from the Gram matrix K = XX', for eight training sets at a time.

This is the wide kernel algorithm of Rännar et al. 1994, J. Chemometrics 8:111.

Each NIPALS component converges to the top eigenvector c of M = Y'KY, with Y deflated, and has the scores
t = KYc made orthogonal to the earlier ones. M and Z = KY are updated rather than rebuilt, so a component costs one
product with K. A training set is a 0/1 mask over the rows. Masked rows add nothing to any sum, and get the scores
that the fitted model would give them.

`data` is K itself or, if `tall`, X: with many more samples than features X(X't) is cheaper than Kt.
"""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.lane_algebra import (
    dots,
    leaf,
    multiply,
    multiply_transposed,
    put_symmetric,
    subtract,
    top_eigenvector,
    trace_of,
)
from metabostat.kernels.lanes import WIDTH, Lanes, allocate, any_above, get, if_above, kernel, put, root, zero

REBUILD_BELOW = 1e-5
"""Updates lose digits, so M and Z are rebuilt whenever the trace of M has fallen to this share."""
X_TOLERANCE = 1e-14
"""A fit ends when the trace of M is this share of the most that it could be: the rest is rounding."""
Y_TOLERANCE = 1e-24
"""It also ends when this share of Y's sum of squares is left."""
_NO_FOLD = -2
"""What a final fit holds out."""

Decoding = tuple[Array, Array, Array]
"""A decoder, where each block's classes end, and each row's class within each block (problems × rows × blocks).

`[y, 1] @ decoder` is the score of each class, and a block predicts its class of highest score.
"""


@leaf
def _gram_times(data: Array, tall: bool, spare: Array, source: Array, column: int, out: Array, into: int) -> None:
    if tall:
        multiply_transposed(data, source, column, spare, np.int64(0))
        multiply(data, spare, np.int64(0), out, into)
    else:
        multiply(data, source, column, out, into)


@leaf
def _deflate(residual: Array, mask: Array, T: Array, Q: Array, start: int, stop: int) -> Lanes:
    """Take components `start` to `stop` out of the masked Y, and return the sum of squares that is left."""
    left = zero()
    for k in range(len(residual)):
        for i in range(residual.shape[1]):
            value = get(residual, (k, i))
            for a in range(start, stop):
                value = value - get(T, (a, i)) * get(Q, (a, k))
            value = value * get(mask, (0, i))
            put(residual, (k, i), value)
            left = left + value * value
    return left


@leaf
def _centre(Y: Array, mask: Array, mean: Array) -> Lanes:
    """Centre Y on the training rows, in place, and return the reciprocal of their number."""
    m, n = len(Y), Y.shape[1]
    size = zero()
    for i in range(n):
        size = size + get(mask, (0, i))
    dots(Y, m, mask, np.int64(0), mean, np.int64(0))
    for k in range(m):
        centre = get(mean, (0, k)) / size
        put(mean, (0, k), centre)
        for i in range(n):
            put(Y, (k, i), get(Y, (k, i)) - centre)
    return 1.0 / size


@leaf
def _score(Z: Array, C: Array, mask: Array, share: Lanes, T: Array, a: int, trained: Array, overlap: Array) -> None:
    """T[a] = Z'C[a], centred, orthogonal to the earlier scores and of unit length; `trained` is it, masked."""
    n, first = T.shape[1], np.int64(0)
    for i in range(n):
        put(T, (a, i), 0.0)
    subtract(Z, len(Z), C, a, T, a)
    offset = length = zero()
    for i in range(n):
        offset = offset + get(T, (a, i)) * get(mask, (0, i))
    for i in range(n):
        value = get(T, (a, i)) - offset * share
        put(T, (a, i), value)
        put(trained, (0, i), value * get(mask, (0, i)))
    dots(T, a, trained, first, overlap, first)
    subtract(T, a, overlap, first, T, a)
    for i in range(n):
        value = get(T, (a, i)) * get(mask, (0, i))
        length = length + value * value
    scale = if_above(length, 0.0, -1.0 / root(length), 0.0)
    for i in range(n):
        value = get(T, (a, i)) * scale
        put(T, (a, i), value)
        put(trained, (0, i), value * get(mask, (0, i)))


@leaf
def _update(M: Array, Z: Array, Q: Array, a: int, t: Array, Kt: Array, Zt: Array) -> None:
    """Make M and Z those of Y less component a."""
    m, n = len(Z), Z.shape[1]
    for k in range(m):
        q, before, after = get(Q, (a, k)), zero(), zero()
        for i in range(n):
            old = get(Z, (k, i))
            new = old - get(Kt, (0, i)) * q
            put(Z, (k, i), new)
            before = before + old * get(t, (0, i))
            after = after + new * get(t, (0, i))
        put(Zt, (0, k), before)
        for j in range(k + 1):
            put_symmetric(M, k, j, get(M, (k, j)) - q * get(Zt, (0, j)) - get(Q, (a, j)) * after)


@kernel
def _fit(
    data: Array, tall: bool, size: float, residual: Array, mask: Array, count: int
) -> tuple[Array, Array, Array, Array]:
    """Scores T, Y loadings Q, Y weights C and the mean of Y in each lane of `mask` (1 × rows).

    `residual` is Y (targets × rows), and is overwritten. Scores have unit length on the training rows.
    Components beyond a lane's rank are zero.
    """
    m, n = len(residual), residual.shape[1]
    first, one = np.int64(0), np.int64(1)
    T, Q, C, mean = allocate(count, n), allocate(count, m), allocate(count, m), allocate(one, m)
    Z = allocate(m, n)
    M, power, square = allocate(m, m), allocate(m, m), allocate(m, m)
    trained, Kt = allocate(one, n), allocate(one, n)
    overlap, spare = allocate(one, count + m), allocate(one, data.shape[1])
    share = _centre(residual, mask, mean)
    total = left = _deflate(residual, mask, T, Q, first, first)
    alive, trace, rebuilt, deflated = zero() + 1.0, zero(), zero() + 1.0, first
    for a in range(count):
        if any_above(rebuilt * alive * REBUILD_BELOW, trace * alive):
            left = _deflate(residual, mask, T, Q, deflated, a)
            deflated = np.int64(a)
            for k in range(m):
                _gram_times(data, tall, spare, residual, k, Z, k)
                dots(residual, k + 1, Z, k, M, k)
                for j in range(k):
                    put(M, (j, k), get(M, (k, j)))
            trace = rebuilt = trace_of(M)
        alive = if_above(left, total * Y_TOLERANCE, if_above(trace, left * (size * X_TOLERANCE), alive, 0.0), 0.0)
        top_eigenvector(M, alive, power, square, C, a)
        _score(Z, C, mask, share, T, a, trained, overlap)
        dots(residual, m, trained, first, Q, a)
        if a + 1 < count:
            _gram_times(data, tall, spare, trained, first, Kt, first)
            _update(M, Z, Q, a, trained, Kt, overlap)
            trace = trace_of(M)
    return T, Q, C, mean


@kernel
def _count_errors(
    T: Array, Q: Array, mean: Array, rows: Array, fits: Array, folds: Array, decoding: Decoding, errors: Array
) -> None:
    """Add to `errors[problem, a]` the blocks that a + 1 components get wrong in the rows that each fit held out."""
    decoder, ends, truth = decoding
    count, m, n_classes = len(T), Q.shape[1], decoder.shape[1]
    steps, score = allocate(count + 1, n_classes), np.empty(n_classes)
    for c in range(n_classes):
        for a in range(count + 1):
            value = zero() + (decoder[m, c] if a == count else 0.0)
            for k in range(m):
                value = value + (get(mean, (0, k)) if a == count else get(Q, (a, k))) * decoder[k, c]
            put(steps, (a, c), value)
    for lane in range(WIDTH):
        problem, fold = fits[lane, 0], fits[lane, 1]
        for i in range(len(rows)):
            if folds[problem, rows[i]] != fold:
                continue
            for c in range(n_classes):
                score[c] = steps[count, c, lane]
            for a in range(count):
                start = 0
                for block in range(len(ends)):
                    best, top = start, -np.inf
                    for c in range(start, ends[block]):
                        score[c] += T[a, i, lane] * steps[a, c, lane]
                        best, top = (c, score[c]) if score[c] > top else (best, top)
                    errors[problem, a] += best - start != truth[problem, rows[i], block]
                    start = ends[block]


@kernel
def _lay_out(Y: Array, folds: Array, rows: Array, fits: Array) -> tuple[Array, Array]:
    """The Y and the training mask of eight fits, each given as a problem and the fold that it holds out."""
    targets, mask = allocate(Y.shape[2], len(rows)), allocate(np.int64(1), len(rows))
    for i in range(len(rows)):
        for lane in range(WIDTH):
            fold = folds[fits[lane, 0], rows[i]]
            mask[0, i, lane] = fold >= 0 and fold != fits[lane, 1]
        for k in range(Y.shape[2]):
            put(targets, (k, i), Y[fits[0, 0], rows[i], k])
            for lane in range(1, WIDTH if fits[0, 0] != fits[-1, 0] else 1):
                targets[k, i, lane] = Y[fits[lane, 0], rows[i], k]
    return targets, mask


@kernel
def tune_and_fit(
    data: Array, tall: bool, size: float, Y: Array, folds: Array, count: int, decoding: Decoding
) -> tuple[Array, Array, Array, Array, Array]:
    """For each problem, cross-validate 1 to `count` components on its training rows, and fit them on all of those.

    A problem's inner folds are fitted eight at a time, on its training rows alone. The folds that are left over and
    the final fits of all the problems then share passes over all the rows.

    Args:
        data: The Gram matrix of all rows, or the rows themselves if `tall`.
        tall: Which of the two `data` is.
        size: The trace of the Gram matrix.
        Y: Problems × rows × targets. Those of test rows have no effect.
        folds: Problems × rows: the inner fold, or -1 for a test row. A single fold means no cross-validation.
        count: The largest number of components.
        decoding: How a prediction is judged.

    Returns:
        With the problems on the first axis: the wrong blocks per number of components, and the final fit's scores of
        all rows (components × rows), Y loadings, Y weights and mean of Y.
    """
    n_problems, n, m = Y.shape
    errors = np.zeros((n_problems, count), dtype=np.int64)
    rows, fits = np.empty(n, dtype=np.int64), np.empty((WIDTH, 2), dtype=np.int64)
    left_over, n_left = np.empty((n_problems * WIDTH, 2), dtype=np.int64), 0
    for problem in range(n_problems):
        n_folds = n_train = 0
        for i in range(n):
            n_folds = max(n_folds, folds[problem, i] + 1)
            rows[n_train] = i
            n_train += folds[problem, i] >= 0
        n_folds *= n_folds > 1
        n_in_passes, train = n_folds // WIDTH * WIDTH, rows[:n_train]
        own_data = np.empty((n_train if n_in_passes else 0, data.shape[1] if tall else n_train))
        for i in range(len(own_data)):
            for j in range(own_data.shape[1]):
                own_data[i, j] = data[train[i], j if tall else train[j]]
        for start in range(0, n_in_passes, WIDTH):
            for lane in range(WIDTH):
                fits[lane, 0], fits[lane, 1] = problem, start + lane
            targets, mask = _lay_out(Y, folds, train, fits)
            T, Q, C, mean = _fit(own_data, tall, size, targets, mask, count)
            _count_errors(T, Q, mean, train, fits, folds, decoding, errors)
        for fold in range(n_in_passes, n_folds + 1):
            left_over[n_left, 0], left_over[n_left, 1] = problem, fold if fold < n_folds else _NO_FOLD
            n_left += 1

    scores, means = np.empty((n_problems, count, n)), np.empty((n_problems, m))
    loadings, weights = np.empty((n_problems, count, m)), np.empty((n_problems, count, m))
    for i in range(n):
        rows[i] = i
    for start in range(0, n_left, WIDTH):
        for lane in range(WIDTH):
            place = min(start + lane, n_left - 1)  # spare lanes repeat the last final fit
            fits[lane, 0], fits[lane, 1] = left_over[place, 0], left_over[place, 1]
        targets, mask = _lay_out(Y, folds, rows, fits)
        T, Q, C, mean = _fit(data, tall, size, targets, mask, count)
        _count_errors(T, Q, mean, rows, fits, folds, decoding, errors)
        for lane in range(min(WIDTH, n_left - start)):
            if fits[lane, 1] == _NO_FOLD:
                problem = fits[lane, 0]
                _copy_lane(T, lane, scores[problem])
                _copy_lane(Q, lane, loadings[problem])
                _copy_lane(C, lane, weights[problem])
                _copy_lane(mean, lane, means[problem : problem + 1])
    return errors, scores, loadings, weights, means


@leaf
def _copy_lane(source: Array, lane: int, out: Array) -> None:
    for i in range(len(out)):
        for j in range(out.shape[1]):
            out[i, j] = source[i, j, lane]
