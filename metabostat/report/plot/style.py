"""What all figures share: colours, labels, points and legends.

Sizes and colours come from matplotlib's settings. Names are wrapped to the room that their panel has.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from textwrap import TextWrapper
from typing import Literal, cast
from unicodedata import east_asian_width

import numpy as np
import pandas as pd
from matplotlib import colormaps, rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import Collection, PathCollection
from matplotlib.colors import Colormap, Normalize, to_hex
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse, Patch
from matplotlib.ticker import FixedLocator, FormatStrFormatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter
from matplotlib.transforms import ScaledTranslation
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike

from metabostat.core.result import short_number
from metabostat.core.sheet import level_text
from metabostat.models.overview import normal_ellipse
from metabostat.report.plot.choosing import choose as choose
from metabostat.report.plot.choosing import choose_feature as choose_feature
from metabostat.report.plot.choosing import require as require
from metabostat.report.plot.choosing import require_parts as require_parts
from metabostat.report.wording import as_levels

STYLE = "metabostat.report"
GREY = "#777777"
PALE = "#bfbfbf"
MARKERS = "o^svPX<>"
GUIDE: dict = {"color": GREY, "linewidth": 0.6, "linestyle": "--", "zorder": 1}

_LETTER = 0.57
"""The width of an average letter, in font sizes."""
_LINE = 1.25
"""The height of a line, in font sizes."""
_NUMBERED_AXIS = 8
"""The letters that numbers and their label take from a panel's width."""
_LONGEST_NAME = 130
_MOST_LINES = 4
_MANY_POINTS = 1500
_FEWEST_FOR_ELLIPSE = 4
_UNLABELLED = re.compile(r"|_child\d+|_nolegend_")
"""matplotlib's own labels. It would pass over any that starts with an underscore, as a user's name may."""

FontSetting = Literal[
    "font.size", "axes.titlesize", "axes.labelsize", "xtick.labelsize", "ytick.labelsize", "legend.fontsize"
]


# Axes


@dataclass(frozen=True)
class NamedPoints:
    """A scatter whose points show their names in a page."""

    drawn: PathCollection
    names: pd.Index
    are_features: bool


class OwnFigure(Figure):
    """A figure made for one plot, which may therefore grow to fit its rows."""

    scatters: tuple[NamedPoints, ...] = ()


