"""Folds and resamples that respect subjects.

A *unit* is what must stay together: the injections of a subject, and rows that are identical.
Units are numbered by sample ID, so everything drawn from them is the same in any row order.
"""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from numbers import Integral
from typing import Protocol, TypeAlias, cast, runtime_checkable
from zlib import crc32

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from metabostat.core.arrays import Array, first_rows
from metabostat.core.copies import copy_codes
from metabostat.core.errors import InputError, check_count, listed


@runtime_checkable
class Splitter(Protocol):
    """A scikit-learn cross-validator."""

    def split(self, X: ArrayLike | None, y: Array, groups: Array, /) -> Iterable[tuple[Array, Array]]: ...


Rows: TypeAlias = pd.DataFrame | Array
Folds: TypeAlias = int | Iterable[Hashable] | Splitter | Iterable[tuple[Array, Array]]
"""A number of folds, a fold label per row, a splitter, or (train, test) pairs."""


def generator(random_state: int | None, purpose: str, index: int = 0) -> np.random.Generator:
    """The random stream of one purpose and repetition, whichever worker draws it, and whenever."""
    if random_state is None:
        return np.random.default_rng()
    check_count("random_state", random_state)
    return np.random.default_rng([random_state, crc32(purpose.encode()), index])


def fixed_seed(random_state: int | None, purpose: str) -> int:
    """A seed for the tasks of one job to share, also where `random_state` is None."""
    return int(generator(random_state, purpose).integers(2**31))


def recorded_seed(random_state: int | None) -> int:
    """A workflow's seed. None draws one, so that the result can record it."""
    seed = fixed_seed(None, "seed") if random_state is None else random_state
    check_count("random_state", seed)
    return seed


def chunks(count: int, size: int) -> list[range]:
    """`range(count)` cut into runs of `size`."""
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


