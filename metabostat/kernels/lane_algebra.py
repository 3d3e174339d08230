"""Small matrix products on eight problems at once. `(array, i)` pairs of arguments name row i of an array of lanes."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import inner
from metabostat.kernels.lanes import Compiler, Lanes, any_above, get, if_above, put, zero

# These run without reference counts, which are atomic and would cost more than the loops themselves.
# Each makes four sums at a time, to keep the multipliers busy; at the end of an array it repeats the last one.
leaf: Compiler = inner()
inlined: Compiler = inner(forceinline=True)


@leaf
def multiply(matrix: Array, source: Array, column: int, out: Array, into: int) -> None:
    """out[into] = matrix @ source[column], for a matrix that all lanes share."""
    n, last = matrix.shape[1], len(matrix) - 1
    for i in range(0, last + 1, 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a = b = c = d = zero()
        for position in range(n):
            at = np.uint64(position)
            value = get(source, (column, at))
            a = a + value * matrix[i, at]
            b = b + value * matrix[j, at]
            c = c + value * matrix[k, at]
            d = d + value * matrix[m, at]
        put(out, (into, i), a)
        put(out, (into, j), b)
        put(out, (into, k), c)
        put(out, (into, m), d)


@leaf
def multiply_transposed(matrix: Array, source: Array, column: int, out: Array, into: int) -> None:
    """out[into] = matrix.T @ source[column]."""
    last, p = len(matrix) - 1, matrix.shape[1]
    for position in range(p):
        put(out, (into, position), 0.0)
    for i in range(0, last + 1, 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b = get(source, (column, i)), get(source, (column, j)) * float(j - i)
        c, d = get(source, (column, k)) * float(k - j), get(source, (column, m)) * float(m - k)
        for position in range(p):
            at = np.uint64(position)
            value = get(out, (into, at)) + a * matrix[i, at] + b * matrix[j, at]
            put(out, (into, at), value + c * matrix[k, at] + d * matrix[m, at])


@inlined
def dots(rows: Array, count: int, source: Array, column: int, out: Array, into: int) -> None:
    """out[into, :count] = rows[:count] @ source[column]."""
    last = count - 1
    for i in range(0, count, 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a = b = c = d = zero()
        for at in range(rows.shape[1]):
            value = get(source, (column, at))
            a = a + value * get(rows, (i, at))
            b = b + value * get(rows, (j, at))
            c = c + value * get(rows, (k, at))
            d = d + value * get(rows, (m, at))
        put(out, (into, i), a)
        put(out, (into, j), b)
        put(out, (into, k), c)
        put(out, (into, m), d)


@inlined
def subtract(rows: Array, count: int, source: Array, column: int, out: Array, into: int) -> None:
    """out[into] -= source[column, :count] @ rows[:count]."""
    last = rows.shape[1] - 1
    for i in range(0, last + 1, 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = get(out, (into, i)), get(out, (into, j)), get(out, (into, k)), get(out, (into, m))
        for at in range(count):
            value = get(source, (column, at))
            a = a - value * get(rows, (at, i))
            b = b - value * get(rows, (at, j))
            c = c - value * get(rows, (at, k))
            d = d - value * get(rows, (at, m))
        put(out, (into, i), a)
        put(out, (into, j), b)
        put(out, (into, k), c)
        put(out, (into, m), d)


@inlined
def trace_of(M: Array) -> Lanes:
    """The sum of the diagonal."""
    total = zero()
    for i in range(len(M)):
        total = total + get(M, (i, i))
    return total


@inlined
def _square(M: Array, scale: Lanes, out: Array) -> None:
    """out = scale × M @ M, for a symmetric M, in blocks of two rows and two columns."""
    last = len(M) - 1
    for i in range(0, last + 1, 2):
        for k in range(0, i + 1, 2):
            j, m = min(i + 1, last), min(k + 1, last)
            a = b = c = d = zero()
            for at in range(last + 1):
                a = a + get(M, (i, at)) * get(M, (k, at))
                b = b + get(M, (i, at)) * get(M, (m, at))
                c = c + get(M, (j, at)) * get(M, (k, at))
                d = d + get(M, (j, at)) * get(M, (m, at))
            put_symmetric(out, i, k, a * scale)
            put_symmetric(out, i, m, b * scale)
            put_symmetric(out, j, k, c * scale)
            put_symmetric(out, j, m, d * scale)


@inlined
def put_symmetric(M: Array, i: int, j: int, value: Lanes) -> None:
    """M[i, j] = M[j, i] = value."""
    put(M, (i, j), value)
    put(M, (j, i), value)


@leaf
def top_eigenvector(M: Array, alive: Lanes, power: Array, spare: Array, out: Array, into: int) -> None:
    """The power method with repeated squaring. The vector's length is arbitrary, and zero where `alive` is 0."""
    m, first = len(M), np.int64(0)
    trace = trace_of(M) * alive
    _square(M, if_above(trace, 0.0, 1.0 / (trace * trace), 0.0), power)
    for _ in range(40):
        # A trace above 0.9 leaves a ratio of eigenvalues below 0.0032, which six products take to 1e-15.
        trace = trace_of(power)
        if not any_above(if_above(trace, 0.0, 0.9, 0.0), trace):
            break
        _square(power, if_above(trace, 0.0, 1.0 / (trace * trace), 0.0), spare)
        power, spare = spare, power
    largest = zero() - 1.0  # start from the column with the largest diagonal entry
    for i in range(m):
        diagonal = get(power, (i, i))
        put(out, (into, i), if_above(diagonal, largest, 1.0, 0.0))
        for j in range(i):
            put(out, (into, j), if_above(diagonal, largest, 0.0, get(out, (into, j))))
        largest = if_above(diagonal, largest, diagonal, largest)
    for _ in range(3):
        dots(power, m, out, into, spare, first)
        dots(power, m, spare, first, out, into)
