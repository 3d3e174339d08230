"""The `Analysis` of a formula that has an outcome on its left and `feature` on its right."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from metabostat.core.decisions import exposure as decide
from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import as_names, require_column
from metabostat.core.study import Study
from metabostat.design.design import Design
from metabostat.design.designing import Subject, find_design
from metabostat.design.nuisance import Nuisance, as_quantity
from metabostat.featurewise.exposure.complete_cases import CompleteCases
from metabostat.featurewise.exposure.model import MOST_DENSE_LEVELS, ExposureModel
from metabostat.featurewise.exposure.response import CONDITIONAL, COX, LINEAR, LOGISTIC, Response
from metabostat.featurewise.formula.analysis import block_terms
from metabostat.featurewise.formula.frame import Frame, read_frame, sample_sheet
from metabostat.featurewise.formula.matrix import INTERCEPT, ModelMatrix
from metabostat.featurewise.formula.parsing import (
    FEATURE,
    NAME,
    WORD,
    Formula,
    arguments_of,
    label,
    name_of,
    parse,
    quoted_name,
    sides,
)
from metabostat.featurewise.formula.response import LeftSide
from metabostat.featurewise.formula.variables import Variable
from metabostat.featurewise.hypotheses import Hypotheses
from metabostat.featurewise.testing import ModelFit
from metabostat.preprocess.analysis import Analysis
from metabostat.preprocess.preparation import prepare
from metabostat.preprocess.recipe import Recipe

_SMALLEST_UNCONDITIONAL_LEVEL = 10
"""An intercept for each level of n samples inflates the log odds ratio by about n / (n − 1) (Breslow and Day 1980)."""
_FEWEST_EVENTS = 2


def has_exposure(formula: object) -> bool:
    """Whether a formula has something on its left, and the feature on its right."""
    left, right = sides(formula) if isinstance(formula, str) else ("", "")
    return bool(left) and FEATURE in WORD.findall(right)


@dataclass(frozen=True)
class ExposureAnalysis:
    """Such a formula in a study.

    Attributes:
        analysis: The values and the design. Its only variable is the outcome.
        left: The outcome.
        frame: The right side without its `strata()` and `cluster()`. A stand-in has the place of the feature.
        strata: The variables in `strata()`.
        weights: The column of sampling weights, if there is one.
    """

    analysis: Analysis
    left: LeftSide
    frame: Frame
    strata: tuple[Variable, ...]
    weights: pd.Series | None

    @staticmethod
    def of(
        study: Study,
        formula: str,
        *,
        subject: Subject = None,
        covariates: str | Sequence[str] | None = (),
        recipe: Recipe | None = None,
        weights: str | None = None,
        reference: object = None,
        case: object = None,
    ) -> "ExposureAnalysis":
        """Prepare a study, read a formula in it and find its design. The arguments are those of `fit_features`."""
        left_text, right_text = sides(formula)
        written, strata_labels, subject = _without_specials(parse(right_text), subject)
        prepared = prepare(study, recipe)
        sheet = sample_sheet(study, prepared.study.intensities.index.sort_values())
        left = LeftSide.of(left_text, study, sheet, reference, case)
        if weights is not None and strata_labels and left.family == LOGISTIC:
            raise InputError("The conditional likelihood of strata() takes no weights. Make the strata a plain term.")
        strata = {name: Variable.of(name, sheet).as_factor() for name in strata_labels}

        stand_in = pd.Series(2 + np.sin(np.arange(len(sheet)) ** 2), sheet.index)
        ids = sheet.index[sheet.index.isin(left.numbers.index)]
        frame = read_frame(study.with_samples(**{FEATURE: stand_in}), ids, written, also=strata)
        variables = left.variables(frame.ids)
        _require_outcome(left, frame.ids)

        own = [*frame.variables.values(), *strata.values()]
        in_formula = [column for variable in own for column in variable.columns if column != FEATURE]
        varying = [column for column in in_formula if _varies(sheet.loc[frame.ids, column])]
        adjusted_for = list(dict.fromkeys([*varying, *as_names(covariates)]))
        asked = variables.loc[:, variables.nunique() > 1]
        design = find_design(prepared.study, asked, subject, adjusted_for, adjust_batch=prepared.recipe.adjust_batch)
        left_out = pd.concat([left.left_out, frame.ledger.set_index("name")["rule"].astype(object)])
        return ExposureAnalysis(
            Analysis(prepared, variables, design, None, left_out),
            left,
            frame,
            tuple(variable.among(frame.ids) for variable in strata.values()),
            None if weights is None else _read_weights(sheet.loc[frame.ids], weights),
        )

    # The columns

    @cached_property
    def _blocks(self) -> list[str]:
        """The factors that are adjusted for without coefficients of their own: blocks, and those with many levels."""
        terms, variables = self.frame.formula.terms, self.frame.variables
        alone = [name for name in variables if [term for term in terms if name in term] == [(name,)]]
        wide = [name for name in alone if variables[name].is_factor and len(variables[name].levels) > MOST_DENSE_LEVELS]
        return list(dict.fromkeys([*block_terms(self.frame, self.analysis.prepared.study.batches), *wide]))

    @cached_property
    def matrix(self) -> ModelMatrix:
        terms = tuple(term for term in self.frame.formula.terms if label(term) not in self._blocks)
        formula = replace(self.frame.formula, terms=terms)
        return ModelMatrix(formula, {name: self.frame.variables[name] for name in formula.fixed_variables})

    @cached_property
    def asked(self) -> tuple[str, ...]:
        """The labels of the terms that hold the feature."""
        return tuple(label(term) for term in self.matrix.formula.terms if FEATURE in term)

    @cached_property
    def term_of(self) -> pd.Series:
        """The term of each coefficient. The intercept has no row."""
        return pd.Series(self.matrix.term_of, self.matrix.table.columns).drop(INTERCEPT)

    @cached_property
    def columns(self) -> pd.DataFrame:
        """Samples × coefficients, where the feature is 1."""
        table = self.matrix.table.drop(columns=INTERCEPT)
        exposures = table.columns[self.term_of.isin(self.asked)]
        table[exposures] = table[exposures] / self.frame.variables[FEATURE].values.to_numpy()
        return table

    @cached_property
    def terms(self) -> Hypotheses:
        """That all the coefficients of a term are zero."""
        labels, rows = list(self.term_of.unique()), np.eye(len(self.term_of))
        hypotheses = [rows[self.term_of == term] for term in labels]
        return Hypotheses(pd.DataFrame({"term": labels}), hypotheses, True, [term in self.asked for term in labels])

    @cached_property
    def coefficients(self) -> Hypotheses:
        labels = pd.DataFrame({"coefficient": self.term_of.index})
        return Hypotheses(labels, list(np.eye(len(labels))[:, None]), False, self.term_of.isin(self.asked).tolist())

    # The model

    def fit(self, *, as_in_r: bool = False) -> ModelFit:
        """With `as_in_r`, each feature is fitted to the samples that have it, and p is Wald's."""
        return ModelFit(self.analysis, partial(_complete_cases, self) if as_in_r else self.model_for)

    def model_for(self, design: Design) -> ExposureModel:
        numbers = self.left.numbers.loc[self.frame.ids]
        factors, stratifier = self._factors(design), self._stratifier(design)
        strata = [variable.values for variable in self.strata] + ([factors.pop(stratifier)] if stratifier else [])
        response = Response(
            self._family(design),
            numbers["y"].to_numpy(),
            exit=numbers["exit"].to_numpy() if "exit" in numbers else None,
            entry=numbers["entry"].to_numpy() if "entry" in numbers else None,
            strata=pd.MultiIndex.from_arrays(strata).factorize()[0] if strata else None,
            weights=None if self.weights is None else self.weights.to_numpy(),
        )
        quantities = self._added(design).quantities
        is_exposure = self.term_of.isin(self.asked).to_numpy()
        codes = [pd.factorize(column)[0] for column in factors.values()]
        return ExposureModel(response, self.columns.to_numpy(), is_exposure, quantities, codes, design.clusters)

    @cached_property
    def _written_columns(self) -> list[str]:
        return [column for variable in (*self.frame.variables.values(), *self.strata) for column in variable.columns]

    def _added(self, design: Design) -> Nuisance:
        """What the design adjusts for beyond the formula."""
        return design.nuisance.without(set(design.nuisance.columns) & set(self._written_columns))

    def _factors(self, design: Design) -> dict[str, pd.Series]:
        """Those that are only adjusted for, by their labels."""
        added = self._added(design).factors
        written = {name: self.frame.variables[name].values for name in self._blocks}
        return written | {quoted_name(str(name)): column for name, column in added.items()}

    def _stratifier(self, design: Design) -> str | None:
        """A factor that is made strata: the finest batch of a Cox model, or small levels of a logistic one."""
        sizes = {name: len(column) / column.nunique() for name, column in self._factors(design).items()}
        if self.left.family == COX:
            batches = set(map(quoted_name, design.nuisance.batches)) - set(self._blocks)
            sizes = {name: size for name, size in sizes.items() if name in batches}
        elif self.left.family == LOGISTIC and not self.strata and self.weights is None:
            sizes = {name: size for name, size in sizes.items() if size < _SMALLEST_UNCONDITIONAL_LEVEL}
        else:
            sizes = {}
        return min(sizes, key=sizes.__getitem__, default=None)

    def _family(self, design: Design) -> str:
        is_conditional = self.left.family == LOGISTIC and (self.strata or self._stratifier(design))
        return CONDITIONAL if is_conditional else self.left.family

    # Wording

    @cached_property
    def _stratifiers(self) -> list[str]:
        """Those of all the blocks of a merged study."""
        return list(dict.fromkeys(filter(None, (self._stratifier(block.design) for block in self.analysis.blocks))))

    @cached_property
    def family(self) -> str:
        return self._family(self.analysis.design)

    @cached_property
    def is_robust(self) -> bool:
        return self.model_for(self.analysis.design).is_robust

    @property
    def decisions(self) -> tuple[str, ...]:
        wording = decide.batches_stratified if self.family == COX else decide.levels_conditioned_on
        made = map(wording, self._stratifiers)
        return (*self.analysis.decisions, *self.frame.decisions, *made)

    @property
    def formula(self) -> str:
        """As it is fitted, with what is adjusted for."""
        design = self.analysis.design
        added = map(quoted_name, self._added(design).names)
        terms = [name for name in (*map(label, self.frame.formula.terms), *added) if name not in self._stratifiers]
        if strata := [variable.label for variable in self.strata] + self._stratifiers:
            terms.append(f"strata({', '.join(strata)})")
        labels = design.subject_labels if design.cluster_labels is None else design.cluster_labels
        if labels is not None and not labels.is_unique and self.family != CONDITIONAL:
            terms.append(f"cluster({quoted_name(str(labels.name))})")
        return f"{self.left.text} ~ {' + '.join(terms)}"


