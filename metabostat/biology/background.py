"""The compounds that a test of sets counts. Each counts once, however many features it has."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.special import ndtri
from scipy.stats import median_abs_deviation

from metabostat.biology.matching import database_ids, identified_names, same_compound
from metabostat.biology.permuted_scores import NullFit
from metabostat.biology.places import places_of
from metabostat.biology.sets import Matched
from metabostat.core.arrays import Array
from metabostat.core.study import Study
from metabostat.io.peaks import with_standard_columns

NO_MATCH = "no feature has this name or ID"
NOT_TESTED = "measured, but dropped or not testable"
HIGHEST_SHARED_R = 0.85
"""The most that unnamed compounds are taken to correlate, which matters where ions make up most of a set."""
_CHANCE_OF_A_CLUSTER = 0.05
"""In a set of independent compounds."""
_COELUTING = 0.01
"""As a share of the run."""

Places = tuple[int, ...]
"""Positions among the background's features."""


class Background:
    """The tested compounds of a study, and the sets as places among them.

    Args:
        study: For its feature sheet and intensities.
        compounds: The table of `group_features`.
        matched: The sets.
        blocks: The features that can be tested.

    Attributes:
        features: One for each compound, in the order of the blocks.
        compound_of: A code for each of the study's features.
        sets: The places in `features` of each set's compounds.
        counted: For the places of each set, those that its statistic counts: one of each cluster of possible ions.
        unmatched: A row per set and member that takes no part, with the reason.
        n_derived: The sums and ratios of other features, which are no compounds.
        n_repeats: The tested features that count as another's compound.
    """

    def __init__(self, study: Study, compounds: pd.DataFrame, matched: Matched, blocks: Sequence[NullFit]) -> None:
        residuals = pd.concat([block.full_residuals for block in blocks], axis=1)
        sheet = study.features
        derived = sheet.index[sheet.reindex(columns=["derived"])["derived"].eq(True)]
        tested = _best_first(study, compounds, residuals.columns.difference(derived))
        self.compound_of = pd.Series(same_compound(sheet, compounds), sheet.index)
        first_of_each = tested[~self.compound_of[tested].duplicated().to_numpy()]
        self.features = residuals.columns.intersection(first_of_each, sort=False)
        self.n_derived, self.n_repeats = len(derived), len(tested) - len(self.features)
        self.sets, self.unmatched = self._place(matched)

        df = min(block.model.full.df for block in blocks)
        rank = tested.get_indexer(self.features)
        self.counted = {places: places for places in self.sets.values()}
        for places, clusters in ion_clusters(list(self.counted), residuals[self.features], df, sheet).items():
            best_first = np.argsort(rank[list(places)])
            best_of_each = best_first[np.unique(clusters[best_first], return_index=True)[1]]
            self.counted[places] = tuple(places[member] for member in sorted(best_of_each))

    def _place(self, matched: Matched) -> tuple[dict[str, Places], pd.DataFrame]:
        place = {code: place for place, code in enumerate(self.compound_of[self.features])}
        place_of = {feature: place[code] for feature, code in self.compound_of.items() if code in place}
        sets, lost = {}, []
        for name, members in matched.members.items():
            places = set()
            for member, matches in members.items():
                # One member is one compound, also where its name fits several isomers.
                if own := [place_of[feature] for feature in matches if feature in place_of]:
                    places.add(min(own))
                else:
                    lost.append((name, member, NOT_TESTED if matches else NO_MATCH))
            sets[name] = tuple(sorted(places))
        return sets, pd.DataFrame(lost, columns=["set", "member", "reason"])

    def holds(self, features: Collection[str]) -> Array:
        """For each compound, whether one of these features is its own."""
        return self.compound_of[self.features].isin(self.compound_of[list(features)]).to_numpy()


def _best_first(study: Study, compounds: pd.DataFrame, features: pd.Index) -> pd.Index:
    """Without labels: the representatives of their ions, then those with few gaps, then the strong."""
    values = study.observed.loc[study.roles == "sample", features]
    keys = {"representative": compounds["representative"][features], "n": values.count(), "median": values.median()}
    return pd.DataFrame(keys).sort_index().sort_values(list(keys), ascending=False, kind="stable").index


def ion_clusters(sets: list[Places], residuals: pd.DataFrame, df: float, sheet: pd.DataFrame) -> dict[Places, Array]:
    """A code for each member of a set, shared by those that may be ions of one compound. Other sets are left out.

    Permutations allow for correlation in the noise, but ions also share their compound's true change. Ions are nested
    in compounds, and those in the set, so they correlate beyond what the set's members share. Fisher's z of two
    distinct members has an empirical null (Efron 2004, JASA 99:96): normal around the median of its set, with the
    scatter that all the sets show. Clusters above its expected maximum are found by average linkage. Features that
    have names or database IDs, or that elute apart in one chromatogram, are distinct however they correlate.
    """
    with_ids = [feature for column in database_ids(sheet) for feature, keys in column.items() if keys]
    is_named = residuals.columns.isin([*identified_names(sheet).index, *with_ids])
    sets = [places for places in sets if np.count_nonzero(~is_named[list(places)]) > 1]
    if not sets or df <= 2:
        return {}
    place = places_of(with_standard_columns(sheet)).reindex(residuals.columns)
    times = (place["rt"] / place.groupby("chromatogram")["rt"].transform("max")).to_numpy(dtype=float)
    chromatograms = pd.factorize(place["chromatogram"])[0]
    values = residuals.to_numpy()
    unit = values / np.maximum(np.linalg.norm(values, axis=0), 1e-300)
    fisher_z = {places: _pairwise_fisher_z(unit[:, places]) for places in sets}
    standard_error = 1 / np.sqrt(df - 2)
    deviations = np.concatenate([z - np.median(z) for z in fisher_z.values()])
    scatter = max(median_abs_deviation(deviations, scale="normal"), standard_error / 2)

    found = {}
    for places, z in fisher_z.items():
        expected_maximum = np.median(z) + scatter * ndtri(len(z) / (len(z) + 1))
        beyond_chance = standard_error * ndtri(1 - _CHANCE_OF_A_CLUSTER / len(z))
        least_z = max(min(expected_maximum, np.arctanh(HIGHEST_SHARED_R)), beyond_chance)
        if z.max() <= least_z:
            continue
        first, second = np.array(places)[np.array(np.triu_indices(len(places), 1))]
        is_apart = (chromatograms[first] == chromatograms[second]) & (np.abs(times[first] - times[second]) > _COELUTING)
        distances = np.where(is_named[first] | is_named[second] | is_apart, 2, 1 - np.tanh(z))
        found[places] = fcluster(linkage(distances, "average"), 1 - np.tanh(least_z), "distance")
    return found


def _pairwise_fisher_z(unit: Array) -> Array:
    """For each pair of columns of length one."""
    r = (unit.T @ unit)[np.triu_indices(unit.shape[1], 1)]
    return np.arctanh(r.clip(-0.9999, 0.9999))
