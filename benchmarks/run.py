"""Run every benchmark in turn, each in a process of its own, with one BLAS thread. Prints Markdown tables."""

import os
import subprocess
import sys

COMMANDS = [["structured"], ["two_groups"], ["scale"], ["structured", "--scale"], ["large_table"]]

if __name__ == "__main__":
    one_thread = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    for module, *options in COMMANDS:
        subprocess.run(
            [sys.executable, "-m", f"benchmarks.{module}", *options], env=os.environ | one_thread, check=True
        )
        print(flush=True)
