"""Read the class and the chains of a lipid from its shorthand name."""

import re
from dataclasses import dataclass

from metabostat.core.sheet import plain

_SPELLINGS = {
    "PC": "gpcho gpc",
    "PE": "gpetn gpe",
    "PS": "gpser gps",
    "PI": "gpins gpi",
    "PG": "gpgro gpg",
    "PA": "gpa",
    **{f"L{head}": f"lyso{head.lower()}" for head in ("PC", "PE", "PS", "PI", "PG", "PA")},
    "TG": "tag triacylglycerol triglyceride",
    "DG": "dag diacylglycerol diglyceride",
    "MG": "mag monoacylglycerol",
    "CE": "che chole cholesterylester",
    "FA": "ffa nefa",
    "CAR": "acca acar ac acylcarnitine",
    "SM": "sphingomyelin smoh",
    "Cer": "ceramide cerns cernds ceras cerads cernp cerap cereos",
    "dhCer": "dcer",
    "HexCer": "hex1cer glccer galcer glucer hcer mhc cerg1 hexcerns hexcernds",
    "Hex2Cer": "laccer lcer dhc cerg2",
    "Hex3Cer": "gb3 thc cerg3",
    "SHexCer": "sulfatide",
    "CerP": "c1p cer1p",
    "SPB": "sph so sa",
    "SPBP": "s1p so1p sa1p",
    "BMP": "lbpa",
    **dict.fromkeys(("CL", "MLCL", "PIP", "PIP2", "PIP3", "MGDG", "DGDG", "SQDG", "DGTS", "PEth", "PMeOH"), ""),
    **dict.fromkeys(("GM1", "GM2", "GM3", "GD1", "GD3", "FAHFA", "NAE", "NAPE", "WE", "ST", "CoA", "LSM"), ""),
}
_CLASSES = {spelling: name for name, others in _SPELLINGS.items() for spelling in (name.lower(), *others.split())}
_CHAIN = re.compile(r"(?<!\d)(\d{1,3}):(\d{1,2})(?!\d)")
_MANGLED_CHAIN = re.compile(r"(?<!\d)(\d{2})[._](\d{1,2})(?!\d)")
_BEFORE_CHAINS = re.compile(r"(?i)(.+?)[\s_.(-]*(?:(?:(?<![a-z\d])(?:aa|ae|a|[op])[\s_.]|[op]-)\s*)?(?:[cdtm]\s?)?")
_ETHER = re.compile(r"(?i)(?<![a-z])(?:ae[\s_.]|[op][-._]\d)|:\d+[ep](?![a-z])")
_SPELLED_OUT = re.compile(r"-(GP[CESIGA]|sphingomyelin)\b|\s(sphingomyelin)\b")
_OXYGENS = re.compile(r"OH|;\d?O\d?")
_ONE_FATTY_ACID = re.compile(r"[-_/ (]+N?(FA|NL)[ -]?\d+:\d+")


@dataclass(frozen=True)
class Lipid:
    """A class such as "PC" or "PC O-", and the carbons and double bonds of each chain that the name gives."""

    family: str
    chains: tuple[tuple[int, int], ...]
    oxygens: str = ""

    def _key(self, chains: list[tuple[int, int]]) -> str:
        return f"{self.family} {'_'.join(f'{carbons}:{bonds}' for carbons, bonds in chains)}{self.oxygens}"

    @property
    def species(self) -> str:
        """The same for all spellings, and whichever chain is written first."""
        return self._key(sorted(self.chains))

    @property
    def sum_composition(self) -> str:
        """As in "PC 34:1"."""
        return self._key([(sum(chain[0] for chain in self.chains), sum(chain[1] for chain in self.chains))])


def read_lipid(name: str) -> Lipid | None:
    """The lipid of a name such as "PC 34:1", "TAG(16:0/18:1/18:2)" or "lysoPC a C18:0"; None for any other name."""
    text = name if ":" in name else _MANGLED_CHAIN.sub(r"\1:\2", name)  # R writes PC(34:1) as PC.34.1.
    first = _CHAIN.search(text)
    if first is None:
        return None
    chains = [(int(carbons), int(bonds)) for carbons, bonds in _CHAIN.findall(_one_name(text))]
    chains = [chain for chain in chains if chain[0]]
    family = _family(text[: first.start()], text[first.end() :], len(chains))
    if family is None or not chains:
        return None
    is_plasmalogen = re.search(r"(?<![A-Za-z])P[-._]\d|:\d+p", text) is not None
    if is_plasmalogen:  # P-34:1 and O-34:2 are one formula
        chains[0] = (chains[0][0], chains[0][1] + 1)
    oxygens = "".join(each for each in _OXYGENS.findall(_one_name(text)) if each not in (";O2", ";2O"))
    return Lipid(f"{family} O-" if _ETHER.search(text) else family, tuple(chains), oxygens)


def _one_name(text: str) -> str:
    """The last of "PC 34:1|PC 16:0_18:1", without the one fatty acid of "TAG52:2-FA16:0"."""
    return _ONE_FATTY_ACID.sub("", next(part for part in reversed(text.split("|")) if ":" in part).partition(",")[0])


def _family(before: str, after: str, n_chains: int) -> str | None:
    if spelled := _SPELLED_OUT.search(before):
        family = _CLASSES[spelled[spelled.lastindex or 1].lower()]
        return f"L{family}" if n_chains == 1 and family != "SM" else family
    if plain(before) in ("", "c", "d"):  # the chains come first, as in "16:0-18:1 PC"
        return _CLASSES.get(plain(after.split()[-1])) if " " in after.strip() else None
    # A class may end in a letter that could also start a chain, as in "PC34:1" and "PC C34:1".
    head = _BEFORE_CHAINS.fullmatch(before)
    return _CLASSES.get(plain(before)) or (_CLASSES.get(plain(head[1])) if head else None)
