"""The ledger: one row for each feature or sample that was dropped, with the rule and the value."""

from typing import Any

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError

_TYPES = {"kind": str, "name": str, "rule": str, "value": float, "limit": float}
_EMPTY = pd.DataFrame(columns=list(_TYPES)).astype(_TYPES)
_REMEDIES = {
    "QC presence": "lower min_qc_presence",
    "QC CV": "correct drift (it needs QCs and run order) or raise max_qc_cv",
    "blank ratio": "lower min_blank_ratio",
    "D-ratio": "raise max_d_ratio",
    "group presence": 'lower min_group_presence, or declare zeros="measured" if zeros are values',
}


def ledger_rows(kind: str, names: Any, rule: Any, value: Any = np.nan, limit: float | None = None) -> pd.DataFrame:
    """Ledger rows for `names` of one kind, "feature" or "sample". `rule` and `value` are one, or one each.

    Returns:
        A table with the columns `kind`, `name`, `rule`, `value` and `limit`.

    Examples:
        >>> import metabostat as ms
        >>> ms.preprocess.ledger.ledger_rows("feature", ["M1"], "QC CV", 0.35, limit=0.2).to_numpy().tolist()
        [['feature', 'M1', 'QC CV', 0.35, 0.2]]
    """
    if not len(names):
        return _EMPTY.copy()
    rows = pd.DataFrame({"kind": kind, "name": pd.Series(list(names), dtype=str)})
    rows["rule"] = rule if isinstance(rule, str) else list(rule)
    rows["value"] = np.broadcast_to(np.asarray(value, dtype=float), len(rows))
    rows["limit"] = np.nan if limit is None else float(limit)
    return rows.sort_values("name")


def join_ledgers(*parts: pd.DataFrame) -> pd.DataFrame:
    """One ledger from several, in the order that the rules ran.

    Returns:
        A table like those of `ledger_rows`.

    Examples:
        >>> from metabostat.preprocess.ledger import join_ledgers, ledger_rows
        >>> parts = ledger_rows("sample", ["S9"], "excluded by name"), ledger_rows("feature", ["M1"], "QC CV")
        >>> join_ledgers(*parts)["name"].tolist()
        ['S9', 'M1']
    """
    return pd.concat([part for part in parts if len(part)] or [_EMPTY], ignore_index=True)


def require_features(n_left: int, ledger: pd.DataFrame) -> None:
    """Refuse to go on without features, saying which rule removed how many.

    Returns:
        Nothing, if a feature is left.

    Examples:
        >>> from metabostat.preprocess.ledger import ledger_rows, require_features
        >>> require_features(0, ledger_rows("feature", ["M1"], "my filter"))
        Traceback (most recent call last):
        metabostat.core.errors.InputError: No feature is left of 1: the rule "my filter" removed 1.
    """
    if n_left:
        return
    dropped = ledger[ledger["kind"] == "feature"]
    parts, remedies = [], []
    for rule, rows in dropped.groupby("rule", sort=False):
        limit, values = rows["limit"].iloc[0], rows["value"].dropna()
        detail = f" (limit {limit:g}; their median was {values.median():.2g})" if len(values) else ""
        parts.append(f'the rule "{rule}" removed {len(rows)}{detail}')
        remedies += [_REMEDIES[rule]] if rule in _REMEDIES else []
    advice = f" In the recipe, {'; or '.join(remedies)}." if remedies else ""
    raise InputError(f"No feature is left of {len(dropped)}: {', '.join(parts)}.{advice}")
