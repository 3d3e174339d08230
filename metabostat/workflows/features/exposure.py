"""Which features predict an outcome, given the covariates?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from metabostat.biology.compounds import group_features, in_compounds, one_per_compound
from metabostat.core.decisions.exposure import gaps_filled
from metabostat.core.errors import listed
from metabostat.core.names import display_names
from metabostat.core.result import counted
from metabostat.core.study import Study
from metabostat.featurewise.exposure.complete_cases import CompleteCaseFit
from metabostat.featurewise.exposure.model import ExposureFit
from metabostat.featurewise.exposure.response import CONDITIONAL, COX, LINEAR, LOGISTIC
from metabostat.featurewise.fdr import benjamini_hochberg
from metabostat.featurewise.formula.exposure import ExposureAnalysis
from metabostat.featurewise.formula.parsing import FEATURE, label
from metabostat.featurewise.testing import TOO_RARE, ModelFit, level_caution, test_features
from metabostat.preprocess.auditing import audit_model
from metabostat.workflows.features import text
from metabostat.workflows.features.result import FormulaFits, summary_of

_RATIOS = {LOGISTIC: "Odds ratio", CONDITIONAL: "Odds ratio", COX: "Hazard ratio"}
_N_NAMED, _N_LEADING = 3, 8


@dataclass(frozen=True, repr=False)
class ExposureFits(FormulaFits):
    """One model of the outcome for each feature. Estimates are per standard deviation of the prepared feature.

    Attributes:
        coefficients: As in `FeatureFits`, with `firth`; unless the outcome is a quantity, with `ratio`, `ratio_low`
            and `ratio_high`; and for Cox with `p_proportional_hazards`, which is small where a hit's hazard ratio
            changes with time.
        features: A row per feature: its `n`, the `sd` that is the unit of its estimates, `firth` where the outcome is
            separated, `below_limit`, `p_proportional_hazards` and `reason`.
        model: "linear", "logistic", "conditional logistic" or "Cox".
    """

    question: ExposureAnalysis

    @property
    def formula(self) -> str:
        """As it was fitted, with what the defaults added."""
        return self.question.formula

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
    def term_columns(self) -> dict[str, list[str]]:
        """The coefficients of each term."""
        term_of = self.question.term_of
        return {term: list(term_of.index[term_of == term]) for term in self.summary.index}

    @property
    def exposures(self) -> pd.DataFrame:
        """Samples × features as they were fitted: `values` with their gaps filled in, and standardised."""
        if self.settings["moderate"] is False:
            return (self.values - self.values.mean()) / self.values.std()
        parts = [{"x": fit.exposures} for fit in self.fit.fits if isinstance(fit, ExposureFit)]
        return pd.DataFrame(self.fit.gather(parts)["x"].T, self.values.index, self.values.columns)

    def leading_tables(self) -> dict[str, pd.DataFrame]:
        shown = ["ratio", "ratio_low", "ratio_high"] if self.has_ratios else ["estimate", "low", "high"]
        names, tables = display_names(self.study.features).to_dict(), {}
        for coefficient in self.feature_coefficients:
            rows = self.coefficients.loc[coefficient].dropna(subset="p").sort_values(["q", "p"], kind="stable")
            if len(rows):
                title = f"{self.measure_of(coefficient)}: {self.formula if coefficient == FEATURE else coefficient}"
                tables[title] = rows[[*shown, "p", "q", "hit"]].head(_N_LEADING).rename(index=names)
        return tables


def fit_exposures(study: Study, question: ExposureAnalysis, settings: dict) -> ExposureFits:
    """Fit the question's model to each feature. `settings` are the arguments of `fit_features`."""
    analysis, fdr = question.analysis, settings["fdr"]
    fit, features = (
        question.fit(as_in_r=settings["moderate"] is False),
        analysis.measured.columns[analysis.steps.usable_],
    )
    terms = test_features(fit, question.terms, fdr=fdr, features=features)
    coefficients = test_features(fit, question.coefficients, fdr=fdr, features=features)
    level_follows = question.terms.labels["term"][terms.attrs["level_differs"]]
    terms.attrs = coefficients.attrs = {}
    by_feature = _feature_table(question, fit, terms, features)

    checks, compounds, names = (
        audit_model(analysis.prepared.study, analysis.variables, analysis.design, question.left.time_columns),
        group_features(study),
        display_names(study.features),
    )
    cautions = (
        *_hazards_caution(by_feature, names, fdr),
        *(level_caution(analysis, question.left.name, terms.loc[term]) for term in level_follows[:1]),
        *checks.warnings,
    )
    coefficients = _with_ratios(coefficients, by_feature, question.family)
    answer = _findings(question, terms, coefficients, names, compounds, fdr)
    n_gappy = int(analysis.values.isna().any().sum()) if settings["moderate"] is not False else 0
    filled = [gaps_filled(n_gappy, int(by_feature["below_limit"].sum()))] if n_gappy else []
    notes = (*_model_notes(question, by_feature), *text.model_notes(question.matrix, by_feature))
    return ExposureFits(
        headline=(*answer, _samples_sentence(question), *cautions),
        summary=summary_of(terms, question.terms),
        terms=terms,
        coefficients=coefficients,
        features=by_feature,
        variables=analysis.variables,
        values=analysis.values,
        compounds=compounds,
        cautions=cautions,
        decisions=(*question.decisions, *filled),
        notes=(*study.notes, *analysis.prepared.notes, *notes, *checks.notes),
        ledger=analysis.ledger,
        audit=checks,
        model=question.family,
        engines={"models": "native"},
        settings=settings,
        study=study,
        asked=question.asked,
        fit=fit,
        question=question,
    )


