"""Small tables as shaded grids."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from metabostat.report.plot import style

MOST_WRITTEN = 16
"""A grid with more columns than this has no room for numbers."""
_MOST_NAMED_ROWS = 64


def draw_matrix(ax: Axes | None, table: pd.DataFrame, top: float, number: str) -> Axes:
    """A table in shades of blue that end at `top`, with its values written in the format `number` if they fit."""
    n_rows, n_columns = table.shape
    ax = style.axes(ax)
    values = table.to_numpy(dtype=float)
    bottom = min(0, np.nanmin(values))
    ax.pcolormesh(np.ma.masked_invalid(values), cmap="Blues", edgecolors="face", linewidth=0.3, vmin=bottom, vmax=top)
    if n_columns <= MOST_WRITTEN and n_rows <= 4 * MOST_WRITTEN:
        size = "medium" if n_columns < 10 else "small"
        for (row, column), value in np.ndenumerate(values):
            if np.isfinite(value) and (value or values.size < 100):
                ink = "white" if value > 0.6 * top else "black"
                label = ax.text(column + 0.5, row + 0.5, number.format(value), ha="center", va="center")
                label.set(fontsize=size, color=ink, in_layout=False)
    step = -(-n_rows // _MOST_NAMED_ROWS)
    style.name_rows(ax, _labels(table.index[::step]), np.arange(0, n_rows, step) + 0.5, pitch=1.15)
    style.category_ticks(ax, np.arange(n_columns) + 0.5, _labels(table.columns))
    ax.set_ylim(n_rows, 0)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax


def _labels(index: pd.Index) -> list[str]:
    parts = (style.texts(index.get_level_values(level)) for level in range(index.nlevels))
    return [" / ".join(key) for key in zip(*parts, strict=True)]
