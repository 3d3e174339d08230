"""Figures of a designed experiment."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from metabostat.report.plot import style
from metabostat.report.plot.performance import null_histogram
from metabostat.workflows.design.result import DesignResult

_MOST_WRITTEN = 16
"""A heat map with more columns than this has no room for numbers."""


def confusion(
    result: DesignResult, factor: str | None = None, given: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """How each true level of a factor was predicted in held-out samples, in percent of its row.

    Args:
        result: From `analyse_design`.
        factor: Left out, the first.
        given: Another factor, for one matrix within each of its levels.
        ax: Where to draw.
    """
    style.require(result, DesignResult)
    factor = style.choose("factor", factor, result.confusion)
    table, rows = result.confusion[factor], "True level"
    title = f"{style.text(factor)}: {result.summary.loc[factor, 'accuracy']:.0%} right"
    if given is not None:
        given = style.choose("other factor", given, result.factors.columns.drop(factor))
        table, rows = result.conditional_confusion[factor, given], f"{style.text(given, 20)} / true level"
        title = f"{style.text(factor, 20)}, within {style.text(given, 20)}"
    ax = _heat_map(ax, 100 * table, 100, "{:.0f}")
    return style.finish(ax, title, "Predicted level (% of row)", rows)


def y_coding(result: DesignResult, *, ax: Axes | None = None) -> Axes:
    """The Y that the model was given: a row per cell of the design, and a block of columns per factor."""
    style.require(result, DesignResult)
    table = result.y_coding
    # The one column of an ordinal block has the block's name.
    names = [block if block == column else f"{block} / {column}" for block, column in table.columns]
    ax = _heat_map(ax, table.set_axis(names, axis=1), table.to_numpy().max(), "{:.2g}")
    blocks = table.columns.get_level_values(0)
    edges = np.flatnonzero([True, *(blocks[1:] != blocks[:-1]), True])
    ax.vlines(edges[1:-1], 0, len(table), color=style.INK, linewidth=1)
    if len(blocks) > _MOST_WRITTEN:  # there is room to name only the blocks
        style.category_ticks(ax, (edges[1:] + edges[:-1]) / 2, style.texts(blocks.unique(), 28), room=0)
    cells = style.text(" / ".join(result.factors), 40)
    return style.finish(ax, f"Y coding ({result.settings['coding']})", y=cells)


def _heat_map(ax: Axes | None, table: pd.DataFrame, top: float, number: str) -> Axes:
    n_rows, n_columns = table.shape
    ax = style.axes(ax, float(np.clip(1.4 + 0.16 * n_rows + (n_columns > _MOST_WRITTEN), style.HEIGHT, 12)))
    values = table.to_numpy(dtype=float)
    ax.pcolormesh(
        np.ma.masked_invalid(values),
        cmap="Blues",
        edgecolors="face",
        linewidth=0.3,
        vmin=min(0, np.nanmin(values)),
        vmax=top,
    )
    if n_columns <= _MOST_WRITTEN and n_rows <= 4 * _MOST_WRITTEN:
        size = 9 if max(table.shape) < 10 else 7
        for (row, column), value in np.ndenumerate(values):
            if np.isfinite(value) and (value or values.size < 100):
                ink = "white" if value > 0.6 * top else style.INK
                label = ax.text(column + 0.5, row + 0.5, number.format(value), ha="center", va="center")
                label.set(fontsize=size, color=ink, in_layout=False)
    style.category_ticks(ax, np.arange(n_columns) + 0.5, _labels(table.columns), room=48)
    ax.set_yticks(np.arange(n_rows) + 0.5, _labels(table.index), fontsize=min(8.5, 600 / n_rows))
    ax.set_ylim(n_rows, 0)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax


def _labels(index: pd.Index) -> list[str]:
    limit = min(24, max(36 // index.nlevels, 10))
    parts = (style.texts(index.get_level_values(level), limit) for level in range(index.nlevels))
    return [" / ".join(key) for key in zip(*parts, strict=True)]


def vip(result: DesignResult, factor: str | None = None, *, n_features: int = 15, ax: Axes | None = None) -> Axes:
    """The features of highest VIP for one factor: the largest VIP among its block of Y."""
    style.require(result, DesignResult)
    factor = style.choose("factor", factor, result.vip.columns)
    ax = style.axes(ax, max(style.HEIGHT, 0.2 * n_features + 0.9))
    style.ranked_bars(ax, result.vip[factor].nlargest(n_features), style.BLUE)
    ax.axvline(1, **style.GUIDE).set(color=style.INK, zorder=3)
    return style.finish(ax, f"VIP for {style.text(factor, 22)}", "VIP")


def factor_null(result: DesignResult, factor: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A factor's held-out accuracy with its levels shuffled within the other factors, and with its real levels."""
    style.require(result, DesignResult)
    factor = style.choose("factor", factor, result.summary.index)
    row, null = result.summary.loc[factor], result.null[factor].to_numpy(dtype=float)
    ax = null_histogram(style.axes(ax), null, row["accuracy_tested"], row["p"], style.text(factor), "Held-out accuracy")
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return ax


def asca_scores(result: DesignResult, factor: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The samples on the components of one factor's ASCA effect, with the residuals added."""
    style.require(result, DesignResult)
    factor, ax, asca = style.choose("factor", factor, result.factors.columns), style.axes(ax), result.asca
    title, levels = f"ASCA, {style.text(factor, 20)}", result.factors[factor]
    if factor not in asca.scores_ or asca.scores_[factor].empty:
        return style.nothing(ax, title, "This effect cannot be estimated.")
    scores = asca.scores_[factor]
    labels = [f"Component {i} ({share:.0%} of the effect)" for i, share in enumerate(asca.explained_[factor], start=1)]
    if scores.shape[1] > 1:
        y = scores.iloc[:, 1]
    else:
        y = levels.cat.codes[scores.index] + style.jitter(len(scores), 0.5)
        ax.set_yticks([])
        labels = [labels[0], ""]
    style.legend(ax, style.points_by_level(ax, scores.iloc[:, 0], y, levels))
    return style.finish(ax, f"{title}: {asca.table_.loc[factor, 'share']:.0%} of the variation", *labels[:2])
