"""The test of each effect of a model, on the whole table and feature by feature."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.featurewise.level import LENIENCY, Discoveries, OverallLevel, beyond_level
from metabostat.models.asca.anova import Anova, corrected_p, presence_p
from metabostat.models.asca.shuffling import Shuffled, TermEvidence, WeightedFeatures
from metabostat.models.asca.strata import Stratum
from metabostat.models.asca.terms import Model, Term, group_means

ALPHA = 0.05
_FEWEST_GAPS = 3
"""Fewer gaps, or fewer values, cannot show that they follow a factor."""


class Features:
    """Each feature's values against a term and, against a single factor, whether it is present at all.

    Presence has no test for interactions: at a detection limit, effects that add in amount do not add in presence.
    """

    def __init__(self, X: Array, model: Model, visit_of: Array, term: Term, stratum: Stratum) -> None:
        self.stratum, self.amounts = stratum, Anova.of(group_means(X, visit_of), stratum)
        n_gaps = np.isnan(X).sum(axis=0)
        self._gappy = np.flatnonzero((np.minimum(n_gaps, len(X) - n_gaps) >= _FEWEST_GAPS) & (len(term) == 1))
        self._present = group_means(np.isfinite(X[:, self._gappy]).astype(float), visit_of)
        self._presence, self._levels = Anova.of(self._present, stratum), model.factorial.codes[:, term[0]]
        self.tested = np.concatenate([self.amounts.df, self._presence.df]) > 0
        self.columns = np.concatenate([np.arange(X.shape[1]), self._gappy])[self.tested]

    def p(self) -> Array:
        """Two rows: the p of each feature's values, and that of its presence."""
        p = np.full((2, len(self.amounts.df)), np.nan)
        p[0] = corrected_p(self.amounts, self.stratum)
        p[1, self._gappy] = presence_p(self._presence, self._present, self._levels)
        return p

    def changes(self) -> Array:
        """The term's contrasts × features."""
        return self.stratum.own.T @ self.amounts.unexplained

    def evidence(self) -> TermEvidence:
        """Presence weighs as much as a feature if it is half gaps, and little if gaps are rare."""
        parts, share = [], self._present.mean(axis=0)
        for anova, presence in ((self.amounts, None), (self._presence, 4 * share * (1 - share))):
            if (tested := anova.df > 0).any():
                columns = anova.unexplained[:, tested], (anova.df + anova.df_residual)[tested], anova.of_visits[tested]
                parts.append(WeightedFeatures(self.stratum, *columns, None if presence is None else presence[tested]))
        return TermEvidence(self.stratum, parts)

    def test(self, n_permutations: int, rng: np.random.Generator) -> Shuffled:
        return self.evidence().test(n_permutations, rng) if n_permutations and self.tested.any() else Shuffled()

    def shuffled_scores(self, n_permutations: int, rng: np.random.Generator) -> Array:
        """Labellings × features: the log likelihood ratio of the values plus that of presence."""
        if not self.tested.any():
            return np.zeros((1, len(self.amounts.df)))
        batches = self.evidence().scores(self.stratum.shuffles(n_permutations, rng))
        scores = np.vstack([each[np.isfinite(pooled)] for pooled, each in batches])
        summed = np.zeros((len(self.amounts.df), len(scores)))
        np.add.at(summed, self.columns, scores.T)
        return summed.T


