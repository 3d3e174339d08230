"""Run a file under Rscript, with the R that metabostat would use."""

import subprocess
from pathlib import Path

from metabostat import r


def rscript(*arguments, cwd=None, **variables):
    program = Path(r.call("R.home", "bin"), "Rscript")
    environment = r.session.environment() | variables
    return subprocess.run([program, *arguments], capture_output=True, text=True, cwd=cwd, env=environment, timeout=300)
