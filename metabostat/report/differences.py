"""Say how a table of a repeated run differs from the original's."""

from io import BytesIO

import numpy as np
import pandas as pd

from metabostat.core.errors import listed

_RELATIVE, _ABSOLUTE = 1e-6, 1e-12
"""Another machine or version of a library moves a number by less than this."""


def describe_difference(before: bytes | None, after: bytes | None) -> str:
    """How two CSV files differ. Columns are matched by name, and rows by their label if it is unique."""
    if before is None or after is None:
        return "no longer written" if after is None else "new"
    old, new = (_table(content) for content in (before, after))
    if old.index.is_unique and set(old.index) == set(new.index) and len(old) == len(new):
        new = new.loc[old.index]
    if not old.index.equals(new.index):
        return f"other rows ({len(old)} before, and {len(new)} now)"
    shared = old.columns.intersection(new.columns, sort=False)
    changed = [name for name in shared if not _agree(old[name], new[name])]
    parts = [f"other values in {listed(changed)}" if changed else "the same values, to six digits"]
    for word, names in (("new", new.columns.difference(shared)), ("dropped", old.columns.difference(shared))):
        if len(names):
            parts.append(f"{word} columns {listed(names, 4)}")
    return "; ".join(parts)


def _table(content: bytes) -> pd.DataFrame:
    if not content.decode("utf-8-sig").strip():
        return pd.DataFrame()
    return pd.read_csv(BytesIO(content), index_col=0, dtype=str, keep_default_na=False)


def _agree(old: pd.Series, new: pd.Series) -> bool:
    before, after = (pd.to_numeric(column, errors="coerce").to_numpy(dtype=float) for column in (old, new))
    return bool(((old.to_numpy() == new.to_numpy()) | np.isclose(before, after, _RELATIVE, _ABSOLUTE)).all())
