"""Find the features that a name or a database ID stands for."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pandas as pd

from metabostat.biology.identities import Key, id_key, is_placeholder, main_word, name_key
from metabostat.core.arrays import Array
from metabostat.core.blocks import block_names
from metabostat.core.names import compound_names
from metabostat.core.sheet import level_text, plain
from metabostat.design.splits import linked_codes

_ID_COLUMN = re.compile(r"hmdb|kegg|chebi|pubchem|inchikey|lipidmaps|lmid|cas|database|identifier|accession|xref|ids?$")
_NUMBERED = {"pubchem": r"pubchem(?!.*(sid|substance))|^cid$", "chebi": "chebi", "hmdb": "hmdb"}
"""The databases whose IDs are also written as bare numbers, and the titles of their columns."""
_NUMBERS_ARE = {"": "feature IDs", "pubchem:": "PubChem CIDs", "chebi:": "ChEBI IDs"}
_BETWEEN_IDS = re.compile(r"[;|,/]|(?<=\d)\s+")
_LISTS = (list, tuple, set, np.ndarray)
_BETWEEN_NAMES = re.compile(r"\||;\s|;(?=[A-Za-z]{3})|(?<=[a-z]{4})\s?/\s?(?=[\w-]{4})")


def feature_names(features: pd.DataFrame) -> pd.Series:
    """Each feature's compound name, or else its ID as it was before any merge."""
    ids, blocks = features.index.to_series().astype(object), block_names(features)
    if blocks is not None:
        ids[:] = [re.sub(rf"^{re.escape(block)}[\W_]+", "", name) for name, block in zip(ids, blocks, strict=True)]
    return compound_names(features).fillna(ids)


def identified_names(features: pd.DataFrame) -> pd.Series:
    """The names that stand for a compound, unlike "M181T144" or "Unknown 12"."""
    names = feature_names(features)
    named = names[compound_names(features).notna() | names.map(main_word).notna()]
    return named[~named.map(is_placeholder).astype(bool)]


def database_ids(features: pd.DataFrame) -> Iterator[dict[str, tuple[Key, ...]]]:
    """For each column of IDs, the keys in each feature's cell."""
    for title, column in features.items():
        if not _ID_COLUMN.search(plain(title)):
            continue
        database = next((name for name, pattern in _NUMBERED.items() if re.search(pattern, plain(title))), "")
        known = column.dropna()
        cells = [";".join(map(level_text, cell)) if isinstance(cell, _LISTS) else cell for cell in known.tolist()]
        yield {feature: _keys_in(cell, database) for feature, cell in zip(known.index.tolist(), cells, strict=True)}


@lru_cache(maxsize=2**16, typed=True)
def _keys_in(cell: object, database: str) -> tuple[Key, ...]:
    """The keys in one cell. A bare number belongs to the column's database."""
    parts = map(str.strip, _BETWEEN_IDS.split(level_text(cell)))
    return tuple(key for part in parts if (key := id_key(f"{database}:{part}" if part.isdigit() else part)))


class Catalogue:
    """The features of a study under their IDs, their names and their database IDs."""

    def __init__(self, features: pd.DataFrame) -> None:
        self._ids = set(features.index)
        self._exact: dict[str, set[str]] = defaultdict(set)
        self._general: dict[str, set[str]] = defaultdict(set)
        synonyms = [column.dropna() for title, column in features.items() if "synonym" in plain(title)]
        for feature, name in pd.concat([feature_names(features), features.index.to_series(), *synonyms]).items():
            for text in {str(name), *_BETWEEN_NAMES.split(str(name))}:
                self._add(feature, id_key(text) or name_key(text))
        for column in database_ids(features):
            for feature, keys in column.items():
                for key in keys:
                    self._add(feature, key)

    def _add(self, feature: str, key: Key) -> None:
        if key.exact:
            self._exact[key.exact].add(feature)
            self._general[key.general].add(feature)

    def find(self, member: str) -> list[str]:
        """The features of this ID or name. "Alanine" finds "L-alanine", and the reverse, but "D-alanine" does not."""
        key = id_key(member) or name_key(member)
        if member in self._ids and main_word(member) is None and id_key(member) is None:
            return [member]
        found = self._exact.get(key.exact) or self._exact.get(key.general) or self._general.get(key.exact)
        return sorted(found or ())

    def find_all(self, members: list[str]) -> tuple[dict[str, list[str]], list[str]]:
        """The features of each member, and notes. Bare numbers are all read in the one way that matches the most."""
        numbers = [member for member in members if member.isdigit()]
        counts = {prefix: sum(bool(self.find(prefix + each)) for each in numbers) for prefix in _NUMBERS_ARE}
        prefix = max(counts, key=counts.__getitem__)
        notes = []
        if np.count_nonzero(list(counts.values())) > 1:
            notes.append(
                f'Members that are bare numbers were read as {_NUMBERS_ARE[prefix]}. Write "CID:5793" or '
                '"CHEBI:17234" to say which you mean.'
            )
        return {member: self.find(prefix + member if member.isdigit() else member) for member in members}, notes


def same_compound(features: pd.DataFrame, compounds: pd.DataFrame) -> Array:
    """A code per feature, shared by the ions of a compound, and by features of one name or ID in any block."""
    labels = [
        {feature: name_key(name).exact for feature, name in identified_names(features).items()},
        *({feature: own[0].exact for feature, own in each.items() if len(own) == 1} for each in database_ids(features)),
    ]
    alike = (np.array([each.get(feature) or f" {feature}" for feature in features.index]) for each in labels)
    return linked_codes(compounds.loc[features.index, "compound"].to_numpy(), *alike)
