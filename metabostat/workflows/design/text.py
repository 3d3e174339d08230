"""The headline of a designed experiment, with one verdict for each factor and each interaction, and its notes."""

from dataclasses import dataclass
from math import prod

import numpy as np
import pandas as pd

from metabostat.biology.compounds import in_compounds, one_per_compound
from metabostat.core.errors import listed
from metabostat.core.factors import Factorial, entangled, replicates
from metabostat.core.result import counted
from metabostat.design.design import Design
from metabostat.design.factor_splits import HoldOut
from metabostat.models.asca.estimator import ASCA
from metabostat.models.structured.fitting import INNER_FOLDS, LEAVE_ONE_OUT_UP_TO
from metabostat.preprocess.analysis import Analysis
from metabostat.workflows.design.result import ALPHA

_N_NAMED = 3
_LEAST_GAIN = 0.05
"""How far above chance an accuracy must be to be put forward."""


@dataclass(frozen=True)
class Verdicts:
    """The tables that the headline is read from, and so cannot contradict."""

    summary: pd.DataFrame
    interactions: pd.DataFrame
    compounds: pd.DataFrame
    names: pd.Series
    asca: ASCA

    def headline(self, factorial: Factorial, design: Design) -> list[str]:
        """Where there is no evidence at all, the first sentence says so."""
        factors = [self._factor(name, factorial) for name in factorial.names]
        verdicts = [*self._opening(), *factors, *self._interactions()]
        return [*verdicts, *design.about_repeats, *self._limits()]

    def _opening(self) -> list[str]:
        tested = self.summary["p"].dropna()
        if tested.empty:
            return ["No factor was tested as a whole, so these accuracies are not yet evidence of an effect."]
        at_floor = self.summary["p"] <= self.summary["p_floor"]
        has_hits = any(tests["hit"].any() for tests in self.asca.features_.values())
        if (self.asca.table_["p"] <= ALPHA).any() or at_floor.any() or has_hits:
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
        if row["p_adjusted"] <= ALPHA:
            sentence = f'"{name}" has an effect ({self._p(name, row)}){self._leading(name)}.'
            if row["accuracy"] >= row["chance"] + _LEAST_GAIN:
                return f"{sentence} The model gets {accuracy}."
            return f"{sentence} The model does not predict its level: {accuracy}."
        return self._short_of_an_effect(name, factorial, accuracy) + self._single_features(name)

    def _short_of_an_effect(self, name: str, factorial: Factorial, accuracy: str) -> str:
        row = self.summary.loc[name]
        if pd.isna(row["p"]):
            return self._untested(name, factorial, accuracy)
        if row["p"] <= ALPHA:
            return f'Weak evidence for "{name}" ({self._p(name, row)}): {accuracy}.'
        if row["p"] <= row["p_floor"]:
            return f'"{name}" cannot be judged ({self._p(name, row)}): {accuracy}.'
        found = self.interactions.index[self.interactions["p_adjusted"] <= ALPHA]
        if pairs := [pair for pair in found if factorial.names.index(name) in factorial.pairs[pair]]:
            return f'"{name}" acts through {listed(pairs)}, and has no clear effect on average ({self._p(name, row)}).'
        scope = " in the table as a whole" if row["n_markers"] else ""
        return f'No evidence for "{name}"{scope} ({self._p(name, row)}): {accuracy}.'

    def _untested(self, name: str, factorial: Factorial, accuracy: str) -> str:
        if others := entangled(factorial).get(name):
            return f'"{name}" cannot be told apart from {listed(others)}, which fix its level, and so has no p.'
        if self.asca.n_permutations:
            return f'"{name}" has no p, since no replicates are left to test it against: {accuracy}.'
        return f'"{name}": {accuracy}; not tested as a whole.'

    def _interactions(self) -> list[str]:
        sentences, without = [], []
        for name, row in self.interactions.iterrows():
            scale = "the scale given" if row["scale"] == "unknown" else f"the {row['scale']} scale"
            what = f"an interaction {name} on {scale}"
            if pd.isna(row["p"]):
                sentences += [f"Single features show {what}{self._leading(name)}."] if row["n_features"] else []
                continue
            p = self._p(name, row)
            if row["interact"]:
                sentences.append(f"There is {what} ({p}){self._leading(name)}.")
            elif row["p"] <= ALPHA:
                sentences.append(f"Weak evidence of {what} ({p}).{self._single_features(name)}")
            elif row["n_features"]:
                sentences.append(f"No evidence of {what} in the table as a whole ({p}).{self._single_features(name)}")
            else:
                without.append(f"No evidence of {what} ({p}).")
        if len(without) > _N_NAMED:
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
        tests = self.asca.features_[effect]
        hits = tests.index[tests["hit"]]
        if hits.empty:
            return ", though no single feature stands out"
        count = counted(len(hits), "feature") + in_compounds(self.compounds, hits)
        leaders = one_per_compound(self.compounds, hits)[:_N_NAMED]
        return f", in {count} at q < {self.asca.fdr:g}, led by {listed(self.names[leaders])}"

    def _single_features(self, effect: str) -> str:
        """The hits of an effect that its own test does not show."""
        return (
            f" Feature by feature it shows{self._leading(effect)}." if self.asca.features_[effect]["hit"].any() else ""
        )

    def _limits(self) -> list[str]:
        """A sentence if the shuffles are too few for any adjusted p to count."""
        count = self.asca.n_permutations
        for kind, table in {"a factor": self.summary, "an interaction": self.interactions}.items():
            if (least := min(table["p"].count() / (count + 1), 1)) > ALPHA:
                return [f"With n_permutations={count}, no adjusted p of {kind} can be under {least:.2g}. Use more."]
        return []


def design_notes(analysis: Analysis, factorial: Factorial, hold_out: HoldOut) -> list[str]:
    """What a reader should know about the cells, the splits and the gaps."""
    units, notes = analysis.design.units, []
    possible = prod(len(factor.levels) for factor in factorial.factors)
    if len(factorial.cells) < possible:
        notes.append(f"The design has {len(factorial.cells)} of its {possible} cells.")
    if len(lone := np.array(factorial.cell_names)[replicates(factorial.cell_of, units) < 2]):
        stays = " Unless it shares a subject with other cells, it is never held out."
        notes.append(f"Cells with one replicate: {listed(lone)}.{'' if hold_out.scheme == 'k-fold' else stays}")
    if hold_out.scheme == "k-fold":
        notes.append(f"Cells lack replicates, so the test sets come from grouped {hold_out.n_folds}-fold splits.")
    if hold_out.scheme == "subject":
        notes.append("Some subjects or identical rows span cells, so each is held out whole.")
    if len(units) - hold_out.draw(1, np.random.default_rng(0)).sum() > LEAVE_ONE_OUT_UP_TO:
        notes.append(f"With over {LEAVE_ONE_OUT_UP_TO} training samples, the inner loop has {INNER_FOLDS} folds.")
    if len(analysis.left_out):
        notes.append(f"Left out for lacking a level of some factor: {listed(analysis.left_out.index)}.")
    if share := analysis.values.isna().to_numpy().mean():
        notes.append(f"Gaps are {share:.1%} of the values. They were imputed for the PLS model and for ASCA's scores.")
    return notes
