"""The compounds that a test of sets counts. Each counts once, however many features it has."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet, fcluster, linkage
from scipy.special import betaincinv

from metabostat.biology.matching import identified_names, same_compound
from metabostat.biology.permuted_scores import NullFit
from metabostat.biology.places import places_of
from metabostat.biology.sets import Matched
from metabostat.core.arrays import Array
from metabostat.core.study import Study
from metabostat.io.peaks import with_standard_columns

NO_MATCH = "no feature has this name or ID"
NOT_TESTED = "measured, but dropped or not testable"
DUPLICATE_R = 0.85
"""The mean residual correlation from which unnamed features of one set are taken for ions of one compound."""
_CHANCE_OF_A_DUPLICATE = 0.05
_COELUTING = 0.01
"""As a share of the run."""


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
        unmatched: A row per set and member that takes no part, with the reason.
        n_derived: The sums and ratios of other features, which are no compounds.
        n_repeats: The tested features that count as another's compound.
    """

    def __init__(self, study: Study, compounds: pd.DataFrame, matched: Matched, blocks: Sequence[NullFit]) -> None:
        residuals = pd.concat([block.full_residuals for block in blocks], axis=1)
        df = min(block.model.full.df for block in blocks)
        sheet, self._order = study.features, residuals.columns
        derived = sheet.index[sheet.reindex(columns=["derived"])["derived"].eq(True)]
        tested = _best_first(study, compounds, residuals.columns.difference(derived))
        self.compound_of = pd.Series(same_compound(sheet, compounds), sheet.index)
        self._count_once(tested, matched)

        unnamed = self.features.difference(identified_names(sheet).index)
        sets = [self.features[list(places)].intersection(unnamed) for places in set(self.sets.values())]
        duplicates = _duplicates(sets, residuals, df, places_of(with_standard_columns(sheet)))
        if duplicates:
            joined = DisjointSet(self.compound_of)
            for first, *others in (self.compound_of[each] for each in duplicates):
                for other in others:
                    joined.merge(first, other)
            self.compound_of = self.compound_of.map(joined.__getitem__)
            self._count_once(tested, matched)
        self.n_derived, self.n_repeats = len(derived), len(tested) - len(self.features)

    def _count_once(self, tested: pd.Index, matched: Matched) -> None:
        first_of_each = tested[~self.compound_of[tested].duplicated().to_numpy()]
        self.features = self._order.intersection(first_of_each, sort=False)
        place = {code: place for place, code in enumerate(self.compound_of[self.features])}
        place_of = {feature: place[code] for feature, code in self.compound_of.items() if code in place}
        self.sets: dict[str, tuple[int, ...]] = {}
        lost = []
        for name, members in matched.members.items():
            places = set()
            for member, matches in members.items():
                # One member is one compound, also where its name fits several isomers.
                if own := [place_of[feature] for feature in matches if feature in place_of]:
                    places.add(min(own))
                else:
                    lost.append((name, member, NOT_TESTED if matches else NO_MATCH))
            self.sets[name] = tuple(sorted(places))
        self.unmatched = pd.DataFrame(lost, columns=["set", "member", "reason"])

    def holds(self, features: Collection[str]) -> Array:
        """For each compound, whether one of these features is its own."""
        return self.compound_of[self.features].isin(self.compound_of[list(features)]).to_numpy()


def _best_first(study: Study, compounds: pd.DataFrame, features: pd.Index) -> pd.Index:
    """Without labels: the representatives of their ions, then those with few gaps, then the strong."""
    values = study.observed.loc[study.roles == "sample", features]
    keys = {"representative": compounds["representative"][features], "n": values.count(), "median": values.median()}
    return pd.DataFrame(keys).sort_index().sort_values(list(keys), ascending=False, kind="stable").index


def _duplicates(sets: list[pd.Index], residuals: pd.DataFrame, df: float, place: pd.DataFrame) -> list[pd.Index]:
    """Clusters, by average linkage within each set, that correlate beyond chance and as ions of one compound do.

    Features that elute apart in one chromatogram are never taken for one compound.
    """
    place = place.reindex(residuals.columns)
    times = (place["rt"] / place.groupby("chromatogram")["rt"].transform("max")).to_numpy(dtype=float)
    chromatograms = pd.factorize(place["chromatogram"])[0]
    values = residuals.to_numpy()
    found: dict[tuple[str, ...], pd.Index] = {}
    for features in (each for each in sets if len(each) > 1 and df > 1):
        own = residuals.columns.get_indexer(features)
        unit = values[:, own] / np.maximum(np.linalg.norm(values[:, own], axis=0), 1e-300)
        first, second = np.triu_indices(len(own), 1)
        r = (unit.T @ unit)[first, second]
        first, second = own[first], own[second]
        r[(chromatograms[first] == chromatograms[second]) & (np.abs(times[first] - times[second]) > _COELUTING)] = -1
        critical_r = 1 - 2 * betaincinv((df - 1) / 2, (df - 1) / 2, _CHANCE_OF_A_DUPLICATE / len(r))
        if r.max() >= (least := max(DUPLICATE_R, critical_r)):
            clusters = fcluster(linkage((1 - r).clip(min=0), "average"), 1 - least, "distance")
            found |= {tuple(each): each for each in features.groupby(clusters).values() if len(each) > 1}
    return list(found.values())
