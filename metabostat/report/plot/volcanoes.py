"""Volcano plots, of any table of tests."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from metabostat.report.plot import style


def draw_volcano(
    effect: pd.Series,
    p: pd.Series,
    marks: pd.Series,
    names: pd.Series,
    *,
    title: str,
    x_label: str,
    colours: Mapping[str, str] | None = None,
    n_labels: int = 6,
    ax: Axes | None = None,
) -> Axes:
    """Each feature's p against its effect. In a page, the points show their names and can be clicked.

    Args:
        effect: By feature ID, as are `p`, `marks` and `names`.
        p: The p-values.
        marks: The legend's words for each hit, such as "Higher in case"; NaN for the rest.
        names: What a reader calls each feature.
        title: The title, with users' text passed through `style.text`.
        x_label: The name of the effect, likewise.
        colours: The colour of each mark, in the order of the legend. Left out, the palette's.
        n_labels: How many of the strongest hits are named.
        ax: Where to draw.
    """
    ax, height = style.axes(ax), -np.log10(p.clip(lower=1e-300))
    entries = marked_points(ax, effect, height, marks, colours, "No evidence")
    ax.axvline(0, **style.GUIDE)
    reach = max(np.abs(ax.get_xlim()))
    ax.set(xlim=(-reach if (effect < 0).any() else 0, reach), ylim=(0, 1.1 * ax.get_ylim()[1]))
    style.name_points(ax, effect, height, height[marks.dropna().index].nlargest(n_labels).index, names)
    style.legend(ax, entries)
    return style.finish(ax, title, x_label, "−log₁₀ p")


def marked_points(
    ax: Axes, x: pd.Series, y: pd.Series, marks: pd.Series, colours: Mapping[str, str] | None, rest: str
) -> Sequence[tuple[Any, str]]:
    """Features as points, pale unless they have a mark. Returns the legend's entries."""
    marks, size = marks.reindex(x.index), 18 if len(x) < 2000 else 9
    if colours is None:
        kinds = marks.astype("category").cat.categories
        colours = dict(zip(kinds, style.colours(len(kinds)), strict=True))
    plain = marks.isna()
    entries = [(style.points(ax, x[plain], y[plain], style.PALE, size=size, are_features=True), rest)]
    for i, ((mark, colour), label) in enumerate(zip(colours.items(), style.texts(colours, 30), strict=True)):
        if (rows := marks == mark).any():
            shape, larger = style.MARKERS[i % len(style.MARKERS)], 1.2 * size if rows.sum() > 100 else 26
            entries.append((style.points(ax, x[rows], y[rows], colour, shape, larger, are_features=True), label))
    return entries
