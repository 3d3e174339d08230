"""Find the features that a name or a database ID stands for, through keys under which its spellings are equal."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pandas as pd

from metabostat.biology.lipids import has_chains, read_lipid
from metabostat.core.arrays import Array
from metabostat.core.blocks import block_names
from metabostat.core.names import compound_names
from metabostat.core.sheet import level_text, plain
from metabostat.design.splits import linked_codes

_IDS = {
    "hmdb": r"(?:hmdb:\s*)?hmdb[\s:_]?0*(\d{1,7})",
    "chebi": r"chebi[\s:_]*0*(\d+)",
    "pubchem": r"(?:pubchem(?:[\s._]?(?:cid|compound))?|cid)[\s:_]*0*(\d+)",
    "kegg": r"(?:(?:kegg(?:\.compound)?|cpd)[\s:_]*)?([cdg]\d{5})",
    "lipidmaps": r"(?:lipidmaps:)?(lm[a-z]{2}[0-9a-z]{8,10})",
    "cas": r"(?:cas[\s:]*)?(\d{2,7}-\d\d-\d)",
}
_ID = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _IDS.items()))
_INCHIKEY = re.compile(r"(?i:inchikey[=:])?([A-Z]{14})(?:-([A-Z]{8})[A-Z]{2}(?:-[A-Z])?)?")
_NO_STEREO = "UHFFFAOY"
_GREEK = str.maketrans({"α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "epsilon", "ω": "omega"})
_ABOUT_THE_ION = re.compile(
    r"[\s_;,]*\[\(?\d?M\s?[-+\]].*|[\s_;,(]+\d?M[-+]\w.*|\*+$|\s\(\d+\)$"
    r"|(?i:[\s_(\[]+(?:pos|neg|positive|negative)[)\]]?$|[\s_,(]+(?:\d?\s?(?:tms|meox|tbdms)[\s,;)]*)+$)"
)
_STEREO = re.compile(r"^(?:\(?(?:dl|[dlrs])\)?|\([-+±]\))[-\s](?=\S{3})")
_PLACEHOLDER = re.compile(
    r"(unk|unidentif|unnamed|unassigned|unannot|not|no(match|id|hit|name|ne$|ms2)|woms2|nan?$|null|feat|peak|metab|comp"
    r"|cmpd|analyte|variable|molecule|frag|isotope|decoy|noise|marker|hilic)"
)
_ID_COLUMN = re.compile(r"hmdb|kegg|chebi|pubchem|inchikey|lipidmaps|lmid|cas|database|identifier|accession|xref|ids?$")
_NUMBERED = {"pubchem": r"pubchem(?!.*(sid|substance))|^cid$", "chebi": "chebi", "hmdb": "hmdb"}
"""The databases whose IDs are also written as bare numbers, and the titles of their columns."""
_NUMBERS_ARE = {"": "feature IDs", "pubchem:": "PubChem CIDs", "chebi:": "ChEBI IDs"}
_BETWEEN_IDS = re.compile(r"[;|,/]|(?<=\d)\s+")
_LISTS = (list, tuple, set, np.ndarray)
_BETWEEN_NAMES = re.compile(r"\||;\s|;(?=[A-Za-z]{3})|(?<=[a-z]{4})\s?/\s?(?=[\w-]{4})")


class Key(NamedTuple):
    """`exact` is equal for equal compounds. `general` leaves out stereochemistry, or how chains share their carbons."""

    exact: str
    general: str


@lru_cache(maxsize=2**16)
def id_key(text: str) -> Key | None:
    """The key of an HMDB, KEGG, ChEBI, PubChem, LIPID MAPS or CAS ID, or of an InChIKey; None for other text."""
    text = text.strip()
    if inchikey := _INCHIKEY.fullmatch(text.upper() if text.count("-") == 2 else text):
        skeleton = f"inchikey:{inchikey[1]}"
        return Key(skeleton if inchikey[2] in (None, _NO_STEREO) else f"{skeleton}-{inchikey[2]}", skeleton)
    found = _ID.fullmatch(text.lower())
    if found is None or found.lastindex is None or found[found.lastindex + 1] == "0":
        return None
    key = f"{found.lastgroup}:{found[found.lastindex + 1]}"
    return Key(key, key)


def name_key(name: str) -> Key:
    """The key of a name, whatever its case and punctuation. "Citric acid [M-H]-" is "citrate"."""
    bare = _ABOUT_THE_ION.sub("", name.strip()) or name
    if lipid := read_lipid(bare):
        return Key(lipid.molecular_species, lipid.species)
    text = unicodedata.normalize("NFKC", bare).casefold().translate(_GREEK)
    text = re.sub(r"ic[\s_.-]*acid", "ate", text)
    return Key(_letters_and_digits(text), _letters_and_digits(_STEREO.sub("", text)))


def _letters_and_digits(text: str) -> str:
    """Numbers stay apart, since 1,2-dihydroxy is not 12-dihydroxy."""
    return ".".join(re.sub(r"[\W_]+", "", part) for part in re.split(r"(?<=\d)[\W_]+(?=\d)", text))


def is_placeholder(name: str) -> bool:
    """Whether a name, such as "Unknown 12" or "no match", names no compound."""
    return _PLACEHOLDER.match(_letters_and_digits(name.lower())) is not None


@lru_cache(maxsize=2**16)
def main_word(name: str) -> str | None:
    """What two ions of one compound must share if both are named; None for a label such as M123T45."""
    if has_chains(name):
        return name_key(name).general
    word = re.search(r"[^\W\d_]{4,}", re.sub(r"ic acid", "ate", name.casefold()))
    return None if word is None or is_placeholder(name) or is_placeholder(word[0]) else word[0]


def feature_names(features: pd.DataFrame) -> pd.Series:
    """Each feature's compound name, or else its ID as it was before any merge."""
    ids, blocks = pd.Series(features.index.tolist(), features.index, object), block_names(features)
    if blocks is not None:
        ids[:] = [re.sub(rf"^{re.escape(block)}[\W_]+", "", name) for name, block in zip(ids, blocks, strict=True)]
    names = compound_names(features)
    return names.fillna(ids) if names.count() else ids.rename(None)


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
        known = column.dropna() if column.hasnans else column
        cells = [";".join(map(level_text, cell)) if isinstance(cell, _LISTS) else cell for cell in known.tolist()]
        yield dict(zip(known.index.tolist(), map(_keys_in, cells, repeat(database)), strict=True))


@lru_cache(maxsize=2**16, typed=True)
def _keys_in(cell: object, database: str) -> tuple[Key, ...]:
    """The keys in one cell. A bare number belongs to the column's database."""
    if isinstance(cell, str) and (whole := id_key(cell)):
        return (whole,)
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