def axes(ax: Axes | None) -> Axes:
    """The axes to draw on: those given, or those of a new pyplot figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(FigureClass=OwnFigure, layout="constrained").add_subplot()


def finish(ax: Axes, title: str, x: str = "", y: str = "", *, coloured_by: object = None) -> Axes:
    """Add the title, the axis labels and, under them, a legend of whatever was drawn with a label."""
    _legend(ax, coloured_by)
    across, down = _plot_width(ax), _panel(ax)[1]
    ax.set_title(wrapped(title, 0.85 * _letters(across, "axes.titlesize") + 3), y=1)
    ax.set_xlabel(wrapped(x, _letters(across, "axes.labelsize")))
    ax.set_ylabel(wrapped(y, _letters(0.8 * down, "axes.labelsize")))
    if (box := ax.get_legend()) is not None:
        below = ScaledTranslation(0, -_x_axis_height(ax) / 72, ax.figure.dpi_scale_trans)
        box.set_bbox_to_anchor((0.5, 0), ax.transAxes + below)
    return ax


def nothing(ax: Axes, title: str, reason: str) -> Axes:
    """A figure that says why it is empty."""
    lines = wrapped(reason, 0.9 * _letters(_plot_width(ax), "font.size"))
    ax.text(0.5, 0.5, lines, ha="center", va="center", color=GREY, transform=ax.transAxes)
    ax.set_axis_off()
    return finish(ax, title)


def _legend(ax: Axes, title: object) -> None:
    drawn = (each for each in ax.get_children() if isinstance(each, Line2D | Collection | Patch))
    if not (labelled := [each for each in drawn if not _UNLABELLED.fullmatch(str(each.get_label()))]):
        return
    room, handle = _letters(_plot_width(ax), "legend.fontsize"), 2 * rcParams["legend.handlelength"] + 3
    labels = [wrapped(str(each.get_label()), room - handle) for each in labelled]
    widths = [width(label) + handle for label in labels]
    n_columns = len(labels) if sum(widths) <= room else int(max(room // max(widths), 1))
    box = ax.legend(
        labelled,
        ["x"] * len(labels),
        loc="upper center",
        ncols=n_columns,
        title=wrapped(f"Colour: {text(title)}", room) if title else None,
        borderaxespad=0,
    )
    for shown, label in zip(box.get_texts(), labels, strict=True):
        shown.set_text(label)
    _grow(ax, _LINE * font_size("legend.fontsize") * max(len(labels) / n_columns - 2, 0))


def swatches(ax: Axes, labels: Iterable[str], shades: Iterable[ColorType]) -> None:
    """Put colours in the legend."""
    for label, shade in zip(labels, shades, strict=True):
        ax.fill_between([], [], color=shade, label=label)


def band(ax: Axes, limits: pd.DataFrame, shade: str, step: Literal["post"] | None = None) -> None:
    """Shade from the column `low` to `high`, along the index."""
    ax.fill_between(limits.index, limits["low"], limits["high"], step=step, color=shade, alpha=0.15, linewidth=0)


def percent(*shares: Axis, decimals: int | None = None) -> None:
    """Write the numbers of these axes as percentages."""
    for axis in shares:
        axis.set_major_formatter(PercentFormatter(1, decimals))


def category_ticks(ax: Axes, at: Iterable[float], labels: Sequence[str]) -> None:
    """Name positions along x: upright if whole words fit side by side, and else slanted.

    Of more names than could be read, every second or third is written.
    """
    room = _letters(_plot_width(ax), "xtick.labelsize")
    step = int(np.ceil(len(labels) / (0.36 * room)))
    at, labels = list(at)[::step], labels[::step]
    each = room / len(labels) - 1
    longest_word = max(width(word) for label in labels for word in label.split() or [""])
    if longest_word <= each and max(map(width, labels)) <= 3 * each:
        ax.set_xticks(at, [wrapped(label, each) for label in labels])
    else:
        slanted = [wrapped(label, 0.3 * room, most_lines=max(int(each / 3), 1)) for label in labels]
        ax.set_xticks(at, slanted, rotation=45, ha="right", rotation_mode="anchor")
        _grow(ax, 0.7 * _LETTER * font_size("xtick.labelsize") * max(map(width, slanted)))


def name_rows(ax: Axes, labels: Sequence[str], at: ArrayLike | None = None, pitch: float = 1.3) -> None:
    """Name rows on the left, the first on top, unless `at` gives their places.

    A figure of our own grows to give each line of a name `pitch` lines of room. In the user's, names that have no
    room for a second line take more of the width.
    """
    across, down = _panel(ax)
    line, limit = _LINE * font_size("ytick.labelsize"), 0.42 * _letters(across, "ytick.labelsize")
    margins, count = 7 * line, max(len(labels), 1)
    if isinstance(ax.figure, OwnFigure):
        labels = [wrapped(label, limit, 2 if width(label) < 3 * limit else 3) for label in labels]
        lines = np.array([label.count("\n") + 1 for label in labels])
        between = np.max((lines[1:] + lines[:-1]) / 2, initial=pitch)
        ax.figure.set_figheight(max(ax.figure.get_figheight(), (count * between * line + margins) / 72))
    else:
        most_lines = int(np.clip((down - 4 * line) / (count * line * max(pitch - 0.3, 1)), 1, _MOST_LINES))
        labels = [wrapped(label, limit, most_lines) for label in labels]
    ax.set_yticks(np.arange(len(labels)) if at is None else at, labels, linespacing=0.95)
    ax.tick_params(axis="y", length=0)
    if at is None:
        ax.set_ylim(max(len(labels), 6) - 0.4, -0.6)


def name_columns(ax: Axes, labels: Sequence[str]) -> None:
    """Name every column of a grid from below. A figure of our own grows to hold the names."""
    size = font_size("xtick.labelsize")
    ax.set_xticks(range(len(labels)), labels, rotation=90)
    ax.tick_params(axis="x", length=0)
    if isinstance(ax.figure, OwnFigure):
        lacking = len(labels) * _LINE * size - 0.8 * _plot_width(ax)
        growth = np.array([max(lacking, 0), _LETTER * size * max(map(width, labels))]) / 72
        ax.figure.set_size_inches(*(ax.figure.get_size_inches() + growth))


def ranked_bars(ax: Axes, values: pd.Series, colour: ColorType | Sequence[ColorType] | np.ndarray) -> BarContainer:
    """Horizontal bars, the first on top, named on the left."""
    bars = ax.barh(range(len(values)), values, color=colour, height=0.72)
    name_rows(ax, texts(values.index))
    return bars


def log_axis(ax: Axes, which: str, ratio: float) -> None:
    """Make "x" or "y" logarithmic, with a few ticks in plain numbers over values that span this ratio."""
    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    locator = MaxNLocator(5) if ratio < 10 else LogLocator(subs=(1, 2, 5) if ratio < 300 else (1,))
    axis.set(major_locator=locator, major_formatter=FormatStrFormatter("%.6g"), minor_locator=NullLocator())


def intensity_label(scale: str) -> str:
    """The name of an intensity axis."""
    return {"raw": "Intensity", "unknown": "Value, as given"}.get(scale, f"Intensity ({scale})")


# Room for text, estimated in points without drawing


def font_size(setting: FontSetting) -> float:
    """One of matplotlib's font sizes, which may be given as a word, in points."""
    return FontProperties(size=rcParams[setting]).get_size_in_points()


