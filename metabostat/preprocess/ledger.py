"""The ledger: one row for each feature or sample that was dropped, with the rule and the value."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metabostat.core.aligning import private_copy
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


def ledger_rows(
    kind: str,
    names: Collection[str],
    rule: str | Collection[str],
    value: ArrayLike = np.nan,
    limit: float | None = None,
) -> pd.DataFrame:
    """Ledger rows for `names` of one kind, "feature" or "sample". `rule` and `value` are one, or one each."""
    if not len(names):
        return private_copy(_EMPTY)
    rows = pd.DataFrame({"kind": kind, "name": pd.Series(list(names), dtype=str)})
    rows["rule"] = rule if isinstance(rule, str) else list(rule)
    rows["value"] = np.broadcast_to(np.asarray(value, dtype=float), len(rows))
    rows["limit"] = np.nan if limit is None else float(limit)
    return rows.sort_values("name")


def join_ledgers(*parts: pd.DataFrame) -> pd.DataFrame:
    """One ledger from several, in the order that the rules ran."""
    filled = [part for part in parts if len(part)]
    return pd.concat(filled, ignore_index=True) if filled else private_copy(_EMPTY)


def require_features(n_left: int, ledger: pd.DataFrame) -> None:
    """Refuse to go on without features, saying which rule removed how many."""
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
