"""The analysis of two groups that a panel, and the plan of a next study, start from."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError
from metabostat.core.groups import Groups
from metabostat.core.outcome import Classes
from metabostat.design.designing import Subject, find_design
from metabostat.featurewise.testing import level_caution
from metabostat.preprocess import Prepared
from metabostat.preprocess.analysis import Analysis

_FEWEST_UNITS = 3


def two_groups(
    prepared: Prepared, groups: Groups, subject: Subject, covariates: Sequence[str]
) -> tuple[Analysis, Classes]:
    """The analysis of two groups that each have enough independent subjects, and its outcome."""
    study, outcome = prepared.study, Classes.of_groups(prepared.study, groups)
    design = find_design(study, outcome.columns, subject, covariates, adjust_batch=prepared.recipe.adjust_batch)
    for level in groups.levels:
        if (count := len(np.unique(design.units[groups.labels == level]))) < _FEWEST_UNITS:
            raise InputError(
                f'Group "{level}" of "{groups.column}" has {count} independent subjects (repeats, cage mates and '
                f"identical rows count once), and {_FEWEST_UNITS} are needed. Measure more, or pool groups."
            )
    return Analysis(prepared, outcome.columns, design, outcome, outcome.left_out), outcome


def cautions(analysis: Analysis, tests: pd.DataFrame) -> list[str]:
    """What a headline must say of the design and, if `test_features` found it to differ, the overall level."""
    design = analysis.design
    found = [*design.about_repeats, *design.unadjusted]
    if tests.attrs["level_differs"] and analysis.outcome is not None:
        both_readings = level_caution(analysis, analysis.outcome.name, tests.iloc[:0])
        as_measured = 'The values were used as measured; Recipe(normalisation="pqn") takes it out.'
        found.append(both_readings if analysis.prepared.diluted else f"{both_readings} {as_measured}")
    return found


def as_given(levels: object, found: str) -> object:
    """A group for the settings: the list of levels if several were pooled, and otherwise its name."""
    return [str(level) for level in levels] if isinstance(levels, list | tuple) else found
