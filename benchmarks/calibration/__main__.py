"""Print the calibration tables as Markdown. Exits non-zero if a default breaks its stated rate."""

import argparse
import sys

from benchmarks.calibration.tables import TABLES, above, cell, failures, repeat


def print_table(name, count, n_jobs):
    function, settings, default_count = TABLES[name]
    broken = []
    for setting in settings:
        found = repeat(function, setting, count or default_count, n_jobs)
        if setting is settings[0]:
            titles = [title.lstrip("#± ").replace("*", r"\*") for title in found]
            print(f"\n{name}: {len(found)} data sets a row\n\n| Setting | {' | '.join(titles)} |")
            print("|---" * (1 + len(titles)) + "|")
        failed = failures(found)
        marks = dict.fromkeys(above(found), " †") | dict.fromkeys(failed, " **fails**")
        cells = [cell(values) + marks.get(title, "") for title, values in found.items()]
        print(f"| {setting} | {' | '.join(cells)} |", flush=True)
        broken += [f"{name}; {setting}; {title}" for title in failed]
    return broken


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)}; by default, all")
    parser.add_argument("--sets", type=int, help="data sets per setting")
    parser.add_argument("--n-jobs", type=int)
    options = parser.parse_args()
    broken = [each for name in options.tables or TABLES for each in print_table(name, options.sets, options.n_jobs)]
    sys.exit("Above the stated rate:\n" + "\n".join(broken) if broken else 0)