@dataclass(frozen=True)
class EffectTest:
    """The findings on one effect. Both arrays are as in `Features.p`.

    Attributes:
        p: Each feature's p as it was measured.
        p_beyond: Where the overall level follows the effect, that of differing also from that level.
        p_level: That the effect changes the overall level; NaN if nothing suggests so.
    """

    amounts: Anova
    shuffled: Shuffled
    p: Array
    p_beyond: Array | None = None
    p_level: float = np.nan

    def figures(self, divisor: Array) -> dict[str, float]:
        test = self.shuffled
        figures = {"f": self.amounts.pseudo_f(divisor), "statistic": test.statistic}
        return figures | {"p": test.p, "p_floor": test.floor, "p_level": self.p_level}

    def feature_table(self, features: pd.Index, divisor: Array) -> pd.DataFrame:
        squares = self.amounts.effect * self.amounts.df / divisor**2
        found = Discoveries.of(self.p.ravel(), None if self.p_beyond is None else self.p_beyond.ravel(), ALPHA)
        q = np.fmin(*found.q.reshape(self.p.shape))
        columns = {
            "share": squares / (squares.sum() or np.nan),
            "f": self.amounts.f,
            "p": self.p[0],
            "p_presence": self.p[1],
            "q": q,
            "follows_overall_level": found.follows_overall_level.reshape(self.p.shape).any(axis=0) & (q > ALPHA),
        }
        return pd.DataFrame(columns, features).iloc[np.lexsort([-squares, np.fmin(*self.p), q])]


@dataclass(frozen=True)
class Effects:
    """A table of samples, and the model of their visits.

    Attributes:
        guarded_scale: The table's intensity scale, if effects must be told from the overall level.
    """

    values: Array
    model: Model
    visit_of: Array
    ss_type: int
    guarded_scale: str | None

    def test(self, name: str, n_permutations: int, rng: np.random.Generator) -> EffectTest:
        """Where the overall level follows the effect, a finding must stand both with and without that level."""
        measured, levelled, p_level = self._features(name)
        shuffled, p = measured.test(n_permutations, rng), measured.p()
        if levelled is None:
            return EffectTest(measured.amounts, shuffled, p)
        beyond = levelled.test(n_permutations, rng)
        agree = np.sum(measured.changes() * levelled.changes(), axis=0) > 0
        both = beyond_level(p, levelled.p(), np.vstack([agree, np.ones_like(agree)]), np.array([[LENIENCY], [1]]))
        weaker = shuffled if beyond.p < shuffled.p else beyond
        return EffectTest(measured.amounts, weaker, p, both, float(np.maximum(p_level, shuffled.p)))

    def shuffled_scores(self, name: str, n_permutations: int, rng: np.random.Generator) -> Array:
        """Labellings × features, the real labelling first.

        If the overall level follows the effect, it is taken out. A feature that stayed put would then seem to move
        against it, so its real score is no more than it was as measured, and 0 if the two differ in direction.
        """
        measured, levelled, _ = self._features(name)
        if levelled is None:
            return measured.shuffled_scores(n_permutations, rng)
        scores = levelled.shuffled_scores(n_permutations, rng)
        opposed = np.sum(measured.changes() * levelled.changes(), axis=0) < 0
        scores[0] = np.where(opposed, 0, np.minimum(scores[0], measured.shuffled_scores(1, rng)[0]))
        return scores

    def _features(self, name: str) -> tuple[Features, Features | None, float]:
        """The features as measured; without the overall level, if that follows the effect; and the p of that."""
        term = self.model.terms[name]
        stratum = Stratum(self.model, term, self.ss_type)
        measured = Features(self.values, self.model, self.visit_of, term, stratum)
        if self.guarded_scale is None or not measured.tested.any():
            return measured, None, np.nan
        is_raw = self.guarded_scale == "raw"
        logs = np.log(np.where(self.values > 0, self.values, np.nan)) if is_raw else self.values
        others = np.hstack([stratum.absorbed, stratum.adjusted, stratum.rest])
        rows = stratum.rows_of(group_means(logs, self.visit_of))
        level = OverallLevel(rows, others, stratum.blocks if stratum.is_within else None).following(stratum.own)
        if level is None:
            return measured, None, np.nan
        row_of = stratum.row_of[self.visit_of]
        of_samples, of_term = level.of_samples[row_of, None], (stratum.own @ level.shift)[row_of, None]
        levelled = self.values / np.exp(of_samples) if is_raw else self.values - of_samples
        # Dilute samples lose more to the detection limit, so the others are cut off at the same height.
        levelled[np.isnan(self.values).any(axis=0) & (logs - of_term < np.fmin.reduce(logs) - of_term.min())] = np.nan
        return measured, Features(levelled, self.model, self.visit_of, term, stratum), level.p