def _grow(ax: Axes, height: float) -> None:
    if isinstance(ax.figure, OwnFigure):
        ax.figure.set_figheight(ax.figure.get_figheight() + height / 72)


def _letters(length: float, setting: FontSetting) -> float:
    return length / (_LETTER * font_size(setting))


def _panel(ax: Axes) -> tuple[float, float]:
    """The width and height of the part of the figure that belongs to these axes and their labels."""
    figure, spec = cast(Figure, ax.figure), ax.get_subplotspec()  # a subfigure has the same measures
    box, margins = ax.get_position() if spec is None else spec.get_position(figure), figure.subplotpars
    across, down = figure.bbox.width * 72 / figure.dpi, figure.bbox.height * 72 / figure.dpi
    return across * box.width / (margins.right - margins.left), down * box.height / (margins.top - margins.bottom)


def _plot_width(ax: Axes) -> float:
    is_named = isinstance(ax.yaxis.get_major_locator(), FixedLocator)
    names = ax.yaxis.get_major_formatter().format_ticks(list(ax.get_yticks())) if is_named else []
    letters = max([_NUMBERED_AXIS, *(width(name) + 2 for name in names)])
    across = _panel(ax)[0]
    return max(across - letters * _LETTER * font_size("ytick.labelsize"), 0.3 * across)


def _x_axis_height(ax: Axes) -> float:
    size, ticks = font_size("xtick.labelsize"), _LINE
    if isinstance(ax.xaxis.get_major_locator(), FixedLocator):
        ticks = 0
        for label in ax.get_xticklabels():
            angle, lines = np.radians(label.get_rotation()), len(label.get_text().splitlines())
            ticks = max(ticks, np.sin(angle) * _LETTER * width(label.get_text()) + np.cos(angle) * _LINE * lines)
    label_height = _LINE * font_size("axes.labelsize") * len(ax.get_xlabel().splitlines())
    return (
        rcParams["xtick.major.size"]
        + rcParams["xtick.major.pad"]
        + size * ticks
        + ax.xaxis.labelpad
        + label_height
        + 0.3 * size
    )


# Users' names


def text(name: object) -> str:
    """A user's name on one line, kept from being read as maths. Only one too long for any figure loses its middle."""
    whole = "".join(filter(str.isprintable, " ".join(str(name).split())))
    if len(whole) > _LONGEST_NAME:
        whole = f"{whole[: _LONGEST_NAME // 2]}…{whole[-_LONGEST_NAME // 2 :]}"
    return whole.replace("$", r"\$")


