"""Read sets of compounds: from a mapping, a GMT file, a column of the feature sheet or the names of lipids."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from metabostat.biology.lipids import read_lipid
from metabostat.biology.matching import Catalogue, feature_names
from metabostat.core.errors import InputError, listed
from metabostat.core.paths import user_path
from metabostat.core.sheet import level_text, plain
from metabostat.io.files import TextFile

Sets: TypeAlias = Mapping[str, Iterable[str | float]] | pd.Series | str | PathLike[str]
LIPID_CLASS = "lipid class"
_NO_SET = ("", "na", "nan", "none", "null", "unknown")


@dataclass(frozen=True)
class Matched:
    """Sets as features of one study.

    Attributes:
        members: For each set, the features that each of its members matched, which may be none.
        source: Where the sets came from, in words that follow "from".
        notes: What a reader should know about the matching.
    """

    members: dict[str, dict[str, list[str]]]
    source: str
    notes: list[str] = field(default_factory=list)


def match_sets(sets: Sets, features: pd.DataFrame) -> Matched:
    """The sets that a user gave, in any form, as rows of this feature sheet."""
    if isinstance(sets, pd.Series):
        if sets.index.astype(str).isin(features.index).mean() > 0.5:
            return _from_column(sets.set_axis(sets.index.astype(str)), features, "a column given with the call")
        sets = sets.to_dict()
    if isinstance(sets, Mapping):
        return _looked_up(_from_mapping(sets), features, "a mapping")
    if not isinstance(sets, str | PathLike):
        raise InputError(
            f"sets must be {{set: members}}, a GMT file or the name of a feature column; got {type(sets).__name__}."
        )
    if isinstance(sets, str) and sets in features:
        return _from_column(features[sets], features, f'the feature column "{sets}"')
    if re.fullmatch(r"lipid(s|class(es)?)?", plain(sets)):
        return _lipid_classes(features)
    if not (path := user_path(sets)).is_file():
        raise InputError(
            f'"{sets}" is neither a file nor a column of the feature sheet, which has '
            f'{listed(features.columns, 20) or "none"}. Name one of those, a GMT file, or "{LIPID_CLASS}".'
        )
    members, descriptions = read_gmt(path)
    return _looked_up(members, features, f'the file "{path.name}"', descriptions)


def read_gmt(path: Path) -> tuple[dict[str, list[str]], list[str]]:
    """The sets of a GMT file, and their descriptions. A line is a name, a description and members, between tabs.

    A line without members is skipped.
    """
    file, sets, descriptions = TextFile(path, None), dict[str, list[str]](), []
    file.delimiter = "\t"
    for number, row in file.rows():
        cells = [cell.strip() for cell in row]
        if not any(cells) or cells[0].startswith("#"):
            continue
        if len(cells) < 2 or not cells[0]:
            raise InputError(
                f"{path.name}, line {number}: a line of a GMT file is a set's name, a description and its members, "
                f'with tabs between them; got "{" ".join(cells)[:60]}". Save it as tab-separated text.'
            )
        members = [cell for cell in cells[2:] if cell]
        if not members:  # such as a title, which a spreadsheet pads with tabs
            continue
        if set(sets.setdefault(cells[0], members)) != set(members):
            raise InputError(f'{path.name}, line {number}: an earlier set is also called "{cells[0]}". Rename one.')
        descriptions.append(cells[1])
    return sets, descriptions


def _from_mapping(sets: Mapping[str, object]) -> dict[str, list[str]]:
    found = {}
    for name, members in sets.items():
        if isinstance(members, str | bytes) or not isinstance(members, Iterable):
            raise InputError(f'The set "{name}" must be a list of names or IDs; got {members!r}.')
        if level_text(name) in found:
            raise InputError(f'Two sets are called "{name}". Rename one.')
        found[level_text(name)] = [level_text(member) for member in members if not pd.isna(member)]
    return found


def _looked_up(
    sets: dict[str, list[str]], features: pd.DataFrame, source: str, descriptions: Iterable[str] = ()
) -> Matched:
    wanted = list(dict.fromkeys(member for members in sets.values() for member in members if member))
    if not wanted:
        raise InputError(f"There is no set with a member in {source}. Each set needs a list of names or IDs.")
    catalogue = Catalogue(features)
    found, notes = catalogue.find_all(wanted)
    if not any(found.values()):
        raise InputError(
            f"No member of any set matches a feature. The sets have {listed(wanted, 3)}, and the features are known as "
            f"{listed(feature_names(features), 3)}. Add a column of the same names or IDs to the feature sheet."
        )
    named = [text for text in descriptions if plain(text) not in _NO_SET and text not in sets and catalogue.find(text)]
    if named:
        notes.append(
            f"The second column of a GMT file is a description, so {listed(dict.fromkeys(named), 3)} counted as no "
            "member there. If the file has no descriptions, insert an empty column."
        )
    members = {name: {member: found[member] for member in own if member} for name, own in sets.items()}
    return Matched(members, source, notes)


def _from_column(column: pd.Series, features: pd.DataFrame, source: str) -> Matched:
    """A cell may hold several sets: as a list, or between ";" or "|". Commas are common inside names."""
    members: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for feature, cell in column[column.index.isin(features.index)].dropna().items():
        names = cell if pd.api.types.is_list_like(cell) else re.split(r"[;|](?![^()]*\))", level_text(cell))
        for name in map(level_text, names):
            if plain(name) not in _NO_SET:
                members[name][feature] = [feature]
    if not members:
        raise InputError(f"No feature has a set in {source}. Fill it in, or name another column.")
    return Matched(dict(members), source)


def _lipid_classes(features: pd.DataFrame) -> Matched:
    names = feature_names(features)
    lipids = [read_lipid(name) or read_lipid(feature) for feature, name in names.items()]
    classes = pd.Series([lipid and lipid.family for lipid in lipids], names.index, dtype=object)
    if classes.isna().all():
        raise InputError(
            f'No feature has a lipid\'s shorthand name, such as "PC 34:1"; they are called {listed(names, 3)}. '
            'Put such names in a feature column "name", or name a column that holds the classes.'
        )
    matched = _from_column(classes, features, "the shorthand names of the lipids")
    if len(others := names[classes.isna()]):
        matched.notes.append(f"Not read as lipids, and so in no class ({len(others)} in all): {listed(others, 20)}.")
    return matched
