"""What all figures share: colours, axes, points and legends. `naming` and `choosing` are reached through it too."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import Normalize, to_hex
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, Patch
from matplotlib.ticker import FormatStrFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import ScaledTranslation

from metabostat.core.result import short_number
from metabostat.report.plot.choosing import choose as choose
from metabostat.report.plot.choosing import choose_feature as choose_feature
from metabostat.report.plot.choosing import require as require
from metabostat.report.plot.choosing import require_parts as require_parts
from metabostat.report.plot.naming import text as text
from metabostat.report.plot.naming import texts as texts
from metabostat.report.plot.naming import width as width

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, RED, GREEN, ORANGE, PINK, SKY, INK = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#222222"
PALETTE = (BLUE, RED, GREEN, ORANGE, PINK, SKY, "#882255", "#555555")
GREY, PALE = "#777777", "#bfbfbf"
MARKERS = "o^svPX<>"
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": "--", "zorder": 1}
WIDTH, HEIGHT = 5.2, 3.9
_MANY_POINTS, _MOST_TICKS = 1500, 32
_FEWEST_FOR_ELLIPSE = 4


@dataclass(frozen=True)
class NamedPoints:
    """A scatter whose points show their names in a page. `places` are shares of the figure's width and height."""

    places: np.ndarray
    names: pd.Index
    are_features: bool


class OwnFigure(Figure):
    """A figure made for one plot, which may therefore choose its height."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.scatters: list[tuple[PathCollection, pd.Index, bool]] = []

    def named_points(self) -> list[NamedPoints]:
        """The points that have names, where they are now."""
        found = []
        for drawn, names, are_features in self.scatters:
            to_figure = drawn.get_offset_transform() - self.transFigure
            found.append(
                NamedPoints(to_figure.transform(np.ma.filled(drawn.get_offsets(), np.nan)), names, are_features)
            )
        return found


def axes(ax: Axes | None, height: float = HEIGHT) -> Axes:
    """The axes to draw on, in the report's style."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(FigureClass=OwnFigure, layout="constrained").add_subplot()
    if isinstance(ax.figure, OwnFigure):
        ax.figure.set_size_inches(WIDTH, height)
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=8.5)
    return ax


def bar_axes(ax: Axes | None, n_bars: int) -> Axes:
    """The same, tall enough for this many named bars."""
    return axes(ax, max(HEIGHT, 0.2 * n_bars + 0.9))


def finish(ax: Axes, title: str, x: str = "", y: str = "") -> Axes:
    """Add the title and the axis labels."""
    ax.set_title(fill(title, int(52 * len(title) / width(title))), fontsize=10, fontweight="bold", y=1)
    ax.set_xlabel(x, fontsize=9)
    ax.set_ylabel(y, fontsize=9)
    return ax


def nothing(ax: Axes, title: str, reason: str) -> Axes:
    """A figure that says why it is empty."""
    ax.text(0.5, 0.5, fill(reason, 44), ha="center", va="center", color=GREY, transform=ax.transAxes)
    ax.set_axis_off()
    return finish(ax, title)


def colours(count: int, ordered: bool = False) -> list[str]:
    """Distinct colours, or a sequence from dark to light for ordered or many levels."""
    if ordered or count > len(PALETTE):
        return [to_hex(colour) for colour in colormaps["viridis"](np.linspace(0, 0.84, count))]
    return list(PALETTE[:count])


def points(
    ax: Axes,
    x: Any,
    y: Any,
    colour: Any,
    marker: str = "o",
    size: float = 20,
    *,
    are_features: bool = False,
    **style: Any,
) -> PathCollection:
    """A scatter. Thousands of points become an image within the SVG, which keeps it small.

    If `x` or `y` is a Series, its index names the points in a page. Those that `are_features` can be clicked there.
    """
    style = {"alpha": 0.8, "linewidths": 0, "zorder": 2} | style
    drawn = ax.scatter(x, y, s=size, color=colour, marker=marker, rasterized=len(x) > _MANY_POINTS, **style)
    labelled = [each.index for each in (x, y) if isinstance(each, pd.Series) and each.index.dtype.kind == "O"]
    if labelled and len(x) and isinstance(ax.figure, OwnFigure):
        ax.figure.scatters.append((drawn, labelled[0], are_features))
    return drawn


