import os
import shutil
import subprocess
import sys

import pytest
from numba import njit

from metabostat.kernels import compiling
from metabostat.kernels.compiling import compiled


def test_a_kernel_runs_where_it_cannot_be_cached():
    without_a_file = eval("lambda x: 2 * x")
    with pytest.raises(RuntimeError, match="cannot cache"):
        njit(cache=True)(without_a_file)
    assert compiled()(without_a_file)(21) == 42


CALLEE = "from compiling import inner\n@inner()\ndef factor():\n    return {}\n"
CALLER = """
from compiling import compiled
from deeper.callee import factor

@compiled()
def scaled(x):
    return factor() * x

print(scaled(10), "cached" if scaled.stats.cache_hits else "compiled")
"""


def test_the_cache_follows_the_content_of_a_callee_and_not_its_time(tmp_path):
    shutil.copy(compiling.__file__, tmp_path)
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "deeper").mkdir()

    def run(factor, modified):
        (tmp_path / "deeper/callee.py").write_text(CALLEE.format(factor))
        os.utime(tmp_path / "deeper/callee.py", (modified, modified))
        return subprocess.check_output([sys.executable, "-B", "-c", "import caller"], cwd=tmp_path, text=True).strip()

    assert run(2, modified=1e9) == "20 compiled"
    assert run(2, modified=2e9) == "20 cached"
    assert run(3, modified=2e9) == "30 compiled"
