"""Print the calibration tables as Markdown. Exits non-zero if a default breaks its stated rate."""

import argparse
import sys

import pandas as pd

from benchmarks.calibration.tables import TABLES, above, cell, failures, repeat

WIDEST = 10


def print_table(name, count, n_jobs):
    function, settings, default_count = TABLES[name]
    rows, broken = {}, []
    for setting in settings:
        found = repeat(function, setting, count or default_count, n_jobs)
        failed = failures(found)
        marks = dict.fromkeys(above(found), " †") | dict.fromkeys(failed, " FAILS")
        rows[str(setting)] = {
            title.lstrip("#± "): cell(values) + marks.get(title, "") for title, values in found.items()
        }
        broken += [f"{name}; {setting}; {title}" for title in failed]
    table = pd.DataFrame(rows)
    if len(table) > WIDEST:
        table = table.sort_index(key=lambda titles: titles.str.split(":").str[0].str.lower(), kind="stable")
    else:
        table = table.T
    lines = [["", *table.columns], ["---"] * (1 + table.shape[1]), *table.reset_index().to_numpy().tolist()]
    print(f"\n{name}: {len(found)} data sets a setting\n")
    print("\n".join(f"| {' | '.join(line)} |".replace("* |", r"\* |") for line in lines), flush=True)
    return broken


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)}; by default, all")
    parser.add_argument("--sets", type=int, help="data sets per setting")
    parser.add_argument("--n-jobs", type=int)
    options = parser.parse_args()
    broken = [each for name in options.tables or TABLES for each in print_table(name, options.sets, options.n_jobs)]
    sys.exit("Above the stated rate:\n" + "\n".join(broken) if broken else 0)
