"""What the R package in r_scripts/metabostat calls, through reticulate: R's arguments in, R-ready results out.

Data travel as the nodes of `r/convert.py`, as they do when Python calls R. Anything else stays here, `Held` for R.
"""

import atexit
import copy
import inspect
import pickle
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import PurePath
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

import metabostat as ms
from metabostat.core.errors import InputError, MetabostatWarning, listed
from metabostat.core.result import Result
from metabostat.core.study import Study
from metabostat.r.convert import Node, RObject, RValue, to_python, to_r

Message = Sequence[RValue]
"""A kind, and its parts. reticulate passes it as an R list."""

_MATCHED_BY_LABEL = ("y", "subject", "cv", "groups", "sets")
"""The arguments for which a named vector is a Series. For all others it is a dict."""
_MAIN_TABLES = (
    *("table", "terms", "markers", "coefficients", "curve", "qc", "counts", "predictions"),
    *("table_", "scores_", "coef_", "frequency", "summary"),
)
"""`as.data.frame` gives the first of these that a result has."""
_SHORT_TABLES = ("summary", "counts", "table", "table_", "explained_")
"""What `summary` gives for a model, or anything else that has no leading tables."""


@dataclass(frozen=True)
class Held:
    """A Python object that R refers to. The wrapper keeps reticulate from converting it."""

    value: Any


@dataclass(frozen=True, repr=False)
class _Closure(RObject):
    """An R function, which a Methods text quotes by its code."""

    code: str

    def __repr__(self) -> str:
        return self.code


def serve(action: str, positional: Sequence[Message], named: Mapping[str, Message]) -> Message:
    """Carry out one of `_ACTIONS`. The reply is its value or its error, and its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MetabostatWarning)
        try:
            arguments = [_argument(message) for message in positional]
            keywords = {name: _argument(message, name) for name, message in dict(named).items()}
            reply = _reply(_ACTIONS[action](*arguments, **keywords))
        except InputError as error:
            reply = ("input_error", str(error))
        except OSError as error:
            reply = ("file_error", str(error))
    return reply, tuple(dict.fromkeys(str(warning.message) for warning in caught))


def revive(version: str, pickled: bytes) -> Held | None:
    """The object behind an R value from an earlier session, if this version of metabostat made it."""
    return Held(pickle.loads(pickled)) if version == ms.__version__ else None


def clean_up() -> None:
    """Do what Python does as it exits, which it never does inside R: end the workers and remove scratch folders."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()


def _call(name: str, /, *arguments: object, **keywords: object) -> object:
    return _checked(attrgetter(name)(ms), *arguments, **keywords)


def _method(owner: object, name: str, /, *arguments: object, **keywords: object) -> object:
    """R's values never change in place, so a model is fitted as a copy."""
    target = copy.deepcopy(owner) if name == "fit" else owner
    return _checked(_part(target, name), *arguments, **keywords)


def _checked(function: Callable[..., Any], /, *arguments: object, **keywords: object) -> Any:
    """Call a function, with an unknown or missing argument as the user's mistake."""
    signature = inspect.signature(function)
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        raise InputError(f"The call {error}. Its arguments are {', '.join(signature.parameters)}.") from None
    return function(*arguments, **keywords)


def _part(owner: object, name: str) -> Any:
    if not hasattr(owner, name):
        raise InputError(f'This {type(owner).__name__} has no "{name}". It has {listed(_names(owner), 60)}.')
    return getattr(owner, name)


def _names(owner: object) -> list[str]:
    return [name for name in dir(owner) if not name.startswith("_")]


def _main_table(result: object) -> pd.DataFrame:
    for table in _tables(result, _MAIN_TABLES).values():
        return _with_key_columns(table)
    raise InputError(f"This {type(result).__name__} has no main table. Take one of its parts with $.")


def _leading_tables(result: object) -> dict[str, pd.DataFrame]:
    return result.leading_tables() if isinstance(result, Result) else _tables(result, _SHORT_TABLES)


def _tables(owner: object, names: Sequence[str]) -> dict[str, pd.DataFrame]:
    parts = {name: getattr(owner, name, None) for name in names}
    tables = {name: part.to_frame(name) if isinstance(part, pd.Series) else part for name, part in parts.items()}
    return {name: table for name, table in tables.items() if isinstance(table, pd.DataFrame)}


def _pixels(result: object, figure: str | None, /, *arguments: object, **keywords: object) -> np.ndarray:
    """A figure of `ms.plot` or of the result's report, by default its first, as R's nativeRaster packs it."""
    from metabostat.report import contents, figures  # noqa: F401  # matplotlib loads with the first figure
    from metabostat.report.document import Chart, document_of

    drawers = [name for name in ms.plot.__all__ if callable(getattr(ms.plot, name))]
    if figure in drawers:
        chart = Chart(figure, "", partial(_checked, getattr(ms.plot, figure), result, *arguments, **keywords))
    else:
        charts = {chart.name: chart for chart in document_of(result).charts}
        name = figure or next(iter(charts), None)
        if name not in charts or arguments or keywords:
            raise InputError(
                f"Name a figure. This result's report has {listed(charts, 60) or 'none'}; those that take arguments "
                f"are {listed(drawers, 60)}."
            )
        chart = charts[name]
    return figures.pixels_of(chart).view(np.int32)[:, :, 0].T


_ACTIONS: dict[str, Callable[..., object]] = {
    "call": _call,
    "method": _method,
    "part": _part,
    "names": _names,
    "fit_arguments": lambda model: list(inspect.signature(model.fit).parameters),
    "show": repr,
    "help": lambda name: inspect.getdoc(_part(ms, name)),
    "main_table": _main_table,
    "leading_tables": _leading_tables,
    "pixels": _pixels,
}


