"""What a cell of text holds, and the number in it under either decimal mark."""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import lru_cache

import numpy as np


class Kind(IntEnum):
    """Every kind from INTEGER on is a number."""

    EMPTY = 0
    GAP = 1  # NA, N/F, <LOD
    TEXT = 2
    INTEGER = 3
    POINT = 4  # 1.5
    COMMA = 5  # 1,5
    POINT_GROUPED = 6  # 1,234.5 and 1,234,567
    COMMA_GROUPED = 7  # 1.234,5 and 1.234.567
    POINT_OR_GROUP = 8  # 1.234
    COMMA_OR_GROUP = 9  # 1,234


_GAP = re.compile(
    r"n[./ ]?[adfq]\.?|<na>|-?nan|null|none|missing|not (detected|found|available|quantified)|filtered|[-–—.?]+"
    r"|(<=?|≤|b|below)? ?(l?lo[dq]|[dq]l|lq)|(<=?|≤) ?[\d.,]+(e-?\d+)?|#(n/a|nv|div/\d!|value!|num!)",
    re.IGNORECASE,
)
_EXPONENT = r"(e[-+]?0+)?"
_SHAPES = {
    Kind.INTEGER: rf"0+{_EXPONENT}|0{{1,3}}( 000)+|inf(inity)?",
    Kind.POINT_OR_GROUP: r"0{1,3}\.000",
    Kind.COMMA_OR_GROUP: r"0{1,3},000",
    Kind.POINT: rf"(0+\.0*|\.0+){_EXPONENT}|0{{1,3}}( 000)+\.0+",
    Kind.COMMA: rf"0*,0+{_EXPONENT}|0{{1,3}}( 000)+,0+",
    Kind.POINT_GROUPED: r"0{1,3}(,000)+(\.0+)?",
    Kind.COMMA_GROUPED: r"0{1,3}(\.000)+(,0+)?",
}
_TYPOGRAPHY: dict[str, str | int | None] = {"−": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", "'": " ", "’": " "}
_TO_SHAPE = str.maketrans(dict.fromkeys("123456789０１２３４５６７８９", "0") | {"．": "."} | _TYPOGRAPHY)
_UNGROUPED = {ord(mark): None for mark in [*_TYPOGRAPHY, " "]} | {ord("−"): "-"}
_TO_PYTHON = {".": _UNGROUPED | {ord(","): None, ord("．"): "."}, ",": _UNGROUPED | {ord("."): None, ord(","): "."}}
_JOINT = "\0"


@lru_cache(maxsize=4096)
def _kind_of_shape(shape: str) -> Kind:
    shape = shape.strip()
    if not shape:
        return Kind.EMPTY
    for kind, pattern in _SHAPES.items():
        if re.fullmatch(rf"[-+]?({pattern})", shape, re.IGNORECASE):
            return kind
    return Kind.GAP if _GAP.fullmatch(shape) else Kind.TEXT


def kinds_of(cells: Iterable[str]) -> np.ndarray:
    """The Kind of each cell. With every digit written as 0, millions of numbers share a few cached shapes."""
    shapes = _JOINT.join(cells).translate(_TO_SHAPE).split(_JOINT)
    return np.frombuffer(bytes(map(_kind_of_shape, shapes)), dtype=np.uint8)


def to_floats(cells: Sequence[str], decimal: str) -> list[float]:
    """The nearest double to each of these numbers."""
    if not len(cells):
        return []
    return list(map(float, _JOINT.join(cells).translate(_TO_PYTHON[decimal]).split(_JOINT)))


POINT_KINDS = (Kind.POINT, Kind.POINT_GROUPED)
COMMA_KINDS = (Kind.COMMA, Kind.COMMA_GROUPED)


def decimal_mark(present: set[int], usual: str | None) -> str | None:
    """The decimal mark that these kinds of number show, or None where they conflict or leave it open.

    Args:
        present: The kinds that occur.
        usual: The mark to assume for numbers such as 1.234 when no other number settles it.
    """
    point, comma = bool(present.intersection(POINT_KINDS)), bool(present.intersection(COMMA_KINDS))
    if point and comma:
        return None
    # A lone 1,234 among 1.5 and 2.25 may be a slip of the hand, unless thousands are grouped elsewhere.
    if point:
        return "." if Kind.COMMA_OR_GROUP not in present or Kind.POINT_GROUPED in present else None
    if comma:
        return "," if Kind.POINT_OR_GROUP not in present or Kind.COMMA_GROUPED in present else None
    undecided = present & {Kind.POINT_OR_GROUP, Kind.COMMA_OR_GROUP}
    if not undecided:
        return "."
    return usual if undecided == {Kind.POINT_OR_GROUP if usual == "." else Kind.COMMA_OR_GROUP} else None
