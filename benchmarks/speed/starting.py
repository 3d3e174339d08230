"""What a new process costs, the first time and once its kernels are compiled."""

import os
import resource
import subprocess
import sys
import tempfile

from benchmarks.timing import Cells, seconds

HEADER = ["In a new process", "First time, compiling", "Afterwards"]
FEW = "n_permutations=1, n_bootstraps=1, n_repeats=1, engine='native'"
DESIGN = "ms.datasets.simulate_design(), 'strain', n_splits=8, n_permutations=1"
CALLS = {
    "`import metabostat`": "pass",
    "A small `compare_methods`": f"ms.compare_methods(ms.datasets.simulate_study(), 'group', {FEW})",
    "A small `analyse_design`": f"ms.analyse_design({DESIGN})",
}


def cpu_time_of(call, cache):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-c", f"import metabostat as ms; {call}"]
    subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def rows():
    for name, call in CALLS.items():
        with tempfile.TemporaryDirectory() as cache:
            yield Cells((name, cpu_time_of(call, cache), cpu_time_of(call, cache)))
