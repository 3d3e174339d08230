"""Join the linked peaks of one chromatogram into compounds, and name each one's ions."""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from metabostat.biology.ions import Annotation, annotate_adducts
from metabostat.biology.links import LEAST_R, LEAST_R_UNEXPLAINED, Chromatogram, explained_links, unexplained_links
from metabostat.biology.matching import main_word
from metabostat.core.arrays import Array

ALONE, MAIN, FRAGMENT, OTHER = "only ion", "main ion", "fragment", "other ion"
_FEWEST_VOTES = 5
_CLEAR_MAJORITY = 3
_LARGE_GROUP = 15


class _Groups:
    """Groups of peaks. A group never holds two named compounds, nor spans more than two windows."""

    def __init__(self, peaks: Chromatogram, names: Sequence[str], window: float) -> None:
        self._sets, self.window = DisjointSet(range(len(names))), window
        self._names, self._spans = list(names), [(time, time) for time in peaks.rt.tolist()]
        self._peaks, self._strongest = peaks, list(range(len(names)))

    def is_alone(self, peak: int) -> bool:
        return bool(self._sets.subset_size(peak) == 1)

    def vary_together(self, first: int, second: int) -> bool:
        """Whether the strongest peaks of their groups correlate. If not, a weak peak would bridge two compounds.

        A large group lies at a known step from some peak by chance, so there the step counts for nothing.
        """
        a, b = self._strongest[self._sets[first]], self._strongest[self._sets[second]]
        is_large = self._sets.subset_size(a) + self._sets.subset_size(b) > _LARGE_GROUP
        least_r = LEAST_R_UNEXPLAINED if is_large else LEAST_R
        return a == b or self._peaks.correlate(np.array([a]), np.array([b]))[0].item() >= least_r

    def join(self, first: int, second: int) -> bool:
        """Put two peaks in one group if that is allowed, and say whether they are in one now."""
        a, b = self._sets[first], self._sets[second]
        span = (min(self._spans[a][0], self._spans[b][0]), max(self._spans[a][1], self._spans[b][1]))
        names = [name for name in (self._names[a], self._names[b]) if name and main_word(name)]
        if len(set(map(main_word, names))) > 1 or span[1] - span[0] > 2 * self.window:
            return False
        self._sets.merge(a, b)
        self._strongest[self._sets[a]] = max(self._strongest[a], self._strongest[b], key=self._peaks.heights.item)
        self._names[self._sets[a]], self._spans[self._sets[a]] = names[0] if names else "", span
        return True

    def members(self, best_first: Array) -> list[list[int]]:
        found = defaultdict(list)
        for peak in best_first.tolist():
            found[self._sets[peak]].append(peak)
        return list(found.values())


def group_peaks(peaks: Chromatogram, names: Sequence[str], strength_rank: Array) -> pd.DataFrame:
    """For each peak: the position of its `representative`, its `ion`, the compound's `mass`, and its `correlation`.

    Args:
        peaks: One chromatogram.
        names: What each peak was identified as, or "".
        strength_rank: Lowest for the peak that would best represent a compound.
    """
    links, window = explained_links(peaks)
    groups = _Groups(peaks, names, window)
    isotopes: dict[int, tuple[int, str]] = {}
    for first, second, isotope in links[["first", "second", "isotope"]].itertuples(index=False):
        if not ((isotope and groups.is_alone(second)) or groups.vary_together(first, second)):
            continue
        if groups.join(first, second) and isotope and (second not in isotopes or isotope == "13C"):
            isotopes[second] = (first, isotope)
    best_first = np.lexsort([strength_rank, np.isin(np.arange(len(names)), list(isotopes))])
    _join_fragments(peaks, groups, best_first, isotopes, links["r"].to_numpy())

    several = [members for members in groups.members(best_first) if len(members) > 1]
    monoisotopic = [[peak for peak in members if peak not in isotopes] for members in several]
    representative, mass, ions = np.arange(len(names)), np.full(len(names), np.nan), [ALONE] * len(names)
    for members, own, annotation in zip(several, monoisotopic, _annotations(peaks, monoisotopic), strict=True):
        representative[members], mass[members] = members[0], annotation.mass
        whole = peaks.mz[own[0]] if np.isnan(annotation.mass) else annotation.mass
        for peak, ion in zip(own, annotation.ions, strict=True):
            ions[peak] = ion or (FRAGMENT if peaks.mz[peak] < whole - 1 else OTHER)
        if np.isnan(annotation.mass):
            ions[own[0]] = annotation.ions[0] or MAIN
    for peak in isotopes:
        ions[peak] = _isotope_name(peak, isotopes, ions)
    correlation, others = np.full(len(names), np.nan), np.flatnonzero(representative != np.arange(len(names)))
    correlation[others] = peaks.correlate(others, representative[others])[0]
    return pd.DataFrame({"representative": representative, "ion": ions, "mass": mass, "correlation": correlation})


