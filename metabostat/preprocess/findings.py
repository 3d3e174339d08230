"""The findings of an audit, and the measures of association behind them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from metabostat.core.errors import InputError

STRONG, STRONG_P = 0.5, 0.01
OVERALL_LEVEL = "overall level"


class Finding(NamedTuple):
    """One row of an audit's table."""

    check: str
    factor: str
    against: str
    measure: str
    value: float
    p: float
    verdict: str
    finding: str


@dataclass(frozen=True, repr=False)
class Audit:
    """The checks of a design.

    Attributes:
        table: One row per check, with its measure, p-value, a `finding` in words and a `verdict`: "ok",
            "note", "warning" (it belongs beside any result) or "refused" (no analysis can be trusted).

    Examples:
        >>> import metabostat as ms
        >>> ms.audit(ms.datasets.simulate_study(n_features=20), "group").warnings
        ()
    """

    table: pd.DataFrame

    @staticmethod
    def of(findings: list[Finding]) -> "Audit":
        return Audit(pd.DataFrame(findings, columns=Finding._fields))

    def _findings(self, *verdicts: str) -> tuple[str, ...]:
        rows = zip(self.table["verdict"].tolist(), self.table["finding"].tolist(), strict=True)
        return tuple(dict.fromkeys(finding for verdict, finding in rows if verdict in verdicts))

    @property
    def warnings(self) -> tuple[str, ...]:
        """The findings that belong in a result's headline."""
        return self._findings("refused", "warning")

    @property
    def notes(self) -> tuple[str, ...]:
        """The lesser findings."""
        return self._findings("note")

    def with_tested_level(self, cautions: Iterable[str]) -> "Audit":
        """The audit with the verdict of an analysis that tested the overall level itself, as its cautions give it."""
        said = " ".join(caution for caution in cautions if caution.startswith("The overall level"))
        table, own = self.table.copy(), self.table["check"] == OVERALL_LEVEL
        table.loc[own, ["value", "p"]] = np.nan
        table.loc[own, "measure"] = "as in the tests"
        table.loc[own, "verdict"] = "note" if said else "ok"
        table.loc[own, "finding"] = said or "The tests found no clear difference in the overall level."
        return Audit(table)

    def refuse_confounding(self) -> None:
        """Raise if a factor cannot be told apart from the batch or from a named covariate."""
        if refused := self._findings("refused"):
            raise InputError(" ".join(refused))

    def __repr__(self) -> str:
        found = (*self.warnings, *self.notes) or ("Nothing was found.",)
        return "\n".join([f"Audit: {len(self.table)} checks", *(f"- {finding}" for finding in found)])


def is_quantity(column: pd.Series) -> bool:
    """Within the audit, a quantity is a column of floats, and a factor is one of text."""
    return pd.api.types.is_float_dtype(column)


def association(check: str, outcome: pd.Series, column: pd.Series, what: str, done: str) -> list[Finding]:
    """How closely an outcome follows another column, called `what` in the finding; nothing if either is constant.

    `done` is a sentence on what analyses do about it.
    """
    if column.nunique() < 2 or outcome.nunique() < 2:
        return []
    measure, value, p = _measure(outcome, column)
    figures = f"({measure} {value:.2f}, p = {p:.2g})"
    if abs(value) >= STRONG and p < STRONG_P:
        verdict, finding = "warning", f'"{outcome.name}" is strongly confounded with {what} {figures}. {done}'
    elif p < STRONG_P:
        verdict, finding = "note", f'"{outcome.name}" is associated with {what} {figures}. {done}'
    else:
        verdict, finding = "ok", f'No clear association of "{outcome.name}" with {what} {figures}.'
    return [Finding(check, str(outcome.name), str(column.name or ""), measure, value, p, verdict, finding)]


def _measure(first: pd.Series, second: pd.Series) -> tuple[str, float, float]:
    if is_quantity(first) and is_quantity(second):
        test = stats.spearmanr(first, second)
        return "Spearman's ρ", test.statistic, test.pvalue
    if is_quantity(first) or is_quantity(second):
        numbers, labels = (first, second) if is_quantity(first) else (second, first)
        test = stats.kruskal(*(values for _, values in numbers.groupby(labels)))
        return "rank correlation ratio", np.sqrt(max(test.statistic, 0) / (len(numbers) - 1)), test.pvalue
    counts = stats.contingency.crosstab(pd.factorize(first)[0], pd.factorize(second)[0]).count
    return "Cramér's V", stats.contingency.association(counts), stats.chi2_contingency(counts, correction=False).pvalue
