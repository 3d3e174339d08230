"""The `Analysis` of a formula: its samples, its design, its model matrix and its hypotheses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.decisions.tests import block_only_adjusted_for, copies_left_out
from metabostat.core.errors import InputError
from metabostat.core.sheet import as_names
from metabostat.core.study import Study
from metabostat.design.designing import COPIES_FROM, Subject, find_design
from metabostat.design.nuisance import names_a_code
from metabostat.design.repeats import SUBJECT_NAMES, columns_named, is_nested, same_grouping
from metabostat.featurewise.formula.frame import Frame, read_frame, sample_sheet
from metabostat.featurewise.formula.matrix import ModelMatrix
from metabostat.featurewise.formula.parsing import RandomTerm, Term, label, name_of, parse, quoted_name
from metabostat.featurewise.formula.variables import Variable
from metabostat.featurewise.hypotheses import Columns, Hypotheses, t_columns
from metabostat.featurewise.marginal import MarginalMeans
from metabostat.featurewise.models.fits import Fits
from metabostat.featurewise.terms import TermTests
from metabostat.featurewise.testing import DefaultModel, ModelFit
from metabostat.preprocess.analysis import Analysis
from metabostat.preprocess.preparation import prepare
from metabostat.preprocess.recipe import Recipe

_MOST_ROWS_PAIRED = 8
"""In a larger hypothesis, levels are compared with the first only."""
_MOST_TESTED_LEVELS = 100
"""Testing each level of a block, and all of them together, costs the samples times the cube of the levels."""
_FEWEST_PAIRS = 6
_ROWS_PER_PAIR = 2.5


@dataclass(frozen=True)
class FormulaAnalysis:
    """A formula in a study.

    Attributes:
        analysis: The values and the design. Its nuisance is adjusted for, and has no terms of its own.
        frame: The formula with its variables, and with a random intercept for any repeats that it lacked.
        asked: The labels of the terms that are questions: all but the blocks, such as site or pair.
        in_matrix: The columns behind those blocks, which are in the nuisance too.
    """

    analysis: Analysis
    frame: Frame
    asked: tuple[str, ...]
    in_matrix: tuple[str, ...]

    @staticmethod
    def of(
        study: Study,
        formula: str,
        *,
        subject: Subject = None,
        covariates: str | Sequence[str] | None = (),
        recipe: Recipe | None = None,
    ) -> "FormulaAnalysis":
        """Prepare a study, read a formula in it and find its design. The arguments are those of `fit_features`."""
        written, prepared = parse(formula), prepare(study, recipe)
        frame = read_frame(sample_sheet(study, prepared.study.sample_ids), written, study.batches)
        blocks = block_terms(frame, study.batches)
        variables = _asked_about(frame, blocks)
        in_matrix = [column for name in blocks for column in frame.variables[name].columns if column not in variables]
        random = [column for grouping in frame.groupings for column in map(name_of, grouping)]
        labelled, own = _own_subjects(frame, prepared.study)
        if own and subject in (None, False):
            subject = own[0] if subject is None and len(own) == 1 else own
        adjust_batch = prepared.recipe.adjust_batch and not set(study.batches) & set(random)
        adjusted_for = list(dict.fromkeys([*in_matrix, *as_names(covariates)]))
        design = find_design(labelled, variables, subject, adjusted_for, adjust_batch=adjust_batch)
        for labels in (design.cluster_labels, design.subject_labels):
            if labels is not None:
                frame = _with_intercept(frame, labels, study.samples)
        asked = tuple(label(term) for term in written.terms if label(term) not in blocks)
        analysis = Analysis(prepared, variables, design, None, frame.left_out)
        return FormulaAnalysis(analysis, frame, asked, (*in_matrix, *random))

    def without_copies(self) -> "FormulaAnalysis":
        """With one of the identical rows of a subject and cell, which R's models would take for perfect replicates."""
        analysis, frame, study = self.analysis, self.frame, self.analysis.prepared.study
        if study.intensities.shape[1] < COPIES_FROM or study.copies[frame.ids].is_unique:
            return self
        rows = np.column_stack([study.copies[frame.ids], analysis.design.subjects, self.matrix.table])
        if not (is_copy := pd.DataFrame(rows).duplicated().to_numpy()).any():
            return self
        left_out = pd.concat([analysis.left_out, pd.Series("copy of another sample", frame.ids[is_copy], object)])
        analysis = replace(analysis.take(np.flatnonzero(~is_copy)), left_out=left_out)
        decisions = (*frame.decisions, copies_left_out(int(is_copy.sum())))
        return replace(self, analysis=analysis, frame=replace(frame.among(frame.ids[~is_copy]), decisions=decisions))

    def without_large_blocks(self) -> "FormulaAnalysis":
        """With each block of very many levels left to the nuisance, which the default model absorbs."""
        frame, adjusted = self.frame, self.analysis.design.nuisance.factors
        blocks = {name: frame.variables[name] for name in block_terms(frame, self.analysis.prepared.study.batches)}
        large = {
            name: block
            for name, block in blocks.items()
            if len(block.levels) > _MOST_TESTED_LEVELS
            and block.columns[0] in adjusted
            and same_grouping(block.values, adjusted[block.columns[0]])
        }
        if not large or not frame.formula.has_intercept:
            return self
        formula = replace(frame.formula, terms=tuple(term for term in frame.formula.terms if label(term) not in large))
        variables = {name: variable for name, variable in frame.variables.items() if name not in large}
        decisions = [block_only_adjusted_for(name, len(block.levels)) for name, block in large.items()]
        frame = replace(frame, formula=formula, variables=variables, decisions=(*frame.decisions, *decisions))
        absorbed = {block.columns[0] for block in large.values()}
        return replace(self, frame=frame, in_matrix=tuple(name for name in self.in_matrix if name not in absorbed))

    @property
    def decisions(self) -> tuple[str, ...]:
        return (*self.analysis.decisions, *self.frame.decisions)

    @property
    def formula(self) -> str:
        """As it is fitted, with what is adjusted for."""
        formula, names = self.frame.formula, self.analysis.design.nuisance.names
        added = [(quoted_name(name),) for name in names if name not in self.in_matrix]
        return str(replace(formula, terms=tuple(sorted([*formula.terms, *added], key=len))))

    @cached_property
    def matrix(self) -> ModelMatrix:
        matrix, n_samples = ModelMatrix(self.frame.formula, self.frame.variables), len(self.frame.ids)
        if matrix.table.shape[1] >= n_samples:
            widths = pd.Series(matrix.whole_term_of).value_counts()
            raise InputError(
                f'"{self.frame.formula}" has as many coefficients as there are samples ({n_samples}), so nothing is '
                f'left to test against. The widest term is "{widths.index[0]}", with {widths.iloc[0]}. Leave a term '
                "out, or write as.numeric() around a quantity that was read as text."
            )
        return matrix

    @property
    def nested_intercepts(self) -> list[Array] | None:
        """The codes of the random intercepts, the inner first; None if only lme4 can fit the random terms."""
        codes = sorted(self.frame.grouping_codes.values(), key=np.max, reverse=True)
        only_intercepts = all(term.is_intercept for term in self.frame.formula.random)
        return codes if only_intercepts and len(codes) <= 2 and (len(codes) < 2 or is_nested(*codes)) else None

    def default_fit(self) -> ModelFit:
        """The analysis under the default model."""
        groupings = list(self.frame.grouping_codes.values())
        model = DefaultModel(self.matrix.table.to_numpy(), self.analysis.variables, self.in_matrix, groupings)
        return ModelFit(self.analysis, model)

    @cached_property
    def terms(self) -> Hypotheses:
        """The type III hypothesis of each term."""
        tests = TermTests(self.matrix)
        labels, rows = list(tests.hypotheses), list(tests.hypotheses.values())
        return Hypotheses({"term": labels}, rows, True, [each in self.asked for each in labels], tests.test)

    @cached_property
    def coefficients(self) -> Hypotheses:
        names, asked = self.matrix.table.columns, [term in self.asked for term in self.matrix.term_of]
        each = Hypotheses.of_contrasts(pd.DataFrame({"coefficient": names}), np.eye(len(names)), asked)
        return replace(each, in_observed_rows=_test_coefficients)

    def contrasts_of(self, term: str) -> Hypotheses | None:
        """A term's hypothesis as differences between levels, and differences of those. None if it has no such form.

        Each row of the hypothesis compares a level of each factor with its first, and the first factor runs fastest.
        """
        formula, rows = self.frame.formula, self.terms.rows[list(self.terms.labels["term"]).index(term)]
        variables = [self.frame.variables[name] for each in formula.terms if label(each) == term for name in each]
        if len(formula.terms) == 1 and len(variables) == 1 and variables[0].is_factor:  # its rows keep its own coding
            means = MarginalMeans.of(self.matrix, [term], {}).rows(np.ones((len(self.frame.ids), 1), dtype=bool))[0]
            rows = means[1:] - means[0]
        words = [""]
        weights: Array = np.ones((1, 1))
        for variable in variables:
            own, differences = _differences(variable, every_pair=len(rows) <= _MOST_ROWS_PAIRED)
            words = [f"{earlier}, {later}" if earlier else later for later in own for earlier in words]
            weights = np.kron(differences, weights)
        if weights.shape[1] != len(rows) or not all(each.is_factor or each.numbers.shape[1] == 1 for each in variables):
            return None
        return Hypotheses.of_contrasts(pd.DataFrame({"contrast": words}), weights @ rows, [False] * len(words))

    def marginal(self, means: MarginalMeans, *, asked: bool) -> Hypotheses:
        """Marginal means, or their differences."""
        rows = means.rows(np.ones((len(self.frame.ids), 1), dtype=bool))[0]
        each = Hypotheses.of_contrasts(means.labels, rows, [asked] * len(rows))
        return replace(each, in_observed_rows=partial(_test_means, means))


