"""The objects in R's .rds and .rda files, read without R."""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from rdata.conversion import convert_char
from rdata.parser import DEFAULT_ALTREP_MAP, RData, RObject, RObjectInfo, RObjectType, parse_data
from rdata.parser._xdr import ParserXDR

from metabostat.core.errors import InputError
from metabostat.core.study import Study
from metabostat.io.files import DECOMPRESSORS, MAX_LOADED_BYTES, contents, require_size
from metabostat.r.convert import NA_INTEGER, Node, to_python, to_r

S4_CLASS = ".class"
"""An S4 object arrives as a dict of its slots, with its class under this key."""

_KEPT_ATTRIBUTES = ("names", "dim", "dimnames", "class", "levels", "row.names", "tzone", "index_name")
_NULL: Node = ("null", b"", {})
_COMPRESSIONS = {b"\x1f\x8b": ".gz", b"BZ": ".bz2", b"\xfd7": ".xz"}
_CLOCK = {"year": 1900, "mon": 1, "mday": 0, "hour": 0, "min": 0, "sec": 0}  # a POSIXlt's fields and their origins


def r_objects(file: io.BytesIO, path: Path) -> dict[str, object]:
    """Each table, Study and S4 object by name. Parts are called as in R: "study$dataMatrix" or "object@slot"."""
    try:
        parsed = _parse(_unpacked(file, path), path)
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


def _unpacked(file: io.BytesIO, path: Path) -> bytes:
    """R compresses its files whatever their ending."""
    if packing := _COMPRESSIONS.get(file.getvalue()[:2]):
        file = contents(DECOMPRESSORS[packing](file), file, path.name, MAX_LOADED_BYTES)
    return file.getvalue()


def _parse(saved: bytes, path: Path) -> RData:
    serialised = memoryview(saved)[5 if saved.startswith(b"RDX") else 0 :]
    if serialised[:2] != b"X\n":  # saved as ASCII
        return parse_data(saved, extension=".rda" if saved.startswith(b"RD") else ".rds")
    return _RdsParser(serialised[2:], path.name).parse_all()


class _RdsParser(ParserXDR):
    """rdata's parser, with raw vectors, and with a limit on the sequences that R stores as their ends alone."""

    def __init__(self, serialised: memoryview, name: str) -> None:
        super().__init__(serialised, expand_altrep=True, altrep_constructor_dict=DEFAULT_ALTREP_MAP)
        self.name, self.expanded = name, 0

    def parse_R_object(
        self, reference_list: list | None = None, bytecode_rep_list: list | None = None, info_int: int | None = None
    ) -> RObject:
        with self.file.getbuffer() as serialised:
            kind = self.file.tell() + 3  # the last byte of the object's flags
            if info_int is None and serialised[kind] == RObjectType.RAW.value:
                serialised[kind] = RObjectType.CHAR.value  # both are stored as their length and their bytes
        return super().parse_R_object(reference_list, bytecode_rep_list, info_int)

    def expand_altrep_to_object(self, info: RObject, state: RObject) -> tuple[RObjectInfo, object]:
        if state.info.type is RObjectType.REAL:  # its length, start and step
            self.expanded += int(state.value[0])
            require_size(self.name, 8 * self.expanded, MAX_LOADED_BYTES, "bytes, unpacked")
        return super().expand_altrep_to_object(info, state)


def _flattened(values: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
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
        if kind is RObjectType.VEC and "class" in nodes and "POSIXlt" in nodes["class"][1]:
            return self._times(value, nodes["names"][1])
        if kind is RObjectType.VEC:
            return "list", [self.of(item) for item in value.value], nodes
        if kind is RObjectType.STR:
            return "character", [self._text(item) for item in value.value], nodes
        if kind is RObjectType.CHAR:  # a raw vector
            return "integer", np.frombuffer(value.value, np.uint8).astype(np.int32).tobytes(), {}
        if kind is RObjectType.CPLX:
            return "character", list(map(str, value.value)), nodes
        if kind is RObjectType.REAL:
            return "double", np.asarray(value.value, dtype=float).tobytes(), nodes
        if kind in (RObjectType.INT, RObjectType.LGL):
            whole = np.ma.filled(value.value.astype(np.int32), NA_INTEGER)
            return "integer" if kind is RObjectType.INT else "logical", whole.tobytes(), nodes
        return _NULL

    def _times(self, posixlt: RObject, fields: list[str]) -> Node:
        """The clock times of a POSIXlt, as a POSIXct."""
        given = dict(zip(fields, posixlt.value, strict=True))
        with np.errstate(invalid="ignore"):  # R's NA is a signalling NaN
            parts = [np.ma.filled(given[name].value.astype(float), np.nan) + origin for name, origin in _CLOCK.items()]
        clock = pd.DataFrame(dict(zip(["year", "month", "day", "hour", "minute", "second"], parts, strict=True)))
        return to_r(pd.to_datetime(clock.dropna()).reindex(clock.index))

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
