"""Write figures as SVG and PNG, without pyplot and whatever the user's matplotlib settings are."""

import gc
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from threading import Lock

import matplotlib.style
import numpy as np
import pandas as pd
import png
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PathCollection
from matplotlib.ticker import AutoLocator, FixedFormatter, FixedLocator
from matplotlib.transforms import Bbox, ScaledTranslation

from metabostat.core.errors import MetabostatWarning
from metabostat.report.document import Chart
from metabostat.report.plot.style import STYLE, OwnFigure

DPI = 300
_SETTINGS = {
    "figure.constrained_layout.use": False,  # see _lay_out
    "svg.hashsalt": "metabostat",  # the same bytes each time
    "text.hinting": "no_hinting",  # it is slow, and cannot be seen at this resolution
}
_MARGIN = 0.06
"""In inches."""
_MOST_STEPS = 6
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


@contextmanager
def _collecting_afterwards() -> Iterator[None]:
    """Figures live just long enough to set off full collections of the process, a tenth of the time to save."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def write_figures(charts: Sequence[Chart], folder: Path) -> dict[str, Drawing]:
    """Draw each chart into <name>.png and <name>.svg."""
    with report_style(), _collecting_afterwards(), warnings.catch_warnings(record=True) as caught:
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
        _draw(chart, canvas)
    return np.array(canvas.buffer_rgba())


def _write_all(charts: Sequence[Chart], folder: Path) -> dict[str, Drawing]:
    drawings, canvas = {}, FigureCanvasAgg()
    for chart in charts:
        folder.mkdir(exist_ok=True)
        drawings[chart.name] = _draw(chart, canvas)
        (folder / f"{chart.name}.svg").write_bytes(drawings[chart.name].svg)
        _write_png(np.asarray(canvas.buffer_rgba()), folder / f"{chart.name}.png")
    return drawings


def _write_png(pixels: np.ndarray, path: Path) -> None:
    """Pillow, which matplotlib uses, would spend longer on choosing each row's filter than the drawing took."""
    height, width, _ = pixels.shape
    per_metre = round(DPI / 0.0254)
    resolution = {"x_pixels_per_unit": per_metre, "y_pixels_per_unit": per_metre, "unit_is_meter": True}
    writer = png.Writer(width, height, greyscale=False, alpha=True, compression=1, **resolution)
    with path.open("wb") as file:
        writer.write_packed(file, (row.data for row in pixels.reshape(height, -1)))


def _draw(chart: Chart, canvas: FigureCanvasAgg) -> Drawing:
    """Draw on the canvas and as SVG. One canvas and one resolution let a text be measured only once."""
    figure = OwnFigure(dpi=DPI)
    canvas.figure = figure
    figure.set_canvas(canvas)
    ax = figure.add_subplot()
    chart.draw(ax=ax)
    ax.patch.set_visible(False)  # the figure is white already
    description = _description(ax)
    _lay_out(ax)
    canvas.draw()
    points = [(_places(each.drawn, figure), each.names, each.are_features) for each in figure.scatters]
    figure.savefig(svg := BytesIO(), format="svg", dpi=DPI / 2, metadata={"Date": None, "Creator": None})
    width, height = (72 * figure.get_size_inches()).astype(int)
    return Drawing(svg.getvalue(), (width, height), description, points)


def _lay_out(ax: Axes) -> None:
    """Fill the figure with the axes and their labels. With the ticks fixed, one measurement is enough."""
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(locator := axis.get_major_locator(), AutoLocator):
            locator.set_params(nbins=_MOST_STEPS, steps=[1, 2, 5, 10])
        low, high = sorted(axis.get_view_interval())
        places, formatter = axis.get_majorticklocs(), axis.get_major_formatter()
        labels = formatter.format_ticks(list(places))
        if not isinstance(locator, FixedLocator) and not formatter.get_offset():
            shown = np.flatnonzero((low <= places) & (places <= high))
            axis.set(
                major_locator=FixedLocator(places[shown].tolist()),
                major_formatter=FixedFormatter([labels[i] for i in shown]),
            )
    ax.apply_aspect()
    parts: list[Artist] = [ax.xaxis, ax.yaxis] if ax.axison else []
    parts += [ax.title, *ax.child_axes, *ax.texts, *filter(None, [ax.get_legend()])]
    boxes = [part.get_tightbbox() for part in parts if part.get_in_layout()]
    inner, whole = ax.bbox, ax.figure.bbox
    outer = Bbox.union([inner, *(box for box in boxes if box is not None and box.width)]).padded(_MARGIN * DPI)
    for axis, x, y in ((ax.xaxis, 0.5, 0), (ax.yaxis, 0, 0.5)):  # a pinned label need not measure the ticks again
        across, up = axis.label.get_transform().transform(axis.label.get_position()) - ax.transAxes.transform((x, y))
        beside = ScaledTranslation(across / DPI, up / DPI, ax.figure.dpi_scale_trans)
        axis.set_label_coords(x, y, ax.transAxes + beside)
    corners = whole.get_points() + inner.get_points() - outer.get_points()
    ax.set_position(Bbox(corners / whole.size))


def _places(scatter: PathCollection, figure: OwnFigure) -> np.ndarray:
    to_figure = scatter.get_offset_transform() - figure.transFigure
    return to_figure.transform(np.ma.filled(scatter.get_offsets(), np.nan))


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
