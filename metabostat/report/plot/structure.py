"""Figures of what structures a table: its components, the sheet's columns, and the likeness of its samples."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from metabostat.core.study import Study
from metabostat.models.structure import Structure
from metabostat.report.plot import style
from metabostat.report.plot.correlations import draw_correlations
from metabostat.report.plot.matrices import draw_matrix
from metabostat.report.plot.values import draw_outcome
from metabostat.report.profiles import sheet_column
from metabostat.workflows.inspection import Inspection, inspect

_TOO_SMALL = "There are too few samples or features for a PCA."
_NO_COLUMN = "The sample sheet has no factor or quantity."
_MOST_COLUMNS = 15
_MOST_LEVELS = 12


def _inspected(result: Inspection | Study) -> tuple[Study, Structure | None]:
    style.require(result, Inspection, Study)
    result = inspect(result) if isinstance(result, Study) else result
    return result.study, result.structure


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
    structure, ax, title = _inspected(result)[1], style.axes(ax), "Variance explained by each column"
    if structure is None or structure.variance.empty:
        return style.nothing(ax, title, _TOO_SMALL if structure is None else _NO_COLUMN)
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
    structure, ax, title = _inspected(result)[1], style.axes(ax), "Components against columns (%)"
    if structure is None or structure.variance.empty:
        return style.nothing(ax, title, _TOO_SMALL if structure is None else _NO_COLUMN)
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
    shown = draw_correlations(ax, structure.sample_correlations, name_columns=False)
    if names := colourable(study, structure.variance.index) if colour_by is None else [colour_by]:
        draw_outcome(ax, sheet_column(study, names[0], shown.columns), len(shown), edges=False)
    return style.finish(ax, f"Correlations of {len(shown)} samples")


def colourable(study: Study, names: pd.Index) -> list[str]:
    """Those of these names that are columns of the sheet with numbers, or with few enough levels for a legend."""
    columns = study.samples[names.intersection(study.samples.columns, sort=False)].items()
    return [str(name) for name, column in columns if column.dtype.kind in "fiu" or column.nunique() <= _MOST_LEVELS]
