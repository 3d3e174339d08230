"""The checks of a figure's arguments: which result, and which of its features, methods or factors."""

from collections.abc import Collection
from difflib import get_close_matches

import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.core.names import compound_names, display_names


def require(result: object, *kinds: type) -> None:
    """Refuse a result that this figure cannot show."""
    if not isinstance(result, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise InputError(f"This figure shows a result of the type {wanted}, not {type(result).__name__}.")


def require_parts(result: object, *parts: str) -> None:
    """Refuse a result that lacks what this figure shows."""
    if lacking := [part for part in parts if getattr(result, part, None) is None]:
        raise InputError(
            f"This figure needs a result that has {listed(lacking)}; this {type(result).__name__} has none."
        )


def choose(what: str, given: str | None, choices: Collection[str]) -> str:
    """The named one of a result's features, methods or factors; left out, the first."""
    if given is None:
        return next(iter(choices))
    if given not in choices:
        raise InputError(f'The result has no {what} "{given}". It has {listed(choices)}.')
    return given


def choose_feature(given: str | None, ranked: pd.Index, features: pd.DataFrame) -> str:
    """The ID of the feature that has this ID or compound name, in any case; left out, the first.

    Of several ions of one compound, the one that comes first in `ranked` is taken.
    """
    if given is None:
        return str(ranked[0])
    if str(given) in ranked:
        return str(given)
    names, wanted = display_names(features), str(given).strip()
    labels = pd.concat([names, compound_names(features).dropna().astype(str), features.index.to_series()])
    for matches in (labels == wanted, labels.str.casefold() == wanted.casefold()):
        if len(found := ranked[ranked.isin(labels.index[matches])]):
            return str(found[0])
    if matches.any():
        raise InputError(f'"{given}" is in the study, but was left out of this result. Its ledger says why.')
    close = get_close_matches(wanted, names[ranked].tolist())
    hint = f"Did you mean {listed(close)}?" if close else f"It has {listed(names[ranked])}."
    raise InputError(f'The result has no feature "{given}". {hint}')
