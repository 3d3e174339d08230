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
def _centre(Y: Array, mask: Array, residual: Array, mean: Array) -> Lanes:
    """Centre Y on the training rows, and return the reciprocal of their number."""
    n, m = Y.shape
    size = zero()
    for i in range(n):
        size = size + get(mask, (0, i))
    for k in range(m):
        total = zero()
        for i in range(n):
            total = total + get(mask, (0, i)) * Y[i, k]
        total = total / size
        put(mean, (0, k), total)
        for i in range(n):
            put(residual, (k, i), Y[i, k] - total)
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
def _fit(data: Array, tall: bool, size: float, Y: Array, mask: Array, count: int) -> tuple[Array, Array, Array, Array]:
    """Scores T, Y loadings Q, Y weights C and the mean of Y in each lane of `mask` (1 × rows).

    Scores have unit length on the training rows. Components beyond a lane's rank are zero.
    """
    n, m = Y.shape
    first, one = np.int64(0), np.int64(1)
    T, Q, C, mean = allocate(count, n), allocate(count, m), allocate(count, m), allocate(one, m)
    residual, Z = allocate(m, n), allocate(m, n)
    M, power, square = allocate(m, m), allocate(m, m), allocate(m, m)
    trained, Kt = allocate(one, n), allocate(one, n)
    overlap, spare = allocate(one, count + m), allocate(one, data.shape[1])
    share = _centre(Y, mask, residual, mean)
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
        multiply_transposed(Y, trained, first, Q, a)
        if a + 1 < count:
            _gram_times(data, tall, spare, trained, first, Kt, first)
            _update(M, Z, Q, a, trained, Kt, overlap)
            trace = trace_of(M)
    return T, Q, C, mean


@kernel
def _count_errors(
    T: Array, Q: Array, mean: Array, lanes: Array, decoder: Array, ends: Array, truth: Array, errors: Array
) -> None:
    """Add to `errors[a]` the blocks that a + 1 components get wrong in the rows that each lane held out."""
    count, m, n_classes = len(T), Q.shape[1], decoder.shape[1]
    steps, score = allocate(count + 1, n_classes), np.empty(n_classes)
    for c in range(n_classes):
        for a in range(count + 1):
            value = zero() + (decoder[m, c] if a == count else 0.0)
            for k in range(m):
                value = value + (get(mean, (0, k)) if a == count else get(Q, (a, k))) * decoder[k, c]
            put(steps, (a, c), value)
    for i in range(len(lanes)):
        lane = lanes[i]
        if not 0 <= lane < WIDTH:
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
                errors[a] += best - start != truth[i, block]
                start = ends[block]


@kernel
def tune_and_fit(
    data: Array, tall: bool, size: float, Y: Array, folds: Array, count: int, decoder: Array, ends: Array, truth: Array
) -> tuple[Array, Array, Array, Array, Array]:
    """Cross-validate 1 to `count` components on the training rows, and fit them on all of those rows.

    Args:
        data: The Gram matrix of all rows, or the rows themselves if `tall`.
        tall: Which of the two `data` is.
        size: The trace of the Gram matrix.
        Y: The targets. Those of test rows have no effect.
        folds: The inner fold of each training row, or -1 for a test row. A single fold means no cross-validation.
        count: The largest number of components.
        decoder: `[y, 1] @ decoder` is the score of each class; a block predicts its class of highest score.
        ends: Where each block's classes end.
        truth: Each row's class within each block.

    Returns:
        The wrong blocks per number of components, and the final fit: scores of all rows (components in rows),
        Y loadings, Y weights and the mean of Y.
    """
    n, m = Y.shape
    n_folds = n_train = 0
    train = np.empty(n, dtype=np.int64)
    for i in range(n):
        n_folds = max(n_folds, folds[i] + 1)
        train[n_train] = i
        n_train += folds[i] >= 0
    n_folds *= n_folds > 1
    errors = np.zeros(count, dtype=np.int64)

    # Passes that hold only inner folds run on the training rows alone. The last one also holds the final fit.
    rows = n_train if n_folds >= WIDTH else 0
    own_data = np.empty((rows, data.shape[1] if tall else rows))
    own_Y, own_truth = np.empty((rows, m)), np.empty((rows, len(ends)), dtype=np.int64)
    for i in range(rows):
        for j in range(own_data.shape[1]):
            own_data[i, j] = data[train[i], j if tall else train[j]]
        for k in range(m):
            own_Y[i, k] = Y[train[i], k]
        for k in range(len(ends)):
            own_truth[i, k] = truth[train[i], k]
    for start in range(0, n_folds + 1, WIDTH):
        last = start + WIDTH > n_folds
        rows = n if last else n_train
        mask, lanes = allocate(np.int64(1), rows), np.empty(rows, dtype=np.int64)
        for i in range(rows):
            fold = folds[i if last else train[i]]
            lanes[i] = fold - start if n_folds else -1
            put(mask, (0, i), 1.0 if fold >= 0 else 0.0)
            if 0 <= lanes[i] < WIDTH:
                mask[0, i, lanes[i]] = 0.0
        if start == n_folds > 0:  # the errors are complete, so the final fit can stop at the count that wins
            best = 0
            for a in range(count):
                best = a if errors[a] < errors[best] else best
            count = best + 1
        T, Q, C, mean = _fit(data if last else own_data, tall, size, Y if last else own_Y, mask, count)
        _count_errors(T, Q, mean, lanes, decoder, ends, truth if last else own_truth, errors)
    return errors, T[:, :, -1], Q[:, :, -1], C[:, :, -1], mean[0, :, -1]
