"""The objects in R's .rds and .rda files, read without R."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rdata.conversion import convert_char
from rdata.parser import RObject, RObjectType, parse_data

from metabostat.core.errors import InputError
from metabostat.core.study import Study
from metabostat.r.convert import NA_INTEGER, Node, to_python, to_r

S4_CLASS = ".class"
"""An S4 object arrives as a dict of its slots, with its class under this key."""

_KEPT_ATTRIBUTES = ("names", "dim", "dimnames", "class", "levels", "row.names", "tzone", "index_name")
_NULL: Node = ("null", b"", {})


def r_objects(contents: bytes, path: Path) -> dict[str, Any]:
    """Each table, Study and S4 object by name. Parts are called as in R: "study$dataMatrix" or "object@slot"."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a file whose ending is not that of its kind
            parsed = parse_data(contents)
        top = to_python(_Nodes(parsed.extra.encoding or "utf_8").of(parsed.object))
    except InputError:
        raise
    except Exception as error:  # the parser raises whatever a damaged file leads it to
        raise InputError(f"{path.name} cannot be read as an R file ({error!r}). Save the table alone in it.") from error
    is_workspace = parsed.object.info.type is RObjectType.LIST
    found = dict(_flattened(top if is_workspace else {path.stem: top}))
    if not found:
        raise InputError(
            f"{path.name} holds no data frame, matrix with row and column names, SummarizedExperiment or "
            "ExpressionSet. Save one of those with saveRDS()."
        )
    return found


def _flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, pd.DataFrame | Study) or (isinstance(value, dict) and S4_CLASS in value):
            yield prefix + name, value
            slots = value.items() if isinstance(value, dict) else ()
            yield from ((f"{prefix}{name}@{slot}", part) for slot, part in slots if isinstance(part, pd.DataFrame))
        elif isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}$")


class _Nodes:
    """From the parser's tree to the nodes that `r.convert` decodes. Code and pointers become NULL."""

    def __init__(self, encoding: str) -> None:
        self.encoding = encoding
        self.environments: set[int] = set()

    def of(self, value: RObject) -> Node:
        value = _referenced(value)
        kind = value.info.type
        if kind is RObjectType.S4:
            slots = {S4_CLASS if name == "class" else name: item for name, item in self._pairs(value.attributes)}
            return self._named_list(slots)
        if kind is RObjectType.LIST:
            return self._named_list(dict(self._pairs(value)))
        if kind is RObjectType.ENV and id(value) not in self.environments:
            self.environments.add(id(value))
            chains = [value.value.frame, *(value.value.hash_table.value or ())]
            return self._named_list({name: item for chain in chains for name, item in self._pairs(chain)})
        attributes = {name: item for name, item in self._pairs(value.attributes) if name in _KEPT_ATTRIBUTES}
        nodes = {name: self.of(item) for name, item in attributes.items()}
        if "row.names" in attributes:
            nodes["row.names"] = self._row_names(_referenced(attributes["row.names"]))
        if kind is RObjectType.VEC:
            return "list", [self.of(item) for item in value.value], nodes
        if kind is RObjectType.STR:
            return "character", [self._text(item) for item in value.value], nodes
        if kind is RObjectType.REAL:
            return "double", np.asarray(value.value, dtype=float).tobytes(), nodes
        if kind in (RObjectType.INT, RObjectType.LGL):
            whole = np.ma.filled(value.value.astype(np.int32), NA_INTEGER)
            return "integer" if kind is RObjectType.INT else "logical", whole.tobytes(), nodes
        return _NULL

    def _named_list(self, items: dict[str, RObject]) -> Node:
        return "list", list(map(self.of, items.values())), {"names": ("character", list(items), {})}

    def _row_names(self, names: RObject) -> Node:
        """Text, or the number of rows where R only counts them, which it stores as (NA, -rows)."""
        if names.info.type is RObjectType.STR:
            return self.of(names)
        if np.ma.is_masked(names.value):
            return to_r(abs(int(names.value[1])))
        return "character", list(map(str, names.value)), {}

    def _pairs(self, chain: RObject | None) -> Iterator[tuple[str, RObject]]:
        while chain is not None and chain.info.type is RObjectType.LIST:
            if chain.tag is not None:
                yield str(self._text(_referenced(chain.tag).value)), chain.value[0]
            chain = chain.value[1]

    def _text(self, characters: RObject) -> str | None:
        text = convert_char(characters, default_encoding=self.encoding)
        return text.decode("cp1252", errors="replace") if isinstance(text, bytes) else text


def _referenced(value: RObject) -> RObject:
    return value.referenced_object or value
