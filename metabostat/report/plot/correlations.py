"""Clustered heat maps of correlations."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from metabostat.core.errors import check_count
from metabostat.core.names import display_names
from metabostat.report.plot import style
from metabostat.report.plot.values import draw_clustered, ward_tree
from metabostat.workflows.correlation import Correlations
from metabostat.workflows.inspection import Inspection

_MOST_NAMED = 40


def correlation_map(result: Correlations | Inspection, *, n_features: int = 25, ax: Axes | None = None) -> Axes:
    """A heat map of the features' correlations, clustered by Ward's method.

    Args:
        result: From `correlate`, whose hits get a dot; or from `inspect`, whose whole sample of features is shown.
        n_features: How many features of each study are shown for `correlate`: those in its strongest pairs.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> result = ms.correlate(ms.datasets.simulate_study(n_features=30))
        >>> ms.plot.correlation_map(result, n_features=10).get_title()
        'Features of the strongest pairs'
    """
    style.require(result, Correlations, Inspection)
    check_count("n_features", n_features, 2)
    ax = style.axes(ax)
    if isinstance(result, Inspection):
        if result.structure is None:
            return style.nothing(ax, "Correlations of the features", "There are too few samples or features.")
        names = display_names(result.study.features)
        shown = draw_correlations(ax, result.structure.feature_correlations.rename(index=names, columns=names))
        return style.finish(ax, f"Correlations of {len(shown)} features")
    if not result.table["p"].count():
        return style.nothing(ax, "Correlations", "No pair of features has a correlation.")
    r, hits = _leading(result, n_features)
    shown = draw_correlations(ax, r)
    rows, columns = np.nonzero(hits.loc[shown.index, shown.columns].to_numpy())
    dots = style.points(ax, columns, rows, style.ink(), size=12, edgecolors="white", linewidths=0.4, alpha=1)
    style.legend(ax, [(dots, f"q < {result.settings['fdr']:g}")] if len(rows) else [])
    return style.finish(ax, "Features of the strongest pairs")


def _leading(result: Correlations, count: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """r and whether it is a hit, as grids of the features whose best pairs have the smallest p, under their names."""
    table, is_square = result.table, result.other is None
    best = [table["p"].groupby(level=level).min() for level in (0, 1)]
    if is_square:
        best = [pd.concat(best).groupby(level=0).min()] * 2
    rows, columns = (each.dropna().nsmallest(count).index for each in best)
    among = table[table.index.isin(rows, level=0) & table.index.isin(columns, level=1)]
    r, hits = (among[name].astype(float).unstack().reindex(index=rows, columns=columns) for name in ("r", "hit"))
    if is_square:
        r, hits = r.fillna(r.T).mask(np.eye(len(r), dtype=bool), 1.0), hits.fillna(hits.T)
    r, hits = (grid.rename(index=result.names[0], columns=result.names[1]) for grid in (r, hits))
    return r, hits == 1


def draw_correlations(ax: Axes, r: pd.DataFrame, *, name_columns: bool = True) -> pd.DataFrame:
    """Draw a grid of correlations, with names if they can be read. Returns it in the order in which it is shown."""
    tree = ward_tree(r)
    shown = r.iloc[tree["leaves"], ward_tree(r.T)["leaves"]]
    sizes = np.abs(r.to_numpy())
    reach = max(np.ceil(10 * np.nanmax(sizes, where=sizes < 1 - 1e-9, initial=0)) / 10, 0.1)
    ax.set_yticks([])
    if len(shown) <= _MOST_NAMED:
        style.name_rows(ax, style.texts(shown.index), range(len(shown)), pitch=1)
    draw_clustered(ax, shown, tree, reach, "r", ticks=[-reach, 0, reach])
    if name_columns and shown.shape[1] <= _MOST_NAMED:
        style.name_columns(ax, style.texts(shown.columns))
    return shown
