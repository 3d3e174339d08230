"""The result of `fit_features` with an outcome on the left, and its sentences."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metabostat.biology.compounds import in_compounds, one_per_compound
from metabostat.core.aligning import values_of
from metabostat.core.arrays import Array
from metabostat.core.errors import listed
from metabostat.core.names import display_names
from metabostat.core.result import counted
from metabostat.featurewise.exposure.model import ExposureFit
from metabostat.featurewise.exposure.response import CONDITIONAL, COX, LINEAR, LOGISTIC
from metabostat.featurewise.fdr import benjamini_hochberg
from metabostat.featurewise.formula.exposure import ExposureAnalysis
from metabostat.featurewise.formula.parsing import FEATURE
from metabostat.featurewise.formula.variables import Variable
from metabostat.featurewise.hypotheses import Columns
from metabostat.workflows.features import text
from metabostat.workflows.features.result import FormulaFits

RATIO_COLUMNS = {"ratio": "estimate", "ratio_low": "low", "ratio_high": "high"}
"""Each is the exponential of its value."""
_RATIOS = {LOGISTIC: "Odds ratio", CONDITIONAL: "Odds ratio", COX: "Hazard ratio"}
_N_NAMED, _N_LEADING = 3, 8


@dataclass(frozen=True, repr=False)
class ExposureFits(FormulaFits):
    """One model of the outcome for each feature. Estimates are per standard deviation of the prepared feature.

    `features` has the `sd` that is the unit of each feature's estimates, `firth` where the outcome is separated or
    nearly so, `below_limit` and, for Cox, `p_proportional_hazards`.

    Attributes:
        coefficients: As in `FeatureFits`, with `firth`; unless the outcome is a quantity, with `ratio`, `ratio_low`
            and `ratio_high`; and for Cox with `p_proportional_hazards`, which is small where a hit's hazard ratio
            changes with time.
        model: "linear", "logistic", "conditional logistic" or "Cox".
    """

    question: ExposureAnalysis

    @property
    def has_ratios(self) -> bool:
        return self.model in _RATIOS

    @property
    def measure(self) -> str:
        """What the feature's ratio, or its estimate, is called."""
        return f"{self._effect} per SD"

    @property
    def _effect(self) -> str:
        return _RATIOS.get(self.model, f"Change in {self.question.left.name}")

    def measure_of(self, coefficient: str) -> str:
        """The same for any coefficient. One that stands beside the feature's own compares two such effects."""
        if coefficient not in self.feature_coefficients:
            return self._effect
        if coefficient == FEATURE or FEATURE not in self.asked:
            return self.measure
        return f"Ratio of {_RATIOS[self.model].lower()}s" if self.has_ratios else "Difference of slopes"

    @property
    def feature_coefficients(self) -> list[str]:
        """Those that hold the feature."""
        return [name for term in self.asked for name in self.term_columns.get(term, ())]

    @property
    def exposures(self) -> pd.DataFrame:
        """Samples × features as they were fitted: `values` with any gaps that were filled in, and standardised."""
        if not self.question.fills_gaps:
            return (self.values - self.values.mean()) / self.values.std()
        parts = [{"x": fit.exposures} for fit in self.fit.fits if isinstance(fit, ExposureFit)]
        return pd.DataFrame(self.fit.gather(parts)["x"].T, self.values.index, self.values.columns)

    def leading_tables(self) -> dict[str, pd.DataFrame]:
        names, tables = display_names(self.study.features).to_dict(), {}
        for coefficient in self.feature_coefficients:
            rows = self.coefficients.loc[coefficient].dropna(subset="p").sort_values(["q", "p"], kind="stable")
            if len(rows):
                title = f"{self.measure_of(coefficient)}: {self.formula if coefficient == FEATURE else coefficient}"
                leading = rows.head(_N_LEADING).rename(index=names)
                marks = ["hit", "firth"] if leading["firth"].any() else ["hit"]
                tables[title] = leading[[*size_columns(rows), "p", "q", *marks]]
        return tables


def coefficient_columns(tests: Columns, by_feature: Columns, family: str) -> Columns:
    """Features × coefficients: the ratios, then the tests, and then what is known of each feature's fit."""
    with np.errstate(over="ignore"):
        ratios = {name: np.exp(tests[source]) for name, source in RATIO_COLUMNS.items() if family in _RATIOS}
    marks = [name for name in ("firth", "p_proportional_hazards") if name in by_feature]
    return ratios | tests | {name: np.broadcast_to(by_feature[name][:, None], tests["p"].shape) for name in marks}


def size_columns(table: pd.DataFrame | Columns) -> list[str]:
    """The columns that hold an effect as it is reported, and its limits."""
    return list(RATIO_COLUMNS if "ratio" in table else RATIO_COLUMNS.values())


