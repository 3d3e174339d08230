"""Measure the calibration tables and write them into the manual. Exits non-zero if a default breaks its rate."""

import argparse
import sys
import time
from importlib import import_module
from pkgutil import iter_modules

import pandas as pd

from benchmarks.calibration import areas
from benchmarks.calibration.tables import N_FRESH, judge
from benchmarks.pages import markdown_table, write_into_manual

WIDEST = 10
TABLES = {
    table.name: table
    for module in iter_modules(areas.__path__)
    for table in import_module(f"{areas.__name__}.{module.name}").TABLES
}


def measure(table, count, n_fresh, n_jobs):
    """The table as Markdown, and its broken rates."""
    columns, broken = {}, []
    for setting in table.settings:
        judged = judge(table.measure, setting, count, n_jobs, n_fresh)
        print(f"{table.name}; {setting}: {judged.cells()}", file=sys.stderr, flush=True)
        columns[str(setting)] = {
            title.lstrip("#± ").replace("*", r"\*"): text for title, text in judged.cells().items()
        }
        broken += [f"{table.name}; {setting}; {title}" for title in judged.broken]
    cells = pd.DataFrame(columns).fillna("–")
    if len(cells) > WIDEST:
        cells = cells.sort_index(key=lambda titles: titles.str.split(":").str[0].str.lower(), kind="stable")
    else:
        cells = cells.T
    text = markdown_table(["", *cells.columns], cells.reset_index().to_numpy().tolist())
    again = f", then {n_fresh}" if ", then " in text else ""
    return f"{text}\n\n{count} data sets a setting{again}.", broken


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)}; by default, all")
    parser.add_argument("--sets", type=int, help="data sets per setting, and a quarter of those of a second run")
    parser.add_argument("--write", action="store_true", help="write into the manual although --sets is given")
    parser.add_argument("--n-jobs", type=int)
    options = parser.parse_args()
    failures = []
    for name in options.tables or TABLES:
        start = time.perf_counter()
        counts = (options.sets, 4 * options.sets) if options.sets else (TABLES[name].count, N_FRESH)
        text, broken = measure(TABLES[name], *counts, options.n_jobs)
        print(f"\n{name} ({time.perf_counter() - start:.0f} s)\n\n{text}", flush=True)
        if options.write or not options.sets:
            write_into_manual(name, text)
        failures += broken
    sys.exit("Above the stated rate:\n" + "\n".join(failures) if failures else 0)
