"""Python values to and from the nodes that r_scripts/bridge.R reads and writes: (kind, data, attributes)."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.result import Result
from metabostat.core.study import Study
from metabostat.r import session

RValue = Any
"""What R gives, whose type is known only once R has run."""
Node = tuple[str, RValue, dict[str, "Node"]]

NA_INTEGER = -(2**31)
NA_REAL_BITS = 0x7FF00000000007A2  # R's NA is one particular NaN; many packages reject the others
NAIVE_ZONE = "GMT"  # R has no time without a zone; this one keeps the clock as written
STUDY_CLASS = "metabostat_study"


@dataclass(frozen=True, repr=False)
class RObject:
    """An R value that has no Python counterpart, such as a fitted model.

    It holds a serialised copy, so it can be pickled and outlives the R that made it. Pass it to any R function,
    take a part or slot with `object["name"]`, or `print` it as R would.

    Examples:
        >>> import pandas as pd
        >>> import metabostat as ms
        >>> model = ms.r.call("lm", "y ~ x", data=pd.DataFrame({"x": [0, 1, 2], "y": [1, 3, 5]}))
        >>> model
        <R object of class lm>
        >>> model["coefficients"].round(6).to_dict()
        {'(Intercept)': 1.0, 'x': 2.0}
    """

    serialised: bytes
    r_class: tuple[str, ...]

    def __getitem__(self, name: str) -> RValue:
        return to_python(ask("part", [self, name], f"reading a part of the {self.r_class[0]}"))

    def __str__(self) -> str:
        return to_python(ask("show", [self], f"printing the {self.r_class[0]}"))

    def __repr__(self) -> str:
        return f"<R object of class {', '.join(self.r_class)}>"


def ask(action: str, arguments: list[object], doing: str) -> Node:
    """Send Python values to one of the actions of bridge.R."""
    return session.request(action, as_list(arguments).node, doing)


@dataclass(frozen=True)
class Encoded:
    """A value that is already a node."""

    node: Node


def as_list(values: Iterable[object], names: Iterable[object] | None = None, **attributes: object) -> Encoded:
    """An R list, whatever the values are."""
    labels = None if names is None else _text(names)
    return Encoded(_with(("list", [to_r(value) for value in values], {}), names=labels, **attributes))


def to_r(value: object) -> Node:
    """Encode a Python value. NaN, None and `pd.NA` inside a vector become R's NA."""
    if value is None:
        return "null", b"", {}
    if isinstance(value, Encoded):
        return value.node
    if isinstance(value, RObject):
        return "object", value.serialised, {}
    if isinstance(value, Study):
        return _study_to_r(value)
    if isinstance(value, Result):
        return to_r({name: _with_plain_labels(table) for name, table in value.tables().items()})
    if isinstance(value, pd.DataFrame):
        return _frame_to_r(value)
    if isinstance(value, pd.Series):
        return _with(_vector(value), names=None if _is_positional(value.index) else _text(value.index))
    if isinstance(value, Mapping):
        return as_list(value.values(), value.keys()).node
    if isinstance(value, np.ndarray):
        flat = np.ma.ravel(value, order="F") if np.ma.isMaskedArray(value) else value.ravel(order="F")
        return _with(_vector(flat), dim=value.shape if value.ndim > 1 else None)
    if isinstance(value, list | tuple | range):
        is_vector = all(map(pd.api.types.is_scalar, value)) and len({isinstance(v, str) for v in _known(value)}) < 2
        return _vector(pd.Series(list(value), dtype=object)) if is_vector else as_list(value).node
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return _vector(value)
    if isinstance(value, os.PathLike):
        return to_r(os.fspath(value))
    if isinstance(value, str | int | float | date | np.generic) or value is pd.NA:
        return to_r([value])
    raise InputError(
        f"A {type(value).__name__} cannot be sent to R. Send a Study, result, table, array, dict, list or scalar."
    )


def _known(values: Iterable[object]) -> list[object]:
    return [value for value in values if not pd.isna(value)]


def _with(node: Node, **attributes: object) -> Node:
    return node[0], node[1], node[2] | {name: to_r(value) for name, value in attributes.items() if value is not None}


def _text(labels: Iterable[object]) -> Encoded:
    return Encoded(_strings_to_r([str(label) for label in labels]))


def _is_positional(index: pd.Index) -> bool:
    return index.dtype.kind == "i" and index.equals(pd.RangeIndex(len(index)))


def _doubles(values: Array) -> Node:
    bits = np.where(np.isnan(values), np.uint64(NA_REAL_BITS), values.view(np.uint64))
    return "double", bits.tobytes(), {}


