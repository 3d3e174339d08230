"""Names and numbers as a reader sees them, alike in the page, the figures and the Methods."""

from collections.abc import Iterable

import pandas as pd

_METHODS = {
    "opls_pareto": "OPLS-DA, Pareto",
    "opls_uv": "OPLS-DA, UV",
    "fdr_opls_pareto": "FDR + OPLS-DA, Pareto",
    "fdr_opls_uv": "FDR + OPLS-DA, UV",
    "lasso": "LASSO",
    "vip_q": "Tested VIP",
    "stability": "Stability selection",
    "sparse_plsda": "Sparse PLS-DA",
}


def method_name(arm: str) -> str:
    """An arm of the comparison, in words. A user's own keeps its name."""
    return _METHODS.get(arm, arm)


def p_value(p: float) -> str:
    """A permutation p, or that there is none."""
    return "not tested" if pd.isna(p) else f"p = {p:.3g}"


def series(items: Iterable[str]) -> str:
    """Items as in a sentence: a, b and c."""
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last