def _differences(variable: Variable, *, every_pair: bool) -> tuple[list[str], Array]:
    """Differences between a factor's levels, in words and as weights of its differences from the first."""
    if not variable.is_factor:
        return [f"per unit of {variable.label}"], np.ones((1, 1))
    levels = variable.levels
    from_first = np.eye(len(levels))[:, 1:]
    pairs = [(a, b) for a, b in combinations(range(len(levels)), 2) if every_pair or a == 0]
    name = "" if levels[0][:1].isalpha() and levels[0] != "False" else f"{variable.columns[0]} "
    words = [f"{name}{levels[b]} against {levels[a]}" for a, b in pairs]
    return words, np.array([from_first[b] - from_first[a] for a, b in pairs])


def _test_coefficients(fits: Fits, values: Array) -> Columns:
    return t_columns(fits.t_tests())


def _test_means(means: MarginalMeans, fits: Fits, values: Array) -> Columns:
    return t_columns(means.test(fits, values))


def block_terms(frame: Frame, batches: Sequence[str]) -> list[str]:
    """The terms that only hold samples alike, such as site or pair, and that no one asks about."""
    found = [name for name in frame.main_effects_only if _is_block(frame.variables[name], batches)]
    return found if len(found) < len(frame.formula.terms) else []


def _is_block(variable: Variable, batches: Sequence[str]) -> bool:
    if not variable.is_factor or len(variable.columns) > 1:
        return False
    column, n_levels = variable.columns[0], len(variable.levels)
    names_subjects = bool(columns_named(variable.expression.sheet, SUBJECT_NAMES))
    like_pairs = n_levels >= _FEWEST_PAIRS and n_levels * _ROWS_PER_PAIR > len(variable.values)
    return column in batches or names_a_code(column) or names_subjects or like_pairs