def _argument(message: Message, name: str = "") -> Any:
    """The Python value of an R argument."""
    kind, *parts = message
    if kind == "held":
        return parts[0].value
    if kind == "function":
        return _Closure(bytes(parts[0]), ("function",), parts[1])
    if kind == "items":
        names, items = parts
        values = tuple(_argument(item) for item in items)
        return dict(zip(names, values, strict=True)) if names else values
    value = to_python(_node(parts[0]))
    if kind == "edited":
        made = parts[1].value
        return _edited_study(made, value) if isinstance(made, Study) else _edited_table(made, value)
    return _plain(value, name)


def _plain(value: RValue, name: str) -> object:
    """R's data as Python's calls expect them. R writes 1 for the whole number, and has no dict."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, pd.Series) and name not in _MATCHED_BY_LABEL:
        return {label: _plain(item, name) for label, item in zip(value.index, value.tolist(), strict=True)}
    if isinstance(value, pd.Categorical) and len(value) == 1:
        return value[0]
    if isinstance(value, np.ndarray) and value.ndim == 1 and name != "y":
        return [_plain(item, name) for item in value.tolist()]
    if isinstance(value, pd.DataFrame) and name in ("X", "Y", "intensities"):
        return value.rename_axis(index="sample", columns="feature")
    return value


def _edited_study(made: Study, now: Study) -> Study:
    """A study that was changed in R. While its values are the same, it still knows how they were prepared."""
    if not made.observed.equals(now.observed):
        return now
    study = copy.copy(made)
    for name in ("samples", "features", "roles", "intensity_scale", "batch", "run_order", "source"):
        setattr(study, name, getattr(now, name))
    return study


def _edited_table(made: pd.DataFrame, now: pd.DataFrame) -> pd.DataFrame:
    """A table that was sorted or filtered in R, with its row labels and `attrs` again."""
    keys = _key_names(made)
    now = now.dropna(how="all")  # the rows that tests[tests$q < 0.05, ] makes where q is NA
    table = now.set_index(keys) if keys and set(keys) <= set(now.columns) else now
    table.attrs = made.attrs
    return table


def _reply(value: object, *, is_part: bool = False) -> Message:
    """A value as R takes it. A whole study, result or table with `attrs` is also held, for later calls."""
    if isinstance(value, Study):
        return "study", _hold(value), _message(to_r(value))
    if isinstance(value, pd.DataFrame):
        data = _message(to_r(_with_key_columns(value)))
        about = {} if is_part else value.attrs | {name: getattr(value, name) for name in value._metadata}
        return ("table", _hold(value), data, _plain_parts(about)) if about else ("data", data)
    if isinstance(value, pd.Series) and value.index.nlevels > 1:
        return _reply(value.to_frame(value.name or "value"), is_part=True)
    if isinstance(value, Mapping):
        names = tuple(": ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in value)
        return "items", names, tuple(_reply(item, is_part=True) for item in value.values())
    if isinstance(value, tuple | list) and not all(map(pd.api.types.is_scalar, value)):
        return "items", (), tuple(_reply(item, is_part=True) for item in value)
    if isinstance(value, tuple | list) and not value:
        return "data", _message(("character", [], {}))
    if _is_plain(value) or isinstance(value, RObject):
        return "data", _message(to_r(value))
    if inspect.isroutine(value):
        return ("method",)
    parts = value.parts() if isinstance(value, Result) else vars(value)
    return "result", _hold(value), type(value).__name__, _plain_parts(parts), repr(value)


def _hold(value: object) -> Message:
    return Held(value), ms.__version__, bytearray(cloudpickle.dumps(value))


def _plain_parts(parts: Mapping[str, object]) -> Message:
    return _reply({name: part for name, part in parts.items() if not name.startswith("_") and _is_plain(part)})


def _is_plain(value: object) -> bool:
    """Whether R can hold all of a value as its own data."""
    if isinstance(value, Mapping):
        return all(map(_is_plain, value.values()))
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return pd.api.types.is_scalar(value) or isinstance(
        value, pd.DataFrame | pd.Series | pd.Index | pd.Categorical | np.ndarray | PurePath
    )


def _key_names(table: pd.DataFrame) -> list[str]:
    """The columns that a table's row labels become. Row numbers become none."""
    if table.index.names == [None] and table.index.dtype.kind == "i":
        return []
    return ["name" if name is None else str(name) for name in table.index.names]


def _with_key_columns(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its row labels as its first columns, and one level of column names."""
    names = [".".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in table.columns]
    flat = pd.DataFrame(table).set_axis(names, axis=1).reset_index(drop=True)
    for level, key in enumerate(_key_names(table)):
        while key in flat.columns:
            key += "_id"
        flat.insert(level, key, table.index.get_level_values(level))
    return flat


def _message(node: Node) -> Message:
    """A node in the types that reticulate passes unchanged: a tuple is a list, and a bytearray is raw."""
    kind, data, attributes = node
    if kind == "list":
        data = tuple(map(_message, data))
    elif kind == "character":
        data = tuple(data)
    else:
        data = bytearray(data)
    return kind, data, tuple(attributes), tuple(map(_message, attributes.values()))


def _node(message: Message) -> Node:
    kind, data, names, values = message
    if kind == "list":
        data = list(map(_node, data))
    elif kind != "character":
        data = bytes(data)
    return kind, data, dict(zip(names, map(_node, values), strict=True))
