"""What a cell of text holds, and the number in it under either decimal mark."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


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


POINT_KINDS = frozenset({Kind.POINT, Kind.POINT_GROUPED})
COMMA_KINDS = frozenset({Kind.COMMA, Kind.COMMA_GROUPED})

_GAP = re.compile(
    r"n[./ ]?[adfq]\.?|<na>|-?nan|null|none|missing|not (detected|found|available|quantified)|filtered|[-–—.?]+"
    r"|(<=?|≤|b|below)? ?(l?lo[dq]|[dq]l|lq)|(<=?|≤) ?[\d.,]+(e-?\d+)?|#(n/a|nv|div/\d!|value!|num!)",
    re.IGNORECASE,
)
_EXPONENT = r"(e[-+]?\d+)?"
_SHAPES = {
    Kind.INTEGER: r"\d+(e\+?\d+)?|\d{1,3}( \d{3})+|inf(inity)?",
    Kind.POINT_OR_GROUP: r"[1-9]\d{0,2}\.\d{3}",
    Kind.COMMA_OR_GROUP: r"[1-9]\d{0,2},\d{3}",
    Kind.POINT: rf"(\d+\.\d*|\.\d+){_EXPONENT}|\d{{1,3}}( \d{{3}})+\.\d+",
    Kind.COMMA: rf"\d*,\d+{_EXPONENT}|\d{{1,3}}( \d{{3}})+,\d+",
    Kind.POINT_GROUPED: r"\d{1,3}(,\d{3})+(\.\d+)?",
    Kind.COMMA_GROUPED: r"\d{1,3}(\.\d{3})+(,\d+)?",
}
_NUMBER = re.compile(
    "[-+]?(?:" + "|".join(f"(?P<{kind.name}>{shape})" for kind, shape in _SHAPES.items()) + r"|\d+e-\d+)",
    re.IGNORECASE,
)
_SIMPLE_NUMBER = r"^-?\d+([.,]\d+)?([eE][-+]?\d+)?$"
# Most names at a glance, such as M123T45, 2-oxoglutarate and choline. No number or word for a gap is built so.
_PLAIN_NAME = r"^[A-Za-z][^<#≤]*\d|^\d.*[A-DF-Za-df-z]|[hjkpxzHJKPXZ]|[a-z]{2}(ine|ate|ose|id|ol)"
_FEW_WORDS = 50  # these are parsed sooner than that pattern is compiled
_TYPOGRAPHY = str.maketrans("−\xa0\u202f\u2009'’．", "-     .")


class Cells(NamedTuple):
    """The Kind of each cell, and its number or NaN. Until `resolved`, 1.234 and 1,234 both count as fractions."""

    kinds: np.ndarray
    values: np.ndarray

    @property
    def present(self) -> set[Kind]:
        each_a_byte = self.kinds.copy("K").tobytes("A")
        return {kind for kind in Kind if kind.value in each_a_byte}

    def resolved(self, decimal: str) -> np.ndarray:
        """The numbers under this decimal mark."""
        grouped = self.kinds == (Kind.COMMA_OR_GROUP if decimal == "." else Kind.POINT_OR_GROUP).value
        return np.where(grouped, np.round(1000 * self.values), self.values) if grouped.any() else self.values


def tidy(text: str) -> str:
    """Text without stray or invisible spaces, and with one spelling of each accent."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\ufeff", "")
    return " ".join(text.replace("\0", "").split())


def parse(texts: Sequence[str] | np.ndarray | pa.Array, gaps: Collection[str] = ()) -> Cells:
    """Each cell's kind and nearest double. `gaps` are further words for a gap."""
    cells = texts if isinstance(texts, pa.Array) else pa.array(texts, pa.string())
    kinds, values = np.zeros(len(cells), dtype=np.uint8), np.full(len(cells), np.nan)
    simple = _matching(cells, _SIMPLE_NUMBER)
    if simple.all():
        return _parse_simple(cells)
    if simple.any():
        kinds[simple], values[simple] = _parse_simple(cells.filter(simple))
    rest = np.flatnonzero(~simple)
    if not gaps and len(rest) > _FEW_WORDS:
        is_name = _matching(cells.take(rest), _PLAIN_NAME)
        kinds[rest[is_name]] = Kind.TEXT
        rest = rest[~is_name]
    if len(rest):
        distinct = cells.take(rest).dictionary_encode()
        parsed = np.array([_parse_one(text, gaps) for text in distinct.dictionary.to_pylist()])
        kinds[rest], values[rest] = parsed[distinct.indices.to_numpy()].T
    return Cells(kinds, values)