def sizes_in_words(table: pd.DataFrame | Columns, rows: Array | slice, names: Iterable[str]) -> str:
    """Of the rows at these positions, as in: "lactate" 1.52 (1.31 to 1.77); "urea" 0.810 (0.702 to 0.935)."""
    sizes = zip(names, *(np.asarray(table[column])[rows] for column in size_columns(table)), strict=True)
    return "; ".join(f'"{name}" {size:#.3g} ({low:#.3g} to {high:#.3g})' for name, size, low, high in sizes)


def _outcome_words(question: ExposureAnalysis) -> str:
    left = question.left
    if left.family == LOGISTIC:
        return f'the odds of "{left.levels[1]}" against "{left.levels[0]}" in "{left.name}"'
    return f'the hazard of "{left.name}"' if left.family == COX else f'"{left.name}"'


def _held_at(question: ExposureAnalysis, term: str) -> str:
    """Where a term's coefficients hold, if the feature also interacts with something else."""
    places = [f"{each.label} is {_origin(each)}" for each in question.matrix.interacting_with(term)]
    return f", where {' and '.join(places)}" if places else ""


def _origin(variable: Variable) -> str:
    if variable.is_factor:
        return "at its average level" if variable.is_ordered else f'"{variable.levels[0]}"'
    return f"0 (scale({variable.label}) moves this to its mean)" if variable.is_column else "0"


def findings(result: ExposureFits, tests: Columns) -> list[str]:
    """A sentence on the feature's own term, from its `coefficient_columns`; then those on its interactions."""
    question, compounds, fdr = result.question, result.compounds, result.settings["fdr"]
    tested = list(dict.fromkeys(question.matrix.term_of[1:]))
    interactions = text.findings(result, [each for each in tested if each in question.asked and each != FEATURE])
    if FEATURE not in tested:
        return interactions
    features, place = result.values.columns, list(question.matrix.names[1:]).index(FEATURE)
    own = {name: column[:, place] for name, column in tests.items()}
    n_tested, strongest = int(np.isfinite(own["p"]).sum()), np.lexsort([own["p"], own["q"]])[: own["hit"].sum()]
    hits, about = features[strongest], _outcome_words(question)
    level = f"at q < {fdr:g}{_held_at(question, FEATURE)}"
    if not n_tested:
        return [f"No feature could be tested against {about}; the table of terms says why.", *interactions]
    if hits.empty:
        return [f"None of {counted(n_tested, 'feature')} is associated with {about} {level}.", *interactions]
    leading = one_per_compound(compounds, hits)[:_N_NAMED]
    names = values_of(display_names(result.study.features), leading)
    sizes = sizes_in_words(own, features.get_indexer(leading), names)
    return [
        f"{len(hits)} of {counted(n_tested, 'feature')}{in_compounds(compounds, hits)} "
        f"{'is' if len(hits) == 1 else 'are'} associated with {about} {level}.",
        f"{_RATIOS.get(question.family, 'Change')} per SD, with 95% limits: {sizes}.",
        *interactions,
    ]


def samples_sentence(question: ExposureAnalysis) -> str:
    """How many samples, events and sets the model had."""
    model = question.model
    response, sentence = model.response, f"The {question.family} model had {len(model.clusters)} samples"
    if response.family != LINEAR:
        sentence += f" with {counted(int(response.y.sum()), 'event' if response.family == COX else 'case')}"
    if response.family == CONDITIONAL and response.strata is not None:
        sentence += f", in {counted(response.strata.max() + 1, 'set')}"
    if question.is_robust:
        sentence += f", and robust errors from {model.clusters.max() + 1} independent units"
    return f"{sentence}."


def hazards_caution(result: ExposureFits) -> list[str]:
    """Which hits have a hazard ratio that changes with time."""
    if result.model != COX:
        return []
    p = result.features["p_proportional_hazards"].dropna().sort_values()
    drifting = p.index[benjamini_hochberg(p.to_numpy()) < result.settings["fdr"]]
    if drifting.empty:
        return []
    names = display_names(result.study.features)
    return [
        f"The hazards are not proportional for {len(drifting)} of the {counted(len(p), 'hit')} "
        f"({listed(names[drifting], _N_NAMED)}), whose ratios are averages over the follow-up."
    ]


def model_notes(question: ExposureAnalysis, n_separated: int) -> list[str]:
    """Which features separate the outcome, and which samples tell nothing."""
    model, notes = question.model, []
    if n_separated:
        notes.append(
            f"The outcome is separated, or nearly so, in the models of {counted(n_separated, 'feature')}, so that the "
            "most likely estimate is infinite or far too large. These have Firth's estimate, and are marked in the "
            "column firth. Their limits are Wald's, and rougher than their p."
        )
    if n_silent := len(model.clusters) - len(model.response.informative(list(model.factors))):
        notes.append(
            f"{counted(n_silent, 'sample')} add nothing to the fit, since their set, batch or level has "
            f"{'no event' if question.family == COX else 'only cases or only controls'}."
        )
    return notes
