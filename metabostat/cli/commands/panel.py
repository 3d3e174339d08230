"""`metabostat panel`."""

import metabostat as ms
from metabostat.cli.options import CHECKPOINT, CONTRAST, GROUP, HORIZON, OUT, RUN, SURVIVAL, TABLE
from metabostat.cli.running import STUDY_OPTIONS, Command, Given, set_up, show_and_save
from metabostat.cli.syntax import Option, number, whole

PANEL = (
    GROUP,
    *SURVIVAL,
    HORIZON,
    *CONTRAST,
    Option("max_features", "N", "the largest panel that is tried", whole, default=10),
    Option("clinical", "COLUMN", "columns that stay in the model, to see what the features add", gather=list),
    Option("sensitivity", "SHARE", "the least sensitivity that the cut-off aims at; left out, Youden's index", number),
    Option("specificity", "SHARE", "the least specificity, in its place", number),
    Option("tolerance", "AUC", "how much AUC a smaller panel may give up", number, default=0.005),
)
RESAMPLING = (
    Option("n_folds", "N", "folds of the cross-validation", whole, default=10),
    Option("n_repeats", "N", "its repeats", whole, default=5),
)


def panel(given: Given) -> int:
    """Which few features predict two groups, or an event? Writes a report, and the locked panel as panel.json."""
    out, study, arguments = set_up(given, PANEL)
    show_and_save(ms.build_panel(study, **arguments), out)
    return 0


COMMAND = Command(
    panel,
    "TABLE [--samples SHEET] (--group | --time COLUMN --event) COLUMN --out DIR [options]",
    {"the question": (TABLE, OUT, *PANEL), "resampling": (*RESAMPLING, *RUN, CHECKPOINT), **STUDY_OPTIONS},
)
