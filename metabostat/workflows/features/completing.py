"""Find a formula's design, and add to the formula what the design holds and it lacks: the batch and the repeats."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.study import Study
from metabostat.design import repeats
from metabostat.design.design import Design
from metabostat.design.designing import COPIES_FROM, Subject, find_design
from metabostat.design.nuisance import names_a_code
from metabostat.design.splits import spans_levels
from metabostat.featurewise.formula.matrix import ModelMatrix
from metabostat.featurewise.formula.parsing import RandomTerm, Term, label, name_of, plain_name, quoted_name
from metabostat.featurewise.formula.variables import Variable
from metabostat.preprocess.ledger import join_ledgers, ledger_rows
from metabostat.workflows.features.reading import Frame

_FEWEST_PAIRS, _ROWS_PER_PAIR = 6, 2.5


def blocks_of(frame: Frame, batch: str | None) -> list[str]:
    """The terms that only hold samples alike, such as site or pair, and that no one asks about."""
    terms = frame.formula.terms
    alone = [name for name in frame.formula.fixed_variables if [term for term in terms if name in term] == [(name,)]]
    found = [name for name in alone if _is_block(frame.variables[name], batch)]
    return found if len(found) < len(terms) else []


def _is_block(variable: Variable, batch: str | None) -> bool:
    if not variable.is_factor or len(variable.columns) > 1:
        return False
    column, n_levels = variable.columns[0], len(variable.levels)
    names_subjects = bool(repeats.columns_named(variable.expression.sheet, repeats.SUBJECT_NAMES))
    like_pairs = n_levels >= _FEWEST_PAIRS and n_levels * _ROWS_PER_PAIR > len(variable.values)
    return column == batch or names_a_code(column) or names_subjects or like_pairs


def asked_about(frame: Frame, blocks: list[str]) -> pd.DataFrame:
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


def complete(frame: Frame, study: Study, subject: Subject, *, adjust_batch: bool) -> tuple[Frame, Design]:
    """The formula as it is fitted, and its design."""
    blocks = blocks_of(frame, study.batch)
    asked = asked_about(frame, blocks)
    covariates = [column for name in blocks for column in frame.variables[name].columns if column not in asked]
    random = {column for grouping in frame.groupings for column in map(name_of, grouping)}
    labelled, own = _own_subjects(frame, study)
    if own and subject in (None, False):
        design_subject: Subject = own[0] if subject is None and len(own) == 1 else own
    else:
        design_subject = subject
    design = find_design(
        labelled, asked, design_subject, covariates, adjust_batch=adjust_batch and study.batch not in random
    )
    frame = replace(frame, decisions=(*design.decisions, *frame.decisions))
    for name in design.nuisance.columns:
        if name not in [*covariates, *random]:
            frame = _with_factor(frame, design.nuisance.columns[name])
    for labels in (design.cluster_labels, design.subject_labels):
        if labels is not None:
            frame = _with_intercept(frame, labels, study.samples)
    if subject is False or study.intensities.shape[1] < COPIES_FROM:
        return frame, design
    return _without_copies(frame, design, study.copies)


def is_within(inner: Array, outer: Array) -> bool:
    """Whether each code of `inner` goes with one code of `outer`."""
    return not spans_levels(outer, inner).any()


def _is_same(labels: pd.Series, others: pd.Series) -> bool:
    first, second = pd.factorize(labels)[0], pd.factorize(others)[0]
    return first.max() == second.max() and is_within(first, second)


def _own_subjects(frame: Frame, study: Study) -> tuple[Study, list[str]]:
    """The formula's finest random grouping after the coarsest that holds it, as columns of a copy of the study."""
    codes = {grouping: each for grouping, each in frame.grouping_codes.items() if grouping != (study.batch,)}
    if not codes:
        return study, []
    *others, inner = sorted(codes, key=lambda grouping: codes[grouping].max())
    chain = [*[outer for outer in others if is_within(codes[inner], codes[outer])][:1], inner]
    columns = {":".join(map(name_of, grouping)): frame.groupings[grouping] for grouping in chain}
    labelled = copy.copy(study)
    labelled.samples = study.samples.assign(**columns)
    return labelled, list(columns)


def _with_factor(frame: Frame, column: pd.Series) -> Frame:
    """A further fixed term, unless the others already span it."""
    name = plain_name(column.name)
    variable = Variable.of(quoted_name(name), column.to_frame(name))
    formula = replace(frame.formula, terms=tuple(sorted([*frame.formula.terms, (variable.label,)], key=len)))
    wider = replace(frame, formula=formula, variables={**frame.variables, variable.label: variable})
    before, after = (ModelMatrix(each.formula, each.variables).table.shape[1] for each in (frame, wider))
    return wider if after > before else frame


def _with_intercept(frame: Frame, labels: pd.Series, sheet: pd.DataFrame) -> Frame:
    """A random intercept for these groups, unless they do not repeat or a term has them already."""
    factors = [variable.values for variable in frame.variables.values() if variable.is_factor]
    if labels.is_unique or any(_is_same(labels, others) for others in [*frame.groupings.values(), *factors]):
        return frame
    grouping: Term = (quoted_name(str(labels.name)),)
    if labels.name in sheet and not _is_same(labels, sheet.loc[labels.index, labels.name].fillna("")):
        grouping = (*next(iter(frame.groupings), ()), *grouping)  # numbered afresh in each cage
    return with_random_intercept(frame, grouping, labels)


def with_random_intercept(frame: Frame, grouping: Term, labels: pd.Series) -> Frame:
    formula = replace(frame.formula, random=(*frame.formula.random, RandomTerm.intercept(*grouping)))
    return replace(frame, formula=formula, groupings={**frame.groupings, grouping: labels})


def _without_copies(frame: Frame, design: Design, copies: pd.Series) -> tuple[Frame, Design]:
    """Keep one of the identical rows of one subject and cell, which would pass for perfect replicates."""
    if copies[frame.ids].is_unique:
        return frame, design
    matrix = ModelMatrix(frame.formula, frame.variables).table
    is_copy = pd.DataFrame(np.column_stack([copies[frame.ids], design.subjects, matrix])).duplicated().to_numpy()
    if not is_copy.any():
        return frame, design
    sentence = f"Samples that are exact copies of others ({is_copy.sum()}) were left out; subject=False undoes this."
    ledger = join_ledgers(frame.ledger, ledger_rows("sample", frame.ids[is_copy], "copy of another sample"))
    frame = replace(frame.among(frame.ids[~is_copy]), ledger=ledger, decisions=(*frame.decisions, sentence))
    return frame, design.take(np.flatnonzero(~is_copy))


def nested_codes(frame: Frame) -> list[Array] | None:
    """The codes of the random intercepts, the inner first; None if only lme4 can fit the random terms."""
    codes = sorted(frame.grouping_codes.values(), key=np.max, reverse=True)
    only_intercepts = all(term.is_intercept for term in frame.formula.random)
    return codes if only_intercepts and len(codes) <= 2 and (len(codes) < 2 or is_within(*codes)) else None


def grouping_labels(frame: Frame) -> list[str]:
    """The random groupings, the finest first."""
    return [label(each) for each in sorted(frame.groupings, key=lambda each: -frame.groupings[each].nunique())]
