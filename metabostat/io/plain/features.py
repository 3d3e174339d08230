"""Which lines are features, and which describe the samples.

Features differ among themselves, so no one sign settles it. A line is a feature without question if it is named as
one and its values could be one's. Anything less, where covariates are found, is a doubt.
"""

import re
from dataclasses import dataclass

import numpy as np

from metabostat.core.arrays import column_medians
from metabostat.core.names import is_lineage
from metabostat.core.sheet import plain
from metabostat.io import vocabulary as words
from metabostat.io.plain.axis import Axis, Verdict, amid, comparable, correlation, decimal_places, mean, spread

_END = 40
_REFERENCES = 100
_NAMES_READ = 2000
_FEW_ODD = 3
_FEW_COVARIATES = 10
_OLDEST = 120  # no age or pH is above this
_TWO_MEANINGS = re.compile(r"NO|AGEs?|pH|[Pp]rotein.*")  # nitric oxide and glycation end products, or number and age


@dataclass(frozen=True)
class _Names:
    """What the names say, as masks over the lines that are not known to be metadata.

    Attributes:
        ids: In a long series, such as M123T45.
        named: Those, and the names of compounds.
        unnamed: The others.
        facts: With a word such as "score" or "LDL".
        near_end: Among the first or last few.
        compounds: Those that were read, and are named but not as one of a series.
    """

    ids: np.ndarray
    named: np.ndarray
    unnamed: np.ndarray
    facts: np.ndarray
    near_end: np.ndarray
    compounds: np.ndarray

    @classmethod
    def of(cls, axis: Axis, unsure: np.ndarray) -> "_Names":
        lines = np.flatnonzero(unsure)
        near_end = _mask(axis, [*lines[:_END], *lines[-_END:]])
        # Of thousands of different names, only some are read.
        read = unsure & (near_end | np.isin(axis.family, spread(np.arange(axis.family.max() + 1), _NAMES_READ)))
        clinical = axis.where(words.mentions_clinical_test, read)
        is_lipoprotein_panel = clinical.sum() >= max(8, 0.2 * read.sum())
        facts = axis.where(words.mentions_sample_fact, read & (axis.family_size < len(lines) / 2))
        compounds = axis.where(lambda name: not name or words.names_a_compound(name), read)
        # A short series beside a longer one, such as PC1 to PC5, may be of covariates.
        long_enough = min(len(lines) / 2, max(10, min(30, len(lines) / 4)))
        ids = unsure & axis.in_series & (compounds | (axis.family_size >= long_enough))
        if is_lipoprotein_panel:
            compounds |= clinical
        else:
            facts |= clinical
        named = unsure & (~read | (ids & ~facts) | (compounds & ~(facts & near_end)))
        return cls(ids & named, named, unsure & ~named, facts, near_end, named & read & ~ids)

    @property
    def mostly_named(self) -> bool:
        return bool(self.named.sum() >= max(2, self.unnamed.sum() / 2))

    @property
    def mostly_ids(self) -> bool:
        return self.mostly_named and bool(self.ids.sum() >= 0.9 * self.named.sum())


def judge_features(axis: Axis, known: np.ndarray) -> Verdict:
    """Judge lines that would otherwise be features. `known` are those of words, or named as facts about samples."""
    letters = _only_letters(axis, known)
    known = known & ~letters
    if (~known).sum() < 2 or not len(axis.across):
        return Verdict(known, np.zeros_like(known))
    names = _Names.of(axis, ~known)
    # A clinical glucose, or the dose of a spiked compound, has a compound's name.
    outermost = _mask(axis, [*np.flatnonzero(names.named)[:1], *np.flatnonzero(names.named)[-1:]])
    beside = names.named & ~names.ids & (outermost | names.mostly_ids)
    tried = names.unnamed | names.compounds | beside | (known & ~axis.text)
    references = _references(names)
    signs, coded = np.zeros(len(known), dtype=int), np.zeros_like(known)
    if tried.any():
        signs[tried], coded[tried] = unlike_features(axis, np.flatnonzero(tried), references)
    unlike = signs > 0

    unnamed = _judge_unnamed(axis, names, known, unlike, coded)
    beyond_series = beside & names.mostly_ids & ~amid(~names.ids) & ~axis.has_digit
    misnamed = (beside & coded) | (beyond_series & unlike)
    facts = _judge_known(axis, names, known, unlike)
    aside = facts.aside | unnamed.aside | misnamed
    doubtful = (unnamed.doubtful & ~letters) | unnamed.aside | misnamed | (facts.doubtful & ~coded)
    if len(references) > 5:
        doubtful |= (beside & unlike) | beyond_series
        doubtful |= names.compounds & (names.facts | (signs > 1))
        doubtful |= _cut_off(aside | (unnamed.doubtful & names.facts), ~axis.text) & ~names.ids
    taxa = axis.where(is_lineage, doubtful)  # the common ones are unlike the rare, which makes them no covariates
    return Verdict(aside & ~taxa, doubtful & ~taxa, names.unnamed & names.mostly_named & ~letters)


