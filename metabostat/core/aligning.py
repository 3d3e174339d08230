"""Match a table, its sheets and a selection of them by ID and by name."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd

from metabostat.core import sheet
from metabostat.core.arrays import Array, quiet_gaps
from metabostat.core.errors import InputError, listed

Table = TypeVar("Table", pd.DataFrame, pd.Series)
Selection = Iterable[str] | Iterable[bool] | None
"""Names, a boolean mask, or None for all."""
_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


def text_labels(index: pd.Index) -> pd.Index:
    if _is_text(index):
        return index.str.strip()
    return pd.Index([str(label).strip() for label in index.tolist()], name=index.name, dtype=str)


def _is_text(labels: pd.Index | pd.Series) -> bool:
    """Whether pandas holds the labels as text, so that they need not be visited one by one."""
    return str(labels.dtype) == "str" and not labels.hasnans


def as_ids(labels: pd.Index | pd.Series) -> pd.Index:
    """The `level_text` of each label."""
    if _is_text(labels):
        return pd.Index(labels).str.strip()
    return pd.Index([sheet.level_text(label) for label in labels.tolist()], name=labels.name, dtype=str)


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with the second "blank" as "blank (2)"."""
    unique = list(names)
    taken, copies = set(unique), Counter[str]()
    for position, name in enumerate(unique):
        copies[name] += 1
        if copies[name] > 1:
            while f"{name} ({copies[name]})" in taken:
                copies[name] += 1
            unique[position] = f"{name} ({copies[name]})"
    return unique


def _numbered(names: pd.Index) -> pd.Index:
    return names if names.is_unique else pd.Index(distinct(names), name=names.name, dtype=str)