def canonical_order(X: Rows) -> Array:
    """Row positions in order of sample ID. Without IDs, or among equal ones, the rows' sorted values decide.

    An index of integers counts as row numbers and not as IDs, so a table gives what its array gives.
    """
    ids = []
    if isinstance(X, pd.DataFrame) and not pd.api.types.is_integer_dtype(X.index):
        ids = [np.array([str(label) for label in X.index])]
        if X.index.is_unique:
            return np.argsort(ids[0], kind="stable")
    # Single precision hides the rounding that an earlier step's row order may have left.
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.asarray(X, dtype=float)
        ordered, known = np.sort(values.astype(np.float32), axis=1), np.nan_to_num(values)
        # Quantile-normalised rows all hold the same values, and differ only in where they hold them.
        placement = (known @ known.mean(axis=0)).astype(np.float32)
    return np.lexsort([placement, *ordered[:, :: max(1, ordered.shape[1] // 64)].T, *ids])


def align(values: object, X: Rows, name: str) -> Array:
    """Per-sample values in the row order of X: by ID where both carry IDs, and otherwise by position."""
    if isinstance(values, pd.Series | pd.DataFrame) and isinstance(X, pd.DataFrame):
        values = _by_id(values, X.index, name)
    array = np.asarray(values)
    n_rows = X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))
    if not array.ndim:
        raise InputError(
            f"{name} must hold one value per sample, such as a column of the sample sheet; got {values!r}."
        )
    if len(array) != n_rows:
        raise InputError(f"{name} has {len(array)} entries and X has {n_rows} rows; they must match.")
    return array


def _by_id(values: pd.Series | pd.DataFrame, ids: pd.Index, name: str) -> pd.Series | pd.DataFrame:
    """The values in the order of `ids`; as they stand if either side only numbers its rows."""
    if values.index.equals(ids):
        return values
    if values.index.is_unique and ids.isin(values.index).all():
        return values.loc[ids]
    if any(side.equals(pd.RangeIndex(len(side))) for side in (values.index, ids)):
        return values
    raise InputError(
        f"{name} does not have one entry for each sample of X; it lacks "
        f"{listed(ids.difference(values.index)) or 'unique IDs'}. Give both the same sample IDs."
    )


def unit_codes(X: Rows, subjects: ArrayLike | None = None) -> Array:
    """The unit of each row, numbered 0, 1, ... in canonical order."""
    order, ties = canonical_order(X), [copy_codes(np.asarray(X, dtype=float))]
    if subjects is not None:
        ties.append(align(subjects, X, "subject"))
        if missing := pd.isna(ties[1]).sum():
            raise InputError(f"{missing} samples have no subject. Give every sample one.")
    units = np.empty(len(order), dtype=np.int64)
    units[order] = linked_codes(*(labels[order] for labels in ties))
    return units


def linked_codes(*labellings: Array) -> Array:
    """A code per row, in order of appearance, shared by rows that any of these labellings ties together."""
    codes = [pd.factorize(labels)[0] for labels in labellings]
    n_rows = len(codes[0])
    tying = [each for each in codes if each.max() + 1 < n_rows]
    if len(tying) < 2:
        return (tying or codes)[0].astype(np.int64)
    rows = np.tile(np.arange(n_rows), len(codes))
    partner = np.concatenate([first_rows(each)[each] for each in codes])
    links = coo_array((np.ones(len(rows)), (rows, partner)), shape=(n_rows, n_rows))
    return pd.factorize(connected_components(links, directed=False)[1])[0].astype(np.int64)


def assign_group_folds(units: Array, classes: Array, n_folds: int, rng: np.random.Generator) -> Array:
    """A fold per row. Whole units are assigned to the folds in turn, class by class, in random order.

    A unit that spans two classes sorts between them. Unit codes may have holes.
    """
    units = np.unique(units, return_inverse=True)[1]
    mean_class = np.bincount(units, classes) / np.bincount(units)
    order = np.lexsort((rng.random(len(mean_class)), mean_class))
    folds = np.empty(len(order), dtype=np.int64)
    folds[order] = np.arange(len(order)) % n_folds
    return folds[units]


def stratified_folds(units: Array, classes: Array | None, n_folds: int, rng: np.random.Generator) -> Array:
    """Stratified group k-fold: a fold per row, with fewer folds where the smallest class has too few units.

    `classes` holds integer codes, or is None for no stratification.
    """
    if classes is None:
        return assign_group_folds(units, np.zeros(len(units)), n_folds, rng)
    has_class = np.zeros((units.max() + 1, classes.max() + 1), dtype=bool)
    has_class[units, classes] = True
    n_units = has_class.sum(axis=0)
    n_folds = min(n_folds, max(n_units[n_units > 0].min(), 2))
    return assign_group_folds(units, _numbered_by_first_unit(classes, units), n_folds, rng)


def _numbered_by_first_unit(classes: Array, units: Array) -> Array:
    """Class codes that do not depend on the classes' names."""
    first = np.full(classes.max() + 1, units.max() + 1)
    np.minimum.at(first, classes, units)
    return np.argsort(np.argsort(first, kind="stable"))[classes]


def partitions(
    cv: Folds, X: Rows | None, classes: Array | None, units: Array, random_state: int | None, n_repeats: int = 1
) -> list[Array]:
    """Fold labels per row for each repeat of a cross-validation."""
    if isinstance(cv, Integral):
        check_count("cv", cv, 2)
        streams = (generator(random_state, "folds", repeat) for repeat in range(n_repeats))
        return [stratified_folds(units, classes, int(cv), rng) for rng in streams]
    if isinstance(cv, Splitter) and not isinstance(cv, str):
        target = np.zeros(len(units)) if classes is None else classes
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            cv = list(cv.split(X, target, units))
    if not np.iterable(cv) or isinstance(cv, str):
        raise InputError(f"cv={cv!r} is not a number of folds, fold labels or a scikit-learn splitter.")
    items = list(cv)
    if items and isinstance(items[0], tuple | list):
        return _from_pairs(cast("list[tuple[Array, Array]]", items), len(units))
    labels = pd.factorize(
        align(cv if isinstance(cv, pd.Series) else items, units if X is None else X, "cv"), sort=True
    )[0]
    if labels.min() < 0 or labels.max() < 1:
        raise InputError("cv must give every sample a fold label, and hold at least two folds.")
    return [labels]


def _from_pairs(pairs: Iterable[tuple[Array, Array]], n_rows: int) -> list[Array]:
    found, labels = [], np.full(n_rows, -1)
    for train, test in pairs:
        if (labels[test] >= 0).any() or len(train) + len(test) != n_rows or not len(train):
            break
        labels[test] = labels.max() + 1
        if labels.min() >= 0:
            found.append(labels)
            labels = np.full(n_rows, -1)
    else:
        if labels.max() < 0:
            return found
    raise InputError("cv must hold out each sample once per repeat and train on all the rest, as k-fold does.")


def spans_levels(values: Array, units: Array) -> Array:
    """For each unit, whether its rows differ in `values` (a within-subject factor)."""
    one_of_each = np.empty(units.max() + 1, values.dtype)
    one_of_each[units] = values
    return np.bincount(units, values != one_of_each[units]) > 0


def _strata(units: Array, classes: Array | None) -> list[Array]:
    numbered = np.zeros(len(units)) if classes is None else _numbered_by_first_unit(classes, units)
    key = np.bincount(units, numbered) / np.bincount(units)
    key[(key % 1) != 0] = -1  # units that span classes form one stratum
    return [np.flatnonzero(key == value) for value in np.unique(key)]


def bootstrap_counts(units: Array, classes: Array | None, rng: np.random.Generator) -> Array:
    """How often each row is drawn when units are resampled, with replacement, within classes."""
    drawn = np.concatenate([s[rng.integers(len(s), size=len(s))] for s in _strata(units, classes)])
    return np.bincount(drawn, minlength=units.max() + 1)[units]


def complementary_halves(units: Array, classes: Array | None, streams: Sequence[np.random.Generator]) -> Array:
    """Two disjoint row masks for each stream, each with half of the units of every class (rounded down)."""
    halves = np.zeros((len(streams), 2, units.max() + 1), dtype=bool)
    for stratum in _strata(units, classes):
        drawn = np.array([rng.permutation(stratum)[: len(stratum) // 2 * 2] for rng in streams])
        np.put_along_axis(halves, drawn.reshape(len(streams), 2, len(stratum) // 2), True, axis=2)
    return halves.reshape(2 * len(streams), -1)[:, units]
