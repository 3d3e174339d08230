"""What the workflows that analyse one study have in common."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError
from metabostat.core.groups import Groups
from metabostat.core.outcome import Outcome
from metabostat.core.result import Result
from metabostat.core.study import Study
from metabostat.design.design import Design
from metabostat.design.designing import Subject, find_design
from metabostat.featurewise.testing import level_caution
from metabostat.preprocess import Prepared
from metabostat.preprocess.analysis import Analysis

ALPHA = 0.05
"""The level of a verdict on a whole method, factor or interaction."""
_FEWEST_UNITS = 3


@dataclass(frozen=True, repr=False, eq=False)
class StudyResult(Result):
    """The result of analysing one study.

    Attributes:
        headline: The answer, in sentences.
        decisions: What the defaults did to the data, each with the argument that undoes it.
        notes: What else was skipped or noticed.
        settings: The arguments of the call, as plain data.
        study: The study as it was given.
        analysis: The prepared values, design and outcome that every step was given.
    """

    headline: tuple[str, ...]
    decisions: tuple[str, ...]
    notes: tuple[str, ...]
    settings: dict
    study: Study
    analysis: Analysis

    @property
    def prepared(self) -> Prepared:
        """The study after the steps that run once, with the QC figures and the recipe."""
        return self.analysis.prepared

    @property
    def design(self) -> Design:
        """The subjects, batches and covariates."""
        return self.analysis.design

    @property
    def groups(self) -> Groups | None:
        """The groups and their samples, if the outcome is groups."""
        return None if self.analysis.outcome is None else self.analysis.outcome.groups

    @property
    def values(self) -> pd.DataFrame:
        """Samples × the features that passed the filters, as tested: corrected and transformed, with gaps."""
        return self.analysis.values

    @property
    def scale(self) -> str:
        """The intensity scale of `values`."""
        return self.analysis.scale

    @property
    def ledger(self) -> pd.DataFrame:
        """Each dropped feature or sample, with the rule and the value that dropped it."""
        return self.analysis.ledger

    def parts(self) -> dict[str, object]:
        return super().parts() | {"values": self.values, "scale": self.scale, "ledger": self.ledger}


def replicated_analysis(prepared: Prepared, outcome: Outcome, subject: Subject, covariates: Sequence[str]) -> Analysis:
    """The analysis of an outcome, of which any groups must each have enough independent subjects."""
    outcome.check_covariates(covariates)
    design = find_design(
        prepared.study, outcome.columns, subject, covariates, adjust_batch=prepared.recipe.adjust_batch
    )
    for code, level in enumerate(outcome.groups.levels if outcome.groups else ()):
        if (count := len(np.unique(design.units[outcome.y == code]))) < _FEWEST_UNITS:
            raise InputError(
                f'Group "{level}" of "{outcome.name}" has {count} independent subjects (repeats, cage mates and '
                f"identical rows count once), and {_FEWEST_UNITS} are needed. Measure more, or pool groups."
            )
    return Analysis(prepared, outcome.columns, design, outcome, outcome.left_out)


def cautions(analysis: Analysis, tests: pd.DataFrame) -> list[str]:
    """What a headline must say of the design and, if `test_features` found it to differ, the overall level."""
    design = analysis.design
    found = [*design.about_repeats, *design.unadjusted]
    if tests.attrs["level_differs"] and analysis.outcome is not None:
        both_readings = level_caution(analysis, analysis.outcome.name, tests.iloc[:0])
        as_measured = 'The values were used as measured; Recipe(normalisation="pqn") takes it out.'
        found.append(both_readings if analysis.prepared.diluted else f"{both_readings} {as_measured}")
    return found


def contrast_settings(groups: Groups | None, reference: object, case: object) -> dict[str, object]:
    """The `reference` and the `case` that were used, as a result records them; a pool is the list of its levels."""
    if groups is None:
        return {"reference": None, "case": None}
    used: dict[str, object] = {"reference": groups.reference, "case": groups.case if len(groups.levels) == 2 else None}
    given = {"reference": reference, "case": case}
    return used | {
        name: sorted(map(str, each)) for name, each in given.items() if np.iterable(each) and not isinstance(each, str)
    }
