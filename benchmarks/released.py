"""Time a job with the released package, in a process of its own."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

COMMIT = "2d1f793"
ROOT = Path(__file__).parents[1]
FOLDER = Path(sys.prefix) / f"released-{COMMIT}"

_SCRIPT = """
from benchmarks.timing import cpu_time
from {module} import {name}
print(cpu_time({name}(*{arguments!r}), {repeats}))
"""


def released_time(job, *arguments, repeats=1):
    """`cpu_time(job(*arguments))` at the released commit. The job's file may import only what that commit has."""
    if not FOLDER.is_dir():
        archive = subprocess.check_output(["git", "archive", COMMIT, "metabostat", "r_scripts"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(FOLDER, filter="data")
    script = _SCRIPT.format(module=job.__module__, name=job.__name__, arguments=arguments, repeats=repeats)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (FOLDER, ROOT)))}
    return float(subprocess.check_output([sys.executable, "-c", script], cwd=FOLDER, env=environment).split()[-1])
