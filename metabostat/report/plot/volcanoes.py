"""Volcano plots, of any table of tests."""

from collections.abc import Mapping, Sequence
from functools import singledispatch

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from metabostat.core.errors import InputError
from metabostat.core.names import display_names
from metabostat.report.plot import style

FDR = 0.05
_FOLLOWS = "Follows the overall level"
_EFFECTS = {
    "log2_fold_change": "log₂ fold change",
    "slope": "Change per unit",
    "effect_size": "Effect size",
    "estimate": "Estimate",
    "vip": "VIP",
}


@singledispatch
def volcano(result: object, term: str | None = None, *, n_labels: int = 6, ax: Axes | None = None) -> Axes:
    """Each feature's p against its fold change; or against its effect size, where there are no fold changes.

    Args:
        result: From a workflow that tests features, or a table such as that of `univariate_tests` or `vip_test`.
        term: Which term, factor or contrast, if there are several. Left out, the first.
        n_labels: How many of the strongest hits are named.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_study(n_features=30)
        >>> tests = ms.univariate_tests(study, "group", "control")
        >>> ms.plot.volcano(tests).get_xlabel()
        'log₂ fold change, case over control'
    """
    raise InputError(f"A volcano plot needs a test of each feature, which a {type(result).__name__} does not hold.")


@volcano.register
def _of_table(result: pd.DataFrame, term: str | None = None, *, n_labels: int = 6, ax: Axes | None = None) -> Axes:
    if not is_test_table(result):
        raise InputError('A volcano plot needs the columns "p", "q" and an effect, as univariate_tests gives them.')
    if result.index.nlevels > 1:
        terms = result.index.droplevel(-1).unique()
        by_name = {term_name(each): each for each in terms}
        result = result.loc[by_name[style.choose("term", term, by_name)]]
    levels = result.attrs.get("levels", ())
    return volcano_of_tests(result, names_in(result), levels, FDR, n_labels=n_labels, ax=ax)


def names_in(table: pd.DataFrame) -> pd.Series:
    """What a reader calls each row's feature, by the table's own annotations."""
    return display_names(table.set_axis(table.index.astype(str))).set_axis(table.index)


def term_name(key: object) -> str:
    """The leading part of a row label that ends with the feature, as text."""
    return " / ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def is_test_table(table: pd.DataFrame) -> bool:
    """Whether a table has a p, a q and an effect in each row."""
    numbers = set(table.select_dtypes("number").columns)
    return {"p", "q"} <= numbers and bool(numbers & set(_EFFECTS)) and table.index.is_unique and len(table) > 0


def volcano_of_tests(
    tests: pd.DataFrame, names: pd.Series, levels: Sequence[str], fdr: float, *, n_labels: int, ax: Axes | None
) -> Axes:
    """The volcano plot of a table of tests between these groups, the reference first."""
    present = [name for name in _EFFECTS if name in tests]
    measure = next((name for name in present if tests[name].notna().any()), present[0])
    hits, x_label = tests["q"] < fdr, _EFFECTS[measure]
    if len(levels) == 2:
        reference, case = style.texts(levels)
        x_label += f", {case} over {reference}"
    if len(levels) and "higher_in" in tests:
        word = "Higher" if len(levels) == 2 else "Highest"
        labels = {level: f"{word} in {level}" for level in levels}
        marks = tests["higher_in"].map(labels).astype(object).fillna("No direction")
        colours = dict(zip(labels.values(), style.colours(len(levels)), strict=True)) | {"No direction": style.ink()}
    elif (tests[measure] < 0).any():
        marks, colours = (
            (tests[measure] > 0).map({False: "Falls", True: "Rises"}),
            {"Falls": style.colour(0), "Rises": style.colour(1)},
        )
    else:
        marks, colours = pd.Series(f"q < {fdr:g}", tests.index), {f"q < {fdr:g}": style.colour(0)}
    marks, title = marks.where(hits), f"{hits.sum()} of {tests['p'].count()} features with q < {fdr:g}"
    if "follows_overall_level" in tests:
        marks, colours = marks.mask(tests["follows_overall_level"].eq(True), _FOLLOWS), colours | {_FOLLOWS: style.GREY}
    return draw_volcano(
        tests[measure],
        tests["p"],
        marks,
        names,
        title=title,
        x_label=x_label,
        colours=colours,
        n_labels=n_labels,
        ax=ax,
    )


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
    reach = 1.05 * max(np.abs(ax.get_xlim()))
    ax.set(xlim=(-reach if (effect < 0).any() else 0, reach), ylim=(0, 1.1 * ax.get_ylim()[1]))
    style.name_points(ax, effect, height, height[marks.dropna().index].nlargest(n_labels).index, names)
    style.legend(ax, entries)
    return style.finish(ax, title, x_label, "−log₁₀ p")


def marked_points(
    ax: Axes, x: pd.Series, y: pd.Series, marks: pd.Series, colours: Mapping[str, str] | None, rest: str
) -> style.Entries:
    """Features as points, pale unless they have a mark. Returns the legend's entries."""
    marks, size = marks.reindex(x.index), 18 if len(x) < 2000 else 9
    if colours is None:
        kinds = marks.astype("category").cat.categories
        colours = dict(zip(kinds, style.colours(len(kinds)), strict=True))
    plain = marks.isna()
    entries = [(style.points(ax, x[plain], y[plain], style.PALE, size=size, are_features=True), rest)]
    for i, ((mark, colour), label) in enumerate(zip(colours.items(), style.texts(colours), strict=True)):
        if (rows := marks == mark).any():
            shape, larger = style.MARKERS[i % len(style.MARKERS)], 1.2 * size if rows.sum() > 100 else 26
            entries.append((style.points(ax, x[rows], y[rows], colour, shape, larger, are_features=True), label))
    return entries