def point_size(count: int) -> float:
    """The size of each of this many samples' points."""
    return 20 if count < 500 else 7


def points_by_level(
    ax: Axes, x: pd.Series, y: pd.Series, levels: pd.Series, *, ellipses: bool = False
) -> list[tuple[Any, str]]:
    """A scatter with a colour and a shape for each category of `levels`. Returns the legend's entries.

    With `ellipses`, each level gets the ellipse that holds 95% of a normal distribution like its points.
    """
    levels, entries = levels.astype("category").reindex(x.index), []
    labels, size = texts(levels.cat.categories, 28), point_size(len(x))
    for i, (label, colour) in enumerate(zip(labels, colours(len(labels), bool(levels.cat.ordered)), strict=True)):
        rows = levels.cat.codes == i
        entries.append((points(ax, x[rows], y[rows], colour, MARKERS[i % len(MARKERS)], size), label))
        if ellipses and len(labels) <= len(PALETTE) and rows.sum() >= _FEWEST_FOR_ELLIPSE:
            _class_ellipse(ax, np.array([x[rows], y[rows]]), colour)
    return entries


def _class_ellipse(ax: Axes, places: np.ndarray, colour: str) -> None:
    variances, directions = np.linalg.eigh(np.cov(places))
    minor, major = 2 * np.sqrt(variances.clip(min=0) * -2 * np.log(0.05))  # the 95% point of χ² with 2 df
    angle = np.degrees(np.arctan2(directions[1, 1], directions[0, 1]))
    look = {"facecolor": (colour, 0.08), "edgecolor": colour, "linewidth": 0.8, "zorder": 1}
    ax.add_patch(Ellipse(tuple(places.mean(axis=1)), major, minor, angle=angle, **look))
    ax.autoscale_view()


def points_by_outcome(
    ax: Axes, x: pd.Series, y: pd.Series, outcome: pd.Series, *, ellipses: bool
) -> list[tuple[Any, str]]:
    """The same for groups; for numbers, a scatter on a scale of colours, of which the legend names three."""
    if outcome.dtype.kind not in "fiu":
        return points_by_level(ax, x, y, outcome, ellipses=ellipses)
    outcome, shades = outcome.reindex(x.index).astype(float), colormaps["viridis"].with_extremes(bad=PALE)
    position = Normalize(outcome.min(), outcome.max())
    points(ax, x, y, shades(position(outcome.to_numpy())), size=point_size(len(x)))
    keys = np.linspace(outcome.min(), outcome.max(), 3)
    return [(Patch(color=shades(position(key))), short_number(key)) for key in keys]


