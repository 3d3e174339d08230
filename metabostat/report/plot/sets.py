"""The figures of an enrichment."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from metabostat.core.errors import InputError, check_count
from metabostat.report.plot import style
from metabostat.workflows.enrichment.result import DOWN, MIXED, UP, Enrichment

_COLOURS = {UP: 1, DOWN: 0, MIXED: 3}
_MOST_MEMBERS = 30


def enrichment(result: pd.DataFrame, term: str | None = None, *, n_sets: int = 15, ax: Axes | None = None) -> Axes:
    """The sets with the smallest q, by direction. It takes the table of `enrich`, or some rows of it.

    Args:
        result: The table.
        term: One of its terms; left out, that of the best set.
        n_sets: How many sets to show.
        ax: The axes to draw on.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> table = ms.enrich(ms.fit_features(ms.datasets.simulate_ions(), "group"), "pathway")
        >>> ms.plot.enrichment(table).get_yticklabels()[0].get_text()
        'pathway 1 (10)'
    """
    if not isinstance(result, pd.DataFrame) or not {"direction", "higher_in", "n_compounds", "p", "q"} <= set(result):
        raise InputError(f"This figure shows the table of enrich, not a {type(result).__name__} without its columns.")
    check_count("n_sets", n_sets, 1)
    rows, title = result.dropna(subset="p").sort_values("p", kind="stable"), "Sets"
    if rows.empty:
        return style.nothing(style.axes(ax), title, "No set was tested.")
    if rows.index.nlevels > 1:
        term = style.choose("term", term, rows.index.unique("term"))
        rows, title = rows.xs(term), f"Sets: {style.text(term)}"
    rows, fdr = rows.head(n_sets), result.settings["fdr"] if isinstance(result, Enrichment) else 0.05
    kinds = rows["direction"].where(rows["direction"].isin(_COLOURS), "").where(rows["q"] < fdr)
    words = _legend_words(rows, kinds, fdr)
    colours = {
        word: style.PALE if pd.isna(kind) else style.colour(_COLOURS.get(kind, 2))
        for word, kind in zip(words, kinds, strict=True)
    }
    ax, names = style.axes(ax), [f"{name} ({count})" for name, count in rows["n_compounds"].items()]
    bars = style.ranked_bars(ax, -np.log10(rows["q"]).set_axis(names), [colours[word] for word in words])
    paper = {"facecolor": ax.get_facecolor(), "linewidth": 0, "pad": 0.8}
    ax.bar_label(bars, [f"q = {q:.2g}" for q in rows["q"]], padding=3, bbox=paper)
    ax.axvline(-np.log10(fdr), **style.GUIDE)
    ax.set_xlim(0, 1.3 * max(ax.get_xlim()[1], -np.log10(fdr)))
    style.swatches(ax, colours, colours.values())
    return style.finish(ax, title, "−log₁₀ q")


def _legend_words(rows: pd.DataFrame, kinds: pd.Series, fdr: float) -> list[str]:
    plain = {UP: "Rising", DOWN: "Falling", MIXED: "Both directions", "": "Differs between levels"}
    return [
        f"Higher in {style.text(level)}" if kind in (UP, DOWN) and level else plain.get(kind, f"q ≥ {fdr:g}")
        for kind, level in zip(kinds, rows["higher_in"], strict=True)
    ]


def set_members(
    result: Enrichment, name: str | None = None, term: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """The score of each compound in one set, with the leading ones in colour.

    Args:
        result: The table of `enrich`, whole.
        name: The set; left out, the best.
        term: One of its terms; left out, that in which the set stands out most.
        ax: The axes to draw on.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> table = ms.enrich(ms.fit_features(ms.datasets.simulate_ions(), "group"), "pathway")
        >>> len(ms.plot.set_members(table, "pathway 1").patches)
        10
    """
    style.require(result, Enrichment)
    tested = result.dropna(subset="p").reset_index()
    if tested.empty:
        return style.nothing(style.axes(ax), "Members", "No set was tested.")
    if "term" not in tested:
        tested["term"] = next(iter(result.contrasts))
    if term is not None:
        tested = tested[tested["term"] == style.choose("term", term, tested["term"].unique())]
    best = tested[tested["set"] == style.choose("tested set", name, tested["set"].unique())].iloc[0]
    members = result.members[(result.members["term"] == best["term"]) & (result.members["set"] == best["set"])]
    ax, shown = style.axes(ax), members.head(_MOST_MEMBERS)
    style.ranked_bars(ax, shown.set_index("name")["score"], np.where(shown["leading"], style.colour(2), style.PALE))
    ax.axvline(0, color=style.ink(), linewidth=0.8)
    style.swatches(ax, ["Leading", "Other members"], [style.colour(2), style.PALE])
    count = f", first {len(shown)} of {len(members)}" if len(shown) < len(members) else ""
    title = f"{style.text(best['set'])}: q = {best['q']:.2g}"
    return style.finish(ax, title, f"Score for {style.text(best['term'])}{count}")
