"""`metabostat demo`: both workflows on simulated studies whose truth is known."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import metabostat as ms
from metabostat.cli.commands.compare import COMPARE_RESAMPLING
from metabostat.cli.commands.design import N_SPLITS
from metabostat.cli.options import ENGINE, OUT, RUN
from metabostat.cli.running import Command, Given, show_and_save
from metabostat.report.destination import check_destination

DEMO_OUT = replace(OUT, help="the folder for both reports", required=False, default="demo-results")


def demo(given: Given) -> int:
    """Analyse two simulated studies, and say how many of the planted markers were found."""
    out = Path(given.pop("out", DEMO_OUT.default))
    two_groups, designed = (check_destination(out / name) for name in ("two-groups", "design"))
    from metabostat.report.repeating import call_with, simulated  # loads the numerical libraries

    print("The data in this demo are simulated.")
    if given.get("engine", "auto") == "auto" and not ms.r.available("penalized"):
        print("R with penalized was not found, so the native engine is used. See: metabostat doctor")

    study = simulated("simulate_study")
    print(f"\n1. Two groups, with {study.features['planted'].sum()} planted markers\n{study!r}\n")
    comparison = call_with(ms.compare_methods, study, given | {"group": "group", "reference": "control"})
    show_and_save(comparison, two_groups)
    print(f"\n{_planted_markers(comparison)}")

    study = simulated("simulate_design")
    print(f"\n2. A designed experiment: strain × dose × time\n{study!r}\n")
    result = call_with(ms.analyse_design, study, given | {"categorical": ["strain"], "ordinal": ["dose", "time"]})
    show_and_save(result, designed)
    print(f"\n{_planted_effects(result)}")
    print(f"\nOpen these in a browser:\n{two_groups / 'report.html'}\n{designed / 'report.html'}")
    return 0


def _planted_markers(result: Any) -> str:
    planted = result.study.features["planted"]
    lines = ["Planted markers found"]
    for method, chosen in result.selected.assign(consensus=result.markers["consensus"]).items():
        found = planted[chosen.index[chosen]]
        lines.append(f"{method:16} {found.sum():2} of {planted.sum()}, with {(~found).sum()} other features")
    return "\n".join(lines)


def _planted_effects(result: Any) -> str:
    carried = result.study.features["effect"]
    lines = ["Planted markers found"]
    for factor, top in result.top_features.groupby("factor", sort=False)["feature"]:
        found, planted = (carried[top] == factor).sum(), (carried == factor).sum()
        lines.append(f"{factor:16} {found:2} of {planted}, among the {len(top)} highest VIPs")
    for pair, table in result.interaction_features.items():
        if planted := (carried == pair).sum():
            found = carried[table.index[:planted]] == pair
            lines.append(f"{pair:16} {found.sum():2} of {planted}, among the {planted} strongest interactions")
    return "\n".join(lines)


COMMAND = Command(
    demo, "[--out DIR] [options]", {"the run": (DEMO_OUT, ENGINE), "resampling": (*COMPARE_RESAMPLING, N_SPLITS, *RUN)}
)