def _cut_off(covariates: np.ndarray, numeric: np.ndarray) -> np.ndarray:
    """The few lines that numeric covariates part from the features, as with the glucose in "age, glucose, LDL"."""
    others = ~covariates
    run = np.cumsum(covariates & numeric)
    apart = others & (run != np.bincount(run, others).argmax())
    return apart & (apart.sum() <= min(_FEW_COVARIATES, others.sum() / 4))


def _judge_unnamed(axis: Axis, names: _Names, known: np.ndarray, unlike: np.ndarray, coded: np.ndarray) -> Verdict:
    """Covariates are mostly found at either end of the features, or beside other metadata."""
    unnamed, outer = names.unnamed, names.unnamed & names.near_end
    if names.mostly_named:
        outer = unnamed & (~amid(~names.named) | _runs_beside(known, unnamed))
    aside = unnamed & (coded | (names.facts & (unlike | names.mostly_ids)) | (unlike & names.mostly_ids))
    aside |= outer & (names.facts | (unlike & names.mostly_named) | names.mostly_ids)
    aside |= outer & (_ahead_of(known, unnamed) | _has_levels(axis, outer))
    if names.mostly_named:  # ahead of the first feature, all up to the last of the metadata is metadata
        leading = np.logical_and.accumulate(known | unnamed)
        aside |= unnamed & np.logical_or.accumulate((aside & leading)[::-1])[::-1]
    # A few names show too little to doubt one of another language by its spelling alone.
    spelling_tells = axis.where(re.compile(r"[\w ./()%-]+", re.ASCII).fullmatch, outer) | (names.named.sum() > 5)
    doubtful = unnamed & (unlike | names.facts | names.mostly_ids)
    # Where many names are unfamiliar, one more says nothing.
    is_odd = (unnamed & ~doubtful).sum() <= _FEW_ODD and names.named.sum() > 5
    return Verdict(aside, doubtful | (names.mostly_named & ((outer & spelling_tells) | (unnamed & is_odd))))


def _judge_known(axis: Axis, names: _Names, known: np.ndarray, unlike: np.ndarray) -> Verdict:
    """A line with the name of a fact may yet be a feature, if it stands among them or its name has two meanings."""
    numeric = known & ~axis.text
    inside = numeric & amid(~names.named if names.mostly_named else known)
    ambiguous = axis.where(_TWO_MEANINGS.fullmatch, numeric)
    is_large = np.zeros_like(known)
    is_large[ambiguous] = (np.abs(axis.values(np.flatnonzero(ambiguous))) > _OLDEST).any(axis=1)
    measured = ambiguous & ((inside & ~unlike) | (is_large & (inside | ~unlike)))
    doubtful = (inside & (not names.mostly_ids)) | (ambiguous & (inside | is_large | ~unlike))
    return Verdict(known & ~measured, doubtful)


def _mask(axis: Axis, lines: list[int]) -> np.ndarray:
    mask = np.zeros(len(axis.names), dtype=bool)
    mask[lines] = True
    return mask