def texts(names: Iterable[object]) -> list[str]:
    """The same for several names or levels."""
    return [text(level_text(name)) for name in names]


def width(label: str) -> float:
    """About how many lower-case letters wide a label's longest line is."""
    return max(sum(map(_letter_width, line)) for line in label.split("\n"))


def _letter_width(letter: str) -> float:
    return 1.8 if east_asian_width(letter) == "W" else 1.2 if letter.isupper() else 1


class _Wrapper(TextWrapper):
    """Breaks at a space, unless it is in "q < 0.05", and after the marks that stand for spaces in names."""

    wordsep_re = re.compile(r"(?<![<=>])( )(?![<=>] )|(?<=[-/_,.)])(?=[^\W\d])")


def wrapped(label: str, limit: float, most_lines: int = _MOST_LINES) -> str:
    """A label from `text` in lines of about `limit` letters; longer ones, if there would be too many."""
    if width(label) <= limit:
        return label
    plain = label.replace(r"\$", "$")
    letters = max(int(limit * len(label) / width(label)), 1)
    longest_word = max(len(word or "") for word in _Wrapper.wordsep_re.split(plain))
    if longest_word <= 1.5 * letters:  # a little too wide is better than a broken word
        letters = max(letters, longest_word)
    while len(lines := _Wrapper(letters).wrap(plain)) > most_lines:
        letters += 1
    return "\n".join(lines).replace("$", r"\$")


# Colours


def colour(position: int) -> str:
    """A colour of the cycle. The first stands for a fall or a reference, and the second for a rise or a case."""
    return to_hex(f"C{position}")


def ink() -> str:
    """The colour of text."""
    return to_hex(rcParams["text.color"])


def colour_scale() -> Colormap:
    """The colours of a quantity."""
    return colormaps[rcParams["image.cmap"]].with_extremes(bad=PALE)


def colours(count: int, ordered: bool = False) -> list[str]:
    """The colours of the cycle, or steps of the colour scale for ordered or many levels."""
    if ordered or count > len(rcParams["axes.prop_cycle"].by_key().get("color", ())):
        return [to_hex(each) for each in colour_scale()(np.linspace(0, 0.84, count))]
    return [colour(position) for position in range(count)]


# Points


def points(
    ax: Axes,
    x: ArrayLike,
    y: ArrayLike,
    colour: ColorType | ArrayLike,
    marker: str = "o",
    size: float = 20,
    *,
    are_features: bool = False,
    **look: object,
) -> PathCollection:
    """A scatter, in which a `size` of 20 is matplotlib's usual. Thousands of points are an image within an SVG.

    If `x` or `y` is a Series, its index names the points in a page. Those that `are_features` can be clicked there.
    """
    usual: dict = {"alpha": 0.8, "linewidths": 0, "zorder": 2, "rasterized": np.size(x) > _MANY_POINTS}
    usual.update(look)
    area = size / 20 * rcParams["lines.markersize"] ** 2
    drawn = ax.scatter(np.asarray(x), np.asarray(y), s=area, color=colour, marker=marker, **usual)
    labelled = [each.index for each in (x, y) if isinstance(each, pd.Series) and each.index.dtype.kind == "O"]
    if labelled and np.size(x) and isinstance(ax.figure, OwnFigure):
        ax.figure.scatters += (NamedPoints(drawn, labelled[0], are_features),)
    return drawn


def point_size(count: int) -> float:
    """The size of each of this many samples' points."""
    return 20 if count < 500 else 7


def jitter(count: int, span: float) -> np.ndarray:
    """Evenly spread offsets that are the same on every call."""
    return ((np.arange(count) * 0.618034 + 0.5) % 1 - 0.5) * span


