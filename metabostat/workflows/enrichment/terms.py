"""What each kind of result asks of its features, in the one form that a test of sets needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import singledispatch

import numpy as np
import pandas as pd

from metabostat.biology.compounds import group_features
from metabostat.biology.permuted_scores import NullFit, Relabelling
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.core.outcome import Classes, Quantities
from metabostat.core.study import Study
from metabostat.design.design import Design
from metabostat.featurewise.hypotheses import FeatureModel
from metabostat.featurewise.robust.model import RobustFit, RobustModel
from metabostat.featurewise.table import outcome_matrix
from metabostat.featurewise.testing import DefaultModel
from metabostat.featurewise.univariate import TableSource
from metabostat.preprocess.analysis import Analysis
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.design.result import DesignResult
from metabostat.workflows.features.exposure import ExposureFits
from metabostat.workflows.features.result import FeatureFits

_BlockFit = tuple[pd.Index, RobustFit]
"""The features of one block, and their fit."""


@dataclass(frozen=True)
class TestedTerm:
    """One question about every feature.

    Attributes:
        name: The column, factor or term.
        levels: Each sample's level of the term, as categories that all occur; None if the term is a slope.
        relabelling: Its columns, and how they are shuffled.
        blocks: The features under the model without it.
        hits: The features that passed the FDR in the result.
    """

    name: str
    levels: pd.Series | None
    relabelling: Relabelling
    blocks: list[NullFit]
    hits: pd.Index

    @property
    def level_names(self) -> list[str]:
        return [] if self.levels is None else list(self.levels.cat.categories)


@dataclass(frozen=True)
class Question:
    """A result's terms, with its study, its table of `group_features` and what its defaults did to the values."""

    terms: list[TestedTerm]
    study: Study
    compounds: pd.DataFrame
    decisions: Sequence[str]
    analysis: Analysis | None


@singledispatch
def question_of(result: object) -> Question:
    """The terms that a result is about, under the default model, whichever test the result itself used."""
    raise InputError(
        "enrich shuffles the labels of the samples, so it needs the result of univariate_tests, compare_methods, "
        f"fit_features or analyse_design, as that call returned it; got a {type(result).__name__} that is none of them."
    )


@question_of.register
def _of_exposures(result: ExposureFits) -> Question:
    raise InputError(
        "enrich needs each feature as the response. Move the outcome to the right of the formula, as in "
        f'fit_features(study, "{result.question.left.name} + age"), and give it that result.'
    )


@question_of.register
def _of_tests(table: pd.DataFrame) -> Question:
    source = table.attrs.get("source")
    if not isinstance(source, TableSource) or "hit" not in table:
        return question_of.dispatch(object)(table)
    tested, hits = source.comparison, table.index[table["hit"]]
    if tested.analysis is not None:
        term = _outcome_term(tested.analysis, hits)
    else:
        observed = Classes.of_groups(tested.study, tested.groups).observed
        model = DefaultModel(outcome_matrix(observed), observed.to_frame())
        fit = _fit_logs(model(tested.design), tested.values.to_numpy(), None, tested.scale)
        term = _only_term(observed, [(tested.values.columns, fit)], tested.design, hits)
    decisions = (tested.analysis or tested.design).decisions
    return Question([term], tested.study, group_features(tested.study), decisions, tested.analysis)


@question_of.register
def _of_comparison(result: Comparison) -> Question:
    term = _outcome_term(result.analysis, result.univariate.index[result.univariate["hit"]])
    return Question([term], result.study, result.compounds, result.analysis.decisions, result.analysis)


