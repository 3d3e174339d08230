"""Keys under which the spellings of one compound's name, or of its database ID, are equal."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from metabostat.biology.lipids import has_chains, read_lipid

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
