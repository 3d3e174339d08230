"""Figures of what structures a table: its components, the sheet's columns, and its correlations."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from metabostat.core.errors import check_count
from metabostat.core.names import display_names
from metabostat.core.study import Study
from metabostat.models.structure import Structure
from metabostat.report.plot import style
from metabostat.report.plot.matrices import draw_matrix
from metabostat.report.plot.values import draw_clustered, draw_outcome, ward_tree
from metabostat.report.profiles import sheet_column
from metabostat.workflows.correlation import Correlations
from metabostat.workflows.inspection import Inspection, inspect

_TOO_SMALL = "There are too few samples or features for a PCA."
_MOST_COLUMNS = 15
_MOST_LEVELS = 12
_MOST_NAMED = 40


def _inspected(result: Inspection | Study) -> tuple[Study, Structure | None]:
    style.require(result, Inspection, Study)
    result = inspect(result) if isinstance(result, Study) else result
    return result.study, result.structure


def _with_columns(result: Inspection | Study) -> Structure | str:
    """A structure that relates the components to columns of the sheet, or the reason why there is none."""
    if (structure := _inspected(result)[1]) is None:
        return _TOO_SMALL
    return "The sample sheet has no factor or quantity." if structure.variance.empty else structure


def scree(result: Inspection | Study, *, ax: Axes | None = None) -> Axes:
    """The share of variance of each of the first ten principal components.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> ms.plot.scree(ms.inspect(ms.datasets.simulate_study(n_features=30))).get_title()
        'Scree plot'
    """
    structure, ax, title = _inspected(result)[1], style.axes(ax), "Scree plot"
    if structure is None:
        return style.nothing(ax, title, _TOO_SMALL)
    numbers = np.arange(len(structure.explained)) + 1
    ax.bar(numbers, structure.explained, color=style.colour(0))
    ax.set_xticks(numbers)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return style.finish(ax, title, "Principal component", "Share of variance")


def variance_shares(result: Inspection | Study, *, ax: Axes | None = None) -> Axes:
    """The share of the table's variance that each of the leading columns of the sample sheet explains alone.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> ms.plot.variance_shares(ms.inspect(ms.datasets.simulate_study(n_features=30))).get_xlabel()
        'Share of variance'
    """
    structure, ax, title = _with_columns(result), style.axes(ax), "Variance explained by each column"
    if isinstance(structure, str):
        return style.nothing(ax, title, structure)
    shares = structure.variance["share"].head(_MOST_COLUMNS)
    ax.bar_label(style.ranked_bars(ax, shares, style.colour(0)), fmt="{:.1%}", padding=2)
    ax.set_xlim(0, 1.2 * max(shares.max(), 0.01))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return style.finish(ax, title, "Share of variance")


def component_associations(result: Inspection | Study, *, ax: Axes | None = None) -> Axes:
    """The percentage of each component that each of the leading columns explains, where q < 0.05.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> ms.plot.component_associations(ms.inspect(ms.datasets.simulate_study(n_features=30))).get_xlabel()
        'Principal component'
    """
    structure, ax, title = _with_columns(result), style.axes(ax), "Components against columns (%)"
    if isinstance(structure, str):
        return style.nothing(ax, title, structure)
    found = structure.associations
    grid = (100 * found["share"].where(found["q"] < 0.05)).unstack()
    grid = grid.loc[structure.variance.index[:_MOST_COLUMNS], structure.explained.index]
    if grid.isna().all(axis=None):
        return style.nothing(ax, title, "No component goes with a column at q < 0.05.")
    draw_matrix(ax, grid.set_axis(range(1, grid.shape[1] + 1), axis=1), 100, "{:.0f}")
    return style.finish(ax, title, "Principal component")


def sample_map(result: Inspection | Study, colour_by: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A heat map of the correlations among at most 200 samples, clustered by Ward's method without their labels.

    Args:
        result: From `inspect`; or a Study, which is inspected.
        colour_by: The sample-sheet column of the strip under the map. Left out, the one that explains most.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> ms.plot.sample_map(ms.inspect(ms.datasets.simulate_study(n_features=30)), "group").get_title()
        'Correlations of 60 samples'
    """
    (study, structure), ax = _inspected(result), style.axes(ax)
    if structure is None:
        return style.nothing(ax, "Correlations of the samples", _TOO_SMALL)
    shown = _draw_correlations(ax, structure.sample_correlations, name_columns=False)
    if names := colourable(study, structure.variance.index) if colour_by is None else [colour_by]:
        draw_outcome(ax, sheet_column(study, names[0], shown.columns), len(shown), edges=False)
    return style.finish(ax, f"Correlations of {len(shown)} samples")


def colourable(study: Study, names: pd.Index) -> list[str]:
    """Those of these names that are columns of the sheet with numbers, or with few enough levels for a legend."""
    columns = study.samples[names.intersection(study.samples.columns, sort=False)].items()
    return [str(name) for name, column in columns if column.dtype.kind in "fiu" or column.nunique() <= _MOST_LEVELS]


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
        shown = _draw_correlations(ax, result.structure.feature_correlations.rename(index=names, columns=names))
        return style.finish(ax, f"Correlations of {len(shown)} features")
    if not result.table["p"].count():
        return style.nothing(ax, "Correlations", "No pair of features has a correlation.")
    r, hits = _leading(result, n_features)
    shown = _draw_correlations(ax, r)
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


def _draw_correlations(ax: Axes, r: pd.DataFrame, *, name_columns: bool = True) -> pd.DataFrame:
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