def _feature_table(question: ExposureAnalysis, fit: ModelFit, terms: pd.DataFrame, features: pd.Index) -> pd.DataFrame:
    analysis, about = question.analysis, fit.describe()
    columns = {name: about[name] for name in ("sd", "firth", "below_limit")}
    if question.family == COX:
        hits = terms.index[terms["hit"] & terms.index.isin(question.asked, "term")].get_level_values("feature")
        is_hit, parts = analysis.values.columns.isin(hits), []
        for block, own in zip(analysis.blocks, fit.fits, strict=True):
            assert isinstance(own, ExposureFit | CompleteCaseFit)
            parts.append({"p_proportional_hazards": own.proportional_hazards_p(is_hit[block.columns])})
        columns |= fit.gather(parts)
    table = pd.DataFrame(columns | {"reason": about["reason"]}, analysis.values.columns).reindex(features)
    table.insert(0, "n", analysis.measured.count()[features])
    blanks = {"reason": TOO_RARE, "firth": False, "below_limit": False}
    return table.fillna(blanks).infer_objects().rename_axis("feature")


def _with_ratios(coefficients: pd.DataFrame, by_feature: pd.DataFrame, family: str) -> pd.DataFrame:
    if family != LINEAR:
        ratios = {"ratio": "estimate", "ratio_low": "low", "ratio_high": "high"}
        with np.errstate(over="ignore"):
            for place, (name, source) in enumerate(ratios.items()):
                coefficients.insert(place, name, np.exp(coefficients[source]))
    return coefficients.join(by_feature.filter(["firth", "p_proportional_hazards"]), on="feature")


def _outcome_words(question: ExposureAnalysis) -> str:
    left = question.left
    if left.family == LOGISTIC:
        return f'the odds of "{left.levels[1]}" against "{left.levels[0]}" in "{left.name}"'
    return f'the hazard of "{left.name}"' if left.family == COX else f'"{left.name}"'


def _held_at(question: ExposureAnalysis, term: str) -> str:
    """Where a term's coefficients hold, if the feature also interacts with something else."""
    terms, variables = question.matrix.formula.terms, question.matrix.variables
    own = next(set(each) for each in terms if label(each) == term)
    others = dict.fromkeys(name for each in terms if own < set(each) for name in each if name not in own)
    places = {
        name: f'"{variables[name].levels[0]}"'
        if variables[name].is_factor
        else f"0 (scale({name}) moves this to its mean)"
        for name in others
    }
    places |= {name: "at its average level" for name in others if variables[name].is_ordered}
    places |= {name: "0" for name in others if not variables[name].is_factor and not variables[name].is_column}
    return f", where {' and '.join(f'{name} is {place}' for name, place in places.items())}" if places else ""


