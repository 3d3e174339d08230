"""`metabostat predict`."""

import sys
from dataclasses import replace

import metabostat as ms
from metabostat.cli.options import GROUP, HORIZON, OPTIONAL_OUT, READ, SUBJECT, SURVIVAL, TABLE
from metabostat.cli.running import Command, Given, set_up, show_and_save
from metabostat.cli.syntax import Option, number, one_or_list, switch
from metabostat.core.errors import InputError

PANEL = Option("panel", "PANEL", "a panel's file, or the folder that metabostat panel wrote", positional=True)
APPLY = (
    HORIZON,
    Option("align", "WORD", "align a shifted cohort: qc or cohort; or no, to call it as it is", switch),
    Option("ppm", "PPM", "the tolerance in m/z, for features that have other names", number, default=10.0),
    Option("rt_tolerance", "TIME", "that in retention time, in the training unit; left out, 0.2 min or 12 s", number),
)
EVALUATE = (
    replace(GROUP, help="the column that holds the true groups; with it, the panel is evaluated"),
    *SURVIVAL,
    Option("reference", "LEVEL", "this cohort's name for the panel's reference group", gather=one_or_list),
    Option("case", "LEVEL", "its name for the cases", gather=one_or_list),
    SUBJECT,
    Option("prevalence", "SHARE", "the share of cases where the panel will be used", number),
)


def predict(given: Given) -> int:
    """Score new samples with a locked panel and print them as CSV, or evaluate it on their --group or --event."""
    stray = [option.flag for option in EVALUATE if option.name in given]
    if stray and not given.keys() & {"group", "time", "event"}:
        raise InputError(
            f"{stray[0]} belongs to an evaluation. Name the true groups with --group, or give --time and --event."
        )
    panel = ms.load_panel(given.pop("panel"))
    out, study, arguments = set_up(given, EVALUATE)
    if arguments.keys() & {"group", "outcome"}:
        show_and_save(panel.evaluate(study, **arguments), out)
        return 0
    from metabostat.report.spreadsheets import guarded

    scores = panel.predict(study, **arguments).rename_axis("sample")
    try:
        scores.rename(index=guarded).map(guarded).to_csv(sys.stdout, lineterminator="\n")
    finally:  # a closed pipe should not cost the report
        if out is not None:
            print(f"Report: {ms.save(scores, out) / 'report.html'}", file=sys.stderr)
    return 0


COMMAND = Command(
    predict,
    "PANEL TABLE [--samples SHEET] [--group COLUMN] [--out DIR] [options]",
    {"the samples": (PANEL, TABLE, OPTIONAL_OUT, *APPLY), "evaluation": EVALUATE, "reading the study": READ},
)