def _asked_about(frame: Frame, blocks: list[str]) -> pd.DataFrame:
    """The sheet's columns behind the other terms: categories for factors, and floats for quantities."""
    columns: dict[str, pd.Series] = {}
    in_quantities = {column for each in frame.variables.values() if not each.is_factor for column in each.columns}
    for name in frame.formula.fixed_variables:
        variable = frame.variables[name]
        if variable.is_factor and len(variable.columns) > 1:
            columns[name] = variable.values
            continue
        for column, values in variable.expression.sheet.loc[frame.ids].items() if name not in blocks else ():
            if variable.is_factor and column not in in_quantities:
                columns[str(column)] = variable.values
            else:
                columns.setdefault(str(column), values if values.dtype.kind == "f" else values.astype("category"))
    asked = pd.DataFrame(columns)
    return asked.loc[:, asked.nunique() > 1]


def _own_subjects(frame: Frame, study: Study) -> tuple[Study, list[str]]:
    """The formula's finest random grouping after the coarsest that holds it, as columns of a copy of the study."""
    batches = [quoted_name(name) for name in study.batches]
    codes = {grouping: each for grouping, each in frame.grouping_codes.items() if label(grouping) not in batches}
    if not codes:
        return study, []
    *others, inner = sorted(codes, key=lambda grouping: codes[grouping].max())
    chain = [*[outer for outer in others if is_nested(codes[inner], codes[outer])][:1], inner]
    columns = {":".join(map(name_of, grouping)): frame.groupings[grouping] for grouping in chain}
    return study.with_samples(**columns), list(columns)


def _with_intercept(frame: Frame, labels: pd.Series, sheet: pd.DataFrame) -> Frame:
    """A random intercept for these groups, unless they do not repeat or a term has them already."""
    factors = [variable.values for variable in frame.variables.values() if variable.is_factor]
    if labels.is_unique or any(same_grouping(labels, others) for others in [*frame.groupings.values(), *factors]):
        return frame
    grouping: Term = (quoted_name(str(labels.name)),)
    if labels.name in sheet and not same_grouping(labels, sheet.loc[labels.index, labels.name].fillna("")):
        grouping = (*next(iter(frame.groupings), ()), *grouping)  # numbered afresh in each cage
    formula = replace(frame.formula, random=(*frame.formula.random, RandomTerm.intercept(*grouping)))
    return replace(frame, formula=formula, groupings={**frame.groupings, grouping: labels})