def _references(names: _Names) -> np.ndarray:
    """Lines that are very likely features: the named ones, or else those in the middle."""
    if names.mostly_named:
        return spread(np.flatnonzero(names.named), _REFERENCES)
    lines = np.flatnonzero(names.named | names.unnamed)
    margin = min(_END, len(lines) // 4) if len(lines) > 12 else 0
    return spread(lines[margin : len(lines) - margin], _REFERENCES)


def _only_letters(axis: Axis, known: np.ndarray) -> np.ndarray:
    """N, P and Y are no metadata among amino acids called A to Z, or amid the intensities; nor is $x^$."""
    letter = axis.where(lambda name: len(plain(name)) == 1, known & ~axis.text)
    if not letter.any():
        return letter
    single = axis.where(lambda name: len(name) == 1)
    dressed = axis.where(lambda name: not re.fullmatch(r"[\w .%-]*", name), letter)
    return letter & (dressed | amid(known) | (single & (2 * (single & ~known).sum() >= len(known))))


def _runs_beside(anchors: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Those of the lines that reach an anchor through one another."""
    run = np.cumsum(~(anchors | lines))
    return lines & np.isin(run, run[anchors])


def _ahead_of(known: np.ndarray, unnamed: np.ndarray) -> np.ndarray:
    """Metadata come in a block, so a few numeric lines ahead of known metadata belong to it."""
    in_block = np.logical_and.accumulate(known | unnamed) & (np.cumsum(unnamed) <= min(10, (~known).sum() // 4))
    return unnamed & np.logical_or.accumulate((known & in_block)[::-1])[::-1]


def _has_levels(axis: Axis, lines: np.ndarray) -> np.ndarray:
    """Lines of doses among which "None" is a level, not a gap."""
    found = np.zeros_like(lines)
    leading = np.flatnonzero(lines[:10])
    found[leading] = (axis.cells(leading) == "None").any(axis=1)
    return found


def unlike_features(axis: Axis, tried: np.ndarray, references: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In how many ways the values of each tried line stand out from the references', and which lines hold codes."""
    values, usual = axis.values(tried), axis.values(references)
    both = np.vstack([values, usual])
    lines = comparable(both, usual)
    counts = (np.abs(both) > 0).sum(axis=1)
    level = column_medians(lines.T)
    deviation = mean(np.abs(lines - level[:, None]))
    places = decimal_places(both).astype(float)
    digits = places + np.floor(np.log10(np.fmax.reduce(np.abs(both), axis=1, initial=1e-300)))
    common = column_medians((lines - level[:, None])[len(tried) :])
    is_own = tried[:, None] == references

    def beyond(trait: np.ndarray, enough: int) -> tuple[np.ndarray, np.ndarray]:
        """How far each tried line is below the least, and above the greatest, of the other references."""
        trait = np.where(counts >= enough, trait, np.nan)
        own, others = trait[: len(tried)], np.where(is_own, np.nan, trait[len(tried) :])
        return np.fmin.reduce(others, axis=1) - own, own - np.fmax.reduce(others, axis=1)

    below, above = beyond(level, 1)
    width = -(below + above)
    margin = np.maximum(np.clip(width, np.log(1.5), np.log(10)), 1.5 * width / max(len(references) - 1, 1))
    fewer_places, more_places = beyond(places, 3)
    like_ages = (places == 0) & (digits < 2) & (counts >= 8)  # whole numbers below 100
    in_precision = (more_places > 0) & (places[len(tried) :].max() == 0)
    in_precision |= (fewer_places > 0) & (beyond(digits, 3)[0] > 0)
    in_precision |= like_ages[: len(tried)] & ~like_ages[len(tried) :].any()
    in_level, in_pattern = np.maximum(below, above) > margin, np.zeros(len(tried), dtype=bool)
    if len(references) >= 10:
        narrow, wide = np.greater(beyond(np.log(np.maximum(deviation, 1e-9)), 8), np.log(3))
        in_gaps = beyond(counts / both.shape[1], 20)[1] > 0.15
        # A drug that only some people took is low, wide and unrelated to the rest, all for that one reason.
        in_level |= wide
        in_pattern = (narrow | in_gaps | (beyond(correlation(lines, common), 20)[0] > 0.4)) & ~wide
    in_sign = (values < 0).any(axis=1) & ~(usual < 0).any()
    coded = _are_codes(values)
    if coded.any() and _are_codes(usual).mean() > 0.25:
        coded[:] = False
    return np.sum([in_level, in_precision, in_pattern, in_sign, coded], axis=0), coded


def _are_codes(lines: np.ndarray) -> np.ndarray:
    coded = ~(lines % 1 > 0).any(axis=1)
    coded[coded] = list(map(_is_code, lines[coded]))
    return coded


def _is_code(values: np.ndarray) -> bool:
    """Whether whole numbers are a running number, perhaps with gaps, or a few small ones that each recur."""
    given = values[~np.isnan(values)]
    if len(given) < max(4, len(values) / 2):
        return False
    levels, counts = np.unique(given, return_counts=True)
    if len(levels) == len(given):
        return bool(levels[0] >= 0 and levels[-1] <= len(given) * (2 if len(given) >= 10 else 1))
    return bool(len(levels) > 1 and np.abs(levels).max() <= 12 and np.median(counts) >= 2)
