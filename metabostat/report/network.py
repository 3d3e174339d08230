"""The hits of `correlate` as a network in GraphML, which Cytoscape, Gephi and igraph open."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import pandas as pd

from metabostat.workflows.correlation import Correlations

_ATTRIBUTES = {
    "node": {"name": "string", "feature": "string", "block": "string"},
    "edge": {"r": "double", "p": "double", "q": "double", "interaction": "string"},
}


def graphml(result: Correlations, pairs: pd.DataFrame) -> str:
    """A node for each feature in these rows of the result's table, and an edge for each row."""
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
        _describe(SubElement(graph, "node", id=node), name=name, feature=feature, block=block)
    for source, target, r, p, q in zip(*ends, pairs["r"], pairs["p"], pairs["q"], strict=True):
        edge = SubElement(graph, "edge", source=nodes[source], target=nodes[target])
        _describe(edge, r=r, p=p, q=q, interaction="positive" if r > 0 else "negative")
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _describe(element: Element, **values: object) -> None:
    for name, value in values.items():
        SubElement(element, "data", key=name).text = "".join(filter(str.isprintable, str(value)))