def _matching(cells: pa.Array, pattern: str) -> np.ndarray:
    """Cells are matched as bytes, for which a pattern compiles several times as fast."""
    return pc.match_substring_regex(cells.view(pa.binary()), pattern).to_numpy(zero_copy_only=False)


def _parse_simple(cells: pa.Array) -> Cells:
    """Numbers without thousands marks or spaces, which are nearly all of a table."""
    comma = pc.find_substring(cells, ",").to_numpy()
    pointed = pc.replace_substring(cells, ",", ".") if (comma >= 0).any() else cells
    values, mark = np.array(pointed.cast(pa.float64())), pc.find_substring(pointed, ".").to_numpy()
    kinds = np.full(len(cells), Kind.INTEGER, dtype=np.uint8)
    kinds[(mark >= 0) | (np.abs(values) < 1) & (values != 0)] = Kind.POINT
    kinds[comma >= 0] = Kind.COMMA
    three_places = np.flatnonzero((mark >= 0) & (pc.binary_length(cells).to_numpy() - mark == 4))
    if len(three_places):
        unsure = three_places[_matching(pointed.take(three_places), f"^-?{_SHAPES[Kind.POINT_OR_GROUP]}$")]
        kinds[unsure] = np.where(comma[unsure] >= 0, Kind.COMMA_OR_GROUP, Kind.POINT_OR_GROUP)
    return Cells(kinds, values)


def _parse_one(text: str, gaps: Collection[str]) -> tuple[int, float]:
    text = tidy(text)
    if not text:
        return Kind.EMPTY, np.nan
    if text in gaps or _GAP.fullmatch(text):
        return Kind.GAP, np.nan
    if not (number := _NUMBER.fullmatch(text.translate(_TYPOGRAPHY))):
        return Kind.TEXT, np.nan
    kind = Kind[number.lastgroup or "POINT"]
    thousands = "." if kind in (*COMMA_KINDS, Kind.COMMA_OR_GROUP) else ","
    return kind, float(number[0].replace(" ", "").replace(thousands, "").replace(",", "."))


def mark_missing(cells: Cells, missing: Collection[str]) -> None:
    """Make gaps of the numbers that stand for one, however they are spelled: -999 is also -999.0."""
    codes = parse(list(missing)).values
    marked = np.isin(cells.values, codes[~np.isnan(codes)])
    cells.kinds[marked], cells.values[marked] = Kind.GAP, np.nan


def decimal_mark(cells: Cells, delimiter: str | None) -> str | None:
    """The decimal mark of these numbers, or None where they conflict or leave it open.

    Args:
        cells: The numbers.
        delimiter: That of their file; None for a workbook.
    """
    present = cells.present
    point, comma = bool(present & POINT_KINDS), bool(present & COMMA_KINDS)
    unsure = present & {Kind.POINT_OR_GROUP, Kind.COMMA_OR_GROUP}
    if comma:
        slip = Kind.POINT_OR_GROUP in present and Kind.COMMA_GROUPED not in present
        return None if point or slip else ","
    if not unsure or Kind.POINT_GROUPED in present or (point and Kind.COMMA_OR_GROUP not in present):
        return "."
    if delimiter in (",", None):
        # A lone 1,234 among 1520.5 and 2400.25 may be a slip of the hand. Among 459 and 87.5 it is a thousand.
        ungrouped = np.count_nonzero(np.abs(cells.values) >= 1000)
        return None if point and ungrouped > np.count_nonzero(cells.kinds == Kind.COMMA_OR_GROUP) else "."
    usual, fraction = (",", Kind.COMMA_OR_GROUP) if delimiter == ";" else (".", Kind.POINT_OR_GROUP)
    whole = cells.values[cells.kinds == Kind.INTEGER]
    looks_grouped = ((whole >= 10) & (whole < 1000)).any()
    return usual if unsure == {fraction} and not point and not looks_grouped else None
