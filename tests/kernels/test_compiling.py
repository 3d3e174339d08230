import pytest
from numba import njit

from metabostat.kernels.compiling import compiled


def test_a_kernel_runs_where_it_cannot_be_cached():
    without_a_file = eval("lambda x: 2 * x")
    with pytest.raises(RuntimeError, match="cannot cache"):
        njit(cache=True)(without_a_file)
    assert compiled()(without_a_file)(21) == 42
