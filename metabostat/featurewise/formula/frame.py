"""A formula's variables, in the samples that have them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from metabostat.core.aligning import labels_where, private_copy, rows_of
from metabostat.core.arrays import Array, is_constant
from metabostat.core.decisions.tests import numbers_taken_as_codes
from metabostat.core.errors import InputError, listed
from metabostat.core.study import Study
from metabostat.design.nuisance import holds_codes
from metabostat.featurewise.formula.parsing import Formula, Term, label
from metabostat.featurewise.formula.variables import Variable


@dataclass(frozen=True)
class Frame:
    """A formula with its data, in order of sample ID.

    Attributes:
        formula: The terms.
        ids: The samples.
        variables: Those of the fixed terms and the random slopes, by label.
        groupings: Each sample's group in each random term, as text.
        left_out: Why each other sample takes no part.
        decisions: What was done without being asked for.
    """

    formula: Formula
    ids: pd.Index
    variables: Mapping[str, Variable]
    groupings: Mapping[Term, pd.Series]
    left_out: pd.Series
    decisions: tuple[str, ...]

    @property
    def grouping_codes(self) -> dict[Term, Array]:
        return {grouping: pd.factorize(labels)[0] for grouping, labels in self.groupings.items()}

    @property
    def main_effects_only(self) -> list[str]:
        """The variables that are a term by themselves, and in no other."""
        terms = self.formula.terms
        return [name for name in self.formula.fixed_variables if [term for term in terms if name in term] == [(name,)]]

    def among(self, ids: pd.Index) -> "Frame":
        variables = {name: variable.among(ids) for name, variable in self.variables.items()}
        groupings = {grouping: labels[ids] for grouping, labels in self.groupings.items()}
        return replace(self, ids=ids, variables=variables, groupings=groupings)


def read_frame(
    sheet: pd.DataFrame, formula: Formula, batches: Sequence[str], also: Mapping[str, Variable] | None = None
) -> Frame:
    """Evaluate a formula in a `sample_sheet`, less the samples that lack a value of it or of `also`, as R does."""
    if formula.response is not None and formula.response in sheet:
        raise InputError(
            f'Each feature is the response, so the column "{formula.response}" cannot stand before "~". Move it after '
            f'the "~"; or make the feature the exposure, as in "{formula.response} ~ feature + age"; or predict it '
            f'with compare_methods(outcome="{formula.response}").'
        )
    ids = sheet.index
    variables = {name: Variable.of(name, sheet) for name in [*formula.fixed_variables, *formula.slope_variables]}
    groups = {name: Variable.of(name, sheet).as_factor() for name in formula.grouping_variables}
    reasons: dict[str, str] = {}
    given = {name: variable.among(ids) for name, variable in (also or {}).items()}
    kept = np.ones(len(ids), dtype=bool)
    for name, variable in {**variables, **groups, **given}.items():
        if (lacking := kept & variable.is_missing).any():
            reasons |= dict.fromkeys(ids[lacking], f"no value of {name}")
            kept &= ~lacking
        if not kept.any():
            raise InputError(f'No sample has a value of "{name}" and of the variables before it. Leave it out.')
    ids = labels_where(ids, kept)

    decisions = []
    for name in _coded(variables, formula, batches):
        variables[name] = variables[name].as_factor()
        decisions.append(numbers_taken_as_codes(name))
    groupings = {
        term.grouping: _combined([groups[name].values[ids] for name in term.grouping]) for term in formula.random
    }
    frame = Frame(formula, ids, variables, groupings, pd.Series(reasons, dtype=object), tuple(decisions)).among(ids)
    columns = {name: variable.values for name, variable in frame.variables.items()}
    for name, values in (columns | {label(grouping): labels for grouping, labels in groupings.items()}).items():
        if is_constant(values.values):
            value = listed(np.ravel(values)[:1])
            raise InputError(f'"{name}" is {value} in all {len(ids)} samples that can be used. Leave it out.')
    return frame


def sample_sheet(study: Study, ids: pd.Index) -> pd.DataFrame:
    """The samples' rows. A column that is text only because its QCs say "QC" is numbers again."""
    sheet = private_copy(rows_of(study.samples, ids))
    if len(ids) < len(study.samples):
        for name, column in study.samples.select_dtypes(exclude=["number", "bool", "category", "datetime"]).items():
            numbers = pd.to_numeric(column.astype(object), errors="coerce")
            is_text = numbers.isna() & column.notna()
            if is_text.any() and not is_text[ids].any():
                sheet = sheet.assign(**{name: numbers[ids]})
    return sheet


def _coded(variables: Mapping[str, Variable], formula: Formula, batches: Sequence[str]) -> list[str]:
    """The bare columns whose numbers name things. With only two values it makes no difference to the model."""
    numbers = [variable for variable in variables.values() if not variable.is_factor]
    in_arithmetic = {
        column
        for variable in numbers
        if not variable.is_column or variable.label in formula.slope_variables
        for column in variable.columns
    }
    found = []
    for variable in numbers:
        name, values = variable.columns[0], variable.numbers[:, 0]
        values = values[~np.isnan(values)]
        if name not in in_arithmetic and (name in batches or holds_codes(values, name)) and len(set(values)) > 2:
            found.append(variable.label)
    return found


def _combined(factors: list[pd.Series]) -> pd.Series:
    return pd.Series([" / ".join(levels) for levels in zip(*factors, strict=True)], factors[0].index, dtype=object)
