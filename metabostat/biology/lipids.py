"""The class and composition of a lipid, as Goslin reads its name (Kopczynski et al. 2020, Anal Chem 92:10957)."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from threading import Lock
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pygoslin.domain.LipidAdduct import LipidAdduct

_CHAIN = re.compile(r"(?<![\d.])\d{1,3}:\d{1,2}(?![\d.])|^[A-Za-z]{2,}\.?\d\d\.\d\d?(?!\d)")
"""Carbons and double bonds, also as R writes them in a column's name."""
_CLASS = re.compile(r"[A-Za-z]{2}|S1P")
"""A bare "C18:1" has none: it is a fatty acid to some vendors, and an acylcarnitine to others."""
_LONGEST_NAME = 150  # LIPID MAPS has names of 142 characters
_VENDORS_SPELLINGS = {
    r"^PC aa C": "PC ",  # Biocrates
    r"^PC ae C": "PC O-",
    r"^lysoPC a C": "LPC ",
    r"^TG\((\d+:\d+)_(\d+:\d+)\)$": r"TG \1_\2",
    r"(\(d\d+:\d)_": r"\1/",
    r"\s(\[.*\]|NEG|POS)$": "",  # a transition or a polarity
    r"^.*\|(?=.*:)": "",  # MS-DIAL
    r";(\d)O": r";O\1",
    r"^.*-GP([CESIGA]) \((.*/.*)\)\**$": r"P\1(\2)",  # Metabolon
    r"^.*-GP([CESIGA]) \((.*)\)\**$": r"LP\1(\2)",
    r"^([A-Za-z]+)\.(\d\d)\.(\d\d?)\.?$": r"\1 \2:\3",  # R's make.names
}
_ONE_THREAD_AT_A_TIME = Lock()


@dataclass(frozen=True)
class Lipid:
    """A lipid at three levels of detail.

    Attributes:
        family: The class, such as "PC". Ethers and plasmalogens are one apart, "PC O-".
        species: The sum composition, such as "PC 34:1".
        molecular_species: With the chains in a fixed order, "PC 16:0_18:1"; the species if the name gives none.
    """

    family: str
    species: str
    molecular_species: str


def has_chains(name: str) -> bool:
    """Whether a name has the form of a lipid's shorthand. Goslin takes a millisecond, so it is asked of no other."""
    return bool(_CHAIN.search(name) and _CLASS.search(name)) and len(name) <= _LONGEST_NAME


@lru_cache(maxsize=2**16)
def read_lipid(name: str) -> Lipid | None:
    """The lipid of a shorthand name such as "PC 34:1" or "TAG(16:0/18:1/18:2)"; None if Goslin cannot read it."""
    if not has_chains(name):
        return None
    from pygoslin.domain.LipidLevel import LipidLevel

    for spelling, standard in _VENDORS_SPELLINGS.items():
        name = re.sub(spelling, standard, name.strip())
    try:
        with _ONE_THREAD_AT_A_TIME:
            lipid = _parser()(name).lipid
        species = lipid.get_lipid_string(LipidLevel.SPECIES)
        is_resolved = lipid.info.level.value >= LipidLevel.MOLECULAR_SPECIES.value
        resolved = lipid.get_lipid_string(LipidLevel.MOLECULAR_SPECIES) if is_resolved else species
    except Exception:  # beside its own exceptions, pygoslin lets out KeyError and others
        return None
    family = re.sub(r"-[OP]$", " O-", lipid.get_extended_class()).replace("SE 27:1", "CE")
    head, _, chains = resolved.partition(" ")
    return Lipid(family, species, f"{head} {'_'.join(sorted(chains.split('_')))}")


@cache
def _parser() -> Callable[[str], "LipidAdduct"]:
    from pygoslin.parser.Parser import LipidParser

    return LipidParser().parse
