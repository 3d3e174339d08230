"""Figures of the measured values, one feature's or the leading ones', and the heat maps that others draw too."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cbook import boxplot_stats
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba_array

from metabostat.core.errors import check_count
from metabostat.core.sheet import as_names
from metabostat.core.study import Study
from metabostat.models.structure import ward_order, ward_tree
from metabostat.report.plot import style
from metabostat.report.profiles import Profiles, profiles_of

_REACH = 2.5
"""The heat map's colours end this many standard deviations from a feature's mean."""
MOST_WRITTEN = 16
"""A grid with more columns than this has no room for numbers."""
_MOST_NAMED_ROWS = 64


def box_plot(result: object, feature: str | None = None, factor: str | None = None, *, ax: Axes | None = None) -> Axes:
    """One feature's observed values: by group, by cell of a design, or against a quantity.

    Args:
        result: From a workflow such as `compare_methods`; or a Study, whose values are drawn as they stand.
        feature: Its compound name or its ID. Left out, the best supported marker.
        factor: A Study's column. For a design, the factor that colours the boxes; the others group them.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_study(n_features=30)
        >>> result = ms.compare_methods(study, "group", arms=["opls_uv"], n_permutations=0, n_repeats=1)
        >>> ms.plot.box_plot(result, result.markers.index[0]).get_xlabel()
        'group'
    """
    profiles = profiles_of(result, factor)
    feature = style.choose_feature(feature, profiles.values.columns, profiles.features)
    ax = style.axes(ax)
    values, title = profiles.values[feature], style.text(profiles.names[feature])
    if profiles.remarks is not None and feature in profiles.remarks:
        title += f" ({style.text(profiles.remarks[feature])})"
    if not (values.notna() & profiles.outcome.notna()).any():
        return style.nothing(ax, title, "This feature has no observed value.")
    if profiles.is_quantity:
        style.points(ax, profiles.outcome, values, style.colour(0), size=14)
        x = style.text(profiles.outcome.name or "")
    else:
        x = _boxes(ax, values, profiles.outcome, profiles.clusters)
    if profiles.scale == "raw" and values.min() > 0:
        style.log_axis(ax, "y", values.max() / values.min())
    return style.finish(ax, title, x, style.intensity_label(profiles.scale), coloured_by=profiles.outcome.name)


def _boxes(ax: Axes, values: pd.Series, levels: pd.Series, others: pd.DataFrame) -> str:
    """A box per level, in a cluster for each combination of the other factors. Returns the label of the x axis."""
    names = levels.cat.categories
    palette, stride = np.array(style.colours(len(names), ordered=bool(levels.cat.ordered))), len(names) + 1
    codes = pd.DataFrame(
        {position: column.cat.codes for position, (_, column) in enumerate(others.items())}, values.index
    )
    keys, cluster = np.unique(codes.assign(all=0).to_numpy(), axis=0, return_inverse=True)
    shown = (values.notna() & levels.notna() & (codes >= 0).all(axis=1)).to_numpy()
    values, at = values[shown], (cluster * stride + levels.cat.codes.to_numpy())[shown]
    _draw_boxes(ax, values, at, palette[np.unique(at) % stride])
    spread = style.jitter(len(values), 0.45)[values.groupby(at).cumcount()]
    size = 12 if len(keys) * len(names) < 9 and len(values) < 500 else 5
    style.points(ax, at + spread, values, palette[at % stride], size=size, alpha=1, zorder=3)
    ax.set_xlim(-0.8, len(keys) * stride - 1.2)
    if not others.shape[1]:
        style.category_ticks(ax, range(len(names)), style.texts(names))
        return style.text(levels.name or "")
    starts = np.arange(len(keys)) * stride
    bands = [(start - 1, stride) for start in starts[1::2]]
    ax.broken_barh(bands, (0, 1), transform=ax.get_xaxis_transform(), color=(style.PALE, 0.2), linewidth=0, zorder=0)
    short = [style.texts(column.cat.categories) for _, column in others.items()]
    ticks = [" / ".join(labels[code] for labels, code in zip(short, key[:-1], strict=True)) for key in keys]
    style.category_ticks(ax, starts + (len(names) - 1) / 2, ticks)
    style.swatches(ax, style.texts(names), palette)
    return style.text(" / ".join(map(str, others)))


def _draw_boxes(ax: Axes, values: pd.Series, at: np.ndarray, colours: np.ndarray) -> None:
    """Tukey's boxes as three collections, since `Axes.boxplot` takes seconds for the cells of a large design."""
    x = np.unique(at)
    boxes = pd.DataFrame(boxplot_stats([values.to_numpy()[at == place] for place in x]))
    lower, upper = boxes["q1"], boxes["q3"]
    corners = np.stack([np.add.outer(x, [-0.35, 0.35, 0.35, -0.35]), np.c_[lower, lower, upper, upper]], axis=-1)
    ax.add_collection(PolyCollection([*corners], facecolors=to_rgba_array(colours, 0.35), edgecolors=colours, lw=0.8))
    ax.hlines(boxes["med"], x - 0.35, x + 0.35, color=style.ink(), linewidth=1, zorder=4)
    ax.vlines([*x, *x], [*boxes["whislo"], *upper], [*lower, *boxes["whishi"]], color=style.ink(), linewidth=0.7)


