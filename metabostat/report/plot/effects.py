"""Figures of each feature's effect in one term: the volcano plot, and the leading changes with their intervals."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from metabostat.core.errors import check_count
from metabostat.report.evidence import Evidence, evidence_for
from metabostat.report.plot import style
from metabostat.report.wording import FOLLOWS_LEVEL, natural_order

_SMALLEST_P = 1e-300


def volcano(result: object, term: str | None = None, *, n_labels: int = 6, ax: Axes | None = None) -> Axes:
    """Each feature's p against its fold change; or against its effect size, where there are no fold changes.

    Args:
        result: From a workflow that tests features; or any table with `p`, `q` and one of `log2_fold_change`,
            `slope`, `ratio`, `effect_size` and `estimate`.
        term: Which term, factor, coefficient or contrast, if there are several. Left out, the first.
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
    evidence, ax = evidence_for(result, term), style.axes(ax)
    rows = evidence.rows
    title = f"{len(evidence.hits)} of {len(rows)} features with q < {evidence.fdr:g}"
    if evidence.term and not evidence.levels:
        title = f"{style.text(evidence.term)}: {title}"
    if rows["estimate"].isna().all():
        return style.nothing(ax, title, "No feature has an estimate.")
    effect = np.log2(rows["estimate"]) if evidence.is_ratio else rows["estimate"]
    height = -np.log10(rows["p"].clip(lower=_SMALLEST_P))
    entries = marked_points(ax, effect, height, *_marks(evidence), "No evidence")
    ax.axvline(0, **style.GUIDE)
    reach = 1.05 * max(np.abs(ax.get_xlim()))
    ax.set(xlim=(-reach if (effect < 0).any() else 0, reach), ylim=(0, 1.1 * ax.get_ylim()[1]))
    style.name_points(ax, effect, height, evidence.hits[:n_labels], evidence.names)
    style.legend(ax, entries)
    return style.finish(ax, title, style.text(evidence.label) + (", log₂" if evidence.is_ratio else ""), "−log₁₀ p")


def _marks(evidence: Evidence) -> tuple[pd.Series, dict[str, str]]:
    """The legend's words for each hit, and the colour that goes with those words."""
    rows = evidence.rows
    rises = rows["estimate"] > (1 if evidence.is_ratio else 0)
    if evidence.levels and rows["higher_in"].notna().any():
        words = {level: f"{evidence.higher} {level}" for level in natural_order(evidence.levels)}
        marks = rows["higher_in"].map(words).astype(object).fillna("No direction")
        colours = dict(zip(words.values(), style.colours(len(words)), strict=True)) | {"No direction": style.ink()}
    elif evidence.has_intervals or not rises.all():
        marks, colours = (
            rises.map({False: "Falls", True: "Rises"}),
            {"Falls": style.colour(0), "Rises": style.colour(1)},
        )
    else:
        marks, colours = pd.Series("Hit", rows.index), {"Hit": style.colour(0)}
    marks = marks.mask(rows["follows_overall_level"], FOLLOWS_LEVEL).where(rows["hit"])
    return marks, colours | {FOLLOWS_LEVEL: style.GREY}


def marked_points(
    ax: Axes, x: pd.Series, y: pd.Series, marks: pd.Series, colours: Mapping[str, str] | None, rest: str
) -> style.Entries:
    """Features as points, pale unless they have a mark. Returns the legend's entries."""
    marks, size, entries = marks.reindex(x.index), 18 if len(x) < 2000 else 9, []
    if colours is None:
        kinds = marks.astype("category").cat.categories
        colours = dict(zip(kinds, style.colours(len(kinds)), strict=True))
    if (plain := marks.isna()).any():
        entries.append((style.points(ax, x[plain], y[plain], style.PALE, size=size, are_features=True), rest))
    for i, (mark, colour) in enumerate(colours.items()):
        if (rows := marks == mark).any():
            shape, larger = style.MARKERS[i % len(style.MARKERS)], 1.2 * size if rows.sum() > 100 else 26
            drawn = style.points(ax, x[rows], y[rows], colour, shape, larger, are_features=True)
            entries.append((drawn, style.text(mark)))
    return entries


def changes(result: object, term: str | None = None, *, n_features: int = 15, ax: Axes | None = None) -> Axes:
    """The fold changes, or slopes, of the best supported features, with their 95% intervals.

    Args:
        result: From `compare_methods` with two groups or a quantity, `fit_features`, or `univariate_tests`.
        term: Which term, if there are several. Left out, the first.
        n_features: How many are shown.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> tests = ms.univariate_tests(ms.datasets.simulate_study(n_features=30), "group")
        >>> ms.plot.changes(tests).get_title()
        'Changes, with 95% intervals'
    """
    check_count("n_features", n_features, 1)
    evidence, ax = evidence_for(result, term), style.axes(ax)
    if not evidence.has_intervals:
        return style.nothing(ax, "Changes", "Fold changes need two groups and a known intensity scale.")
    rows = evidence.rows.dropna(subset="estimate").head(n_features).sort_values("estimate", ascending=False)
    ends = rows[["low", "estimate", "high"]].to_numpy()
    ends = np.log2(ends) if evidence.is_ratio else ends
    reach = 1.08 * np.abs(ends[np.isfinite(ends)]).max(initial=0) or 1
    low, middle, high = ends.clip(-reach, reach).T  # an open interval runs to the edge
    marks, colours = _marks(evidence)
    shades = [colours.get(mark, style.PALE) for mark in marks[rows.index]]
    ax.hlines(range(len(rows)), low, high, colors=shades)
    style.points(ax, pd.Series(middle, rows.index), range(len(rows)), shades, size=26, alpha=1, are_features=True)
    ax.axvline(0, **style.GUIDE)
    style.name_rows(ax, style.texts(evidence.names.get(name, name) for name in rows.index))
    ax.set_xlim(-reach, reach)
    x_label = style.text(evidence.label) + (", log₂" if evidence.is_ratio else "")
    return style.finish(ax, "Changes, with 95% intervals", x_label)
