"""Names and numbers as a reader sees them, alike in the page, the figures and the Methods."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from metabostat.core.sheet import level_text

FOLLOWS_LEVEL = "Follows the overall level"
_TITLES = {
    "arm": "Method",
    "auc": "AUC",
    "c_index": "C-index",
    "f": "F",
    "follows_overall_level": FOLLOWS_LEVEL,
    "high": "to",
    "i2": "I², %",
    "low": "95% from",
    "n_components": "Components",
    "n_compounds": "Compounds",
    "n_hits": "Hits",
    "n_selected": "Selected",
    "n_tested": "Features tested",
    "p_adjusted": "Adjusted p",
    "p_holm": "Adjusted p",
    "q2": "Q²",
    "r2x": "R²X",
    "r2y": "R²Y",
    "rmse": "RMSE",
    "tau2": "τ²",
    "vip": "VIP",
}
_SYMBOLS = ("p", "q", "r", "df")


def titled(table: pd.DataFrame, rows: str | None = None, /, **own: str) -> pd.DataFrame:
    """One of our tables under the titles that a reader sees. `rows` is that of its row labels.

    A column has its `own` title, or the usual one, or else its name in words.
    """
    words = {name: str(name).replace("_", " ").capitalize() for name in table.columns if name not in _SYMBOLS}
    return table.rename(columns=words | _TITLES | own).rename_axis(index=rows or table.index.names)


def p_value(p: float) -> str:
    """A permutation p, or that there is none."""
    return "not tested" if pd.isna(p) else f"p = {p:.3g}"


def cell(value: object, spec: str | None = None) -> str:
    """A value as a table of the page shows it. Without a format, a number has three significant digits."""
    if isinstance(value, float):
        usual = ".0f" if 1000 <= abs(value) < 1e6 else ".3g"
        return format(value, f"z{spec or usual}").replace("inf", "∞") if value == value else ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return "" if value is None or value is pd.NA or value is pd.NaT else str(value)


def natural_order(levels: Sequence[object] | pd.Index) -> list:
    """Levels by the number in each, as in "day 2" and "day 14", if each has its own and they were sorted as text.

    Any other order was chosen, and stays; so does that of two groups, whose first is the reference.
    """
    words = [str(level) for level in levels]
    numbers = pd.to_numeric(pd.Series(words, dtype=str).str.extract(r"((?<!\w)-?[\d.]+|[\d.]+)")[0], "coerce")
    if len(words) < 3 or words not in (sorted(words), sorted(words, key=str.lower)):
        return list(levels)
    if numbers.dropna().duplicated().any() or numbers.isna().sum() > 1:
        return list(levels)
    return [levels[position] for position in numbers.sort_values(na_position="first").index]


def as_levels(column: pd.Series) -> pd.Series:
    """A column as categories in their natural order, written as people write them."""
    levels = column.astype("category")
    if not levels.cat.ordered:
        levels = levels.cat.reorder_categories(natural_order(levels.cat.categories))
    return levels.cat.rename_categories(level_text) if levels.cat.categories.dtype.kind == "f" else levels
