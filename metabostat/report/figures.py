"""Write figures as SVG and PNG, without pyplot and whatever the user's matplotlib settings are."""

import warnings
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from threading import Lock

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FixedLocator
from PIL import Image

from metabostat.core.errors import MetabostatWarning
from metabostat.report.document import Chart
from metabostat.report.plot.style import STYLE, OwnFigure

DPI = 300
_SETTINGS = {
    "svg.hashsalt": "metabostat",  # the same bytes each time
    "text.hinting": "no_hinting",  # it is slow, and cannot be seen at this resolution
}
_MOST_DESCRIBED = 12
_DRAWING = Lock()
"""matplotlib's settings and its parser of maths belong to the whole process, so threads draw in turn."""


@dataclass(frozen=True)
class Drawing:
    """A figure as the page needs it.

    Attributes:
        size: Its width and height in points.
        description: What it says in words, for a reader who cannot see it.
        points: Each named scatter's places, as shares of the figure; its names; and whether they are features.
    """

    svg: bytes
    size: tuple[int, int]
    description: str
    points: list[tuple[np.ndarray, pd.Index, bool]]


@contextmanager
def report_style() -> Iterator[None]:
    """The reports' settings, in place of the user's."""
    with _DRAWING, matplotlib.style.context(["default", STYLE, _SETTINGS]):
        yield


def write_figures(charts: Sequence[Chart], folder: Path) -> dict[str, Drawing]:
    """Draw each chart into <name>.png and <name>.svg."""
    with report_style(), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        drawings = _write_all(charts, folder)
    for other in (each for each in caught if not str(each.message).startswith("Glyph")):
        warnings.warn(other.message, stacklevel=3)
    if any(str(each.message).startswith("Glyph") for each in caught):
        message = "Some names have characters that matplotlib's font lacks. They show in the SVG figures, not the PNG."
        warnings.warn(message, MetabostatWarning, stacklevel=3)
    return drawings


def pixels_of(chart: Chart) -> np.ndarray:
    """A chart as the report draws it: rows × columns × RGBA."""
    canvas = FigureCanvasAgg()
    with report_style():
        _drawn(chart, canvas)
    return np.array(canvas.buffer_rgba())


def _write_all(charts: Sequence[Chart], folder: Path) -> dict[str, Drawing]:
    """Each PNG is compressed in a second thread while the drawing goes on."""
    drawings, compressing, canvas = {}, [], FigureCanvasAgg()
    with ThreadPoolExecutor(1) as pool:
        for chart in charts:
            folder.mkdir(exist_ok=True)
            figure = _drawn(chart, canvas)
            pixels = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
            path = folder / f"{chart.name}.png"
            compressing.append(pool.submit(pixels.save, path, dpi=(DPI, DPI), compress_type=zlib.Z_RLE))
            drawings[chart.name] = _for_the_page(figure)
            (folder / f"{chart.name}.svg").write_bytes(drawings[chart.name].svg)
    for each in compressing:
        each.result()
    return drawings


def _drawn(chart: Chart, canvas: FigureCanvasAgg) -> OwnFigure:
    """The figure, on the canvas. One canvas, one resolution and one layout let a text be measured only once."""
    layout = ConstrainedLayoutEngine(w_pad=0.07, h_pad=0.07)
    figure = OwnFigure(layout=layout, dpi=DPI)
    canvas.figure = figure
    figure.set_canvas(canvas)
    chart.draw(ax=figure.add_subplot())
    layout.execute(figure)
    figure.set_layout_engine("none")
    canvas.draw()
    for ax in figure.axes:
        for axis in (ax.xaxis, ax.yaxis):  # a label that is pinned need not measure the ticks again
            place = (axis.label.get_transform() - ax.transAxes).transform(axis.label.get_position())
            axis.set_label_coords(*place)
    return figure


def _for_the_page(figure: OwnFigure) -> Drawing:
    figure.savefig(svg := BytesIO(), format="svg", dpi=DPI / 2, metadata={"Date": None, "Creator": None})
    points = []
    for each in figure.scatters:
        to_figure = each.drawn.get_offset_transform() - figure.transFigure
        points.append(
            (to_figure.transform(np.ma.filled(each.drawn.get_offsets(), np.nan)), each.names, each.are_features)
        )
    width, height = (72 * figure.get_size_inches()).astype(int)
    return Drawing(svg.getvalue(), (width, height), _description(figure.axes[0]), points)


def _description(ax: Axes) -> str:
    """The figure's own words: its title, its axes, its legend and whatever it names."""
    sentences = [ax.get_title()]
    for direction, axis in {"Across": ax.xaxis, "Upward": ax.yaxis}.items():
        is_named = isinstance(axis.get_major_locator(), FixedLocator)
        ticks = [tick.label1.get_text() for tick in axis.majorTicks] if is_named and len(axis.get_ticklocs()) else []
        if parts := [part for part in (axis.get_label_text(), _first_few(ticks)) if part]:
            sentences.append(f"{'Rows' if ticks and axis is ax.yaxis else direction}: {': '.join(parts)}")
    if (legend := ax.get_legend()) is not None:
        sentences.append(f"Key: {_first_few([text.get_text() for text in legend.get_texts()])}")
    if written := _first_few([text.get_text() for text in ax.texts]):
        sentences.append(f"Written in it: {written}")
    return " ".join(f"{sentence}." for sentence in sentences).replace("\n", " ").replace(r"\$", "$")


def _first_few(labels: list[str]) -> str:
    labels = [label for label in labels if label]
    return "; ".join(labels[:_MOST_DESCRIBED]) + ("; and others" if len(labels) > _MOST_DESCRIBED else "")
