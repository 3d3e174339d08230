"""The order and spacing of an ordinal factor's levels, from the way people type them."""

import re
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from numbers import Real

import numpy as np

from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import level_text

Spacing = str | Sequence[Hashable] | Mapping[Hashable, float] | None
""""real" (or None), "even", the levels in order (evenly spaced), or a code for each level."""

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
