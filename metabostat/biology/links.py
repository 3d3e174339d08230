"""Which pairs of peaks come from one compound, by retention time, mass difference and correlation.

The evidence is that of CAMERA (Kuhl et al. 2012, Anal Chem 84:283). A correlation is judged against the table's own
unrelated pairs, as an empirical null (Efron 2004, JASA 99:96).
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtr

from metabostat.biology.ions import CARBON, STEPS, MassStep
from metabostat.core.arrays import Array
from metabostat.design.fixed_effects import group_means
from metabostat.design.splits import chunks, generator
from metabostat.featurewise.fdr import benjamini_hochberg

FEWEST_SAMPLES = 4
LEAST_R = 0.5
"""The correlation of two ions that lie a known step apart in m/z."""
LEAST_R_UNEXPLAINED = 0.9
"""The correlation of two ions at any masses."""
_FDR_OF_LINKS = 0.01
_LEAST_TOLERANCE = 0.003
_SECOND_ISOTOPE_TOLERANCE = 0.004
"""A lipid with one double bond fewer is only 0.009 further."""
_LONGEST_RUN_IN_MINUTES = 60
_THREE_SECONDS = 0.05
_LINKS_TO_LEARN_FROM = 20
_PEAKS_FOR_AN_EMPIRICAL_TAIL = 1000
_NULL_PAIRS = 20_000
_FEWEST_NEIGHBOURS = 100
_PEAKS_AT_ONCE = 256
_VALUES_AT_ONCE = 2**21
_FEWEST_FOR_A_NULL = 20
"""The peaks that a table needs for its overall level and its null correlations to be estimated."""


def residual_variation(logs: Array, batches: Array) -> Array:
    """Peaks × samples, without what correlates everything: the batches, and each sample's overall level."""
    centred = logs - group_means(logs, batches)[batches]
    if logs.shape[1] >= _FEWEST_FOR_A_NULL:
        levelled = logs - pd.DataFrame(centred).median(axis=1).fillna(0).to_numpy()[:, None]
        varies = np.fmax.reduce(logs) > np.fmin.reduce(logs)
        centred = (levelled - group_means(levelled, batches)[batches]) * varies
    return np.ascontiguousarray(centred.T)


def _pearson(n: Array, x: Array, y: Array, xx: Array, yy: Array, xy: Array) -> Array:
    """From sums over the samples that have both peaks; 0 where those are too few, or a peak does not vary."""
    spreads = (n * xx - x**2) * (n * yy - y**2)
    usable = (n >= FEWEST_SAMPLES) & (spreads > 1e-20)
    return np.clip((n * xy - x * y) / np.sqrt(np.where(usable, spreads, np.inf)), -0.9999, 0.9999)


def _fisher_z(r: Array, n: Array) -> Array:
    """Fisher's z, in standard errors."""
    return np.arctanh(r) * np.sqrt(np.maximum(n - 3, 0))


