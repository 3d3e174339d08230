"""The factors of an experiment, the spacing of ordinal levels as people type them, and the cells that levels form."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from numbers import Real

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array, row_codes
from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import as_factor, as_names, level_text, level_texts, require_column

Spacing = str | Sequence[Hashable] | Mapping[Hashable, float] | None
""""real" (or None), "even", the levels in order (evenly spaced), or a code for each level."""
Names = str | Sequence[str] | None
Ordinals = Names | Mapping[str, Spacing]

# A hyphen after a letter could be a separator or a sign, so "day-2" does not match.
_QUANTITY = re.compile(
    r"(?P<prefix>[^\d+.,-]*?)\s*(?P<number>(?:(?<!\w)[+-])?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)(?P<unit>.*)"
)
_AS_TYPED = str.maketrans("−–—‒‐‑E", "------e")  # word processors turn a minus sign into any of these
_SECONDS = {
    "s|secs?|seconds?": 1,
    "mins?|minutes?": 60,
    "h|hrs?|hours?": 3600,
    "d|days?": 86400,
    "w|wks?|weeks?": 604800,
}


@dataclass(frozen=True)
class Factor:
    """A factor's levels as text and, if it is ordinal, their positions on its axis."""

    name: str
    levels: tuple[str, ...]
    positions: tuple[float, ...] | None = None

    @property
    def kind(self) -> str:
        return "categorical" if self.positions is None else "ordinal"


@dataclass(frozen=True)
class Factorial:
    """Which combinations of levels exist, and which one each sample has.

    Attributes:
        factors: The categorical factors, then the ordinal ones.
        cells: One row per combination that exists, holding each factor's level number.
        cell_of: The row of `cells` for each sample.
    """

    factors: tuple[Factor, ...]
    cells: Array
    cell_of: Array

    @property
    def names(self) -> list[str]:
        return [factor.name for factor in self.factors]

    @property
    def codes(self) -> Array:
        """Level numbers, samples × factors."""
        return self.cells[self.cell_of]

    @property
    def cell_names(self) -> list[str]:
        return [" / ".join(f.levels[code] for f, code in zip(self.factors, cell, strict=True)) for cell in self.cells]

    @property
    def pairs(self) -> dict[str, tuple[int, int]]:
        """Each pair of factors, under the name of their interaction."""
        return {f"{self.names[i]} × {self.names[j]}": (i, j) for i, j in combinations(range(len(self.factors)), 2)}

    def labels(self, codes: Array, index: pd.Index | None = None) -> pd.DataFrame:
        """Level numbers as a table of categories in the levels' order."""
        columns = {
            factor.name: pd.Categorical.from_codes(codes[:, i], list(factor.levels), factor.positions is not None)
            for i, factor in enumerate(self.factors)
        }
        return pd.DataFrame(columns, index=index)

    def combined(self, factors: Sequence[int]) -> Array:
        """For each cell, a number for its combination of levels of these factors."""
        return row_codes(self.cells[:, list(factors)])

    def others(self, factor: int) -> Array:
        """For each cell, a number for its combination of levels of all other factors."""
        return self.combined([i for i in range(len(self.factors)) if i != factor])


def factor_names(categorical: Names, ordinal: Ordinals) -> tuple[list[str], dict[str, Spacing]]:
    """The categorical factors, and the spacing asked for each ordinal one."""
    plain, ranked = as_names(categorical), as_names(ordinal)
    if not plain and not ranked:
        raise InputError('Name at least one factor, as in categorical=["strain"] or ordinal=["time"].')
    if repeated := sorted({str(name) for name in plain + ranked if (plain + ranked).count(name) > 1}):
        raise InputError(f"{listed(repeated)} is named twice. Name each factor once, as categorical or as ordinal.")
    for name in plain + ranked:
        if not isinstance(name, str):
            raise InputError(f"Factors are named by their columns in the sample sheet; got {name!r}.")
    return plain, {name: ordinal[name] if isinstance(ordinal, Mapping) else None for name in ranked}


def find_factorial(sheet: pd.DataFrame, categorical: Names, ordinal: Ordinals) -> Factorial:
    """Read the design from a sample sheet in which every row has a level of every factor."""
    plain, spacings = factor_names(categorical, ordinal)
    factors, codes = [], []
    for name in [*plain, *spacings]:
        column = require_column(sheet, name, "factor")
        text = level_texts(column)
        if (blank := column.isna() | (text == "")).any():
            raise InputError(f'The samples {listed(sheet.index[blank])} have no "{name}". Fill it in, or drop them.')
        levels = list(as_factor(column).cat.categories)
        if len(levels) < 2:
            raise InputError(f'The factor "{name}" needs two levels and has {listed(levels) or "none"}. Leave it out.')
        if name in spacings:
            is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
            positions = ordinal_codes(name, levels, spacings[name], is_ordered)
            factors.append(Factor(name, tuple(positions), tuple(positions.values())))
        else:
            factors.append(Factor(name, tuple(levels)))
        codes.append(pd.Index(factors[-1].levels).get_indexer(text))
    cells, cell_of = np.unique(np.column_stack(codes).astype(np.int64), axis=0, return_inverse=True)
    return Factorial(tuple(factors), cells, cell_of.ravel())


