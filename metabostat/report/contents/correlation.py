"""The report of `correlate`."""

from functools import partial
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import pandas as pd

from metabostat.core.errors import listed
from metabostat.featurewise.pairs import CorrelatedStudy
from metabostat.preprocess.preparation import by_block
from metabostat.report import plot
from metabostat.report.contents import shared
from metabostat.report.document import Block, Bullets, Chart, Document, Section, Sheet, Table, document_of
from metabostat.report.methods.preparation import data_paragraph, imputation, steps_taken, values_sentence
from metabostat.report.wording import titled
from metabostat.resampling.shared_structure import MOST_COMPONENTS
from metabostat.workflows.correlation import Correlations

_MOST_SAVED = 50_000
_MOST_SHOWN, _FEWEST_SHOWN = 1000, 20
_NETWORK = "network.graphml"
_ATTRIBUTES = {
    "node": {"name": "string", "feature": "string", "block": "string"},
    "edge": {"r": "double", "p": "double", "q": "double", "interaction": "string"},
}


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
    shown = titled(rows, "Feature", other="With", df="Degrees of freedom")
    caption = (
        f"The {len(shown)} of {result.table['p'].count()} pairs with the smallest p. A correlation may come from "
        "anything that moves both features, such as a group or an age that was not named as a covariate."
    )
    return Table(shown, caption, "pairs", {"r": ".2f", "Degrees of freedom": ".0f"}, searchable=True)


# The Methods text


def correlation_methods(result: Correlations) -> list[str]:
    """A paragraph on each table, one on the pairs, and one on any permutation test."""
    leads = [""] if result.other is None else ["First block. ", "Second block. "]
    tables = [
        lead + _describe_table(side, result.settings["method"])
        for lead, side in zip(leads, result.sides.values(), strict=True)
    ]
    return [*tables, _describe_pairs(result), *_describe_permutation_test(result)]


def _describe_table(side: CorrelatedStudy, method: str) -> str:
    sentences = [data_paragraph(side), values_sentence(side.prepared)]
    if gaps := side.values.isna().to_numpy().mean():
        censored = "taken as censored at the feature's lowest measured value, and ranked by Gehan's scores [@gehan]"
        sentences.append(
            f"Missing values ({gaps:.1%}) were {censored if side.is_censored(method) else imputation(side.prepared)}."
        )
    return " ".join(sentences)


def _describe_pairs(result: Correlations) -> str:
    design = result.design
    kind = "Spearman's rank correlation" if result.settings["method"] == "spearman" else "Pearson's correlation"
    given = f", as a partial correlation given {listed(design.nuisance.names, 30)}" if design.nuisance.names else ""
    test = "a t test"
    if (n_units := design.clusters.max() + 1) < len(design.ids):
        test = (
            "a modified t test [@modified_t], whose degrees of freedom allow for the covariance of each feature "
            f"within the {n_units} independent subjects or clusters"
        )
    sentences = [f"{kind} was computed for {result.table['p'].count()} pairs of features{given}, and tested by {test}."]
    if result.settings["method"] == "spearman" and set(design.nuisance.covariates) - set(design.nuisance.factors):
        sentences.append("Each quantitative covariate entered as a natural cubic spline of its ranks.")
    if all(side.values.isna().any(axis=None) for side in result.sides.values()):
        sentences.append(
            "Where both features had missing values, the test allowed for the skewness of the null distribution by a "
            "cube-root transformation [@cube_root]."
        )
    if result.table["follows_overall_level"].any():
        sentences.append(
            "The overall levels of the two blocks correlated, so the pairs were also tested given both levels, and "
            "those that did not then hold were marked."
        )
    fdr = result.settings["fdr"]
    return " ".join([*sentences, f"The false discovery rate was controlled at {fdr:g} over all pairs [@fdr]."])


def _describe_permutation_test(result: Correlations) -> list[str]:
    if result.shared is None:
        return []
    return [
        f"Shared structure was tested by the sum of the squared correlations [@rv], over at most {MOST_COMPONENTS} "
        "principal components of each block, divided by the part that each subject contributed alone. The second "
        f"block's residuals were shuffled {len(result.shared.shuffled)} times, by whole subjects and within any "
        "batches that hold them, and p was (b + 1)/(B + 1) [@permutation]."
    ]


# The network


def graphml(result: Correlations, pairs: pd.DataFrame) -> str:
    """These rows of the result's table as edges between features, for Cytoscape, Gephi and igraph."""
    root = Element("graphml", xmlns="http://graphml.graphdrawing.org/xmlns")
    for owner, attributes in _ATTRIBUTES.items():
        for name, kind in attributes.items():
            SubElement(root, "key", {"id": name, "for": owner, "attr.name": name, "attr.type": kind})
    graph = SubElement(root, "graph", id="correlations", edgedefault="undirected")
    blocks = ("study", "study" if result.other is None else "other")
    ends = [[(block, feature) for feature in pairs.index.get_level_values(level)] for level, block in enumerate(blocks)]
    nodes = {node: f"n{number}" for number, node in enumerate(dict.fromkeys([*ends[0], *ends[1]]))}
    for (block, feature), node in nodes.items():
        name = result.sides[block].names[feature]
        _add_data(SubElement(graph, "node", id=node), name=name, feature=feature, block=block)
    for source, target, r, p, q in zip(*ends, pairs["r"], pairs["p"], pairs["q"], strict=True):
        edge = SubElement(graph, "edge", source=nodes[source], target=nodes[target])
        _add_data(edge, r=r, p=p, q=q, interaction="positive" if r > 0 else "negative")
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _add_data(element: Element, **values: object) -> None:
    for name, value in values.items():
        SubElement(element, "data", key=name).text = "".join(filter(str.isprintable, str(value)))
