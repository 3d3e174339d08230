"""The report of `correlate`."""

from functools import partial

import pandas as pd

from metabostat.preprocess.preparation import by_block
from metabostat.report import plot
from metabostat.report.contents import shared
from metabostat.report.document import Block, Bullets, Chart, Document, Section, Sheet, Table, document_of
from metabostat.report.evidence import FOLLOWS_LEVEL
from metabostat.report.methods.correlation import correlation_methods
from metabostat.report.methods.preparation import steps_taken
from metabostat.report.network import graphml
from metabostat.workflows.correlation import Correlations

_MOST_SAVED = 50_000
_MOST_SHOWN, _FEWEST_SHOWN = 1000, 20
_NETWORK = "network.graphml"


@document_of.register
def correlation_report(result: Correlations) -> Document:
    """The heat map, the strongest pairs, and what each study lost."""
    n_hits, is_whole = int(result.table["hit"].sum()), len(result.table) <= _MOST_SAVED
    saved = result.table if is_whole else result.strongest(_MOST_SAVED)
    about = "Every pair" if is_whole else f"The {len(saved)} strongest of {len(result.table)} pairs"
    network = result.strongest(min(n_hits, _MOST_SAVED))
    edges = "the hits" if len(network) == n_hits else f"the {len(network)} strongest hits"
    caption = "The features whose best pairs have the smallest p, clustered by Ward's method. A dot marks a hit."
    blocks: list[Block] = [
        [Chart("correlations", caption, partial(plot.correlation_map, result))],
        _pairs_table(result, min(max(n_hits, _FEWEST_SHOWN), _MOST_SHOWN)),
        f"{_NETWORK}, beside this page, holds {edges}. In Cytoscape, choose File, Import, Network from File.",
        Bullets(result.notes),
    ]
    sections, ledgers = [Section("Pairs", blocks)], []
    for name, side in result.sides.items():
        ledgers.append(side.ledger.assign(study=name))
        section = shared.ledger_section(side.ledger, side.study)
        sections.append(Section(section.title if result.other is None else f"{section.title}: {name}", section.blocks))
    steps = {name: tuple(steps_taken(side.prepared, side.filled, imputed=False)) for name, side in result.sides.items()}
    figures = [(str(n_hits), f"pairs at q < {result.settings['fdr']:g}")]
    if result.shared is not None:
        figures.append((f"{result.shared.p:.3g}", "p of shared structure"))
    return Document(
        title="Correlations of features",
        answer=result.headline,
        tone="found" if n_hits else "none",
        key_figures=figures,
        decisions=[*result.decisions, *by_block(steps)],
        sections=sections,
        sheets=[
            Sheet("pairs", f"{about}, with r and its test.", saved),
            Sheet("ledger", "Each dropped feature or sample, with the rule.", pd.concat(ledgers, ignore_index=True)),
        ],
        methods=correlation_methods(result),
        files={_NETWORK: graphml(result, network)},
    )


def _pairs_table(result: Correlations, count: int) -> Table:
    marks = ["follows_overall_level"] if result.table["follows_overall_level"].any() else []
    rows = result.named(result.strongest(count))[["r", "q", "p", "df", *marks]].reset_index("other")
    titles = {"other": "With", "df": "Degrees of freedom", "follows_overall_level": FOLLOWS_LEVEL}
    shown = rows.rename(columns=titles).rename_axis("Feature")
    caption = (
        f"The {len(shown)} of {result.table['p'].count()} pairs with the smallest p. A correlation may come from "
        "anything that moves both features, such as a group or an age that was not named as a covariate."
    )
    return Table(shown, caption, "pairs", {"r": ".2f", "Degrees of freedom": ".0f"}, searchable=True)
