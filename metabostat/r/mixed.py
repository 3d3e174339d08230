"""lm and lmerTest for each feature of a table, in one call."""

from collections.abc import Mapping
from typing import Any

from metabostat.core.arrays import Array
from metabostat.r.calls import run_script


def fit_table(
    values: Array, matrix: Array, kept: Array, random: str, variables: Mapping[str, Any]
) -> list[dict[str, Array]]:
    """Fit each column of `values`.

    Args:
        values: Samples × features, with gaps as NaN.
        matrix: Samples × fixed columns.
        kept: Features × columns: those to use.
        random: lme4's random terms, or "" for `lm`. R evaluates it, so it must hold no text of a user's.
        variables: What those terms name: a matrix or a `pd.Categorical` each.

    Returns:
        For each feature its `warning`, and either its `error` or its `coefficients`, `unscaled`, `variance` and, in a
        mixed model, `slopes`.
    """
    return list(run_script("mixed.R", "fit_table", values, matrix, kept, random, dict(variables)).values())