def rows_named(sheet: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
    """A sheet's row for each name, or gaps. Repeated names pair up in order, and are numbered."""
    return sheet.set_axis(_numbered(sheet.index)).reindex(_numbered(names))


def _unique_ids(index: pd.Index, where: str) -> pd.Index:
    ids = as_ids(index)
    if not ids.is_unique:
        raise InputError(
            f"The {where} repeats the sample IDs {listed(ids[ids.duplicated()].unique())}. "
            "Give each injection its own ID, and put the subject in a column of the sample sheet."
        )
    return ids


def numeric_table(table: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
    """A copy of the table as floats, under unique IDs, and under these names with their repeats numbered."""
    if table.empty:
        raise InputError(f"The table has {table.shape[0]} samples and {table.shape[1]} features; it needs both.")
    ids, names = _unique_ids(table.index, "table"), _numbered(names)
    dtypes = table.dtypes.tolist()
    all_floats = set(dtypes) == {np.dtype(float)}
    for position in () if all_floats else np.flatnonzero([dtype.kind not in "fiub" for dtype in dtypes]):
        column = table.iloc[:, position].astype(object)
        bad = (pd.to_numeric(column, errors="coerce").isna() & column.notna()).to_numpy()
        if bad.any():
            raise InputError(
                f'Feature "{names[position]}" holds "{column[bad].iloc[0]}" for sample "{ids[bad][0]}", which is '
                "not a number. Move columns that describe samples to the sample sheet."
            )
    values = table.to_numpy(copy=True) if all_floats else table.to_numpy(dtype=float, na_value=np.nan, copy=True)
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(
            f'Feature "{names[column]}" is infinite for sample "{ids[row]}". '
            "Was a zero logged? Leave absent values empty."
        )
    # As quiet_gaps, without a second copy. Writing only to the gaps that need it is several times as fast.
    values[np.isnan(values) & (values.view(np.int64) != np.float64(np.nan).view(np.int64))] = np.nan
    return pd.DataFrame(values, index=ids, columns=names, copy=False)


def _with_quiet_gaps(sheet: pd.DataFrame) -> pd.DataFrame:
    sheet = sheet.copy(deep=False)
    for position, dtype in enumerate(sheet.dtypes):
        if dtype == np.float64 and (column := sheet.iloc[:, position]).hasnans:
            sheet.isetitem(position, quiet_gaps(column.to_numpy()))
    return sheet


def align_samples(samples: pd.DataFrame | None, ids: pd.Index) -> tuple[pd.DataFrame, list[str]]:
    if samples is None:
        return pd.DataFrame(index=ids), []
    samples = pd.DataFrame(samples)
    samples = samples.set_axis(text_labels(samples.columns), axis=1)
    if not samples.columns.is_unique:
        raise InputError(
            f"The sample sheet repeats the columns {listed(samples.columns[samples.columns.duplicated()])}. "
            "Rename or remove one of each."
        )
    samples = _with_quiet_gaps(samples)
    if samples.index.equals(ids):
        return samples.set_axis(ids), []
    samples = _indexed_by_id(samples, ids)
    samples = samples.set_axis(_unique_ids(samples.index, "sample sheet"))
    notes = []
    if len(missing := ids.difference(samples.index)):
        notes.append(f"In the table but not in the sample sheet, so without labels: {listed(missing, 20)}.")
    if len(extra := samples.index.difference(ids)):
        notes.append(f"In the sample sheet but not in the table: {listed(extra, 20)}.")
    return samples.reindex(ids), notes


def _indexed_by_id(samples: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    """The sheet indexed by ID. Row numbers stand for IDs only if they cover the table's and no column does."""
    row_numbers = samples.index.name is None and samples.index.equals(pd.RangeIndex(len(samples)))
    matches = ids.astype(object).isin(as_ids(samples.index).tolist())
    if matches.any() and not row_numbers:
        return samples
    holders = [name for name in samples.columns if ids.isin(as_ids(samples[name])).mean() > 0.5]
    if matches.any():  # the IDs are small integers, which a run order or an age may hold too
        holders = [name for name in holders if re.fullmatch(sheet.ID_NAMES, sheet.plain(name))]
    if holders:
        return samples.set_index(max(holders, key=lambda name: ids.isin(as_ids(samples[name])).sum()))
    if matches.all() or as_ids(samples.index).isin(ids).all():
        return samples
    raise InputError(
        f"The IDs in the sample sheet ({listed(samples.index, 3)}) do not match those in the table "
        f"({listed(ids, 3)}). Samples go in rows, and both need the same IDs."
    )


def align_features(features: pd.DataFrame | None, names: pd.Index, unique: pd.Index) -> pd.DataFrame:
    if features is None:
        return pd.DataFrame(index=unique)
    features, given = _with_quiet_gaps(features), text_labels(features.index)
    if given.equals(names):
        return features.set_axis(unique)
    if set(given.tolist()).isdisjoint(names.tolist()):
        raise InputError(
            f"No name in the feature sheet ({listed(given, 3)}) matches one in the table ({listed(names, 3)})."
        )
    return rows_named(features.set_axis(given), unique)


def rows_of(table: Table, labels: pd.Index) -> Table:
    """`table.loc[labels]`; the table itself where those are its rows already."""
    return table if table.index.identical(labels) else table.loc[labels]


def private_copy(table: Table) -> Table:
    """A copy that no edit of the original can reach. Since version 3, pandas copies the values only upon an edit."""
    return table.copy(deep=not _COPIES_ON_WRITE)


def columns_of(table: pd.DataFrame, kept: Sequence[bool] | Array) -> pd.DataFrame:
    """The columns in a mask; the table itself where that holds them all."""
    return table if np.all(kept) else table.take(np.flatnonzero(kept), axis=1)


def values_of(column: pd.Series, labels: pd.Index) -> Array:
    """`column.loc[labels].to_numpy()`, for labels that it has."""
    values = column.to_numpy()
    return values if column.index.is_(labels) else values[column.index.get_indexer(labels)]


def labels_where(labels: pd.Index, kept: Array) -> pd.Index:
    """`labels[kept]`. If all are kept it is the same object, with which pandas aligns at no cost."""
    return labels if kept.all() else labels[kept] if kept.any() else labels[:0]


def in_order(labels: pd.Index) -> pd.Index:
    """The labels sorted; the same object if they are already."""
    return labels if labels.is_monotonic_increasing else labels.sort_values()


def selected(wanted: Selection, index: pd.Index, kind: str) -> pd.Index:
    if wanted is None or (isinstance(wanted, pd.Index) and wanted.equals(index)):
        return index
    given = (
        wanted
        if isinstance(wanted, pd.Series)
        else pd.Series([wanted] if isinstance(wanted, str) else list(wanted), dtype=object)
    )
    if pd.api.types.infer_dtype(given) == "boolean" and len(given):
        return index[_mask(given, index, kind, by_name=given is wanted)]
    labels = pd.Index(given, name=index.name, dtype=str)
    if len(unknown := labels.difference(index)):
        raise InputError(f"The study has no {kind} called {listed(unknown)}.")
    if not labels.is_unique:
        raise InputError(f"The {kind} {listed(labels[labels.duplicated()].unique())} are selected more than once.")
    return labels


def _mask(mask: pd.Series, index: pd.Index, kind: str, *, by_name: bool) -> Array:
    names = as_ids(mask.index)
    if by_name and names.is_unique and index.isin(names).all():
        mask = mask.set_axis(names)[index]
    elif by_name and not isinstance(mask.index, pd.RangeIndex):
        raise InputError(
            f"The mask needs one value for each of the {kind}; it lacks {listed(index.difference(names))}."
        )
    if len(mask) != len(index):
        raise InputError(f"The mask has {len(mask)} values, and the study has {len(index)} {kind}.")
    chosen = mask.astype("boolean").to_numpy(dtype=bool, na_value=False)
    if not chosen.any():
        raise InputError(f"The mask selects none of the {kind}.")
    return chosen
