"""Write figures as SVG and PNG, without pyplot and whatever the user's matplotlib settings are."""

import warnings
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

import matplotlib.style
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.layout_engine import ConstrainedLayoutEngine
from PIL import Image

from metabostat.core.errors import MetabostatWarning
from metabostat.report.document import Chart
from metabostat.report.plot.style import STYLE, NamedPoints, OwnFigure

_SETTINGS = {
    "svg.hashsalt": "metabostat",  # the same bytes each time
    "text.hinting": "no_hinting",  # it is slow, and cannot be seen at this resolution
}
DPI = 300
_DRAWING = Lock()
"""matplotlib's settings and its parser of maths belong to the whole process, so threads draw in turn."""


@contextmanager
def report_style() -> Iterator[None]:
    """The reports' settings, in place of the user's."""
    with _DRAWING, matplotlib.style.context(["default", STYLE, _SETTINGS]):
        yield


def write_figures(charts: Sequence[Chart], folder: Path) -> dict[str, list[NamedPoints]]:
    """Draw each chart into <name>.png and <name>.svg. Returns each one's points that have names."""
    with report_style(), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        points = _write_all(charts, folder)
    for other in (each for each in caught if not str(each.message).startswith("Glyph")):
        warnings.warn(other.message, stacklevel=3)
    if any(str(each.message).startswith("Glyph") for each in caught):
        message = "Some names have characters that matplotlib's font lacks. They show in the SVG figures, not the PNG."
        warnings.warn(message, MetabostatWarning, stacklevel=3)
    return points


def _write_all(charts: Sequence[Chart], folder: Path) -> dict[str, list[NamedPoints]]:
    """Each PNG is compressed in a second thread while the drawing goes on."""
    points, compressing, canvas = {}, [], FigureCanvasAgg()
    with ThreadPoolExecutor(1) as pool:
        for chart in charts:
            folder.mkdir(exist_ok=True)
            figure = _drawn(chart, canvas)
            pixels, path = (
                Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"),
                folder / f"{chart.name}.png",
            )
            compressing.append(pool.submit(pixels.save, path, dpi=(DPI, DPI), compress_type=zlib.Z_RLE))
            figure.savefig(folder / f"{chart.name}.svg", dpi=DPI / 2, metadata={"Date": None, "Creator": None})
            points[chart.name] = list(figure.scatters)
    for each in compressing:
        each.result()
    return points


def _drawn(chart: Chart, canvas: FigureCanvasAgg) -> OwnFigure:
    """The figure, on the canvas. One canvas, one resolution and one layout let a text be measured only once."""
    layout = ConstrainedLayoutEngine(w_pad=0.07, h_pad=0.07)
    figure = OwnFigure(layout=layout, dpi=DPI)
    canvas.figure = figure
    figure.set_canvas(canvas)
    chart.draw(ax=figure.add_subplot())
    layout.execute(figure)
    figure.set_layout_engine(None)
    canvas.draw()
    for ax in figure.axes:
        for axis in (ax.xaxis, ax.yaxis):  # a label that is pinned need not measure the ticks again
            place = (axis.label.get_transform() - ax.transAxes).transform(axis.label.get_position())
            axis.set_label_coords(*place)
    return figure
