"""Names and numbers as a reader sees them, alike in the page, the figures and the Methods."""

from collections.abc import Iterable

import pandas as pd


def p_value(p: float) -> str:
    """A permutation p, or that there is none."""
    return "not tested" if pd.isna(p) else f"p = {p:.3g}"


def series(items: Iterable[str]) -> str:
    """Items as in a sentence: a, b and c."""
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last