def _findings(
    question: ExposureAnalysis,
    terms: pd.DataFrame,
    coefficients: pd.DataFrame,
    names: pd.Series,
    compounds: pd.DataFrame,
    fdr: float,
) -> list[str]:
    """A sentence on the feature's own term, and then those on its interactions."""
    tested = terms.index.unique("term")
    interactions = text.findings(
        terms, [each for each in tested if each in question.asked and each != FEATURE], names, compounds, fdr
    )
    if FEATURE not in tested:
        return interactions
    rows = coefficients.loc[FEATURE].dropna(subset="p")
    hits, about = rows[rows["hit"]].sort_values(["q", "p"], kind="stable"), _outcome_words(question)
    level = f"at q < {fdr:g}{_held_at(question, FEATURE)}"
    if rows.empty:
        return [f"No feature could be tested against {about}; the table of terms says why.", *interactions]
    if hits.empty:
        return [f"None of {counted(len(rows), 'feature')} is associated with {about} {level}.", *interactions]
    leading = one_per_compound(compounds, hits.index)[:_N_NAMED]
    shown = hits.loc[
        leading, ["estimate", "low", "high"] if question.family == LINEAR else ["ratio", "ratio_low", "ratio_high"]
    ]
    sizes = [f'"{names[name]}" {size:#.3g} ({low:#.3g} to {high:#.3g})' for name, size, low, high in shown.itertuples()]
    return [
        f"{len(hits)} of {counted(len(rows), 'feature')}{in_compounds(compounds, hits.index)} "
        f"{'is' if len(hits) == 1 else 'are'} associated with {about} {level}.",
        f"{_RATIOS.get(question.family, 'Change')} per SD, with 95% limits: {'; '.join(sizes)}.",
        *interactions,
    ]


def _samples_sentence(question: ExposureAnalysis) -> str:
    model = question.model_for(question.analysis.design)
    response, sentence = model.response, f"The {question.family} model had {len(model.clusters)} samples"
    if response.family != LINEAR:
        sentence += f" with {counted(int(response.y.sum()), 'event' if response.family == COX else 'case')}"
    if response.family == CONDITIONAL and response.strata is not None:
        sentence += f", in {counted(response.strata.max() + 1, 'set')}"
    if question.is_robust:
        sentence += f", and robust errors from {model.clusters.max() + 1} independent units"
    return f"{sentence}."


def _hazards_caution(by_feature: pd.DataFrame, names: pd.Series, fdr: float) -> list[str]:
    p = by_feature.get("p_proportional_hazards", pd.Series(dtype=float)).dropna().sort_values()
    drifting = p.index[benjamini_hochberg(p.to_numpy()) < fdr]
    if drifting.empty:
        return []
    return [
        f"The hazards are not proportional for {len(drifting)} of the {counted(len(p), 'hit')} "
        f"({listed(names[drifting], _N_NAMED)}), whose ratios are averages over the follow-up."
    ]


def _model_notes(question: ExposureAnalysis, by_feature: pd.DataFrame) -> list[str]:
    model, notes = question.model_for(question.analysis.design), []
    if n_separated := int(by_feature["firth"].sum()):
        notes.append(
            f"The outcome is separated in the models of {counted(n_separated, 'feature')}, so that no finite estimate "
            "is the most likely. These have Firth's estimate, and are marked in the column firth."
        )
    if n_silent := len(model.clusters) - len(model.response.informative(list(model.factors))):
        notes.append(
            f"{counted(n_silent, 'sample')} add nothing to the fit, since their set, batch or level has "
            f"{'no event' if question.family == COX else 'only cases or only controls'}."
        )
    return notes