def legend(
    ax: Axes, entries: Sequence[tuple[Any, str]], title: str | None = None, drop: float = 34, room: int = 72
) -> None:
    """A legend `drop` points under the axes, where it covers no data."""
    if not entries:
        return
    handles, labels = zip(*entries, strict=True)
    widths = [width(label) + 6 for label in labels]
    columns = len(labels) if sum(widths) <= room else int(max(room // max(widths), 1))
    below = ax.transAxes + ScaledTranslation(0, -drop / 72, ax.figure.dpi_scale_trans)
    box = ax.legend(
        handles,
        ["x"] * len(labels),  # matplotlib would drop a label that starts with an underscore
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=columns,
        frameon=False,
        fontsize=8.5,
        title=title,
        title_fontsize=8.5,
        borderaxespad=0,
        handlelength=1.4,
        handletextpad=0.4,
        columnspacing=1.1,
    )
    for shown, label in zip(box.get_texts(), labels, strict=True):
        shown.set_text(label)


def category_ticks(ax: Axes, at: Iterable[float], labels: Sequence[str], room: int = 54) -> float:
    """Name positions along x, slanted if `room` characters cannot hold them. Returns their height in points.

    Of more names than could be read, every second or third is written.
    """
    step = -(-len(labels) // _MOST_TICKS)
    at, labels = list(at)[::step], labels[::step]
    longest = max(map(width, labels))
    if (longest + 1) * len(labels) <= room:
        ax.set_xticks(list(at), labels)
        return 16
    size = min(8.5, 170 / len(labels))
    ax.set_xticks(list(at), labels, rotation=45, ha="right", rotation_mode="anchor", fontsize=size)
    return 14 + 0.45 * size * longest


def log_axis(ax: Axes, which: str, ratio: float) -> None:
    """Make "x" or "y" logarithmic, with a few ticks in plain numbers over values that span this ratio."""
    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    locator = MaxNLocator(5) if ratio < 10 else LogLocator(subs=(1, 2, 5) if ratio < 300 else (1,))
    axis.set(major_locator=locator, major_formatter=FormatStrFormatter("%.6g"), minor_locator=NullLocator())


def ranked_bars(ax: Axes, values: pd.Series, colour: Any) -> BarContainer:
    """Horizontal bars, the first on top, named on the left."""
    bars = ax.barh(range(len(values)), values, color=colour, height=0.72)
    ax.set_yticks(range(len(values)), texts(values.index, 32), fontsize=8)
    ax.set_ylim(max(len(values), 6) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    return bars


def name_points(ax: Axes, x: pd.Series, y: pd.Series, ids: Iterable[str], names: pd.Series | None = None) -> None:
    """Write these points' IDs, or their `names`, each where it covers no other name and as few points as can be."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    u, v = ((x - left) / (right - left)).dropna(), ((y - bottom) / (top - bottom)).dropna()
    u, v = u.align(v, join="inner")
    taken, height = np.histogram2d(u, v, 40, [[0, 1], [0, 1]])[0].clip(max=1), 0.06
    centres = (np.arange(40) + 0.5) / 40
    for name in (name for name in ids if name in u.index):
        label = text(name if names is None else names.get(name, name), 24)
        span = 0.0145 * width(label) + 0.03
        across = np.abs(centres[:, None] - centres) <= span / 2 + 0.0125
        upright = np.abs(centres[:, None] - centres) <= height / 2 + 0.0125
        gap = np.maximum(np.abs(centres - u[name]) - span / 2, 0)
        cost = 0.3 * across @ taken @ upright + np.hypot(gap[:, None], 1.2 * (centres - v[name]))
        cost += 0.05 * np.abs(centres - u[name])[:, None]
        cost[(centres < span / 2) | (centres > 1 - span / 2)] = np.inf
        cost[:, [0, -1]] = np.inf
        i, j = np.unravel_index(cost.argmin(), cost.shape)
        taken[np.ix_(np.abs(centres - centres[i]) <= span / 2, np.abs(centres - centres[j]) <= height / 2)] = 50
        _label(ax, label, (x[name], y[name]), (float(centres[i]), float(centres[j])))


def _label(ax: Axes, label: str, point: tuple[float, float], place: tuple[float, float]) -> None:
    """A name on white, with a line to its point that passes under every name."""
    line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 2.5}
    ax.annotate("", point, place, textcoords="axes fraction", arrowprops=line, zorder=3, in_layout=False)
    paper = {"facecolor": "white", "linewidth": 0, "pad": 0.8}
    ax.text(
        *place, label, transform=ax.transAxes, ha="center", va="center", size=7.5, bbox=paper, zorder=4, in_layout=False
    )


def jitter(count: int, span: float) -> np.ndarray:
    """Evenly spread offsets that are the same on every call."""
    return ((np.arange(count) * 0.618034 + 0.5) % 1 - 0.5) * span


def intensity_label(scale: str) -> str:
    """The name of an intensity axis."""
    return {"raw": "Intensity", "unknown": "Value, as given"}.get(scale, f"Intensity ({scale})")
