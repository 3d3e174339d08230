"""The headline of a designed experiment: one verdict for each factor and each interaction."""

from dataclasses import dataclass

import pandas as pd

from metabostat.biology.compounds import in_compounds, one_per_compound
from metabostat.core.errors import listed
from metabostat.core.factors import Factorial, entangled
from metabostat.core.result import counted
from metabostat.design.design import Design
from metabostat.models.asca.effects import ALPHA
from metabostat.models.asca.estimator import ASCA

_NAMED = 3
_PREDICTS = 0.05
"""How far above chance an accuracy must be to be put forward."""


@dataclass(frozen=True)
class Findings:
    """The tables that the headline is read from, and so cannot contradict."""

    summary: pd.DataFrame
    interactions: pd.DataFrame
    markers: pd.DataFrame
    compounds: pd.DataFrame
    names: pd.Series
    asca: ASCA

    def headline(self, factorial: Factorial, design: Design) -> list[str]:
        """Where there is no evidence at all, the first sentence says so."""
        factors = [self._factor(name, factorial) for name in factorial.names]
        verdicts = [*self._opening(), *factors, *self._interactions()]
        return [*verdicts, *self._about_followers(), *design.about_repeats, *self._limits()]

    @property
    def decisions(self) -> list[str]:
        """What the tests did without being asked for."""
        if not len(effects := self.asca.table_["p_level"].dropna().index):
            return []
        return [
            f"The overall level may follow {listed(effects)}, so a finding there had to stand both with and without "
            "that level; Recipe(normalisation=None) undoes this."
        ]

    def _opening(self) -> list[str]:
        tested = self.summary["p"].dropna()
        if tested.empty:
            return ["No factor was tested, so these accuracies are not yet evidence of an effect."]
        at_floor = self.summary["p"] <= self.summary["p_floor"]
        if (self.asca.table_[["p", "p_level"]] <= ALPHA).any(axis=None) or at_floor.any():
            return []
        if len(untested := self.summary.index.drop(tested.index)):
            others = f"There is no evidence that {listed(tested.index)} changes these features."
            return [f"{listed(untested)} could not be tested. {others}"]
        return ["There is no evidence that any factor changes these features."]

    def _factor(self, name: str, factorial: Factorial) -> str:
        row = self.summary.loc[name]
        accuracy = f"{row['accuracy']:.0%} of held-out samples right"
        if pd.notna(row["chance"]):
            accuracy += f" against {row['chance']:.0%} by chance"
        if pd.isna(row["p"]):
            return self._untested(name, factorial, accuracy)
        predicts = row["accuracy"] >= row["chance"] + _PREDICTS
        if row["p_adjusted"] <= ALPHA:
            sentence = f'"{name}" has an effect ({self._p(name, row)}){self._leading(name)}.'
            if row["p_level"] <= ALPHA and not self._has_only_followers(name):
                sentence += f" The overall level differs too{self._followers(name)}."
            if not predicts:
                return f"{sentence} The model does not predict its level: {accuracy}."
            return f"{sentence} The model gets {accuracy}."
        if row["p"] <= ALPHA:
            return f'Weak evidence for "{name}" ({self._p(name, row)}): {accuracy}.'
        if self.asca.table_.loc[name, "p_level"] <= ALPHA:
            sentence = (
                f'The overall level differs by "{name}", as it does with dilution{self._followers(name)}. There is no '
                f"evidence of an effect beyond that ({self._p(name, row)})"
            )
            return f"{sentence}, so the level alone may give its {accuracy}." if predicts else f"{sentence}."
        if row["p"] <= row["p_floor"]:
            return f'"{name}" cannot be judged ({self._p(name, row)}): {accuracy}.{self._strays(name)}'
        found = self.interactions.index[self.interactions["p_adjusted"] <= ALPHA]
        if pairs := [pair for pair in found if factorial.names.index(name) in factorial.pairs[pair]]:
            return f'"{name}" acts through {listed(pairs)}, and has no clear effect on average ({self._p(name, row)}).'
        return f'No evidence for "{name}" ({self._p(name, row)}): {accuracy}.{self._strays(name)}'

    def _untested(self, name: str, factorial: Factorial, accuracy: str) -> str:
        if others := entangled(factorial).get(name):
            return f'"{name}" cannot be told apart from {listed(others)}, which fix its level, and so has no p.'
        if self.asca.n_permutations:
            return f'"{name}" has no p, since no replicates are left to test it against: {accuracy}.'
        return f'"{name}": {accuracy}; not tested.'

    def _interactions(self) -> list[str]:
        sentences, without = [], []
        for name, row in self.interactions.dropna(subset="p").iterrows():
            scale = "the scale given" if row["scale"] == "unknown" else f"the {row['scale']} scale"
            what = f"an interaction {name} on {scale} ({self._p(name, row)})"
            if row["interact"]:
                sentences.append(f"There is {what}{self._leading(name)}.")
            elif row["p"] <= ALPHA:
                sentences.append(f"Weak evidence of {what}.")
            elif self.asca.table_.loc[name, "p_level"] <= ALPHA:
                sentences.append(f"The overall level follows {name}. Beyond that there is no evidence of {what}.")
            else:
                without.append(f"No evidence of {what}.{self._strays(name)}")
        if len(without) > _NAMED:
            without = [f"No evidence of an interaction in {len(without)} of the {len(self.interactions)} pairs."]
        return sentences + without

    def _p(self, name: str, row: pd.Series) -> str:
        words, floor = f"p = {row['p']:.3g}", self.asca.table_.loc[name, "p_floor"]
        if row["p"] <= floor:
            by_shuffles = floor * (self.asca.n_permutations + 1) < 1 + 1e-9
            limit = counted(self.asca.n_permutations, "shuffle") if by_shuffles else "so few replicates"
            words += f", the smallest possible with {limit}"
        if row["p_adjusted"] > row["p"]:
            words += f"; adjusted p = {row['p_adjusted']:.3g}"
        return words

    def _leading(self, effect: str) -> str:
        features, which = pd.Index(self.markers.loc[self.markers["effect"] == effect, "feature"]), f"at q ≤ {ALPHA}"
        if self._has_only_followers(effect):
            followers = self.asca.features_[effect].query("follows_overall_level")
            features, which = followers.sort_values("f", ascending=False).index, "moving with the overall level"
        if features.empty:
            return ", though no single feature stands out"
        count = counted(len(features), "feature") + in_compounds(self.compounds, features)
        leaders = one_per_compound(self.compounds, features)[:_NAMED]
        return f", in {count} {which}, led by {listed(self.names[leaders])}"

    def _has_only_followers(self, effect: str) -> bool:
        tests = self.asca.features_[effect]
        return bool(tests["follows_overall_level"].any() and not (tests["q"] <= ALPHA).any())

    def _about_followers(self) -> list[str]:
        """Why an effect that changes features can have no markers."""
        p = pd.concat([self.summary["p_adjusted"], self.interactions["p_adjusted"]])
        if not any(map(self._has_only_followers, p.index[p <= ALPHA])):
            return []
        return [
            "Features that move with the overall level are listed apart from the markers, since dilution would move "
            "them too. If you know that it is biology, Recipe(normalisation=None) counts them."
        ]

    def _followers(self, effect: str) -> str:
        count = self.asca.features_[effect]["follows_overall_level"].sum()
        return f", and {counted(count, 'feature')} cannot be told from it" if count else ""

    def _strays(self, effect: str) -> str:
        count = (self.asca.features_[effect]["q"] <= ALPHA).sum()
        return f" That leaves in doubt {counted(count, 'feature')} at q ≤ {ALPHA}." if count else ""

    def _limits(self) -> list[str]:
        """A sentence if the shuffles are too few for any adjusted p to count."""
        count = self.asca.n_permutations
        for kind, table in {"a factor": self.summary, "an interaction": self.interactions}.items():
            if (least := min(table["p"].count() / (count + 1), 1)) > ALPHA:
                return [f"With n_permutations={count}, no adjusted p of {kind} can be under {least:.2g}. Use more."]
        return []