def points_by_level(ax: Axes, x: pd.Series, y: pd.Series, levels: pd.Series, *, ellipses: bool = False) -> None:
    """A scatter with a colour and a shape for each level.

    With `ellipses`, each level gets the ellipse that holds 95% of a normal distribution like its points.
    """
    levels = as_levels(levels).reindex(x.index)
    labels, size = texts(levels.cat.categories), point_size(len(x))
    for i, (label, shade) in enumerate(zip(labels, colours(len(labels), bool(levels.cat.ordered)), strict=True)):
        rows = levels.cat.codes == i
        points(ax, x[rows], y[rows], shade, MARKERS[i % len(MARKERS)], size, label=label)
        if ellipses and len(labels) <= len(MARKERS) and rows.sum() >= _FEWEST_FOR_ELLIPSE:
            centre, major, minor, angle = normal_ellipse(np.array([x[rows], y[rows]]))
            look: dict = {"facecolor": (shade, 0.08), "edgecolor": shade, "linewidth": 0.8, "zorder": 1}
            ax.add_patch(Ellipse(centre, major, minor, angle=angle, **look))
            ax.autoscale_view()


def points_by_outcome(ax: Axes, x: pd.Series, y: pd.Series, outcome: pd.Series, *, ellipses: bool) -> None:
    """The same for groups; for numbers, a scatter on the colour scale, of which the legend names three."""
    if outcome.dtype.kind not in "fiu":
        return points_by_level(ax, x, y, outcome, ellipses=ellipses)
    outcome, shades = outcome.reindex(x.index).astype(float), colour_scale()
    position = Normalize(outcome.min(), outcome.max())
    points(ax, x, y, shades(position(outcome.to_numpy())), size=point_size(len(x)))
    keys = np.linspace(outcome.min(), outcome.max(), 3)
    swatches(ax, map(short_number, keys), shades(position(keys)))


def name_points(ax: Axes, x: pd.Series, y: pd.Series, ids: Iterable[str], names: pd.Series | None = None) -> None:
    """Write these points' IDs, or their `names`, each where it covers no other name and as few points as can be."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    u, v = ((x - left) / (right - left)).dropna().align(((y - bottom) / (top - bottom)).dropna(), join="inner")
    taken, centres = np.histogram2d(u, v, 40, [[0, 1], [0, 1]])[0].clip(max=1), (np.arange(40) + 0.5) / 40
    apart = np.abs(centres[:, None] - centres)
    room, line = _letters(_plot_width(ax), "font.size"), _LINE * font_size("font.size") / (0.65 * _panel(ax)[1])
    named = [name for name in ids if name in u.index]
    taken += 20 * np.histogram2d(u[named], v[named], 40, [[0, 1], [0, 1]])[0]
    for name in named:
        label = wrapped(text(name if names is None else names.get(name, name)), 0.45 * room)
        half_width, half_height = min((width(label) + 1.5) / room, 0.95) / 2, len(label.splitlines()) * line / 2
        covered = (apart <= half_width + 0.0125) @ taken @ (apart <= half_height + 0.0125)
        gap = np.maximum(np.abs(centres - u[name]) - half_width, 0)
        cost = 0.3 * covered + np.hypot(gap[:, None], 1.2 * (centres - v[name]))
        cost += 0.05 * np.abs(centres - u[name])[:, None]
        cost[np.abs(centres - 0.5) > 0.5 - half_width] = np.inf
        cost[:, np.abs(centres - 0.5) > 0.5 - half_height] = np.inf
        i, j = np.unravel_index(cost.argmin(), cost.shape)
        taken[np.ix_(apart[i] <= half_width, apart[j] <= half_height)] = 50
        _label(ax, label, (float(centres[i]), float(centres[j])), (x[name], y[name]))


def _label(ax: Axes, label: str, place: tuple[float, float], point: tuple[float, float]) -> None:
    """A name on the background, with a line to its point that passes under every name."""
    line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 0, "patchA": None}
    ax.annotate("", point, place, textcoords="axes fraction", arrowprops=line, zorder=1.5, in_layout=False)
    paper = {"facecolor": ax.get_facecolor(), "linewidth": 0, "pad": 0.8}
    ax.text(*place, label, transform=ax.transAxes, ha="center", va="center", bbox=paper, zorder=4, in_layout=False)