@question_of.register
def _of_formula(result: FeatureFits) -> Question:
    analysis, matrix, terms = result.analysis, result.question.matrix, []
    fits = _block_fits(analysis, result.question.default_fit().model_for)
    for name, rows in result.hypotheses.items():
        if name not in result.asked or not len(rows):
            continue
        tests, variables = result.terms.xs(name), result.variables[result.columns_behind(name)]
        is_quantity = variables.empty or bool((variables.dtypes != "category").any())
        is_slope = is_quantity and len(rows) == 1
        if is_slope and rows[0, matrix.term_of == name].sum() < 0:
            rows = -rows
        relabelling = Relabelling.of(matrix.table.to_numpy(), rows, analysis.design, are_groups=_are_groups(variables))
        blocks = [NullFit.of(fit, rows, features) for features, fit in fits]
        if tests["p"].isna().all():  # the design cannot estimate it
            blocks = [block.among(tests.index[:0]) for block in blocks]
        levels = None if is_slope else _cells(variables)
        terms.append(TestedTerm(name, levels, relabelling, blocks, tests.index[tests["hit"]]))
    return Question(terms, result.study, result.compounds, result.question.decisions, analysis)


@question_of.register
def _of_design(result: DesignResult) -> Question:
    analysis, formula, terms = result.fit.analysis, result.asca.formula_, []
    fits = _block_fits(analysis, formula.model)
    for name, rows in formula.rows.items():
        tests = result.asca.features_[name]
        if tests["p"].notna().any():
            is_main_effect = name in result.study.samples
            relabelling = Relabelling.of(formula.model.matrix, rows, analysis.design, are_groups=is_main_effect)
            blocks = [NullFit.of(fit, rows, features) for features, fit in fits]
            terms.append(TestedTerm(name, result.asca.levels_of(name), relabelling, blocks, tests.index[tests["hit"]]))
    return Question(terms, result.study, result.compounds, analysis.decisions, analysis)


def _outcome_term(analysis: Analysis, hits: pd.Index) -> TestedTerm:
    outcome = analysis.outcome
    if not isinstance(outcome, Classes | Quantities):
        raise InputError("enrich tests groups, a quantity or the terms of a formula. This outcome is none of them.")
    if analysis.prepared.recipe.min_group_presence != "auto":
        analysis = replace(analysis, outcome=None)  # presence in one group would favour the real labels
    fits = _block_fits(analysis, DefaultModel(outcome_matrix(outcome.observed), analysis.variables))
    return _only_term(outcome.observed, fits, analysis.design, hits)


def _only_term(observed: pd.Series, fits: list[_BlockFit], design: Design, hits: pd.Index) -> TestedTerm:
    matrix, is_quantity = outcome_matrix(observed), observed.dtype != "category"
    rows = np.eye(matrix.shape[1])[1:]
    relabelling = Relabelling.of(matrix, rows, design, are_groups=_are_groups(observed.to_frame()))
    blocks = [NullFit.of(fit, rows, features) for features, fit in fits]
    return TestedTerm(str(observed.name), None if is_quantity else observed, relabelling, blocks, hits)


def _are_groups(variables: pd.DataFrame) -> bool:
    """Whether a term reads one factor, or one quantity with two values."""
    return variables.shape[1] == 1 and bool(variables.dtypes.iloc[0] == "category" or variables.nunique().iloc[0] <= 2)


def _block_fits(analysis: Analysis, model_for: Callable[[Design], FeatureModel]) -> list[_BlockFit]:
    return [
        (
            analysis.values.columns[block.columns],
            _fit_logs(model_for(block.design), block.values, block.limits, analysis.scale),
        )
        for block in analysis.blocks
    ]


def _fit_logs(model: FeatureModel, values: Array, limits: Array | None, scale: str) -> RobustFit:
    assert isinstance(model, RobustModel)
    if scale == "raw" and not (values <= 0).any():
        values, limits = np.log2(values), None if limits is None else np.log2(limits)
    return model.fit(values, limits)


def _cells(variables: pd.DataFrame) -> pd.Series:
    """Each sample's combination of these variables, as categories in their order."""
    cells = variables.groupby(list(variables), observed=True).ngroup()
    first = variables.groupby(cells).first()
    names = [
        " / ".join(f"{each:.10g}" if isinstance(each, float) else str(each) for each in row) for row in first.values
    ]
    return pd.Series(pd.Categorical.from_codes(cells, names), variables.index)
