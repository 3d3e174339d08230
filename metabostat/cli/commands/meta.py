"""`metabostat meta`."""

import argparse
from pathlib import Path

import metabostat as ms
from metabostat.cli.options import FDR, OUT
from metabostat.cli.running import Command, Given, show_and_save
from metabostat.cli.syntax import Option, switch, take
from metabostat.report.destination import check_destination


def _by_name(words: list[str]) -> dict[str, str]:
    """A file or a folder without a name is called by its own."""
    cohorts = {}
    for word in words:
        name, equals, path = word.partition("=")
        name, path = (name, path) if equals else (Path(word).stem, word)
        if name in cohorts:
            raise argparse.ArgumentTypeError(f'two cohorts are called "{name}"; name them, as in paris={path}')
        cohorts[name] = path
    return cohorts


META = (
    Option(
        "cohorts", "NAME=PATH", "folders of results, or tables with estimate and se", gather=_by_name, required=True
    ),
    Option("coefficient", "NAME", "the coefficient to pool, if a table has several"),
    Option("match", "WORD", "HMDB, InChIKey, KEGG, name, feature or a column; left out, the first that matches"),
    Option("standardise", "WORD", "auto, yes or no: whether to pool in standard deviations", switch, default="auto"),
    FDR,
)


def meta(given: Given) -> int:
    """Does it replicate in other cohorts?"""
    check_destination(given["out"])
    show_and_save(ms.meta_analyse(**take(given, META)), given["out"])
    return 0


COMMAND = Command(meta, "--cohorts NAME=PATH NAME=PATH ... --out DIR [options]", {"the question": (OUT, *META)})