def _vector(values: Collection[object]) -> Node:
    if type(values) is np.ndarray and values.dtype.kind == "f":
        return _doubles(values.astype(float, copy=False))
    column = pd.Series(values)
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy(np.int32)
        node: Node = ("integer", np.where(codes < 0, NA_INTEGER, codes + 1).tobytes(), {})
        classes = ["ordered", "factor"] if column.cat.ordered else ["factor"]
        return _with(node, levels=_text(column.cat.categories), **{"class": classes})
    kind, gaps = pd.api.types.infer_dtype(column), column.isna().to_numpy()
    if column.dtype == object and gaps.all():
        kind = "floating" if any(isinstance(item, float) for item in column) else "boolean"  # a bare NA is logical
    if kind in ("datetime64", "datetime", "date"):
        return _times_to_r(pd.to_datetime(column), kind == "date")
    if kind in ("boolean", "integer", "floating", "mixed-integer-float", "integer-na"):
        numbers = column.to_numpy(float, na_value=np.nan) if column.dtype != object else _floats(column, gaps)
        if kind in ("boolean", "integer") and not (np.abs(numbers) >= 2**31).any():
            whole = np.where(gaps, NA_INTEGER, numbers).astype(np.int32)
            return "logical" if kind == "boolean" else "integer", whole.tobytes(), {}
        return _doubles(numbers)
    if not all(isinstance(item, str | int | float | date | np.number) for item in column[~gaps]):
        raise InputError(f"Values of the kind {kind} cannot be sent to R. Turn them into numbers or text.")
    return _strings_to_r([None if gap else str(item) for item, gap in zip(column, gaps, strict=True)])


def _strings_to_r(texts: list[str | None]) -> Node:
    if cut := [text for text in texts if text and "\0" in text]:
        raise InputError(f"R's text cannot hold the NUL character in {cut[0]!r}. Remove it.")
    return "character", texts, {}


def _floats(column: pd.Series, gaps: Array) -> Array:
    return np.where(gaps, np.nan, column.to_numpy()).astype(float)


def _times_to_r(times: pd.Series, as_dates: bool) -> Node:
    unit = pd.Timedelta(days=1) if as_dates else pd.Timedelta(seconds=1)
    since = (pd.to_datetime(times, utc=True) - pd.Timestamp(0, tz="UTC")) / unit
    node = _doubles(since.to_numpy(float))
    if as_dates:
        return _with(node, **{"class": "Date"})
    return _with(node, tzone=str(times.dt.tz or NAIVE_ZONE), **{"class": ["POSIXct", "POSIXt"]})


def _with_plain_labels(table: pd.DataFrame) -> pd.DataFrame:
    """The table with one level of column names, and with row labels that R cannot take moved to columns."""
    if isinstance(table.columns, pd.MultiIndex):
        table = table.set_axis([".".join(map(str, parts)) for parts in table.columns], axis=1)
    is_plain = table.index.nlevels == 1 and table.index.is_unique
    return table if is_plain else table.reset_index(allow_duplicates=True)


def _frame_to_r(table: pd.DataFrame) -> Node:
    if isinstance(table.index, pd.MultiIndex) or isinstance(table.columns, pd.MultiIndex):
        raise InputError("An R data frame has one level of names. Flatten the table first, as with reset_index().")
    if not table.index.is_unique:
        raise InputError(
            f"The table repeats the row names {listed(table.index[table.index.duplicated()].unique())}, which an R "
            "data frame cannot. Move them to a column with reset_index()."
        )
    rows = np.arange(1, len(table) + 1) if _is_positional(table.index) else _text(table.index)
    plain = all(dtype == np.float64 for dtype in table.dtypes)
    columns = table.to_numpy(float).T if plain else [column for _, column in table.items()]
    attributes = {"class": "data.frame", "row.names": rows, "index_name": table.index.name}
    return as_list([Encoded(_vector(column)) for column in columns], table.columns, **attributes).node


def _study_to_r(study: Study) -> Node:
    table = study.observed
    names = as_list([_text(table.index), _text(table.columns)])
    parts = {
        "intensities": Encoded(_with(to_r(table.to_numpy()), dimnames=names)),
        "samples": study.samples,
        "features": study.features,
        "roles": study.roles,
        "intensity_scale": study.intensity_scale,
        "batch": study.batch,
        "run_order": study.run_order,
    }
    return as_list(parts.values(), parts, **{"class": STUDY_CLASS}).node


def to_arrays(node: Node) -> RValue:
    """Decode without labels: a vector or matrix as an array, even of length 1, and a named list as a dict."""
    kind, data, attributes = node
    if kind == "null":
        return None
    if kind == "object":
        return RObject(data, tuple(attributes["class"][1]))
    if kind == "list":
        items = [to_arrays(item) for item in data]
        return dict(zip(attributes["names"][1], items, strict=True)) if "names" in attributes else items
    values = _column(node)
    if isinstance(values, pd.arrays.IntegerArray | pd.arrays.BooleanArray):
        values = values.to_numpy(float, na_value=np.nan)
    shape = to_arrays(attributes["dim"]) if "dim" in attributes else -1
    return np.asarray(values).reshape(shape, order="F")