def _complete_cases(question: ExposureAnalysis, design: Design) -> CompleteCases:
    return CompleteCases(replace(question.model_for(design), wald=True))


def _without_specials(formula: Formula, subject: Subject) -> tuple[Formula, list[str], Subject]:
    """The formula's ordinary terms; the variables in `strata()`; and the subject, which `cluster()` may name."""
    if formula.random:
        raise InputError(
            f"With an outcome on the left there are no random terms such as {formula.random[0]}. For robust errors "
            "write cluster(subject), and for comparisons within sets strata(set)."
        )
    if not formula.has_intercept:
        raise InputError('With an outcome on the left, the intercept stays. Leave out the "0 +" or "- 1".')
    specials: dict[str, list[str]] = {"strata": [], "cluster": []}
    terms = list(formula.terms)
    for term, name in [(each, name) for each in formula.terms for name in each]:
        if name != FEATURE and FEATURE in WORD.findall(name):
            raise InputError(
                f'"{name}" cannot be fitted: the feature stands by itself or in an interaction, as in "feature * sex". '
                "It is always scaled to its SD, and Recipe(transform=) says how it is transformed."
            )
        for special, found in specials.items():
            if (arguments := arguments_of(name, special)) is not None:
                if len(term) > 1:
                    raise InputError(f'"{name}" cannot be in an interaction. Write the column itself there.')
                found += [value for _, value in arguments]
                terms.remove(term)
    if not any(FEATURE in term for term in terms):
        raise InputError('No term of the formula holds "feature". Add it, as in "diabetes ~ feature + age".')
    if clusters := specials["cluster"]:
        if len(clusters) > 1 or not NAME.fullmatch(clusters[0]) or subject not in (None, name_of(clusters[0])):
            raise InputError("Name the clusters by one column, either in cluster() or as subject=.")
        subject = [name_of(clusters[0])]
    return replace(formula, terms=tuple(terms)), specials["strata"], subject


def _varies(column: pd.Series) -> bool:
    return bool(column.notna().all()) and column.nunique() > 1


def _require_outcome(left: LeftSide, ids: pd.Index) -> None:
    y = left.numbers.loc[ids, "y"]
    if left.family == COX and y.sum() < _FEWEST_EVENTS:
        raise InputError(
            f'"{left.text}" has {y.sum():.0f} events in the {len(y)} samples that can be used. Check its coding.'
        )
    if left.family in (LINEAR, LOGISTIC) and y.nunique() < 2:
        raise InputError(f'"{left.text}" is the same in all {len(y)} samples that have every variable of the formula.')


def _read_weights(sheet: pd.DataFrame, name: str) -> pd.Series:
    weights = as_quantity(require_column(sheet, name, "weights")).astype(float)
    if (unusable := ~(np.isfinite(weights) & (weights > 0))).any():
        raise InputError(
            f'The weight "{name}" is not a positive number for {listed(sheet.index[unusable])}. Correct it, or '
            "exclude these samples."
        )
    return weights
