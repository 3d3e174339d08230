"""Matching the IDs of a sheet to those of a table."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

import pandas as pd

from metabostat.core.sheet import BATCH_NAMES, RUN_ORDER_NAMES, level_text
from metabostat.io.cells import tidy
from metabostat.io.vocabulary import FEATURE_ID, SAMPLE_ID, SUBJECT_ID, is_named, without_ending

INDEX = "index of the DataFrame"


@lru_cache(maxsize=1 << 14)
def _loose(name: str) -> str:
    """A name as it survives R's make.names, a spreadsheet and retyping."""
    name = re.sub(r"[\W_]", "_", without_ending(name).casefold())
    return re.sub(r"^x?0*(?=\d)", "", name)


_SPELLINGS: tuple[Callable[[str], str], ...] = (str, without_ending, _loose)


def match_ids(given: Sequence[str], ids: Sequence[str]) -> dict[str, str]:
    """The ID in `ids` for each given one that has it: as written, or else in a spelling that fits no other."""
    matched: dict[str, str] = {}
    for spell in _SPELLINGS:
        taken = set(matched.values())
        if not (left := {name: spell(name) for name in dict.fromkeys(given) if name and name not in matched}):
            break
        right = {name: spell(name) for name in ids if name and name not in taken}
        counts = Counter([*left.values(), *right.values()])
        by_key = {key: name for name, key in right.items()}
        matched |= {name: by_key[key] for name, key in left.items() if key in by_key and counts[key] == 2}
    return matched


def as_text(column: pd.Series | pd.Index) -> list[str]:
    """Labels as a file would have them."""
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return ["" if is_gap else tidy(level_text(value)) for value, is_gap in cells]


def _claim(name: str) -> int:
    """How strongly a column's name says that it holds the IDs."""
    if name == INDEX or is_named(name, rf"(sample)?(id|name)|sample(no|number|code)?|{FEATURE_ID}"):
        return 2
    if is_named(name, rf"{RUN_ORDER_NAMES}|{BATCH_NAMES}|age|rank"):
        return -1
    return int(is_named(name, rf"(?!injection$)({SAMPLE_ID}|{SUBJECT_ID})|(lab|tube|vial|study)id"))


def best_matches(sheet: pd.DataFrame, ids: Sequence[str]) -> list[tuple[int, dict[str, str]]]:
    """The columns of a sheet that hold most of these IDs, with their matches. Of equals, those named most like IDs."""
    columns, wanted = [as_text(column) for _, column in sheet.items()], set(ids)
    matches = [{name: name for name in column if name and name in wanted} for column in columns]
    # Other spellings are slow to try, and cannot better a column of words that matches in full.
    if not any(len(found) == min(len(wanted), len(sheet)) and not "".join(found).isdigit() for found in matches):
        matches = [match_ids(column, ids) for column in columns]

    def rank(position: int) -> tuple[int, int]:
        claim, count = _claim(str(sheet.columns[position])), len(matches[position])
        # A run order or an age matches IDs such as 1, 2, 3 by accident.
        by_accident = claim < 1 and count > len(matches[0]) and all(map(str.isdigit, matches[position]))
        return 0 if by_accident else count, claim

    ranks = list(map(rank, range(len(matches))))
    return [(position, matches[position]) for position, each in enumerate(ranks) if each == max(ranks)]


def best_match(sheet: pd.DataFrame, ids: Sequence[str]) -> tuple[int, dict[str, str]]:
    """The first of `best_matches`."""
    return best_matches(sheet, ids)[0]


def by_occurrence(frame: pd.DataFrame) -> pd.DataFrame:
    """Index the second "citrate" as ("citrate", 1), so that repeated names pair up in order."""
    return frame.set_index(frame.groupby(level=0).cumcount().to_numpy(), append=True)