def to_python(node: Node) -> RValue:
    """Decode with labels: Study, DataFrame, Series, Categorical, array, dict, list, scalar or RObject."""
    kind, data, attributes = node
    if kind in ("null", "object"):
        return to_arrays(node)
    names, classes = _strings(node, "names"), _strings(node, "class") or []
    if "data.frame" in classes:
        return _frame(node)
    if kind == "list":
        items = [to_python(item) for item in data]
        if names is None:
            return items
        if len(set(names)) < len(names):
            return pd.Series(items, names, dtype=object)
        parts = dict(zip(names, items, strict=True))
        return _study(parts) if STUDY_CLASS in classes else parts
    if "dim" in attributes:
        values = to_arrays(node)
        labels = [to_arrays(axis) for axis in attributes["dimnames"][1]] if "dimnames" in attributes else None
        if labels is None or values.ndim > 2:
            return values
        return pd.DataFrame(values, *labels) if values.ndim == 2 else pd.Series(values, *labels)
    values = _column(node)
    if names is not None:
        return pd.Series(values, names)
    if len(values) == 1 and "factor" not in classes:
        return values[0].item() if isinstance(values[0], np.generic) else values[0]
    return values


def _strings(node: Node, attribute: str) -> list[str] | None:
    return node[2][attribute][1] if attribute in node[2] else None


def _column(node: Node) -> RValue:
    """A vector as an array; a pandas array where numpy has no place for its gaps, levels or time zone."""
    kind, data, _ = node
    classes = _strings(node, "class") or []
    if kind == "character":
        return np.array(data, dtype=object)
    if kind == "double":
        values = np.frombuffer(data, float)
        gaps = np.isnan(values)
    else:
        values = np.frombuffer(data, np.int32).astype(np.int64)
        gaps = values == NA_INTEGER
    if "factor" in classes:
        levels = pd.Series(_strings(node, "levels"))
        labels = np.array([*levels, None], dtype=object)[np.where(gaps, -1, values - 1)]
        return pd.Categorical(labels, levels.dropna(), ordered="ordered" in classes)
    if "Date" in classes or "POSIXct" in classes:
        times = pd.to_datetime(np.where(gaps, np.nan, values), unit="D" if "Date" in classes else "s").round("us")
        zone = (_strings(node, "tzone") or [""])[0]
        naive = "Date" in classes or zone == NAIVE_ZONE
        return (times if naive else times.tz_localize("UTC").tz_convert(zone or "UTC")).as_unit("us").array
    if kind == "double":
        return np.where(gaps, np.nan, values)
    if kind == "logical":
        return pd.arrays.BooleanArray(values == 1, gaps) if gaps.any() else values == 1
    return pd.arrays.IntegerArray(values, gaps) if gaps.any() else values


def _frame(node: Node) -> pd.DataFrame:
    rows = node[2]["row.names"]
    index = pd.Index(rows[1], dtype=str) if rows[0] == "character" else pd.RangeIndex(to_python(rows))
    names, columns = [], []
    for name, column in zip(_strings(node, "names") or [], node[1], strict=True):
        if "dim" in column[2] or "row.names" in column[2]:  # a matrix or table in one column, as aggregate() makes
            inner = pd.DataFrame(to_python(column))
            names += [name] if inner.shape[1] == 1 else [f"{name}.{part}" for part in inner.columns]
            columns += [values.array for _, values in inner.items()]
            continue
        if column[0] == "object":
            raise InputError(
                f'The R column "{name}" is a {_strings(column, "class")}, which has no Python counterpart. '
                "Convert it in R with as.numeric() or as.character()."
            )
        names.append(name)
        columns.append([to_python(item) for item in column[1]] if column[0] == "list" else _column(column))
    index.name = next(iter(_strings(node, "index_name") or ()), None)
    table = pd.DataFrame(dict(enumerate(columns)), index)
    return table.set_axis(pd.Index(names, dtype=str), axis=1)


def _study(parts: dict[str, RValue]) -> Study:
    table = parts.get("intensities")
    if not isinstance(table, pd.DataFrame):
        raise InputError("The study from R has lost the row and column names of its intensities. Keep the dimnames.")
    samples = parts.get("samples")
    if samples is not None and (kept := samples.index.isin(table.index)).any():
        samples, table = samples[kept], table.rename_axis(samples.index.name)
    return Study(table, samples, parts.get("features"), **study_settings(parts, table.index))


def study_settings(parts: dict[str, RValue], ids: pd.Index) -> dict[str, RValue]:
    """The arguments of `Study` that went to R with it. Roles are found anew if R has renamed or added samples."""
    settings = {
        "intensity_scale": parts.get("intensity_scale"),
        "zeros": "measured",  # every gap is already NA
        "batch": parts.get("batch") or False,
        "run_order": parts.get("run_order") or False,
    }
    roles = parts.get("roles", pd.Series())
    if ids.isin(roles.index).all():
        roles = roles[roles.index.isin(ids)]
        settings |= {"qc": list(roles.index[roles == "qc"]), "blanks": list(roles.index[roles == "blank"])}
    return settings
