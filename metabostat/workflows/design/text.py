"""The headline of a designed experiment, with one verdict for each factor and each interaction, and its notes."""

from math import prod

import numpy as np
import pandas as pd

from metabostat.biology.compounds import in_compounds, one_per_compound
from metabostat.core.errors import listed
from metabostat.core.factors import Factorial, entangled, replicates
from metabostat.core.names import display_names
from metabostat.core.result import counted
from metabostat.design.factor_splits import HoldOut
from metabostat.models.structured.fitting import INNER_FOLDS, LEAVE_ONE_OUT_UP_TO
from metabostat.preprocess.analysis import Analysis
from metabostat.workflows.design.result import DesignResult
from metabostat.workflows.shared import ALPHA

_N_NAMED = 3
_LEAST_GAIN = 0.05
"""How far above chance an accuracy must be to be put forward."""


def headline(result: DesignResult, factorial: Factorial) -> list[str]:
    """Read from the result's tables, which it so cannot contradict. Where there is no evidence, it says that first."""
    factors = [_factor(result, name, factorial) for name in factorial.names]
    verdicts = [*_opening(result), *factors, *_interactions(result)]
    return [*verdicts, *result.design.about_repeats, *_limits(result)]


def _opening(result: DesignResult) -> list[str]:
    tested = result.summary["p"].dropna()
    if tested.empty:
        return ["No factor was tested as a whole, so these accuracies are not yet evidence of an effect."]
    at_floor = result.summary["p"] <= result.summary["p_floor"]
    has_hits = any(tests["hit"].any() for tests in result.asca.features_.values())
    if (result.asca.table_["p"] <= ALPHA).any() or at_floor.any() or has_hits:
        return []
    if len(untested := result.summary.index.drop(tested.index)):
        others = f"There is no evidence that {listed(tested.index)} changes these features."
        return [f"{listed(untested)} could not be tested. {others}"]
    return ["There is no evidence that any factor changes these features."]


def _factor(result: DesignResult, name: str, factorial: Factorial) -> str:
    row = result.summary.loc[name]
    accuracy = f"{row['accuracy']:.0%} of held-out samples right"
    if pd.notna(row["chance"]):
        accuracy += f" against {row['chance']:.0%} by chance"
    if row["p_adjusted"] <= ALPHA:
        sentence = f'"{name}" has an effect ({_p(result, name)}){_leading(result, name)}.'
        if row["accuracy"] >= row["chance"] + _LEAST_GAIN:
            return f"{sentence} The model gets {accuracy}."
        return f"{sentence} The model does not predict its level: {accuracy}."
    return _short_of_an_effect(result, name, factorial, accuracy) + _single_features(result, name)


def _short_of_an_effect(result: DesignResult, name: str, factorial: Factorial, accuracy: str) -> str:
    row = result.summary.loc[name]
    if pd.isna(row["p"]):
        return _untested(result, name, factorial, accuracy)
    if row["p"] <= ALPHA:
        return f'Weak evidence for "{name}" ({_p(result, name)}): {accuracy}.'
    if row["p"] <= row["p_floor"]:
        return f'"{name}" cannot be judged ({_p(result, name)}): {accuracy}.'
    found = result.interactions.index[result.interactions["p_adjusted"] <= ALPHA]
    if pairs := [pair for pair in found if factorial.names.index(name) in factorial.pairs[pair]]:
        return f'"{name}" acts through {listed(pairs)}, and has no clear effect on average ({_p(result, name)}).'
    scope = " in the table as a whole" if row["n_markers"] else ""
    return f'No evidence for "{name}"{scope} ({_p(result, name)}): {accuracy}.'


def _untested(result: DesignResult, name: str, factorial: Factorial, accuracy: str) -> str:
    if others := entangled(factorial).get(name):
        return f'"{name}" cannot be told apart from {listed(others)}, which fix its level, and so has no p.'
    if result.asca.n_permutations:
        return f'"{name}" has no p, since no replicates are left to test it against: {accuracy}.'
    return f'"{name}": {accuracy}; not tested as a whole.'


def _interactions(result: DesignResult) -> list[str]:
    sentences, without = [], []
    for name, row in result.interactions.iterrows():
        scale = "the scale given" if row["scale"] == "unknown" else f"the {row['scale']} scale"
        what = f"an interaction {name} on {scale}"
        if pd.isna(row["p"]):
            sentences += [f"Single features show {what}{_leading(result, name)}."] if row["n_features"] else []
            continue
        p = _p(result, name)
        if row["interact"]:
            sentences.append(f"There is {what} ({p}){_leading(result, name)}.")
        elif row["p"] <= ALPHA:
            sentences.append(f"Weak evidence of {what} ({p}).{_single_features(result, name)}")
        elif row["n_features"]:
            sentences.append(f"No evidence of {what} in the table as a whole ({p}).{_single_features(result, name)}")
        else:
            without.append(f"No evidence of {what} ({p}).")
    if len(without) > _N_NAMED:
        without = [f"No evidence of an interaction in {len(without)} of the {len(result.interactions)} pairs."]
    return sentences + without


def _p(result: DesignResult, name: str) -> str:
    row = (result.summary if name in result.summary.index else result.interactions).loc[name]
    words, floor = f"p = {row['p']:.3g}", result.asca.table_.loc[name, "p_floor"]
    if row["p"] <= floor:
        by_shuffles = floor * (result.asca.n_permutations + 1) < 1 + 1e-9
        limit = counted(result.asca.n_permutations, "shuffle") if by_shuffles else "so few replicates"
        words += f", the smallest possible with {limit}"
    if row["p_adjusted"] > row["p"]:
        words += f"; adjusted p = {row['p_adjusted']:.3g}"
    return words


def _leading(result: DesignResult, effect: str) -> str:
    tests = result.asca.features_[effect]
    hits = tests.index[tests["hit"]]
    if hits.empty:
        return ", though no single feature stands out"
    count = counted(len(hits), "feature") + in_compounds(result.compounds, hits)
    leaders = one_per_compound(result.compounds, hits)[:_N_NAMED]
    return f", in {count} at q < {result.asca.fdr:g}, led by {listed(display_names(result.study.features)[leaders])}"


def _single_features(result: DesignResult, effect: str) -> str:
    """The hits of an effect that its own test does not show."""
    has_hits = result.asca.features_[effect]["hit"].any()
    return f" Feature by feature it shows{_leading(result, effect)}." if has_hits else ""


def _limits(result: DesignResult) -> list[str]:
    """A sentence if the shuffles are too few for any adjusted p to count."""
    count = result.asca.n_permutations
    for kind, table in {"a factor": result.summary, "an interaction": result.interactions}.items():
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