def heat_map(
    result: object,
    factor: str | None = None,
    *,
    n_features: int = 25,
    features: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The leading features in every sample, each standardised, with gaps in grey.

    Features are clustered by Ward's method. Samples are clustered within their groups, or ordered by the quantity:
    features that were chosen for separating the groups would cluster the samples by group even in noise.

    Args:
        result: From a workflow such as `compare_methods`; or a Study, whose most variable features lead.
        factor: A Study's column that groups the samples. For a design, the factor that also ranks the features.
        n_features: How many of the leading features are shown.
        features: The compound names or IDs to show in their place.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_study(n_features=30)
        >>> result = ms.compare_methods(study, "group", arms=["opls_uv"], n_permutations=0, n_repeats=1)
        >>> ms.plot.heat_map(result, n_features=10).get_title()
        'The 10 leading features'
    """
    check_count("n_features", n_features, 1)
    profiles = profiles_of(result, factor)
    ranked, which = profiles.values.columns, "most variable" if isinstance(result, Study) else "leading"
    shown = ranked[:n_features]
    if features is not None:
        shown = pd.Index([style.choose_feature(name, ranked, profiles.features) for name in as_names(features)])
        which = "chosen"
    values = profiles.values[shown.unique()][profiles.outcome.notna()]
    ax = style.axes(ax)
    if values.empty:
        return style.nothing(ax, "Heat map", "There is no feature to show.")
    if profiles.scale == "raw":
        values = pd.DataFrame(np.log(values.where(values > 0)))
    scores = (values - values.mean()) / values.std()
    tree = ward_tree(scores.T)
    table = scores.loc[_sample_order(scores, profiles)].iloc[:, tree["leaves"]].T
    style.name_rows(ax, style.texts(profiles.names[table.index]), range(len(table)), pitch=1)
    draw_clustered(ax, table, tree, _REACH, "SD", ticks=[-2, 0, 2])
    draw_outcome(ax, profiles.outcome[table.columns], len(table))
    return style.finish(ax, f"The {len(table)} {which} features", coloured_by=profiles.outcome.name)


def draw_clustered(
    ax: Axes, table: pd.DataFrame, tree: dict[str, list], reach: float, unit: str, ticks: Sequence[float]
) -> None:
    """The cells of a heat map from −`reach` to `reach`, the dendrogram of its rows, and its colour bar."""
    shades = colormaps["RdBu_r"].with_extremes(bad=style.GREY)
    image = ax.imshow(table, cmap=shades, vmin=-reach, vmax=reach, aspect="auto", interpolation="none")
    ax.set_xticks([])
    ax.spines[:].set_visible(False)
    _draw_tree(ax, tree, table.shape[1])
    bar = ax.figure.colorbar(image, ax.inset_axes((1.02, 0.3, 0.03, 0.4)), ticks=ticks)
    bar.ax.set_title(unit, loc="left", y=1, fontsize="medium", fontweight="normal")


def _sample_order(scores: pd.DataFrame, profiles: Profiles) -> pd.Index:
    outcome = profiles.outcome[scores.index]
    if profiles.is_quantity:
        return outcome.sort_values(kind="stable").index
    cells = scores.groupby([outcome, *(column for _, column in profiles.clusters.items())], observed=True)
    return pd.Index([sample for _, part in cells for sample in part.index[ward_order(part)]])


def _draw_tree(ax: Axes, tree: dict[str, list], n_samples: int) -> None:
    """The dendrogram, to the right of the map. scipy puts its leaves at 5, 15 and so on."""
    reach = 0.1 * n_samples
    across = n_samples - 0.5 + reach * np.divide(tree["dcoord"], np.max(tree["dcoord"], initial=1e-9))
    down = (np.array(tree["icoord"]) - 5) / 10
    ax.add_collection(LineCollection(list(np.stack([across, down], axis=-1)), colors=style.GREY, linewidths=0.6))
    ax.set_xlim(-0.5, n_samples - 0.5 + 1.05 * reach)


def draw_outcome(ax: Axes, outcome: pd.Series, n_rows: int, *, edges: bool = True) -> None:
    """A strip under the map with each sample's group or quantity, its legend, and any lines between the groups."""
    if outcome.dtype == "category":
        palette = to_rgba_array(style.colours(len(outcome.cat.categories), ordered=bool(outcome.cat.ordered)))
        strip = palette[outcome.cat.codes]
        style.swatches(ax, style.texts(outcome.cat.categories), palette)
        changes = np.flatnonzero(np.diff(outcome.cat.codes)) + 0.5
        ax.vlines(changes if edges else [], -0.5, n_rows - 0.5, color=style.ink(), linewidth=0.8)
    else:
        ends, shades = (outcome.min(), outcome.max()), style.colour_scale()
        strip = shades((outcome.to_numpy() - ends[0]) / (ends[1] - ends[0] or 1))
        style.swatches(ax, [f"{end:.3g}" for end in ends], shades([0.0, 1.0]))
    top, bottom, limits = 1.01 * n_rows - 0.5, 1.04 * n_rows - 0.5, ax.get_xlim()
    ax.imshow(strip[None], extent=(-0.5, len(strip) - 0.5, bottom, top), aspect="auto", interpolation="none")
    ax.set(xlim=limits, ylim=(bottom, -0.5))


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
