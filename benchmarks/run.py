"""Time the jobs on one thread, and write their tables into docs/performance.md."""

import argparse
from importlib import import_module
from pkgutil import iter_modules

from threadpoolctl import threadpool_limits

from benchmarks import speed
from benchmarks.pages import markdown_table, write_into_manual

HEADER = ["Job", "metabostat", "Fastest peer", "Its time", "Ratio", "Other peers"]
AREAS = [module.name for module in iter_modules(speed.__path__)]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.run", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"any of {', '.join(AREAS)}; by default, all")
    parser.add_argument("--trial", action="store_true", help="print the tables and leave the manual alone")
    options = parser.parse_args()
    for area in options.areas or AREAS:
        module = import_module(f"{speed.__name__}.{area}")
        with threadpool_limits(1):
            table = markdown_table(getattr(module, "HEADER", HEADER), [row.cells() for row in module.rows()])
        print(f"\n{area}\n\n{table}", flush=True)
        if not options.trial:
            write_into_manual(f"speed-{area}", table)
