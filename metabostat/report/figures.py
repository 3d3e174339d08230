"""Write figures as SVG and PNG, without pyplot and whatever the user's matplotlib settings are."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from threading import Lock

import matplotlib.style
from matplotlib.layout_engine import ConstrainedLayoutEngine

from metabostat.core.errors import MetabostatWarning
from metabostat.report.document import Chart
from metabostat.report.plot.style import NamedPoints, OwnFigure

_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "metabostat"}  # editable text, and the same bytes each time
DPI = 300
_DRAWING = Lock()
"""matplotlib's settings and its parser of maths belong to the whole process, so threads draw in turn."""


def write_figures(charts: Sequence[Chart], folder: Path) -> dict[str, list[NamedPoints]]:
    """Draw each chart into <name>.png and <name>.svg. Returns each one's points that have names."""
    with _DRAWING, matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        points = {chart.name: _write(chart, folder) for chart in charts}
    for other in (each for each in caught if not str(each.message).startswith("Glyph")):
        warnings.warn(other.message, stacklevel=3)
    if any(str(each.message).startswith("Glyph") for each in caught):
        message = "Some names have characters that matplotlib's font lacks. They show in the SVG figures, not the PNG."
        warnings.warn(message, MetabostatWarning, stacklevel=3)
    return points


def _write(chart: Chart, folder: Path) -> list[NamedPoints]:
    folder.mkdir(exist_ok=True)
    layout = ConstrainedLayoutEngine(w_pad=0.07, h_pad=0.07)
    figure = OwnFigure(layout=layout)
    chart.draw(ax=figure.add_subplot())
    layout.execute(figure)
    figure.set_layout_engine(None)  # one layout serves both files
    figure.savefig(folder / f"{chart.name}.png", dpi=DPI, pil_kwargs={"compress_level": 3})
    figure.savefig(folder / f"{chart.name}.svg", dpi=DPI / 2, metadata={"Date": None, "Creator": None})
    return figure.named_points