def replicates(groups: Array, units: Array) -> Array:
    """How many independent units each group (a cell or a level) holds."""
    return np.bincount(np.unique(np.column_stack([groups, units]), axis=0)[:, 0])


def require_replicated_levels(design: Factorial, units: Array) -> None:
    """Refuse a class that could never be both learned and tested."""
    for factor, codes in zip(design.factors, design.codes.T, strict=True):
        lone = [level for level, count in zip(factor.levels, replicates(codes, units), strict=True) if count < 2]
        if lone and factor.positions is None:
            raise InputError(
                f'Level {listed(lone)} of "{factor.name}" has one independent sample; each level needs at least two. '
                "Check its label, or exclude it."
            )


def entangled(design: Factorial) -> dict[str, list[str]]:
    """Each factor whose level follows from those of other factors, with the fewest factors that fix it."""
    found: dict[str, list[str]] = {}
    for i, name in enumerate(design.names):
        rest = [j for j in range(len(design.factors)) if j != i]
        if not rest or design.others(i).max() + 1 < len(design.cells):
            continue
        for j in list(rest):
            fewer = [k for k in rest if k != j]
            if design.combined(fewer).max() == design.combined([*fewer, i]).max():
                rest = fewer
        found[name] = [design.names[j] for j in rest]
    return found


def ordinal_codes(name: str, levels: Sequence[str], spacing: Spacing, ordered: bool) -> dict[str, float]:
    """The position of each level on the factor's axis, in rising order.

    Args:
        name: The factor, for messages.
        levels: Its levels, as text.
        spacing: What the user asked for.
        ordered: Whether `levels` come in a declared order, which serves where they are not quantities.
    """
    if spacing is None or (isinstance(spacing, str) and spacing in ("real", "even")):
        codes = _quantities(levels)
        if codes is None and not ordered:
            example = ", ".join(f'"{level}": {code}' for code, level in enumerate(levels[:3]))
            raise InputError(
                f'The levels of the ordinal factor "{name}" ({listed(levels)}) are not numbers in one unit. List them '
                f'in order, as in ordinal={{"{name}": ["low", "high"]}}, or give each a code, as in '
                f'ordinal={{"{name}": {{{example}}}}}, or treat the factor as categorical.'
            )
        codes = codes or {level: float(rank) for rank, level in enumerate(levels)}
    else:
        codes = _given(name, levels, spacing)
    order = sorted(levels, key=codes.__getitem__)
    for low, high in pairwise(order):
        if codes[low] == codes[high]:
            raise InputError(
                f'The levels "{low}" and "{high}" of "{name}" have the same value. '
                "Spell them alike in the sample sheet, or give them different codes."
            )
    even = isinstance(spacing, str) and spacing == "even"
    return {level: float(rank) if even else codes[level] for rank, level in enumerate(order)}


def _given(name: str, levels: Sequence[str], spacing: Spacing) -> dict[str, float]:
    if spacing is None or isinstance(spacing, str | set) or not np.iterable(spacing):
        raise InputError(
            f'The spacing {spacing!r} of "{name}" is not known. Use "real", "even", a list of its levels in order, '
            "or a dict with a code for each level."
        )
    pairs = list(spacing.items()) if hasattr(spacing, "items") else [(level, i) for i, level in enumerate(spacing)]
    codes = {level_text(level): code for level, code in pairs}
    if len(codes) < len(pairs):
        raise InputError(f'The levels given for "{name}" repeat one. Name each once.')
    if missing := [level for level in levels if level not in codes]:
        raise InputError(f'The levels given for "{name}" ({listed(codes)}) lack {listed(missing)}. Add them.')
    for level, code in codes.items():
        if not isinstance(code, Real) or not np.isfinite(float(code)):
            raise InputError(f'The code of level "{level}" of "{name}" must be a number; got {code!r}.')
    return {level: float(codes[level]) for level in levels}


def _quantities(levels: Sequence[str]) -> dict[str, float] | None:
    """Read "0.2 mg/mL", "T1" or "10 min" beside "1 h"; None unless all levels are on one axis."""
    if set(levels) == {"False", "True"}:
        return {"False": 0.0, "True": 1.0}
    matches = [match for level in levels if (match := _QUANTITY.fullmatch(level.translate(_AS_TYPED)))]
    if len(matches) < len(levels) or len({match["prefix"].lower() for match in matches}) > 1:
        return None
    numbers, units = [float(match["number"]) for match in matches], [match["unit"].strip() for match in matches]
    if any(re.match(r"[.,:/-]?\s*\d", unit) for unit in units):
        return None
    # Zero is zero in any unit.
    named = {unit for number, unit in zip(numbers, units, strict=True) if number}
    if len(named) > 1:
        size = {unit: s for unit in named for names, s in _SECONDS.items() if re.fullmatch(names, unit.lower())}
        if len(size) < len(named):
            return None
        numbers = [number * size.get(unit, 0) / min(size.values()) for number, unit in zip(numbers, units, strict=True)]
    return dict(zip(levels, numbers, strict=True))