@dataclass(frozen=True)
class Chromatogram:
    """The features of one chromatogram.

    Attributes:
        signs: Each one's polarity, or 0.
        heights: The natural log of its typical intensity.
        variation: See `residual_variation`.
        ppm: The tolerance of a difference in m/z.
        merged_masses: The neutral mass of each peak into which its software has merged adducts; NaN for the rest.
    """

    mz: Array
    rt: Array
    signs: Array
    heights: Array
    variation: Array
    ppm: float
    merged_masses: Array

    @cached_property
    def is_nominal(self) -> bool:
        """Whether the masses are too rough to tell one adduct or loss from another, as in the name M181T144."""
        return self._is_rounded_to(1)

    @cached_property
    def tolerance(self) -> Array:
        rounding = 0.0101 if self._is_rounded_to(2) else _LEAST_TOLERANCE
        return np.maximum(self.mz * self.ppm * 1e-6, rounding)

    def _is_rounded_to(self, decimals: int) -> bool:
        return bool(np.allclose(self.mz, self.mz.round(decimals), rtol=0, atol=1e-9))

    @cached_property
    def widest_window(self) -> float:
        """A hundredth of the run, and at least three seconds."""
        run = float(self.rt.max())
        return 1.001 * max(run / 100, _THREE_SECONDS * (60 if run > _LONGEST_RUN_IN_MINUTES else 1))

    @cached_property
    def _powers(self) -> tuple[Array, Array, Array]:
        filled = np.nan_to_num(self.variation)
        return np.isfinite(self.variation).astype(float), filled, filled**2

    def correlate(self, first: Array, second: Array) -> tuple[Array, Array]:
        """The correlation of each pair, and the number of samples that have both."""
        r, n = np.zeros((2, len(first)))
        for run in chunks(len(first), _VALUES_AT_ONCE // self.variation.shape[1]):
            a, b = ([each[rows[run]] for each in self._powers] for rows in (first, second))
            sums = [np.einsum("ij,ij->i", a[i], b[j]) for i, j in _SUMS]
            r[run], n[run] = _pearson(*sums), sums[0]
        return r, n

    def correlate_all(self, first: Array, second: Array) -> tuple[Array, Array]:
        """The same for each of `first` with each of `second`."""
        a, b = ([each[rows] for each in self._powers] for rows in (first, second))
        sums = [a[i] @ b[j].T for i, j in _SUMS]
        return _pearson(*sums), sums[0]

    @cached_property
    def _empirical_null(self) -> Array:
        """Fisher's z of pairs that elute near each other, as similar compounds do, but not together; ascending."""
        by_time, rng = np.argsort(self.rt, kind="stable"), generator(0, "pairs of peaks")
        times, n_peaks = self.rt[by_time], len(self.rt)
        first = rng.integers(n_peaks, size=min(_NULL_PAIRS, 20 * n_peaks))
        second = np.searchsorted(times, times[first] + self.widest_window, side="right")
        second += rng.integers(max(n_peaks // 10, _FEWEST_NEIGHBOURS), size=len(first))
        r, n = self.correlate(by_time[first[second < n_peaks]], by_time[second[second < n_peaks]])
        return np.sort(_fisher_z(r, n)[r != 0])

    def p(self, r: Array, n: Array) -> Array:
        """How often two unrelated peaks of this table correlate as well."""
        z, null = _fisher_z(r, n), self._empirical_null
        if len(self.mz) < _FEWEST_FOR_A_NULL or not len(null):
            return ndtr(-z)
        middle, one_sd_up = np.quantile(null, [0.5, ndtr(1)])
        return ndtr((max(middle, 0) - z) / max(one_sd_up - middle, 1))

    def heavy_tailed_p(self, r: Array, n: Array) -> Array:
        """The same, or the share that a wide table shows. Strong groups of samples give it a heavy tail."""
        if len(self.mz) < _PEAKS_FOR_AN_EMPIRICAL_TAIL or not len(self._empirical_null):
            return self.p(r, n)
        return np.maximum(
            self.p(r, n), 1 - np.searchsorted(self._empirical_null, _fisher_z(r, n)) / len(self._empirical_null)
        )


_SUMS = ((0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1))
"""The powers of two peaks whose products add up to the arguments of `_pearson`."""


def explained_links(peaks: Chromatogram) -> tuple[pd.DataFrame, float]:
    """The pairs at a known step in m/z that elute and vary together, and the window of retention time that was used.

    The table has `first`, `second`, `r` and the name of the `isotope` that the second is, if any; the best first.
    """
    by_mass, window = np.argsort(peaks.mz, kind="stable"), peaks.widest_window
    steps = [MassStep(1.0, CARBON, isotope="13C")] if peaks.is_nominal else STEPS
    found = [_at_step(peaks, step, by_mass) for step in steps]
    first, second = np.concatenate(found, axis=1)
    r, n = peaks.correlate(first, second)
    step = np.repeat(np.arange(len(steps)), [each.shape[1] for each in found])
    apart = np.abs(peaks.rt[first] - peaks.rt[second])
    pairs = pd.DataFrame({"first": first, "second": second, "step": step, "r": r, "p": peaks.p(r, n), "apart": apart})
    pairs = pairs[r != 0]
    links = _significant(pairs)
    if len(links) >= _LINKS_TO_LEARN_FROM:
        window = float(np.clip(7 * links["apart"].median(), window / 5, window))
        links = _significant(pairs[pairs["apart"] <= window])
    links = links.assign(isotope=[steps[each].isotope for each in links["step"]])
    links = links.drop(_drifting_isotopes(peaks, links[links["isotope"] != ""], steps))
    return links.sort_values("r", ascending=False, kind="stable"), window


def _at_step(peaks: Chromatogram, step: MassStep, by_mass: Array) -> Array:
    """Two rows: the pairs that lie this step apart and within the widest window."""
    expected = peaks.mz * step.multiple + step.shift
    tolerance = peaks.tolerance * np.maximum(expected / peaks.mz, 1)
    if step.isotope and step.shift > CARBON:
        tolerance = np.minimum(tolerance, _SECOND_ISOTOPE_TOLERANCE)
    low, high = np.searchsorted(peaks.mz[by_mass], [expected - tolerance, expected + tolerance])
    first = np.repeat(np.arange(len(low)), high - low)
    second = by_mass[np.arange(len(first)) - np.repeat(np.cumsum(high - low) - high, high - low)]
    together = (np.abs(peaks.rt[first] - peaks.rt[second]) <= peaks.widest_window) & (first != second)
    first, second = first[together], second[together]
    a, b = peaks.signs[first], peaks.signs[second]
    if step.signs[0] != step.signs[1]:
        possible = (a == step.signs[0]) & (b == step.signs[1])
    else:
        possible = (a * b >= 0) & (a * step.signs[0] >= 0) & (b * step.signs[0] >= 0)
    if step.isotope:
        most = 2 * np.maximum(peaks.mz[first] * np.maximum(CARBON / step.shift, 1) / 1000, 1)
        possible &= peaks.heights[second] - peaks.heights[first] <= np.log(most)
    return np.array([first[possible], second[possible]])


def _drifting_isotopes(peaks: Chromatogram, links: pd.DataFrame, steps: list[MassStep]) -> list[int]:
    """The links that would put an isotope beyond the tolerance from any earlier peak of its series."""
    errors: dict[int, set[float]] = defaultdict(lambda: {0.0})  # of each peak, from itself and from those before it
    lightest_first = links.iloc[np.argsort(peaks.mz[links["first"]], kind="stable")]
    drifting = []
    for link, first, second, step in lightest_first[["first", "second", "step"]].itertuples():
        own = peaks.mz[second] - peaks.mz[first] - steps[step].shift
        extremes = {own + min(errors[first]), own + max(errors[first])}
        if max(map(abs, extremes)) > peaks.tolerance[second]:
            drifting.append(link)
        else:
            errors[second] |= extremes
    return drifting


def _significant(pairs: pd.DataFrame) -> pd.DataFrame:
    """Storey's q-values (2002, JRSS B 64:479) within each step, since steps differ in their share of chance pairs."""
    p, kept = pairs["p"].to_numpy(), np.zeros(len(pairs), dtype=bool)
    for rows in pairs.groupby("step").indices.values():
        pi0 = min(1, (2 * (p[rows] > 0.5).sum() + 1) / len(rows))
        kept[rows] = pi0 * benjamini_hochberg(p[rows]) <= _FDR_OF_LINKS
    return pairs[kept & (pairs["r"] >= LEAST_R)]


def unexplained_links(peaks: Chromatogram, among: Array, window: float, explained_r: Array) -> pd.DataFrame:
    """The pairs `among` these peaks that elute together and correlate as the ions of one compound do, at any masses."""
    least_r = LEAST_R_UNEXPLAINED
    if len(explained_r) >= _LINKS_TO_LEARN_FROM:
        least_r = max(least_r, 1 - 1.5 * (1 - float(np.quantile(explained_r, 0.01))))
    among = among[np.argsort(peaks.rt[among], kind="stable")]
    times, found, n_pairs = peaks.rt[among], [], 0
    for run in chunks(len(among), _PEAKS_AT_ONCE):
        later = np.arange(run.start, np.searchsorted(times, times[run[-1]] + window, side="right"))
        first, second = among[run], among[later]
        together = (later > np.array(run)[:, None]) & (times[later] - times[run][:, None] <= window)
        together &= peaks.signs[first][:, None] * peaks.signs[second] >= 0
        r, n = peaks.correlate_all(first, second)
        i, j = np.nonzero(together & (r >= least_r))
        found.append(pd.DataFrame({"first": first[i], "second": second[j], "r": r[i, j], "n": n[i, j]}))
        n_pairs += int(together.sum())
    pairs = pd.concat(found)
    p = peaks.heavy_tailed_p(pairs["r"].to_numpy(), pairs["n"].to_numpy())
    significant = benjamini_hochberg(p) * n_pairs <= _FDR_OF_LINKS * len(pairs)
    return pairs[significant].sort_values("r", ascending=False, kind="stable")