def _join_fragments(
    peaks: Chromatogram, groups: _Groups, best_first: Array, isotopes: Container[int], known_r: Array
) -> None:
    """Attach groups at no known step to a stronger one. Links do not chain, and two sets of adducts stay two."""
    found = groups.members(best_first)
    rank = {members[0]: place for place, members in enumerate(found)}
    with_adducts = {members[0] for members in found if sum(peak not in isotopes for peak in members) > 1}
    links = unexplained_links(peaks, np.array(list(rank)), groups.window, known_r)
    pairs = [sorted(pair, key=rank.__getitem__) for pair in zip(links["first"], links["second"], strict=True)]
    attached: set[int] = set()
    for stronger, weaker in sorted(pairs, key=lambda pair: rank[pair[1]]):
        is_free = attached.isdisjoint((stronger, weaker)) and not {stronger, weaker} <= with_adducts
        if is_free and groups.join(stronger, weaker):
            attached.add(weaker)
            if weaker in with_adducts:
                with_adducts.add(stronger)


def _annotations(peaks: Chromatogram, groups: list[list[int]]) -> list[Annotation]:
    """A loss of water reads alike in both polarities, so the groups vote. Only a split vote lets them differ."""
    if peaks.is_nominal:
        return [Annotation(np.nan, [""] * len(own), 0.0) for own in groups]
    known = [
        (peaks.mz[own], peaks.signs[own], peaks.tolerance[own], peaks.heights[own], peaks.merged_masses[own])
        for own in groups
    ]
    both = [[annotate_adducts(*group, sign) for sign in (1, -1)] for group in known]
    proofs = [sum(pair[side].proves_polarity for pair in both) for side in (0, 1)]
    if max(proofs) >= max(_FEWEST_VOTES, _CLEAR_MAJORITY * min(proofs)):
        return [pair[int(np.argmax(proofs))] for pair in both]
    leanings = np.array([positive.support - negative.support for positive, negative in both])
    for_positive, for_negative = leanings.clip(min=0).sum(), -leanings.clip(max=0).sum()
    is_negative = np.full(len(both), for_negative > 2 * for_positive)
    if min(for_positive, for_negative) >= max(_FEWEST_VOTES, for_positive / 2, for_negative / 2):
        is_negative = leanings <= -1
    return [pair[int(side)] for pair, side in zip(both, is_negative, strict=True)]


def _isotope_name(peak: int, isotopes: dict[int, tuple[int, str]], ions: list[str]) -> str:
    """As in "13C2 isotope of M+Na"."""
    kinds = []
    while peak in isotopes:
        peak, kind = isotopes[peak]
        kinds += ["13C", "13C"] if kind == "13C2" else [kind]
    carbons = {0: [], 1: ["13C"]}.get(kinds.count("13C"), [f"13C{kinds.count('13C')}"])
    others = [kind if count == 1 else f"{count} × {kind}" for kind, count in Counter(kinds).items() if kind != "13C"]
    return f"{', '.join([*carbons, *others])} isotope of {ions[peak]}"
